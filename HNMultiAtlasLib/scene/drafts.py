"""Keeps each organ's draft in the scene, so that correcting needs no library.

A draft is an attribute of the segmentation node: it is saved, copied and deleted with the node,
however the scene is saved. What has been done to it is a tag of the segment, which Undo restores.
"""

from __future__ import annotations

import base64
import io
import uuid
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field

import numpy as np
import SimpleITK as sitk
import slicer
import vtk

from HNMultiAtlasLib.correction.draft import Draft, axial
from HNMultiAtlasLib.formats import tags
from HNMultiAtlasLib.formats.packed_mask import unpacked
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import on_grid, volume_cc
from HNMultiAtlasLib.pipeline.result import Result
from HNMultiAtlasLib.scene import segments
from HNMultiAtlasLib.scene.bridge import Delivery, check_drawn_on, put_on
from HNMultiAtlasLib.scene.geometry import Node, is_box_of, volume_grid
from HNMultiAtlasLib.scene.job import finished
from HNMultiAtlasLib.scene.volumes import Placement, add_straightened
from HNMultiAtlasLib.support.errors import InputError

_ATTRIBUTE = "HNMultiAtlas.Draft."  # followed by the draft's key


@dataclass(frozen=True)
class SliceNotes:
    """Slices are numbered on the CT's `axial` grid."""

    key: str
    # Each slice's checksum when we last wrote it; one that differs was changed by a person.
    written: dict[int, int]
    kept: list[int] = field(default_factory=list)
    moved: list[int] = field(default_factory=list)
    looseness: float = 0.0

    @staticmethod
    def of(segment: Node) -> SliceNotes | None:
        text = vtk.reference("")
        segment.GetTag(segments.CORRECTIONS, text)
        values = tags.decoded({segments.CORRECTIONS: str(text)}, segments.CORRECTIONS, {})
        try:
            written = {int(index): value for index, value in values["written"].items()}
            return SliceNotes(**values | {"written": written})
        except (AttributeError, KeyError, TypeError, ValueError):
            return None

    def put_on(self, segment: Node) -> None:
        segment.SetTag(segments.CORRECTIONS, tags.encode(asdict(self)))


def slice_checksums(mask: sitk.Image | None, grid: Grid) -> dict[int, int]:
    """Of the slices that hold any of the mask, by where its voxels lie on them."""
    box = mask and grid.box_around(Grid.of(mask).corners())
    if not (mask and box):
        return {}
    k, j, i = (part.start for part in grid.slices(box))
    found = ((np.argwhere(plane) + (j, i)).astype("<i4") for plane in on_grid(mask, box))
    return {k + n: zlib.crc32(voxels.tobytes()) for n, voxels in enumerate(found) if voxels.size}


def packed_drafts(result: Result) -> dict[str, str]:
    """By organ. This touches no MRML, so it can run on another thread.

    A body outline is too large to spread.
    """
    return {
        name: _packed(
            Draft.of_fusion(result.grid, one.mask, one.probability, one.threshold, one.votes),
            result.grid,
        )
        for name, one in result.organs.items()
        if tags.decoded(one.tags, tags.ROI_TYPE, "") != "EXTERNAL"
    }


def remember(delivery: Delivery, packed: Mapping[str, str]) -> None:
    by_segment = {
        one: (packed[result.organ.name], result.mask)
        for one, result in delivery.written.items()
        if result.organ.name in packed
    }
    with slicer.util.NodeModify(delivery.segmentation):
        _store(delivery.segmentation, delivery.volume, by_segment)


def _store(node: Node, volume: Node, drafts: Mapping[str, tuple[str, sitk.Image]]) -> None:
    """Each packed draft with its mask, by segment ID. Those of lost segments are dropped."""
    segmentation, grid = node.GetSegmentation(), axial(volume_grid(volume))[0]
    for segment_id, (text, mask) in drafts.items():
        key = uuid.uuid4().hex
        node.SetAttribute(_ATTRIBUTE + key, text)
        SliceNotes(key, slice_checksums(mask, grid)).put_on(segmentation.GetSegment(segment_id))
    every = (SliceNotes.of(segmentation.GetSegment(one)) for one in segments.segment_ids(node))
    in_use = {f"{_ATTRIBUTE}{notes.key}" for notes in every if notes}
    for name in set(node.GetAttributeNames()) - in_use:
        if name.startswith(_ATTRIBUTE):
            node.RemoveAttribute(name)


def link(node: Node, volume: Node) -> None:
    """A segmentation from a file does not know its CT, but ours hold that CT's fingerprint."""
    placement = Placement.of(volume)
    if not placement.is_parted_from(node):
        with suppress(InputError):
            check_drawn_on(node, volume)
            if placement.slices:
                volume = add_straightened(placement, finished(placement.voxels()))
            put_on(node, volume)


def adopt(node: Node, volume: Node, segment: Segment) -> None:
    """For a contour from a file, such as a batch's: its draft is in a tag, or is the contour."""
    mask, grid = unpacked(tags.decoded(segment.tags, tags.DRAFT, {})), volume_grid(volume)
    if mask is None and segment.is_draft and not segment.is_empty:
        mask = segment.mask
    if mask and is_box_of(Grid.of(mask), grid) and grid.box_around(Grid.of(mask).corners()):
        _store(node, volume, {segment.id: (_packed(Draft.of_contour(grid, mask), grid), mask)})


def has_draft(node: Node, segment_id: str) -> bool:
    return bool(_stored(node, segment_id))


def read_draft(node: Node, segment_id: str, volume: Node, votes: bool = True) -> Draft | None:
    """None if there is none, or if the CT's voxels are no longer those that it was made on."""
    text, grid = _stored(node, segment_id), axial(volume_grid(volume))[0]
    if not text:
        return None
    with np.load(io.BytesIO(base64.b64decode(text))) as arrays:
        if tuple(arrays["ct_size"]) != grid.size:
            return None
        start, lean = arrays["start"], arrays["lean"]
        box = grid.box(start, start + lean.shape[::-1])
        return Draft(box, lean, arrays["votes"] if votes else np.zeros(0, np.uint8))


def _stored(node: Node, segment_id: str) -> str | None:
    notes = SliceNotes.of(node.GetSegmentation().GetSegment(segment_id))
    return node.GetAttribute(f"{_ATTRIBUTE}{notes.key}") if notes else None


def _packed(draft: Draft, ct: Grid) -> str:
    """Placed by voxel and not by millimetre, so that it follows a hardened transform."""
    grid, file = axial(ct)[0], io.BytesIO()
    start = [part.start for part in grid.slices(draft.box)[::-1]]
    np.savez_compressed(file, ct_size=grid.size, start=start, lean=draft.lean, votes=draft.votes)
    return base64.b64encode(file.getvalue()).decode()


@dataclass(frozen=True)
class Change:
    changed_percent: float  # of the volume that is in the draft, the contour or both
    added_cc: float
    removed_cc: float

    @property
    def share(self) -> str:
        return "<1%" if 0 < self.changed_percent < 1 else f"{self.changed_percent:.0f}%"


def change_of(node: Node, segment_id: str) -> Change | None:
    """None if the scene holds no draft of the segment."""
    volume = segments.volume_of(node)
    draft = volume and volume.GetImageData() and read_draft(node, segment_id, volume, votes=False)
    if not draft:
        return None
    mask, drafted = segments.segment_mask(node, segment_id), draft.lean > 0
    voxel_cc = draft.box.voxel_cc
    shared = int((drafted & on_grid(mask, draft.box)).sum()) if mask else 0
    added = max(round(volume_cc(mask) / voxel_cc) - shared, 0) if mask else 0
    removed = int(drafted.sum()) - shared
    share = (added + removed) / max(added + removed + shared, 1)
    return Change(100 * share, added * voxel_cc, removed * voxel_cc)
