"""Templates, and the plan's own structure set."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer
from PySide6.QtCore import Qt

from HNMultiAtlasLib.formats.export import write_rtstruct
from HNMultiAtlasLib.formats.scan import read_scan
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import on_grid
from Testing.formats.builders import write_series
from Testing.host import dicom
from Testing.host.clinician import Clinician
from Testing.panel.test_export import export

TEMPLATE = """name,from,margin mm,minus,colour,type
BODY,External,,,,
Cord,SpinalCord,,,#102030,
Cord_PRV,Cord,5,,,
Parotid_L,Parotid_L,,,,
Lips,Lips,,,,
GTVp,,,,,GTV
"""


def choose_template(user, path, text):
    contour = user.section("Contour")
    path.write_text(text, encoding="utf-8")
    user.choose(contour.ui.template, "From a file")
    user.type(contour.ui.templateFile, path)
    return contour


def use_template(user, path, text=TEMPLATE):
    contour = choose_template(user, path, text)
    user.click(contour.ui.useTemplate)
    return user.wait(contour)


@pytest.fixture
def doctor(user, contoured, tmp_path):
    assert use_template(user, tmp_path / "ours.csv") == ""
    return Clinician(user)


def test_a_second_run_with_a_template_ends_whole_and_is_not_taken_back_by_undo(
    doctor, user, host, library, engine
):
    doctor.open("Parotid_L")
    host.editor.stroke(np.roll(doctor.voxels(), 2, axis=2))
    margin, cord = doctor.voxels("Cord_PRV"), engine.result.organs["SpinalCord"]
    wider = replace(cord, mask=sitk.BinaryDilate(cord.mask, (1, 1, 0)))
    engine.result = replace(engine.result, organs={**engine.result.organs, "SpinalCord": wider})
    contour = user.section("Contour")
    user.click(contour.ui.apply)
    host.wait_until(lambda: not contour.bar.ui.cancel.enabled)
    assert user.wait(contour) == ""
    host.editor.undo()
    assert doctor.voxels("Cord_PRV").sum() > margin.sum()
    assert doctor.row("Parotid_L")["Status"] == "Edited"


def test_a_margin_follows_its_organ_through_correction_and_undo(doctor, host):
    doctor.open("Cord")
    cord, margin = doctor.voxels(), doctor.voxels("Cord_PRV")
    host.editor.stroke(np.roll(cord, 3, axis=2))
    assert (doctor.voxels("Cord_PRV") == margin | np.roll(margin, 3, axis=2)).all()
    host.editor.undo()
    assert (doctor.voxels("Cord_PRV") == margin).all()
    host.editor.redo()
    assert doctor.voxels("Cord_PRV").sum() > margin.sum()
    assert doctor.row("Cord_PRV")["Status"] == "Derived"


def test_a_margin_that_was_edited_stops_the_export_once_its_organ_changes(doctor, user, host):
    for name, shift in ("Cord_PRV", 3), ("Cord", -3):
        doctor.open(name)
        host.editor.stroke(np.roll(doctor.voxels(), shift, axis=1))
    assert "edited by hand" in user.read(user.section("Export").ui.reason)
    doctor.open("Cord_PRV")
    assert "edited by hand" in user.read(doctor.ui.notes)
    doctor.click("remake")
    assert doctor.row()["Status"] == "Derived" and not user.session.problems
    assert (doctor.voxels() >= doctor.voxels("Cord")).all()


def test_only_what_a_person_must_see_is_stepped_through_and_empty_organs_are_named(
    doctor, user, host, ct, phantom, tmp_path
):
    dicom.add_to_database(ct, write_series(tmp_path / "CT", phantom.image))
    user.select("BODY")
    for _ in range(3):
        user.press(Qt.Key_Return)
    approved = {row.name for row in user.session.rows if row.approval}
    assert (approved, user.session.page) == ({"BODY", "Cord", "Parotid_L"}, "Export")
    assert export(user, tmp_path / "out").startswith("Saved")
    assert host.questions == ["Empty: Lips.\n\nExport all the same?"]
    [file] = (tmp_path / "out").iterdir()
    names = [roi.ROIName for roi in pydicom.dcmread(file).StructureSetROISequence]
    assert names == [line.partition(",")[0] for line in TEMPLATE.splitlines()[1:]]


def test_a_mistake_in_the_template_is_named_before_contouring(user, library, ct, asked, tmp_path):
    contour = choose_template(user, tmp_path / "ours.csv", TEMPLATE + "Ring,PTV70,5,,,\n")
    user.click(contour.ui.apply)
    assert "PTV70" in user.wait(contour) and not asked


def test_the_librarys_template_is_used_by_apply(user, library, ct, tmp_path):
    contour, details = (
        choose_template(user, tmp_path / "t.csv", TEMPLATE),
        user.section("LibraryDetails"),
    )
    user.click(details.ui.storeTemplate)
    user.wait(details)
    user.choose(contour.ui.template, "The library's")
    user.session.set("unticked", [n for n in user.session.library.organs if n != "SpinalCord"])
    for _ in range(2):
        assert user.contour(library) == ""
        drawn = {row.name for row in user.session.rows if row.volume_cc}
        assert drawn == {"BODY", "Cord", "Cord_PRV"} and len(user.session.rows) == 6


def test_the_cts_sets_in_the_database_are_offered_and_added_to(
    user, ct, phantom, contoured, tmp_path
):
    target = Segment("PTV70", "PTV70", (255, 0, 0), phantom.masks["Parotid_L"])
    for number in 2, 1:
        folder = tmp_path / f"CT{number}"
        dicom.add_to_database(ct, write_series(folder, phantom.image, series=number))
        write_rtstruct(file := tmp_path / f"plan{number}.dcm", [target], read_scan(folder))
        plan = pydicom.dcmread(file)
        plan.Manufacturer, plan.StructureSetLabel = "Planner", f"Plan {number}"
        plan.save_as(file)
        slicer.dicomDatabase.insert(str(file), False, False)
    user.widget.enter()
    [title] = user.session.structure_sets.values()
    assert "Plan 1" in title
    user.choose(user.section("Export").ui.addTo, title)
    text = "name,from,minus\nLarynx,Larynx,\nSpared,Parotid_L,PTV70\n"
    assert use_template(user, tmp_path / "ours.csv", text) == ""
    doctor, drawn = Clinician(user), on_grid(target.mask, Grid.of(phantom.image))
    assert (doctor.voxels("Spared") == doctor.voxels("Parotid_L") & ~drawn).all()
    assert export(user, tmp_path / "out").startswith("Saved")
    [file] = (tmp_path / "out").iterdir()
    names = [roi.ROIName for roi in pydicom.dcmread(file).StructureSetROISequence]
    assert names == ["PTV70", "Larynx", "Spared"]
    user.widget.enter()
    assert list(user.session.structure_sets.values()) == [title]
