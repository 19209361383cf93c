"""Brings a result into a segmentation node, and never over a person's work."""

from dataclasses import dataclass

import slicer

from HNMultiAtlasLib.formats import tags
from HNMultiAtlasLib.formats.fingerprint import is_scan_of
from HNMultiAtlasLib.formats.scan import Scan
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.formats.slices import POSITION_TOLERANCE_MM
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.pipeline.outputs import segments_of
from HNMultiAtlasLib.pipeline.result import OrganResult, Result
from HNMultiAtlasLib.scene import segments
from HNMultiAtlasLib.scene.geometry import Node, is_box_of, labelmap_of, volume_grid
from HNMultiAtlasLib.scene.hierarchy import are_of_two_patients, put_beside
from HNMultiAtlasLib.scene.job import finished
from HNMultiAtlasLib.scene.volumes import Placement
from HNMultiAtlasLib.support.errors import InputError


@dataclass(frozen=True)
class Delivery:
    segmentation: Node
    volume: Node
    written: dict[str, OrganResult]  # by segment ID
    spared: tuple[str, ...]  # the names of segments that a person had worked on
    notes: tuple[str, ...] = ()


def check_output(node: Node | None, volume: Node) -> None:
    """One segmentation holds the contours of one CT, on that CT's voxels."""
    if node is None or not segments.segment_ids(node):
        return
    check_drawn_on(node, volume)
    placement = Placement.of(volume)
    masks = (segments.segment_mask(node, one) for one in segments.segment_ids(node))
    if (
        placement.slices is not None
        or placement.is_parted_from(node)
        or node.GetSegmentation().GetSourceRepresentationName() != segments.LABELMAP
        or not all(mask is None or is_box_of(Grid.of(mask), placement.grid) for mask in masks)
    ):
        raise InputError(
            f"'{node.GetName()}' was drawn on another grid: "
            "choose a new segmentation as the output."
        )


def check_drawn_on(node: Node, volume: Node) -> None:
    """Refuses a segmentation that is known to be another CT's."""
    linked = segments.volume_of(node)
    fits = linked is volume if linked else fits_fingerprints(node, volume)
    if not fits or (not linked and are_of_two_patients(node, volume)):
        raise InputError(
            f"'{node.GetName()}' was drawn on another CT: choose that CT, or another segmentation."
        )


def check_in_place(node: Node, volume: Node) -> None:
    """Refuses our contours if a transform has parted them from their CT."""
    if segments.holds_ours(node) and Placement.of(volume).is_parted_from(node):
        raise InputError(
            "A transform has moved the contours on the CT: in the Data module, put both under the "
            "same transform, or under none."
        )


def is_untouched(node: Node, segment_id: str) -> bool:
    """Whether nothing of a person's would be lost with the segment."""
    segment = node.GetSegmentation().GetSegment(segment_id)
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    if logic.GetSegmentStatus(segment) != logic.NotStarted:
        return False
    if segment.HasTag(tags.REVIEW):
        return segments.review_state(node, segment_id) == "unreviewed"
    return segments.segment_mask(node, segment_id) is None


def bring_in(result: Result, volume: Node, node: Node | None = None) -> Delivery:
    if not result.grid.matches(volume_grid(volume), POSITION_TOLERANCE_MM):
        raise InputError("The CT was moved or resampled while it was contoured: apply again.")
    check_output(node, volume)
    node = node or new_segmentation(volume)
    put_on(node, volume)
    node.CreateDefaultDisplayNodes()
    segmentation = node.GetSegmentation()
    segmentation.SetSourceRepresentationName(segments.LABELMAP)
    written, spared = {}, []
    with slicer.util.NodeModify(node):
        for made in segments_of(result):
            others = (one for one in segments.segment_ids(node) if one not in written)
            earlier = [one for one in others if _is_organ(node, one, made)]
            if not all(is_untouched(node, one) for one in earlier):
                spared.append(segmentation.GetSegment(earlier[0]).GetName())
                continue
            segment = new_segment(made, volume_grid(volume))
            following = ""
            if earlier:
                ids = segments.segment_ids(node)
                following = (*ids, "")[ids.index(earlier[0]) + 1]
                previous = segmentation.GetSegment(earlier[0])
                segment.SetName(previous.GetName())
                segment.SetColor(previous.GetColor())
                segmentation.RemoveSegment(earlier[0])
            segmentation.AddSegment(
                segment, segmentation.GenerateUniqueSegmentID(made.id), following
            )
            written[segmentation.GetSegmentIdBySegment(segment)] = result.organs[made.id]
    notes = result.notes
    if "replan" in result.provenance:
        rest = [segmentation.GetSegment(i) for i in segments.segment_ids(node) if i not in written]
        carried = [one.GetName() for one in rest if one.HasTag(tags.CHANGE)]
        if left := ", ".join(name for name in carried if name not in spared):
            notes += (f"Left from the last re-plan, so delete any that you do not want: {left}.",)
    return Delivery(node, volume, written, tuple(spared), notes)


def put_on(node: Node, volume: Node) -> None:
    """Without the volume's transform, the segments would silently lie elsewhere."""
    parent = Placement.of(volume).parent
    node.SetAndObserveTransformNodeID(parent.GetID() if parent else None)
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)


def fits_fingerprints(node: Node, volume: Node, scan: Scan | None = None) -> bool:
    """A segmentation from a file has no link to its CT, but ours hold samples of it.

    `scan` is the volume's, if that is at hand.
    """
    found = map(node.GetSegmentation().GetSegment, segments.segment_ids(node))
    texts = {segments.segment_tags(segment).get(tags.SCAN, "") for segment in found}
    recorded = list(
        filter(None, (tags.decoded({tags.SCAN: text}, tags.SCAN, {}) for text in texts))
    )
    if not recorded:
        return True
    placement = Placement.of(volume)
    scan = scan or Scan(placement.grid.image(finished(placement.voxels())))
    return all(is_scan_of(one, scan) for one in recorded)


def _is_organ(node: Node, segment_id: str, made: Segment) -> bool:
    segment = node.GetSegmentation().GetSegment(segment_id)
    return segments.organ_name(segment) == made.id or segment.GetName() == made.name


def new_segmentation(volume: Node) -> Node:
    name = slicer.mrmlScene.GenerateUniqueName(f"{volume.GetName()} organs")
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity2DFill(0.15)  # Slicer's 0.5 hides the tissue to be judged.
    put_beside(node, volume)
    return node


def new_segment(made: Segment, grid: Grid) -> Node:
    segment = slicer.vtkSegment()
    segment.SetName(made.name)
    segment.SetColor(*(channel / 255 for channel in made.colour))
    segment.SetNameAutoGenerated(False)
    segment.SetColorAutoGenerated(False)
    for name, value in made.tags.items():
        segment.SetTag(name, value)
    segment.AddRepresentation(segments.LABELMAP, labelmap_of(made.mask, grid))
    return segment
