"""The default method's votes: each atlas counts by how well it matches the patient nearby."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from HNMultiAtlasLib.imaging.appearance import tone
from HNMultiAtlasLib.imaging.filters import blur
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.methods.stack import Stack

QUORUM = 0.1  # Where fewer of the atlases than this have a scan, the vote fades out.
NOISE = 1e-4  # squared tones
# The best atlases also vote from a step to either side along each axis, if its voxels are fine.
SEARCHING_ATLASES = 12
SEARCH_MM, LONGEST_STEP_MM = 2.2, 3.5
PATCH_MM = 2.0

# Streaks
SOFT_TISSUE_HU = (-150, 150)
FEWEST_VOXELS = 20
TIMES_USUAL = 2.0
LEAST_HU = 50.0


def total(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The weighted sum over atlases, with no temporary the size of the stack."""
    return np.einsum("nzyx,nzyx->zyx", weights, values)


class Votes:
    """Maps on the stack's grid, each computed once for the fusion and its features."""

    def __init__(self, stack: Stack) -> None:
        stack = self.stack = without_streaks(stack)
        self.target = tone(stack.target)
        self.tones = tone(stack.hu)
        self.voting = stack.scanned.astype(np.float32)
        self.count = self.voting.sum(0)
        self._quorum = np.minimum(self.count / (QUORUM * len(self.tones)), 1)
        self.errors = np.square(self.tones - self.target)

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        weight = np.maximum(total(weights, self.voting), 1e-20)
        return self._quorum * total(weights, self.stack.labels) / weight

    def by_likeness(self, reach_mm: float) -> np.ndarray:
        weights = blur(self.errors, self.stack.grid, reach_mm) if reach_mm else self.errors.copy()
        weights += NOISE if reach_mm else 10 * NOISE
        np.reciprocal(weights, out=weights)
        return self.weighted(np.square(weights, out=weights) if reach_mm else weights)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return total(self.voting, values) / np.maximum(self.count, 1)

    @cached_property
    def plain(self) -> np.ndarray:
        return self.weighted(self.voting)

    @cached_property
    def local(self) -> np.ndarray:
        """Each atlas, at each step of the search, counts by the inverse cube of its local error."""
        grid, labels = self.stack.grid, self.stack.labels
        patch_mm = max(PATCH_MM, 0.65 * grid.spacing[0])
        target, steps = _detail(self.target, grid), _search_steps(grid)
        votes, weights = np.zeros((2, *grid.shape), np.float32)
        for row, tones in enumerate(self.tones):
            layers = np.stack([_detail(tones, grid), labels[row], self.voting[row]])
            for step in steps if row < SEARCHING_ATLASES else steps[:1]:
                detail, label, voting = _shifted(layers, step)
                likeness = NOISE / (blur(np.square(detail - target), grid, patch_mm) + NOISE)
                weight = likeness * likeness * likeness * voting
                votes += weight * label
                weights += weight
        return self._quorum * votes / np.maximum(weights, 1e-30)

    @cached_property
    def expected(self) -> np.ndarray:
        """The tones that the atlases lead one to expect."""
        return np.where(self.count > 0, self.mean(self.tones), self.target)

    @cached_property
    def core(self) -> np.ndarray:
        """Where the organ most surely is. Never empty."""
        return self.local >= 0.6 * self.local.max()


def _detail(tones: np.ndarray, grid: Grid) -> np.ndarray:
    """Less noise and most of the local mean, which differs between patients with the same shape."""
    return blur(tones, grid, (0, 0.7, 0.7)) - 0.8 * blur(tones, grid, 4.0)


def _search_steps(grid: Grid) -> list[tuple[int, int]]:
    """(axis, voxels), beginning with no step."""
    return [(0, 0)] + [
        (axis, sign * max(round(SEARCH_MM / mm), 1))
        for axis, mm in enumerate(grid.array_spacing)
        for sign in (1, -1)
        if mm <= LONGEST_STEP_MM
    ]


def _shifted(layers: np.ndarray, step: tuple[int, int]) -> np.ndarray:
    """The faces are repeated."""
    axis, voxels = step
    if not voxels:
        return layers
    shifted = np.roll(layers, voxels, axis + 1)
    face = (slice(None),) * (axis + 1) + (np.s_[:voxels] if voxels > 0 else np.s_[voxels:],)
    shifted[face] = layers[face]
    return shifted


def without_streaks(stack: Stack) -> Stack:
    """Disturbed soft tissue becomes what the atlases and the neighbouring slices suggest.

    Dental metal throws streaks across a few slices, which the correction would take for edges.
    """
    if not stack.metal_slices:
        return stack
    count = stack.scanned.sum(0, np.float32)
    expected = stack.hu.sum(0, where=stack.scanned) / np.maximum(count, 1)
    soft = (expected > SOFT_TISSUE_HU[0]) & (expected < SOFT_TISSUE_HU[1]) & (count > 0)
    surprise = np.where(soft, stack.target - expected, 0)
    judged = np.flatnonzero(soft.sum((1, 2)) >= FEWEST_VOXELS)
    if len(judged) < 5:
        return stack
    unrest = np.array([np.median(abs(surprise[k][soft[k]])) for k in judged])
    is_disturbed = unrest > max(TIMES_USUAL * np.median(unrest), LEAST_HU)
    # Streaks reach a slice beyond the metal. Elsewhere, what differs from the atlases is anatomy.
    is_disturbed &= np.isin(judged, np.add.outer(stack.metal_slices, (-1, 0, 1)))
    disturbed, calm = judged[is_disturbed], judged[~is_disturbed]
    if not disturbed.size:
        return stack
    shares = [np.interp(disturbed, calm, one) for one in np.eye(len(calm))]
    mended = expected[disturbed] + np.tensordot(
        shares, surprise[calm].clip(*SOFT_TISSUE_HU), (0, 0)
    )
    target = stack.target.copy()
    target[disturbed] = np.where(soft[disturbed], mended, target[disturbed])
    return replace(stack, target=target)
