"""Alignment by named points: the start of `orbes`, and the rescue of any method."""

import re
from collections.abc import Mapping

import numpy as np
import SimpleITK as sitk

from HNMultiAtlasLib.anatomy.catalogue import organ_of
from HNMultiAtlasLib.imaging.body import Atlas, Landmarks
from HNMultiAtlasLib.imaging.masks import voxel_points
from HNMultiAtlasLib.support.errors import InputError

MIN_POINTS = 3
MIN_WIDTH_MM = 5.0  # points nearer than this to one line leave the turn about it open
MAX_MISFIT_MM = 20.0
MAX_TURN_DEGREES = 75.0
MAX_SCALE = 1.6
# Along a direction in which the points spread less than this, they say little about stretch.
STRETCH_PRIOR_MM = 20.0

_TIP_DEPTH_MM = 3.0


def label_landmarks(masks: Mapping[str, sitk.Image]) -> Landmarks:
    """The points that labels define.

    These are each compact organ's centre, under the organ's name, and three of PDDCA's landmarks:
    the tip of the chin (`chin`) and the tops of the condyles (`mand_l`, `mand_r`).
    """
    found = {}
    for name, mask in masks.items():
        points, kind = voxel_points(mask), organ_of(name).landmarks
        if len(points) and kind == "centre":
            found[name] = points.mean(0)
        elif len(points) and kind == "jaw":
            middle = points[:, 0].mean()
            found["chin"] = _tip(points, (0, -1, -1))
            found["mand_l"] = _tip(points[points[:, 0] >= middle], (0, 0.7, 1))
            found["mand_r"] = _tip(points[points[:, 0] <= middle], (0, 0.7, 1))
    return {name: (float(x), float(y), float(z)) for name, (x, y, z) in found.items()}


def atlas_landmarks(atlas: Atlas) -> Landmarks:
    """The atlas's own landmarks, and where it has none of a name, what its labels define."""
    return {**_keyed(label_landmarks(atlas.masks)), **_keyed(atlas.landmarks)}


def fit_landmarks(fixed: Landmarks, moving: Landmarks) -> sitk.AffineTransform:
    """The affine that takes the points of `fixed` to those of the same name in `moving`.

    Least squares, drawn towards the best turn and uniform scale, so that three points, or points
    in one plane, are enough. Points that no pose of a head explains are refused.
    """
    names = sorted(_keyed(fixed).keys() & _keyed(moving).keys())
    if len(names) < MIN_POINTS:
        known = [", ".join(sorted(points)) or "none" for points in (fixed, moving)]
        raise InputError(
            f"Fewer than three landmark names are shared ({known[0]}; against {known[1]}): "
            "name at least three points as the library does."
        )
    source, target = (np.array([_keyed(points)[n] for n in names]) for points in (fixed, moving))
    source_centre, target_centre = source.mean(0), target.mean(0)
    source, target = source - source_centre, target - target_centre
    similarity = _similarity(source, target)
    prior = STRETCH_PRIOR_MM**2 * len(names)
    spread = source.T @ source + prior * np.eye(3)
    matrix = (target.T @ source + prior * similarity) @ np.linalg.inv(spread)
    shift = target_centre - source_centre
    return sitk.AffineTransform(matrix.ravel().tolist(), shift.tolist(), source_centre.tolist())


def _similarity(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    from scipy.spatial.transform import Rotation  # slow to import, and most runs use no landmarks

    widths = [np.linalg.svd(points, compute_uv=False)[1] for points in (source, target)]
    if min(widths) / np.sqrt(len(source)) < MIN_WIDTH_MM:
        raise InputError("The landmarks lie on one line: add one away from it, such as the chin.")
    turn = Rotation.align_vectors(target, source)[0]
    scale = np.linalg.norm(target) / np.linalg.norm(source)
    matrix = scale * turn.as_matrix()
    misfit = np.sqrt(((source @ matrix.T - target) ** 2).sum(1).mean())
    if (
        misfit > MAX_MISFIT_MM
        or np.degrees(turn.magnitude()) > MAX_TURN_DEGREES
        or not 1 / MAX_SCALE < scale < MAX_SCALE
    ):
        raise InputError(
            "The landmarks do not fit the library's anatomy: check each point's name and place, "
            "and that left and right are the patient's."
        )
    return matrix


def _tip(points: np.ndarray, direction: tuple[float, float, float]) -> np.ndarray:
    height = points @ direction / np.linalg.norm(direction)
    return points[height >= height.max() - _TIP_DEPTH_MM].mean(0)


def _keyed(landmarks: Landmarks) -> Landmarks:
    """Names match whatever their case and separators."""
    return {re.sub(r"[\s_-]+", "_", name.strip().casefold()): p for name, p in landmarks.items()}
