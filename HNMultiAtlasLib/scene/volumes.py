"""Hands a volume node to the engine, with its voxels where they truly lie.

Slicer loads evenly spaced, tilted slices as a sheared volume, and uneven ones under a grid
transform that moves each slice to its place. Either is worked on as a straightened copy: the one
has slanted voxels, and the Segment Editor cannot paint under the other.
"""

from __future__ import annotations

import sys
import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer

from HNMultiAtlasLib.formats.scan import PHANTOM_KEY
from HNMultiAtlasLib.formats.slices import POSITION_TOLERANCE_MM, Slices
from HNMultiAtlasLib.imaging.body import Landmarks
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.scene.geometry import (
    RAS_TO_LPS,
    Node,
    ijk_to_ras,
    moved_points,
    volume_grid,
    voxels_of,
)
from HNMultiAtlasLib.scene.hierarchy import put_beside
from HNMultiAtlasLib.scene.job import Steps, in_thread
from HNMultiAtlasLib.support.errors import InputError


@dataclass(frozen=True)
class Placement:
    volume: Node
    grid: Grid
    parent: Node | None  # the transform that `grid` is under
    slices: Slices | None = None  # only if the volume must be straightened
    order: tuple[int, ...] = ()  # the volume's index of each of `slices`

    @staticmethod
    def of(volume: Node) -> Placement:
        grid, parent = volume_grid(volume), volume.GetParentTransformNode()
        warp = None if parent is None or parent.IsLinear() else parent
        planes = _rigid_planes(grid, warp) if warp or _is_sheared(grid) else None
        if planes is None:
            return Placement(volume, grid, parent)
        parent = warp.GetParentTransformNode() if warp else parent
        origins, orientation = planes
        order = np.argsort(origins @ np.cross(*orientation))
        columns, rows, _ = grid.size
        slices = Slices(
            (columns, rows), (grid.spacing[0], grid.spacing[1]), orientation, origins[order]
        )
        # Slicer adds its transform from 0.001 mm up, far below what scanners round positions to.
        if slices.is_regular and slices.grid.matches(grid, POSITION_TOLERANCE_MM):
            return Placement(volume, grid, parent)
        return Placement(volume, slices.grid, parent, slices, tuple(order))

    def is_parted_from(self, node: Node) -> bool:
        """Whether the node lies under another transform than the CT's grid."""
        return node.GetParentTransformNode() is not self.parent

    def voxels(self) -> Steps[np.ndarray]:
        """The CT on `grid`."""
        own, slices = voxels_of(self.volume.GetImageData()), self.slices
        if slices is None:
            return own

        stop = threading.Event()

        def pixels(index: int) -> np.ndarray:
            if stop.is_set():
                raise CancelledError
            return own[self.order[index]].round().astype(np.int16)

        return (yield from in_thread(lambda: sitk.GetArrayFromImage(slices.volume(pixels)), stop))


def _is_sheared(grid: Grid) -> bool:
    row, column, across = grid.axes.T
    drift = [across @ axis / np.linalg.norm(axis) * grid.size[2] for axis in (row, column)]
    return bool(np.abs(drift).max() > POSITION_TOLERANCE_MM)


def _rigid_planes(grid: Grid, transform: Node | None) -> tuple[np.ndarray, np.ndarray] | None:
    """Each slice's origin and their shared axes, if the transform moves whole, parallel slices."""
    if min(grid.size) < 2:
        return None
    in_plane = np.array([(0, 0), (1, 0), (0, 1), (1, 1), (0.5, 0.5)]) * np.subtract(
        grid.size[:2], 1
    )
    points = grid.points([(*ij, k) for k in range(grid.size[2]) for ij in in_plane])
    parent = transform and transform.GetParentTransformNode()
    moved = moved_points(points, transform, parent).reshape(-1, 5, 3)
    axes = moved[0, 1:3] - moved[0, 0]
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    if_rigid = moved[:, :1] + (in_plane * grid.spacing[:2]) @ axes
    if abs(axes[0] @ axes[1]) > 1e-3 or np.abs(moved - if_rigid).max() > POSITION_TOLERANCE_MM:
        return None
    return moved[:, 0], axes


_BYTES_PER_STEP = 16_000_000
# Not Slicer's own attribute, whose readers expect one UID for each slice.
_STRAIGHTENED_FROM = "HNMultiAtlas.instanceUIDs"
_NRRD_TYPES = {"float32": "float", "float64": "double"}


def check_volume(volume: Node) -> None:
    image = volume.GetImageData()
    if image is None or not image.GetNumberOfPoints() or image.GetNumberOfScalarComponents() != 1:
        raise InputError(f"'{volume.GetName()}' holds no CT: choose a head-and-neck CT.")


def write_volume(volume: Node, path: Path) -> Steps[np.ndarray]:
    """As raw NRRD on the grid of its Placement, a few slices a step. Returns the voxels."""
    check_volume(volume)
    placement = Placement.of(volume)
    grid, voxels = placement.grid, (yield from placement.voxels())
    vectors = ["({},{},{})".format(*row) for row in [*grid.axes.T.tolist(), grid.origin]]
    header = [
        "NRRD0004",
        f"type: {_NRRD_TYPES.get(voxels.dtype.name, voxels.dtype.name)}",
        "dimension: 3",
        "space: left-posterior-superior",
        "sizes: {} {} {}".format(*grid.size),
        "space directions: {} {} {}".format(*vectors[:3]),
        f"space origin: {vectors[3]}",
        f"endian: {sys.byteorder}",
        "encoding: raw",
        *[f"{PHANTOM_KEY}:=1"] * is_phantom(volume),
    ]
    with path.open("wb") as file:
        file.write(("\n".join(header) + "\n\n").encode())
        for slab in np.array_split(voxels, -(-voxels.nbytes // _BYTES_PER_STEP)):
            file.write(slab.data)
            yield None
    return voxels


def add_straightened(placement: Placement, voxels: np.ndarray) -> Node:
    original = placement.volume
    name = slicer.mrmlScene.GenerateUniqueName(f"{original.GetName()} straightened")
    volume = slicer.util.addVolumeFromArray(voxels, ijk_to_ras(placement.grid), name)
    volume.SetAndObserveTransformNodeID(placement.parent.GetID() if placement.parent else None)
    volume.SetAttribute(_STRAIGHTENED_FROM, " ".join(instance_uids(original)))
    volume.SetAttribute(PHANTOM_KEY, original.GetAttribute(PHANTOM_KEY))
    if shown := original.GetDisplayNode():
        volume.GetDisplayNode().SetAutoWindowLevel(shown.GetAutoWindowLevel())
        volume.GetDisplayNode().SetWindowLevel(shown.GetWindow(), shown.GetLevel())
    put_beside(volume, original)
    return volume


def instance_uids(volume: Node) -> list[str]:
    """The DICOM images that the volume came from, if it came through Slicer's database."""
    uids = volume.GetAttribute("DICOM.instanceUIDs") or volume.GetAttribute(_STRAIGHTENED_FROM)
    return (uids or "").split()


def landmarks_in(points: Node, volume: Node) -> Landmarks:
    """The placed points of a markups node, where they lie in the image that the engine gets."""
    found, parent = {}, Placement.of(volume).parent
    for index in range(points.GetNumberOfControlPoints()):
        if points.GetNthControlPointPositionStatus(index) == points.PositionDefined:
            label = points.GetNthControlPointLabel(index)
            if label in found:
                raise InputError(f"Two landmarks are named '{label}': rename or delete one.")
            world = np.array([points.GetNthControlPointPositionWorld(index)]) * RAS_TO_LPS
            found[label] = tuple(moved_points(world, None, parent)[0].tolist())
    if not found:
        raise InputError(f"'{points.GetName()}' has no points: place some, or align automatically.")
    return found


def is_phantom(volume: Node) -> bool:
    return volume.GetAttribute(PHANTOM_KEY) == "1"
