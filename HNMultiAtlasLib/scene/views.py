"""What the slice views, the 3D view and the stock Segment Editor show."""

from collections.abc import Sequence

import numpy as np
import slicer

from HNMultiAtlasLib.formats import tags
from HNMultiAtlasLib.formats.recipe import role_of
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.scene.bridge import check_drawn_on
from HNMultiAtlasLib.scene.geometry import RAS_TO_LPS, Node
from HNMultiAtlasLib.scene.hierarchy import DEFORMED, are_of_two_patients, may_be_ct
from HNMultiAtlasLib.scene.segments import (
    holds_ours,
    mask_voxels,
    segment_ids,
    segment_mask,
    segment_tags,
    volume_of,
)

SOFT_TISSUE = (350, 40)  # window and level, in HU
EDITOR = "SegmentEditor"  # the module, and the tag of its parameter node
LAYERS = "vtkMRMLSliceCompositeNode"
_HALF = 0.5
_NARROWEST_VIEW_MM, _ROOM = 130.0, 1.15  # so that an organ is seen with its neighbours


def show(node: Node | None, volume: Node) -> None:
    """The CT with these contours, and with nothing of another scan's."""
    if not is_shown(volume):
        is_new = volume not in backgrounds()
        slicer.util.setSliceViewerLayers(background=volume, foreground=None)
        if is_new:
            parent = volume.GetParentTransformNode()
            if parent is None or parent.IsTransformToWorldLinear():
                for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
                    view.RotateToVolumePlane(volume)
            slicer.app.applicationLogic().FitSliceToAll()
    show_contours(node, volume)
    for other in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if volume_of(other) is not volume and may_be_ct(volume_of(other)):
            other.SetDisplayVisibility(False)


def show_contours(node: Node | None, volume: Node) -> None:
    """It hides only other patients' contours and ours, so it disturbs no other module."""
    for other in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if other is node or _is_foreign(other, volume):
            other.CreateDefaultDisplayNodes()
            other.GetDisplayNode().SetVisibility(other is node)
    state = editor_state()
    edited = state and state.GetSegmentationNode()
    if edited and edited is not node and _is_foreign(edited, volume):
        state.SetAndObserveSegmentationNode(None)  # A stroke would go into it unseen.


def style_new(node: Node, volume: Node) -> None:
    """A body outline or a margin is only outlined, and in 3D it would hide the organs.

    Slicer makes the surfaces of all segments or of none, and a body's takes seconds.
    """
    volume.CreateDefaultDisplayNodes()
    if volume.GetDisplayNode().GetAutoWindowLevel():  # That is too wide to show a gland.
        use_soft_tissue_window(volume)
    display, bodies = node.GetDisplayNode(), []
    with slicer.util.NodeModify(display):
        for segment_id in segment_ids(node):
            found = segment_tags(node.GetSegmentation().GetSegment(segment_id))
            if tags.decoded(found, tags.ROI_TYPE, "") == "EXTERNAL" or role_of(found) == "body":
                bodies.append(segment_id)
            if segment_id in bodies or role_of(found) == "derived":
                display.SetSegmentVisibility2DFill(segment_id, False)
                display.SetSegmentVisibility3D(segment_id, False)
    if not bodies:
        node.CreateClosedSurfaceRepresentation()


def blend(node: Node, is_on: bool) -> None:
    """The deformed earlier CT, half and half with the new one."""
    over = node.GetNodeReference(DEFORMED) if is_on else None
    slicer.util.setSliceViewerLayers(foreground=over, foregroundOpacity=_HALF * is_on)


def is_blended(node: Node) -> bool:
    over = node.GetNodeReferenceID(DEFORMED)
    return bool(over) and any(
        layers.GetForegroundVolumeID() == over and layers.GetForegroundOpacity()
        for layers in _layers_on_screen()
    )


def show_segment(node: Node, volume: Node, segment_id: str) -> None:
    check_drawn_on(node, volume)
    show(node, volume)
    node.GetDisplayNode().SetSegmentVisibility(segment_id, True)


def shows_segment(node: Node, volume: Node, segment_id: str) -> bool:
    display = node.GetDisplayNode()
    is_visible = display and display.GetVisibility() and display.GetSegmentVisibility(segment_id)
    return bool(is_visible) and is_shown(volume) and not _lacks_slice_view()


def cuts(node: Node, segment_id: str) -> bool:
    """Whether the box around the segment is in a slice view."""
    mask = segment_mask(node, segment_id)
    corners = [[*_in_world(node, one), 1] for one in Grid.of(mask).corners()] if mask else []
    for view in slice_views() if corners else ():
        to_world = slicer.util.arrayFromVTKMatrix(view.GetXYToRAS())
        pixels = np.linalg.solve(to_world, np.transpose(corners))[:3]
        if ((pixels.max(1) > -0.5) & (pixels.min(1) + 0.5 < view.GetDimensions())).all():
            return True
    return False


def show_slices() -> None:
    """A scene that was saved from the DICOM browser opens with no view at all."""
    if _lacks_slice_view():
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)


def _lacks_slice_view() -> bool:
    return bool(slicer.util.mainWindow()) and not slice_views()[0].IsMappedInLayout()


def is_shown(volume: Node) -> bool:
    """In every slice view, and neither covered nor blended with another patient."""
    for layers in _layers_on_screen():
        over, opacity = _node(layers.GetForegroundVolumeID()), layers.GetForegroundOpacity()
        limit = 0.0 if over and are_of_two_patients(over, volume) else _HALF
        is_covered = over not in (None, volume) and opacity > limit
        if is_covered or _node(layers.GetBackgroundVolumeID()) is not volume:
            return False
    return True


def backgrounds() -> list[Node | None]:
    return [_node(layers.GetBackgroundVolumeID()) for layers in _layers_on_screen()]


def slice_views() -> list[Node]:
    """Those on screen, if any is."""
    nodes = slicer.util.getNodesByClass("vtkMRMLSliceNode")
    return [view for view in nodes if view.IsMappedInLayout()] or nodes


def _layers_on_screen() -> list[Node]:
    names = {view.GetLayoutName() for view in slice_views()}
    return [one for one in slicer.util.getNodesByClass(LAYERS) if one.GetLayoutName() in names]


def _node(node_id: str | None) -> Node | None:
    return slicer.mrmlScene.GetNodeByID(node_id) if node_id else None


def _is_foreign(node: Node, volume: Node) -> bool:
    own = volume_of(node)
    return are_of_two_patients(own or node, volume) or (own is not volume and holds_ours(node))


def give_keys_to_views() -> None:
    """So that the arrow keys page through the slices, and change no control of the panel."""
    if slicer.util.mainWindow():
        name = slice_views()[0].GetLayoutName()
        slicer.app.layoutManager().sliceWidget(name).sliceView().setFocus()


def use_soft_tissue_window(volume: Node) -> None:
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevel(*SOFT_TISSUE)


def centre_on_point(node: Node, point: Sequence[float] | np.ndarray) -> None:
    """`point` is in LPS, in the node's own frame."""
    world = _in_world(node, point)
    slicer.modules.markups.logic().JumpSlicesToLocation(*world, True)
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        camera.SetPosition(*np.add(camera.GetPosition(), world) - camera.GetFocalPoint())
        camera.SetFocalPoint(*world)
        camera.ResetClippingRange()


def centre_on_segment(node: Node, segment_id: str) -> None:
    """On a voxel of the organ's middle slice, since the mandible's centre lies outside it."""
    mask = segment_mask(node, segment_id)
    if mask is not None:
        voxels = mask_voxels(mask)
        middle = int(np.searchsorted(np.count_nonzero(voxels, (1, 2)).cumsum(), voxels.sum() / 2))
        points = Grid.of(mask).points(np.insert(np.argwhere(voxels[middle]), 0, middle, 1)[:, ::-1])
        nearest = np.linalg.norm(points - points.mean(0), axis=1).argmin()
        centre_on_point(node, points[nearest])
        corners = [_in_world(node, corner) for corner in Grid.of(mask).corners()]
        _zoom_to_hold(np.subtract(corners, _in_world(node, points[nearest])))


def _zoom_to_hold(offsets: np.ndarray) -> None:
    """These points, from the views' centre. With the whole CT in view, a lens is a speck."""
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        axes = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, :2]
        needed = np.maximum(2 * _ROOM * np.abs(offsets @ axes).max(0), _NARROWEST_VIEW_MM)
        *shown, depth = view.GetFieldOfView()
        view.SetFieldOfView(*np.multiply(shown, (needed / shown).max()), depth)


def _in_world(node: Node, point: Sequence[float] | np.ndarray) -> list[float]:
    world = [0.0, 0.0, 0.0]
    node.TransformPointToWorld((point * RAS_TO_LPS).tolist(), world)
    return world


def open_editor(node: Node, volume: Node, segment_id: str | None) -> None:
    check_drawn_on(node, volume)
    editor = _editor()
    editor.setSegmentationNode(node)
    editor.setSourceVolumeNode(volume)
    slicer.util.selectModule(EDITOR)
    select_in_editor(node, segment_id)
    allow_overlap()
    show(node, volume)
    use_soft_tissue_window(volume)


def allow_overlap() -> None:
    """By default, painting an organ erases its neighbours, its margin and the body around it."""
    state = _editor().mrmlSegmentEditorNode()
    state.SetOverwriteMode(state.OverwriteNone)


def select_in_editor(node: Node, segment_id: str | None) -> None:
    if slicer.util.mainWindow() and _editor().segmentationNode() is node:
        _editor().setCurrentSegmentID(segment_id)
        for table in _editor().findChildren("QTableView", "SegmentsTable"):
            for row in table.selectionModel().selectedRows():
                table.scrollTo(row)


def save_for_undo(node: Node) -> None:
    """The editor keeps the one undo history, for the segmentation that it is set to."""
    if slicer.util.mainWindow():
        _editor().setSegmentationNode(node)
        _editor().saveStateForUndo()


def forget_undo(node: Node) -> None:
    """After a run or a template: one Undo would take all of it back, and the last stroke too."""
    if slicer.util.mainWindow() and _editor().segmentationNode() is node:
        _editor().setUndoEnabled(True)  # That clears its history.


def undo(node: Node) -> None:
    if slicer.util.mainWindow() and _editor().segmentationNode() is node:
        _editor().undo()


def editor_state() -> Node:
    """The editor's parameter node, without making the editor."""
    return slicer.mrmlScene.GetSingletonNode(EDITOR, "vtkMRMLSegmentEditorNode")


def _editor() -> Node:
    return slicer.util.getModuleWidget(EDITOR).editor
