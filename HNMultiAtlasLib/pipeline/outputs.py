"""Writes a result in the forms that the user asked for."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from HNMultiAtlasLib.anatomy.catalogue import Organ
from HNMultiAtlasLib.formats import derived, export, review, seg_nrrd_writer, tags, terminology
from HNMultiAtlasLib.formats.derived import Fresh
from HNMultiAtlasLib.formats.fingerprint import fingerprint
from HNMultiAtlasLib.formats.mask_folder import MaskFolder
from HNMultiAtlasLib.formats.packed_mask import packed
from HNMultiAtlasLib.formats.scan import Scan, read_scan
from HNMultiAtlasLib.formats.seal import Work, check_replaceable, seal
from HNMultiAtlasLib.formats.seg_nrrd_reader import read_seg_nrrd
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.formats.structure_template import (
    NO_TEMPLATE,
    StructureTemplate,
    chosen_template,
    names_of,
)
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import volume_cc
from HNMultiAtlasLib.pipeline.outputs_result import RESULT_FILE, write_result_file
from HNMultiAtlasLib.pipeline.result import Result
from HNMultiAtlasLib.pipeline.structures import apply_template
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.files import remove_partials, whole_or_nothing
from HNMultiAtlasLib.support.progress import SILENT, Progress


@dataclass(frozen=True)
class Outputs:
    segmentation: Path | None = None  # .seg.nrrd
    masks: Path | None = None  # a folder
    probabilities: Path | None = None  # a folder
    rtstruct: Path | None = None
    dicom_seg: Path | None = None
    result: Path | None = None  # a folder, for `load_result`
    report: Path | None = None
    overwrite: bool = False  # only this program's own untouched outputs
    add_to: Path | None = None  # a structure set whose ROIs come first in `rtstruct`
    # A CSV file, "head-and-neck" or "none". By default, that of the result's library.
    template: StructureTemplate | Path | str | None = None

    def with_template(self, scan: Scan, organs: Iterable[Organ], stored: str = "") -> "Outputs":
        """With its template read and checked. `stored` is the library's own."""
        template = chosen_template(self.template, stored)
        if template:
            existing = export.existing_structures(scan, self.add_to)
            template.check_sources([*names_of(organs), *(one.name for one in existing)])
        return replace(self, template=template or NO_TEMPLATE)

    def check(self, scan: Scan, organs: Iterable[str], segments: Sequence[Segment] = ()) -> None:
        """Refuses, before the work starts, what `write` would fail on after it."""
        if self.segmentation and not self.segmentation.name.endswith(seg_nrrd_writer.SUFFIX):
            raise InputError(
                f"Slicer would not open {self.segmentation.name} as a segmentation: "
                f"give it a name that ends in {seg_nrrd_writer.SUFFIX}."
            )
        if self.add_to and not self.rtstruct:
            raise InputError("The set to add to stays as it is: name a new one with --rtstruct.")
        if self.rtstruct or self.dicom_seg:
            export.check_references(scan, self.add_to)
        self._check_places(scan, list(organs), segments)

    def write(self, result: Result, scan: Scan, remarks: Sequence[str] = ()) -> tuple[str, ...]:
        """No file appears until all are complete, and the report appears last.

        Returns what the user should know, which is the report's notes. `remarks` come first.
        """
        organs = (found.organ for found in result.organs.values())
        outputs = self.with_template(scan, organs, result.structure_template)
        outputs.check(scan, result.organs)
        result = replace(result, provenance={**result.provenance, "scan": fingerprint(scan)})
        return outputs._write(result, scan, remarks)

    def _write(self, result: Result, scan: Scan, remarks: Sequence[str]) -> tuple[str, ...]:
        made = self._structures(segments_of(result), scan)
        segments = Fresh(derived.delivered(made))
        with self._staging(scan, list(result.organs), segments) as staged:
            report = self.report and staged(self.report)
            if self.segmentation:
                path = staged(self.segmentation)
                seg_nrrd_writer.write_seg_nrrd(path, derived.in_use(made), result.grid)
                seal(path)
            masks = [segment.mask for segment in segments]
            probabilities = [found.probability for found in result.organs.values()]
            for folder, names in self._folders(scan, list(result.organs), segments):
                images = masks if folder.path == self.masks else probabilities
                for name, image in zip(names, images, strict=True):
                    folder.write(staged(folder.file(name)), image, result.grid)
            notes = (*remarks, *result.notes, *scan.notes, *derived.remarks(made))
            notes += self._write_dicom(staged, segments, scan)
            if self.result:
                path = staged(self.result / RESULT_FILE)
                write_result_file(path, result)
                seal(path)
            if report:
                described = {**report_of(result), "notes": notes}
                if chosen_template(self.template):
                    described["structures"] = list(map(_described, segments))
                report.write_bytes(json.dumps(described, indent=2, default=float).encode())
                seal(report)
        return notes

    def _structures(self, segments: Sequence[Segment], scan: Scan) -> list[Segment]:
        """Those that are not delivered are still among them."""
        existing = export.existing_structures(scan, self.add_to)
        if template := chosen_template(self.template):
            return apply_template(segments, scan, template, existing)
        return derived.refreshed(segments, Grid.of(scan.image), existing)

    @contextmanager
    def _staging(
        self, scan: Scan, organs: list[str], segments: Sequence[Segment]
    ) -> Iterator[Callable[[Path], Path]]:
        with ExitStack() as stack:

            def staged(path: Path) -> Path:
                remove_partials(path)
                return stack.enter_context(whole_or_nothing(path, self.overwrite))

            yield staged
            self._check_places(scan, organs, segments)  # Someone may have saved meanwhile.
            for folder, names in self._folders(scan, organs, segments):
                for path in folder.strays(names):
                    path.unlink()

    def _write_dicom(
        self, staged: Callable[[Path], Path], segments: Sequence[Segment], scan: Scan
    ) -> tuple[str, ...]:
        notes = []
        if self.rtstruct:
            notes += export.write_rtstruct(staged(self.rtstruct), segments, scan, self.add_to)
        if self.dicom_seg:
            notes += export.write_dicom_seg(staged(self.dicom_seg), segments, scan)
        return tuple(dict.fromkeys(notes))

    def _folders(
        self, scan: Scan, organs: list[str], segments: Sequence[Segment]
    ) -> list[tuple[MaskFolder, list[str]]]:
        """Each with the names of its images."""
        structures = [one.id for one in segments] or organs
        if template := chosen_template(self.template):
            carried = segments[len(template.rows) :]
            structures = [*(row.name for row in template.rows), *(one.id for one in carried)]
        wanted = (self.masks, structures), (self.probabilities, organs)
        return [(MaskFolder(path, scan), names) for path, names in wanted if path]

    def _check_places(self, scan: Scan, organs: list[str], segments: Sequence[Segment]) -> None:
        folders = self._folders(scan, organs, segments)
        paths = [*filter(None, [self.segmentation, self.rtstruct, self.dicom_seg, self.report])]
        paths += (folder.file(name) for folder, names in folders for name in names)
        if self.result:
            paths.append(self.result / RESULT_FILE)
        _check_writable(paths, scan, self.add_to)
        existing = [path for path in paths if path.exists()]
        for path in existing:
            is_dicom = path in (self.rtstruct, self.dicom_seg)
            add_to = self.add_to if path == self.rtstruct else None
            check_replaceable(path, export.work_of(segments, add_to) if is_dicom else Work.NONE)
        mixed = [folder.path for folder, names in folders if folder.strays(names)]
        # Last, so that the flag is advised only where it would do no harm.
        if existing and not self.overwrite:
            raise InputError(
                f"{existing[0]} already exists: choose another name, or add --overwrite."
            )
        if mixed and not self.overwrite:
            raise InputError(
                f"{mixed[0]} holds the drafts of another scan: choose another folder, or add "
                "--overwrite to remove them."
            )


@dataclass(frozen=True)
class Exported:
    unapproved: tuple[str, ...]  # the segments' names
    notes: tuple[str, ...]  # what the user should know


def export_contours(
    segments: Path | Sequence[Segment],
    ct: Path | Sequence[Path],
    outputs: Outputs,
    progress: Progress = SILENT,
) -> Exported:
    """Writes corrected segments, or a .seg.nrrd, as DICOM."""
    if not (outputs.rtstruct or outputs.dicom_seg):
        raise InputError("There is nothing to write: add --rtstruct X.dcm or --seg X.dcm.")
    progress(0.0, "Reading the CT")
    scan = read_scan(ct)
    segments = read_seg_nrrd(segments) if isinstance(segments, Path) else segments
    segments = [_on_scan(segment, Grid.of(scan.image)) for segment in segments]
    outputs.check(scan, (), segments)
    export.check_drawn_on(segments, scan)
    made = outputs._structures(segments, scan)
    export.check_sides(made, scan)
    progress(0.6, "Writing the contours")
    segments = Fresh(derived.delivered(made))
    with outputs._staging(scan, [], segments) as staged:
        notes = (*derived.remarks(made), *outputs._write_dicom(staged, segments, scan))
        progress(0.95, "Writing the contours")  # the last chance to cancel
    progress(1.0, "Done")
    return Exported(tuple(derived.unapproved(made)), notes)


def _on_scan(segment: Segment, grid: Grid) -> Segment:
    """A hardened transform moves a file's own record of the CT's grid along with its segments."""
    recorded = segment.ct_grid
    is_moved_copy = recorded and np.allclose(recorded.axes, grid.axes, atol=0.01)
    return replace(segment, ct_grid=grid) if is_moved_copy else segment


def _check_writable(files: Iterable[Path], scan: Scan, add_to: Path | None) -> None:
    paths = [path.resolve() for path in files]
    for path in paths:
        if path.is_file() and any(map(path.samefile, scan.files)):
            raise InputError(f"{path} is part of the CT: choose another name for the output.")
        if path.is_file() and add_to and path.samefile(add_to):
            raise InputError(f"{path} is the set to add to: choose another name for the new one.")
        if sum(other == path or path in other.parents for other in paths) > 1:
            raise InputError(f"Two outputs would be written to {path}: give each its own name.")
        if path.is_dir():
            raise InputError(f"{path} is a folder: give the name of a file.")
        folder = next((parent for parent in path.parents if parent.exists()), path.parent)
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise InputError(f"{folder} is not a folder that you can write to: choose another.")


def segments_of(result: Result) -> list[Segment]:
    """The organs with the names, colours and tags that they have in a file or in the scene."""
    provenance = dict(result.provenance)
    scan = provenance.pop("scan", {})
    return [
        Segment(
            name,
            found.organ.output_name,
            found.organ.colour,
            found.mask,
            {
                terminology.TERMINOLOGY: terminology.terminology_entry(found.organ),
                tags.ORGAN: tags.encode(name),
                tags.FLAGS: tags.encode(found.flags),
                tags.FINDINGS: tags.encode(list(map(asdict, found.findings))),
                tags.EXPECTED_DICE: tags.encode(found.expected_dice),
                tags.VERDICT: tags.encode(found.verdict),
                tags.ABOUT_LIBRARY: tags.encode(found.about_library),
                tags.PROVENANCE: tags.encode(provenance),
                tags.SCAN: tags.encode(scan),
                tags.REVIEW: review.draft_tag(found.mask),
                tags.DRAFT: tags.encode(packed(found.mask)),
                tags.DRAFT_NAME: tags.encode(found.organ.output_name),
                **found.tags,
            },
        )
        for name, found in result.organs.items()
    ]


def _described(segment: Segment) -> dict[str, Any]:
    return {
        "name": segment.name,
        "type": segment.roi_type,
        "volume_cc": round(volume_cc(segment.mask), 3),
        "flags": tags.decoded(segment.tags, tags.FLAGS, []),
    }


def report_of(result: Result) -> dict[str, Any]:
    organs = {
        name: {
            "volume_cc": round(volume_cc(found.mask), 3),
            "expected_dice": found.expected_dice,
            "verdict": found.verdict,
            "about_library": found.about_library,
            "flags": list(found.flags),
            "findings": list(map(asdict, found.findings)),
            **({"change": asdict(found.change)} if found.change else {}),
        }
        for name, found in result.organs.items()
    }
    provenance = {key: value for key, value in result.provenance.items() if key != "scan"}
    return {**provenance, "grid": asdict(result.grid), "organs": organs}
