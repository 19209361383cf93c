"""One part of the panel: a .ui file, a subclass of Section, and a line in shell.SECTIONS."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer

from HNMultiAtlasLib.panel.widgets import (
    Widget,
    choice,
    load_ui,
    offer,
    select,
    show_all,
    show_text,
)
from HNMultiAtlasLib.scene.geometry import Node
from HNMultiAtlasLib.scene.job import FINISHING, Job, Outcome
from HNMultiAtlasLib.scene.session import PHYSICIST, REMEMBERED, Session
from HNMultiAtlasLib.support.errors import InputError, as_input_errors

BUSY = "Wait for the work in progress, or cancel it."
_POLL_MS = 100


class JobBar:
    """The foot of a section: its job's progress and Cancel, then a message on how it went."""

    def __init__(self, session: Session) -> None:
        self.widget, self.ui = load_ui("JobBar")
        self._session = session
        self._about: Node | None = None  # the CT that was chosen when the message was given
        self._job: Job | None = None
        self._done: Callable[[Any], None]
        self._timer = qt.QTimer(self.widget)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._poll)
        self.ui.cancel.clicked.connect(self.cancel)
        self.say("")

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def run(self, job: Job[Outcome], done: Callable[[Outcome], None]) -> None:
        """`done` gets the job's outcome, unless it fails or is cancelled."""
        self._job, self._done = job, done
        self.say("")
        self._show_progress(job)
        self._on_change()

    def cancel(self) -> None:
        if self._job:
            self._job.cancel()
            self._poll()

    def abandon(self) -> None:
        """Cancels without touching the widgets, which may be gone when Slicer quits."""
        if self._job:
            self._job.cancel()
            self._job = None

    def forget_other_ct(self) -> None:
        if self._about not in (None, self._session.volume):
            self.say("")

    def say(self, text: str, is_error: bool = False) -> None:
        self._about = self._session.volume if text else None
        # This red can be read on Slicer's light and dark styles.
        self.ui.message.setStyleSheet("color: #e0402f; font-weight: bold" if is_error else "")
        show_text(self.ui.message, text.strip())
        self.ui.running.setVisible(self.is_busy)
        self.widget.setVisible(self.is_busy or bool(text))

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        try:
            with as_input_errors():
                yield
        except InputError as error:
            self.say(str(error), is_error=True)
        except Exception:
            self.say("An unexpected error occurred: report it, with Slicer's log.", is_error=True)
            raise

    def _poll(self) -> None:
        job = self._job
        if job is None:
            return
        with self.reporting_errors():
            try:
                job.poll()
            finally:
                if not job.is_running:
                    self._job = None
                    self.say("Cancelled." if job.is_cancelled else "")
                    self._on_change()
            if job.is_running:
                self._show_progress(job)
            elif not job.is_cancelled:
                self._done(job.outcome)

    def _on_change(self) -> None:
        self._session.read_library()
        self._session.changed()

    def _show_progress(self, job: Job) -> None:
        self.ui.bar.setValue(round(100 * job.fraction))
        self.ui.stage.setText(job.stage + time_left(job.seconds_left))
        self.ui.cancel.setEnabled((job.fraction, job.stage) != FINISHING)
        self._timer.start(_POLL_MS if job.is_waiting else 0)


def time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds > 90:
        return f", about {round(seconds / 60)} minutes left"
    return f", about {5 * max(math.ceil(seconds / 5), 1)} seconds left"


class Section:
    ui_file: str  # in Resources/UI, without the suffix
    page = PHYSICIST
    stretch = 0  # its share of the page's spare height
    inside: str | None = None  # the `ui_file` of the section whose `parts` widget holds this one

    def __init__(self, session: Session, is_updating: Callable[[], bool]) -> None:
        self.session, self.logic = session, session.logic
        self._is_updating = is_updating
        self.widget, self.ui = load_ui(self.ui_file)
        self.bar = JobBar(session)
        self.setup()

    def setup(self) -> None:
        """Connects the widgets, once."""

    def refresh(self) -> None:
        """Shows the session, and changes neither it nor the scene."""

    def cleanup(self) -> None:
        """Undoes what the section did outside its own widget. Its job has been cancelled."""

    def on_click(self, button: Widget, action: Callable[[], Any]) -> None:
        """An InputError from `action` is shown under the section."""

        def clicked() -> None:
            self.bar.say("")
            with self.bar.reporting_errors():
                action()
            self.session.changed()

        button.clicked.connect(clicked)

    def add_shortcut(self, keys: str, button: Widget, within: Widget) -> None:
        """It works while `within` is on screen. Holding the keys down does not repeat it."""
        shortcut = qt.QShortcut(qt.QKeySequence(keys), within)
        shortcut.setAutoRepeat(False)
        shortcut.activated.connect(lambda: button.click())

    def on_change(self, signal: Any, action: Callable[[], Any]) -> None:
        """Calls `action` when the user changed the widget, and not when `refresh` did."""

        def changed() -> None:
            if not self._is_updating():
                with self.bar.reporting_errors():
                    action()
                self.session.changed()

        signal.connect(changed)

    def refresh_on(self, *signals: Any) -> None:
        for signal in signals:
            self.on_change(signal, lambda: None)

    def bind_node(self, selector: Widget, role: str) -> None:
        """Keeps the selector's node in the session, under `role`."""
        selector.setMRMLScene(slicer.mrmlScene)
        self.on_change(
            selector.currentNodeIDChanged,
            lambda: self.session.set_node(role, selector.currentNode()),
        )

    def bind_add_to(self, combo: Widget) -> None:
        self.on_change(combo.currentTextChanged, lambda: self.session.set("add to", choice(combo)))

    def show_add_to(self, caption: Widget, combo: Widget, applies: bool = True) -> None:
        sets = {str(path): title for path, title in self.session.structure_sets.items()}
        offer(combo, {"": "Nothing: a set of its own", **sets})
        select(combo, str(self.session.add_to))
        show_all(applies and bool(sets), caption, combo)

    def obstacle(self, reasons: Mapping[str, object] | None = None) -> str:
        """Why a button must wait: this section's job, or the first reason whose value is true."""
        if self.bar.is_busy:
            return BUSY
        return next((reason for reason, holds in (reasons or {}).items() if holds and reason), "")

    @property
    def library(self) -> Path:
        """For a button that is disabled until there is one."""
        assert self.session.library
        return self.session.library.path

    def use_library(self, path: str) -> None:
        """A real library that opens is remembered for the next scene and the next start."""
        self.session.set("library", path)
        self.session.read_library()
        if self.session.library and not self.session.library.manifest.is_phantom:
            qt.QSettings().setValue(REMEMBERED["library"], str(self.session.library.path))
