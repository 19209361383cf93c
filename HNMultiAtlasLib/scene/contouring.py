"""From a volume node to a segmentation node: by a library, or by the patient's earlier contours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk
import slicer

from HNMultiAtlasLib.formats.structure_template import StructureTemplate, chosen_template, names_of
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.pipeline.result import Result
from HNMultiAtlasLib.pipeline.settings import Settings
from HNMultiAtlasLib.scene import dicom, segments, structures, views
from HNMultiAtlasLib.scene.bridge import Delivery, bring_in, check_drawn_on, check_output
from HNMultiAtlasLib.scene.cases import Source
from HNMultiAtlasLib.scene.drafts import packed_drafts, remember
from HNMultiAtlasLib.scene.geometry import Node, ijk_to_ras
from HNMultiAtlasLib.scene.hierarchy import DEFORMED, patient_id, put_beside
from HNMultiAtlasLib.scene.job import FINISHING, Steps, in_child, in_thread
from HNMultiAtlasLib.scene.volumes import Placement, add_straightened, check_volume, write_volume
from HNMultiAtlasLib.support.errors import InputError


@dataclass(frozen=True)
class Order:
    """What to contour, and how to deliver it."""

    volume: Node
    output: Node | None = None
    template: StructureTemplate | Path | str | None = None
    add_to: Path | None = None  # a structure set whose structures the template may use


def contour(order: Order, library: Path, settings: Settings, folder: Path) -> Steps[Delivery]:
    opened = Library.open(library)
    template = chosen_template(order.template, opened.manifest.structure_template)
    if template:
        existing = yield from dicom.structures_in(order.add_to, order.volume)
        template.check_sources(names_of(opened.organs.values()) + [one.name for one in existing])

    def engine(ct: Path) -> Steps[Result]:
        return in_child(folder, "pipeline.segment:segment", ct, library, settings)

    return (yield from _deliver(order, template, engine, folder))


def replan(
    order: Order, earlier: Source, same_patient: bool, choose: Sequence[str], folder: Path
) -> Steps[Delivery]:
    template = chosen_template(order.template)

    def engine(ct: Path) -> Steps[Result]:
        case, drawn, earlier_id = earlier, None, ""
        if not isinstance(earlier, Path):
            volume, node = earlier
            if volume is order.volume:
                raise InputError("Those are this CT's own contours: choose the earlier plan's.")
            check_drawn_on(node, volume)
            case, earlier_id = folder / "earlier.nrrd", patient_id(volume)
            yield from write_volume(volume, case)
            drawn = yield from segments.read_segments(node, segments.segment_ids(node), volume)
        return (
            yield from in_child(
                folder,
                "pipeline.replan:replan",
                *(ct, case, drawn),
                patient_ids=(patient_id(order.volume), earlier_id),
                same_patient=same_patient,
                choose=choose,
                template=template,
                deform_ct=True,
            )
        )

    return (yield from _deliver(order, template, engine, folder))


def _deliver(
    order: Order,
    template: StructureTemplate | None,
    engine: Callable[[Path], Steps[Result]],
    folder: Path,
) -> Steps[Delivery]:
    """The scene is not touched until the engine is done, so a cancelled job leaves it as it was."""
    volume, output = order.volume, order.output
    check_volume(volume)
    check_output(output, volume)
    placement, version = Placement.of(volume), _version(volume)
    shown = views.backgrounds()
    voxels = yield from write_volume(volume, folder / "ct.nrrd")
    result = yield from engine(folder / "ct.nrrd")
    drafts = yield from in_thread(lambda: packed_drafts(result))
    yield FINISHING
    if _version(volume) != version:
        raise InputError("The CT was changed while it was contoured: apply again.")
    if placement.slices:
        check_output(output, volume)
        volume = add_straightened(placement, voxels)
    delivery = bring_in(result, volume, output)
    remember(delivery, drafts)
    views.forget_undo(delivery.segmentation)
    if views.backgrounds() == shown or order.volume in views.backgrounds():
        views.show(delivery.segmentation, volume)
    else:  # The user has turned to another scan.
        delivery.segmentation.SetDisplayVisibility(False)
    if result.earlier_ct:
        _add_deformed(result.earlier_ct, delivery)
    if template:
        yield from structures.apply(delivery.segmentation, volume, template, order.add_to)
    else:
        views.style_new(delivery.segmentation, volume)
    return delivery


def _add_deformed(image: sitk.Image, delivery: Delivery) -> None:
    node, volume = delivery.segmentation, delivery.volume
    if outdated := node.GetNodeReference(DEFORMED):
        slicer.mrmlScene.RemoveNode(outdated)
    voxels, name = sitk.GetArrayViewFromImage(image), f"Earlier CT, deformed to {volume.GetName()}"
    deformed = slicer.util.addVolumeFromArray(voxels, ijk_to_ras(Grid.of(image)), name)
    deformed.SetAttribute(DEFORMED, "1")
    deformed.SetAndObserveTransformNodeID(node.GetTransformNodeID())
    views.use_soft_tissue_window(deformed)
    put_beside(deformed, volume)
    node.SetNodeReferenceID(DEFORMED, deformed.GetID())


def _version(volume: Node) -> tuple[int, Grid]:
    check_volume(volume)
    return volume.GetImageData().GetPointData().GetScalars().GetMTime(), Placement.of(volume).grid
