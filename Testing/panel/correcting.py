"""Steps that the tests of the Review page share."""

import numpy as np
import slicer
from scipy import ndimage

from HNMultiAtlasLib.scene.bridge import bring_in
from HNMultiAtlasLib.scene.drafts import packed_drafts, remember

ORGAN = "Parotid_L"
LOGIC = slicer.vtkSlicerSegmentationsModuleLogic


def deliver(user, result, ct, node=None):
    delivery = bring_in(result, ct, node)
    remember(delivery, packed_drafts(result))
    user.session.deliver(delivery)
    return delivery.segmentation


def filled(voxels):
    return np.flatnonzero(voxels.any((1, 2))).tolist()


def grown(voxels):
    return ndimage.binary_dilation(voxels, axes=(1, 2))


def enlarge_two_slices(doctor):
    """Returns the slices, and the organ as the doctor has it in mind."""
    wanted, rows = grown(doctor.voxels()), filled(doctor.voxels())
    chosen = [rows[len(rows) // 3], rows[2 * len(rows) // 3]]
    doctor.redraw(chosen, wanted)
    return chosen, wanted


def status(doctor, organ=ORGAN):
    return LOGIC.GetSegmentStatus(doctor.node.GetSegmentation().GetSegment(organ))
