"""Adding our contours to the plan's own structure set."""

import subprocess
from dataclasses import replace

import pydicom
import pytest
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from HNMultiAtlasLib.formats import tags
from HNMultiAtlasLib.formats.dicom.index import index_files
from HNMultiAtlasLib.formats.export import write_rtstruct
from HNMultiAtlasLib.pipeline.outputs import Outputs
from HNMultiAtlasLib.support.errors import InputError
from Testing.formats import builders as build
from Testing.formats.builders import block, rectangle, segment
from Testing.formats.test_dicom_export import export, parotid
from Testing.pipeline.test_outputs import RESULT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def rois(path):
    """By name: the number, type, colour and the bytes of each contour's points."""
    dataset = pydicom.dcmread(path)
    drawn = {item.ReferencedROINumber: item for item in dataset.ROIContourSequence}
    types = {
        i.ReferencedROINumber: i.RTROIInterpretedType for i in dataset.RTROIObservationsSequence
    }
    found = {}
    for roi in dataset.StructureSetROISequence:
        item = drawn.get(roi.ROINumber, {})
        points = [c.get_item("ContourData").value for c in item.get("ContourSequence", [])]
        found[roi.ROIName] = (
            roi.ROINumber,
            types[roi.ROINumber],
            item.get("ROIDisplayColor"),
            points,
        )
    return found


def dciodvfy_errors(path):
    checked = subprocess.run(["dciodvfy", path], capture_output=True)
    return [line for line in checked.stderr.splitlines() if b"Error" in line]


def body(name="External"):
    return segment(name, block(z=(0, 10)), tags={tags.ROI_TYPE: tags.encode("EXTERNAL")})


@pytest.mark.parametrize(
    "syntax, characters, name",
    [
        (uid.ImplicitVRLittleEndian, "ISO_IR 100", "Rückenmark"),
        (uid.ExplicitVRLittleEndian, "ISO_IR 144", "Спинной мозг"),
        (uid.ExplicitVRBigEndian, "GB18030", "脊髓"),
        (uid.DeflatedExplicitVRLittleEndian, ["", "ISO 2022 IR 87"], "脊髄"),
    ],
)
@pytest.mark.parametrize("ours", ["Plain", "Ωμέγα"])
def test_existing_rois_stay_as_they_are_in_any_encoding(
    tmp_path, scan, syntax, characters, name, ours
):
    plan = build.structure_set({name: [rectangle(2), rectangle(3)], "PTV70": [rectangle(4)]})
    plan.update(
        {"SpecificCharacterSet": characters, "ApprovalStatus": "APPROVED", "ReviewerName": "X"}
    )
    plan.ROIContourSequence[0].ContourSequence[
        0
    ].ContourData = "1.50\\+2\\52e0\\9\\2\\52\\9\\8\\52.000"
    build.save(plan, tmp_path / "plan.dcm", syntax)
    write_rtstruct(tmp_path / "new.dcm", [segment(ours, block())], scan, tmp_path / "plan.dcm")
    before, after = rois(tmp_path / "plan.dcm"), rois(tmp_path / "new.dcm")
    assert list(after) == [name, "PTV70", ours] and after[ours][0] == 12
    assert {key: after[key] for key in before} == before
    written = pydicom.dcmread(tmp_path / "new.dcm")
    assert written.ApprovalStatus == "UNAPPROVED" and "ReviewerName" not in written
    assert written.SOPInstanceUID != plan.SOPInstanceUID and written.PatientName == "Müller^Jürgen"


def test_a_private_value_that_cannot_be_parsed_is_carried_over(tmp_path, scan):
    path = build.save(build.structure_set({"PTV70": [rectangle(4)]}), tmp_path / "plan.dcm")
    plan, tag = pydicom.dcmread(path), Tag(0x01F11026)
    plan.StructureSetROISequence[0]._dict[tag] = RawDataElement(
        tag, "FD", 6, b"0.813 ", 0, False, True
    )
    plan.save_as(path)
    write_rtstruct(tmp_path / "new.dcm", [segment("Box", block())], scan, path)
    (roi, _) = pydicom.dcmread(tmp_path / "new.dcm").StructureSetROISequence
    assert roi.get_item(tag).value == b"0.813 "


def test_a_taken_name_is_left_alone_and_a_placeholder_is_filled(tmp_path, scan, capsys):
    plan = build.structure_set(
        {"BRAINSTEM": [rectangle(2)], "parotid_l": [], "GTV": [rectangle(3)]}
    )
    plan.StructureSetROISequence[0].ROIGenerationAlgorithm = "AUTOMATIC"
    path = build.save(plan, tmp_path / "plan.dcm")
    ours = [segment("Brainstem", block()), parotid(scan), segment("GTV", block(z=(0, 0)))]
    ours.append(segment("CTV", block(z=(0, 0))))
    assert export(tmp_path, ours, "--ct", tmp_path / "ct", "--add-to", path) == 0
    assert "'Brainstem' is written as 'Brainstem~2'" in capsys.readouterr().out
    after = rois(tmp_path / "rs.dcm")
    counts = {name: (number, len(points)) for name, (number, _, _, points) in after.items()}
    assert counts == {
        "BRAINSTEM": (10, 1),
        "parotid_l": (11, 4),
        "GTV": (12, 1),
        "Brainstem~2": (13, 4),
        "CTV": (14, 0),
    }
    (read,) = index_files([tmp_path / "rs.dcm"], structure_sets=True).structure_sets
    assert [roi.name for roi in read.rois if roi.began_as_ours] == ["parotid_l"]


@pytest.mark.parametrize("polygons, count", [([rectangle(2)], 1), ([], 10)])
def test_an_existing_external_stays_the_only_one(tmp_path, scan, polygons, count):
    plan = build.structure_set({"Skin": polygons, "GTV": [rectangle(3)]})
    plan.RTROIObservationsSequence[1].RTROIInterpretedType = "EXTERNAL"
    (note,) = write_rtstruct(tmp_path / "new.dcm", [body()], scan, build.save(plan, tmp_path / "a"))
    after = rois(tmp_path / "new.dcm")
    assert list(after) == ["Skin", "GTV"] and len(after["Skin"][3]) == count
    assert "'External'" in note and "'Skin'" in note


@pytest.mark.parametrize(
    "add_to, rtstruct, cause",
    [
        ("other.dcm", "new.dcm", "another series"),
        ("same space.dcm", "new.dcm", "another series"),
        ("cut.dcm", "new.dcm", "cut short"),
        ("ct/1-0-0", "new.dcm", "not an RT Structure Set"),
        ("absent.dcm", "new.dcm", "not a file"),
        ("plan.dcm", "plan.dcm", "is the set to add to"),
        ("plan.dcm", None, "--rtstruct"),
    ],
)
def test_a_wrong_set_is_refused_before_the_work(tmp_path, scan, add_to, rtstruct, cause):
    drawn = {"PTV": [rectangle(3)]}
    whole = build.save(build.structure_set(drawn), tmp_path / "plan.dcm").read_bytes()
    (tmp_path / "cut.dcm").write_bytes(whole[:-150])
    other = build.structure_set(drawn, series=2)
    build.save(other, tmp_path / "other.dcm")
    other.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = "2.25.31"
    build.save(other, tmp_path / "same space.dcm")
    wanted = Outputs(
        rtstruct=rtstruct and tmp_path / rtstruct, add_to=tmp_path / add_to, overwrite=True
    )
    with pytest.raises(InputError, match=cause):
        wanted.check(scan, ())


def test_a_result_saves_into_a_plans_set_which_bare_drafts_then_do_not_replace(tmp_path, scan):
    plan = build.save(build.structure_set({"PTV": [rectangle(3)]}), tmp_path / "plan.dcm")
    result = replace(RESULT, scan=scan)
    for _ in range(2):
        result.save(tmp_path / "new.dcm", add_to=plan, overwrite=True)
    with pytest.raises(InputError, match="structures of a plan"):
        result.save(tmp_path / "new.dcm", overwrite=True)
    assert list(rois(tmp_path / "new.dcm"))[:2] == ["PTV", "Hirnstamm"]
