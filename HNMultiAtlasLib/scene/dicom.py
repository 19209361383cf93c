"""The segments as corrected, out as DICOM against the CT's own series."""

import itertools
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import slicer

from HNMultiAtlasLib.formats import tags
from HNMultiAtlasLib.formats.case import Structure
from HNMultiAtlasLib.formats.fingerprint import fingerprint
from HNMultiAtlasLib.formats.scan import Scan
from HNMultiAtlasLib.pipeline.outputs import Exported, Outputs, export_contours
from HNMultiAtlasLib.scene.bridge import check_drawn_on, check_in_place, fits_fingerprints
from HNMultiAtlasLib.scene.geometry import Node
from HNMultiAtlasLib.scene.hierarchy import caption, patient_id, readable_date
from HNMultiAtlasLib.scene.job import Steps, call_in_thread, in_thread
from HNMultiAtlasLib.scene.review import end_lapsed_approvals
from HNMultiAtlasLib.scene.segments import read_segments, segment_ids
from HNMultiAtlasLib.scene.volumes import Placement, instance_uids
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.files import file_name

FORMATS = {"rtstruct": "DICOM RT Structure Set", "seg": "DICOM Segmentation"}
_PREFIXES = {"rtstruct": "RS", "seg": "SEG"}
_INSTANCE_UID, _PATIENT_NAME = "0008,0018", "0010,0010"


def is_in_database(volume: Node) -> bool:
    uids = instance_uids(volume)
    return bool(uids and _file_of(uids[0]))


def whose(volume: Node) -> str:
    """For the screen only, never for a log.

    Slicer files all series with one ID, be it an anonymiser's, under the first name that it met.
    """
    database, uids = _database(), instance_uids(volume)
    file = _file_of(uids[0]) if uids else ""
    return caption(volume, database.fileValue(file, _PATIENT_NAME) if database and file else "")


def export(
    node: Node, volume: Node, series: Path | None, outputs: Outputs, folder: Path
) -> Steps[Exported]:
    """Without `series`, Slicer's database has the CT."""
    check_drawn_on(node, volume)
    check_in_place(node, volume)
    placement = Placement.of(volume)
    voxels = yield from placement.voxels()
    scan = yield from in_thread(lambda: Scan(placement.grid.image(voxels)))
    if not fits_fingerprints(node, volume, scan):
        raise InputError(
            "The CT was moved or changed after it was contoured, so the contours no longer fit its "
            "DICOM series: reverse that change, such as a hardened transform, on both."
        )
    end_lapsed_approvals(node)
    segments = yield from read_segments(node, segment_ids(node), volume)
    # With the fingerprint of the CT in the scene, another series is refused for any segmentation.
    stamp = {tags.SCAN: tags.encode(fingerprint(scan))}
    stamped = [replace(one, tags={**stamp, **one.tags}) for one in segments]
    ct = series or _files_of(volume)
    # A child process would take several times as long to start as this takes.
    return (yield from call_in_thread(export_contours, stamped, ct, outputs))


def structure_sets(volume: Node) -> dict[Path, str]:
    """The CT's sets in the database, with their titles. Our own exports are left out."""
    database = _database()
    if not (database and is_in_database(volume)):
        return {}
    series = database.seriesForFile(_file_of(instance_uids(volume)[0]))
    patient = database.patientForStudy(database.studyForSeries(series))
    files = [
        Path(file)
        for study in database.studiesForPatient(patient)
        for other in database.seriesForStudy(study)
        if database.fieldForSeries("Modality", other) == "RTSTRUCT"
        for file in database.filesForSeries(other)
    ]
    found = [(file, title) for file in files if (title := _title_if_drawn_on(file, series))]
    return {file: f"{number}: {title}" for number, (file, title) in enumerate(found, 1)}


def _title_if_drawn_on(file: Path, series: str) -> str:
    """A set that names no series is offered too: the export checks its frame of reference."""
    from HNMultiAtlasLib.formats.dicom.common import PRODUCT
    from HNMultiAtlasLib.formats.dicom.files import read_dataset, refusing_damage, text_of

    with suppress(InputError, OSError), refusing_damage(file):
        dataset = read_dataset(file)
        named = {
            text_of(item, "SeriesInstanceUID")
            for frame in dataset.get("ReferencedFrameOfReferenceSequence", [])
            for study in frame.get("RTReferencedStudySequence", [])
            for item in study.get("RTReferencedSeriesSequence", [])
        }
        if (series in named or not named) and text_of(dataset, "Manufacturer") != PRODUCT:
            label, date = (text_of(dataset, f"StructureSet{part}") for part in ("Label", "Date"))
            count = f"{len(dataset.StructureSetROISequence)} structures"
            return ", ".join(filter(None, [label, readable_date(date), count]))
    return ""


def structures_in(add_to: Path | None, volume: Node) -> Steps[list[Structure]]:
    """Those of the set that the contours will be added to."""
    if add_to is None:
        return []
    ct, written = tuple(_files_of(volume)), add_to.is_file() and add_to.stat().st_mtime_ns
    return (yield from in_thread(lambda: _structures_in(add_to, ct, written)))


@lru_cache(1)
def _structures_in(add_to: Path, ct: tuple[Path, ...], written: int) -> list[Structure]:
    from HNMultiAtlasLib.formats.dicom import existing_set, index

    return existing_set.structures_in(add_to, index.index_files(ct).only_volume("The CT's series"))


def new_file(folder: Path, volume: Node, kind: str) -> Path:
    """Named for the patient and the time, and never one that exists."""
    patient = file_name(patient_id(volume) or volume.GetName())[:64]
    stem = f"{_PREFIXES[kind]}_{patient}_{datetime.now():%Y%m%d-%H%M%S}"
    paths = (folder / f"{stem}{f'-{n}' if n > 1 else ''}.dcm" for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def add_to_database(path: Path) -> bool:
    """As a copy, since a planning system may take the file away. Returns whether that worked."""
    database = _database()
    if not database:
        return False
    database.insert(str(path), True, False)
    database.updateDisplayedFields()
    return bool(_file_of(database.fileValue(str(path), _INSTANCE_UID)))


def _database() -> Node | None:
    database = getattr(slicer, "dicomDatabase", None)
    return database if database and database.isOpen else None


def _file_of(uid: str) -> str:
    database = _database()
    return database.fileForInstance(uid) if database else ""


def _files_of(volume: Node) -> list[Path]:
    files = [_file_of(uid) for uid in instance_uids(volume)]
    if not files:
        raise InputError("This CT is not in Slicer's DICOM database: give its DICOM folder.")
    if not all(files):
        raise InputError(
            "Slicer's DICOM database lacks slices of this CT: import the series again."
        )
    return [Path(file) for file in dict.fromkeys(files)]
