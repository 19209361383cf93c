import re
import tempfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from HNMultiAtlasLib.evaluation import registered
from HNMultiAtlasLib.evaluation.cache import Cache
from HNMultiAtlasLib.evaluation.phantom import COARSE_SPACING, make_phantom, write_case
from HNMultiAtlasLib.evaluation.registered import Seconds
from HNMultiAtlasLib.evaluation.run import evaluate
from HNMultiAtlasLib.formats.scan import PHANTOM_KEY
from HNMultiAtlasLib.formats.table import write_table
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import dice, on_grid
from HNMultiAtlasLib.library import edit, status
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.methods.stack import Stack
from HNMultiAtlasLib.pipeline.segment import segment
from HNMultiAtlasLib.pipeline.settings import Settings
from HNMultiAtlasLib.support.errors import InputError

MAJORITY = ("--method", "majority")


@pytest.fixture
def cases(tmp_path, write_patient):
    write_patient(tmp_path / "cases" / "=Poe_Ann_19611224", 4)
    return tmp_path / "cases"


def fail_at(aligner, call, error):
    count = iter(range(1000))

    def before():
        if next(count) == call:
            raise error

    aligner.before = before


def test_methods_side_by_side_share_one_registration(library, aligner, command, cases):
    methods = "--method", "majority,arbisser", "--method", "arbisser:threshold=0.7"
    run = command("evaluate", library, "--cases", cases, *methods, "--option", "sigma=80")

    assert len(aligner.calls) == 1
    ratios = {r["method"]: float(r["volume_ratio"]) for r in run.rows("scores.csv")}
    assert list(ratios) == ["majority", "arbisser:sigma=80", "arbisser:sigma=80:threshold=0.7"]
    assert ratios["arbisser:sigma=80"] > ratios["arbisser:sigma=80:threshold=0.7"]
    assert run.page().count("data:image/png") == 3 and "one atlas alone" in run.page()


def test_the_report_stands_alone_and_names_nobody(library, aligner, command, cases):
    run = command("evaluate", library, "--cases", cases, *MAJORITY)

    assert {path.name for path in run.folder.iterdir()} == {
        ".digests",
        "report.html",
        "scores.csv",
        "atlases.csv",
    }
    for path in run.folder.iterdir():
        text = re.sub('base64,[^"]*', "", path.read_text(encoding="utf-8"))
        assert not re.search(r"Doe|Roe|Poe|19570412|19611224|pytest|\d{4}-\d\d-\d\d", text)
    assert not re.search(r'<script|href=|url\(|src="(?!data:)', run.page())
    assert "&lt;script&gt;alert(1)&lt;/script&gt; &amp; Größe" in run.page()
    [key] = run.rows("../out.key.csv")
    assert (key["case"], key["source"]) == ("Case 1", str(cases / "=Poe_Ann_19611224"))
    assert not (library.path / "unfinished").exists()


def test_a_cases_landmarks_are_used_only_when_asked_for(library, aligner, command, cases):
    points = "# CoordinateSystem = LPS\n1,1,-60,-40,0,0,0,1,1,1,0,chin,,\n"
    (cases / "=Poe_Ann_19611224" / "points.fcsv").write_text(points)
    arguments = "--cases", cases, *MAJORITY, "--organs", "Brainstem", "--overwrite"
    command("evaluate", library, *arguments)
    assert aligner.settings.landmarks == {}
    command("evaluate", library, *arguments, "--use-landmarks")
    assert aligner.settings.landmarks == {"chin": (1, -60, -40)}
    assert [*Library.open(library.path).manifest.verdicts] == [
        "majority",
        "majority with landmarks",
    ]


def test_text_in_a_table_is_never_a_formula(tmp_path):
    write_table(tmp_path / "table.csv", [["=1+1", "@A;=B", -2.5, "耳下腺"]])
    expected = '"\'=1+1","\'@A;=B",-2.5,"耳下腺"\n'
    assert (tmp_path / "table.csv").read_text(encoding="utf-8-sig") == expected


def test_refused_and_unreadable_cases_count_as_failures(
    library, aligner, command, cases, write_patient
):
    write_patient(cases / "Moe_headless", 5)
    broken = write_patient(cases / "Zoe_broken", 5) / "img.nrrd"
    broken.write_bytes(broken.read_bytes()[:2000])
    fail_at(aligner, 1, InputError("No head in Moe_headless."))
    run = command("evaluate", library, "--cases", cases, *MAJORITY, "--organs", "Brainstem")

    good, *failed = run.rows("scores.csv")
    assert [(r["status"], r["dice"], r["hd95_mm"]) for r in failed] == [
        ("refused", "0.0", "inf")
    ] * 2
    assert f"{float(good['dice']) / 3:.3f}" in run.out
    assert "Refused: Case 2, Case 3." in run.page()
    assert "Moe_" not in run.page() and "Zoe_" not in run.page()
    assert "Case 2 was refused: No head" in run.err
    assert "Case 3 was refused: It cannot be used" in run.err and "Zoe_" not in run.err


def test_an_organ_that_is_not_found_counts_as_a_failure(library, command, cases, monkeypatch):
    nothing = registered.Registered(dict.fromkeys(library.organs), Seconds())
    monkeypatch.setattr(registered, "align", lambda *arguments: nothing)
    run = command("evaluate", library, "--cases", cases, *MAJORITY)
    assert {(r["status"], r["dice"]) for r in run.rows("scores.csv")} == {("empty", "0.0")}
    assert "An empty contour: Case 1." in run.page()


def test_an_interrupted_run_resumes_with_the_same_scores(library, aligner, command, tmp_path):
    fail_at(aligner, 2, KeyboardInterrupt())
    assert command("evaluate", library, *MAJORITY).status == 130
    assert list(tmp_path.iterdir()) == [library.path]
    assert not Library.open(library.path).manifest.verdicts

    resumed = command("evaluate", library, *MAJORITY)
    assert len(aligner.calls) == 4
    whole = evaluate(library, {"m": Settings("majority")}, tmp_path / "other")
    expected = [s.agreement.dice for c in whole.cases for s in c.trials["m"].scores.values()]
    found = [float(row["dice"]) for row in resumed.rows("scores.csv")]
    assert found == pytest.approx(expected, abs=1e-4)
    assert Library.open(library.path).manifest.verdicts["majority"]["Brainstem"].patients == 4


def test_purge_erases_the_scans_of_a_stopped_run(library, aligner, command):
    before = set(library.path.rglob("*"))
    fail_at(aligner, 1, KeyboardInterrupt())
    command("evaluate", library, *MAJORITY)
    assert status.summary(library)["unfinished_evaluation"]
    edit.purge(library.path)
    # The sketches that new cases are checked against go too, and are made again when needed.
    assert set(library.path.rglob("*")) == {path for path in before if "sketches" not in path.parts}


def test_a_stopped_run_on_a_read_only_library_leaves_nothing(
    library, aligner, command, tmp_path, monkeypatch
):
    def read_only(path, *arguments, mkdir=Path.mkdir, **keywords):
        if path.is_relative_to(library.path):
            raise PermissionError(13, "Read-only file system")
        mkdir(path, *arguments, **keywords)

    monkeypatch.setattr(Path, "mkdir", read_only)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fail_at(aligner, 1, KeyboardInterrupt())
    assert command("evaluate", library, *MAJORITY).status == 130
    assert list(tmp_path.iterdir()) == [library.path]


def test_fine_pixels_are_scored_on_the_mask_that_segment_delivers(library, tmp_path):
    phantom = make_phantom(4, COARSE_SPACING)
    fine = Grid.of(phantom.image).with_spacing((0.6, *COARSE_SPACING[1:]))
    ct = fine.resample(phantom.image)
    ct.SetMetaData(PHANTOM_KEY, "1")
    truth = fine.image(on_grid(phantom.masks["Parotid_L"], fine))
    case = write_case(tmp_path / "fine", ct, {"Parotid_L": truth})
    settings = Settings(organs=("Parotid_L",))

    delivered = segment(case / "img.nrrd", library, settings).array("Parotid_L")
    trial = evaluate(library, {"m": settings}, cases=case).cases[0].trials["m"]
    assert np.array_equal(on_grid(trial.masks["Parotid_L"], fine), delivered)
    expected = dice(delivered, on_grid(truth, fine))
    assert trial.scores["Parotid_L"].agreement.dice == pytest.approx(expected)


def test_a_registration_is_made_again_only_when_something_that_it_depends_on_changes(
    library, aligner, cases, tmp_path
):
    def registrations(library, settings):
        aligner.calls.clear()
        evaluate(library, {"m": settings}, tmp_path / "cache", cases)
        return len(aligner.calls)

    assert registrations(library, Settings("majority", ("Brainstem",))) == 1
    assert registrations(library, Settings("arbisser", options={"rho": 1, "calibrate": 0})) == 0
    assert registrations(library, Settings("majority", options={"smoothing_mm": 5})) == 1
    assert registrations(library, Settings("majority", registration="orbes")) == 1
    for file in (tmp_path / "cache").glob("*/*"):
        file.write_bytes(file.read_bytes()[:-40])
    assert registrations(library, Settings("majority", ("Brainstem",))) == 1
    fewer = edit.set_excluded(library.path, [library.manifest.cases[0].id], True)
    assert registrations(fewer, Settings("majority", ("Brainstem",))) == 1


def test_a_stack_comes_back_from_the_cache_whole(tmp_path):
    random = np.random.default_rng(0)
    hu, labels = random.uniform(-1000, 3000, (2, 2, 3, 4)), random.random((2, 2, 3, 4))
    grid = Grid((4, 3, 2), (0.9, 0.9, 2.5), (1.5, -7.0, 3.0))
    stack = Stack("a/b", grid, hu[0], labels[0] > 0.3, ("x", "y"), hu, labels, labels < 0.8)
    before = registered.Registered({"gone": None, "a/b": stack}, Seconds(2, 3))
    Cache(tmp_path).write("stacks", 1, registered.packed(before))
    after = registered.unpacked(Cache(tmp_path).read("stacks", 1))

    assert (after.stack("gone"), after.seconds) == (None, (2, 3))
    steps = {"target": 0.5, "hu": 0.5, "labels": 1 / 500}
    for name in (field.name for field in fields(Stack)):
        old, new = getattr(stack, name), getattr(after.stack("a/b"), name)
        assert np.abs(old - new).max() <= steps[name] if name in steps else np.all(old == new)
    assert np.array_equal(after.stack("a/b").labels >= 0.5, labels >= 0.5)


def test_a_library_that_cannot_be_written_is_still_evaluated(
    library, aligner, command, cases, monkeypatch
):
    def refuse(*arguments):
        raise PermissionError(13, "Read-only file system")

    # Permissions do not bind root, as which CI runs.
    monkeypatch.setattr(edit, "editing", refuse)
    before = {path: path.stat().st_mtime_ns for path in library.path.rglob("*")}
    run = command("evaluate", library, "--cases", cases, *MAJORITY)
    assert run.status == 0 and "could not record" in run.out and run.rows("scores.csv")
    assert {path: path.stat().st_mtime_ns for path in library.path.rglob("*")} == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--method", "best"], "no method 'best'"),
        (["--method", "majority:rho=2"], "'rho' does nothing"),
        (["--method", "default,majority", "--option", "rho=2"], "'rho' does nothing"),
        (["--option", "colour=2"], "no option 'colour'"),
        (["--organs", "Liver"], "has no Liver"),
        (["--registration", "arbisser", "--fusion", "learned"], "does not hold for the arbisser"),
        (["--folds", "1"], "two or more"),
        (["--cases", "empty"], "no labelled case"),
        (["--output", "Roe_copy/report"], "cannot lie in"),
        (["--cache", "out/cache"], "outside the report"),
        (["--output", "old"], "already exists"),
    ],
)
def test_a_mistake_is_refused_before_any_work(
    library, aligner, command, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "scores.csv").touch()
    run = command("evaluate", library, *arguments)
    assert run.status == 2 and cause in run.err and not aligner.calls
    assert {path.name for path in tmp_path.iterdir()} == {"empty", "old", library.path.name}


def test_one_patient_is_too_few_to_leave_out(library, command):
    edit.link_patients(library.path, [case.id for case in library.manifest.cases])
    run = command("evaluate", library)
    assert run.status == 2 and "two or more patients" in run.err


def test_overwrite_replaces_an_untouched_report_and_never_a_signed_one(library, aligner, command):
    arguments = *MAJORITY, "--organs", "Brainstem", "--overwrite"
    run = command("evaluate", library, *arguments)
    assert command("evaluate", library, *arguments).status == 0
    signed = run.page() + "<p>Accepted for clinical use</p>"
    (run.folder / "report.html").write_text(signed, encoding="utf-8")
    again = command("evaluate", library, *arguments)
    assert (again.status, again.page()) == (2, signed) and "changed by someone else" in again.err
