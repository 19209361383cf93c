"""Takes the pictures in docs/images, of a phantom. Slicer runs it as it does run_in_slicer.py."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import qt
import slicer

from HNMultiAtlasLib.evaluation.phantom import COARSE_SPACING, make_phantom, write_case
from HNMultiAtlasLib.scene.logic import Logic
from Testing.data import ROOT
from Testing.desktop import clinic, hands
from Testing.desktop.hands import choose, click, press

CLINIC_NAMES = {"BRAIN STEM": "Brainstem", "Parotis re": "Parotid_R", "Cord+5mm": "SpinalCord"}


def save(widget, name, height=-1):
    hands.settle(50)
    picture = widget.grab(qt.QRect(0, 0, -1, height))
    assert picture.save(str(ROOT / "docs" / "images" / f"{name}.png"), "PNG", 0)


def save_page(desk, name, last):
    foot = last.mapTo(desk.panel.widget, qt.QPoint(0, last.height))
    save(desk.panel.widget, name, foot.y() + 6)


def clinician(desk):
    phantom, window = make_phantom(0), slicer.util.mainWindow()
    contour, review, export = map(desk.section, ["Contour", "Review", "Export"])
    target = phantom.masks["Larynx"]
    ct = clinic.load(clinic.receive(Path.cwd() / "CT", phantom.image, 1, "Phantom", "P1", target))
    contour.ui.library.setCurrentPath("Phantoms")
    hands.settle()
    save_page(desk, "contour", contour.ui.advanced)
    click(contour.ui.apply)
    desk.finish(contour)
    for _ in range(2):
        press(qt.Qt.Key_Return)
    desk.select("Parotid_L")
    save(window, "panel")

    click(review.ui.correct)
    click(review.ui.shading)
    hands.paint(*clinic.edge_in_red_view(desk.voxels("Parotid_L"), ct))
    for key in qt.Qt.Key_E, qt.Qt.Key_J:
        press(key)
    save(window, "correcting")
    click(review.ui.back)

    while desk.session.page != "Export":
        press(qt.Qt.Key_Return)
    export.ui.folder.setCurrentPath("Exports")
    choose(export.ui.addTo, "1: Plan")
    save_page(desk, "export", desk.section("ReviewOffer").widget)


def physicist(desk):
    phantom, adding = make_phantom(9, COARSE_SPACING), desk.section("LibraryImport")
    masks = {name: phantom.masks[organ] for name, organ in CLINIC_NAMES.items()}
    write_case(Path("Archive") / "case", phantom.image, masks)
    desk.turn_to("Physicist")
    adding.ui.fold.collapsed = False
    adding.ui.folder.setCurrentPath("Archive")
    click(adding.ui.readFolder)
    desk.finish(adding)
    save(desk.panel.widget, "library")


_, library = Logic().load_phantom(quick=True).wait()
# Relative paths keep this computer's folders out of the pictures.
with (
    tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
    contextlib.chdir(folder),
    clinic.own_database_and_settings(Path(folder)),
):
    shutil.copytree(library, "Phantoms")
    desk = hands.Desk()
    clinician(desk)
    physicist(desk)
