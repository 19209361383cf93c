"""Finds the labelled cases in a folder, without reading voxels."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from HNMultiAtlasLib.anatomy.names import spelling
from HNMultiAtlasLib.anatomy.purposes import is_target
from HNMultiAtlasLib.formats import nnunet
from HNMultiAtlasLib.formats.case import Case, Structure
from HNMultiAtlasLib.formats.choosing import Choice, Contours, Undecided
from HNMultiAtlasLib.formats.dicom.index import index_files, plainly_meant
from HNMultiAtlasLib.formats.dicom.rtstruct_reader import Roi, StructureSet
from HNMultiAtlasLib.formats.dicom.series import Series
from HNMultiAtlasLib.formats.file_names import (
    case_prefix,
    extends,
    names_a_structure,
    scans_among,
    stem_of,
)
from HNMultiAtlasLib.formats.image_file import image_stem, image_suffix, voxel_file
from HNMultiAtlasLib.formats.mask_files import structures_in
from HNMultiAtlasLib.formats.scan import (
    ct_among,
    is_other_modality,
    plain_images,
    read_scan,
    read_series,
)
from HNMultiAtlasLib.support.errors import InputError, as_input_errors
from HNMultiAtlasLib.support.files import files_under

MASK_FOLDERS = ("structures", "masks", "labels", "segmentations", "contours")
_ONE_OF_SEVERAL_SCANS = re.compile(r"(.*\d{3})[a-z]")  # as 0522c0727a and 0522c0727b are


@dataclass(frozen=True)
class Found:
    cases: tuple[Case, ...]
    problems: tuple[tuple[Path, str], ...]  # what looks like a case but is unusable, and why
    choices: dict[Path, tuple[str, ...]]  # for the problems that `choose` mends


def find_cases(folder: Path, choose: Sequence[str] = ()) -> Found:
    """Every case in or under `folder`, which may itself be one case. docs/dicom.md has layouts.

    `choose` names the observer, contours or series to take where there are several.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder: choose the folder that holds the cases.")
    return _Search(folder, choose).found()


@dataclass
class _Labelled:
    """A CT, and all the sets of contours that were found for it."""

    source: Path
    ct: Path | Series
    sets: list[Contours] = field(default_factory=list)


class _Search:
    def __init__(self, root: Path, choose: Sequence[str]) -> None:
        self._choice = Choice(root, choose)
        self._root = root
        self._choices: dict[Path, tuple[str, ...]] = {}
        self._files: dict[Path, list[Path]] = defaultdict(list)  # by the folder that they are in
        self._masks: dict[Path, list[Path]] = defaultdict(list)  # by the folder of their case
        unreadable: list[Path] = []
        files = list(files_under(root, unreadable))
        self._problems = [(folder, _UNREADABLE) for folder in unreadable]
        for file in files:
            if file.parent != root and file.parent.name.lower() in MASK_FOLDERS:
                self._masks[file.parent.parent] += [file] if image_suffix(file) else []
            else:
                self._files[file.parent].append(file)
        self._dicom = index_files([f for f in files if not image_suffix(f)], structure_sets=True)
        self._volumes_under: dict[Path, list[Series]] = defaultdict(list)
        for volume in self._dicom.volumes:
            where = _folder_of(volume)
            for folder in (where, *where.parents):
                self._volumes_under[folder].append(volume)
        self._labelled: dict[Path | int, _Labelled] = {}  # by image file, or by a volume's id
        self._converted: dict[Path, Series] = {}  # the series that lies beside an image file
        self._accounted_for: set[int] = set()  # volumes, by id
        self._choice.refuse_idle(
            [(file, "") for file in files]
            + [(found.path, found.label) for found in self._dicom.structure_sets]
            + list(map(_names_of, self._dicom.volumes))
        )

    def found(self) -> Found:
        self._add_structure_sets()
        data_sets = {folder.parent for folder in self._files if folder.name in nnunet.FOLDERS}
        for folder in sorted({*self._files, *self._masks, *data_sets}):
            with self._reporting(folder):
                if folder in data_sets:
                    self._add_label_maps(folder)
                elif folder.parent not in data_sets or folder.name[-2:] not in ("Tr", "Ts"):
                    self._add_mask_files(folder)
        cases = []
        for labelled in self._of_one_observer():
            with self._reporting(labelled.source):
                cases.append(self._case(labelled))
        self._report_unused_files()
        named = sorted(self._named(cases), key=lambda case: case.name)
        return Found(tuple(named), tuple(self._problems), self._choices)

    @contextmanager
    def _reporting(self, path: Path) -> Iterator[None]:
        try:
            with as_input_errors():
                yield
        except InputError as error:
            self._problems.append((path, str(error)))
            if isinstance(error, Undecided):
                self._choices[path] = error.choices

    def _add(self, source: Path, ct: Path | Series, sets: Sequence[Contours]) -> None:
        key = ct if isinstance(ct, Path) else id(ct)
        self._labelled.setdefault(key, _Labelled(source, ct)).sets += sets

    def _add_structure_sets(self) -> None:
        without_copies = {(s.uid or s.path, s.rois): s for s in self._dicom.structure_sets}
        for found in without_copies.values():
            with self._reporting(found.path):
                if not (volumes := found.drawn_on(self._dicom.volumes)):
                    raise InputError(_NO_CT)
                volume = self._one_of(volumes, "The set of contours fits several CT volumes")
                rois = tuple(_of_roi(found, roi, volume) for roi in (*found.rois, *found.undrawn))
                shared = Path(os.path.commonpath([_folder_of(volume), found.path]))
                source = shared if len(self._volumes_under[shared]) == 1 else found.path
                contours = Contours(found.path, rois, True, found.is_approved, found.label)
                self._add(source, volume, [contours])

    def _one_of(self, volumes: Sequence[Series], cause: str) -> Series:
        self._accounted_for.update(map(id, volumes))
        meant = plainly_meant(self._choice.among(volumes, _names_of))
        if len(meant) > 1:
            raise Undecided(cause, (self._choice.name(volume.frames[0].path) for volume in meant))
        return meant[0]

    def _add_label_maps(self, folder: Path) -> None:
        for file, ct, structures in nnunet.label_maps(folder, self._files):
            if ct:
                self._add(ct, ct, [Contours(file, structures)])
            else:
                self._problems.append((file, "The label map has no CT of its name: add it."))

    def _add_mask_files(self, folder: Path) -> None:
        files = list(filter(image_suffix, self._files[folder]))
        images, volumes = plain_images(files), self._volumes_under[folder]
        masks = self._masks[folder] + [file for file in files if file not in images]
        images = [i for i in images if names_a_structure(i) or not is_other_modality(i)] or images
        segmented = {stem_of(file) for file in masks if file.parent == folder}
        named = [i for i in images if names_a_structure(i) and image_stem(i) not in segmented]
        others = [image for image in images if image not in named]
        ct = None if volumes and named == images else ct_among(images)
        scans = [ct] if ct else scans_among(others) if named else others
        if (ct and not masks) or (named and (scans or len(volumes) == 1)):
            masks += [image for image in (named if masks else images) if image not in scans]
        if not masks:
            if images and not volumes:
                raise InputError(_UNLABELLED if ct else _WHICH_CT)
            return
        if len(scans) > 1 and (owned := _by_prefix(scans, masks)):
            for scan, own in owned.items():
                with self._reporting(scan):
                    self._add(scan, scan, _sets_in(own, image_stem(scan)))
            return
        scans = self._choice.among(scans, lambda scan: (scan, ""))
        if len(scans) > 1:
            raise Undecided("Several images could be the CT", map(self._choice.name, scans))
        if not (scans or volumes):
            raise InputError(_WHICH_CT)
        context = " ".join([folder.resolve().name, *map(image_stem, scans)])
        sets = _sets_in(masks, context)
        contoured = [volume for volume in volumes if id(volume) in self._labelled]
        if not scans:
            cause = "The masks lie beside several CT volumes"
            self._add(folder, self._one_of(contoured or volumes, cause), sets)
            return
        self._add(folder, scans[0], sets)
        if len(volumes) == 1 and contoured:  # The image is the series, converted.
            self._add(folder, scans[0], self._labelled.pop(id(volumes[0])).sets)
            self._converted[scans[0]] = volumes[0]

    def _of_one_observer(self) -> Iterator[_Labelled]:
        """Observers draw differently, so a case that only one of them drew is no exception."""
        cts = {one.source: _with_voxels(one.ct) for one in self._labelled.values()}
        observers, chosen = self._choice.observers(cts)
        for labelled in self._labelled.values():
            own = set(observers) & set(labelled.source.relative_to(self._root).parts)
            with self._reporting(labelled.source):
                if own and len(chosen) > 1:
                    raise Undecided("Several observers drew the same scans", chosen)
                if not own or own & set(chosen):
                    yield labelled

    def _case(self, labelled: _Labelled) -> Case:
        taken, ct, source = self._choice.contours(labelled.sets), labelled.ct, labelled.source
        structures = tuple(s for one in taken for s in one.structures if s.may_be_organ)
        if not isinstance(ct, Path):
            taken = _targets_beside(taken, labelled.sets) + taken
        others = [self._choice.name(one.path) for one in labelled.sets if one not in taken]
        names = ", ".join(self._choice.name(one.path) for one in taken)
        note = f"Its contours are those of {names}, not of {', '.join(others)}: see --choose."
        if isinstance(ct, Path) and taken[0].is_dicom:
            ct = self._converted[ct]
        if isinstance(ct, Path):
            several = _ONE_OF_SEVERAL_SCANS.fullmatch(source.resolve().name)
            read, patient = partial(read_scan, ct), several[1] if several else ""
        else:
            read, patient = partial(read_series, ct), ct.patient
        everything = tuple(structure for one in taken for structure in one.structures)
        if not structures:
            raise InputError(_UNLABELLED)
        landmarks, notes = self._landmarks(source), (note,) * bool(others)
        return Case(
            "", source, structures, read, patient, landmarks, notes=notes, everything=everything
        )

    def _report_unused_files(self) -> None:
        # An archive holds further series of a patient, which are no fault.
        volumes = self._dicom.volumes
        patients = {v.patient for v in volumes if id(v) in self._accounted_for and v.patient}
        for volume in volumes:
            if id(volume) not in self._accounted_for and volume.patient not in patients:
                self._problems.append((_folder_of(volume), _UNLABELLED))
        said = {fault for volume in volumes for fault in volume.faults}
        self._problems += [
            (path, why) for path, why in self._dicom.faults.items() if why not in said
        ]

    def _landmarks(self, folder: Path) -> Path | None:
        files = self._files.get(folder, [])
        found = [file for file in files if file.name.lower().endswith((".fcsv", ".mrk.json"))]
        return found[0] if len(found) == 1 else None

    def _named(self, cases: Sequence[Case]) -> Iterator[Case]:
        seen: dict[str, int] = defaultdict(int)
        for case in cases:
            name = self._choice.name(case.source)
            seen[name] += 1
            yield replace(case, name=name if seen[name] == 1 else f"{name} ({seen[name]})")


_UNLABELLED = "The CT has no contours: add a structure set, a .seg.nrrd or a 'structures' folder."
_WHICH_CT = "It is not clear which image is the CT: put one in the folder, named 'img' or 'ct'."
_NO_CT = "The CT that these contours were drawn on is not in the folder: export it too."
_UNREADABLE = "The folder cannot be opened: check its permissions."


def _targets_beside(taken: Sequence[Contours], sets: Sequence[Contours]) -> list[Contours]:
    """The plan's one set of targets, where the organs are in a segmentation of their own."""
    plans = [one for one in sets if one.is_dicom]
    if len(plans) != 1 or plans[0] in taken or plans[0].organs:
        return []
    known = {spelling(s.name) for one in taken for s in one.structures if s.may_be_organ}
    has_targets = any(is_target(s.name, s.interpreted_type) for s in plans[0].structures)
    return plans * (has_targets and known.isdisjoint(spelling(s.name) for s in plans[0].structures))


def _folder_of(volume: Series) -> Path:
    return Path(os.path.commonpath(list({frame.path.parent for frame in volume.frames})))


def _with_voxels(ct: Path | Series) -> Path:
    return voxel_file(ct) if isinstance(ct, Path) else ct.frames[len(ct.planes) // 2].path


def _names_of(volume: Series) -> tuple[Path, str]:
    return volume.frames[0].path, volume.title


def _by_prefix(scans: Sequence[Path], masks: Sequence[Path]) -> dict[Path, list[Path]]:
    """Each scan's masks in a folder of several cases. Empty unless every mask has its scan."""
    owned = defaultdict(list)
    prefixes = {scan: case_prefix(scan) for scan in scans}
    for mask in masks:
        owners = [scan for scan in scans if extends(mask, prefixes[scan])]
        longest = max((len(prefixes[scan]) for scan in owners), default=0)
        owners = [scan for scan in owners if len(prefixes[scan]) == longest]
        if len(owners) != 1:
            return {}
        owned[owners[0]].append(mask)
    return owned


def _sets_in(files: Sequence[Path], context: str) -> list[Contours]:
    """The files of one structure each make a set in each folder; any other file is one."""
    sets: dict[Path, list[Structure]] = defaultdict(list)
    for folder in dict.fromkeys(file.parent for file in files):
        inside = [file for file in files if file.parent == folder]
        for file, structures in structures_in(inside, context).items():
            is_mask = all(structure.full_name for structure in structures)
            sets[folder if is_mask else file] += structures
    return [Contours(path, tuple(structures)) for path, structures in sets.items()]


def _of_roi(found: StructureSet, roi: Roi, volume: Series) -> Structure:
    read = partial(found.mask, roi, volume)
    return Structure(
        roi.name,
        read,
        roi.interpreted_type,
        roi.began_as_ours,
        lambda: roi.is_approved,
        colour=roi.colour,
        may_be_organ=roi.may_be_organ and roi not in found.undrawn,
    )
