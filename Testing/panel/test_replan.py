"""The patient's earlier contours as the source."""

import numpy as np
import pytest
import SimpleITK as sitk
from PySide6.QtCore import Qt

from HNMultiAtlasLib.evaluation.phantom import write_case
from HNMultiAtlasLib.imaging.masks import dice
from HNMultiAtlasLib.scene import views
from Testing.host import dicom, scenes
from Testing.host.clinician import Clinician


@pytest.fixture
def masks(phantom):
    return {"Parotid_L": phantom.masks["Parotid_L"], "GTVp": phantom.masks["Larynx"]}


@pytest.fixture
def later(user, ct, phantom):
    """The phantom, scanned again on a couch that has moved."""
    image = sitk.Image(phantom.image)
    image.SetOrigin(np.add(image.GetOrigin(), (11, -7, 30)).tolist())
    dicom.name_patient(ct, "Doe^Jane", "4711")
    return scenes.add_volume(image, "Week 3")


def test_contours_in_the_scene_are_carried_blended_corrected_and_approved(
    user, host, ct, later, masks
):
    earlier, contour = scenes.add_segmentation(ct, masks), user.section("Contour")
    dicom.name_patient(later, "Doe^Jane", "4711")
    user.choose(contour.ui.source, "This patient's")
    assert contour.ui.earlier.currentNode() is earlier
    user.click(contour.ui.apply)
    assert user.wait(contour) == ""
    doctor = Clinician(user)
    assert user.session.volume is later and not earlier.GetDisplayNode().GetVisibility()
    assert "a physician must review" in user.read(doctor.ui.notes)
    assert dice(doctor.voxels("GTVp"), sitk.GetArrayFromImage(masks["GTVp"]) != 0) > 0.9
    row = doctor.row("GTVp")
    assert row["Status"] == "Draft" and abs(int(row["Volume"][:-1])) < 5 and "mm" in row["Shift"]

    doctor.click("blend")
    layers = host.slices["Red"].GetSliceCompositeNode()
    assert "deformed" in host.scene.GetNodeByID(layers.GetForegroundVolumeID()).GetName()
    user.press(Qt.Key_Return)
    assert doctor.row("GTVp")["Status"] == "Approved" and views.is_blended(doctor.node)
    doctor.open("Parotid_L")
    draft = doctor.voxels()
    doctor.redraw([int(np.median(np.argwhere(draft)[:, 0]))], draft | np.roll(draft, 2, axis=1))
    drawn = doctor.voxels()
    doctor.click("spread")
    assert doctor.voxels().sum() > drawn.sum()


def test_a_differing_id_is_refused_until_it_is_overruled_for_that_ct(
    user, host, ct, later, masks, request
):
    earlier, contour = scenes.add_segmentation(ct, masks), user.section("Contour")
    dicom.name_patient(later, "Doe^Jane", "0815")
    user.choose(contour.ui.source, "This patient's")
    assert user.read(contour.ui.reason).startswith("Choose the earlier contours")
    user.choose(contour.ui.earlier, earlier)
    user.click(contour.ui.apply)
    assert "different patient IDs" in user.wait(contour)
    asked = request.getfixturevalue("asked")
    user.click(contour.ui.samePatient)
    user.click(contour.ui.apply)
    host.wait_until(lambda: asked)
    assert asked[0]["same_patient"]
    user.choose(contour.ui.volume, ct)
    assert not contour.ui.samePatient.isChecked()


def test_replanning_from_another_plan_names_what_is_left_of_the_first(user, ct, later, masks):
    contour, old = (
        user.section("Contour"),
        {"Lt Parotid": masks["Parotid_L"], "GTV_old": masks["GTVp"]},
    )
    plans = [
        scenes.add_segmentation(ct, one, name) for name, one in (("Old", old), ("Plan", masks))
    ]
    user.choose(contour.ui.source, "This patient's")
    for plan in plans:
        user.choose(contour.ui.earlier, plan)
        user.click(contour.ui.apply)
        assert user.wait(contour) == ""
    assert {row.name for row in user.session.rows} == {"Lt Parotid", "GTV_old", "GTVp"}
    assert user.session.remark.endswith("do not want: GTV_old.")


def test_a_folder_can_be_the_earlier_case(user, host, phantom, later, masks, asked, tmp_path):
    contour = user.section("Contour")
    dicom.name_patient(later, "Doe^Jane", "4711")
    write_case(tmp_path / "plan", phantom.image, masks)
    user.choose(contour.ui.source, "This patient's")
    user.type(contour.ui.earlierFolder, tmp_path / "plan")
    user.type(contour.ui.earlierSet, "structures")
    user.click(contour.ui.apply)
    host.wait_until(lambda: asked)
    assert (asked[0]["earlier"], asked[0]["patient_ids"]) == (tmp_path / "plan", ("4711", ""))
    assert asked[0]["choose"] == ["structures"]
