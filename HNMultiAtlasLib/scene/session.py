"""The CT and the contours that are being worked on, and how they follow the scene."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer
import vtk

from HNMultiAtlasLib.imaging.findings import Finding
from HNMultiAtlasLib.scene import dicom, drafts, segments, views
from HNMultiAtlasLib.scene.bridge import Delivery, check_drawn_on, check_in_place
from HNMultiAtlasLib.scene.choices import Choices, typed_path
from HNMultiAtlasLib.scene.correction import Correction
from HNMultiAtlasLib.scene.geometry import Node
from HNMultiAtlasLib.scene.hierarchy import VOLUME, may_be_ct, patient_id
from HNMultiAtlasLib.scene.logic import Logic
from HNMultiAtlasLib.scene.rows import OrganRow
from HNMultiAtlasLib.scene.shading import Shading
from HNMultiAtlasLib.support.errors import InputError

REMEMBERED = {  # choices that outlast the scene, by their keys in the application's settings
    "library": "HNMultiAtlas/Library",
    "template": "HNMultiAtlas/Template",
    "template file": "HNMultiAtlas/TemplateFile",
}
CONTOUR, REVIEW, EXPORT, PHYSICIST = PAGES = "Contour", "Review", "Export", "Physicist"
_SEGMENTATION = "vtkMRMLSegmentationNode"
_SEGMENT_EVENTS = "SegmentAdded", "SegmentRemoved", "SegmentModified"
_VOXEL_EVENTS = "SourceRepresentationModified", "RepresentationModified"


class Session(Choices):
    def __init__(
        self, logic: Logic, parameter_node: Callable[[], Node], on_change: Callable[[], None]
    ) -> None:
        super().__init__(parameter_node, on_change)
        self.logic = logic
        self._backgrounds: list[Node] = []  # of the views, as last followed
        self._has_new_contours = False
        self._gone_to: tuple[Node, str] | None = None
        self.page = CONTOUR
        self.remark = ""  # on the last delivery, until the first organ is left
        self.rows: list[OrganRow] = []  # of `segmentation`, as last read
        self.organ: Correction | None = None  # the selected one, if it can be spread
        self.organ_problem = ""
        self.shading, self.shows_shading = Shading(), False
        self.scene_was_replaced = True  # and `react` has not yet been called
        self.problems: dict[str, str] = {}  # why a derived structure cannot follow, by its ID
        self.contours_problem = ""
        self.structure_sets: dict[Path, str] = {}  # the CT's, in Slicer's database, with titles
        self._sets_of: Node | None = None
        self._observers, scene = slicer.util.VTKObservationMixin(), slicer.mrmlScene
        self._observers.addObserver(scene, scene.StartBatchProcessEvent, self._on_batch)
        for event in scene.EndBatchProcessEvent, scene.NodeRemovedEvent:
            self._observers.addObserver(scene, event, self._on_scene)
        self._observers.addObserver(scene, scene.NodeAddedEvent, self._on_node_added)

    def react(self) -> None:
        """Call it soon after `on_change`, not inside: a stroke or an Undo sends many events."""
        if self.scene_was_replaced:
            self.scene_was_replaced = False
            for name, key in REMEMBERED.items():
                self.set(name, self.get(name, "") or slicer.util.settingsValue(key, ""))
            self.page = REVIEW if self.segmentation and self.page == CONTOUR else self.page
        self._follow_views()
        self.read_library(again=False)
        self._observe_segments()
        if self.volume is not self._sets_of:
            self.read_structure_sets()
        self._read_rows()
        if self.rows and segments.volume_of(self.segmentation) not in (None, self.volume):
            self.segmentation = self.segmentation  # They have just been linked to another CT.
        if self.rows and self.selected is None:
            self.selected = self.rows[0].segment_id
        if not self.rows and self.page in (REVIEW, EXPORT):
            self.page = CONTOUR
        self._read_organ()

    def close(self) -> None:
        self._observers.removeObservers()
        self.shading.hide()

    def read_structure_sets(self) -> None:
        self._sets_of = self.volume
        self.structure_sets = dicom.structure_sets(self.volume) if self.volume else {}

    @property
    def add_to(self) -> Path | None:
        chosen = Path(self.get("add to", ""))
        return chosen if chosen in self.structure_sets else None

    @property
    def earlier(self) -> Path | tuple[Node, Node] | None:
        """The earlier case of a re-plan, once it is wholly chosen."""
        node = self.node("Earlier")
        if node is None:
            return typed_path(self.get("earlier folder", ""))
        volume = segments.volume_of(node) or self.node("EarlierCT")
        return (volume, node) if volume else None

    def suggest_earlier(self) -> None:
        """The latest contours in the scene that are this patient's on another CT."""
        number = self.volume and patient_id(self.volume)
        for node in slicer.util.getNodesByClass(_SEGMENTATION):
            own = segments.volume_of(node)
            if number and own not in (None, self.volume) and patient_id(own) == number:
                self.set_node("Earlier", node)

    def _read_rows(self) -> None:
        try:
            self.problems = self.logic.update_derived(self.segmentation, self.add_to)
            self.rows, self.contours_problem = self.logic.rows(self.segmentation, self.volume), ""
        except InputError as error:
            self.rows, self.contours_problem = [], str(error)

    def _read_organ(self) -> None:
        self.organ, self.organ_problem = None, ""
        try:
            if self.selected:
                self.organ = self.logic.correction(self.segmentation, self.selected)
            else:
                self.logic.end_correction()
        except InputError as error:
            self.organ_problem = str(error)
        if self.organ and self.shows_shading:
            self.shading.show(self.organ)
        else:
            self.shading.hide()

    def _observe_segments(self) -> None:
        self._observers.removeObservers(self._on_segments)
        if self.segmentation:
            for name in _SEGMENT_EVENTS + _VOXEL_EVENTS:
                event = getattr(slicer.vtkSegmentation, name)
                self._observers.addObserver(self.segmentation, event, self._on_segments)

    def _on_batch(self, caller: Any, event: Any) -> None:
        self.scene_was_replaced = True

    def _on_scene(self, caller: Any, event: Any) -> None:
        self.changed()

    def _on_segments(self, caller: Any, event: Any) -> None:
        self.changed()

    def _on_layers(self, caller: Any, event: Any) -> None:
        self.changed()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_added(self, caller: Any, event: Any, node: Node) -> None:
        self._has_new_contours |= node.IsA(_SEGMENTATION) and not node.GetHideFromEditors()
        self.changed()

    @property
    def volume(self) -> Node:
        return self.node("CT")

    @volume.setter
    def volume(self, volume: Node) -> None:
        self._take(volume)
        if self.volume and self.volume.GetImageData():
            views.show(self.segmentation, self.volume)

    def _take(self, volume: Node) -> None:
        """Another CT brings its own contours along, so that none are shown for the wrong one."""
        if volume is not self.volume:
            self.set_node("CT", volume)
            for role in "Segmentation", "Landmarks", "Earlier", "EarlierCT":
                self.set_node(role, None)
            for name in "earlier folder", "earlier set", "same patient", "source":
                self._node().UnsetParameter(name)
            self.remark = ""
            self._find_contours()

    def _find_contours(self) -> None:
        """The latest of ours that are this CT's, also among those from files."""
        volume = self.volume
        if not (volume and volume.GetImageData()):
            return
        for node in filter(segments.holds_ours, slicer.util.getNodesByClass(_SEGMENTATION)[::-1]):
            was_linked = segments.volume_of(node) is not None
            if not was_linked:
                drafts.link(node, volume)
            own = segments.volume_of(node)
            if own is volume or (own and not was_linked):
                self.set_node("CT", own)
                self.set_node("Segmentation", node)
                if own is not volume:  # It is a straightened copy.
                    views.show(node, own)
                self.page = REVIEW if self.page == CONTOUR else self.page
                break
        views.show_contours(self.segmentation, self.volume)

    def _follow_views(self) -> None:
        """Once no view shows the chosen CT but another one, as on loading, that one is chosen."""
        self._observers.removeObservers(self._on_layers)
        for layers in slicer.util.getNodesByClass(views.LAYERS):
            self._observers.addObserver(layers, vtk.vtkCommand.ModifiedEvent, self._on_layers)
        shown = views.backgrounds()
        if not self.volume or (shown != self._backgrounds and self.volume not in shown):
            loaded = [] if self.volume else slicer.util.getNodesByClass(VOLUME)[::-1]
            self._take(next(filter(may_be_ct, shown + loaded), self.volume))
        if self._has_new_contours and not self.segmentation:
            self._find_contours()
        self._backgrounds, self._has_new_contours = views.backgrounds(), False

    def deliver(self, delivery: Delivery) -> None:
        self.segmentation = delivery.segmentation
        self.rows = self.logic.rows(delivery.segmentation, delivery.volume)
        self.page = REVIEW
        first = next((row for row in self.rows if row.is_due), self.rows[0])
        self.go_to(first.segment_id)

    @property
    def segmentation(self) -> Node:
        return self.node("Segmentation")

    @segmentation.setter
    def segmentation(self, node: Node) -> None:
        if node and segments.volume_of(node):
            self._take(segments.volume_of(node))
        elif node and self.volume:
            check_drawn_on(node, self.volume)
        self.set_node("Segmentation", node)
        if node and self.volume:
            views.show(node, self.volume)

    def go_to(self, segment_id: str) -> None:
        """Selects an organ, and shows it on its own CT."""
        node, self.selected, self.remark = self.segmentation, segment_id, ""
        views.select_in_editor(node, segment_id)
        if self.volume:
            views.show_segment(node, self.volume, segment_id)
        views.centre_on_segment(node, segment_id)
        self._gone_to = node, segment_id

    def go_to_finding(self, finding: Finding) -> None:
        assert self.selected
        self.go_to(self.selected)
        views.centre_on_point(self.segmentation, finding.point)

    def approve_and_next(self) -> bool:
        """Returns whether there is a next. An organ that needs no approval is only passed."""
        node, volume, row = self.segmentation, self.volume, self.row
        assert row
        if row.awaits_approval:
            if not volume:
                raise InputError("Load the CT that these contours belong to.")
            check_drawn_on(node, volume)
            check_in_place(node, volume)
            was_met = self._gone_to == (node, row.segment_id) or views.cuts(node, row.segment_id)
            if not (was_met and views.shows_segment(node, volume, row.segment_id)):
                views.show_slices()
                self.go_to(row.segment_id)
                raise InputError(
                    "Not approved: the views did not show this organ on its own CT. They do now, "
                    "so review it and approve again."
                )
            self.logic.approve(node, row.segment_id)
        place = self.rows.index(row)
        later = [one for one in self.rows[place + 1 :] if one.is_due]
        waiting = later + [one for one in self.rows[:place] if one.awaits_approval]
        if waiting:
            self.go_to(waiting[0].segment_id)
        else:
            self.page = EXPORT
        return bool(waiting)

    @property
    def row(self) -> OrganRow | None:
        selected = self.selected
        return next((row for row in self.rows if row.segment_id == selected), None)

    @property
    def selected(self) -> str | None:
        """The ID of the segment that is selected in the result table."""
        chosen = self.get("selected", "")
        return chosen if chosen in segments.segment_ids(self.segmentation) else None

    @selected.setter
    def selected(self, segment_id: str | None) -> None:
        self.set("selected", segment_id or "")
