"""Segments out as DICOM. pydicom and highdicom are slow to import, so they wait until needed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from HNMultiAtlasLib.anatomy.catalogue import CATALOGUE
from HNMultiAtlasLib.anatomy.names import match_name
from HNMultiAtlasLib.anatomy.sides import plainly_on_wrong_side
from HNMultiAtlasLib.formats import tags
from HNMultiAtlasLib.formats.case import Structure
from HNMultiAtlasLib.formats.derived import Fresh, delivered, refreshed, remarks
from HNMultiAtlasLib.formats.fingerprint import is_scan_of
from HNMultiAtlasLib.formats.scan import Scan
from HNMultiAtlasLib.formats.seal import Work, check_replaceable, seal
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.support.errors import InputError

if TYPE_CHECKING:
    from HNMultiAtlasLib.formats.dicom.series import Series


def referenced_series(scan: Scan) -> Series:
    if scan.series is None:
        raise InputError(
            "DICOM contours must refer to a DICOM series: give the CT's DICOM folder "
            "in place of an image file."
        )
    if not (scan.series.uid and scan.series.frame_of_reference):
        raise InputError(
            "The CT has no series or frame-of-reference UID for contours to refer to: "
            "export it again without removing its UIDs."
        )
    return scan.series


def check_references(scan: Scan, add_to: Path | None = None) -> None:
    """Refuses a CT, or an existing structure set, that the writers would refuse."""
    from HNMultiAtlasLib.formats.dicom.existing_set import check_existing_set
    from HNMultiAtlasLib.formats.dicom.patient import patient_and_study

    series = referenced_series(scan)
    patient_and_study(series)
    if add_to:
        check_existing_set(add_to, series)


def existing_structures(scan: Scan, add_to: Path | None) -> list[Structure]:
    if add_to is None:
        return []
    from HNMultiAtlasLib.formats.dicom.existing_set import structures_in

    return structures_in(add_to, referenced_series(scan))


def check_sides(segments: Sequence[Segment], scan: Scan) -> None:
    """By the names that the planning system will show, be they a site's own."""
    delivered = {
        tags.decoded(s.tags, tags.DRAFT_NAME, ""): tags.decoded(s.tags, tags.ORGAN, "")
        for s in segments
    }
    named = [(match_name(s.name).organ or delivered.get(s.name, ""), s) for s in segments]
    named = [(organ, s) for organ, s in named if organ in CATALOGUE and not s.is_empty]
    wrong = plainly_on_wrong_side(scan.image, [(CATALOGUE[organ], s.mask) for organ, s in named])
    if wrong:
        names = ", ".join(f"'{segment.name}'" for organ, segment in named if organ in wrong)
        raise InputError(
            f"Left and right contradict the anatomy ({names}): give each segment the name of the "
            "patient's side that it lies on."
        )


def check_drawn_on(segments: Sequence[Segment], scan: Scan) -> None:
    """Our segments carry their CT's fingerprint. Others must at least lie on its voxels."""
    slices = referenced_series(scan).slices
    drawn = [segment for segment in segments if not segment.is_empty]
    recorded = [found for s in segments if (found := tags.decoded(s.tags, tags.SCAN, {}))]
    if recorded:
        fits = all(is_scan_of(found, scan) for found in recorded)
    else:
        fits = not slices.is_regular or all(_on_voxels(s.mask, slices.grid) for s in drawn)
    if not fits:
        raise InputError(
            "This DICOM series is not the CT that was contoured: choose the series that was."
        )
    for segment in drawn:
        if slices.is_regular and _was_moved(segment.mask, slices.grid):
            raise InputError(
                f"'{segment.name}' was moved off the CT's voxels, as by a hardened transform: "
                "move it back."
            )
        if not slices.cut(segment.mask):
            raise InputError(
                f"'{segment.name}' lies on no slice of this series: choose the CT that was "
                "contoured, or remove the segment."
            )


def _was_moved(mask: sitk.Image, grid: Grid) -> bool:
    """A mask with another spacing was resampled, which leaves it in place."""
    same_spacing = np.allclose(sorted(mask.GetSpacing()), sorted(grid.spacing), rtol=1e-3)
    return same_spacing and not _on_voxels(mask, grid)


def _on_voxels(mask: sitk.Image, grid: Grid) -> bool:
    indices = grid.indices(Grid.of(mask).corners())
    return bool(np.abs(indices - indices.round()).max() < 0.1)


def work_of(segments: Sequence[Segment], add_to: Path | None = None) -> Work:
    is_reviewed = not all(segment.is_draft or segment.is_empty for segment in segments)
    return (Work.REVIEW if is_reviewed else Work.NONE) | (Work.PLAN if add_to else Work.NONE)


def write_rtstruct(
    path: Path, segments: Sequence[Segment], scan: Scan, add_to: Path | None = None
) -> list[str]:
    """After the ROIs of the set `add_to`, if one is given. Returns what the user should know."""
    from HNMultiAtlasLib.formats.dicom import rtstruct_writer

    segments, notes = _fresh(segments, scan, add_to)
    work = work_of(segments, add_to)
    check_replaceable(path, work)
    notes += rtstruct_writer.write_rtstruct(path, segments, referenced_series(scan), add_to)
    seal(path, work)
    return notes


def write_dicom_seg(path: Path, segments: Sequence[Segment], scan: Scan) -> list[str]:
    """Returns what the user should know."""
    from HNMultiAtlasLib.formats.dicom import seg_writer

    segments, notes = _fresh(segments, scan, None)
    work = work_of(segments)
    check_replaceable(path, work)
    notes += seg_writer.write_seg(path, segments, referenced_series(scan))
    seal(path, work)
    return notes


def _fresh(segments: Sequence[Segment], scan: Scan, add_to: Path | None) -> tuple[Fresh, list[str]]:
    """Every way to DICOM leads through here, so none can deliver a stale derived structure."""
    if isinstance(segments, Fresh):
        return segments, []
    is_needed = any(tags.STRUCTURE in segment.tags for segment in segments)
    existing = existing_structures(scan, add_to) if is_needed else []
    made = refreshed(segments, Grid.of(scan.image), existing)
    return Fresh(delivered(made)), remarks(made)
