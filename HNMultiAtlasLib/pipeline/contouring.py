"""From aligned atlases to flagged contours, on boxes of the body's grid."""

from dataclasses import replace

import numpy as np

from HNMultiAtlasLib.anatomy.catalogue import Organ
from HNMultiAtlasLib.anatomy.names import match_name
from HNMultiAtlasLib.imaging.body import Body
from HNMultiAtlasLib.imaging.filters import regridded
from HNMultiAtlasLib.imaging.findings import Finding
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.scan_faults import ScanFaults, within_view
from HNMultiAtlasLib.methods.atlases import AtlasSet
from HNMultiAtlasLib.methods.method import Alignment
from HNMultiAtlasLib.methods.stack import Fused, Stack
from HNMultiAtlasLib.pipeline import flags
from HNMultiAtlasLib.pipeline.expectation import Expectation
from HNMultiAtlasLib.pipeline.result import OrganResult
from HNMultiAtlasLib.pipeline.settings import Settings
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.progress import SILENT, Progress
from HNMultiAtlasLib.support.workers import in_parallel

VOTES_KEPT, VOTED_VOXELS_KEPT = 24, 6_000_000


def chosen_organs(atlases: AtlasSet, settings: Settings) -> list[str]:
    """The library's names for the organs asked for, however these were spelt."""
    asked = {
        name: name if name in atlases.organs else match_name(name).organ
        for name in settings.organs or atlases.organs
    }
    unknown = [name for name, organ in asked.items() if organ not in atlases.organs]
    if unknown:
        raise InputError(
            f"The library has no {', '.join(unknown)}: choose from {', '.join(atlases.organs)}."
        )
    return [name for name in atlases.organs if name in asked.values()]


def needed_organs(atlases: AtlasSet, settings: Settings) -> list[str]:
    """Those asked for, and all that bear on them, so that none depends on what else was asked."""
    method = settings.recipe.fuser.load(atlases, settings.recipe)
    examined = _with_partners(atlases, chosen_organs(atlases, settings))
    needed = {*examined, *(other for name in examined for other in method.neighbours(name))}
    return [name for name in atlases.organs if name in needed]


def _with_partners(atlases: AtlasSet, names: list[str]) -> list[str]:
    return [name for name, organ in atlases.organs.items() if {name, organ.partner} & set(names)]


def align(
    body: Body, atlases: AtlasSet, settings: Settings, progress: Progress = SILENT
) -> Alignment:
    method = settings.recipe.aligner.load(atlases, settings.recipe)
    organs = needed_organs(atlases, settings)
    return method.align(within_view(body), organs, settings.landmarks, progress)


def contour(
    body: Body,
    alignment: Alignment,
    atlases: AtlasSet,
    settings: Settings,
    progress: Progress = SILENT,
) -> dict[str, OrganResult]:
    method = settings.recipe.fuser.load(atlases, settings.recipe)
    fused: dict[str, Fused] = {}
    expected: dict[str, Expectation] = {}
    votes: dict[str, np.ndarray] = {}

    def fuse(name: str) -> None:
        if stack := alignment.stack(name):
            own = fused[name] = _on_body(method.fuse(stack), body)
            expected[name] = Expectation.of(stack)
            votes[name] = _best_votes(stack, own.grid)

    in_parallel(
        fuse, needed_organs(atlases, settings), progress.part(0, 0.9), "Contouring the organs"
    )
    names = chosen_organs(atlases, settings)
    examined = [name for name in _with_partners(atlases, names) if name in fused]
    cleaned = dict(
        zip(examined, in_parallel(lambda n: method.clean_up(n, fused), examined), strict=True)
    )
    scan = ScanFaults(body)
    drawn = {n: flags.Drawn(atlases.organs[n], cleaned[n][0], expected[n], scan) for n in cleaned}

    def result(name: str) -> OrganResult:
        organ = atlases.organs[name]
        if name not in cleaned:
            return _outside(organ, body.grid)
        shape, changes = cleaned[name]
        findings = (*flags.examine(name, drawn), *changes)
        return OrganResult(
            organ,
            shape.grid.image(shape.mask),
            shape.grid.image(shape.probability),
            shape.threshold,
            votes[name],
            None if findings else shape.expected_dice,
            findings,
        )

    results = in_parallel(result, names, progress.part(0.9, 1), "Checking the contours")
    return dict(zip(names, results, strict=True))


def _on_body(fused: Fused, body: Body) -> Fused:
    """A large organ is fused on averaged voxels."""
    if fused.grid.spacing == body.grid.spacing:
        return fused
    box = body.grid.box_around(fused.grid.corners())
    assert box is not None
    return replace(fused, grid=box, probability=regridded(fused.probability, fused.grid, box))


def _best_votes(stack: Stack, grid: Grid) -> np.ndarray:
    """An atlas that abstains goes with the others."""
    count = np.clip(VOTED_VOXELS_KEPT // np.prod(grid.size), 2, VOTES_KEPT)
    labels, voting = stack.labels[:count], stack.scanned[:count]
    labels = np.where(voting, labels, labels.sum(0) / np.maximum(voting.sum(0, np.float32), 1))
    labels = labels if grid == stack.grid else regridded(labels, stack.grid, grid)
    return (labels * 255 + 0.5).astype(np.uint8)


def _outside(organ: Organ, grid: Grid) -> OrganResult:
    box, nothing = grid.box((0, 0, 0), (1, 1, 1)), np.zeros((1, 1, 1), np.float32)
    votes = np.zeros((0, 1, 1, 1), np.uint8)
    mask, probability = box.image(nothing > 0), box.image(nothing)
    return OrganResult(organ, mask, probability, 0.5, votes, findings=(Finding(flags.OUTSIDE),))
