"""A clinician's whole path through the application, on phantoms."""

import tempfile
import unittest
from pathlib import Path

import numpy as np
import pydicom
import qt
import SimpleITK as sitk
import slicer

from HNMultiAtlasLib.evaluation.phantom import COARSE_SPACING, make_phantom
from HNMultiAtlasLib.imaging.masks import dice
from HNMultiAtlasLib.scene import views
from HNMultiAtlasLib.scene.logic import Logic
from Testing.desktop import clinic, hands
from Testing.desktop.hands import choose, click, press

ORGAN, MARGIN = "SpinalCord", "SpinalCord_PRV05"


class CliniciansPath(unittest.TestCase):
    def test_from_the_dicom_database_to_a_structure_set(self):
        earlier_errors = len(hands.logged_errors())
        _, self.library = Logic().load_phantom(quick=True).wait()
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            self.folder = Path(folder)
            with clinic.own_database_and_settings(self.folder):
                self.desk = hands.Desk()
                for step in (
                    self.contour,
                    self.paint_and_spread,
                    self.keep_two_patients_apart,
                    self.approve,
                    self.export,
                    self.save_and_reopen,
                    self.replan,
                ):
                    print(step.__name__.replace("_", " "), flush=True)
                    step()
                    self.assertEqual(hands.logged_errors()[earlier_errors:], [])

    def contour(self):
        desk, section = self.desk, self.desk.section("Contour")
        self.phantom = make_phantom(0, COARSE_SPACING)
        image, target = self.phantom.image, self.phantom.masks["Larynx"]
        series = clinic.receive(self.folder / "a", image, 1, "Phantom^Ann", "A1", target)
        self.ct = clinic.load(series)
        self.assertIn("Phantom Ann, ID A1", desk.panel.ui.patient.text)
        desk.turn_to("Contour")
        section.ui.library.setCurrentPath(str(self.library))
        choose(section.ui.template, "The usual")
        self.assertFalse(desk.is_scrolled())
        click(section.ui.apply)
        self.assertEqual(desk.finish(section), "")
        truth = sitk.GetArrayFromImage(self.phantom.masks["Brainstem"]) > 0
        self.assertGreater(dice(desk.voxels("Brainstem"), truth), 0.6)
        self.assertFalse(desk.is_scrolled())

    def paint_and_spread(self):
        desk, ui = self.desk, self.desk.section("Review").ui
        desk.select(ORGAN)
        draft, margin = desk.voxels(ORGAN), desk.voxels(MARGIN)
        width = slicer.util.mainWindow().width
        click(ui.correct)
        self.assertEqual(slicer.util.mainWindow().width, width)
        editor = slicer.util.getModuleWidget(views.EDITOR).editor
        table = editor.findChild("QTableView", "SegmentsTable")
        [row] = table.selectionModel().selectedRows()
        self.assertLess(table.rowViewportPosition(row.row()), table.viewport().height)
        click(ui.shading)
        hands.paint(*clinic.edge_in_red_view(draft, self.ct))
        painted = desk.voxels(ORGAN)
        self.assertGreater(painted.sum(), draft.sum())
        press(qt.Qt.Key_E)
        spread = desk.voxels(ORGAN)
        self.assertTrue((spread != painted).any())
        self.assertTrue((desk.voxels(MARGIN) >= spread).all() and (spread > margin).any())
        press(qt.Qt.Key_J)
        press(qt.Qt.Key_K)
        self.assertEqual(len(desk.session.organ.kept), 2)

        width, middle = ui.looseness.width, ui.looseness.height // 3
        hands.drag(ui.looseness, *(qt.QPoint(round(width * x), middle) for x in (0.5, 0.3, 0.1)))
        tighter = desk.voxels(ORGAN)
        self.assertLess(tighter.sum(), spread.sum())
        for key in qt.Qt.Key_Up, qt.Qt.Key_PageUp:
            press(key, qt.Qt.NoModifier)
        self.assertTrue((desk.voxels(ORGAN) == tighter).all())
        click(ui.undo)
        self.assertTrue((desk.voxels(ORGAN) == spread).all())
        click(ui.shading)
        click(ui.back)
        self.assertFalse(desk.is_scrolled())

    def keep_two_patients_apart(self):
        desk, node = self.desk, self.desk.session.segmentation
        image = make_phantom(5, COARSE_SPACING).image
        other = clinic.load(clinic.receive(self.folder / "b", image, 2, "Phantom^Bob", "B2"))
        self.assertIn("Phantom Bob", desk.panel.ui.patient.text)
        self.assertFalse(desk.session.rows or node.GetDisplayVisibility())
        desk.section("Contour").ui.volume.setCurrentNode(self.ct)
        desk.select("Brainstem")
        self.assertEqual(set(views.backgrounds()), {self.ct})
        red = slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode()
        red.SetBackgroundVolumeID(other.GetID())
        press(qt.Qt.Key_Return)
        self.assertEqual(desk.row("Brainstem").status, "Draft")
        self.assertEqual(set(views.backgrounds()), {self.ct})

    def approve(self):
        session = self.desk.session
        due = [row.name for row in session.rows if row.is_due]
        self.desk.select(due[0])
        for _ in due:
            press(qt.Qt.Key_Return)
        self.assertEqual([row.name for row in session.rows if row.awaits_approval], [])
        self.assertEqual(session.page, "Export")

    def export(self):
        desk, section = self.desk, self.desk.section("Export")
        section.ui.folder.setCurrentPath(str(self.folder / "out"))
        choose(section.ui.addTo, "1: Plan")
        self.assertFalse(desk.is_scrolled())
        [question] = hands.click_and_agree(section.ui.save)
        self.assertTrue(question.startswith("Empty: Brain, "), question)
        self.assertIn("added to Slicer's DICOM database", desk.finish(section))
        [file] = (self.folder / "out").iterdir()
        exported = pydicom.dcmread(file)
        names = [roi.ROIName for roi in exported.StructureSetROISequence]
        self.assertEqual(names[0], "PTV70")
        self.assertLessEqual({"External", ORGAN, MARGIN}, set(names))
        self.assertTrue(slicer.dicomDatabase.fileForInstance(str(exported.SOPInstanceUID)))

    def save_and_reopen(self):
        desk, path = self.desk, str(self.folder / "scene.mrb")
        states, organ = {row.name: row.status for row in desk.session.rows}, desk.voxels(ORGAN)
        self.assertTrue(slicer.util.saveScene(path))
        slicer.mrmlScene.Clear(0)
        hands.settle()
        self.assertEqual(desk.section("Export").bar.ui.message.text, "")
        slicer.util.loadScene(path)
        desk.select(ORGAN)
        self.assertEqual({row.name: row.status for row in desk.session.rows}, states)
        self.assertTrue((desk.voxels(ORGAN) == organ).all() and desk.session.organ.kept)

    def replan(self):
        desk, section = self.desk, self.desk.section("Contour")
        approved, image = desk.voxels("Parotid_L"), sitk.Image(self.phantom.image)
        image.SetOrigin(np.add(image.GetOrigin(), (9, -6, 24)).tolist())
        clinic.load(clinic.receive(self.folder / "c", image, 3, "Phantom^Ann", "A1"))
        desk.turn_to("Contour")
        choose(section.ui.source, "This patient's")
        click(section.ui.apply)
        self.assertEqual(desk.finish(section), "")
        self.assertEqual(desk.session.segmentation.GetSegmentation().GetNthSegmentID(0), "External")
        desk.select("Parotid_L")
        self.assertGreater(dice(desk.voxels("Parotid_L"), approved), 0.9)
        self.assertEqual(desk.row("Parotid_L").status, "Draft")
        click(desk.section("Review").ui.blend)
        self.assertTrue(views.is_blended(desk.session.segmentation))
        press(qt.Qt.Key_Return)
        self.assertEqual(desk.row("Parotid_L").status, "Approved")
