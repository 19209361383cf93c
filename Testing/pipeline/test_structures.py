from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from HNMultiAtlasLib.formats import review, tags
from HNMultiAtlasLib.formats.case import Structure
from HNMultiAtlasLib.formats.derived import (
    delivered,
    in_use,
    refreshed,
    remarks,
    unapproved,
    with_tags,
)
from HNMultiAtlasLib.formats.scan import Scan
from HNMultiAtlasLib.formats.seg_nrrd_reader import read_seg_nrrd
from HNMultiAtlasLib.formats.seg_nrrd_writer import write_seg_nrrd
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.formats.structure_template import SHIPPED, parse_template, read_template
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import cropped, empty_mask, on_grid
from HNMultiAtlasLib.pipeline.structures import apply_template
from HNMultiAtlasLib.support.errors import InputError
from Testing.formats.builders import load_segmentation

GRID = Grid.spanning((-50, -50, -25), (50, 50, 25), (1, 1.25, 2.5))
X, Y, Z = np.moveaxis(GRID.all_points(), -1, 0)
NECK = np.hypot(X, Y) < 45
SCAN = Scan(GRID.image(np.select([np.hypot(X, Y - 20) < 9, NECK], [700, 30], -1000).astype("i2")))
ROWS = """BODY,External,,,#00FF00
Myelon,spinal cord
Cord_PRV05,Myelon,5,,,AVOIDANCE
Parotids,Lt Parotid|Parotid_R
GTVp,,,,#FF0000
"""


def ball(x, y=0, radius=6):
    return np.sqrt((X - x) ** 2 + (Y - y) ** 2 + Z**2) <= radius


ORGANS = {"Brainstem": ball(0), "SpinalCord": ball(0, 20), "Parotid_L": ball(25)}
ORGANS["Parotid_R"] = ball(-25)


def draft(name, voxels):
    mask = cropped(voxels, GRID) or empty_mask(GRID)
    marks = {tags.ORGAN: f'"{name}"', tags.PROVENANCE: "{}", tags.REVIEW: review.draft_tag(mask)}
    return Segment(name, name, (1, 2, 3), mask, marks)


def template(rows):
    return parse_template("name,from,margin mm,minus,colour,type\n" + rows, "t.csv")


def applied(rows=ROWS, organs=ORGANS, existing=()):
    return apply_template([draft(*one) for one in organs.items()], SCAN, template(rows), existing)


def theirs(name, voxels, roi_type=""):
    return Structure(name, lambda grid: cropped(voxels, grid), roi_type)


def one(segments, name):
    (found,) = (segment for segment in segments if segment.name == name)
    return found


def voxels(segments, name):
    return on_grid(one(segments, name).mask, GRID)


def changed(segments, name, drawn=None, to=None):
    old = one(segments, name)
    mask = old.mask if drawn is None else cropped(drawn, GRID) or empty_mask(GRID)
    return [replace(s, mask=mask, name=to or name) if s is old else s for s in segments]


def approved(segments, name):
    old = one(segments, name)
    given = {tags.REVIEW: review.approved(old.tags, name, old.mask, "A. Person")}
    return [with_tags(s, given) if s is old else s for s in segments]


def is_margin(outer, inner, mm):
    distance = ndimage.distance_transform_edt(~inner, GRID.array_spacing)
    return outer[distance <= mm].all() and distance[outer].max() <= mm + 0.01


@pytest.fixture(scope="module")
def made():
    return applied()


def test_the_rows_are_delivered_in_order_with_their_names_colours_and_types(made):
    assert [(s.name, s.colour, s.roi_type) for s in delivered(made)] == [
        ("BODY", (0, 255, 0), "EXTERNAL"),
        ("Myelon", (1, 2, 3), "ORGAN"),
        ("Cord_PRV05", (1, 2, 3), "AVOIDANCE"),
        ("Parotids", (1, 2, 3), "ORGAN"),
        ("GTVp", (255, 0, 0), "GTV"),
    ]
    assert is_margin(voxels(made, "Cord_PRV05"), ORGANS["SpinalCord"], 5)
    assert np.array_equal(voxels(made, "Parotids"), ball(25) | ball(-25))
    assert np.count_nonzero(voxels(made, "BODY") ^ NECK) < 0.01 * NECK.sum()
    assert one(made, "GTVp").is_empty


def test_organs_that_only_feed_a_row_are_kept_to_be_corrected(made):
    assert [s.name for s in in_use(made)[5:]] == ["Parotid_L", "Parotid_R"]
    assert remarks(made) == [
        "Not in the template, so not delivered: Brainstem, Parotid_L, Parotid_R."
    ]
    fresh = refreshed(changed(made, "Parotid_L", ball(30)), GRID)
    assert np.array_equal(voxels(fresh, "Parotids"), ball(30) | ball(-25))


def test_rows_build_on_rows_and_the_margin_comes_before_the_subtraction():
    found = applied("Inner,External,-5\nSkin,External,,Inner\nRing,Brainstem,5,Brainstem")
    depth = 45 - np.hypot(X, Y)
    assert voxels(found, "Skin")[(depth > 1) & (depth < 4)].all()
    assert not voxels(found, "Skin")[depth > 6].any()
    assert is_margin(voxels(found, "Ring") | ball(0), ball(0), 5)
    assert not voxels(found, "Ring")[ball(0)].any()


def test_what_the_library_lacks_is_empty_and_said_to_be_until_it_is_drawn():
    found = applied("Larynx,Larynx\nBoth,Larynx|Brainstem\nEyes,Eye_L|Brainstem\nMore,Both,2")
    assert all(segment.is_empty for segment in delivered(found))
    assert remarks(found)[:4] == [
        "Larynx is empty, as no Larynx was drawn.",
        "Both is empty, for lack of Larynx.",
        "Eyes is empty, for lack of Eye_L.",
        "More is empty, for lack of Both.",
    ]
    drawn = refreshed(changed(found, "Larynx", ball(0, -20)), GRID)
    assert np.array_equal(voxels(drawn, "Both"), ball(0) | ball(0, -20))
    assert remarks(drawn)[:-1] == ["Eyes is empty, for lack of Eye_L."]


def test_a_union_with_a_gland_that_was_removed_says_so(made):
    fresh = refreshed(changed(made, "Parotid_L", ball(99)), GRID)
    assert np.array_equal(voxels(fresh, "Parotids"), ball(-25))
    assert "Parotids is made without Parotid_L, which is empty." in remarks(fresh)


def test_the_existing_set_gives_targets_and_its_own_body():
    rows = "PTV70\nSpared,Parotid_L,,PTV70|ptv_56\nInner,External,-5"
    existing = [theirs("PTV70", X > 25), theirs("PTV56", Y > 2), theirs("Skin", X > 0, "EXTERNAL")]
    found = applied(rows, existing=existing)
    assert np.array_equal(voxels(found, "Spared"), ball(25) & (X <= 25) & (Y <= 2))
    assert np.array_equal(voxels(found, "Inner"), X > 5)
    alone = refreshed(found, GRID)
    assert one(alone, "Spared").is_empty
    assert remarks(alone)[0] == "Spared is empty, for lack of PTV70 and ptv_56."


def carried(name, voxels):
    return with_tags(draft(name, voxels), {tags.ORGAN: '""', tags.CHANGE: "null"})


def test_the_plans_own_target_wins_over_a_carried_draft_but_not_over_an_approved_one():
    rows, existing = template("CTV\nPTV,CTV,5"), [theirs("CTV", ball(-20))]
    found = apply_template([carried("CTV", ball(20))], SCAN, rows, existing)
    assert is_margin(voxels(found, "PTV"), ball(-20), 5)
    ours = one(found, "CTV")
    signed = with_tags(ours, {tags.REVIEW: review.approved(ours.tags, ours.name, ours.mask)})
    with pytest.raises(InputError, match="'CTV' is drawn both here and in the set"):
        refreshed([signed, one(found, "PTV")], GRID, existing)


def test_a_carried_structure_stays_until_its_sources_can_make_it():
    found = apply_template(
        [carried("PRV", ball(20))], SCAN, template("Brainstem,Brainstem\nPRV,Brainstem,5")
    )
    assert np.array_equal(voxels(refreshed(found, GRID), "PRV"), ball(20))
    assert "PRV" in unapproved(found) and "deformed from the earlier CT" in remarks(found)[1]
    drawn = refreshed(changed(found, "Brainstem", ball(0)), GRID)
    assert is_margin(voxels(drawn, "PRV"), ball(0), 5)
    assert "PRV" in unapproved(drawn) and "without any edits" in remarks(refreshed(drawn, GRID))[0]


@pytest.mark.parametrize(
    "row", ["SpinalCanal,SpinalCord,5", "Cord,SpinalCord,5", "SpinalCord,SpinalCord,5"]
)
def test_a_derived_row_with_an_organs_name_is_delivered_once_after_a_replan(row):
    name = row.split(",")[0]
    plan = {name: ball(0, 20, 9), "SpinalCord": ball(0, 20)}
    found = delivered(apply_template([carried(*s) for s in plan.items()], SCAN, template(row)))
    assert is_margin(voxels(found, name), ball(0, 20), 5)


def test_an_organ_is_known_again_by_the_name_that_the_template_gave_it():
    rows = template("Rdzen,SpinalCord\nPRV,SpinalCord,5")
    found = apply_template([carried("Rdzen", ball(0, 20))], SCAN, rows)
    assert [segment.name for segment in found] == ["Rdzen", "PRV"]
    assert is_margin(voxels(found, "PRV"), ball(0, 20), 5)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("A,Brain\nB,SpinalCrod,5", r"row 3 \(B\): 'SpinalCrod' is no organ"),
        ("A,B\nB,A", r"row 2 \(A\): 'B' is no organ, earlier row"),
        ("A,Brain,,PTV70", "'PTV70' is no organ"),
    ],
)
def test_an_unknown_source_is_refused_by_its_row_before_contouring(rows, cause):
    with pytest.raises(InputError, match=cause):
        template(rows).check_sources([])


def test_the_shipped_template_suits_any_library():
    found = apply_template([draft("SpinalCord", ball(0))], SCAN, read_template(SHIPPED))
    drawn = [segment.name for segment in found if not segment.is_empty]
    assert drawn == ["External", "SpinalCord", "SpinalCord_PRV05"]


@pytest.mark.parametrize("name", ["Myelon", "RM", "Cord"])
@pytest.mark.parametrize("cord", [ball(0, 20, 8), ball(3, 20)], ids=["larger", "moved"])
def test_a_prv_follows_the_corrected_cord_through_a_file_and_a_renaming(made, tmp_path, name, cord):
    write_seg_nrrd(tmp_path / "a.seg.nrrd", changed(made, "Myelon", cord, name), GRID)
    fresh = refreshed(read_seg_nrrd(tmp_path / "a.seg.nrrd"), GRID)
    assert is_margin(voxels(fresh, "Cord_PRV05"), cord, 5)


@pytest.mark.parametrize("keep_old", [True, False])
def test_a_prv_follows_a_cord_that_was_drawn_anew(made, keep_old):
    rest = [s for s in changed(made, "Myelon", to="old") if keep_old or s.name != "old"]
    new = Segment("Segment_1", "Spinal Cord", (0, 0, 0), cropped(ball(5, 20), GRID))
    assert is_margin(voxels(refreshed([*rest, new], GRID), "Cord_PRV05"), ball(5, 20), 5)


def test_a_prv_is_emptied_when_its_source_is_deleted_or_becomes_another_organ(made):
    for segments in [s for s in made if s.name != "Myelon"], changed(made, "Myelon", to="Larynx"):
        fresh = refreshed(segments, GRID)
        assert one(fresh, "Cord_PRV05").is_empty
        assert "Cord_PRV05 is empty, for lack of Myelon." in remarks(fresh)


def test_an_edit_by_hand_is_neither_lost_nor_exported_stale(made):
    edited = changed(made, "Cord_PRV05", ball(0, 20, 14))
    for kept in refreshed(edited, GRID), apply_template(edited, SCAN, template(ROWS)):
        assert np.array_equal(voxels(kept, "Cord_PRV05"), ball(0, 20, 14))
        assert "Cord_PRV05 is edited by hand" in remarks(kept)[0]
    with pytest.raises(InputError, match="'Cord_PRV05' was edited by hand"):
        apply_template(edited, SCAN, template(ROWS.replace(",5,", ",7,")))
    both = changed(edited, "Myelon", ball(3, 20))
    with pytest.raises(InputError, match="no longer Myelon with a margin of 5 mm"):
        refreshed(both, GRID)
    cleared = refreshed(changed(both, "Cord_PRV05", ball(99)), GRID)
    assert is_margin(voxels(cleared, "Cord_PRV05"), ball(3, 20), 5)


def test_the_approval_of_a_prv_ends_when_it_is_made_otherwise(made):
    signed = approved(made, "Cord_PRV05")
    assert one(refreshed(signed, GRID), "Cord_PRV05").approval
    fresh = refreshed(changed(signed, "Myelon", ball(3, 20)), GRID)
    assert one(fresh, "Cord_PRV05").review_state == "unreviewed"


def test_a_derived_structure_waits_for_the_approval_of_its_sources_alone(made):
    assert unapproved(made) == ["BODY", "Myelon", "Parotid_L", "Parotid_R"]
    signed = approved(approved(made, "Myelon"), "Parotids")
    assert unapproved(signed) == ["BODY"]
    assert unapproved(changed(signed, "Cord_PRV05", ball(0, 20, 14))) == ["BODY", "Cord_PRV05"]


def test_another_template_keeps_corrections_approvals_and_a_persons_own_segments(made):
    worked = changed(changed(made, "GTVp", ball(10)), "BODY", NECK & (Y < 40))
    worked = [*approved(worked, "Myelon"), Segment("7", "Bolus", (0, 0, 0), cropped(X > 40, GRID))]
    again = delivered(apply_template(worked, SCAN, template("Skin,External\nCord,SpinalCord")))
    assert [segment.name for segment in again] == ["Skin", "Cord", "GTVp", "Bolus"]
    assert one(again, "Cord").approval.person == "A. Person"
    assert np.array_equal(voxels(again, "Skin"), NECK & (Y < 40))


def test_applying_a_template_twice_changes_nothing(made):
    again = apply_template(made, SCAN, template(ROWS))
    assert [(s.id, s.name, s.tags) for s in again] == [(s.id, s.name, s.tags) for s in made]


def test_a_derived_row_may_have_the_name_of_its_organ():
    found = applied("Brainstem,Brainstem,,SpinalCord", {**ORGANS, "SpinalCord": ball(5)})
    for segments in found, apply_template(found, SCAN, template("Brainstem,Brainstem,,SpinalCord")):
        assert np.array_equal(voxels(delivered(segments), "Brainstem"), ball(0) & ~ball(5))


def test_what_painting_an_organ_cut_out_of_the_body_is_put_back(made):
    cut = changed(made, "BODY", voxels(made, "BODY") & ~ball(25) & ~ball(0, -20))
    mended = voxels(refreshed(cut, GRID), "BODY")
    assert np.array_equal(mended, voxels(made, "BODY") & ~ball(0, -20))


def test_drafts_carried_from_another_ct_fill_placeholders_and_give_way_to_derived_rows():
    carried = {"SpinalCord": ball(3, 20), "Cord_PRV05": ball(0, 20, 11), "GTVp": ball(10)}
    segments = [draft(*pair) for pair in carried.items()]
    segments[1:] = (with_tags(segment, {tags.ORGAN: '""'}) for segment in segments[1:])
    found = apply_template(segments, SCAN, template(ROWS))
    assert is_margin(voxels(found, "Cord_PRV05"), ball(3, 20), 5)
    assert np.array_equal(voxels(found, "GTVp"), ball(10))


def test_recipes_survive_slicer_and_a_renaming_in_it(made, tmp_path):
    slicer = pytest.importorskip("slicer", reason="slicer-core needs Python 3.12")
    worked = changed(changed(made, "Myelon", ball(3, 20)), "Parotids", ball(25, radius=9))
    write_seg_nrrd(tmp_path / "a.seg.nrrd", worked, GRID)
    scene = slicer.vtkMRMLScene()
    node, storage = load_segmentation(scene, tmp_path / "a.seg.nrrd")
    node.GetSegmentation().GetSegment("SpinalCord").SetName("RM")
    assert storage.WriteData(node)
    fresh = refreshed(read_seg_nrrd(tmp_path / "a.seg.nrrd"), GRID)
    assert is_margin(voxels(fresh, "Cord_PRV05"), ball(3, 20), 5)
    assert np.array_equal(voxels(fresh, "Parotids"), ball(25, radius=9))
