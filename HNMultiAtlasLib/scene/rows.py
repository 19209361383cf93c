"""What the clinician is told about each segment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from HNMultiAtlasLib.formats import derived, tags
from HNMultiAtlasLib.formats.recipe import Recipe, may_be_organ, recipe_of
from HNMultiAtlasLib.formats.review import Approval
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.imaging.findings import Finding
from HNMultiAtlasLib.imaging.masks import volume_cc
from HNMultiAtlasLib.pipeline import result
from HNMultiAtlasLib.pipeline.result import WAS_EMPTY
from HNMultiAtlasLib.scene import drafts, segments
from HNMultiAtlasLib.scene.drafts import Change, change_of
from HNMultiAtlasLib.scene.geometry import Node
from HNMultiAtlasLib.scene.review import end_lapsed_approval


@dataclass(frozen=True)
class OrganRow:
    segment_id: str
    name: str
    colour: tuple[int, int, int]
    volume_cc: float
    state: tags.ReviewState
    approval: Approval | None
    is_ours: bool
    recipe: Recipe  # what a template made of it
    findings: tuple[Finding, ...]  # the warnings about this patient
    remarks: tuple[str, ...]  # why a structure is empty, or how it was derived
    verdict: str  # of the library's commissioning
    about_library: str
    expected_dice: float | None
    change: Change | None  # from the draft; None while it is an unreviewed draft
    since_earlier: result.Change | None  # for a structure that was carried from an earlier CT
    is_pending: bool = False  # whether an export would name it as not approved

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(finding.kind for finding in self.findings))

    @property
    def awaits_approval(self) -> bool:
        return self.is_pending and bool(self.volume_cc)

    @property
    def is_due(self) -> bool:
        """It awaits approval, or it was looked for in this patient and not found."""
        return self.is_pending and bool(self.volume_cc or self.findings)

    @property
    def status(self) -> str:
        if self.state == "approved":
            return "Approved"
        if self.state == "edited" and self.volume_cc:
            return "Edited"
        if not self.volume_cc:
            return "Not drawn"
        if self.recipe.role == "derived":
            return "Derived"
        if not (self.recipe.is_listed or self.is_pending):
            return "Not exported"
        return "Draft" if self.is_ours else "Not from atlas"


def unfinished(rows: Sequence[OrganRow]) -> str:
    """Names what should give pause before an export. Empty if there is nothing."""
    groups = {
        "Not approved": [row.name for row in rows if row.awaits_approval],
        "Empty": [row.name for row in rows if row.is_pending and not row.volume_cc],
    }
    return "\n".join(f"{title}: {', '.join(names)}." for title, names in groups.items() if names)


class Rows:
    """Follows a segmentation, and reads again only the segments that have changed."""

    def __init__(self) -> None:
        self._read: dict[str, tuple[object, Segment, OrganRow]] = {}
        self._tried_to_link: object = None

    def follow(self, node: Node | None, volume: Node | None) -> list[OrganRow]:
        """Ends lapsed approvals, and takes contours from a file as drafts on `volume`.

        Exported organs with a warning come first. Edits do not change the order.
        """
        is_unlinked = node and segments.volume_of(node) is None and segments.holds_ours(node)
        attempt = (node, volume) if is_unlinked and _has_voxels(volume) else None
        if attempt and attempt != self._tried_to_link:
            drafts.link(node, volume)
        self._tried_to_link = attempt
        self._read = {one: self._current(node, one) for one in segments.segment_ids(node)}
        pending = derived.unapproved([segment for _, segment, _ in self._read.values()])
        rows = [
            replace(row, is_pending=row.name in pending and not row.approval)
            for _, _, row in self._read.values()
        ]
        return sorted(rows, key=lambda row: not (row.findings and row.recipe.is_listed))

    def _current(self, node: Node, segment_id: str) -> tuple[object, Segment, OrganRow]:
        known = self._read.get(segment_id)
        if known and known[0] == segments.version(node, segment_id):
            return known
        end_lapsed_approval(node, segment_id)
        segment, volume = segments.as_drawn(node, segment_id), segments.volume_of(node)
        is_organ = may_be_organ(segment.tags) and segment.roi_type != "EXTERNAL"
        if is_organ and _has_voxels(volume) and not drafts.has_draft(node, segment_id):
            drafts.adopt(node, volume, segment)
        return segments.version(node, segment_id), segment, _row(node, segment)


def _has_voxels(volume: Node) -> bool:
    return bool(volume and volume.GetImageData())


def _row(node: Node, segment: Segment) -> OrganRow:
    found, state = segment.tags, segment.review_state
    recipe = recipe_of(found) or Recipe("organ")
    findings, remarks = tuple(segment.findings), segment.warnings
    was_empty = segment.is_empty and WAS_EMPTY in remarks
    if recipe.role == "derived" or was_empty or (recipe.role == "lacking" and segment.is_empty):
        findings = ()
    else:
        findings, remarks = findings * (recipe.role != "lacking"), []
    expected = tags.decoded(found, tags.EXPECTED_DICE, -1.0)
    return OrganRow(
        segment.id,
        segment.name,
        segment.colour,
        volume_cc(segment.mask),
        state,
        segment.approval,
        segment.began_as_ours,
        recipe,
        findings,
        tuple(remarks),
        tags.decoded(found, tags.VERDICT, "none"),
        tags.decoded(found, tags.ABOUT_LIBRARY, ""),
        expected if expected >= 0 else None,
        None if state == "unreviewed" else change_of(node, segment.id),
        _since_earlier(segment),
    )


def _since_earlier(segment: Segment) -> result.Change | None:
    values = tags.decoded(segment.tags, tags.CHANGE, {})
    try:
        volumes = float(values["earlier_cc"]), float(values["volume_percent"])
        return result.Change(*volumes, tuple(map(float, values["shift_mm"])))
    except (KeyError, TypeError, ValueError):
        return None
