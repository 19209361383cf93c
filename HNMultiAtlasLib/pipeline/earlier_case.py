"""The earlier CT and contours of a patient who is planned again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import SimpleITK as sitk

from HNMultiAtlasLib.anatomy.purposes import known_organ
from HNMultiAtlasLib.formats import tags
from HNMultiAtlasLib.formats.case import FILLED, Case, Structure, moved_to, notes_on, with_note
from HNMultiAtlasLib.formats.case_search import find_cases
from HNMultiAtlasLib.formats.derived import is_deformed
from HNMultiAtlasLib.formats.fingerprint import is_scan_of
from HNMultiAtlasLib.formats.scan import Scan, read_scan
from HNMultiAtlasLib.formats.seg_nrrd_reader import read_seg_nrrd
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import volume_cc
from HNMultiAtlasLib.imaging.skipped_slices import fill_skipped_slices
from HNMultiAtlasLib.support.errors import InputError

LONGEST_KEY = 60  # so that any key makes a file name of under 255 bytes
MANY_SKIPPED = 1.3  # how much filling adds to a contour that was drawn on every other slice

Ct = Scan | Path | str | Sequence[Path]


def earlier_case(
    earlier: Ct | Case,
    segments: Path | str | Sequence[Segment] | None = None,
    choose: Sequence[str] = (),
) -> Case:
    if isinstance(earlier, Case):
        return earlier
    if segments is not None:
        return _case_of_segments(scan_of(earlier), segments)
    if not isinstance(earlier, Path | str):
        raise InputError("The earlier CT has no contours: give its segments too.")
    found = find_cases(Path(earlier), choose)
    if len(found.cases) > 1:
        names = ", ".join(case.name for case in found.cases[:5])
        raise InputError(f"{earlier} holds several cases ({names}): choose the folder of one.")
    if not found.cases:
        advice = "It holds no CT with contours: choose the folder of the earlier plan."
        where, problem = found.problems[0] if found.problems else (earlier, advice)
        raise InputError(f"{where}: {problem}")
    return found.cases[0]


def _case_of_segments(scan: Scan, segments: Path | str | Sequence[Segment]) -> Case:
    segments = read_seg_nrrd(Path(segments)) if isinstance(segments, Path | str) else segments
    if not segments:
        raise InputError("The earlier segmentation is empty: choose the one with the contours.")
    structures = tuple(
        Structure(
            segment.name,
            partial(moved_to, mask=segment.mask, name=f"'{segment.name}'"),
            colour=segment.colour,
            tags=segment.tags,
        )
        for segment in segments
    )
    patient = scan.series.patient if scan.series else ""
    return Case("", Path(), structures, lambda: scan, patient, everything=structures)


def structures_of(case: Case) -> dict[str, Structure]:
    """By name, with a number after any that a file system could not tell from an earlier one."""
    found: dict[str, Structure] = {}
    taken: set[str] = set()
    for structure in case.everything:
        key = name = " ".join(structure.name[:LONGEST_KEY].split()) or "Unnamed"
        copy = 1
        while key.casefold() in taken:
            copy += 1
            key = f"{name} ({copy})"
        taken.add(key.casefold())
        roi_type = structure.interpreted_type or tags.decoded(structure.tags, tags.ROI_TYPE, "")
        marks = dict(structure.tags)
        if is_deformed(marks):  # Its recipe made nothing, so it is carried like any other shape.
            del marks[tags.STRUCTURE]
        found[key] = replace(structure, interpreted_type=roi_type.upper(), tags=marks)
    return found


def read_whole(structure: Structure, grid: Grid) -> sitk.Image | None:
    """With skipped slices filled in. A target can have a true gap, so there they must be many."""
    mask = structure.read(grid)
    if mask is None:
        return None
    whole, filled, _ = fill_skipped_slices(mask)
    is_organ = known_organ(structure.name, structure.interpreted_type)
    if not filled or not (is_organ or volume_cc(whole) > MANY_SKIPPED * volume_cc(mask)):
        return mask
    return reduce(with_note, [*notes_on(mask), FILLED], whole)


def check_drawn_on(case: Case, scan: Scan) -> None:
    """Segments that began as ours know their CT."""
    recorded = (tags.decoded(structure.tags, tags.SCAN, {}) for structure in case.everything)
    if not all(is_scan_of(found, scan) for found in recorded if found):
        raise InputError(
            "The earlier contours were drawn on another CT than the one given with them: "
            "choose the CT that they were drawn on."
        )


def scan_of(ct: Ct) -> Scan:
    return ct if isinstance(ct, Scan) else read_scan(ct)
