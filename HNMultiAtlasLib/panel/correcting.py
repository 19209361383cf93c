"""Correcting the selected organ: where to look, spreading, the slider and approval."""

from functools import partial

import slicer

from HNMultiAtlasLib.panel import widgets, wording
from HNMultiAtlasLib.panel.editor_dock import EditorDock
from HNMultiAtlasLib.panel.section import Section
from HNMultiAtlasLib.scene import correction, segments, views
from HNMultiAtlasLib.scene.correction import Correction
from HNMultiAtlasLib.scene.dicom import whose
from HNMultiAtlasLib.scene.geometry import Node
from HNMultiAtlasLib.scene.hierarchy import DEFORMED
from HNMultiAtlasLib.scene.rows import OrganRow
from HNMultiAtlasLib.scene.session import REVIEW

_NOTCHES = 20  # of the slider, to each side
_STEP = 4  # notches
_VISIBLE_SLICES = 6
_MODULE = "HNMultiAtlas"


class CorrectingSection(Section):
    ui_file, page = "Review", REVIEW

    def setup(self) -> None:
        ui = self.ui
        ui.home.layout().addWidget(self.bar.widget)
        self.docking = EditorDock(ui.home, [ui.tools, self.bar.widget], self.session.changed)
        self._shown: tuple[Node, str | None] | None = None
        self._listed: dict[int, list[str]] = {}
        self._has_dragged = self._was_docked = False
        ui.looseness.setRange(-_NOTCHES, _NOTCHES)
        self.on_click(ui.doubtful, self._next_doubtful)
        self.on_click(ui.keep, self._keep)
        self.on_click(ui.spread, self._spread)
        self.on_click(ui.release, self._release)
        self.on_click(ui.undo, lambda: views.undo(self.session.segmentation))
        self.on_click(ui.tighter, partial(self._step, -_STEP))
        self.on_click(ui.looser, partial(self._step, _STEP))
        self.on_click(ui.correct, self._open_editor)
        self.on_click(ui.back, lambda: slicer.util.selectModule(_MODULE))
        self.on_click(ui.approve, self._approve)
        self.on_click(ui.withdraw, self._withdraw)
        self.on_click(ui.remake, self._remake)
        self.on_change(ui.blend.toggled, self._blend)
        ui.notes.linkActivated.connect(self._go_to_finding)
        for keys, button in [
            ("Ctrl+Return", ui.approve),
            ("Ctrl+Enter", ui.approve),
            ("Ctrl+J", ui.doubtful),
            ("Ctrl+K", ui.keep),
            ("Ctrl+E", ui.spread),
        ]:
            self.add_shortcut(keys, button, ui.tools)
        self.on_change(ui.looseness.valueChanged, self._slide)
        self.on_change(ui.looseness.sliderReleased, self._end_drag)
        self.on_change(ui.slices.cellClicked, self._show_listed)
        self.on_change(ui.shading.toggled, self._store_shading)
        self.refresh_on(ui.slices.itemSelectionChanged)

    def follow_editor(self) -> None:
        """The segment that is chosen in the Segment Editor becomes the selected one."""
        session = self.session
        ids = segments.segment_ids(session.segmentation)
        in_editor = self.docking.follow(session.segmentation if ids else None)
        if self.docking.is_docked and not self._was_docked:
            views.allow_overlap()
        if in_editor != session.selected and in_editor in ids:
            session.selected = in_editor

    def refresh(self) -> None:
        session, row = self.session, self.session.row
        shown = (session.segmentation, session.selected) if row else None
        if shown != self._shown:
            self._shown, self._listed = shown, {}
            self.ui.slices.clearSelection()
            self.bar.say("")
        self._show_place()
        if row:
            self._show(row, session.organ, session.organ_problem)

    def cleanup(self) -> None:
        self.docking.close()

    def _store_shading(self) -> None:
        self.session.shows_shading = self.ui.shading.isChecked()

    def _show_place(self) -> None:
        """Beside the editor the tools unfold, and stand in for the top of the panel."""
        ui, volume, is_docked = self.ui, self.session.volume, self.docking.is_docked
        if is_docked != self._was_docked:
            self._was_docked = is_docked
            ui.fold.setProperty("collapsed", not is_docked)
        widgets.show_text(ui.patient, whose(volume) if is_docked and volume else "")
        ui.correct.setVisible(not is_docked)
        ui.back.setVisible(is_docked)

    def _read_organ(self) -> Correction:
        assert self.session.selected
        return self.logic.correction(self.session.segmentation, self.session.selected)

    def _show(self, row: OrganRow, organ: Correction | None, reason: str) -> None:
        ui = self.ui
        ui.organ.setText(wording.headline(row))
        node, problem = self.session.segmentation, self.session.problems.get(row.segment_id)
        widgets.show_text(ui.notes, wording.notes(row, problem or self.session.remark))
        ui.blend.setVisible(node.GetNodeReference(DEFORMED) is not None)
        ui.blend.setChecked(views.is_blended(node))
        ui.remake.setVisible(row.recipe.role == "derived" and row.state == "edited")
        widgets.show_text(ui.reason, reason)
        for widget in ui.doubtful, ui.keep, ui.spread, ui.tighter, ui.looseness, ui.looser:
            widget.setEnabled(not reason)
        ui.shading.setEnabled(not reason)
        widgets.enable_unless(ui.correct, self._obstacle_to_editing())
        ui.approve.setText("Approve and next" if row.awaits_approval else "Next")
        ui.withdraw.setVisible(row.state == "approved")
        if not ui.looseness.isSliderDown():
            ui.looseness.setValue(round(_NOTCHES * organ.notes.looseness) if organ else 0)
        self._list_slices(organ)
        is_chosen = organ and organ.kept.intersection(self._selected())
        widgets.enable_unless(ui.release, "" if is_chosen else "Select kept slices in the list.")

    def _list_slices(self, organ: Correction | None) -> None:
        listed = _slice_rows(organ) if organ else {}
        self.ui.list.setVisible(bool(listed))
        if organ and listed != self._listed:
            kept = len(organ.kept)
            self.ui.counts.setText(f"Slices kept: {kept}. Moved: {len(listed) - kept}.")
            self.ui.slices.clearSelection()
            widgets.fill_table(
                self.ui.slices, ["Slice", "State"], list(listed.values()), _VISIBLE_SLICES
            )
        self._listed = listed

    def _selected(self) -> list[int]:
        rows = widgets.selected_rows(self.ui.slices)
        return [index for row, index in enumerate(self._listed) if row in rows]

    def _show_listed(self) -> None:
        if len(chosen := self._selected()) == 1:
            correction.show_slice(self._read_organ(), chosen[0])

    def _next_doubtful(self) -> None:
        organ = self._read_organ()
        point = organ.next_doubtful()
        if point is None:
            self.bar.say("No further slice to suggest. Look through them all before approving.")
        else:
            views.centre_on_point(organ.node, point)

    def _keep(self) -> None:
        organ = self._read_organ()
        organ.keep(correction.shown_slice(organ))

    def _spread(self) -> None:
        if not self._read_organ().spread():
            self.bar.say("Nothing moved: correct another slice, or release some that are kept.")

    def _release(self) -> None:
        organ = self._read_organ()
        organ.release(organ.kept.intersection(self._selected()))
        self.bar.say("The released slices will be redrawn when you next spread.")

    def _slide(self) -> None:
        """A drag is one undo step. Nothing else that moves the slider counts, such as the wheel."""
        slider = self.ui.looseness
        if slider.isSliderDown():
            self._read_organ().spread(slider.property("value") / _NOTCHES, self._has_dragged)
            self._has_dragged = True
            self.bar.say("")

    def _step(self, notches: int) -> None:
        organ = self._read_organ()
        organ.spread(min(max(organ.notes.looseness + notches / _NOTCHES, -1), 1))

    def _end_drag(self) -> None:
        self._has_dragged = False

    def _obstacle_to_editing(self) -> str:
        transform = self.session.segmentation.GetParentTransformNode()
        if self.session.volume is None:
            return "Load the CT that these contours belong to."
        if transform and not transform.IsTransformToWorldLinear():
            return "Slicer cannot paint under a warping transform: remove or harden it first."
        return "" if slicer.util.mainWindow() else "The Segment Editor needs Slicer's main window."

    def _open_editor(self) -> None:
        views.open_editor(self.session.segmentation, self.session.volume, self.session.selected)
        views.give_keys_to_views()

    def _approve(self) -> None:
        if not self.session.approve_and_next() and self.docking.is_docked:
            slicer.util.selectModule(_MODULE)
        views.give_keys_to_views()

    def _go_to_finding(self, number: str) -> None:
        assert self.session.row
        with self.bar.reporting_errors():
            self.session.go_to_finding(self.session.row.findings[int(number)])
        views.give_keys_to_views()

    def _blend(self) -> None:
        views.blend(self.session.segmentation, self.ui.blend.isChecked())

    def _remake(self) -> None:
        assert self.session.selected
        self.logic.remake(self.session.segmentation, self.session.selected)

    def _withdraw(self) -> None:
        assert self.session.selected
        self.logic.withdraw(self.session.segmentation, self.session.selected)


def _slice_rows(organ: Correction) -> dict[int, list[str]]:
    """From the top of the head down."""
    states = dict.fromkeys(organ.notes.moved, "Moved: check it")
    states |= dict.fromkeys(organ.kept, "Kept")
    states |= dict.fromkeys(organ.changed, "Kept, not yet spread")
    heights = {index: correction.position_mm(organ, index) for index in states}
    downward = sorted(states, key=lambda index: -heights[index])
    return {index: [f"S {heights[index]:.1f} mm", states[index]] for index in downward}
