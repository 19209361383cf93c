"""The default method, as the pipeline calls it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from HNMultiAtlasLib.imaging.body import Body, Landmarks
from HNMultiAtlasLib.imaging.findings import Finding
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.methods.atlases import AtlasSet
from HNMultiAtlasLib.methods.default import cleanup, tissue
from HNMultiAtlasLib.methods.default.alignment import TemplateAlignment
from HNMultiAtlasLib.methods.default.blocks import BOX_MARGIN_MM
from HNMultiAtlasLib.methods.default.learning import fuse_learned
from HNMultiAtlasLib.methods.default.training import is_flipped, subject
from HNMultiAtlasLib.methods.default.votes import Votes
from HNMultiAtlasLib.methods.derived import Model
from HNMultiAtlasLib.methods.method import Alignment, Recipe
from HNMultiAtlasLib.methods.stack import Fused, Stack
from HNMultiAtlasLib.registration.demons import align_whole
from HNMultiAtlasLib.registration.head import find_head, fit_head
from HNMultiAtlasLib.registration.landmarks import fit_landmarks
from HNMultiAtlasLib.registration.warp import as_matrix
from HNMultiAtlasLib.support.progress import Progress


class DefaultMethod:
    def __init__(self, atlases: AtlasSet, recipe: Recipe) -> None:
        self.atlases, self.recipe, self.model = atlases, recipe, Model(atlases.derived)

    def align(
        self, body: Body, organs: Sequence[str], landmarks: Landmarks, progress: Progress
    ) -> Alignment:
        template = self.model.template
        progress(0, "Finding the head")
        if landmarks:
            head = fit_head(body, template, as_matrix(fit_landmarks(template.landmarks, landmarks)))
        else:
            head = find_head(body, template)
        progress(0.4, "Aligning the atlases")
        whole = align_whole(body, template, head.matrix)
        return TemplateAlignment(body, self.atlases, self.model, whole)

    def fuse(self, stack: Stack) -> Fused:
        organ = self.atlases.organs[stack.organ]
        learned = self.model.learned(subject(organ))
        votes = Votes(stack)
        fused = fuse_learned(votes, learned, is_flipped(organ))
        if organ.tissue == "bone" and "spacing" in learned:
            tissue.trim_to_bone(fused, stack.target, learned["spacing"][0])
        if organ.landmarks == "jaw":
            tissue.leave_out_crowns(fused, stack.target)
        if organ.tissue == "hollow":
            tissue.take_in_lumen(fused, votes)
        if "inferior" in organ.open_ends and organ.scored_whole:
            patients = {one.patient for one in self.atlases.atlases if organ.name in one.organs}
            tissue.stop_where_most_stop(fused, votes, len(patients))
        # A score on much coarser voxels says nothing about this scan.
        is_scored = "dice" in learned and learned["spacing"][0] < 2 * stack.grid.spacing[0]
        return replace(
            fused,
            expected_dice=round(float(learned["dice"]), 3) if is_scored else None,
            flat_ends=tuple(map(bool, learned.get("flat_ends", fused.flat_ends))),
        )

    def neighbours(self, organ: str) -> Sequence[str]:
        """Those that it may touch, and that it continues or the atlases draw apart from it."""
        organs, boxes = self.atlases.organs, self.model.template.boxes
        together = {
            n for atlas in self.atlases.atlases if organ in atlas.organs for n in atlas.organs
        }
        return [
            name
            for name in organs
            if name != organ
            and {organ, name} <= boxes.keys()
            and frozenset((organ, name)) not in self.model.overlapping
            and (name in together or self._joined(organ, name))
            and _may_touch(boxes[organ], boxes[name])
        ]

    def clean_up(self, organ: str, fused: Mapping[str, Fused]) -> tuple[Fused, list[Finding]]:
        organs, shape = self.atlases.organs, cleanup.copied(fused[organ])
        for name in filter(fused.__contains__, self.neighbours(organ)):
            if joined := self._joined(organ, name):
                pair = {organ: shape, name: cleanup.copied(fused[name])}
                cleanup.join(*(pair[one] for one in joined))
            elif organs[organ].part_of != name:
                cleanup.give_way(shape, fused[name], always=organs[name].part_of == organ)
        findings = cleanup.tidy(shape, organs[organ])
        return shape, findings + cleanup.changes(fused[organ], shape)

    def _joined(self, *pair: str) -> tuple[str, ...]:
        """The upper and the lower, if one continues the other."""
        orders = (pair, pair[::-1])
        return next((p for p in orders if self.atlases.organs[p[0]].continues_below == p[1]), ())


def _may_touch(first: Grid, second: Grid) -> bool:
    (low, high), (other_low, other_high) = first.corners()[[0, -1]], second.corners()[[0, -1]]
    return bool((np.minimum(high, other_high) - np.maximum(low, other_low) > BOX_MARGIN_MM).all())
