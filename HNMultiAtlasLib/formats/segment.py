from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import SimpleITK as sitk

from HNMultiAtlasLib.formats import review
from HNMultiAtlasLib.formats.tags import (
    FINDINGS,
    FLAGS,
    ROI_TYPE,
    ReviewState,
    began_as_ours,
    decoded,
)
from HNMultiAtlasLib.imaging.findings import Finding
from HNMultiAtlasLib.imaging.grid import Grid

_TARGETS = ("GTV", "CTV", "PTV")


@dataclass(frozen=True)
class Segment:
    """One contour, as every writer takes it."""

    id: str
    name: str
    colour: tuple[int, int, int]
    mask: sitk.Image  # uint8, on a box of the CT's grid; may be all zero
    tags: Mapping[str, str] = field(default_factory=dict)  # see tags.py and terminology.py
    ct_grid: Grid | None = None  # where it is known

    @cached_property
    def review_state(self) -> ReviewState:
        return review.state_of(self.tags, self.name, self.mask, self.ct_grid)

    @property
    def approval(self) -> review.Approval | None:
        return review.approval_of(self.tags) if self.review_state == "approved" else None

    @property
    def began_as_ours(self) -> bool:
        return began_as_ours(self.tags)

    @property
    def is_draft(self) -> bool:
        return self.began_as_ours and self.review_state == "unreviewed"

    @property
    def is_empty(self) -> bool:
        return not sitk.GetArrayViewFromImage(self.mask).any()

    @property
    def findings(self) -> list[Finding]:
        """The warnings, with their places where those were recorded."""
        placed: dict[str, list[Finding]] = {}
        with suppress(KeyError, TypeError, ValueError):  # a damaged tag
            for values in decoded(self.tags, FINDINGS, []):
                span, point = (tuple(map(float, values[key])) for key in ("span_mm", "point"))
                placed.setdefault(values["kind"], []).append(Finding(values["kind"], span, point))
        kinds = map(str, decoded(self.tags, FLAGS, []))
        return [finding for kind in kinds for finding in placed.get(kind, [Finding(kind)])]

    @property
    def warnings(self) -> list[str]:
        return list(map(str, self.findings))

    @property
    def is_target(self) -> bool:
        return self.roi_type in _TARGETS

    @property
    def roi_type(self) -> str:
        """Without the tag it goes by the name, since a clinician may have drawn a target."""
        start = self.name[:3].upper()
        return decoded(self.tags, ROI_TYPE, "") or (start if start in _TARGETS else "ORGAN")
