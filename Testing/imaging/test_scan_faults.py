import numpy as np
import pytest
import SimpleITK as sitk

from HNMultiAtlasLib.imaging.body import prepare
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.scan_faults import ScanFaults, within_view

GRID = Grid((90, 90, 40), (2.0, 2.0, 2.5), (-89.0, -89.0, 0.0))
X, Y, Z = np.moveaxis(GRID.all_points(), -1, 0)
GLAND = np.sqrt((X - 52) ** 2 + Y**2 + (Z - 50) ** 2) < 14


def neck():
    """A tapering column of muscle around a bone, in a layer of fat."""
    radius = np.hypot(X, Y) + 0.15 * abs(Z - 50)
    hu = np.select([radius < 12, radius < 66, radius < 76], [800, 45, -100], -1000)
    return hu + np.random.default_rng(0).normal(0, 10, GRID.shape)


def faults_of(hu):
    body = prepare(GRID.image(hu.astype(np.float32)))
    return ScanFaults(body), body.grid


def cut_voxels(hu):
    faults, box = faults_of(hu)
    return faults.near_walls(GLAND[GRID.slices(box)], box)


def test_a_whole_scan_has_no_fault():
    faults, box = faults_of(neck())
    assert not cut_voxels(neck()).any()
    assert not (faults.lost_slices(box) | faults.rough_slices(box)).any()
    assert not faults.is_shaded(box)
    assert np.flatnonzero(faults.ends(box).any((1, 2))).tolist() == [0, 39]


@pytest.mark.parametrize("filling", [-3024, -1024, -1000, 0, 40])
@pytest.mark.parametrize("outside", [X > 58, np.hypot(X + 20, Y) > 78], ids=["straight", "round"])
def test_the_field_of_view_is_found_whatever_fills_it(filling, outside):
    assert cut_voxels(np.where(outside, filling, neck())).any()


@pytest.mark.parametrize(("edge", "is_cut"), [(6, True), (58, False), (90, False)])
def test_air_beyond_a_cut_through_bone_counts_as_not_scanned(edge, is_cut):
    body = within_view(prepare(GRID.image(np.where(edge < X, -1024, neck()).astype(np.float32))))
    _, scanned = body.sample(Grid((2, 1, 1), (92.0, 1.0, 1.0), (-80.0, 0.0, 50.0)))
    assert scanned.ravel().tolist() == [True, not is_cut]


def test_slices_of_air_after_the_last_are_the_end_of_the_scan():
    faults, box = faults_of(np.where(Z > 55, -1000, neck()))
    assert faults.ends(box)[22].all() and not faults.ends(box)[1:22].any()


@pytest.mark.parametrize("is_repeated", [True, False])
def test_slices_that_a_converter_made_up_are_lost(is_repeated):
    hu = neck()
    hu[10:14] = hu[9] if is_repeated else np.linspace(hu[9], hu[14], 6)[1:-1]
    faults, box = faults_of(hu)
    assert np.flatnonzero(faults.lost_slices(box)).tolist() == [10, 11, 12, 13]


def test_a_scan_resampled_to_thinner_slices_has_lost_none():
    hu = neck()
    hu[1:-1:2] = (hu[:-2:2] + hu[2::2]) / 2
    faults, box = faults_of(hu)
    assert not faults.lost_slices(box).any()


@pytest.mark.parametrize(("added", "is_shaded"), [(-24, False), ((X**2 + Y**2) / 25 - 150, True)])
def test_cupping_is_shading_and_a_small_offset_is_not(added, is_shaded):
    faults, box = faults_of(neck() + added)
    assert faults.is_shaded(box) == is_shaded


def test_padding_with_water_is_not_taken_for_the_patient():
    water, padded = (prepare(GRID.image(np.where(X > 58, v, neck()))) for v in (0, -3024))
    assert sitk.Hash(water.hu) == sitk.Hash(padded.hu)
    assert sitk.Hash(water.scanned) == sitk.Hash(padded.scanned)
