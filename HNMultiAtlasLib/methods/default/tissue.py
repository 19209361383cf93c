"""What the patient's own CT shows of an organ, where atlases and networks are too coarse for it."""

import numpy as np
from scipy import ndimage

from HNMultiAtlasLib.imaging.body import AIR
from HNMultiAtlasLib.methods.default.cleanup import IN_PLANE, add, remove
from HNMultiAtlasLib.methods.default.votes import Votes
from HNMultiAtlasLib.methods.stack import Fused

LEAST_BONE_HU = 150
ENAMEL_HU = 2100  # denser than any bone
CROWN_MM = 9.0  # how far below the top of the jaw a crown can lie
GAS_HU = -400
WALL_MM = 3.0
# A library of so many patients shows where its clinic stops drawing an open organ.
PATIENTS_TO_SHOW_AN_END, STILL_DRAWN = 8, 0.35


def trim_to_bone(shape: Fused, hu: np.ndarray, library_pixel_mm: float) -> None:
    """Labels on coarse voxels take in a rim of soft tissue, which a finer scan shows as such."""
    depth = int(library_pixel_mm / 2 / max(shape.grid.spacing[:2]))
    if depth:
        # A blurred edge lies at half its height. Peeling from outside leaves the marrow.
        edge_hu = ndimage.maximum_filter(hu, (1, 2 * depth + 1, 2 * depth + 1)) / 2
        is_soft = hu < edge_hu.clip(LEAST_BONE_HU, 3 * LEAST_BONE_HU)
        kept = ndimage.binary_erosion(shape.mask, IN_PLANE[1:2], depth, mask=is_soft)
        remove(shape, shape.mask & ~kept)


def leave_out_crowns(shape: Fused, hu: np.ndarray) -> None:
    """Enamel and what it encloses, on top of the jaw. A plate further down stays."""
    mask = shape.mask
    below_top = np.cumsum(mask[::-1], 0)[::-1] * shape.grid.spacing[2]
    crowns = mask & (hu >= ENAMEL_HU) & (below_top <= CROWN_MM)
    if crowns.any():
        crowns = ndimage.binary_fill_holes(_grown(crowns, shape, 2.0), IN_PLANE)
        remove(shape, mask & np.logical_or.accumulate(crowns, 0))


def take_in_lumen(shape: Fused, votes: Votes) -> None:
    """Gas where the atlases have the organ, and no airway or lung, is its lumen."""
    stack = votes.stack
    gas = stack.target < GAS_HU
    pockets, _ = ndimage.label(gas, IN_PLANE)
    sizes = np.bincount(pockets.ravel())
    in_organ, usually_gas = (
        np.bincount(pockets.ravel(), share.ravel()) / np.maximum(sizes, 1)
        for share in (votes.plain, votes.mean((stack.hu < GAS_HU) * (1 - stack.labels)))
    )
    is_lumen = (in_organ > 0.1) & (usually_gas < 0.5)
    for rim in pockets[:, [0, -1]], pockets[:, :, [0, -1]], 0:
        is_lumen[rim] = False
    lumen = is_lumen[pockets]
    add(shape, lumen | _grown(lumen, shape, WALL_MM) & ~gas & (stack.target < LEAST_BONE_HU))


def stop_where_most_stop(shape: Fused, votes: Votes, patients: int) -> None:
    """An atlas that abstains where its scan goes on has stopped drawing."""
    stack = votes.stack
    if patients >= PATIENTS_TO_SHOW_AN_END:
        near = shape.probability > 0.1
        stopped = np.count_nonzero(~stack.scanned & (stack.hu > AIR + 10), 0)
        drawn, scanned = (
            (count * near).sum((1, 2)) for count in (votes.count, votes.count + stopped)
        )
        shape.probability[drawn < STILL_DRAWN * scanned] = 0


def _grown(voxels: np.ndarray, shape: Fused, by_mm: float) -> np.ndarray:
    steps = int(by_mm / shape.grid.spacing[0])
    return ndimage.binary_dilation(voxels, IN_PLANE[1:2], steps) if steps else voxels
