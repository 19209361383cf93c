"""Keeps the tools for one organ at hand while Slicer's Segment Editor has the panel's place."""

from collections.abc import Callable, Sequence
from typing import Any

import qt
import slicer
import vtk

from HNMultiAtlasLib.panel.widgets import Widget
from HNMultiAtlasLib.scene import views
from HNMultiAtlasLib.scene.geometry import Node

_NARROW_WINDOW = 1600  # pixels
_LAYOUT_DEPTH = 8
_AXIAL_ONLY = slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView


class EditorDock:
    """Widgets that lie in the panel, and move beside the views while the editor is open."""

    def __init__(
        self, home: Widget, widgets: Sequence[Widget], on_change: Callable[[], None]
    ) -> None:
        self._home, self._widgets, self._on_change = home, widgets, on_change
        self._window = slicer.util.mainWindow()
        self._observers = slicer.util.VTKObservationMixin()
        self._holder: Widget | None = None
        self._selection: tuple[Node | None, str | None] = None, None
        self._layout_before: int | None = None
        self.dock: Widget | None = None
        if self._window:
            self._window.moduleSelector().moduleSelected.connect(self._on_module)

    def follow(self, node: Node | None) -> str | None:
        """Docks if the editor is open on `node`, and then returns the editor's segment."""
        state = views.editor_state()
        is_open = bool(self._window and state) and slicer.util.selectedModule() == views.EDITOR
        self._observers.removeObservers()
        if is_open:
            self._observers.addObserver(state, vtk.vtkCommand.ModifiedEvent, self._on_editor)
        self._selection = _selection(state) if is_open else (None, None)
        is_docked = node is not None and self._selection[0] is node
        self._move_to(self._dock().widget() if is_docked else self._home)
        if self.dock and self.dock.isHidden() == is_docked:
            if is_docked:
                self._make_room()
                self.dock.show()
            else:
                self.dock.hide()
                self._restore_views()
        return self._selection[1] if is_docked else None

    @property
    def is_docked(self) -> bool:
        return self._holder not in (None, self._home)

    def close(self) -> None:
        self._observers.removeObservers()
        self._move_to(self._home)
        if self._window:
            self._window.moduleSelector().moduleSelected.disconnect(self._on_module)
        if self.dock:
            self.dock.deleteLater()

    def _dock(self) -> Widget:
        if self.dock is None:
            self.dock = qt.QDockWidget("Head and Neck Multi-Atlas", self._window)
            self.dock.setObjectName("HNMultiAtlasReview")
            self.dock.setFeatures(
                qt.QDockWidget.DockWidgetMovable | qt.QDockWidget.DockWidgetFloatable
            )
            inside = qt.QWidget(self.dock)
            qt.QVBoxLayout(inside).addStretch(1)
            self.dock.setWidget(inside)
            self.dock.hide()
            self._window.addDockWidget(qt.Qt.RightDockWidgetArea, self.dock)
        return self.dock

    def _make_room(self) -> None:
        """A laptop is too narrow for the editor, two views abreast and the tools."""
        if self._window.property("width") < _NARROW_WINDOW:
            manager = slicer.app.layoutManager()
            self._layout_before = manager.layout
            manager.setLayout(_AXIAL_ONLY)
            # The old views would still widen the window. Each round settles one nested layout.
            for _ in range(_LAYOUT_DEPTH):
                qt.QCoreApplication.sendPostedEvents(None, qt.QEvent.LayoutRequest)

    def _restore_views(self) -> None:
        manager, before = slicer.app.layoutManager(), self._layout_before
        if before is not None and manager.layout == _AXIAL_ONLY:
            manager.setLayout(before)
        self._layout_before = None

    def _move_to(self, holder: Widget) -> None:
        if holder != self._holder:
            self._holder = holder
            for position, widget in enumerate(self._widgets):
                holder.layout().insertWidget(position, widget)

    def _on_module(self) -> None:
        self._on_change()

    def _on_editor(self, state: Node, event: Any) -> None:
        if _selection(state) != self._selection:
            self._on_change()


def _selection(state: Node) -> tuple[Node | None, str | None]:
    return state.GetSegmentationNode(), state.GetSelectedSegmentID()
