"""The clinician's pages on a laptop, and what a clean case costs."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
import slicer
from PySide6.QtCore import Qt

from HNMultiAtlasLib.anatomy.catalogue import CATALOGUE
from HNMultiAtlasLib.imaging.findings import Finding
from HNMultiAtlasLib.imaging.masks import voxel_points
from HNMultiAtlasLib.scene.bridge import bring_in
from Testing.formats.builders import write_series
from Testing.host import dicom
from Testing.host.application import LAPTOP_PANEL
from Testing.host.pythonqt import native


@pytest.fixture
def thirty(user, ct, library, phantom_result):
    user.host.window.panel.setFixedSize(*LAPTOP_PANEL)
    one = replace(phantom_result.organs["Larynx"], findings=(Finding("Metal streaks", (3, 9)),))
    organs = {name: replace(one, organ=CATALOGUE[name]) for name in list(CATALOGUE)[:30]}
    user.session.deliver(bring_in(replace(phantom_result, organs=organs), ct))
    user.section("Contour").organ_boxes.show({name: name for name in organs}, organs)


def scrolls(area):
    return area.horizontalScrollBar().maximum(), area.verticalScrollBar().maximum()


def test_the_clinicians_pages_fit_a_laptop_with_thirty_organs(user, host, thirty):
    pages = native(user.panel.ui.pages)
    for title, button in ("Contour", "apply"), ("Export", "folder"), ("Review", "approve"):
        user.reach(getattr(user.section(title).ui, button))
        for _ in range(4):  # Nested layouts settle one level at a time.
            host.process_events()
        assert scrolls(pages.currentWidget()) == scrolls(host.window.panel) == (0, 0), title
    assert scrolls(native(user.section("Results").ui.table)) == (0, 0)
    for row in user.session.rows[::7]:
        user.select(row.name)
        assert user.read(user.section("Review").ui.organ).startswith(row.name)


def test_a_narrow_window_has_one_view_while_the_tools_are_beside_it(user, host, contoured):
    before, ui = host.layouts.layout, user.section("Review").ui
    user.click(ui.correct)
    assert host.layouts.layout == slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView != before
    user.click(ui.back)
    assert host.layouts.layout == before


def test_the_data_probe_stays_folded_in_the_editor_and_no_longer(user, host, contoured):
    host.window.resize(1366, 768)
    user.widget.exit()
    host.process_events()
    user.widget.enter()
    user.click(user.section("Review").ui.correct)
    user.widget.exit()
    host.process_events()
    assert host.window.probe.property("collapsed")
    host.select_module("Data")
    host.process_events()
    assert not host.window.probe.property("collapsed")


def test_the_views_are_zoomed_to_hold_the_selected_organ(user, host, phantom_result, contoured):
    coronal = host.slices["Green"].GetSliceNode()
    coronal.SetFieldOfView(800, 600, 1)
    user.select("Parotid_R")
    assert coronal.GetFieldOfView()[:2] == pytest.approx((130 * 4 / 3, 130))
    user.select("SpinalCord")
    heights = voxel_points(phantom_result.organs["SpinalCord"].mask)[:, 2]
    reach = np.abs(heights - coronal.GetSliceToRAS().GetElement(2, 3)).max()
    assert 130 < 2 * reach < coronal.GetFieldOfView()[1] < 3 * reach


def test_a_reopened_scene_shows_its_review(user, host, contoured, tmp_path):
    host.save_and_reopen(tmp_path / "scene.mrb")
    assert user.session.page == "Review"


def test_a_clean_case_takes_two_clicks_and_one_key_for_each_organ(
    user, host, library, ct, phantom, tmp_path
):
    dicom.add_to_database(ct, write_series(tmp_path / "CT", phantom.image))
    contour, export = user.section("Contour"), user.section("Export")
    export.ui.folder.setCurrentPath(str(tmp_path / "out"))
    host.logic.GetUserInformation().SetName("Ann Lee")
    user.click(contour.ui.apply)
    host.wait_until(lambda: not contour.bar.is_busy)
    for _ in user.session.library.organs:
        user.press(Qt.Key_Return)
    assert export.ui.save.isVisible()
    user.click(export.ui.save)
    assert user.wait(export).startswith("Saved") and not host.questions
    [file] = (tmp_path / "out").iterdir()
    assert "Ann Lee" in pydicom.dcmread(file).StructureSetROISequence[0].ROIDescription
