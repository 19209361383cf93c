import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from PySide6 import QtCore
from scipy import ndimage

from HNMultiAtlasLib.formats.scan import PHANTOM_KEY, Scan
from HNMultiAtlasLib.imaging.masks import dice
from HNMultiAtlasLib.pipeline.outputs import Outputs
from Testing.host import scenes
from Testing.host.clinician import Clinician
from Testing.host.pythonqt import native
from Testing.panel.correcting import (
    ORGAN,
    deliver,
    enlarge_two_slices,
    filled,
    grown,
)


def test_spreading_keeps_the_drawn_slices_lists_the_moved_ones_and_is_one_undo_step(doctor, host):
    chosen, wanted = enlarge_two_slices(doctor)
    drawn = doctor.voxels()
    assert doctor.listed() == dict.fromkeys(chosen, "Kept, not yet spread")
    doctor.click("spread")
    spread = doctor.voxels()
    assert (spread[chosen] == wanted[chosen]).all()
    assert dice(spread, wanted) > dice(drawn, wanted) + 0.05
    moved = dict.fromkeys(filled(spread != drawn), "Moved: check it")
    assert doctor.listed() == moved | dict.fromkeys(chosen, "Kept")

    host.editor.undo()
    assert (doctor.voxels() == drawn).all()
    assert doctor.listed() == dict.fromkeys(chosen, "Kept, not yet spread")
    host.editor.redo()
    assert "Nothing moved" in doctor.click("spread")
    assert (doctor.voxels() == spread).all() and moved.items() <= doctor.listed().items()

    third = [chosen[0] + 1]
    doctor.redraw(third, grown(wanted))
    doctor.click("spread")
    assert doctor.kept() == sorted(chosen + third)
    assert (doctor.voxels()[chosen] == wanted[chosen]).all()


def test_the_tools_and_their_shortcuts_follow_the_editor_and_its_segment(doctor, user, host, ct):
    tools = native(doctor.ui.tools)
    dock = native(doctor.section.docking.dock)
    assert dock.isAncestorOf(tools)
    host.editor.setCurrentSegmentID("Brainstem")
    assert user.read(doctor.ui.organ).startswith("Brainstem")
    chosen, _ = enlarge_two_slices(doctor)
    user.press(QtCore.Qt.Key_E)
    assert "Moved: check it" in doctor.listed().values()
    user.press(QtCore.Qt.Key_J)
    user.press(QtCore.Qt.Key_K)
    assert doctor.kept() == sorted([*chosen, doctor.shown_slice()])
    user.press(QtCore.Qt.Key_Return)
    assert doctor.row("Brainstem")["Status"] == "Approved"
    assert host.editor.node.GetSelectedSegmentID() == user.session.selected != "Brainstem"

    host.editor.setSegmentationNode(scenes.add_segmentation(ct, {}))
    host.process_events()
    assert user.window.isAncestorOf(tools)
    host.editor.setSegmentationNode(doctor.node)
    host.select_module("HNMultiAtlas")
    user.reach(doctor.ui.spread)
    assert user.window.isAncestorOf(tools) and not dock.isVisible()


def test_the_editors_masking_and_overwriting_play_no_part_in_spreading(doctor, host):
    doctor.node.GetSegmentation().CollapseBinaryLabelmaps(False)
    _, wanted = enlarge_two_slices(doctor)
    host.editor.setCurrentSegmentID("Parotid_R")
    host.editor.stroke(wanted & ~doctor.voxels(ORGAN))
    host.editor.setCurrentSegmentID(ORGAN)
    doctor.node.GetSegmentation().CollapseBinaryLabelmaps(False)
    before = {row.name: doctor.voxels(row.name) for row in doctor.user.session.rows}
    state = host.editor.node
    state.SetOverwriteMode(state.OverwriteAllSegments)
    state.SetSourceVolumeIntensityMask(True)
    state.SetSourceVolumeIntensityMaskRange(5000, 6000)
    doctor.click("spread")
    assert [name for name, old in before.items() if (doctor.voxels(name) != old).any()] == [ORGAN]
    assert (doctor.voxels() & before["Parotid_R"]).any()


@pytest.mark.parametrize("tool", ["sphere brush", "sagittal stroke", "smoothing"])
def test_every_slice_that_a_3d_tool_touched_is_kept_until_released(doctor, user, host, tool):
    draft = doctor.voxels()
    points = np.argwhere(draft)
    middle = np.median(points, 0).astype(int)
    edge = np.zeros_like(draft)
    edge[middle[0], middle[1], points[:, 2].max()] = True
    if tool == "sphere brush":
        host.editor.stroke(ndimage.distance_transform_edt(~edge) < 2.5)
    elif tool == "sagittal stroke":
        host.editor.stroke(ndimage.binary_dilation(edge, np.ones((9, 3, 1))))
    else:
        host.editor.stroke(ndimage.median_filter(draft, 5), "Set")
    drawn = doctor.voxels()
    touched = filled(drawn != draft)
    assert len(touched) >= 4 and doctor.kept() == touched
    doctor.click("spread")
    assert (doctor.voxels()[touched] == drawn[touched]).all()

    native(doctor.ui.slices).selectAll()
    doctor.click("release")
    assert doctor.kept() == [] and (doctor.voxels()[touched] == drawn[touched]).all()
    doctor.click("spread")
    assert (doctor.voxels() == draft).all()


def test_one_slice_is_seen_and_released_from_the_list(doctor, user):
    chosen, _ = enlarge_two_slices(doctor)
    user.click_row(doctor.ui.slices, 0)
    assert doctor.shown_slice() == chosen[1]
    doctor.click("release")
    assert doctor.kept() == chosen[:1]
    doctor.click("undo")
    assert doctor.kept() == chosen


def test_a_slice_marked_as_right_stays_and_saves_the_organ_from_a_new_run(
    doctor, user, ct, phantom_result
):
    draft = doctor.voxels()
    right = filled(draft)[len(filled(draft)) // 2]
    doctor.go_to(right)
    doctor.click("keep")
    deliver(user, phantom_result, ct, doctor.node)
    doctor.open(ORGAN)
    assert doctor.kept() == [right]
    assert len(doctor.node.GetAttributeNames()) == len(user.session.rows)
    doctor.redraw([right + 1], grown(draft))
    doctor.click("spread")
    assert (doctor.voxels()[right] == draft[right]).all()
    doctor.go_to(-5)
    assert "No axial view" in doctor.click("keep")


def test_next_doubtful_slice_steps_through_the_organ_and_passes_over_kept_slices(doctor):
    chosen, _ = enlarge_two_slices(doctor)
    shown = []
    while len(shown) == len(set(shown)):
        doctor.click("doubtful")
        shown.append(doctor.shown_slice())
    assert shown[-1] == shown[0] and not set(shown) & set(chosen)
    assert set(filled(doctor.voxels())) <= {*shown, *chosen}


def test_the_slider_leaves_corrected_slices_alone_and_a_drag_is_one_undo_step(doctor, host):
    chosen, wanted = enlarge_two_slices(doctor)
    doctor.click("spread")
    spread = doctor.voxels()
    sizes = []
    for voxels in doctor.drag(-18, 0, 18):
        assert (voxels[chosen] == wanted[chosen]).all()
        sizes.append(voxels.sum())
    assert sizes[0] < sizes[1] == spread.sum() < sizes[2]
    assert doctor.kept() == chosen
    doctor.click("undo")
    assert (doctor.voxels() == spread).all() and doctor.ui.looseness.value == 0


def test_neither_the_wheel_nor_a_key_changes_a_contour_after_a_drag(doctor, user):
    [dragged] = doctor.drag(10)
    doctor.ui.looseness.setValue(15)
    for key in QtCore.Qt.Key_Up, QtCore.Qt.Key_PageUp, QtCore.Qt.Key_End:
        user.press(key, QtCore.Qt.NoModifier)
    assert (doctor.voxels() == dragged).all() and doctor.ui.looseness.value == 10
    doctor.click("looser")
    looser = doctor.voxels()
    user.press(QtCore.Qt.Key_Space, QtCore.Qt.NoModifier)
    assert doctor.voxels().sum() == looser.sum() > dragged.sum()
    assert doctor.host.window.view.hasFocus()


def test_the_table_says_how_much_of_the_organ_was_changed(doctor, user):
    draft = doctor.voxels()
    doctor.redraw(filled(draft)[3:6], np.zeros_like(draft))
    share = 1 - doctor.voxels().sum() / draft.sum()
    assert doctor.row()["Changed"] == f"{share:.0%}" and doctor.row("Brainstem")["Changed"] == ""
    assert "changed (+0.0, −" in user.read(doctor.ui.organ)


def test_corrections_and_approvals_survive_reopening_without_a_library(doctor, host, tmp_path):
    doctor.open("Brainstem")
    doctor.approve()
    doctor.open(ORGAN)
    chosen, _ = enlarge_two_slices(doctor)
    drawn = doctor.voxels()
    doctor.click("spread")
    expected = doctor.voxels()
    doctor.click("undo")
    doctor.click("shading")
    host.save_and_reopen(tmp_path / "scene.mrb")
    assert doctor.user.session.library is None
    assert doctor.row("Brainstem")["Status"] == "Approved"
    assert len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) == 2  # with the overlay
    doctor.open(ORGAN)
    assert doctor.kept() == chosen
    doctor.click("spread")
    assert (doctor.voxels() == expected).all()
    doctor.click("undo")
    assert (doctor.voxels() == drawn).all()
    host.editor.stroke(np.roll(drawn, 1, axis=2))
    host.close_scene()
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_the_shading_spares_the_edge_and_the_kept_slices(doctor, ct):
    draft = doctor.voxels()
    chosen, _ = enlarge_two_slices(doctor)
    doctor.click("shading")
    overlay = doctor.user.session.shading.node
    shaded = scenes.voxels(overlay, "Very doubtful", ct) | scenes.voxels(overlay, "Doubtful", ct)
    assert shaded.any() and not shaded[chosen].any()
    assert not (shaded & grown(draft) & grown(~draft)).any()
    assert overlay.GetHideFromEditors() and not overlay.GetSaveWithScene()
    doctor.click("shading")
    assert slicer.util.getNodesByClass("vtkMRMLSegmentationNode") == [doctor.node]


def test_contours_from_a_file_are_spread_even_if_edited_before_the_panel_saw_them(
    user, host, ct, phantom, phantom_result, tmp_path
):
    path = tmp_path / "contours.seg.nrrd"
    Outputs(segmentation=path).write(phantom_result, Scan(phantom.image))
    node = host.modules.segmentations.logic().LoadSegmentationFromFile(str(path))
    drawn = scenes.voxels(node, ORGAN, ct)
    wanted, chosen = grown(drawn), filled(drawn)[3:-2:5]
    drawn[chosen] = wanted[chosen]
    slicer.util.updateSegmentBinaryLabelmapFromArray(drawn.view(np.uint8), node, ORGAN, ct)
    doctor = Clinician(user)
    doctor.open(ORGAN)
    assert doctor.kept() == chosen
    drawn = doctor.voxels()
    doctor.click("spread")
    assert dice(doctor.voxels(), wanted) > dice(drawn, wanted) + 0.05


def test_spreading_follows_the_ct_under_a_transform_and_stops_if_the_two_part(doctor, user, ct):
    chosen, wanted = enlarge_two_slices(doctor)
    transform, turn = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode"), vtk.vtkTransform()
    turn.Translate(3, 4, 50)
    turn.RotateX(10)
    transform.SetMatrixTransformToParent(turn.GetMatrix())
    ct.SetAndObserveTransformNodeID(transform.GetID())
    user.panel.update()
    assert "no longer lies on the CT" in user.read(doctor.ui.reason)
    doctor.node.SetAndObserveTransformNodeID(transform.GetID())
    user.panel.update()
    user.click_row(doctor.ui.slices, 0)
    doctor.click("keep")
    for node in ct, doctor.node:
        node.HardenTransform()
    doctor.click("spread")
    assert len(doctor.kept()) == 2 and (doctor.voxels()[chosen] == wanted[chosen]).all()
    assert dice(doctor.voxels(), wanted) > 0.9


def test_a_ct_stored_in_sagittal_slices_is_corrected_in_axial_ones(user, phantom, phantom_library):
    scenes.add_volume(sitk.DICOMOrient(phantom.image, "PIR")).SetAttribute(PHANTOM_KEY, "1")
    assert not user.contour(phantom_library)
    doctor = Clinician(user)
    doctor.open(ORGAN)
    draft = doctor.voxels()
    level = int(np.median(np.argwhere(draft)[:, 1]))
    stroke = np.zeros_like(draft)
    stroke[:, level] = ndimage.binary_dilation(draft[:, level])
    user.host.editor.stroke(stroke)
    assert [row["State"] for row in user.read(doctor.ui.slices)] == ["Kept, not yet spread"]
    doctor.click("spread")
    assert (doctor.voxels()[:, level] == stroke[:, level]).all()
    assert doctor.voxels()[:, level + 1].sum() > draft[:, level + 1].sum()
