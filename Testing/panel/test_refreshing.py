import slicer

from HNMultiAtlasLib.scene import segments
from Testing.panel.correcting import LOGIC, ORGAN, grown, status


def scene_state(host):
    nodes = [host.scene.GetNthNode(n) for n in range(host.scene.GetNumberOfNodes())]
    return {node.GetID(): node.GetMTime() for node in nodes}, [
        (segments.version(node, one), node.GetAttributeNames())
        for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
        for one in segments.segment_ids(node)
    ]


def test_refreshing_leaves_all_that_is_due_in_the_scene_to_the_session(doctor, user, host, phantom):
    doctor.approve()
    host.editor.stroke(grown(doctor.voxels()))
    host.editor.setCurrentSegmentID("Brainstem")
    doctor.ui.shading.setChecked(True)
    doctor.node.RemoveNodeReferenceIDs(doctor.node.GetReferenceImageGeometryReferenceRole())
    before = scene_state(host)
    user.panel.refresh()
    assert scene_state(host) == before and status(doctor) == LOGIC.Completed
    host.process_events()
    assert status(doctor) == LOGIC.InProgress and user.session.selected == "Brainstem"
    assert segments.volume_of(doctor.node) and user.session.shading.node
    settled = scene_state(host)
    user.panel.update()
    assert scene_state(host) == settled


def test_only_the_segment_that_changed_is_read_again(doctor, user, host, monkeypatch):
    doctor.open("Brainstem")
    doctor.approve()
    doctor.open(ORGAN)
    stroke, read, real = grown(doctor.voxels()), [], segments.segment_mask
    monkeypatch.setattr(segments, "segment_mask", lambda *a: read.append(a[1]) or real(*a))
    user.panel.update()
    assert read == []
    host.editor.stroke(stroke)
    assert doctor.row()["Status"] == "Edited" and set(read) == {ORGAN}
