"""Commissioning decides, organ by organ, and the library says what it decided."""

import json
import math
import shutil
from dataclasses import replace

import pytest

from HNMultiAtlasLib import __version__
from HNMultiAtlasLib.anatomy.catalogue import CATALOGUE
from HNMultiAtlasLib.cli.main import main
from HNMultiAtlasLib.evaluation.holdout import Source
from HNMultiAtlasLib.evaluation.phantom import COARSE_SPACING, make_phantom, write_case
from HNMultiAtlasLib.evaluation.run import Evaluation, ScoredCase, evaluate
from HNMultiAtlasLib.evaluation.trial import Trial
from HNMultiAtlasLib.evaluation.verdicts import verdicts_of
from HNMultiAtlasLib.formats import tags
from HNMultiAtlasLib.formats.seg_nrrd_reader import read_seg_nrrd
from HNMultiAtlasLib.library import edit, limits
from HNMultiAtlasLib.library.standing import library_standing, organ_standings
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.metrics.agreement import Agreement
from HNMultiAtlasLib.metrics.scoring import Score
from HNMultiAtlasLib.pipeline.settings import Settings
from Testing.library.spoilt import mirrored_copy

GOOD, POOR, EMPTY = (0.9, 1.0), (0.32, 2.0), (0.0, math.inf)


def judged(library, scores, organs=None, patients=None, ours=()):
    """The verdicts for a (Dice, distance) of each case, the same for all the organs."""
    organs, cases = tuple(organs or library.organs), []
    for n, (dice, distance) in enumerate(scores):
        agreement = replace(Agreement(*[1.0] * 8), dice=dice, mean_distance_mm=distance)
        trials = {"default": Trial(dict.fromkeys(organs, Score(agreement)))}
        patient = patients[n] if patients else n
        cases.append(ScoredCase(Source(str(n), None), trials, patient, n in ours))
    return verdicts_of(Evaluation(library, {"default": Settings()}, organs, cases, True, 4))


def record(library, *arguments, **keywords):
    return edit.store_verdicts(library.path, judged(library, *arguments, **keywords))


@pytest.mark.parametrize(
    ("scores", "more", "outcome", "sentence"),
    [
        ([GOOD] * 10, {}, "pass", "Passed commissioning with a mean Dice of 0.90 on 10 other pat"),
        ([POOR] * 10, {}, "fail", "Dice of 0.32 on 10 other patients (limit 0.80)."),
        ([POOR], {}, "fail", "on 1 other patient (limit"),
        ([(0.799, 1)] * 10, {}, "fail", "Dice of 0.799"),
        ([(0.9, 3.5)] * 10, {}, "fail", "surface distance of 3.50 mm (limit 3)"),
        ([GOOD] * 8 + [EMPTY] * 2, {}, "fail", "Dice of 0.72"),
        ([EMPTY] * 10, {}, "fail", "Dice of 0.00"),
        ([GOOD] * 9, {}, "too few", "on 9 other patients, but a pass needs 10."),
        ([GOOD] * 16, {"patients": "abcd" * 4}, "too few", "on 4 other patients"),
        ([GOOD] * 10, {"ours": [0]}, "too few", "on 9 other patients"),
    ],
)
def test_an_organ_passes_only_on_enough_good_scores(library, scores, more, outcome, sentence):
    record(library, scores, **more)
    stored = Library.open(library.path)
    verdict, said = organ_standings(stored)["Brainstem"]
    assert verdict == outcome and sentence in said
    if not any(score == (0.799, 1) for score in scores):  # The parotids' limit is lower.
        assert (stored.manifest.commissioned is not None) == (outcome == "pass")


def test_verdicts_hold_for_the_method_and_the_library_that_were_scored(library):
    assert library_standing(library) == "The library was never commissioned."
    passed = record(library, [GOOD] * 10)
    assert library_standing(passed) == "3 of 3 organs passed commissioning."
    verdict, sentence = organ_standings(passed, "arbisser")["Brainstem"]
    assert verdict == "none" and "never commissioned with this method" in sentence

    fewer = edit.set_excluded(library.path, [library.manifest.cases[0].id], True)
    assert "has changed since" in library_standing(fewer)
    assert "has changed since" in organ_standings(fewer)["Brainstem"][1]
    assert library_standing(edit.restore(library.path, 1)) == library_standing(passed)


def test_a_run_on_some_organs_judges_only_those(library):
    stored = record(library, [GOOD] * 10, ["Brainstem"])
    assert stored.manifest.commissioned is None
    assert library_standing(stored).endswith("Not scored: Parotid_L, Parotid_R.")


def test_neither_one_good_case_nor_a_mark_by_hand_hides_a_failure(library):
    record(library, [POOR] * 10)
    record(library, [GOOD])
    marked = edit.mark_commissioned(library.path)
    assert organ_standings(marked)["Brainstem"][0] == "fail"
    assert "Failed: Brainstem" in library_standing(marked)
    assert library_standing(marked).endswith("marked as commissioned, with no verdicts.")


def test_a_failure_outlives_a_smaller_run_and_takes_the_mark_with_it(library):
    record(library, [POOR] * 9)
    assert organ_standings(record(library, [GOOD]))["Brainstem"][0] == "fail"
    assert record(library, [GOOD] * 10).manifest.commissioned == 1
    assert record(library, [POOR] * 10).manifest.commissioned is None


def test_a_pass_does_not_outlive_the_finding_that_two_patients_are_one(library):
    record(library, [GOOD] * 10)
    assert organ_standings(record(library, [GOOD] * 9))["Brainstem"][0] == "pass"
    linked = edit.link_patients(library.path, [case.id for case in library.manifest.cases[:2]])
    assert "has changed since" in library_standing(linked)
    assert organ_standings(record(linked, [GOOD] * 9))["Brainstem"][0] == "too few"


def test_the_sites_limits_decide_and_the_report_opens_with_the_verdicts(library, aligner, command):
    for words in ["--patients", 4, "--dice", 0.4, "--distance", 9], ["lt parotid", "--dice", 0.99]:
        assert main(["library", "limits", *map(str, (library.path, *words))]) == 0
    run = command("evaluate", library, "--method", "majority")

    assert "Method majority: 2 of 3 organs passed commissioning. Failed: Parotid_L." in run.out
    opening = run.page().partition("<h2>Results</h2>")[0]
    assert opening.count(">Pass<") == 2 and opening.count(">Fail<") == 1
    assert f"HNMultiAtlas {__version__}" in opening and "Signature" in opening
    stored = Library.open(library.path)
    dice = [float(row["dice"]) for row in run.rows("scores.csv") if row["organ"] == "Parotid_L"]
    verdict = stored.manifest.verdicts["majority"]["Parotid_L"]
    assert (verdict.dice, verdict.patients) == (pytest.approx(sum(dice) / 4, abs=1e-3), 4)
    assert library_standing(stored).endswith("with this method, only majority.")
    assert edit.set_limits(library.path, reset=True).manifest.limits == {}


@pytest.mark.parametrize(
    "words", ["--dice 80", "--dice nan", "--distance 0", "--patients 1", "Lips --dice 0.5"]
)
def test_a_limit_that_makes_no_sense_changes_nothing(library, words):
    assert main(["library", "limits", str(library.path), *words.split()]) == 2
    assert Library.open(library.path) == library


def test_the_default_limits_name_organs_of_the_catalogue():
    named = {*limits._OBSERVERS, *limits._SMALL, *limits._THIN, *limits._ROUND}
    assert all(name in CATALOGUE or f"{name}_L" in CATALOGUE for name in named)
    assert limits.default_limit("Parotid_R").dice == 0.77
    assert limits.default_limit("Masseter_L") == limits.GENERIC


def test_a_folders_patient_counts_once_however_often_exported(library, tmp_path):
    phantom = make_phantom(4, COARSE_SPACING, ["Brainstem"])
    shutil.copytree(write_case(tmp_path / "in/a", phantom.image, phantom.masks), tmp_path / "in/b")
    write_case(tmp_path / "in/c", *mirrored_copy(phantom.image, phantom.masks))
    evaluation = evaluate(library, {"m": Settings(organs=("Brainstem",))}, cases=tmp_path / "in")
    assert verdicts_of(evaluation)["m"]["Brainstem"].patients == 1


def test_a_draft_says_once_that_its_organ_failed(library, commissioning_site, tmp_path, capsys):
    record(library, [POOR] * 10)
    ct, draft, report = next(commissioning_site.rglob("img.nrrd")), "a.seg.nrrd", "a.json"
    outputs = "--output", tmp_path / draft, "--report", tmp_path / report
    words = "segment", ct, "--library", library.path, "--organs", "Brainstem", *outputs
    assert main(list(map(str, words))) == 0

    sentence = "Failed commissioning with a mean Dice of 0.32 on 10 other patients (limit 0.80)."
    assert capsys.readouterr().out.count(f"Brainstem: {sentence}") == 1
    reported = json.loads((tmp_path / report).read_bytes())["organs"]["Brainstem"]
    assert (reported["verdict"], reported["about_library"]) == ("fail", sentence)
    [segment] = read_seg_nrrd(tmp_path / draft)
    said = [tags.decoded(segment.tags, tag, "") for tag in (tags.VERDICT, tags.ABOUT_LIBRARY)]
    assert said == ["fail", sentence]
