from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from HNMultiAtlasLib.anatomy.catalogue import CATALOGUE
from HNMultiAtlasLib.imaging.body import Atlas, Body
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.methods.default import cleanup, tissue
from HNMultiAtlasLib.methods.default.blocks import make_block
from HNMultiAtlasLib.methods.default.votes import Votes
from HNMultiAtlasLib.methods.stack import Fused, Stack
from HNMultiAtlasLib.registration.warp import Warp

GRID = Grid((24, 24, 30), (1.0, 1.0, 3.0), (0.0, 0.0, 0.0))
STEM, GLAND = CATALOGUE["Brainstem"], CATALOGUE["Parotid_L"]


def column(slices, value=0.9, box=GRID):
    probability = np.zeros(GRID.shape, "f4")
    probability[slices, 3:15, 3:15] = value
    return Fused(box, probability[GRID.slices(box)].copy(), 0.45)


def with_second_piece(value):
    shape = column(np.s_[:20])
    shape.probability[24:28, 16:22, 16:22] = value
    return shape


def test_a_sure_second_piece_stays_where_the_organ_can_have_several():
    shape = with_second_piece(0.9)
    assert cleanup.tidy(shape, GLAND) == [] and shape.mask[25].any()


def test_elsewhere_it_goes_and_is_reported_by_its_slices():
    shape = with_second_piece(0.9)
    (finding,) = cleanup.tidy(shape, STEM)
    assert (finding.kind, finding.span_mm) == (cleanup.PIECE_LEFT_OUT, (72, 81))
    assert not shape.mask[25].any()


def test_a_doubtful_island_goes_in_silence_and_a_large_piece_stays():
    shape = with_second_piece(0.5)
    assert cleanup.tidy(shape, GLAND) == [] and not shape.mask[25].any()
    shape = column(np.r_[0:10, 20:25])
    assert cleanup.tidy(shape, STEM) == [] and shape.mask[22].any()


def test_a_skipped_slice_is_filled_but_a_long_gap_is_not():
    shape = column(np.s_[:])
    shape.probability[[5, *range(15, 22)]] *= 0.3
    cleanup.fill_skipped_slices(shape)
    assert shape.filled_slices.tolist() == [*range(15), *range(22, 30)]


@given(seed=st.integers(0, 1000))
def test_no_slice_keeps_a_speck(seed):
    shape = column(np.s_[2:28], 0.7)
    noise = np.random.default_rng(seed).normal(0, 0.8, GRID.shape)
    shape.probability[:] += ndimage.gaussian_filter(noise, (0, 1, 1))
    cleanup.tidy(shape, GLAND)
    for plane in shape.mask:
        assert np.bincount(ndimage.label(plane)[0].ravel())[1:].min(initial=99) >= 15


def test_an_organ_ends_on_a_whole_slice_where_the_atlases_do():
    shape = replace(column(np.s_[5:20]), flat_ends=(True, False))
    shape.probability[[4, 20], 3:8, 3:8] = 0.6
    shape.probability[5, 11:15, 3:15] = 0.3
    cleanup.tidy(shape, STEM)
    assert shape.filled_slices.tolist() == list(range(5, 21))
    assert shape.mask[5].sum() >= 0.85 * 144


def test_brainstem_and_cord_meet_without_gap_and_share_no_slice():
    upper = column(np.s_[12:], box=GRID.box((0, 0, 10), GRID.size))
    lower = column(np.s_[:18], box=GRID.box((1, 1, 0), (20, 20, 20)))
    upper.probability[:4] *= 0.4
    lower.probability[12:] *= 0.4
    lower.probability[14, :, :6] = 0.9
    cleanup.join(upper, lower)
    assert [*lower.filled_slices, *(upper.filled_slices + 10)] == list(range(30))


def test_a_contested_voxel_goes_to_the_surer_organ_and_a_large_loss_is_reported():
    sure, unsure = column(np.s_[:20]), column(np.s_[10:], 0.6)
    before = cleanup.copied(unsure)
    cleanup.give_way(sure, before, always=False)
    cleanup.give_way(unsure, sure, always=False)
    assert (len(sure.filled_slices), len(unsure.filled_slices)) == (20, 10)
    (finding,) = cleanup.changes(before, unsure)
    assert (finding.kind, finding.span_mm) == (cleanup.MUCH_CLEANED, (30, 57))


def test_a_coarse_library_s_rim_of_soft_tissue_is_peeled_from_bone_and_the_marrow_kept():
    hu = np.zeros(GRID.shape)
    hu[:, 4:14, 4:14] = 1000
    hu[:, 6:12, 6:12] = -50
    shape = column(np.s_[:])
    tissue.trim_to_bone(shape, hu, library_pixel_mm=1.2)
    assert shape.mask[0].sum() == 144
    tissue.trim_to_bone(shape, hu, library_pixel_mm=4.5)
    assert np.array_equal(shape.mask, hu != 0)


def test_a_crown_is_left_out_of_the_jaw_and_a_plate_on_its_side_is_not():
    shape, hu = column(np.s_[5:20]), np.full(GRID.shape, 900)
    hu[18, 6:11, 6:11], hu[18, 7:10, 7:10] = 2600, 1600
    hu[8:10, 3, 3:15] = 3000
    tissue.leave_out_crowns(shape, hu)
    assert not shape.mask[18:, 6:11, 6:11].any()
    assert np.array_equal(shape.mask[:18], column(np.s_[5:20]).mask[:18])


def votes_for(shape, target, hu, atlases=8):
    labels = np.array([shape.mask] * atlases, "f4")
    ids, scanned = tuple(map(str, range(atlases))), np.ones(labels.shape, bool)
    hu = np.array([hu] * atlases, "f4")
    return Stack("Esophagus", GRID, target, scanned[0].copy(), ids, hu, labels, scanned)


def test_a_lumen_beside_the_contour_is_taken_in_with_its_wall_and_the_airway_is_not():
    shape, hu = column(np.s_[:]), np.full(GRID.shape, 40, "f4")
    hu[:, 18:22, 4:12] = -1000
    target = hu.copy()
    target[:, 6:12, 13:19] = -1000
    tissue.take_in_lumen(shape, Votes(votes_for(shape, target, hu)))
    assert shape.mask[:, 6:12, 13:21].all() and not shape.mask[:, 18:22, 4:12].any()


@pytest.mark.parametrize(("patients", "lowest"), [(8, 10), (4, 0)])
def test_only_a_large_library_shows_where_its_clinic_stops_drawing(patients, lowest):
    shape, hu = column(np.s_[:]), np.full(GRID.shape, 40, "f4")
    stack = votes_for(shape, hu, hu, 8)
    stack.scanned[1:, :10] = False
    tissue.stop_where_most_stop(shape, Votes(stack), patients)
    assert shape.filled_slices[0] == lowest


@pytest.mark.parametrize(
    ("organ", "beyond"), [("Brain", 27), ("Esophagus", 2), ("Trachea", 2), ("Brainstem", None)]
)
def test_an_atlas_abstains_beyond_where_its_drawing_of_an_open_organ_stops(organ, beyond):
    body = Body(GRID.image(np.zeros(GRID.shape, np.int16)), GRID.image(np.ones(GRID.shape, bool)))
    atlas = Atlas(body, {organ: GRID.image(column(np.s_[8:22]).mask)})
    identity = Warp(np.eye(4), GRID, np.zeros((*GRID.shape, 3), np.float32))
    abstains = (make_block(atlas, CATALOGUE[organ], identity, GRID)[1] < 0).all((1, 2))
    assert abstains[[2, 15, 27]].tolist() == [beyond == 2, False, beyond == 27]
