"""Warnings about this patient, in plain words. Their absence never means a contour is right."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from HNMultiAtlasLib.anatomy.catalogue import Organ
from HNMultiAtlasLib.imaging.filters import regridded
from HNMultiAtlasLib.imaging.findings import Finding
from HNMultiAtlasLib.imaging.masks import TOUCHING
from HNMultiAtlasLib.imaging.scan_faults import ScanFaults
from HNMultiAtlasLib.methods.stack import Fused
from HNMultiAtlasLib.pipeline.expectation import BONE_HU, SOFT_HU, Expectation

OUTSIDE = "Outside the scan"
NOT_FOUND = "Not found: draw it by hand"
CUT = "Cut by the scan"
MISSING_SLICES = "Slices are missing"
SHADING = "Shading, as in cone-beam CT"
STREAKS = "Metal streaks"
MISSING_BONE = "Bone is missing"
MASS = "Tissue that the atlases do not have"
UNUSUAL_DENSITY = "Unusual density"
POOR_ALIGNMENT = "Poor alignment here"
UNUSUAL_VOLUME = "Unusual volume"
ATLASES_END = "Ends where the atlases end"
PIECES = "In separate pieces"
WRONG_SIDE = "Left and right are crossed"
UNEQUAL = "Left and right very unequal"

STREAKED_MM = 4.5
BONE_BEARS_STREAKS = 1.6  # times as strong as a soft organ does
DISTURBED = 0.7  # of the unrest that is warned of: nothing else is judged on such slices
POORLY_ALIGNED = 0.1  # of the contour
FAT_HU, LUNG_HU = -65.0, -500.0
UNUSUAL_HU, UNUSUAL_VOLUMES = 90.0, 2.0
UNEQUAL_HU, UNEQUAL_VOLUMES = 35.0, 1.6
MOST_GO_ON, NEARLY_ALL_GO_ON = 0.6, 0.9  # The second is for the cord, whose length matters less.
SMALL_CC = 2.0  # A smaller organ's density is mostly that of what surrounds it.


@dataclass(frozen=True)
class Drawn:
    """A contour as it is delivered, what the atlases led one to expect, and its scan."""

    organ: Organ
    shape: Fused
    expected: Expectation
    scan: ScanFaults

    @cached_property
    def mask(self) -> np.ndarray:
        return self.shape.mask

    @cached_property
    def inside(self) -> np.ndarray:
        """The mask on the expectation's grid."""
        share = regridded(self.mask, self.shape.grid, self.expected.grid)
        return share >= 0.5 * share.max()

    @cached_property
    def unrest(self) -> np.ndarray:
        """By slice of the expectation's grid. Anatomy can disturb a spot, but not a whole slice."""
        rough = np.broadcast_to(self.scan.rough_slices(self.shape.grid), self.mask.shape)
        is_rough = regridded(rough, self.shape.grid, self.expected.grid)[:, 0, 0] > 0.4
        return self.expected.unrest(self.inside) * is_rough

    @cached_property
    def calm(self) -> np.ndarray:
        return (self.unrest < DISTURBED)[:, None, None]

    @cached_property
    def density(self) -> float:
        calm = self.inside & self.calm
        return float(np.median(self.expected.target[calm if calm.any() else self.inside]))

    @property
    def volume_cc(self) -> float:
        return self.mask.sum() * self.shape.grid.voxel_cc

    @property
    def is_solid(self) -> bool:
        """Whether it is large and even enough to have one density."""
        low, _, high = self.expected.quartiles
        return self.volume_cc > SMALL_CC and SOFT_HU[0] < low and high < SOFT_HU[1]

    @property
    def leftness(self) -> float:
        return self.shape.grid.points(np.argwhere(self.mask).mean(0)[::-1])[0]

    def on_own_grid(self, values: np.ndarray) -> np.ndarray:
        return regridded(values, self.expected.grid, self.shape.grid)


def examine(name: str, drawn: Mapping[str, Drawn]) -> list[Finding]:
    """The gravest first. `drawn` holds the organ and, if it has one in the scan, its partner."""
    own = drawn[name]
    if not own.mask.any():
        grid = own.shape.grid
        is_cut = own.scan.ends(grid).any() or own.scan.near_walls(~own.mask, grid).any()
        return [Finding(OUTSIDE if is_cut else NOT_FOUND)]
    other = drawn.get(own.organ.partner or "") if own.organ.side else None
    other = other if other and other.mask.any() else None
    found = _events(own, other)
    # A fault that is plainly the other side's says nothing about this one.
    if other and not found and _are_unequal(own, other) and not _events(other, own):
        found[UNEQUAL] = own.mask
    if other and (own.leftness > other.leftness) != (own.organ.side == "left"):
        found = {WRONG_SIDE: own.mask, **found}
    return [f for kind, at in found.items() for f in Finding.by_slices(kind, at, own.shape.grid)]


def _events(own: Drawn, other: Drawn | None) -> dict[str, np.ndarray]:
    """By kind, the voxels that it concerns."""
    mask, grid, scan = own.mask, own.shape.grid, own.scan
    ends, coverage = scan.ends(grid), own.on_own_grid(own.expected.coverage)
    cut = ends & (mask | (own.on_own_grid(own.expected.label) > 0.5))
    if own.organ.open_ends:  # It leaves every scan; that matters only above its usual end.
        cut &= coverage > (MOST_GO_ON if own.organ.scored_whole else NEARLY_ALL_GO_ON)
    found = {
        CUT: cut | scan.near_walls(mask, grid),
        MISSING_SLICES: mask & scan.lost_slices(grid),
        SHADING: mask & scan.is_shaded(grid),
    }
    if not found[SHADING].any():  # Densities mean nothing then.
        found |= _surprises(own, other)
    if "inferior" not in own.organ.open_ends and coverage.min() < 0.01:
        found[ATLASES_END] = mask & ndimage.binary_dilation(coverage < 0.01, iterations=2) & ~ends
    if not (ends & mask).any():  # Otherwise they may join beyond the scan.
        found[PIECES] = _lesser_pieces(mask)
    return {kind: voxels for kind, voxels in found.items() if voxels.any()}


def _surprises(own: Drawn, other: Drawn | None) -> dict[str, np.ndarray]:
    expected, inside, is_bone = own.expected, own.inside, own.organ.tissue == "bone"
    run = np.ones(1 + int(STREAKED_MM / expected.grid.spacing[2]))
    streaked = ndimage.binary_opening(own.unrest > (BONE_BEARS_STREAKS if is_bone else 1), run)
    found = {STREAKS: inside & streaked[:, None, None]}
    if _has_unusual_density(own):
        found[UNUSUAL_DENSITY] = inside
    elif not is_bone and own.volume_cc > SMALL_CC and own.density > LUNG_HU:
        other = other if other and not _has_unusual_density(other) else None
        densities = _densities(own, other or own)
        found[MASS] = expected.masses(
            inside, own.calm, densities, other.expected if other else None
        )
        found[MASS] |= own.is_solid & expected.hard_parts(inside & own.calm)
    if is_bone:
        found[MISSING_BONE] = expected.missing_bone()
    unlike = inside & own.calm & expected.unlike()
    found[POOR_ALIGNMENT] = unlike & (unlike.sum() > POORLY_ALIGNED * inside.sum())
    if not own.organ.open_ends:
        usual_cc = expected.label[expected.seen].sum() * expected.grid.voxel_cc
        found[UNUSUAL_VOLUME] = inside & _differ(own.volume_cc, usual_cc, UNUSUAL_VOLUMES)
    return {kind: own.on_own_grid(at) > 0.4 for kind, at in found.items() if at.any()}


def _densities(own: Drawn, other: Drawn) -> tuple[float, float]:
    """The range of the healthy organ's density in this patient.

    A mass may fill most of a gland. Then the other side and the atlases outvote it.
    """
    voted = np.median([own.density, other.density, own.expected.quartiles[1]])
    return min(own.density, float(voted)), max(own.density, float(voted))


def _has_unusual_density(own: Drawn) -> bool:
    low, usual, high = own.expected.quartiles
    if min(own.density, usual) > BONE_HU or max(own.density, usual) < LUNG_HU:
        return False  # Thin bone's density depends on the scanner, and a lung's on the breath.
    is_fat = own.is_solid and own.density < min(FAT_HU, usual - UNEQUAL_HU)
    return is_fat or abs(own.density - usual) > max(UNUSUAL_HU, 1.5 * (high - low))


def _are_unequal(own: Drawn, other: Drawn) -> bool:
    return _differ(own.volume_cc, other.volume_cc, UNEQUAL_VOLUMES) or (
        own.is_solid and other.is_solid and abs(own.density - other.density) > UNEQUAL_HU
    )


def _differ(first: float, second: float, times: float) -> bool:
    return max(first, second) > times * min(first, second)


def _lesser_pieces(mask: np.ndarray) -> np.ndarray:
    pieces, _ = ndimage.label(mask, TOUCHING)
    return mask & (pieces != np.bincount(pieces[mask]).argmax())
