"""Whose a node is, by Slicer's subject hierarchy."""

import re

import slicer

from HNMultiAtlasLib.scene.geometry import Node

VOLUME = "vtkMRMLScalarVolumeNode"
# An attribute of an earlier CT that was laid over a new one, and the role of a reference to it.
DEFORMED = "HNMultiAtlas.DeformedCT"


def put_beside(node: Node, volume: Node) -> None:
    """Into the volume's study."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    items = [
        hierarchy.GetItemByDataNode(one) or hierarchy.CreateItem(hierarchy.GetSceneItemID(), one)
        for one in (node, volume)
    ]
    hierarchy.SetItemParent(items[0], hierarchy.GetItemParent(items[1]))


def patient_id(node: Node) -> str:
    return _dicom(node, "PatientID")


def are_of_two_patients(first: Node, second: Node) -> bool:
    ids = {patient_id(first), patient_id(second)}
    return len(ids) == 2 and all(ids)


def may_be_ct(node: Node) -> bool:
    """A volume from a file does not say what it is."""
    is_listed = node and node.GetClassName() == VOLUME and not node.GetHideFromEditors()
    is_scanned = is_listed and not node.GetAttribute(DEFORMED)
    return bool(is_scanned) and _dicom(node, "Modality") in ("", "CT")


def caption(volume: Node, name: str = "") -> str:
    name = " ".join((name or _dicom(volume, "PatientName")).split("^")).strip()
    number = patient_id(volume)
    date = readable_date(_dicom(volume, "StudyDate"))
    return ", ".join(filter(None, [name, number and f"ID {number}", date, volume.GetName()]))


def readable_date(text: str) -> str:
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)


def origin(volume: Node) -> str:
    """Where a person can find the CT again, for a library's key."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item, storage = hierarchy.GetItemByDataNode(volume), volume.GetStorageNode()
    if series := item and hierarchy.GetItemUID(item, "DICOM"):
        return f"Series {series} in Slicer's DICOM database"
    return (storage and storage.GetFileName()) or f"'{volume.GetName()}' in a Slicer scene"


def _dicom(node: Node, keyword: str) -> str:
    """An attribute of the node's series, or of the study or patient above it."""
    hierarchy, name = slicer.mrmlScene.GetSubjectHierarchyNode(), f"DICOM.{keyword}"
    item = hierarchy.GetItemByDataNode(node)
    if not item:
        return ""
    own = hierarchy.GetItemAttribute(item, name)
    return own or hierarchy.GetAttributeFromItemAncestor(item, name)
