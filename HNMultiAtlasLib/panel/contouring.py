"""The sections that contour: one CT, and a folder of patients."""

import os
from functools import partial
from pathlib import Path

import ctk
import qt
import slicer

from HNMultiAtlasLib.formats.structure_template import NO_TEMPLATE, SHIPPED
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.methods.method import FUSIONS, METHODS, REGISTRATIONS
from HNMultiAtlasLib.methods.published.options import OPTIONS, applicable_options
from HNMultiAtlasLib.panel import widgets
from HNMultiAtlasLib.panel.section import BUSY, Section
from HNMultiAtlasLib.pipeline.batch_summary import SUMMARY
from HNMultiAtlasLib.scene import views
from HNMultiAtlasLib.scene.bridge import Delivery
from HNMultiAtlasLib.scene.choices import TEMPLATE_FILE
from HNMultiAtlasLib.scene.geometry import Node
from HNMultiAtlasLib.scene.segments import volume_of
from HNMultiAtlasLib.scene.session import CONTOUR, REMEMBERED, REVIEW
from HNMultiAtlasLib.scene.volumes import is_phantom

_AS_METHOD = {"": "As in the method"}
_CHOICES = {
    "method": {name: method.title for name, method in METHODS.items()},
    "registration": _AS_METHOD | {name: name for name in REGISTRATIONS},
    "fusion": _AS_METHOD | {name: name for name in FUSIONS},
}
_SOURCES = {"": "A library", "earlier": "This patient's earlier contours"}
_TEMPLATES = {SHIPPED: "The usual head-and-neck one", TEMPLATE_FILE: "From a file"}


class ContourSection(Section):
    ui_file, page = "Contour", CONTOUR

    def setup(self) -> None:
        ui = self.ui
        self.organ_boxes = widgets.Checklist(ui.organs, self.on_change, self._store_organs, 2)
        ui.parts.layout().addWidget(self.bar.widget)
        self.option_rows = {name: self._add_option(name) for name in OPTIONS}
        widgets.choose_folders(ui.library, ui.earlierFolder)
        widgets.offer(ui.source, _SOURCES)
        ui.templateFile.filters = ctk.ctkPathLineEdit.Files
        for selector in ui.volume, ui.output:
            selector.setMRMLScene(slicer.mrmlScene)
        self.bind_node(ui.landmarks, "Landmarks")
        self.on_change(ui.volume.currentNodeIDChanged, self._store_volume)
        self.on_change(ui.output.currentNodeIDChanged, self._store_output)
        self.on_change(ui.library.currentPathChanged, self._store_library)
        for name, choices in _CHOICES.items():
            widgets.offer(getattr(ui, name), choices)
            self.on_change(getattr(ui, name).currentTextChanged, self._store_method)
        self.bind_node(ui.earlier, "Earlier")
        self.bind_node(ui.earlierCt, "EarlierCT")
        self.bind_add_to(ui.addTo)
        self.on_change(ui.source.currentTextChanged, self._store_source)
        for signal in (
            ui.earlierFolder.currentPathChanged,
            ui.earlierSet.textChanged,
            ui.samePatient.toggled,
        ):
            self.on_change(signal, self._store_earlier)
        for signal in ui.template.currentTextChanged, ui.templateFile.currentPathChanged:
            self.on_change(signal, self._store_template)
        self.on_click(ui.useTemplate, self._use_template)
        self.on_click(ui.apply, self._apply)

    def refresh(self) -> None:
        ui, session, library = self.ui, self.session, self.session.library
        ui.volume.setCurrentNode(session.volume)
        ui.output.setCurrentNode(session.segmentation)
        ui.landmarks.setCurrentNode(session.node("Landmarks"))
        self._show_source()
        self._show_template()
        organs = library.organs if library else {}
        self.organ_boxes.show({n: o.output_name for n, o in organs.items()}, session.organs)
        count = f" ({len(session.organs)} of {len(organs)})" if organs else ""
        ui.advanced.setProperty("text", f"Organs{count} and method")
        for name in _CHOICES:
            widgets.select(getattr(ui, name), session.get(name, ""))
        self._show_options()
        widgets.enable_unless(ui.apply, self._obstacle(), ui.reason)
        if self.bar.is_busy:
            ui.reason.hide()

    def _show_source(self) -> None:
        ui, session, earlier = self.ui, self.session, self.session.node("Earlier")
        library, is_replanning = session.library, session.is_replanning
        widgets.select(ui.source, session.get("source", ""))
        widgets.show_path(ui.library, session.get("library", ""))
        widgets.show_all(not is_replanning, ui.libraryCaption, ui.library, ui.advanced)
        about = describe(library) if library and not is_replanning else ""
        standing = session.library_standing * bool(about and session.is_commissioned)
        widgets.show_text(ui.about, f"{about}\n{standing}".strip())
        ui.earlier.setCurrentNode(earlier)
        ui.earlierCt.setCurrentNode(session.node("EarlierCT"))
        widgets.show_path(ui.earlierFolder, session.get("earlier folder", ""))
        ui.samePatient.setChecked(session.get("same patient", False))
        widgets.show_all(is_replanning, ui.earlierCaption, ui.earlier, ui.samePatient)
        for_folder = ui.earlierFolderCaption, ui.earlierFolder, ui.earlierSetCaption, ui.earlierSet
        widgets.show_all(is_replanning and not earlier, *for_folder)
        if ui.earlierSet.property("text") != session.get("earlier set", ""):
            ui.earlierSet.setText(session.get("earlier set", ""))
        lacks_ct = bool(earlier and not volume_of(earlier))
        widgets.show_all(is_replanning and lacks_ct, ui.earlierCtCaption, ui.earlierCt)

    def _show_template(self) -> None:
        ui, session, chosen = self.ui, self.session, self.session.get("template", "")
        if session.library and session.library.manifest.structure_template:
            widgets.offer(ui.template, {"": "The library's", **_TEMPLATES, NO_TEMPLATE: "None"})
        else:
            widgets.offer(ui.template, {"": "None", **_TEMPLATES})
        widgets.select(ui.template, chosen)
        widgets.show_path(ui.templateFile, session.get("template file", ""))
        ui.templateFile.setVisible(chosen == TEMPLATE_FILE)
        has_template = ui.template.property("currentText") != "None"
        ui.useTemplate.setVisible(has_template and bool(session.rows))
        widgets.enable_unless(ui.useTemplate, self.obstacle())
        self.show_add_to(ui.addToCaption, ui.addTo, has_template)

    def _obstacle(self) -> str:
        session = self.session
        if self.bar.is_busy:
            return BUSY
        if session.get("template", "") == TEMPLATE_FILE and session.template == NO_TEMPLATE:
            return "Choose the template's file."
        if session.is_replanning and session.volume:
            return "" if session.earlier else "Choose the earlier contours and their CT."
        if problem := session.engine_obstacle:
            return problem
        if session.volume is None:
            return "Load a head-and-neck CT."
        assert session.library
        if session.library.manifest.is_phantom and not is_phantom(session.volume):
            return "This library is made of phantoms: choose a real one for a patient's CT."
        return ""

    def _apply(self) -> None:
        session = self.session
        volume, output, points = session.volume, session.segmentation, session.node("Landmarks")
        template, add_to = session.read_template() or NO_TEMPLATE, session.add_to
        if session.is_replanning and session.earlier:
            is_same = session.get("same patient", False)
            choose = list(filter(None, [session.get("earlier set", "").strip()]))
            job = self.logic.replan(
                volume, session.earlier, output, is_same, template, add_to, choose
            )
        else:
            settings = session.settings()
            job = self.logic.contour(
                volume, self.library, settings, output, points, template, add_to
            )
        self.bar.run(job, partial(self._finished, volume))

    def _use_template(self) -> None:
        session = self.session
        if template := session.read_template():
            job = self.logic.apply_template(session.segmentation, template, session.add_to)
            self.bar.run(job, lambda _: setattr(session, "page", REVIEW))

    def _finished(self, volume: Node, delivery: Delivery) -> None:
        if self.session.volume not in (volume, delivery.volume):
            name = delivery.volume.GetName()
            self.bar.say(f"The contours of '{name}' are ready: choose that CT to review them.")
            return
        self.session.deliver(delivery)
        views.give_keys_to_views()
        remarks = list(delivery.notes)
        if names := ", ".join(delivery.spared):
            remarks.append(f"Not replaced, since someone worked on them: {names}.")
        if delivery.volume is not volume:
            remarks.append(
                "The slices are tilted or uneven: the contours are on a straightened copy."
            )
        self.session.remark = " ".join(remarks)

    def _add_option(self, name: str) -> tuple[widgets.Widget, widgets.Widget]:
        option, parent = OPTIONS[name], self.ui.options
        label, edit = qt.QLabel(f"{name}:", parent), qt.QLineEdit(parent)
        values = "1 for on, 0 for off" if option.is_switch else f"{option.low:g} to {option.high:g}"
        edit.setToolTip(widgets.tooltip(f"{option.meaning} ({values})"))
        edit.setPlaceholderText("by organ" if option.default is None else f"{option.default:g}")
        parent.layout().addRow(label, edit)
        self.on_change(edit.textChanged, self._store_options)
        return label, edit

    def _show_options(self) -> None:
        applicable, typed = (
            applicable_options(self.session.method.recipe),
            self.session.get("options", {}),
        )
        for name, (label, edit) in self.option_rows.items():
            label.setVisible(name in applicable)
            edit.setVisible(name in applicable)
            if edit.property("text") != typed.get(name, ""):
                edit.setText(typed.get(name, ""))
        self.ui.options.setVisible(bool(applicable))

    def _store_volume(self) -> None:
        self.session.volume = self.ui.volume.currentNode()

    def _store_output(self) -> None:
        self.session.segmentation = self.ui.output.currentNode()

    def _store_source(self) -> None:
        self.session.set("source", widgets.choice(self.ui.source))
        self.session.suggest_earlier()

    def _store_earlier(self) -> None:
        self.session.set("earlier folder", self.ui.earlierFolder.property("currentPath"))
        self.session.set("earlier set", self.ui.earlierSet.property("text"))
        self.session.set("same patient", self.ui.samePatient.isChecked())

    def _store_template(self) -> None:
        chosen = widgets.choice(self.ui.template), self.ui.templateFile.property("currentPath")
        for name, value in zip(("template", "template file"), chosen, strict=True):
            self.session.set(name, value)
            qt.QSettings().setValue(REMEMBERED[name], value)

    def _store_library(self) -> None:
        self.use_library(self.ui.library.property("currentPath"))

    def _store_organs(self) -> None:
        self.session.set("unticked", self.organ_boxes.having(ticked=False))

    def _store_method(self) -> None:
        for name in _CHOICES:
            self.session.set(name, widgets.choice(getattr(self.ui, name)))

    def _store_options(self) -> None:
        typed = {name: edit.property("text") for name, (_, edit) in self.option_rows.items()}
        self.session.set("options", typed)


def describe(library: Library) -> str:
    manifest = library.manifest
    lines = [
        f"{library.name}: {len(manifest.included)} cases, revision {manifest.revision}.",
        f"Protocol: {manifest.protocol.rstrip('.') or 'not stated'}.",
    ]
    if library.lacking and manifest.included:
        lines.append(f"It does not draw: {', '.join(library.lacking)}.")
    return " ".join(lines)


class BatchSection(Section):
    ui_file = "Batch"

    def setup(self) -> None:
        ui = self.ui
        widgets.choose_folders(ui.patients, ui.output)
        self.refresh_on(ui.patients.currentPathChanged, ui.output.currentPathChanged)
        self.on_click(ui.start, self._start)
        self.on_click(ui.summary, lambda: widgets.open_file(self._summary()))

    def refresh(self) -> None:
        ui = self.ui
        reasons = {
            self.session.engine_obstacle: True,
            "Choose the folder of patients.": not widgets.path_in(ui.patients),
            "Choose a folder for the results.": not widgets.path_in(ui.output),
        }
        widgets.enable_unless(ui.start, self.obstacle(reasons), ui.reason)
        has_summary = widgets.path_in(ui.output) and os.path.isfile(self._summary())
        widgets.enable_unless(ui.summary, "" if has_summary else "There is no summary yet.")

    def _summary(self) -> Path:
        return widgets.chosen_path(self.ui.output) / SUMMARY

    def _start(self) -> None:
        ui = self.ui
        patients, output = widgets.chosen_path(ui.patients), widgets.chosen_path(ui.output)
        settings, overwrite = self.session.settings(), ui.overwrite.isChecked()
        job = self.logic.batch(
            patients, output, self.library, settings, overwrite, self.session.template
        )
        self.bar.run(job, lambda done: self.bar.say(done.message, is_error=bool(done.failed)))
