"""A case is checked before it votes. The phantoms have anatomy; `derive` is faked."""

import json
import shutil
from dataclasses import replace

import pytest
import SimpleITK as sitk

from HNMultiAtlasLib.evaluation.phantom import COARSE_SPACING, make_phantom, write_case
from HNMultiAtlasLib.formats import review, tags
from HNMultiAtlasLib.formats.seg_nrrd_writer import write_seg_nrrd
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.library import edit, status
from HNMultiAtlasLib.library.build import add_cases, build_library
from HNMultiAtlasLib.library.offers import offer_case
from HNMultiAtlasLib.library.screening import store
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.library.writer import changed, commit
from HNMultiAtlasLib.methods.default import derive as derive_module
from Testing.library import spoilt
from Testing.library.heads import command, contents, ids


def subject(seed):
    phantom = make_phantom(seed, COARSE_SPACING)
    return phantom.image, dict(phantom.masks)


@pytest.fixture(scope="module")
def newcomer():
    return subject(9)


@pytest.fixture(scope="module")
def first_build(tmp_path_factory):
    """Four patients, two more exports of the first, and one with a misplaced gland."""
    site, trained = tmp_path_factory.mktemp("site"), []
    first = subject(0)
    cases = [first, *map(subject, (1, 2, 3))]
    cases += [spoilt.mirrored_copy(*spoilt.noisy_copy(*first))]
    cases += [spoilt.cropped_copy(*spoilt.resampled_copy(*first))]
    cases += [spoilt.shifted(*subject(4), (0, 0, -25), ["Parotid_L"])]
    for number, case in enumerate(cases):
        write_case(site / "cases" / str(number), *case)

    def derive(atlases, organs, folder, previous, progress):
        folder.mkdir()
        trained.extend(atlases)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(derive_module, "derive", derive)
        return build_library(site / "cases", site / "library"), trained


@pytest.fixture
def library(first_build, aligned, tmp_path):
    path = shutil.copytree(first_build[0].library.path, tmp_path / "library")
    return edit.reject_offers(path, [first_build[0].cases[-1].id])


def test_a_first_build_links_copies_and_holds_back_the_wrong_before_it_trains(
    first_build,
):
    built, trained = first_build
    *sound, wrong = built.cases
    assert [entry.id for entry in trained] == [case.id for case in sound]
    assert [entry.patient for entry in trained] == [sound[n].id for n in (0, 1, 2, 3, 0, 0)]
    assert [case.notes + case.doubts for case in sound[:4]] == [()] * 4
    assert all("copy of the scan of case" in case.notes[0] for case in sound[4:])
    assert (
        wrong.doubts[0].startswith("Parotid_L") and built.library.manifest.offers[0].id == wrong.id
    )


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda *case: spoilt.shifted(*case, (0, 25, 0)), "Bone_Mandible does not fit the CT"),
        (lambda *case: spoilt.shifted(*case, (0, 0, 25), ["Brainstem"]), "mostly up"),
        (lambda *case: spoilt.flipped(*case, 1), "does not fit the CT"),
        (lambda *case: spoilt.inverted(*case, "Parotid_R"), "is its mask inverted"),
        (lambda *case: spoilt.swapped(*case, "Brainstem", "SpinalCord"), "names swapped"),
        (lambda *case: spoilt.swapped(*case, "Parotid_L", "Glnd_Submand_L"), "Parotid_L lies"),
        (lambda *case: spoilt.of_another(*case, subject(3)[1]), "does not fit the CT"),
    ],
)
def test_plainly_wrong_masks_do_not_vote(library, newcomer, tmp_path, spoil, reason):
    done = add_cases(library.path, write_case(tmp_path / "new", *spoil(*newcomer)))
    assert reason in " ".join(done.cases[0].doubts)
    assert [atlas.id for atlas in done.library.atlas_set().atlases] == ids(library)


def test_the_reason_is_shown_until_the_case_is_accepted(library, newcomer, tmp_path, capsys):
    wrong = write_case(tmp_path / "new", *spoilt.shifted(*newcomer, (0, 25, 0)))
    for words in ["add", library.path, wrong], ["list", library.path]:
        assert command(*words) == 0
        printed = capsys.readouterr().out
        assert "HELD BACK" in printed and "of it is bone" in printed
    command("list", library.path, "--json")
    [held] = json.loads(capsys.readouterr().out)["offers"]
    assert held["doubts"] and command("accept", library.path, held["id"]) == 0
    assert Library.open(library.path).atlas_set().atlases[-1].id == held["id"]


def test_a_corrected_export_takes_the_place_of_the_one_held_back(library, newcomer, tmp_path):
    add_cases(library.path, write_case(tmp_path / "a", *spoilt.inverted(*newcomer, "Larynx")))
    done = add_cases(library.path, write_case(tmp_path / "b", *newcomer))
    assert not (done.cases[0].doubts or done.cases[0].notes or done.library.manifest.offers)
    assert ids(done.library) == [*ids(library), done.cases[0].id]


def test_a_copy_replaces_its_original_when_asked_to(library, tmp_path):
    copy = write_case(tmp_path / "new", *spoilt.cropped_copy(*subject(1)))
    done = add_cases(library.path, copy, replace_scans=True)
    assert done.cases[0].notes == (
        f"It replaces case {ids(library)[1]}, whose scan it is a copy of.",
    )
    assert set(ids(done.library)) ^ set(ids(library)) == {ids(library)[1], done.cases[0].id}
    assert done.library.manifest.cases[-1].patient == ids(library)[1]


def test_adding_a_case_again_does_not_end_its_exclusion_or_its_mark_as_ours(library, tmp_path):
    cases = list(library.manifest.cases)
    cases[1] = replace(cases[1], excluded=True, began_as_ours=True)
    commit(changed(library, cases=tuple(cases)), "Excluded")
    done = add_cases(library.path, write_case(tmp_path / "new", *subject(1)), replace_scans=True)
    assert (
        done.library.manifest.cases[1] == cases[1] and "It stays excluded." in done.cases[0].notes
    )


def test_an_organ_that_the_library_lacks_is_compared_among_the_new_cases(library, tmp_path):
    without = [
        replace(c, organs=tuple(o for o in c.organs if o != "Parotid_L"))
        for c in library.manifest.cases
    ]
    commit(changed(library, cases=tuple(without)), "Without that gland")
    for case in without:
        (library.path / "sketches" / f"{case.id}.npz").unlink()
    new = [subject(5), subject(6), spoilt.shifted(*subject(7), (0, 0, -20), ["Parotid_L"])]
    for number, case in enumerate(new):
        write_case(tmp_path / "new" / str(number), *case)
    *sound, wrong = add_cases(library.path, tmp_path / "new").cases
    assert "from its place in the others" in wrong.doubts[0] and not any(c.doubts for c in sound)


def test_another_protocol_is_noted_and_votes(library, newcomer, tmp_path):
    done = add_cases(library.path, write_case(tmp_path / "new", *spoilt.shortened(*newcomer)))
    [note] = done.library.manifest.cases[-1].notes
    assert note.startswith("Brainstem has") and "another protocol" in note
    assert done.cases[0].notes == (note,)


def test_an_offer_is_checked_and_linked_too(library, tmp_path):
    ct, masks = spoilt.shifted(*spoilt.noisy_copy(*subject(1)), (0, 25, 0), ["Bone_Mandible"])
    sitk.WriteImage(ct, tmp_path / "ct.nrrd")
    approvals = {n: {tags.REVIEW: review.approved({}, n, mask)} for n, mask in masks.items()}
    segments = [Segment(n, n, (1, 2, 3), mask, approvals[n]) for n, mask in masks.items()]
    write_seg_nrrd(tmp_path / "ours.seg.nrrd", segments, Grid.of(ct))
    offer = offer_case(library.path, tmp_path / "ct.nrrd", tmp_path / "ours.seg.nrrd")
    assert offer.doubts[0].startswith("Bone_Mandible") and offer.patient == ids(library)[1]


def test_a_rebuild_links_the_copies_in_an_older_library(library):
    apart = tuple(replace(case, patient=case.id) for case in library.manifest.cases)
    commit(changed(library, cases=apart), "As an older version built it")
    shutil.rmtree(library.path / "sketches")
    assert edit.rebuild(library.path).manifest.cases == library.manifest.cases


def test_only_the_new_case_and_a_damaged_sketch_are_sketched(
    library, newcomer, tmp_path, monkeypatch
):
    made, make = [], store.make_sketch
    monkeypatch.setattr(store, "make_sketch", lambda *given: made.append(given) or make(*given))
    (library.path / "sketches" / f"{ids(library)[0]}.npz").write_bytes(b"damaged")
    grown = add_cases(library.path, write_case(tmp_path / "new", *newcomer)).library
    assert len(made) == 2 and status.damage(grown) == []


def test_purge_leaves_no_sketch_of_a_removed_patient(library):
    edit.remove_cases(library.path, ids(library)[1:2])
    edit.purge(library.path)
    assert not any(name.startswith("sketches") for name in contents(library.path))
