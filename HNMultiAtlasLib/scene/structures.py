"""A template's structures in a segmentation node, and derived ones that follow their sources."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import slicer

from HNMultiAtlasLib.formats import derived
from HNMultiAtlasLib.formats.recipe import Recipe, recipe_of
from HNMultiAtlasLib.formats.scan import Scan
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.formats.structure_template import StructureTemplate
from HNMultiAtlasLib.pipeline.structures import apply_template
from HNMultiAtlasLib.scene import dicom, segments, views
from HNMultiAtlasLib.scene.bridge import check_output, new_segment
from HNMultiAtlasLib.scene.geometry import Node, labelmap_of, volume_grid, voxels_of
from HNMultiAtlasLib.scene.job import Steps, finished, in_thread
from HNMultiAtlasLib.scene.volumes import Placement
from HNMultiAtlasLib.support.errors import InputError

_LOGIC = slicer.vtkSlicerSegmentationsModuleLogic


def apply(
    node: Node, volume: Node, template: StructureTemplate, add_to: Path | None
) -> Steps[None]:
    """It makes the scene's segments the template's, and loses none of them."""
    check_output(node, volume)
    existing = yield from dicom.structures_in(add_to, volume)
    grid, voxels = volume_grid(volume), voxels_of(volume.GetImageData())
    scan = yield from in_thread(lambda: Scan(grid.image(voxels)))
    Follower().follow(node, volume, add_to)  # Done meanwhile by the panel, it would seem an edit.
    before = _versions(node)
    given = yield from segments.read_segments(node, segments.segment_ids(node), volume)
    made = yield from in_thread(lambda: apply_template(given, scan, template, existing))
    if _versions(node) != before:
        raise InputError("The contours were edited meanwhile: use the template again.")
    known = {segment.id: segment for segment in given}
    node.RemoveClosedSurfaceRepresentation()
    with slicer.util.NodeModify(node):
        for segment in made:
            _write(node, volume, segment, known.get(segment.id))
    # Only now does the subject hierarchy, which would put the old order back, know the new ones.
    node.GetSegmentation().ReorderSegments([segment.id for segment in made])
    views.forget_undo(node)
    views.style_new(node, volume)


class Follower:
    """Makes a derived structure afresh when it or one of its sources has changed."""

    def __init__(self) -> None:
        self._seen: Mapping[str, object] = {}
        self.problems: dict[str, str] = {}  # why a structure cannot follow, by its segment's ID

    def follow(self, node: Node, volume: Node, add_to: Path | None) -> None:
        recipes, seen, problems = _derived_recipes(node), {}, {}
        if recipes and Placement.of(volume).is_parted_from(node):
            recipes = {}
        for segment_id in recipes:
            inputs = _inputs(node, segment_id, recipes)
            problem = self.problems.get(segment_id, "")
            if self._seen.get(segment_id) != (add_to, _versions(node, inputs)):
                problem = _remake(node, volume, inputs, add_to)
            seen[segment_id], problems[segment_id] = (add_to, _versions(node, inputs)), problem
        self._seen, self.problems = seen, problems


def _derived_recipes(node: Node) -> dict[str, Recipe]:
    recipes = {
        one: recipe_of(segments.segment_tags(node.GetSegmentation().GetSegment(one)))
        for one in segments.segment_ids(node)
    }
    return {one: recipe for one, recipe in recipes.items() if recipe and recipe.role == "derived"}


def _inputs(node: Node, segment_id: str, recipes: Mapping[str, Recipe]) -> list[str]:
    """The structure and all that it is made from. Once a source is renamed or gone, any may be."""
    found = [segment_id]
    for one in found:  # which grows
        recipe = recipes.get(one, Recipe("organ"))
        for source in (*recipe.parts, *recipe.minus):
            segment = node.GetSegmentation().GetSegment(source.id)
            if not segment or segment.GetName() != source.name:
                others = [other for other in segments.segment_ids(node) if other not in recipes]
                found += [other for other in others if other not in found]
            if segment and source.id not in found:
                found.append(source.id)
    return found


def _remake(node: Node, volume: Node, inputs: Sequence[str], add_to: Path | None) -> str:
    """Makes the first of `inputs` from the others. Returns why it cannot be, if it cannot."""
    given = [segments.read_segment(node, one, volume) for one in inputs]
    try:
        existing = finished(dicom.structures_in(add_to, volume))
        made = derived.refreshed(given, volume_grid(volume), existing)
    except InputError as error:
        return str(error)
    with slicer.util.NodeModify(node):
        _write(node, volume, made[0], given[0])
    return ""


def _write(node: Node, volume: Node, made: Segment, before: Segment | None) -> None:
    """Only what differs, since any change to the node costs the editor its Redo."""
    segmentation, grid = node.GetSegmentation(), volume_grid(volume)
    if before is None:
        segmentation.AddSegment(new_segment(made, grid), made.id)
        return
    segment = segmentation.GetSegment(made.id)
    if made.mask is not before.mask:
        voxels = labelmap_of(made.mask, grid)
        _LOGIC.SetBinaryLabelmapToSegment(voxels, node, made.id, _LOGIC.MODE_REPLACE)
        if made.is_draft:
            _LOGIC.SetSegmentStatus(segment, _LOGIC.NotStarted)
    if (made.name, made.colour) != (before.name, before.colour):
        segment.SetName(made.name)
        segment.SetColor(*(channel / 255 for channel in made.colour))
    for name in before.tags.keys() - made.tags.keys():
        segment.RemoveTag(name)
    for name, value in made.tags.items() - before.tags.items():
        segment.SetTag(name, value)


def _versions(node: Node, ids: Sequence[str] | None = None) -> object:
    return node.GetID(), [segments.version(node, one) for one in ids or segments.segment_ids(node)]
