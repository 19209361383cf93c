"""Several patients in one scene, and one after another."""

import numpy as np
import pytest
import slicer
from PySide6.QtCore import Qt

from HNMultiAtlasLib.formats.scan import PHANTOM_KEY
from HNMultiAtlasLib.scene import views
from Testing.formats.builders import write_series
from Testing.host import dicom, scenes


@pytest.fixture
def other(user, ct, phantom, contoured):
    """Another patient's CT, loaded after the first was contoured."""
    dicom.name_patient(ct, "Doe^Jane", "4711")
    user.host.process_events()
    volume = scenes.add_volume(phantom.image[::-1], "Next CT")
    dicom.name_patient(volume, "Roe^<b>Ann", "0815")
    user.host.process_events()
    return volume


def is_visible(node):
    return bool(node.GetDisplayNode().GetVisibility())


def test_loading_another_ct_puts_the_last_patients_contours_away(user, ct, contoured, other):
    contour = user.section("Contour")
    assert user.read(user.panel.ui.patient) == "Roe <b>Ann, ID 0815, 2024-02-29, Next CT"
    assert (user.session.rows, user.session.page, is_visible(contoured)) == ([], "Contour", False)
    user.press(Qt.Key_Return)
    user.choose(contour.ui.volume, ct)
    assert user.read(user.panel.ui.patient).startswith("Doe Jane, ID 4711")
    assert contour.ui.output.currentNode() is contoured and is_visible(contoured)
    assert set(views.backgrounds()) == {ct}
    assert {row.status for row in user.session.rows} == {"Draft"}


@pytest.mark.parametrize(
    "way", ["in one view", "blended", "no slice view", "contours hidden", "organ hidden"]
)
def test_an_organ_is_approved_only_when_it_is_seen_on_its_own_ct(
    user, host, ct, contoured, other, way
):
    user.choose(user.section("Contour").ui.volume, ct)
    user.select("Larynx")
    if way == "in one view":
        host.slices["Red"].GetSliceCompositeNode().SetBackgroundVolumeID(other.GetID())
    elif way == "blended":
        slicer.util.setSliceViewerLayers(foreground=other, foregroundOpacity=0.2)
    elif way == "no slice view":
        host.layouts.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUp3DView)
    elif way == "contours hidden":
        contoured.GetDisplayNode().SetVisibility(False)
    else:
        contoured.GetDisplayNode().SetSegmentVisibility("Larynx", False)
    user.press(Qt.Key_Return)
    assert user.wait(user.section("Review")).startswith("Not approved")
    assert user.session.row.status == "Draft" and set(views.backgrounds()) == {ct}
    user.press(Qt.Key_Return)
    assert [row.name for row in user.session.rows if row.state == "approved"] == ["Larynx"]


def test_a_job_that_ends_leaves_the_user_with_the_patient_that_they_turned_to(
    user, host, ct, contoured, other, library, engine, phantom_result
):
    contour, engine.is_running = user.section("Contour"), True
    other.SetAndObserveImageData(ct.GetImageData())  # so that the engine's answer fits it
    other.CopyOrientation(ct)
    other.SetAttribute(PHANTOM_KEY, "1")
    user.panel.update()
    user.click(contour.ui.apply)
    user.choose(contour.ui.volume, ct)
    user.select("Larynx")
    engine.is_running = False
    assert user.wait(contour).startswith("The contours of 'Next CT' are ready")
    assert set(views.backgrounds()) == {ct} and user.session.selected == "Larynx"
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert len(nodes) == 2 and list(filter(is_visible, nodes)) == [contoured]
    user.choose(contour.ui.volume, other)
    assert len(user.session.rows) == len(phantom_result.organs)


def test_the_editor_lets_go_of_contours_that_were_put_away(doctor, host, ct, request):
    assert host.editor.segmentationNode() is doctor.node
    request.getfixturevalue("other")
    assert host.editor.segmentationNode() is None


def test_the_name_is_that_in_the_cts_own_files(user, ct, phantom, tmp_path):
    dicom.name_patient(ct, "Doe^Jane", "ANON")
    dicom.add_to_database(ct, write_series(tmp_path, phantom.image, PatientName="Roe^Ann"))
    user.panel.update()
    assert user.read(user.panel.ui.patient).startswith("Roe Ann, ID ANON")


def test_the_patients_mr_does_not_take_the_cts_place(user, ct, phantom, contoured):
    user.host.process_events()
    dicom.name_patient(scenes.add_volume(phantom.image, "MR"), "Doe^Jane", "4711", "MR")
    user.select("Larynx")
    assert user.session.volume is ct and set(views.backgrounds()) == {ct}


def test_contours_from_a_file_are_not_shown_edited_or_approved_on_another_patient(
    user, ct, contoured
):
    review = user.section("Review")
    contoured.RemoveNodeReferenceIDs(contoured.GetReferenceImageGeometryReferenceRole())
    slicer.util.arrayFromVolume(ct)[:] = np.roll(slicer.util.arrayFromVolume(ct), 2, axis=0)
    for button in review.ui.correct, review.ui.approve:
        user.click(button)
        assert "drawn on another CT" in user.wait(review)
    contour = user.section("Contour")
    user.choose(contour.ui.output, None)
    user.choose(contour.ui.output, contoured)
    assert "drawn on another CT" in user.wait(contour) and user.session.segmentation is None


def test_the_last_patients_messages_go_with_the_scene(user, host, phantom, contoured):
    bars = [user.section(name).bar for name in ("Contour", "Review", "Export", "ReviewOffer")]
    for bar in bars:
        bar.say("Saved as RS_4711.dcm.")
    user.session.remark = "Not replaced: Larynx."
    host.close_scene()
    scenes.add_volume(phantom.image)
    host.process_events()
    assert {bar.ui.message.text for bar in bars} == {user.session.remark} == {""}
