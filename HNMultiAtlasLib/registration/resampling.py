"""Brings masks and images from one CT's voxels to another's, through a trilinear warp."""

import numpy as np
import SimpleITK as sitk

from HNMultiAtlasLib.imaging.body import AIR
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import bounds, cropped
from HNMultiAtlasLib.registration.cells import CORNERS
from HNMultiAtlasLib.registration.fields import Sampler
from HNMultiAtlasLib.registration.warp import Warp
from HNMultiAtlasLib.support.workers import in_parallel


class Resampler:
    """The warp's nodes are cubes along the new CT's axes, in any order."""

    def __init__(self, warp: Warp, new: Grid, earlier: Grid) -> None:
        self._new, self._earlier = new, earlier
        # The same nodes in the order of the CT's axes, continued over all of it.
        lattice = Grid((1, 1, 1), warp.grid.spacing, warp.grid.origin, new.direction)
        ends = np.floor(lattice.indices(new.corners())).astype(int)
        self._nodes = lattice.box(ends.min(0), ends.max(0) + 2)
        places = earlier.indices(warp.forward(self._nodes.all_points()))[..., ::-1]
        self._places = np.ascontiguousarray(np.moveaxis(places, -1, 0), np.float32)
        # The earlier voxels that each cell can take a value from.
        cells = np.subtract(self._nodes.shape, 1)
        corners = [self._places[:, *map(slice, corner, corner + cells)] for corner in CORNERS]
        self._start = np.floor(np.minimum.reduce(corners)).astype(np.int32)
        self._stop = np.floor(np.maximum.reduce(corners)).astype(np.int32) + 2

    def image(self, image: sitk.Image, box: Grid) -> sitk.Image:
        """The earlier CT on a box of the new one."""
        everywhere = np.ones(self._start.shape[1:], bool)
        hu = self._sampled(sitk.GetArrayViewFromImage(image), np.zeros(3), box, everywhere)
        return box.image(np.nan_to_num(hu, copy=False, nan=AIR).round().astype(np.int16))

    def mask(self, mask: sitk.Image) -> sitk.Image | None:
        """Cropped; None if nothing of it arrives. Only cells on its surface are interpolated."""
        voxels = np.pad(sitk.GetArrayViewFromImage(mask) != 0, 1)
        first = np.array([span.start - 1 for span in self._earlier.slices(Grid.of(mask))])
        share = self._shares(voxels, first)
        if (tight := bounds(share)) is None:
            return None
        cells = self._nodes.box([s.start for s in tight[::-1]], [s.stop + 1 for s in tight[::-1]])
        box = self._new.box_around(cells.corners(), max(self._new.spacing))
        if box is None:
            return None
        inside = self._sampled(voxels, first, box, (share > 0) & (share < 1)) >= 0.5
        x, y, z = (cells for cells, _ in self._along(box))
        return cropped(inside | (share == 1)[z][:, y][..., x], box)

    def _shares(self, voxels: np.ndarray, first: np.ndarray) -> np.ndarray:
        """For each cell, how much of what it takes values from is in the mask."""
        first, size = first.reshape(3, 1, 1, 1), np.reshape(voxels.shape, (3, 1, 1, 1))
        near = ((self._stop > first) & (self._start < first + size)).all(0)
        ends = np.stack([self._start[:, near], self._stop[:, near]]) - first[:, 0, 0]
        within = ends.clip(0, size[:, 0, 0])
        table = np.pad(voxels, (1, 0)).astype(np.int32)  # of sums from the first voxel on
        for axis in range(3):
            np.cumsum(table, axis, out=table)
        count = sum(
            (-1) ** (3 - corner.sum()) * table[*within[corner, range(3)]] for corner in CORNERS
        )
        share = np.zeros(near.shape, np.float32)
        share[near] = count / (ends[1] - ends[0]).prod(0)
        return share

    def _sampled(
        self, values: np.ndarray, first: np.ndarray, box: Grid, cells: np.ndarray
    ) -> np.ndarray:
        """In these cells, and 0 elsewhere. `first` is the values' place in the earlier CT."""
        sampler, found = Sampler(values.astype(np.float32)), np.zeros(box.shape, np.float32)
        (x_cells, x), (y_cells, y), (z_cells, z) = self._along(box)
        offset = first.astype(np.float32).reshape(3, 1, 1)

        def fill(index: int) -> None:
            plane, cell, shares = found[index], z_cells[index], z[index]
            two = slice(cell, cell + 2)
            nodes = np.tensordot(shares[two], self._places[:, two], (0, 1)) - offset
            wanted = np.flatnonzero(cells[cell][y_cells][:, x_cells])
            plane.ravel()[wanted] = sampler((y @ nodes @ x.T).reshape(3, -1).take(wanted, 1))

        in_parallel(fill, range(len(found)))
        return found

    def _along(self, box: Grid) -> list[tuple[np.ndarray, np.ndarray]]:
        """Along x, y and z: each voxel's cell, and its (voxel, node) shares."""
        found = []
        ends = self._nodes.indices(box.corners()[[0, -1]]).T
        for (first, last), voxels, nodes in zip(ends, box.size, self._nodes.size, strict=True):
            places = np.linspace(first, last, voxels).clip(0, nodes - 1.0001)
            shares = np.maximum(1 - np.abs(np.subtract.outer(places, np.arange(nodes))), 0)
            found.append((places.astype(int), shares.astype(np.float32)))
        return found
