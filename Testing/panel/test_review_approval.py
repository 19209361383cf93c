import numpy as np
import pytest
import slicer
import vtk

from HNMultiAtlasLib.support.errors import InputError
from Testing.host import scenes
from Testing.host.clinician import Clinician
from Testing.panel.correcting import (
    LOGIC,
    ORGAN,
    enlarge_two_slices,
    grown,
    status,
)


@pytest.mark.parametrize("change", ["brush", "neighbour", "spreading", "slider"])
def test_any_change_ends_an_approval_and_undo_brings_it_back(doctor, host, change):
    enlarge_two_slices(doctor)
    doctor.approve()
    assert doctor.row()["Status"] == "Approved" and status(doctor) == LOGIC.Completed
    if change == "brush":
        host.editor.stroke(grown(doctor.voxels()))
    elif change == "neighbour":
        stroke = np.roll(doctor.voxels(), 3, axis=1)
        host.editor.node.SetOverwriteMode(host.editor.node.OverwriteAllSegments)
        host.editor.setCurrentSegmentID("Brainstem")
        host.editor.stroke(stroke)
    elif change == "spreading":
        doctor.click("spread")
    else:
        list(doctor.drag(15))
    assert doctor.row(ORGAN)["Status"] == "Edited" and status(doctor) == LOGIC.InProgress
    host.editor.undo()
    assert doctor.row(ORGAN)["Status"] == "Approved" and status(doctor) == LOGIC.Completed
    host.editor.redo()
    assert doctor.row(ORGAN)["Status"] == "Edited"


def test_an_approval_is_withdrawn_by_the_button_or_by_slicers_flag(doctor):
    doctor.approve()
    doctor.click("withdraw")
    assert doctor.row()["Status"] == "Draft"
    doctor.approve()
    LOGIC.SetSegmentStatus(doctor.node.GetSegmentation().GetSegment(ORGAN), LOGIC.Flagged)
    assert doctor.row()["Status"] == "Draft" and status(doctor) == LOGIC.Flagged


def test_an_organ_that_is_shifted_on_the_ct_is_no_longer_approved(doctor):
    doctor.approve()
    transform, shift = (
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode"),
        vtk.vtkTransform(),
    )
    shift.Translate(8, 0, 0)
    transform.SetMatrixTransformToParent(shift.GetMatrix())
    doctor.node.SetAndObserveTransformNodeID(transform.GetID())
    doctor.node.HardenTransform()
    assert doctor.row()["Status"] != "Approved" and status(doctor) == LOGIC.InProgress


def test_an_organ_that_is_chosen_in_the_editor_must_be_in_a_view(doctor, host):
    doctor.open("Larynx")
    host.editor.setCurrentSegmentID("Brainstem")
    host.process_events()
    assert doctor.click("approve").startswith("Not approved")
    doctor.go_to(0)  # Paging past its end does not count against it.
    doctor.click("approve")
    assert doctor.row("Brainstem")["Status"] == "Approved"


def test_contours_that_a_transform_has_parted_from_the_ct_are_not_approved_or_exported(
    doctor, user, ct, tmp_path
):
    shift = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    ct.SetAndObserveTransformNodeID(shift.GetID())
    assert "under the same transform" in doctor.click("approve")
    with pytest.raises(InputError, match="under the same transform"):
        user.session.logic.export(doctor.node, tmp_path / "rs.dcm", series=tmp_path).wait()


def test_a_hand_drawn_organ_can_be_approved_but_not_spread(user, ct, phantom):
    node = scenes.add_segmentation(ct, {"Brainstem": phantom.masks["Brainstem"]})
    user.choose(user.section("Contour").ui.output, node)
    doctor = Clinician(user)
    assert "no atlas draft" in user.read(doctor.ui.reason) and not doctor.ui.spread.enabled
    doctor.click("approve")
    assert doctor.row("Brainstem")["Status"] == "Approved"
