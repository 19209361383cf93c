"""A case in brief: its head and its organs' places in a frame that all cases share."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass

import numpy as np

from HNMultiAtlasLib.imaging.appearance import tone
from HNMultiAtlasLib.imaging.body import Atlas
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import volume_cc
from HNMultiAtlasLib.library.screening.anatomy import shows_anatomy, some_points
from HNMultiAtlasLib.registration.head import fit_head
from HNMultiAtlasLib.registration.template import Template
from HNMultiAtlasLib.registration.warp import apply, as_transform

SKETCH_MM = 4.0
LEAST_CORRELATION, LEAST_OVERLAP = 0.8, 0.4  # of a fit that places the head surely
END_PERCENTILES = (5, 95)
_LEVELS = 254  # of tone; 0 is for what was not scanned


@dataclass(frozen=True)
class Sketch:
    picture: np.ndarray  # uint8, on `sketch_grid`
    ends: Mapping[str, np.ndarray]  # by organ: its low and high (x, y, z) in the frame
    volumes: Mapping[str, float]  # cc, of the organs that the scan holds whole

    @property
    def known(self) -> np.ndarray:
        return self.picture > 0

    @property
    def tones(self) -> np.ndarray:
        return (self.picture.astype(np.float32) - 1) / _LEVELS

    def without(self, organs: Set[str]) -> Sketch:
        ends = {name: value for name, value in self.ends.items() if name not in organs}
        volumes = {name: value for name, value in self.volumes.items() if name not in organs}
        return Sketch(self.picture, ends, volumes)

    @property
    def mirrored(self) -> Sketch:
        return Sketch(self.picture[..., ::-1], {}, {})


def sketch_grid(frame: Template) -> Grid:
    return frame.head_box.with_spacing(SKETCH_MM)


def make_sketch(atlas: Atlas, frame: Template) -> Sketch | None:
    """None if its head cannot be placed."""
    if not shows_anatomy(atlas.body):
        return None
    fit = fit_head(atlas.body, frame)
    if fit.correlation < LEAST_CORRELATION or fit.overlap < LEAST_OVERLAP:
        return None
    body = atlas.body.coarsened(SKETCH_MM)
    hu, scanned = body.sample(sketch_grid(frame), as_transform(fit.matrix))
    picture = (np.rint(tone(hu) * _LEVELS + 1) * scanned).astype(np.uint8)
    ends, volumes, grid = {}, {}, atlas.body.grid
    for name, mask in atlas.masks.items():
        points = some_points(mask)
        ends[name] = np.percentile(apply(np.linalg.inv(fit.matrix), points), END_PERCENTILES, 0)
        slices = grid.indices(points)[:, 2]
        if slices.min() > 0.5 and slices.max() < grid.size[2] - 1.5:
            volumes[name] = volume_cc(mask)
    return Sketch(picture, ends, volumes)
