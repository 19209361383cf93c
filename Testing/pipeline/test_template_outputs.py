"""Templates through the commands and files. The engine is replaced by drawn organs."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from HNMultiAtlasLib.anatomy.catalogue import CATALOGUE
from HNMultiAtlasLib.formats.case_search import find_cases
from HNMultiAtlasLib.formats.export import existing_structures, write_rtstruct
from HNMultiAtlasLib.formats.scan import read_scan
from HNMultiAtlasLib.formats.seg_nrrd_reader import read_seg_nrrd
from HNMultiAtlasLib.formats.seg_nrrd_writer import write_seg_nrrd
from HNMultiAtlasLib.imaging.masks import cropped, on_grid
from HNMultiAtlasLib.library.offers import offer_case
from HNMultiAtlasLib.pipeline import segment as engine
from HNMultiAtlasLib.pipeline.outputs import Outputs
from HNMultiAtlasLib.pipeline.outputs_result import load_result
from HNMultiAtlasLib.pipeline.result import OrganResult, Result
from HNMultiAtlasLib.support.errors import InputError
from Testing.formats import builders as build
from Testing.formats.test_existing_set import dciodvfy_errors
from Testing.pipeline.test_segment_and_batch_commands import run
from Testing.pipeline.test_structures import (
    GRID,
    ORGANS,
    SCAN,
    X,
    approved,
    ball,
    changed,
    is_margin,
)

TEMPLATE = """name,from,margin mm,minus,colour,type
BODY,External,,,#00FF00,EXTERNAL
Cord,SpinalCord,,,,
Cord_PRV05,SpinalCord,5,,,
Parotids,Parotid_L|Parotid_R,,,,
Parotids-PTV,Parotids,,PTV70,,
Larynx,Larynx,,,,
GTVp,,,,#FF0000,GTV
"""
NAMES = ["BODY", "Cord", "Cord_PRV05", "Parotids", "Parotids-PTV", "Larynx", "GTVp"]
LACKING = "Larynx is empty, as no Larynx was drawn."


def drawn(name):
    mask = cropped(ORGANS[name], GRID)
    votes = sitk.GetArrayFromImage(mask)[None]
    return OrganResult(CATALOGUE[name], mask, sitk.Cast(mask, sitk.sitkFloat32), 0.5, votes)


RESULT = Result(GRID, {name: drawn(name) for name in ORGANS}, {"software": "1"})


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """The current folder has ct/, its plan.dcm and t.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(engine, "segment", lambda *_: RESULT)
    build.write_series(tmp_path / "ct", SCAN.image)
    (tmp_path / "t.csv").write_text(TEMPLATE)
    scan = read_scan(tmp_path / "ct")
    write_rtstruct(tmp_path / "plan.dcm", [build.segment("PTV70", X > 25, GRID)], scan)
    return scan


def rois(scan, path):
    masks = {found.name: found.read(GRID) for found in existing_structures(scan, path)}
    return {name: on_grid(mask, GRID) for name, mask in masks.items() if mask}


def names(path):
    return [roi.ROIName for roi in pydicom.dcmread(path).StructureSetROISequence]


def segment_command(library, *more):
    return run("segment", "ct", "--library", library, "--template", "t.csv", *more)


def test_every_output_has_the_templates_structures(scan, clinic, tmp_path, capsys):
    outputs = ["--output", "a.seg.nrrd", "--masks", "m", "--probabilities", "p", "--seg", "seg.dcm"]
    outputs += ["--report", "r.json", "--add-to", "plan.dcm", "--rtstruct", "rs.dcm"]
    assert segment_command(clinic, *outputs) == 0
    assert LACKING in capsys.readouterr().out
    assert names("rs.dcm") == ["PTV70", *NAMES]
    spared = (ball(25) | ball(-25)) & (X <= 25)
    assert np.array_equal(rois(scan, tmp_path / "rs.dcm")["Parotids-PTV"], spared)
    assert np.array_equal(build.array(sitk.ReadImage("m/Parotids-PTV.nrrd")), spared)
    written = pydicom.dcmread("rs.dcm")
    assert written.RTROIObservationsSequence[1].RTROIInterpretedType == "EXTERNAL"
    assert "no Larynx was drawn" in written.StructureSetROISequence[-2].ROIDescription
    assert not shutil.which("dciodvfy") or dciodvfy_errors("rs.dcm") == []
    assert [s.SegmentLabel for s in pydicom.dcmread("seg.dcm").SegmentSequence] == NAMES[:5]
    kept = [segment.name for segment in read_seg_nrrd(tmp_path / "a.seg.nrrd")]
    assert kept == [*NAMES, "Parotid_L", "Parotid_R"]
    assert {file.stem for file in tmp_path.glob("m/*")} == set(NAMES)
    assert {file.stem for file in tmp_path.glob("p/*")} == set(ORGANS)
    report = json.loads((tmp_path / "r.json").read_bytes())
    assert [one["name"] for one in report["structures"]] == NAMES and LACKING in report["notes"]


def test_a_mistake_is_refused_before_contouring(scan, clinic, monkeypatch, capsys):
    monkeypatch.setattr(engine, "segment", lambda *_: pytest.fail("It was contoured."))
    assert segment_command(clinic, "--rtstruct", "rs.dcm") == 2
    assert "t.csv, row 6 (Parotids-PTV): 'PTV70' is no organ" in capsys.readouterr().err


def test_no_export_gives_a_stale_prv(scan, clinic, tmp_path, capsys):
    outputs = ["--output", "a.seg.nrrd", "--add-to", "plan.dcm", "--rtstruct", "rs.dcm"]
    assert segment_command(clinic, *outputs) == 0
    corrected = changed(read_seg_nrrd(tmp_path / "a.seg.nrrd"), "Cord", ball(4, 20))
    corrected = approved(changed(corrected, "Parotid_R", ball(-30)), "Cord")
    write_seg_nrrd(tmp_path / "b.seg.nrrd", corrected, GRID)
    export = ["export", "b.seg.nrrd", "--ct", "ct", "--add-to", "plan.dcm", "--rtstruct"]
    assert run(*export, "plain.dcm") == 0
    assert "Not approved: BODY, Larynx, Parotid_L, Parotid_R\n" in capsys.readouterr().out
    assert run(*export, "again.dcm", "--template", "t.csv") == 0
    write_rtstruct(tmp_path / "python.dcm", corrected, scan, tmp_path / "plan.dcm")
    for name in "plain.dcm", "again.dcm", "python.dcm":
        found = rois(scan, tmp_path / name)
        assert names(name) == ["PTV70", *NAMES]
        assert is_margin(found["Cord_PRV05"], ball(4, 20), 5)
        assert np.array_equal(found["Parotids-PTV"], (ball(25) | ball(-30)) & (X <= 25))


def test_a_library_keeps_a_template_that_needs_no_plan(scan, clinic, tmp_path):
    library = shutil.copytree(clinic, tmp_path / "library")
    assert run("library", "set", library, "--template", "t.csv") == 2
    assert run("template", "usual.csv") == 0
    assert run("library", "set", library, "--template", "usual.csv") == 0
    assert run("template", "back.csv", "--library", library) == 0
    assert (tmp_path / "back.csv").read_bytes() == (tmp_path / "usual.csv").read_bytes()
    command = ["segment", "ct", "--library", library, "--rtstruct"]
    assert run(*command, "own.dcm") == run(*command, "bare.dcm", "--template", "none") == 0
    assert "SpinalCord_PRV05" in names("own.dcm") and names("bare.dcm") == list(ORGANS)
    assert run("library", "set", library, "--template", "none") == 0
    assert run("template", "gone.csv", "--library", library) == 2


def test_a_result_is_saved_with_its_librarys_template_or_another(scan, tmp_path):
    result = replace(RESULT, scan=scan, structure_template="name,from\nStem,Brainstem")
    result.save("own.dcm", result="kept")
    result.save("usual.dcm", template="head-and-neck")
    Outputs(rtstruct=tmp_path / "later.dcm").write(load_result(tmp_path / "kept"), scan)
    assert names("own.dcm") == names("later.dcm") == ["Stem"]
    assert names("usual.dcm")[0] == "External"


def test_a_derived_structure_never_enters_a_library(scan, clinic, tmp_path):
    (tmp_path / "t.csv").write_text(
        "name,from,margin\nCord,SpinalCord\nBrainstem,Brainstem,2\nLips"
    )
    assert segment_command(clinic, "--output", "a.seg.nrrd") == 0
    segments = changed(read_seg_nrrd(tmp_path / "a.seg.nrrd")[:3], "Lips", ball(0, -30))
    segments = approved(approved(segments, "Brainstem"), "Lips")
    (tmp_path / "case").mkdir()
    write_seg_nrrd(tmp_path / "case" / "img.seg.nrrd", segments, GRID)
    sitk.WriteImage(scan.image, "case/img.nrrd")
    write_rtstruct(tmp_path / "ct" / "rs.dcm", read_seg_nrrd(tmp_path / "a.seg.nrrd"), scan)
    for folder in "case", "ct":
        assert find_cases(tmp_path / folder).cases[0].structure_names == ("Cord",)
    with pytest.raises(InputError, match="No organ is approved"):
        offer_case(clinic, tmp_path / "ct", tmp_path / "case" / "img.seg.nrrd")
