"""Reads the segments of a segmentation node."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
import slicer
import vtk

from HNMultiAtlasLib.formats import tags, terminology
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import cropped
from HNMultiAtlasLib.scene.geometry import (
    Node,
    ijk_to_ras,
    is_box_of,
    labelmap_grid,
    labelmap_of,
    transform_between,
    volume_grid,
    voxels_of,
)
from HNMultiAtlasLib.scene.job import Steps
from HNMultiAtlasLib.scene.volumes import Placement

LABELMAP = "Binary labelmap"
CORRECTIONS = "HNMultiAtlas.Corrections"  # a tag that only the scene has
_TAGS = [terminology.TERMINOLOGY, *(value for name, value in vars(tags).items() if name.isupper())]


def segment_ids(node: Node | None) -> tuple[str, ...]:
    return tuple(node.GetSegmentation().GetSegmentIDs()) if node else ()


def segment_tags(segment: Node) -> dict[str, str]:
    """Our tags and the terminology: MRML gives Python no way to list them all."""
    found, value = {}, vtk.reference("")
    for name in _TAGS:
        if segment.GetTag(name, value):
            found[name] = str(value)
    return found


def holds_ours(node: Node) -> bool:
    found = map(node.GetSegmentation().GetSegment, segment_ids(node))
    return any(segment.HasTag(tags.SCAN) for segment in found)


def version(node: Node, segment_id: str) -> object:
    """Differs whenever the segment or its place on its CT may. It reads no voxels."""
    segmentation, volume = node.GetSegmentation(), volume_of(node)
    segment, corrections = segmentation.GetSegment(segment_id), vtk.reference("")
    segment.GetTag(CORRECTIONS, corrections)
    shapes = map(segment.GetRepresentation, (LABELMAP, segmentation.GetSourceRepresentationName()))
    has_voxels = volume and volume.GetImageData()
    return (
        [shape and shape.GetMTime() for shape in shapes],
        (segment.GetLabelValue(), segment.GetName(), segment.GetColor()),
        (segment_tags(segment), str(corrections)),
        slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentStatus(segment),
        node.GetTransformNodeID(),
        volume and (volume.GetID(), volume.GetTransformNodeID()),
        has_voxels and volume_grid(volume),
    )


def organ_name(segment: Node) -> str:
    """The TG-263 name of a segment of ours, however it was renamed; else the segment's name."""
    return tags.decoded(segment_tags(segment), tags.ORGAN, "") or segment.GetName()


def segment_mask(node: Node, segment_id: str) -> sitk.Image | None:
    """A box around the segment, on its own voxels. None if it is empty."""
    segment = node.GetSegmentation().GetSegment(segment_id)
    labelmap, label = segment.GetRepresentation(LABELMAP), segment.GetLabelValue()
    if labelmap is None:
        labelmap, label = slicer.vtkOrientedImageData(), 1
        logic = slicer.vtkSlicerSegmentationsModuleLogic
        logic.GetSegmentBinaryLabelmapRepresentation(node, segment_id, labelmap, False)
    if labelmap.IsEmpty():
        return None
    return cropped(voxels_of(labelmap) == label, labelmap_grid(labelmap))


def mask_voxels(mask: sitk.Image | None) -> np.ndarray:
    return np.zeros((1, 1, 1), np.uint8) if mask is None else sitk.GetArrayFromImage(mask)


def as_drawn(node: Node, segment_id: str) -> Segment:
    """The segment on its own voxels."""
    segment, volume = node.GetSegmentation().GetSegment(segment_id), volume_of(node)
    mask = segment_mask(node, segment_id) or sitk.GetImageFromArray(mask_voxels(None))
    red, green, blue = (round(255 * channel) for channel in segment.GetColor())
    ct = volume_grid(volume) if volume and volume.GetImageData() else None
    found = segment_tags(segment)
    return Segment(segment_id, segment.GetName(), (red, green, blue), mask, found, ct)


def review_state(node: Node, segment_id: str) -> tags.ReviewState:
    return as_drawn(node, segment_id).review_state


def mask_on(node: Node, segment_id: str, grid: Grid, parent: Node | None) -> sitk.Image | None:
    """The segment where the views show it, on a box of a grid under the transform `parent`."""
    mask = segment_mask(node, segment_id)
    if mask is None:
        return None
    box = Grid.of(mask)
    if parent is node.GetParentTransformNode() and is_box_of(box, grid):
        inside = grid.box_around(box.corners())
        return inside and inside.resample(mask, interpolator=sitk.sitkNearestNeighbor)
    between = transform_between(node.GetParentTransformNode(), parent)
    reference, moved = slicer.vtkOrientedImageData(), slicer.vtkOrientedImageData()
    reference.SetImageToWorldMatrix(ijk_to_ras(grid))
    reference.SetDimensions(grid.size)
    slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(
        labelmap_of(mask, box), reference, moved, False, False, between
    )
    return None if moved.IsEmpty() else cropped(voxels_of(moved), labelmap_grid(moved))


def read_segment(node: Node, segment_id: str, volume: Node) -> Segment:
    """The segment as the writers take it, on a box of the grid that `write_volume` writes."""
    segment, placement = node.GetSegmentation().GetSegment(segment_id), Placement.of(volume)
    mask, found = mask_on(node, segment_id, placement.grid, placement.parent), segment_tags(segment)
    if mask is None:
        mask = replace(placement.grid, size=(1, 1, 1)).image(mask_voxels(None))
    if tags.REVIEW in found and placement.is_parted_from(node):
        found[tags.REVIEW] = tags.review_tag("edited", mask_voxels(mask))  # It was moved on the CT.
    red, green, blue = (round(255 * channel) for channel in segment.GetColor())
    return Segment(segment_id, segment.GetName(), (red, green, blue), mask, found, placement.grid)


def read_segments(node: Node, ids: Sequence[str], volume: Node) -> Steps[list[Segment]]:
    """One a step."""
    found = []
    for segment_id in ids:
        if node.GetSegmentation().GetSegment(segment_id):
            found.append(read_segment(node, segment_id, volume))
        yield None
    return found


def volume_of(node: Node) -> Node | None:
    """The CT that a segmentation was made on, if it is known and still in the scene."""
    return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())
