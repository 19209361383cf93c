"""The panel: its pages of sections, kept in step with the scene."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import qt
import slicer

from HNMultiAtlasLib.panel.commissioning import CommissioningSection, CompareSection
from HNMultiAtlasLib.panel.contouring import BatchSection, ContourSection
from HNMultiAtlasLib.panel.correcting import CorrectingSection
from HNMultiAtlasLib.panel.exporting import ExportSection, OfferSection
from HNMultiAtlasLib.panel.first_run import FirstRunSection
from HNMultiAtlasLib.panel.importing import ImportSection
from HNMultiAtlasLib.panel.results import ResultsSection
from HNMultiAtlasLib.panel.section import Section
from HNMultiAtlasLib.panel.upkeep import (
    CasesSection,
    DetailsSection,
    HistorySection,
    LibrarySection,
    OffersSection,
)
from HNMultiAtlasLib.panel.widgets import Widget, load_ui, scrolling_page, show_text
from HNMultiAtlasLib.scene import views
from HNMultiAtlasLib.scene.dicom import whose
from HNMultiAtlasLib.scene.geometry import Node
from HNMultiAtlasLib.scene.logic import Logic
from HNMultiAtlasLib.scene.session import EXPORT, PAGES, PHYSICIST, REVIEW, Session

SECTIONS: list[type[Section]] = [
    FirstRunSection,
    ContourSection,
    ResultsSection,
    CorrectingSection,
    ExportSection,
    OfferSection,
    LibrarySection,
    CasesSection,
    ImportSection,
    OffersSection,
    HistorySection,
    DetailsSection,
    CommissioningSection,
    CompareSection,
    BatchSection,
]

_WIDTH_IN_LINES = 30
_LOW_WINDOW = 850  # pixels

Kind = TypeVar("Kind", bound=Section)


class Panel:
    def __init__(self, parent: Widget, logic: Logic, parameter_node: Callable[[], Node]) -> None:
        self.session = Session(logic, parameter_node, self._update_soon)
        self._is_busy = self._is_closed = self._is_entered = self._probe_is_in_the_way = False
        self._folded_probe: Widget | None = None
        self._timer = qt.QTimer(parent)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self.update)
        self.sections = [kind(self.session, self._is_updating) for kind in SECTIONS]
        self.widget, self.ui = load_ui("Panel")
        self._lay_out()
        parent.layout().addWidget(self.widget, 1)
        self.ui.pages.currentChanged.connect(self._on_page)
        self.update()

    def _lay_out(self) -> None:
        """Each page scrolls by itself, so that a long one does not lengthen the others."""
        # Slicer would otherwise widen its panel, and scroll it, for the largest page.
        self.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Ignored)
        self.widget.setMinimumWidth(_WIDTH_IN_LINES * self.widget.fontMetrics().height())
        self.widget.layout().setStretchFactor(self.ui.pages, 1)
        for title in PAGES:
            area = scrolling_page(self.ui.pages)
            self.ui.pages.addTab(area, title)
            page, sections = area.widget().layout(), [s for s in self.sections if s.page == title]
            for section in sections:
                holders = (s.ui.parts.layout() for s in sections if s.ui_file == section.inside)
                layout = next(holders, page)
                layout.addWidget(section.widget, section.stretch)
                if not section.bar.widget.parent():
                    layout.addWidget(section.bar.widget)
            if not any(section.stretch for section in sections):
                page.addStretch(1)

    def section(self, kind: type[Kind]) -> Kind:
        return next(section for section in self.sections if isinstance(section, kind))

    def enter(self) -> None:
        self.session.read_library()
        self.session.read_structure_sets()
        self._is_entered = True
        views.show_slices()
        self.update()

    def exit(self) -> None:
        self._is_entered = False
        self._update_soon()

    def _fold_data_probe(self, is_in_the_way: bool) -> None:
        """On a laptop it takes a third of the panel's height, or hides the brush's options."""
        window, was_in_the_way = slicer.util.mainWindow(), self._probe_is_in_the_way
        self._probe_is_in_the_way = is_in_the_way
        if self._folded_probe and not is_in_the_way:
            self._folded_probe.setProperty("collapsed", False)
            self._folded_probe = None
        if is_in_the_way > was_in_the_way and window and window.property("height") < _LOW_WINDOW:
            probe = slicer.util.findChild(window, "DataProbeCollapsibleWidget")
            if not probe.property("collapsed"):
                probe.setProperty("collapsed", True)
                self._folded_probe = probe

    def update(self) -> None:
        """Lets the session react to what has happened, and then shows it."""
        if self._is_closed or slicer.mrmlScene.IsBatchProcessing():
            return
        self._timer.stop()
        with self._ignoring_signals():
            self.section(CorrectingSection).follow_editor()
            self.session.react()
        self._fold_data_probe(self._is_entered or self.section(CorrectingSection).docking.is_docked)
        self.refresh()

    def refresh(self) -> None:
        """Shows the session, and changes nothing in the scene."""
        with self._ignoring_signals():
            self._show_header()
            for section in self.sections:
                if section.page != PHYSICIST:
                    section.bar.forget_other_ct()
                section.refresh()

    def _show_header(self) -> None:
        ui, session = self.ui, self.session
        ui.patient.setText(whose(session.volume) if session.volume else "No CT is loaded.")
        show_text(ui.caution, session.contours_problem or session.library_caution)
        for title in REVIEW, EXPORT:
            ui.pages.setTabEnabled(PAGES.index(title), bool(session.rows))
        ui.pages.setCurrentIndex(PAGES.index(session.page))

    def _on_page(self) -> None:
        if not self._is_updating():
            self.session.page = PAGES[self.ui.pages.property("currentIndex")]
            self.session.changed()

    def cleanup(self) -> None:
        """Jobs end first, whatever becomes of the widgets. Slicer may call this a second time."""
        if self._is_closed:
            return
        self._is_closed = True
        self._fold_data_probe(False)
        for section in self.sections:
            section.bar.abandon()
        self.session.close()
        for section in self.sections:
            section.cleanup()

    def _is_updating(self) -> bool:
        """Node selectors also change by themselves while a scene is closed or opened."""
        return self._is_closed or self._is_busy or self.session.scene_was_replaced

    @contextmanager
    def _ignoring_signals(self) -> Iterator[None]:
        self._is_busy = True
        try:
            yield
        finally:
            self._is_busy = False

    def _update_soon(self) -> None:
        self._timer.start(0)
