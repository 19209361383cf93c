import json
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from HNMultiAtlasLib import InputError, replan
from HNMultiAtlasLib.cli.main import main
from HNMultiAtlasLib.correction.draft import Draft
from HNMultiAtlasLib.evaluation.phantom import COARSE_SPACING, make_phantom
from HNMultiAtlasLib.formats import codec, review, tags
from HNMultiAtlasLib.formats.case import FILLED, notes_on
from HNMultiAtlasLib.formats.export import write_rtstruct
from HNMultiAtlasLib.formats.fingerprint import fingerprint
from HNMultiAtlasLib.formats.scan import Scan, read_scan
from HNMultiAtlasLib.formats.seg_nrrd_reader import read_seg_nrrd
from HNMultiAtlasLib.formats.seg_nrrd_writer import write_seg_nrrd
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.formats.structure_template import parse_template, read_template
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.margins import grown
from HNMultiAtlasLib.imaging.masks import cropped, dice, on_grid, voxel_points
from HNMultiAtlasLib.pipeline import carrying, flags
from HNMultiAtlasLib.pipeline import replan as rules
from HNMultiAtlasLib.pipeline.earlier_case import earlier_case, read_whole
from HNMultiAtlasLib.pipeline.outputs import segments_of
from HNMultiAtlasLib.pipeline.outputs_result import load_result
from HNMultiAtlasLib.pipeline.structures import apply_template
from Testing.data import ROOT
from Testing.formats.builders import array, write_series

PHANTOM = make_phantom(1, COARSE_SPACING)
GRID = Grid.of(PHANTOM.image)
EARLIER = Scan(PHANTOM.image)
COUCH_SHIFT = np.array([52.0, -24.0, 400.0])


def moved(image):
    """As another day's scan has it: elsewhere, and with its axes in another order."""
    grid = Grid.of(image)
    elsewhere = replace(grid, origin=tuple(grid.origin + COUCH_SHIFT))
    return sitk.DICOMOrient(elsewhere.image(array(image)), "RAI")


def drawn(name, organ="Parotid_L", roi_type="", colour=(1, 2, 3)):
    mask = PHANTOM.masks[organ] if organ else PHANTOM.masks["Brainstem"] * 0
    marks = {tags.ROI_TYPE: tags.encode(roi_type)}
    segment = Segment(f"id of {name}", name, colour, cropped(array(mask), GRID) or mask, marks)
    return replace(segment, tags=marks | {tags.REVIEW: review.approved(marks, name, mask, "Dr A")})


def slice_of(organ):
    return round(GRID.indices(voxel_points(PHANTOM.masks[organ]).mean(0))[2])


PLAN = [
    drawn("Lt Parotid", colour=(9, 99, 199)),
    drawn("PTV 70/35", "Parotid_R", "PTV"),
    drawn("ptv 70/35", "Brainstem"),
    drawn("PTV 70/35", "Bone_Mandible", "PTV"),
    drawn("Brain", "Brainstem", "CTV"),
    drawn("Cord+5mm", "Brainstem", "AVOIDANCE"),
    drawn("Zielgebiet ü"),
    drawn("../CON"),
    drawn("CouchSurface", roi_type="SUPPORT"),
    drawn("GTVn", None),
]


@pytest.fixture(scope="module")
def carried():
    return replan(Scan(moved(PHANTOM.image)), EARLIER, PLAN, deform_ct=True)


def test_every_structure_keeps_its_name_colour_type_and_place_and_none_its_approval(carried):
    for then, now in zip(PLAN, segments_of(carried), strict=True):
        assert (now.name, now.colour, now.roi_type) == (then.name, then.colour, then.roi_type)
        assert then.review_state == "approved" and now.review_state == "unreviewed"
        truth = on_grid(moved(then.mask), carried.grid)
        assert np.array_equal(on_grid(now.mask, carried.grid), truth)


def test_targets_margins_and_unknown_names_say_what_they_need(carried):
    assert {name: set(found.flags) for name, found in carried.organs.items()} == {
        "Lt Parotid": set(),
        "PTV 70/35": {rules.TARGET, rules.MARGIN},
        "ptv 70/35 (2)": {rules.TARGET, rules.MARGIN},
        "PTV 70/35 (3)": {rules.TARGET, rules.MARGIN},
        "Brain": {rules.TARGET},
        "Cord+5mm": {rules.MARGIN},
        "Zielgebiet ü": {rules.MAYBE_TARGET},
        "../CON": {rules.MAYBE_TARGET},
        "CouchSurface": {rules.EQUIPMENT},
        "GTVn": {rules.TARGET, rules.WAS_EMPTY},
    }


def test_every_output_takes_any_name(carried, tmp_path):
    places = {"masks": tmp_path / "masks", "report": tmp_path / "r.json", "result": tmp_path}
    carried.save(tmp_path / "a.seg.nrrd", **places)
    assert len({file.name.casefold() for file in places["masks"].iterdir()}) == len(PLAN)
    assert [one.name for one in read_seg_nrrd(tmp_path / "a.seg.nrrd")] == [s.name for s in PLAN]
    change = json.loads(places["report"].read_bytes())["organs"]["Brain"]["change"]
    assert change["volume_percent"] == 0 and np.abs(change["shift_mm"]).max() < 0.5
    codec.save(tmp_path / "answer", carried)
    for again in load_result(tmp_path), codec.load(tmp_path / "answer"):
        assert again.organs["Brain"].change == carried.organs["Brain"].change
        assert [one.tags for one in segments_of(again)] == [s.tags for s in segments_of(carried)]


def test_a_carried_contour_is_its_own_draft_for_correcting(carried):
    for found in carried.organs.values():
        draft = Draft.of_fusion(carried.grid, found.mask, found.probability, 0.5, found.votes)
        assert np.array_equal(on_grid(draft.mask, carried.grid), carried.array(found.organ.name))
        assert np.array_equal(array(found.probability) >= found.threshold, array(found.mask))


def test_the_earlier_ct_is_laid_over_the_new_one(carried):
    new = array(Grid.of(carried.earlier_ct).resample(carried.scan.image))
    assert np.median(np.abs(new - array(carried.earlier_ct))[new > -300]) < 5


def test_a_shrunken_and_shifted_node_is_measured():
    gland = voxel_points(PHANTOM.masks["Parotid_L"]).mean(0) + (-10, 35, -60)

    def with_node(centre, radius):
        depth = radius - np.linalg.norm(GRID.all_points() - centre, axis=-1)
        hu = array(PHANTOM.image)
        return Scan(GRID.image(hu + (depth / 4 + 0.5).clip(0, 1) * (-150 - hu))), depth > 0

    earlier, node = with_node(gland + (-12, 0, 0), 16)
    new, truth = with_node(gland + (-12, 0, 3), 13.5)
    result = replan(new, earlier, [Segment("a", "GTV", (0, 0, 0), GRID.image(node))])
    change = result.organs["GTV"].change
    assert dice(result.array("GTV"), truth) > 0.85
    assert change.volume_percent == pytest.approx(-40, abs=12)
    assert change.shift_mm == pytest.approx((0, 0, 3), abs=1.5)


def test_the_ends_of_both_scans_and_a_cavity_are_named_by_their_slices():
    top, bottom = slice_of("Brainstem"), slice_of("Glnd_Submand_L") - 8
    hu = array(PHANTOM.image)
    gland = voxel_points(PHANTOM.masks["Parotid_L"]).mean(0)
    hu[np.linalg.norm(GRID.all_points() - gland, axis=-1) < 14] = -1000
    organs = "Brainstem", "OpticNrv_L", "SpinalCord", "Parotid_L", "Parotid_R"
    new, earlier = Scan(GRID.image(hu)[:, :, : top + 1]), Scan(PHANTOM.image[:, :, bottom:])
    result = replan(new, earlier, [drawn(organ, organ) for organ in organs])
    found = {name: {f.kind: f.span_mm for f in one.findings} for name, one in result.organs.items()}
    ends = GRID.points([(0, 0, top), (0, 0, bottom)])[:, 2]
    assert found["Brainstem"] == {flags.CUT: pytest.approx([ends[0]] * 2, abs=0.1)}
    assert abs(result.organs["Brainstem"].change.volume_percent) < 10
    assert found["OpticNrv_L"] == {flags.OUTSIDE: ()} and not result.array("OpticNrv_L").any()
    assert found["SpinalCord"] == {carrying.EARLIER_ENDED: pytest.approx([ends[1]] * 2, abs=2)}
    low, high = found["Parotid_L"][carrying.UNTRUSTED]
    assert gland[2] - 30 < low < gland[2] < high < gland[2] + 30
    assert found["Parotid_R"] == {}


def test_a_plan_in_dicom_comes_back_as_a_structure_set_of_the_new_series(tmp_path, capsys):
    write_series(tmp_path / "plan", PHANTOM.image, PatientID="A17")
    write_series(tmp_path / "new", moved(PHANTOM.image), series=2, PatientID="B17")
    plan = [PLAN[0], PLAN[1], PLAN[5], PLAN[-1]]
    lost = GRID.size[2] - 1 - slice_of("Parotid_L")
    next((tmp_path / "new").glob(f"*-{lost}")).unlink()
    write_rtstruct(tmp_path / "plan" / "rs.dcm", plan, read_scan(tmp_path / "plan"), None)
    command = ["replan", tmp_path / "new", "--from", tmp_path / "plan"]
    command = list(map(str, [*command, "--rtstruct", tmp_path / "rs.dcm"]))
    with pytest.raises(InputError, match="patient IDs"):  # as the panel passes a CT
        replan(EARLIER, tmp_path / "plan", patient_ids=("B17", ""))
    assert main(command) == 2
    refusal = capsys.readouterr().err
    assert "--same-patient" in refusal and "17" not in refusal
    assert main([*command, "--same-patient"]) == 0
    printed = capsys.readouterr().out
    assert rules.TARGET in printed and carrying.MISSING_SLICES in printed
    written = pydicom.dcmread(tmp_path / "rs.dcm")
    assert (written.PatientID, written.ApprovalStatus) == ("B17", "UNAPPROVED")
    lists = written.StructureSetROISequence, written.ROIContourSequence
    assert [
        (roi.ROIName, tuple(outlines.ROIDisplayColor), seen.RTROIInterpretedType)
        for roi, outlines, seen in zip(*lists, written.RTROIObservationsSequence, strict=True)
    ] == [(one.name, one.colour, one.roi_type) for one in plan]


@pytest.mark.parametrize(
    "first, second, differ",
    [
        ("1234", "1235", True),
        ("ANON1", "ANON2", True),
        ("001234 ", "1234", False),
        ("ab12", "AB12", False),
        *[(one, "1234", False) for one in ("", "0000", "Anonymized^^", "N/A", "XXXX", "ANON_ID")],
    ],
)
def test_only_real_ids_can_differ(first, second, differ):
    assert rules.ids_differ(first, second) == rules.ids_differ(second, first) == differ


def test_two_patients_are_refused_by_their_bones_whatever_the_user_says(data):
    first, second = sorted((data / "openkbp" / "tune").iterdir())[:2]
    with pytest.raises(InputError, match="different patients"):
        replan(first, second, same_patient=True, patient_ids=("1", "1"))


TEMPLATE = """name,from,margin mm,minus,colour,type
BODY,External,,,,
Brainstem,Brainstem,,,,
Stem_PRV,Brainstem,8,,,
GTVp,,,,,
CTV1,CTV1,,,,
PTV1,CTV1,5,,,PTV
"""
CLINICS = [
    drawn("BRAIN_STEM", "Brainstem"),
    drawn("Lt Parotid"),
    drawn("GTVp", "Parotid_R", "GTV"),
    drawn("CTV1", "Parotid_R", "CTV"),
    drawn("Stem_PRV", "Bone_Mandible"),
    drawn("Outline", "Bone_Mandible", "EXTERNAL"),
]


def test_a_template_s_structures_are_made_afresh_and_so_are_they_at_the_next_plan(tmp_path):
    (tmp_path / "site.csv").write_text(TEMPLATE)
    second = tmp_path / "second"
    write_series(second, PHANTOM.image)
    result = replan(second, EARLIER, CLINICS, template=tmp_path / "site.csv")
    result.save(second / "plan.seg.nrrd", masks=tmp_path / "masks")
    unlisted = sitk.ReadImage(tmp_path / "masks" / "Lt Parotid.nrrd")
    assert np.array_equal(array(unlisted), result.array("Lt Parotid"))
    third = replan(Scan(moved(PHANTOM.image)), second)
    third.save(tmp_path / "third.seg.nrrd")
    for file in second / "plan.seg.nrrd", tmp_path / "third.seg.nrrd":
        made = {one.name: one for one in read_seg_nrrd(file)}
        assert list(made) == ["BODY", "Brainstem", "Stem_PRV", "GTVp", "CTV1", "PTV1", "Lt Parotid"]
        grid = Grid.of(made["BODY"].mask)
        voxels = {name: on_grid(one.mask, grid) for name, one in made.items()}
        prv = grown(voxels["Brainstem"], 8, grid.array_spacing)
        assert np.array_equal(voxels["Stem_PRV"], prv)
        assert made["Stem_PRV"].warnings == [rules.EDITS_LOST.lower()] * (file.parent == second)
        assert voxels["BODY"][prv].all()
        for name, roi_type in ("GTVp", "GTV"), ("CTV1", "CTV"), ("PTV1", "PTV"):
            assert voxels[name].any() and made[name].roi_type == roi_type
            assert "physician must review" in made[name].warnings[-1]
    assert third.array("Stem_PRV").sum() == prv.sum()
    assert third.organs["Stem_PRV"].flags == () and third.organs["PTV1"].change.volume_percent == 0


@pytest.mark.parametrize("with_template", [False, True])
def test_a_body_outline_says_if_it_has_lost_its_edits(tmp_path, with_template):
    (tmp_path / "site.csv").write_text("name,from\nBODY,External\n")
    template = read_template(tmp_path / "site.csv")
    [body] = apply_template([], EARLIER, template)
    with_bolus = on_grid(body.mask, GRID)
    with_bolus[20:24] |= grown(with_bolus, 6, GRID.array_spacing)[20:24]
    edited = replace(body, mask=GRID.image(with_bolus))
    for earlier, warnings in (body, []), (edited, [rules.EDITS_LOST]):
        result = replan(EARLIER, EARLIER, [earlier], template=template if with_template else None)
        result.save(tmp_path / "new.seg.nrrd", overwrite=True)
        assert [one.warnings for one in read_seg_nrrd(tmp_path / "new.seg.nrrd")] == [warnings]


def test_a_margin_without_its_source_keeps_its_shape_and_warnings_through_two_plans(tmp_path):
    rows = parse_template("name,from,margin mm\nCTV70\nPTV70,CTV70,5", "site.csv")
    short, segments = (
        Scan(PHANTOM.image[:, :, : slice_of("Brainstem")]),
        [drawn("PTV70", "Brainstem")],
    )
    for earlier in EARLIER, short:
        replan(short, earlier, segments, template=rows).save(
            tmp_path / "a.seg.nrrd", overwrite=True
        )
        _, target = segments = read_seg_nrrd(tmp_path / "a.seg.nrrd")
        assert not target.is_empty and {flags.CUT, rules.TARGET} < {f.kind for f in target.findings}


def test_a_renamed_source_is_no_lost_edit(tmp_path):
    rows = parse_template("name,from,margin mm\nStem,Brainstem\nPTV,Stem,5", "site.csv")
    plan = apply_template([drawn("Brainstem", "Brainstem")], EARLIER, rows)
    notes = replan(EARLIER, EARLIER, plan, template=rows).save(tmp_path / "a.seg.nrrd")
    assert notes == ("PTV is a target, which a physician must review.",)


def test_targets_in_dicom_are_carried_with_organs_from_a_segmentation(tmp_path):
    write_series(tmp_path / "plan", PHANTOM.image)
    scan, target = read_scan(tmp_path / "plan"), drawn("CTV70", "Parotid_R", "CTV")
    write_rtstruct(tmp_path / "plan" / "plan.dcm", [target], scan)
    rows = parse_template("name,from\nParotids,Parotid_L|Parotid_R\nCTV70", "site.csv")
    organs = apply_template([drawn(n, n) for n in ("Parotid_L", "Parotid_R")], scan, rows)
    write_seg_nrrd(tmp_path / "plan" / "organs.seg.nrrd", organs, GRID)
    replan(scan, tmp_path / "plan").save(masks=tmp_path / "masks")
    assert sorted(file.stem for file in (tmp_path / "masks").iterdir()) == ["CTV70", "Parotids"]

    write_rtstruct(tmp_path / "plan" / "later.dcm", [target], scan)
    [note] = replan(scan, tmp_path / "plan").save(tmp_path / "organs.seg.nrrd")[:1]
    assert "plan.dcm" in note and "--choose" in note


def test_skipped_slices_are_filled_but_not_a_true_gap_in_a_target():
    whole = array(PHANTOM.masks["SpinalCord"])
    alternate, split = whole.copy(), whole.copy()
    alternate[::2], split[slice_of("SpinalCord")] = 0, 0
    plan = [
        Segment(n, n, (0, 0, 0), GRID.image(v)) for n, v in [("CTV", alternate), ("GTV", split)]
    ]
    filled, kept = (read_whole(one, GRID) for one in earlier_case(EARLIER, plan).everything)
    assert dice(on_grid(filled, GRID), whole) > 0.85 and notes_on(filled) == [FILLED]
    assert np.array_equal(on_grid(kept, GRID), split)


def test_every_warning_is_explained():
    page = (ROOT / "docs" / "replanning.md").read_text(encoding="utf-8")
    named = vars(rules) | vars(carrying)
    warnings = [text for name, text in named.items() if name.isupper() and type(text) is str]
    assert len(warnings) > 10 and not [text for text in warnings if text not in page]


def test_contours_of_another_ct_are_refused():
    other = tags.encode(fingerprint(Scan(moved(PHANTOM.image))))
    with pytest.raises(InputError, match="drawn on another CT"):
        replan(EARLIER, EARLIER, [replace(PLAN[0], tags={tags.SCAN: other})])


def test_an_unusable_earlier_case_is_named(tmp_path):
    with pytest.raises(InputError, match="no CT with contours"):
        replan(EARLIER, tmp_path)
    for name in "ab":
        (tmp_path / name / "structures").mkdir(parents=True)
        for file in "img.nrrd", "structures/GTV.nrrd":
            sitk.WriteImage(PHANTOM.masks["Brainstem"], tmp_path / name / file)
    with pytest.raises(InputError, match=r"several cases \(a, b\)"):
        replan(EARLIER, tmp_path)
    with pytest.raises(InputError, match="earlier CT cannot be used"):
        replan(EARLIER, tmp_path / "a")
