import os
import shutil
import subprocess
import sys
from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from HNMultiAtlasLib.anatomy.catalogue import CATALOGUE
from HNMultiAtlasLib.cli.main import main
from HNMultiAtlasLib.formats import tags, terminology
from HNMultiAtlasLib.formats.case_search import find_cases
from HNMultiAtlasLib.formats.export import write_dicom_seg, write_rtstruct
from HNMultiAtlasLib.formats.fingerprint import fingerprint
from HNMultiAtlasLib.formats.scan import Scan, read_scan
from HNMultiAtlasLib.formats.seg_nrrd_writer import write_seg_nrrd
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import on_grid
from Testing.formats import builders as build
from Testing.formats.builders import GRID, array, block, noise, segment, write_series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RING = block() & ~block(y=(6, 9), x=(5, 7))
SERIES = {
    "axial": write_series,
    "prone": lambda folder: write_series(folder, sitk.DICOMOrient(noise(), "RAS")),
    "sagittal": lambda folder: write_series(folder, sitk.DICOMOrient(noise(), "PIR")),
    "multi-frame": lambda folder: build.write_multi_frame(folder / "ct", noise()),
    "tilted": lambda folder: build.write_slices(
        folder, build.origins_at(range(0, 30, 3)), build.tilted(18.5)
    ),
}


def parotid(scan, state="unreviewed", voxels=RING):
    described = {
        terminology.TERMINOLOGY: terminology.terminology_entry(CATALOGUE["Parotid_L"]),
        tags.FLAGS: tags.encode(["Metal streaks"]),
        tags.PROVENANCE: tags.encode({"library": {"name": "Clinic", "revision": "3"}}),
        tags.SCAN: tags.encode(fingerprint(scan)),
        tags.REVIEW: tags.review_tag(state, RING),
    }
    return segment("Parotid_L", voxels, tags=described)


def read_back(folder, name):
    (case,) = find_cases(folder).cases
    scan, masks = case.load({name: name})
    return on_grid(masks[name], Grid.of(scan.image))


def export(folder, segments, *arguments):
    write_seg_nrrd(folder / "a.seg.nrrd", segments, Grid.of(segments[0].mask))
    command = ["export", folder / "a.seg.nrrd", "--rtstruct", folder / "rs.dcm", *arguments]
    return main(list(map(str, command)))


@pytest.mark.parametrize("kind", SERIES)
def test_mask_to_contour_to_mask_is_exact(tmp_path, kind):
    SERIES[kind](tmp_path)
    scan = read_scan(tmp_path)
    grid = Grid.of(scan.image)
    voxels = (np.random.default_rng(0).random(grid.shape) < 0.7) & (array(scan.image) > -2000)
    write_rtstruct(tmp_path / "rs.dcm", [segment("Speckled", voxels, grid)], scan)
    assert np.array_equal(read_back(tmp_path, "Speckled"), voxels)


def test_contours_of_a_tilted_uneven_series_lie_on_the_original_slices_that_they_cite(tmp_path):
    files = build.write_slices(
        tmp_path, build.origins_at([0, 2, 4, 6, 11, 16, 21]), build.tilted(20)
    )
    scan = read_scan(tmp_path)
    grid = Grid.of(scan.image)
    write_rtstruct(
        tmp_path / "rs.dcm", [segment("Rod", block(grid, z=(0, 99), y=(10, 16)), grid)], scan
    )
    contours = pydicom.dcmread(tmp_path / "rs.dcm").ROIContourSequence[0].ContourSequence
    for contour, ct in zip(contours, map(pydicom.dcmread, files), strict=True):
        assert contour.ContourImageSequence[0].ReferencedSOPInstanceUID == ct.SOPInstanceUID
        normal = np.cross(*np.reshape(ct.ImageOrientationPatient, (2, 3)))
        points = np.reshape(contour.ContourData, (-1, 3))
        assert np.abs((points - ct.ImagePositionPatient) @ normal).max() < 0.001
        indices = grid.indices(points)[:, :2]
        assert np.allclose((indices.min(0) + indices.max(0)) / 2, (6, 12.5), atol=0.2)


def test_the_structure_set_has_what_planning_systems_ask_for(tmp_path, scan):
    write_rtstruct(tmp_path / "rs.dcm", [parotid(scan), segment("GTVp", block())], scan)
    written, ct = pydicom.dcmread(tmp_path / "rs.dcm"), pydicom.dcmread(scan.files[0])
    for keyword in "PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID":
        assert written[keyword].value == ct[keyword].value
    assert (written.ApprovalStatus, written.SpecificCharacterSet) == ("UNAPPROVED", "ISO_IR 100")
    roi, by_hand = written.StructureSetROISequence
    assert (roi.ROIName, roi.ROIGenerationAlgorithm) == ("Parotid_L", "AUTOMATIC")
    assert (
        roi.ROIDescription == "Not reviewed. Warnings: Metal streaks. Library: Clinic (revision 3)."
    )
    assert by_hand.ROIGenerationAlgorithm == "MANUAL"
    assert [o.RTROIInterpretedType for o in written.RTROIObservationsSequence] == ["ORGAN", "GTV"]
    code = written.RTROIObservationsSequence[0].RTROIIdentificationCodeSequence[0]
    assert code.CodeValue == "45289007"
    assert code.SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning == "Left"
    assert written.ROIContourSequence[0].ROIDisplayColor == [10, 120, 250]


def test_a_contour_over_64_kb_has_legal_numbers_and_reads_back(tmp_path):
    grid = Grid((160, 160, 4), (1 / 3, 1 / 3, 3), (-1234.56789012, -1234.56789012, -1234.5678))
    write_series(tmp_path, noise(grid))
    voxels = np.zeros(grid.shape, bool)
    voxels[1] = np.random.default_rng(0).random(grid.shape[1:]) < 0.93
    write_rtstruct(tmp_path / "rs.dcm", [segment("Long", voxels, grid)], read_scan(tmp_path))
    written = pydicom.dcmread(tmp_path / "rs.dcm")
    text = written.ROIContourSequence[0].ContourSequence[0].get_item("ContourData").value
    assert len(text) > 65536 and max(map(len, text.split(b"\\"))) <= 16
    assert np.array_equal(read_back(tmp_path, "Long"), voxels)


@pytest.mark.parametrize("kind", SERIES)
def test_a_dicom_segmentation_puts_overlapping_segments_on_the_cts_pixels(tmp_path, kind):
    SERIES[kind](tmp_path)
    scan = read_scan(tmp_path)
    grid = Grid.of(scan.image)
    shapes = [block(grid, y=(5, 9)), block(grid, z=(4, 9), y=(6, 8)), block(grid, z=(0, 0))]
    write_dicom_seg(
        tmp_path / "seg", [segment(f"S{n}", s, grid) for n, s in enumerate(shapes)], scan
    )
    written, found = highdicom.seg.segread(tmp_path / "seg"), np.zeros((3, *grid.shape), bool)
    in_plane = grid.axes[:, :2]
    for pixels, frame in zip(
        written.pixel_array, written.PerFrameFunctionalGroupsSequence, strict=True
    ):
        origin = np.array(frame.PlanePositionSequence[0].ImagePositionPatient)
        indices = grid.indices(origin + np.argwhere(pixels)[:, ::-1] @ in_plane.T)
        number = frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        found[number - 1][tuple(np.rint(indices).astype(int).T[::-1])] = True
    assert np.array_equal(found, shapes)


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs Debian's dicom3tools")
@pytest.mark.parametrize("write", [write_rtstruct, write_dicom_seg])
@pytest.mark.parametrize("kind", ["axial", "tilted", "multi-frame"])
def test_dciodvfy_finds_no_error_even_with_hostile_names(tmp_path, write, kind):
    SERIES[kind](tmp_path)
    scan = read_scan(tmp_path)
    grid, name = Grid.of(scan.image), "<b>=a\\b|../\n" + "頭" * 70
    ours = replace(parotid(scan), mask=grid.image(block(grid)))
    others = [segment(name, block(grid), grid), segment(name, block(grid, z=(2, 3)), grid)]
    empty = segment("Empty", block(grid, z=(0, 0)), grid)
    write(tmp_path / "out.dcm", [ours, *others, empty], scan)
    checked = subprocess.run(["dciodvfy", tmp_path / "out.dcm"], capture_output=True)
    assert [line for line in checked.stderr.splitlines() if b"Error" in line] == []
    written = pydicom.dcmread(tmp_path / "out.dcm")
    names = [e.value for e in written.iterall() if e.keyword in ("ROIName", "SegmentLabel")]
    assert len(set(names) - {"Empty"}) == 3 and names[1].startswith("<b>=a b|../ 頭")
    assert written.PatientName == "Müller^Jürgen"


@pytest.mark.parametrize(
    "state, voxels, described",
    [
        ("approved", RING, "Approved"),
        ("approved", block(), "Edited, not"),
        ("unreviewed", RING, "Not"),
    ],
)
def test_export_writes_the_segments_as_corrected_with_their_true_review_state(
    tmp_path, scan, capsys, state, voxels, described
):
    (tmp_path / "files.txt").write_text("\n".join(map(str, scan.files)), encoding="utf-8")
    assert (
        export(tmp_path, [parotid(scan, state, voxels)], "--ct-list", tmp_path / "files.txt") == 0
    )
    assert ("Not approved: Parotid_L" in capsys.readouterr().out) == (described != "Approved")
    roi = pydicom.dcmread(tmp_path / "rs.dcm").StructureSetROISequence[0]
    assert roi.ROIDescription.startswith(described)
    (tmp_path / "a.seg.nrrd").unlink()
    assert np.array_equal(read_back(tmp_path, "Parotid_L"), voxels)


def test_export_accepts_the_series_when_it_was_contoured_as_an_image_file(tmp_path, scan):
    loaded_otherwise = Scan(sitk.DICOMOrient(noise(), "RAI"))
    assert export(tmp_path, [parotid(loaded_otherwise)], "--ct", tmp_path / "ct") == 0


def test_export_accepts_a_tilted_series_that_was_contoured_on_another_regular_grid(tmp_path):
    SERIES["tilted"](tmp_path / "ct")
    straight = read_scan(tmp_path / "ct").image
    finer = Grid.of(straight).box((2, 8, 1), (22, 18, 9)).with_spacing(1.1)
    described = {tags.SCAN: tags.encode(fingerprint(Scan(finer.resample(straight))))}
    drawn = segment("Box", np.ones(finer.shape, bool), finer, described)
    assert export(tmp_path, [drawn], "--ct", tmp_path / "ct") == 0
    assert len(pydicom.dcmread(tmp_path / "rs.dcm").ROIContourSequence[0].ContourSequence) == 8


def test_export_refuses_a_series_that_was_not_contoured(tmp_path, scan, capsys):
    moved = Grid(GRID.size, GRID.spacing, (-16.3, -21.0, 40.0))
    write_series(tmp_path / "same grid", noise(seed=1))
    write_series(tmp_path / "same voxels", series=2)
    write_series(tmp_path / "moved", noise(moved))
    SERIES["tilted"](tmp_path / "tilted")
    for contoured, other in [
        (parotid(Scan(noise())), "same grid"),
        (parotid(Scan(noise())), "moved"),
        (parotid(Scan(noise())), "tilted"),
        (parotid(scan), "same voxels"),
        (segment("By hand", RING), "moved"),
    ]:
        assert export(tmp_path, [contoured], "--ct", tmp_path / other) == 2
        assert "not the CT that was contoured" in capsys.readouterr().err
    assert not (tmp_path / "rs.dcm").exists()


def test_export_overwrites_only_when_asked_and_never_the_ct(tmp_path, scan):
    ct = ["--ct", tmp_path / "ct"]
    assert export(tmp_path, [parotid(scan)], *ct) == 0
    first = (tmp_path / "rs.dcm").read_bytes()
    assert export(tmp_path, [parotid(scan)], *ct) == 2
    assert export(tmp_path, [parotid(scan)], *ct, "--overwrite", "--seg", scan.files[0]) == 2
    assert (tmp_path / "rs.dcm").read_bytes() == first
    assert export(tmp_path, [parotid(scan)], *ct, "--overwrite") == 0
    assert (tmp_path / "rs.dcm").read_bytes() != first


def test_export_refuses_contours_that_were_moved_along_with_their_ct(tmp_path, scan, capsys):
    moved = replace(GRID, origin=(-14.8, -21.0, 40.0))
    contour = replace(parotid(scan), mask=moved.image(RING))
    assert export(tmp_path, [contour], "--ct", tmp_path / "ct") == 2
    assert "was moved" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name, sides", [("Lt gland", ["Left"]), ("Parotid_R", ["Right"]), ("Parotid_L+3mm", [])]
)
def test_the_code_follows_a_renaming(tmp_path, scan, name, sides):
    drawn = parotid(scan)
    renamed = replace(drawn, name=name, tags={**drawn.tags, tags.ORGAN: tags.encode("Parotid_L")})
    write_rtstruct(tmp_path / "rs.dcm", [renamed], scan)
    (observation,) = pydicom.dcmread(tmp_path / "rs.dcm").RTROIObservationsSequence
    codes = observation.get("RTROIIdentificationCodeSequence", [])
    assert [c.SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning for c in codes] == sides


def test_export_clears_up_after_a_killed_one_and_only_that(tmp_path, scan):
    for name in ".partial-0a-rs.dcm", ".partial-0a-my-rs.dcm":
        (tmp_path / name).write_text("half")
    assert export(tmp_path, [parotid(scan)], "--ct", tmp_path / "ct") == 0
    assert [file.name for file in tmp_path.glob(".partial*")] == [".partial-0a-my-rs.dcm"]


def test_a_list_of_files_is_read_in_a_locale_without_their_letters(tmp_path):
    files = write_series(tmp_path / "Müller")
    (tmp_path / "list.txt").write_text("\n".join(map(str, files)), encoding="utf-8")
    write_seg_nrrd(tmp_path / "a.seg.nrrd", [segment("Box", RING)], GRID)
    command = "-m HNMultiAtlasLib export a.seg.nrrd --ct-list list.txt --rtstruct rs.dcm"
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, *command.split()], cwd=tmp_path, env=os.environ | ascii_only)
    assert pydicom.dcmread(tmp_path / "rs.dcm").Modality == "RTSTRUCT"
