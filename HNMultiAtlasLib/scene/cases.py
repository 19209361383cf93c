"""Cases on their way between the scene and a library, and the user's word on structures' names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import SimpleITK as sitk
import slicer

from HNMultiAtlasLib.formats.scan import PHANTOM_KEY
from HNMultiAtlasLib.formats.seg_nrrd_writer import write_seg_nrrd
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.library.manifest import CaseRecord
from HNMultiAtlasLib.library.naming import Naming
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.scene import views
from HNMultiAtlasLib.scene.bridge import check_drawn_on, new_segment, new_segmentation
from HNMultiAtlasLib.scene.drafts import change_of
from HNMultiAtlasLib.scene.geometry import Node, ijk_to_ras
from HNMultiAtlasLib.scene.hierarchy import origin, patient_id
from HNMultiAtlasLib.scene.job import Steps, in_child, in_thread
from HNMultiAtlasLib.scene.review import end_lapsed_approvals
from HNMultiAtlasLib.scene.segments import organ_name, read_segments, review_state, segment_ids
from HNMultiAtlasLib.scene.volumes import Placement, write_volume

if TYPE_CHECKING:
    from HNMultiAtlasLib.library.build import Imported
    from HNMultiAtlasLib.library.importing import CaseReport

Source = Path | tuple[Node, Node]  # a folder of cases, or a CT and its segmentation
_CT, _CONTOURS = "img.nrrd", "contours.seg.nrrd"


@dataclass
class NameGroup:
    """A structure's name, in all the cases where it is matched alike."""

    name: str
    organ: str | None
    reason: str
    is_helper: bool
    cases: list[str]


@dataclass
class Matching:
    library: Path
    source: Source
    cases: Sequence[CaseReport]
    groups: list[NameGroup]
    choose: Sequence[str] = ()  # the observer or sets of contours, where there are several
    picks: dict[str, dict[str, str | None]] = field(default_factory=dict)
    symmetry: dict[str, str] = field(default_factory=dict)  # organ -> "midline", "paired" or ""

    @property
    def choices(self) -> list[str]:
        """Adding one of these to `choose` settles a case that waits."""
        return list(dict.fromkeys(choice for case in self.cases for choice in case.choices))

    def pick(self, group: NameGroup, organ: str | None) -> None:
        """A case has each organ once, so a structure that had this one loses it."""
        for other in list(self.groups):
            shared = [case for case in other.cases if case in group.cases]
            if organ and other is not group and other.organ == organ and shared:
                if rest := [case for case in other.cases if case not in shared]:
                    self.groups.append(NameGroup(other.name, organ, "", False, rest))
                other.cases = shared
                self.pick(other, None)
        group.organ, group.reason = organ, "" if organ else "left out by choice"
        for case in group.cases:
            self.picks.setdefault(case, {})[group.name] = organ


def match_names(
    library: Path, source: Source, choose: Sequence[str], folder: Path
) -> Steps[Matching]:
    on_disk = yield from _on_disk(source, folder)
    found = yield from in_child(folder, "library.build:preview", on_disk, library, choose=choose)
    alike = defaultdict(list)
    for case in found:
        for m in case.matches:
            alike[m.name, m.organ, m.reason, m.is_helper].append(case.name)
    groups = [NameGroup(*match, names) for match, names in alike.items()]
    groups.sort(key=lambda g: (g.is_helper, g.organ is None, g.organ or "", g.name.casefold()))
    return Matching(library, source, found, groups, choose)


def add(matching: Matching, replace: bool, folder: Path) -> Steps[Imported]:
    source, symmetry = matching.source, matching.symmetry
    midline, paired = (
        tuple(organ for organ in symmetry if symmetry[organ] == kind)
        for kind in ("midline", "paired")
    )
    on_disk = yield from _on_disk(source, folder)
    return (
        yield from in_child(
            folder,
            "library.build:add_cases",
            matching.library,
            on_disk,
            naming=Naming(matching.picks, midline=midline, paired=paired),
            replace_scans=replace,
            choose=matching.choose,
            patient_id="" if isinstance(source, Path) else patient_id(source[0]),
            source="" if isinstance(source, Path) else origin(source[0]),
        )
    )


def offer(node: Node, volume: Node, library: Path, folder: Path) -> Steps[CaseRecord]:
    """The library itself leaves out what is not approved."""
    case = yield from _on_disk((volume, node), folder)
    changes = {
        organ_name(node.GetSegmentation().GetSegment(one)): asdict(change)
        for one in segment_ids(node)
        if review_state(node, one) == "approved" and (change := change_of(node, one))
    }
    inputs, call = (library, case / _CT, case / _CONTOURS), "library.offers:offer_case"
    known: dict[str, Any] = {"patient_id": patient_id(volume), "source": origin(volume)}
    return (yield from in_child(folder, call, *inputs, changes=changes, **known))


def _on_disk(source: Source, folder: Path) -> Steps[Path]:
    if isinstance(source, Path):
        return source
    volume, node = source
    check_drawn_on(node, volume)
    end_lapsed_approvals(node)
    case, grid = folder / "Slicer scene", Placement.of(volume).grid
    case.mkdir()
    segments = yield from read_segments(node, segment_ids(node), volume)
    yield from in_thread(lambda: write_seg_nrrd(case / _CONTOURS, segments, grid))
    yield from write_volume(volume, case / _CT)
    return case


def show_case(library: Library, case: CaseRecord, folder: Path) -> Steps[Node]:
    """Returns the segmentation node. It is a copy: editing it does not change the library."""
    atlas = yield from in_thread(lambda: library.load(case))
    grid, hu = atlas.body.grid, sitk.GetArrayViewFromImage(atlas.body.hu)
    volume = slicer.util.addVolumeFromArray(hu, ijk_to_ras(grid), f"Case {case.id}")
    volume.SetAttribute(PHANTOM_KEY, "1" if library.manifest.is_phantom else None)
    node = new_segmentation(volume)
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for name, mask in atlas.masks.items():
        if box := grid.box_around(Grid.of(mask).corners()):
            inside = box.resample(mask, interpolator=sitk.sitkNearestNeighbor)
            segment = Segment(name, name, library.organ(name).colour, inside)
            node.GetSegmentation().AddSegment(new_segment(segment, grid), name)
    views.style_new(node, volume)
    views.show(node, volume)
    return node
