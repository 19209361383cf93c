"""One organ under correction: its kept slices, spreading them, and where it is doubtful."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
import slicer

from HNMultiAtlasLib.correction.draft import axial
from HNMultiAtlasLib.correction.spreading import Spread, spread
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.scene import segments, views
from HNMultiAtlasLib.scene.drafts import SliceNotes, read_draft, slice_checksums
from HNMultiAtlasLib.scene.geometry import (
    RAS_TO_LPS,
    Node,
    is_box_of,
    labelmap_of,
    moved_points,
    volume_grid,
    voxels_of,
)
from HNMultiAtlasLib.scene.volumes import Placement
from HNMultiAtlasLib.support.errors import InputError


class Correction:
    """Every action first catches up with the segment, since the editor and Undo change it too.

    Slices are numbered on `grid`, the CT's axial grid. Each action is one step of Undo.
    """

    def __init__(self, node: Node, segment_id: str, volume: Node) -> None:
        self.node, self.segment_id, self.volume = node, segment_id, volume
        self._version: object = None
        self._seen: list[int] = []
        self._solved: tuple[object, Spread] | None = None

    def read(self) -> None:
        """Raises InputError, saying why, if the organ cannot be spread."""
        self._segment = self.node.GetSegmentation().GetSegment(self.segment_id)
        version = segments.version(self.node, self.segment_id)
        if version == self._version:
            return
        self._version = None
        notes, ct = SliceNotes.of(self._segment), volume_grid(self.volume)
        draft = read_draft(self.node, self.segment_id, self.volume, votes=False)
        if notes is None or draft is None:
            raise InputError(
                "This scene holds no atlas draft of this organ: correct it with the editor's tools."
            )
        self._mask = segments.segment_mask(self.node, self.segment_id)
        if Placement.of(self.volume).is_parted_from(self.node) or (
            self._mask and not is_box_of(Grid.of(self._mask), ct)
        ):
            raise InputError(
                "The organ no longer lies on the CT's voxels: correct it with the editor's tools."
            )
        self.notes, self.draft, self.grid = notes, draft, axial(ct)[0]
        self._checksums = slice_checksums(self._mask, self.grid)
        self.changed = _differing(self._checksums, notes.written)  # since we last wrote
        self.kept, self._version = self.changed.union(notes.kept), version

    def keep(self, index: int) -> None:
        """Marks a slice as right."""
        self.read()
        views.save_for_undo(self.node)
        self._note(replace(self.notes, kept=sorted({*self.notes.kept, index})))

    def release(self, indices: Collection[int]) -> None:
        """The slices stay as they are until the next spreading, which redraws them."""
        self.read()
        written = {k: value for k, value in self.notes.written.items() if k not in indices}
        written |= {k: value for k, value in self._checksums.items() if k in indices}
        kept = sorted(set(self.notes.kept).difference(indices))
        views.save_for_undo(self.node)
        self._note(replace(self.notes, written=written, kept=kept))

    def spread(self, looseness: float | None = None, continuing: bool = False) -> list[int]:
        """Returns the slices that moved. With `continuing`, it joins the previous undo step."""
        self.read()
        looseness = self.notes.looseness if looseness is None else looseness
        mask, ct = self._spread().mask(looseness), volume_grid(self.volume)
        written = slice_checksums(mask, self.grid)
        different = _differing(written, self._checksums)
        moved = sorted(different.union(self.notes.moved if continuing or not different else ()))
        if not continuing:
            views.save_for_undo(self.node)
        with slicer.util.NodeModify(self.node):
            if different:
                box = ct.box_around(Grid.of(mask).corners())
                assert box is not None
                self._write(
                    labelmap_of(box.resample(mask, interpolator=sitk.sitkNearestNeighbor), ct)
                )
            self._note(SliceNotes(self.notes.key, written, sorted(self.kept), moved, looseness))
        return sorted(different)

    def next_doubtful(self) -> np.ndarray | None:
        """A point on the slice. Slices that were shown come again once all have been."""
        self.read()
        found = self._spread().most_doubtful(self._seen)
        if found is None:
            self._seen = []
            found = self._spread().most_doubtful()
        if found is None:
            return None
        self._seen.append(found[0])
        return found[1]

    def _spread(self) -> Spread:
        """Remembered, so that the slider has only to cut it at another level."""
        ct, image = volume_grid(self.volume), self.volume.GetImageData()
        inputs = self.notes.key, ct, {k: self._checksums.get(k) for k in self.kept}
        if self._solved is None or self._solved[0] != inputs:
            draft = read_draft(self.node, self.segment_id, self.volume)
            assert draft is not None
            self._solved = inputs, spread(draft, voxels_of(image), ct, self._mask, self.kept)
        return self._solved[1]

    def _write(self, labelmap: Node) -> None:
        """Past the editor, whose masking and overwriting would bend it or erase neighbours."""
        logic = slicer.vtkSlicerSegmentationsModuleLogic
        logic.SetBinaryLabelmapToSegment(labelmap, self.node, self.segment_id, logic.MODE_REPLACE)

    def _note(self, notes: SliceNotes) -> None:
        """In progress, the segment is safe from being contoured again."""
        logic = slicer.vtkSlicerSegmentationsModuleLogic
        notes.put_on(self._segment)
        if logic.GetSegmentStatus(self._segment) == logic.NotStarted:
            logic.SetSegmentStatus(self._segment, logic.InProgress)
        self.read()


def _differing(first: dict[int, int], second: dict[int, int]) -> set[int]:
    return {index for index, _ in first.items() ^ second.items()}


_PARALLEL = np.cos(np.radians(40))


def position_mm(organ: Correction, index: int) -> float:
    """The figure that Slicer shows above the axial view. It is not S if the view is tilted."""
    plane = _axial_plane(organ)
    normal = plane[0] if plane else np.array([0, 0, 1])
    return float(normal @ (_in_world(organ, [index])[0] * RAS_TO_LPS))


def show_slice(organ: Correction, index: int) -> None:
    views.centre_on_point(organ.node, _on_slices(organ, [index])[0])


def shown_slice(organ: Correction) -> int:
    """The slice where the axial view cuts the organ."""
    first, second = _in_world(organ, [0, 1]) * RAS_TO_LPS
    if plane := _axial_plane(organ):
        normal, origin = plane
        index = round(normal @ (origin - first) / (normal @ (second - first)))
        if 0 <= index < organ.grid.size[2]:
            return index
    raise InputError("No axial view shows a slice of the CT: go to the slice in one first.")


def _axial_plane(organ: Correction) -> tuple[np.ndarray, np.ndarray] | None:
    """The normal and a point, in RAS, of the first view that lies along the CT's slices."""
    first, second = _in_world(organ, [0, 1]) * RAS_TO_LPS
    for view in views.slice_views():
        normal, origin = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 2:].T
        if abs(normal @ (second - first)) > _PARALLEL * np.linalg.norm(second - first):
            return normal, origin
    return None


def _on_slices(organ: Correction, indices: list[int]) -> np.ndarray:
    """The points of those slices that are in line with the middle of the organ."""
    i, j, _ = organ.grid.indices(organ.draft.box.corners().mean(0))
    return organ.grid.points([(i, j, k) for k in indices])


def _in_world(organ: Correction, indices: list[int]) -> np.ndarray:
    return moved_points(_on_slices(organ, indices), organ.node.GetParentTransformNode(), None)
