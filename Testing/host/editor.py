"""The stock Segment Editor: its real logic, behind the slots of qMRMLSegmentEditorWidget."""

import numpy as np
import slicer
from vtk.util import numpy_support


class Editor:
    def __init__(self, scene, application_logic):
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag("SegmentEditor")
        self.node = scene.AddNode(node)
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(scene)
        self.logic.SetSegmentEditorNode(self.node)
        self.logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())

    def findChildren(self, kind, name):
        return []  # It has no widgets.

    def mrmlSegmentEditorNode(self):
        return self.node

    def segmentationNode(self):
        return self.node.GetSegmentationNode()

    def setSegmentationNode(self, node):
        self.logic.SetSegmentationNode(node)

    def setSourceVolumeNode(self, node):
        self.logic.SetSourceVolumeNode(node)

    def setCurrentSegmentID(self, segment_id):
        self.logic.SetCurrentSegmentID(segment_id)

    def saveStateForUndo(self):
        self.logic.SaveStateForUndo()

    def setUndoEnabled(self, is_enabled):
        if is_enabled:
            self.logic.ClearUndoState()

    def undo(self):
        self.logic.Undo()

    def redo(self):
        self.logic.Redo()

    def stroke(self, voxels, mode="Add"):
        """What a user's brush does to the current segment. `voxels` is (k, j, i) on the CT."""
        self.logic.UpdateReferenceGeometryImage()
        self.logic.ResetModifierLabelmapToDefault()
        brush = self.logic.GetModifierLabelmap()
        numpy_support.vtk_to_numpy(brush.GetPointData().GetScalars())[:] = np.ravel(voxels)
        brush.Modified()
        self.logic.SaveStateForUndo()
        self.logic.ModifySegmentByLabelmap(
            self.segmentationNode(),
            self.node.GetSelectedSegmentID(),
            brush,
            getattr(self.logic, f"ModificationMode{mode}"),
            False,
            False,
        )
