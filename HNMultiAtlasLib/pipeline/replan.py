"""Carries a patient's own contours to their new CT."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from HNMultiAtlasLib import __version__
from HNMultiAtlasLib.anatomy import purposes
from HNMultiAtlasLib.anatomy.catalogue import organ_of
from HNMultiAtlasLib.formats import tags
from HNMultiAtlasLib.formats.case import Case, Structure, notes_on
from HNMultiAtlasLib.formats.derived import EDITS_LOST, refreshed
from HNMultiAtlasLib.formats.fingerprint import fingerprint
from HNMultiAtlasLib.formats.recipe import Imprint, recipe_of, role_of
from HNMultiAtlasLib.formats.scan import Scan
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.formats.structure_template import StructureTemplate, chosen_template
from HNMultiAtlasLib.imaging.body import prepare
from HNMultiAtlasLib.imaging.external import external, without_holes
from HNMultiAtlasLib.imaging.findings import Finding
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import on_grid
from HNMultiAtlasLib.library.key import identifies, plain_id
from HNMultiAtlasLib.pipeline.carrying import THRESHOLD, Carried, Carrier, Prepared
from HNMultiAtlasLib.pipeline.earlier_case import (
    Ct,
    check_drawn_on,
    earlier_case,
    read_whole,
    scan_of,
    structures_of,
)
from HNMultiAtlasLib.pipeline.outputs import segments_of
from HNMultiAtlasLib.pipeline.result import WAS_EMPTY, OrganResult, Result
from HNMultiAtlasLib.registration.same_patient import register
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.progress import SILENT, Progress
from HNMultiAtlasLib.support.workers import in_parallel, meanwhile

TARGET = "Target: a physician must review it"
MAYBE_TARGET = "No known organ: if it is a target, a physician must review it"
MARGIN = "Its margin was deformed: make it afresh from its source"
EQUIPMENT = "Moved with the patient: place it afresh"
NOT_MADE = "Its sources give nothing"

LEAST_LIKENESS = 0.8  # docs/benchmarks.md has the figures on either side
EDITED_BODY_CC = 1.0  # Rounding the CT's values changes less.

_Jobs = dict[str, tuple[Structure, sitk.Image | None]]  # each with its earlier mask


def replan(
    ct: Ct,
    earlier: Ct | Case,
    segments: Path | str | Sequence[Segment] | None = None,
    *,
    choose: Sequence[str] = (),
    template: StructureTemplate | Path | str | None = None,
    same_patient: bool = False,
    patient_ids: tuple[str, str] = ("", ""),
    deform_ct: bool = False,
    progress: Progress = SILENT,
) -> Result:
    """Carries every structure of a patient's earlier case to their new CT.

    `earlier` is the case's folder, or else its CT, with a .seg.nrrd or segments in `segments`.
    `choose` names the set of contours to take, where the folder has several.
    What a `template` derives is made afresh when the result is saved.
    `same_patient` overrules IDs that differ. `patient_ids` are for CTs whose files hold none.
    With `deform_ct`, the result has the earlier CT as it was laid over the new one.
    """
    progress(0.0, "Reading the two CTs")
    case, template = earlier_case(earlier, segments, choose), chosen_template(template)
    scan = scan_of(ct)
    new_id = patient_ids[0] or (scan.series.patient if scan.series else "")
    if not same_patient and ids_differ(new_id, patient_ids[1] or case.patient):
        raise InputError(
            "The two CTs have different patient IDs: choose this patient's earlier case, or say "
            "that they are the same patient (--same-patient)."
        )
    earlier_scan = case.read_scan()
    check_drawn_on(case, earlier_scan)
    new, before = in_parallel(
        lambda job: _prepared(*job), [(scan, "new"), (earlier_scan, "earlier")]
    )
    reading = meanwhile(lambda: _read(to_carry(case, template), Grid.of(earlier_scan.image)))
    registration = register(new.body, before.body, progress.part(0.3, 0.75))
    if registration.likeness < LEAST_LIKENESS:
        raise InputError(
            "The bones in the two CTs do not match, so they seem to be of different patients or "
            "regions: choose this patient's earlier case, or contour from a library."
        )
    carrier, jobs = Carrier(new, before, registration), reading.result()

    remade = {row.name.casefold() for row in template.rows if row.is_derived} if template else ()

    def result_of(key: str) -> OrganResult:
        structure, mask = jobs[key]
        carried = _carried(carrier, structure, mask, scan, earlier_scan)
        if structure.name.casefold() in remade:
            carried = replace(
                carried, findings=tuple(f for f in carried.findings if f.kind != MARGIN)
            )
        return _described(key, structure, carried)

    found = in_parallel(result_of, list(jobs), progress.part(0.8, 1), "Carrying the structures")
    organs = dict(zip(jobs, found, strict=True))
    organs |= _remade(organs, jobs, carrier, Grid.of(scan.image))
    provenance = {
        "software": f"HNMultiAtlas {__version__}",
        "replan": {"likeness": round(registration.likeness, 3), "same_patient": same_patient},
        "scan": fingerprint(scan),
    }
    deformed = carrier.earlier_ct() if deform_ct else None
    stored = template.text if template else ""
    return Result(Grid.of(scan.image), organs, provenance, stored, deformed, case.notes, scan)


def ids_differ(first: str, second: str) -> bool:
    """An anonymiser's placeholder is no ID."""
    return identifies(first) and identifies(second) and plain_id(first) != plain_id(second)


def to_carry(case: Case, template: StructureTemplate | None) -> dict[str, Structure]:
    """All but another program's body outline, if the template makes one."""
    has_body = template and any(row.is_body for row in template.rows)
    return {
        key: one
        for key, one in structures_of(case).items()
        if role_of(one.tags) or not (has_body and purposes.is_body(one.name, one.interpreted_type))
    }


def _read(structures: Mapping[str, Structure], grid: Grid) -> _Jobs:
    """One at a time, since the structures of a file share what was read of it."""
    jobs = {key: (one, read_whole(one, grid)) for key, one in structures.items()}
    drawn = {one.name.casefold() for one, mask in jobs.values() if mask is not None}
    return {
        key: (one, mask)
        for key, (one, mask) in jobs.items()
        if mask is not None or one.name.casefold() not in drawn  # a placeholder for another file's
    }


def _prepared(scan: Scan, which: str) -> Prepared:
    try:
        return Prepared(scan, prepare(scan.image))
    except InputError as error:
        raise InputError(f"The {which} CT cannot be used. {error}") from error


def _carried(
    carrier: Carrier, structure: Structure, mask: sitk.Image | None, new: Scan, earlier: Scan
) -> Carried:
    role = role_of(structure.tags)
    if role == "body":
        body = external(new.image)
        return Carried(body, _edits_to_body(mask, earlier), carrier.change(mask, body))
    if role == "derived":
        return carrier.nothing()
    if mask is None:
        return carrier.nothing(Finding(WAS_EMPTY))
    carried = carrier.carry(mask)
    notes = [MARGIN] * purposes.has_margin(structure.name, structure.interpreted_type)
    return replace(carried, findings=(*map(Finding, notes + notes_on(mask)), *carried.findings))


def _edits_to_body(mask: sitk.Image | None, earlier: Scan) -> tuple[Finding, ...]:
    """Such as a bolus that was taken in. Holes that painting other organs left do not count."""
    if mask is None:
        return ()
    grid = Grid.of(earlier.image)
    drawn, made = (without_holes(on_grid(one, grid)) for one in (mask, external(earlier.image)))
    return (Finding(EDITS_LOST),) * int((drawn != made).sum() * grid.voxel_cc > EDITED_BODY_CC)


def _remade(
    organs: Mapping[str, OrganResult],
    earlier: _Jobs,
    carrier: Carrier,
    grid: Grid,
) -> dict[str, OrganResult]:
    """The derived structures, by the recipes in the earlier segments' tags."""
    remade = {}
    for made in refreshed(segments_of(Result(grid, organs)), grid):
        structure, mask = earlier[made.id]
        recipe = recipe_of(structure.tags)
        if recipe and recipe.role == "derived":
            was_edited = mask is not None and Imprint.of(mask).shape != recipe.made.shape
            holding = {EDITS_LOST: was_edited, NOT_MADE: made.is_empty}
            findings = tuple(Finding(kind) for kind, holds in holding.items() if holds)
            carried = Carried(made.mask, findings, carrier.change(mask, made.mask))
            remade[made.id] = _described(made.id, replace(structure, tags=made.tags), carried)
    return remade


def _described(key: str, structure: Structure, carried: Carried) -> OrganResult:
    name, roi_type, role = structure.name, structure.interpreted_type, role_of(structure.tags)
    known, is_body = purposes.known_organ(name, roi_type), purposes.is_body(name, roi_type)
    if purposes.is_target(name, roi_type):
        reviews = [TARGET]
    elif purposes.is_equipment(name, roi_type):
        reviews = [EQUIPMENT]
    else:
        is_plain = known or is_body or role == "derived" or purposes.has_margin(name, roi_type)
        reviews = [] if is_plain else [MAYBE_TARGET]
    marks = {
        tags.ORGAN: tags.encode(known.name if known else ""),
        tags.ROI_TYPE: tags.encode(roi_type or "EXTERNAL" * is_body),
        tags.CHANGE: tags.encode(carried.change and asdict(carried.change)),
    }
    if role not in (None, "lacking"):  # That a library lacked it says nothing now.
        marks[tags.STRUCTURE] = structure.tags[tags.STRUCTURE]
    organ = known or organ_of(key)
    return OrganResult(
        replace(organ, name=key, site_name=name, colour=structure.colour or organ.colour),
        carried.mask,
        carried.probability,
        THRESHOLD,
        np.zeros((0, *Grid.of(carried.mask).shape), np.uint8),
        findings=(*map(Finding, reviews), *carried.findings),
        change=carried.change,
        tags=marks,
    )
