"""What a scan shows of its own faults, with no atlas: its edges, lost slices and shading."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from HNMultiAtlasLib.imaging.body import Body
from HNMultiAtlasLib.imaging.filters import blur
from HNMultiAtlasLib.imaging.grid import Grid

AIR_HU, TISSUE_HU, SOLID_HU = -900, -500, -200
UNCHANGED_HU = 2.0  # less than any scanner's noise
WALL_HEIGHT_MM, WALL_AREA_MM2 = 15.0, 1800.0
RIM_MM = 2.0  # An averaged voxel may straddle the edge.
TALL_WALL_MM, BARE_BONE_HU, BARE_BONE_MM2 = 45.0, 250, 150.0
WALL_REACH_MM = 10.0  # The alignment squeezes an organ into what is left, and may stop short.
ROUGH, ROUGH_AMONG_MM = 1.25, 90.0  # times the slices around
SHORTEST_FILLING_MM = 5.5  # A scan that was resampled to thinner slices has shorter runs all over.

# Shading
SLAB_MARGIN_MM = 40.0
BIN_HU, PEAK_HU = 5, 50
HU_BINS = np.arange(-300, 301, BIN_HU)
PEAKS = (10, 70), (-135, -70)  # where the centres may lie: muscle and brain, and fat
FEWEST_EVEN_VOXELS = 500
LEAST_MUSCLE, LEAST_IN_PEAKS = 0.2, 0.6


class ScanFaults:
    """Each method answers for a box of the body's grid."""

    def __init__(self, body: Body) -> None:
        self._body, self._grid = body, body.grid
        self._hu = sitk.GetArrayViewFromImage(body.hu)
        self._empty_slices = self._hu.max((1, 2)) < TISSUE_HU
        self._rim = _rim(_blank(self._hu), self._grid)
        stride = max(round(4 / self._grid.spacing[0]), 1)
        sample = self._hu[:, ::stride, ::stride].astype(np.float32)
        self._lost = _filled_in(sample, self._grid.spacing[2]) | _in_gaps(body)
        self._rough = _rough(sample, self._grid.spacing[2])
        self._coarse = body.coarsened(5.5)
        self._histograms = _even_tissue(self._coarse)

    def ends(self, box: Grid) -> np.ndarray:
        """The voxels next to what was not scanned, and those of the first and last slice."""
        region = self._grid.slices(box)
        beyond = np.r_[True, self._empty_slices, True]
        last = (beyond[:-2] | beyond[2:])[region[0], None, None]
        unscanned = sitk.GetArrayViewFromImage(self._body.scanned)[region] == 0
        return last | (ndimage.binary_dilation(unscanned) if unscanned.any() else unscanned)

    def near_walls(self, mask: np.ndarray, box: Grid) -> np.ndarray:
        """The mask's voxels near a cut by the field of view. Unlike skin, a cut is upright."""
        around = self._grid.box_around(box.corners(), WALL_REACH_MM) or box
        slices, rows, columns = self._grid.slices(around)
        rim = self._rim[rows, columns]
        walls = np.zeros((len(self._hu), *rim.shape), bool)
        if rim.any():
            walls[:, rim] = _upright(self._hu[:, rows, columns][:, rim], WALL_HEIGHT_MM, box)
        wall_points = around.points(np.argwhere(walls[slices])[:, ::-1])
        near = np.zeros(mask.shape, bool)
        if len(wall_points) * box.spacing[0] * box.spacing[2] > WALL_AREA_MM2:
            from scipy.spatial import KDTree  # slow to import, and few scans are cut

            points = box.points(np.argwhere(mask)[:, ::-1])
            distances, _ = KDTree(wall_points).query(points, distance_upper_bound=WALL_REACH_MM)
            near[mask] = np.isfinite(distances)
        return near

    def lost_slices(self, box: Grid) -> np.ndarray:
        return self._lost[self._grid.slices(box)[0], None, None]

    def rough_slices(self, box: Grid) -> np.ndarray:
        return self._rough[self._grid.slices(box)[0], None, None]

    def is_shaded(self, box: Grid) -> bool:
        """In a true CT, even tissue is muscle, brain or fat, each of one density everywhere."""
        own, heights = _heights(box), _heights(self._coarse.grid)
        slab = (heights > own.min() - SLAB_MARGIN_MM) & (heights < own.max() + SLAB_MARGIN_MM)
        streaked = np.interp(heights, _heights(self._grid), self._rough) > 0
        counts = self._histograms[slab & ~streaked].sum(0)
        if counts.sum() < FEWEST_EVEN_VOXELS:
            return False
        shares = np.convolve(counts, np.ones(PEAK_HU // BIN_HU), "same") / counts.sum()
        muscle, fat = (shares[slice(*np.searchsorted(HU_BINS, ends))].max() for ends in PEAKS)
        return bool(muscle < LEAST_MUSCLE or muscle + fat < LEAST_IN_PEAKS)


def within_view(body: Body) -> Body:
    """With what lies beyond a cut by the field of view as not scanned, though it shows air.

    An alignment would take the cut for skin, and squeeze every organ away from it.
    """
    hu, grid = sitk.GetArrayViewFromImage(body.hu), body.grid
    blank = _blank(hu)
    rim, wall, bone = _rim(blank, grid), np.zeros_like(blank), np.zeros(blank.shape)
    wall[rim] = _upright(hu[:, rim], TALL_WALL_MM, grid).any(0)
    bone[rim] = (hu[:, rim] > BARE_BONE_HU).sum(0) * grid.spacing[0] * grid.spacing[2]
    # A back or an arm is upright too, but only a cut lays bone bare.
    pieces, _ = ndimage.label(wall, np.ones((3, 3)))
    wall &= np.bincount(pieces.ravel(), bone.ravel())[pieces] > BARE_BONE_MM2
    if not (wall.any() and blank.any()):
        return body
    reach = ndimage.distance_transform_edt(~wall) - ndimage.distance_transform_edt(blank)
    unseen = blank & (reach < RIM_MM / grid.spacing[0] + 1)
    return replace(body, scanned=grid.image(sitk.GetArrayViewFromImage(body.scanned) * ~unseen))


def _upright(columns: np.ndarray, height_mm: float, grid: Grid) -> np.ndarray:
    """Where these (slice, pixel) values are solid for at least this height."""
    run = np.ones((round(height_mm / grid.spacing[2]) + 1, 1), bool)
    return ndimage.binary_opening(columns > SOLID_HU, run)


def _heights(grid: Grid) -> np.ndarray:
    """Of the slices' centres."""
    return grid.points([(*np.divide(grid.size[:2], 2), k) for k in range(grid.size[2])])[:, 2]


def _blank(hu: np.ndarray) -> np.ndarray:
    """The pixels that show air, or one and the same value, on every slice."""
    shown = hu[hu.max((1, 2)) >= TISSUE_HU]
    highest = shown.max(0)
    return (highest < AIR_HU) | (highest - shown.min(0) <= UNCHANGED_HU)


def _rim(blank: np.ndarray, grid: Grid) -> np.ndarray:
    width = max(round(RIM_MM / grid.spacing[0]), 1)
    return ndimage.binary_dilation(blank, iterations=width, border_value=1) & ~blank


def _in_gaps(body: Body) -> np.ndarray:
    heights, slack = _heights(body.grid), body.grid.spacing[2] / 2
    lost = np.zeros(len(heights), bool)
    for low, high in body.gaps_mm:
        lost |= (heights > low - slack) & (heights < high + slack)
    return lost


def _filled_in(hu: np.ndarray, slice_mm: float) -> np.ndarray:
    """Slices that a converter made up, by repeating a neighbour or by interpolation."""
    padded = np.pad(hu, ((1, 1), (0, 0), (0, 0)), constant_values=AIR_HU)
    below, own, above = padded[:-2], hu, padded[2:]
    tissue = np.minimum(np.minimum(below, own), above) > TISSUE_HU
    changes = [(abs(own - guess) * tissue).sum((1, 2)) for guess in (below, (below + above) / 2)]
    is_made_up = np.minimum(*changes) < UNCHANGED_HU / 2 * tissue.sum((1, 2))
    run = np.ones(int(np.ceil(SHORTEST_FILLING_MM / slice_mm)), bool)
    return ndimage.binary_opening(is_made_up, run)


def _rough(hu: np.ndarray, slice_mm: float) -> np.ndarray:
    """Slices on which even the calmer tissue is restless, as it is under streaks."""
    own, sides = (
        hu[:, 1:-1, 1:-1],
        [hu[:, :-2, 1:-1], hu[:, 2:, 1:-1], hu[:, 1:-1, :-2], hu[:, 1:-1, 2:]],
    )
    inner = np.min([own, *sides], 0) > TISSUE_HU
    unrest = _lower_third(abs(own - sum(sides) / 4), inner)
    usual = ndimage.median_filter(unrest, int(ROUGH_AMONG_MM / slice_mm) | 1)
    return unrest > ROUGH * usual


def _lower_third(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    """For each slice, the value that a third of these voxels lie under."""
    chosen = (plane[inside] for plane, inside in zip(values, where, strict=True))
    return np.array([np.partition(v, len(v) // 3)[len(v) // 3] if len(v) else 0 for v in chosen])


def _even_tissue(body: Body) -> np.ndarray:
    """For each slice, the histogram of the soft tissue that is farthest from any edge."""
    grid, hu = body.grid, sitk.GetArrayViewFromImage(body.hu)
    smooth = blur(hu.clip(HU_BINS[0], HU_BINS[-1]), grid, 2.0)
    mean, square = blur(np.stack([smooth, smooth**2]), grid, 2.5)
    unrest, soft = square - mean**2, abs(smooth) < HU_BINS[-1] - 20
    even = soft & (unrest <= _lower_third(unrest, soft)[:, None, None])
    slices = np.arange(len(hu) + 1)
    return np.histogram2d(np.nonzero(even)[0], smooth[even], (slices, HU_BINS))[0]
