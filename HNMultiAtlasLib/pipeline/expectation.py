"""Where the patient differs from what the aligned atlases show around one organ."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from HNMultiAtlasLib.imaging.appearance import local_contrast, tone
from HNMultiAtlasLib.imaging.filters import blur, regridded, values_at
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.margins import grown
from HNMultiAtlasLib.methods.stack import Stack

FINEST_MM = 2.0  # What is looked for is several times larger.
MOST_ATLASES, MOST_VOXELS = 12, 80_000
SOFT_HU = (-150, 150)
PURE_FAT_HU, BONE_HU, HARD_HU = -120, 170, 400
HARD_SHARE = 0.015  # of the contour

MASS_RADIUS_MM = 6.5  # of a ball that fits into a node, and into no vessel
MASS_CONTRAST_HU = 22.0
MASS_EVENNESS_HU = 35.0  # its range, beyond its contrast
MASS_NOISE_HU = 25.0
MUSCLE_FROM_HU, MASS_IN_FAT_HU = 25.0, 42.0
ONE_SIDED_HU, ONE_SIDED_REACH_MM = 37.0, 9.9  # from the contour to the mass's centre
MISSING_BONE = 0.6  # of the bone nearby
STREAK_HU, STREAK_TIMES_USUAL = 55.0, 2.2
STREAK_AREA_MM2 = 200.0  # of soft tissue, to judge a slice by
USUAL_LIKENESS = 0.7  # for a single atlas, which has no others to be held against
POOR_LIKENESS = 0.33  # of the atlases' own


@dataclass(frozen=True)
class Expectation:
    """What is kept of a stack, which is large. Every map, and every answer, is on `grid`."""

    grid: Grid
    target: np.ndarray  # the patient's HU, with no streak mended
    seen: np.ndarray  # where the patient was scanned
    coverage: np.ndarray  # the share of the atlases that vote
    label: np.ndarray  # Of those, the share that has the organ here,
    soft: np.ndarray  # that has soft tissue,
    bone: np.ndarray  # and that has bone.
    hu: np.ndarray  # their mean
    soft_hu: np.ndarray  # the same with air and bone clipped
    quartiles: np.ndarray  # of their HU inside the organ
    likeness: np.ndarray  # the local correlation of the patient with their mean
    usual_likeness: np.ndarray  # of each of them with the mean of the others

    @staticmethod
    def of(stack: Stack) -> Expectation:
        finest = np.cbrt(np.prod(stack.grid.size) * stack.grid.voxel_cc * 1000 / MOST_VOXELS)
        grid = stack.grid.with_spacing(np.maximum(stack.grid.spacing, max(finest, FINEST_MM)))

        def coarse(array: np.ndarray) -> np.ndarray:
            return regridded(array, stack.grid, grid)

        target, hu = coarse(stack.target), coarse(stack.hu[:MOST_ATLASES])
        voting = coarse(stack.scanned[:MOST_ATLASES]) > 0.99
        count, voters = voting.sum(0, np.float32), stack.scanned.sum(0, np.float32)

        def mean(values: np.ndarray) -> np.ndarray:
            return (values * voting).sum(0, np.float32) / np.maximum(count, 1)

        label = coarse(stack.labels.sum(0) / np.maximum(voters, 1))
        inside = hu[voting & (label >= 0.5 * label.max())]
        tones = np.where(count > 0, mean(tone(hu)), tone(target))
        seen = coarse(stack.target_scanned) > 0.99
        return Expectation(
            grid,
            target,
            seen,
            coarse(voters / len(stack.hu)),
            label,
            mean((hu > SOFT_HU[0]) & (hu < SOFT_HU[1])),
            mean(hu > BONE_HU + 30),
            np.where(count > 0, mean(hu), target),
            np.where(count > 0, mean(hu.clip(*SOFT_HU)), target),
            np.percentile(inside if inside.size else target, (25, 50, 75)),
            *_likenesses(
                np.where(seen, tone(target), tones), np.where(voting, tone(hu), tones), grid
            ),
        )

    def masses(
        self,
        inside: np.ndarray,
        judged: np.ndarray,
        densities: tuple[float, float],
        partner: Expectation | None,
    ) -> np.ndarray:
        """Solid tissue in or against the contour that is unlike both the organ and the atlases.

        `densities` span the healthy organ's in this patient, since glands differ widely.
        """
        grid, ball = self.grid, _ball(self.grid, MASS_RADIUS_MM)
        smooth, nearness = self._smooth, blur(inside, grid, 3.0)
        near = grown(inside, ONE_SIDED_REACH_MM, grid.array_spacing) if partner else nearness > 0.1
        centres = np.nonzero(near & self.seen & judged)
        floor, ceiling = _extremes(smooth, centres, ball)
        low, usual, high = self.quartiles
        # In an organ of many tissues, such as the larynx, only a large difference tells.
        least = max(MASS_CONTRAST_HU, 0.35 * (high - low))
        surprise = smooth - self.soft_hu - (densities[0] - usual) * self.label
        surprise, unevenness = blur(surprise, grid, 3.0)[centres], ceiling - floor
        # In a ball that is even but for noise, the lowest value understates the mass.
        level = np.where(unevenness < MASS_NOISE_HU, (floor + ceiling) / 2, floor)
        denser = np.minimum(level - densities[0], surprise)
        fainter = np.minimum(densities[1] - ceiling, -surprise) * (nearness[centres] > 0.8) / 1.5
        contrast = np.maximum(denser, fainter)
        stands_out = (contrast > least) & (unevenness < MASS_EVENNESS_HU + contrast)
        # As dense as the gland, it shows only by taking the place of fat.
        is_solid = (floor > MUSCLE_FROM_HU) & (unevenness < MASS_EVENNESS_HU + 10)
        is_mass = stands_out | is_solid & (surprise > max(MASS_IN_FAT_HU, least))
        is_mass &= nearness[centres] > 0.1
        if partner:  # With the other side as a second witness, less is enough, and further out.
            excess = self._over_other_side(partner, centres)
            is_mass |= is_solid & ((surprise + excess) / 2 > ONE_SIDED_HU)
        found = np.zeros(grid.shape, bool)
        found[centres] = is_mass & (ceiling < SOFT_HU[1] + 50)
        return ndimage.binary_dilation(found, ball) if found.any() else found

    @cached_property
    def _smooth(self) -> np.ndarray:
        return blur(self.target.clip(SOFT_HU[0] - 50, SOFT_HU[1] + 100), self.grid, 1.0)

    def _over_other_side(self, partner: Expectation, voxels: tuple[np.ndarray, ...]) -> np.ndarray:
        """How much denser these are than their mirror images, where those are fat or flesh."""
        own, other = (
            one.grid.points(ndimage.center_of_mass(one.label)[::-1]) for one in (self, partner)
        )
        mirrored = (self.grid.points(np.column_stack(voxels[::-1])) - own) * (-1, 1, 1) + other
        theirs = values_at(blur(partner._smooth, partner.grid, 3.0), partner.grid, mirrored)
        return (blur(self._smooth, self.grid, 3.0)[voxels] - theirs) * (theirs > PURE_FAT_HU)

    def hard_parts(self, inside: np.ndarray) -> np.ndarray:
        """Bone, clips or a stone in the contour, where the atlases have soft tissue."""
        hard = inside & (self.target > HARD_HU) & (self.soft > 0.8)
        return hard & (hard.sum() > HARD_SHARE * inside.sum())

    def missing_bone(self) -> np.ndarray:
        """Where the atlases' organ is bone through and the patient has next to none."""
        expected = self.bone * ((self.bone > 0.4) & (self.label > 0.4) & self.seen)
        missing = expected * ~ndimage.binary_dilation(self.target > BONE_HU, _ball(self.grid, 3.1))
        lost, whole = blur(np.stack([missing, expected]), self.grid, 6.0)
        return (missing > 0) & (lost > MISSING_BONE * (whole + 0.02))

    def unrest(self, inside: np.ndarray) -> np.ndarray:
        """By slice, how disturbed the soft tissue around the organ is. Streaks give 1 or more.

        Most patients have fillings, and many scans clip them, so the metal itself tells nothing.
        """
        grid = self.grid
        soft = (blur(self.soft, grid, (0, 2, 2)) > 0.9) & (blur(inside, grid, (1, 8, 8)) > 0.03)
        soft &= self.seen
        areas = soft.sum((1, 2)) * grid.spacing[0] * grid.spacing[1]
        judged, unrest = np.flatnonzero(areas > STREAK_AREA_MM2), np.zeros(len(soft))
        if not judged.size:
            return unrest
        surprise = self.target - self.hu
        surprise -= np.median(surprise[soft])
        unrest[judged] = [np.median(abs(surprise[k][soft[k]])) for k in judged]
        usual = min(np.percentile(unrest[judged], 25), 40)
        return unrest / max(STREAK_HU, STREAK_TIMES_USUAL * usual)

    def unlike(self) -> np.ndarray:
        """Where the atlases look like one another, and not like the patient."""
        is_judged = (self.usual_likeness > 0.4) & (self.coverage > 0.6)
        return is_judged & (self.likeness < POOR_LIKENESS * self.usual_likeness)


def _likenesses(target: np.ndarray, atlases: np.ndarray, grid: Grid) -> list[np.ndarray]:
    def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Pooled over the leading axis."""
        products = [(a * b).mean(0) for a, b in ((first, second), (first, first), (second, second))]
        shared, own, other = blur(np.stack(products), grid, 8.0)
        return shared / np.sqrt(own * other + 1e-4)

    def contrast(tones: np.ndarray) -> np.ndarray:
        return local_contrast(tones, grid, 6.0, 0.05)

    total, count, some = atlases.sum(0), len(atlases), atlases[::3]
    likeness = correlation(contrast(target[None]), contrast(total[None] / count))
    if count == 1:
        return [likeness, USUAL_LIKENESS * correlation(*[contrast(atlases)] * 2)]
    return [likeness, correlation(contrast(some), contrast((total - some) / (count - 1)))]


def _ball(grid: Grid, radius_mm: float) -> np.ndarray:
    steps = [np.arange(-int(radius_mm / mm), int(radius_mm / mm) + 1) * mm for mm in grid.spacing]
    return np.linalg.norm(np.meshgrid(*steps[::-1], indexing="ij"), axis=0) <= radius_mm


def _extremes(
    values: np.ndarray, centres: tuple[np.ndarray, ...], ball: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest value in the ball around each centre."""
    padded = np.pad(values, [(n // 2, n // 2) for n in ball.shape], mode="edge")
    first = np.ravel_multi_index(centres, padded.shape)
    floor, ceiling = values[centres], values[centres]
    for offset in np.ravel_multi_index(np.nonzero(ball), padded.shape):
        near = padded.take(first + offset)
        floor, ceiling = np.minimum(floor, near), np.maximum(ceiling, near)
    return floor, ceiling
