"""Gives `slicer-core` what the application would: `qt`, `ctk`, `slicer.app` and a scene."""

import atexit
import functools
import importlib.util
import os
import shutil
import sys
import tempfile
import time
import types
from pathlib import Path

import slicer
import slicer.util
import vtk
from PySide6 import QtCore, QtGui, QtWidgets

from Testing.host import pythonqt, scripted_module, widgets
from Testing.host.database import DicomDatabase
from Testing.host.editor import Editor

MODULE_FILE = Path(__file__).parents[2] / "HNMultiAtlas" / "HNMultiAtlas.py"
QT_MODULES = (QtCore, QtGui, QtWidgets)
VIEWS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
# What screens of 1366 x 768 and 1920 x 1080 leave for a module.
LAPTOP_PANEL, DESKTOP_PANEL = (460, 440), (460, 700)


class MainWindow(QtWidgets.QMainWindow):
    def __init__(self, host):
        super().__init__(objectName="qSlicerMainWindow")
        self._host = host
        self._module_selected = pythonqt.Signal(host.moduleSelected)
        self.panel = QtWidgets.QScrollArea(
            widgetResizable=True, frameShape=QtWidgets.QFrame.NoFrame
        )
        self.view = QtWidgets.QWidget(focusPolicy=QtCore.Qt.StrongFocus)
        self.setCentralWidget(QtWidgets.QWidget())
        row = QtWidgets.QHBoxLayout(self.centralWidget())
        row.addWidget(self.panel)
        row.addWidget(self.view)
        self.probe = widgets.ctkCollapsibleButton(self)
        self.probe.setObjectName("DataProbeCollapsibleWidget")

    def moduleSelector(self):
        return types.SimpleNamespace(
            selectModule=self._host.select_module,
            selectedModule=self._host.current_module,
            moduleSelected=self._module_selected,
        )


class Module:
    """What a scripted module gets as `parent`."""

    __slots__ = (
        *("path", "title", "categories", "dependencies", "contributors"),
        *("helpText", "acknowledgementText", "icon"),
    )


class ModuleWidget:
    def __init__(self, instance):
        self.self = lambda: instance


class ModuleManager:
    def __init__(self, modules):
        self.module, self.unloading_slots = modules.get, []

    def connect(self, signal, slot):
        self.unloading_slots.append(slot)

    def disconnect(self, signal, slot):
        self.unloading_slots.remove(slot)


class LayoutManager:
    SLICE_VIEWS = {
        slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView: VIEWS,
        slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView: ["Red"],
    }

    def __init__(self, view, slices):
        self.layout, self._slices = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView, slices
        self.sliceWidget = lambda name: types.SimpleNamespace(sliceView=lambda: view)

    def setLayout(self, layout):
        self.layout = layout
        for name, view in self._slices.items():
            view.GetSliceNode().SetMappedInLayout(name in self.SLICE_VIEWS.get(layout, ()))


class Host(QtCore.QObject):
    startupCompleted = QtCore.Signal()
    moduleSelected = QtCore.Signal(str)

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(prefix="slicer-host-"))
        atexit.register(shutil.rmtree, self.folder, ignore_errors=True)
        self.window = MainWindow(self)
        self.window.show()
        self.has_main_window = True
        self.current_module = "HNMultiAtlas"
        self.questions, self.answer = [], True  # of `confirmOkCancelDisplay`
        self.opened_urls, self.logged_errors = [], []
        vtk.vtkOutputWindow.GetInstance().AddObserver("ErrorEvent", self._log_error)
        self._install_qt()
        self._install_scene()
        self._install_app()
        self.reset()

    @vtk.calldata_type(vtk.VTK_STRING)
    def _log_error(self, caller, event, text):
        self.logged_errors.append(text)

    def _install_qt(self):
        settings = str(self.folder / "settings.ini")
        own = {
            "QUiLoader": widgets.QUiLoader,
            "QSettings": lambda: QtCore.QSettings(settings, QtCore.QSettings.IniFormat),
        }

        def qt_name(name):
            if name == "QDesktopServices":
                return types.SimpleNamespace(openUrl=self.opened_urls.append)
            for found in own.get(name), *(getattr(m, name, None) for m in QT_MODULES):
                if found and name.startswith("Q"):
                    return pythonqt.Class(found)
            raise AttributeError(name)

        sys.modules["qt"], sys.modules["ctk"] = types.ModuleType("qt"), types.ModuleType("ctk")
        sys.modules["qt"].__getattr__ = functools.cache(qt_name)
        for name, kind in widgets.CLASSES.items():
            owner = sys.modules["ctk"] if name.startswith("ctk") else slicer
            setattr(owner, name, pythonqt.Class(kind))

    def _install_scene(self):
        self.scene = scene = slicer.vtkMRMLScene()
        cache, manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(self.folder / "cache"))
        manager.SetCacheManager(cache)
        scene.SetDataIOManager(manager)
        scene.SetCacheManager(cache)
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(scene)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
        self.modules = types.SimpleNamespace()
        for name, kind in {
            "Colors": slicer.vtkMRMLColorLogic,
            "Volumes": slicer.vtkSlicerVolumesLogic,
            "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
            "Markups": slicer.vtkSlicerMarkupsLogic,
        }.items():
            logic = kind()
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(scene)
            self.logic.SetModuleLogic(name, logic)
            setattr(self.modules, name.lower(), types.SimpleNamespace(logic=lambda x=logic: x))
        self.slices = {}
        for name in VIEWS:
            self.slices[name] = view = slicer.vtkMRMLSliceLogic()
            view.SetMRMLApplicationLogic(self.logic)
            view.SetMRMLScene(scene)
            view.AddSliceNode(name)

    def _install_app(self):
        editor_module = types.SimpleNamespace(
            widgetRepresentation=lambda: ModuleWidget(types.SimpleNamespace(editor=self.editor))
        )
        manager = ModuleManager({"SegmentEditor": editor_module})
        self.layouts = LayoutManager(self.window.view, self.slices)
        self.app = types.SimpleNamespace(
            applicationName="Slicer",
            temporaryPath=str(self.folder / "temp"),
            startupCompleted=pythonqt.Signal(self.startupCompleted),
            applicationLogic=lambda: self.logic,
            testingEnabled=lambda: False,
            processEvents=self.process_events,
            topLevelWidgets=lambda: [pythonqt.wrapped(self.window)] * self.has_main_window,
            moduleManager=lambda: manager,
            layoutManager=lambda: self.layouts,
        )
        slicer.qSlicerScriptedLoadableModuleWidget = ModuleWidget
        slicer.ScriptedLoadableModule = scripted_module
        sys.modules["slicer.ScriptedLoadableModule"] = scripted_module
        slicer.util.messageBox = self._message_box

    def _message_box(self, text, **_):
        self.questions.append(text)
        return sys.modules["qt"].QMessageBox.Ok if self.answer else None

    def reset(self):
        """A Slicer that has just been installed and started."""
        slicer.app, slicer.mrmlScene, slicer.modules = self.app, self.scene, self.modules
        slicer.dicomDatabase = DicomDatabase()
        self.close_scene()
        sys.modules["qt"].QSettings().clear()
        self.has_main_window, self.answer = True, True
        self.layouts.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        self.window.panel.setFixedSize(*DESKTOP_PANEL)
        self.select_module("HNMultiAtlas")
        for record in self.questions, self.opened_urls, self.logged_errors, pythonqt.slot_errors:
            record.clear()

    def close_scene(self):
        self.scene.Clear(0)
        for name, orientation in VIEWS.items():
            self.slices[name].GetSliceNode().SetOrientation(orientation)
        self.layouts.setLayout(self.layouts.layout)
        self.editor = Editor(self.scene, self.logic)
        self.process_events()

    def save_and_reopen(self, path):
        assert self.scene.WriteToMRB(str(path))
        self.open_scene(path)

    def open_scene(self, path):
        self.close_scene()
        assert self.scene.ReadFromMRB(str(path), True)
        self.editor = Editor(self.scene, self.logic)
        self.process_events()

    def select_module(self, name):
        self.current_module = name
        self.window.panel.setVisible(name == "HNMultiAtlas")
        self.moduleSelected.emit(name)

    def process_events(self):
        QtWidgets.QApplication.processEvents()
        QtWidgets.QApplication.sendPostedEvents(None, QtCore.QEvent.DeferredDelete)
        if pythonqt.slot_errors:
            raise pythonqt.slot_errors.pop(0)

    def wait_until(self, condition, seconds=600):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(0.002)
            self.process_events()
        self.process_events()

    def load_module(self, path=MODULE_FILE):
        """Runs the module's file as Slicer's start-up does, and returns it as a Python module."""
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        parent = Module()
        parent.path = str(path)
        getattr(module, path.stem)(parent)
        self.modules.hnmultiatlas = parent
        self.startupCompleted.emit()
        return module


@functools.cache
def start():
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    os.environ["QT_LOGGING_RULES"] = "default.warning=false"  # Without a screen, docks warn.
    application = QtWidgets.QApplication([])
    application.setStyle("Fusion")
    application.setFont(QtGui.QFont("DejaVu Sans", 9))
    return Host()
