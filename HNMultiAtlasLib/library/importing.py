"""From cases as a clinic has them to atlases that identify nobody. One bad case stops no other."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from HNMultiAtlasLib.anatomy.catalogue import CATALOGUE
from HNMultiAtlasLib.anatomy.names import Match, spelling
from HNMultiAtlasLib.anatomy.sides import on_wrong_side
from HNMultiAtlasLib.formats.case import Case, notes_on
from HNMultiAtlasLib.formats.case_search import find_cases
from HNMultiAtlasLib.formats.limits import raise_if_out_of_memory
from HNMultiAtlasLib.imaging.body import Atlas, prepare
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.library import layout
from HNMultiAtlasLib.library.case_file import case_id, scan_id, write_case
from HNMultiAtlasLib.library.key import Key, Origin
from HNMultiAtlasLib.library.manifest import CaseRecord, Manifest
from HNMultiAtlasLib.library.naming import EVERY_CASE, Picks, match_case
from HNMultiAtlasLib.library.patients import linked
from HNMultiAtlasLib.library.screening.anatomy import is_inverted
from HNMultiAtlasLib.library.screening.screen import screen
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.library.writer import changed, with_derived
from HNMultiAtlasLib.methods.atlases import UnusableCases
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.progress import Progress
from HNMultiAtlasLib.support.workers import in_parallel

# A point's label is free text, which may name a patient: only these and organs' names are kept.
LANDMARKS = ("chin", "mand_l", "mand_r", "odont_proc", "occ_bone")


@dataclass(frozen=True)
class Labelled:
    """A case that has been read."""

    atlas: Atlas
    record: CaseRecord
    is_phantom: bool
    notes: tuple[str, ...] = ()  # on matched structures that were left out or mended
    kin: tuple[CaseRecord, ...] = ()  # for scoring: the patient's cases in every revision


def read_labelled(
    case: Case, library: Library, matches: Sequence[Match] | None = None, key: Key | None = None
) -> Labelled:
    """The case as it would enter the library. An InputError says why it cannot.

    `record.patient` is that of the library's cases where the scan or, by `key`, the patient is
    already known.
    """
    matches = match_case(case, library.manifest) if matches is None else matches
    chosen = {match.organ: match.name for match in matches if match.organ}
    if not chosen:
        raise InputError("None of its structures is matched to an organ: pick them by hand.")
    scan, drawn = case.load(chosen)
    notes = [f"'{name}' is empty." for organ, name in chosen.items() if organ not in drawn]
    ours = {s.name: s for s in case.structures if s.began_as_ours}
    masks, remarks = {}, defaultdict(list)
    for organ, mask in drawn.items():
        name = chosen[organ]
        if name in ours and ours[name].is_draft:
            notes.append(f"'{name}' is left out: it began as our contour and is not approved.")
            continue
        masks[organ] = mask
        for remark in notes_on(mask):
            remarks[remark].append(f"'{name}'")
    notes += [f"{remark}: {', '.join(names)}." for remark, names in remarks.items()]
    if not masks:
        raise InputError(
            "Its organs began as our contours and are not approved: review and approve them."
            if drawn
            else "Its organs are all empty or outside the CT: check the export."
        )
    known = {name.casefold(): name for name in (*LANDMARKS, *CATALOGUE)}
    landmarks = {
        known[n.casefold()]: p for n, p in case.read_landmarks().items() if n.casefold() in known
    }
    atlas = Atlas(prepare(scan.image), masks, landmarks)
    _check_inside(atlas)
    for organ in _mislabelled_pair(atlas, library):
        masks = {name: mask for name, mask in masks.items() if name != organ}
        notes.append(f"'{chosen[organ]}' is left out: its pair's sides contradict the anatomy.")
    atlas = replace(atlas, masks=masks)
    own_id = case_id(atlas)
    began_as_ours = any(chosen[organ] in ours for organ in masks)
    record = CaseRecord(own_id, scan_id(atlas.body), own_id, tuple(sorted(masks)), began_as_ours)
    record = with_patient(record, case.patient, library.manifest, key)
    return Labelled(atlas, record, scan.is_phantom, tuple(notes))


def with_patient(
    record: CaseRecord, patient_id: str, manifest: Manifest, key: Key | None
) -> CaseRecord:
    same_scan = {c.scan: c.patient for c in manifest.cases + manifest.offers}.get(record.scan)
    patient = same_scan or (key.patient(patient_id) if key else None)
    return replace(record, patient=patient or record.patient)


def refuse_mixing(manifest: Manifest, is_phantom: bool) -> None:
    if manifest.is_phantom != is_phantom:
        kinds = {True: "phantoms", False: "real scans"}
        raise InputError(
            f"The library holds {kinds[manifest.is_phantom]}: keep {kinds[is_phantom]} in a"
            " library of their own."
        )


def _check_inside(atlas: Atlas) -> None:
    for name, mask in atlas.masks.items():
        if atlas.body.grid.box_around(Grid.of(mask).corners()) is None:
            raise InputError(f"Its {name} lies outside the patient: check that it is this CT's.")


def _mislabelled_pair(atlas: Atlas, library: Library) -> list[str]:
    """One pair is left out if another is right. Else the whole case is in doubt."""
    if any(is_inverted(mask, atlas.body) for mask in atlas.masks.values()):
        return []  # It has no side, and the case is held back for it.
    organs = {name: library.organ(name) for name in atlas.masks}
    wrong = on_wrong_side(atlas, organs)
    if not wrong:
        return []
    pair = [name for name in (wrong[0], organs[wrong[0]].partner) if name and name in organs]
    other_pairs = [n for n, o in organs.items() if o.side and o.partner in organs and n not in pair]
    if not other_pairs or set(wrong) - set(pair):
        raise InputError(
            f"Left and right contradict its anatomy ({', '.join(wrong)}): check the structures'"
            " names and the scan's orientation."
        )
    return pair


READING_SHARE, CHECKED_BY = 0.1, 0.15
_IS_TAKEN = (
    "Its scan is in the library already, as case {}: to change that case's contours, add this "
    "one with --replace."
)
_IS_WAITING = (
    "Its scan is in the library already, and waits as case {}: accept or reject that first."
)


@dataclass(frozen=True)
class CaseReport:
    """For the person who imports. Its name and source may identify a patient."""

    name: str
    source: str
    matches: tuple[Match, ...] = ()
    id: str | None = None  # None: not imported
    problem: str = ""
    notes: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()  # giving one of these as `choose` mends the problem
    doubts: tuple[str, ...] = ()  # why it is held back until someone accepts it


@dataclass(frozen=True)
class _Stored:
    """A case whose file is written, and that the manifest does not name yet."""

    record: CaseRecord
    is_phantom: bool
    notes: tuple[str, ...]
    copy_of: CaseRecord | None = None


class Intake:
    """Making one finds the cases and matches their names. `take_in` reads their voxels."""

    def __init__(
        self,
        cases_dir: Path,
        manifest: Manifest,
        picks: Picks,
        patient_id: str = "",
        choose: Sequence[str] = (),
    ) -> None:
        found = find_cases(Path(cases_dir), choose)
        if not (found.cases or found.problems):
            raise InputError(
                f"{cases_dir} holds no labelled case: each needs a CT with an RT Structure Set, a"
                " DICOM Segmentation, a .seg.nrrd file, masks or a label map."
            )
        if not found.choices:
            _refuse_idle_picks(found.cases, picks)
        if patient_id and len(found.cases) > 1:
            raise InputError("One patient ID was given for several cases: add them one by one.")
        self._cases = [replace(case, patient=patient_id or case.patient) for case in found.cases]
        self.reports = [
            CaseReport(
                c.name,
                str(c.source.absolute()),
                tuple(match_case(c, manifest, picks)),
                notes=c.notes,
            )
            for c in found.cases
        ] + [
            CaseReport(path.name, str(path), problem=why, choices=found.choices.get(path, ()))
            for path, why in found.problems
        ]

    def take_in(
        self, library: Library, key: Key, replace_scans: bool, progress: Progress
    ) -> Library:
        """The library with the cases, ready to commit. If none can be used, an InputError."""
        outcomes = in_parallel(
            lambda index: self._store(library, index),
            range(len(self._cases)),
            progress.part(0, READING_SHARE),
            "Reading the cases",
        )
        stored = {index: outcome for index, outcome in enumerate(outcomes) if outcome}
        if not (library.manifest.cases or library.manifest.offers):
            library = changed(library, is_phantom=all(s.is_phantom for s in stored.values()))
        stored = _screened(library, stored, progress.part(READING_SHARE, CHECKED_BY))
        while True:
            grown = self._admit(library, stored, key, replace_scans)
            key.save()  # before the long step, so that a key that cannot be written costs no time
            try:
                return with_derived(grown, progress.part(CHECKED_BY, 1))
            except UnusableCases as error:
                unusable = [i for i, s in stored.items() if s.record.id in error.reasons]
                if not unusable:
                    raise
                for index in unusable:
                    self._skip(index, error.reasons[stored.pop(index).record.id])

    def _store(self, library: Library, index: int) -> _Stored | None:
        try:
            case = read_labelled(self._cases[index], library, self.reports[index].matches)
        except InputError as error:
            self._skip(index, str(error))
        except (OSError, RuntimeError, ValueError) as error:
            raise_if_out_of_memory(error)
            reason = error.strerror if isinstance(error, OSError) else type(error).__name__
            self._skip(index, f"It cannot be read ({reason}): export it again.")
        else:
            write_case(case.atlas, layout.case_path(library.path, case.record.id))
            return _Stored(case.record, case.is_phantom, case.notes)
        return None

    def _admit(
        self, library: Library, stored: Mapping[int, _Stored], key: Key, replace_scans: bool
    ) -> Library:
        old = library.manifest
        by_scan = {record.scan: record for record in old.cases}
        waiting = {record.scan: record for record in old.offers}
        # A case that was held back gives way to a new export of it. A clinician's offer does not.
        offered = [r for r in old.offers if r.began_as_ours or not r.doubts]
        taken = {} if replace_scans else {r.scan: _IS_TAKEN.format(r.id) for r in old.cases}
        taken |= {r.scan: _IS_WAITING.format(r.id) for r in offered}
        fixed = {*taken, *(case.record.scan for case in stored.values())}
        copies = []
        # Of two sets of contours for one scan, the sound one comes first and is taken.
        for index, case in sorted(stored.items(), key=lambda item: bool(item[1].record.doubts)):
            patient_id, report = self._cases[index].patient, self.reports[index]
            record = with_patient(case.record, patient_id, old, key)
            try:
                refuse_mixing(old, case.is_phantom)
                if record.scan in taken:
                    raise InputError(taken[record.scan])
            except InputError as error:
                self._skip(index, str(error))
                continue
            # Contours that are in the library already were accepted then.
            is_held = bool(record.doubts) and all(record.id != r.id for r in old.cases)
            taken[record.scan] = _IS_TAKEN.format(record.id)
            notes, original = self._cases[index].notes + case.notes + record.notes, case.copy_of
            earlier = by_scan.get(record.scan)
            # An exported case may be cropped anew, and so come back as another scan.
            if original and original.scan not in fixed and not (is_held or earlier):
                earlier = by_scan.pop(original.scan, None) or waiting.pop(original.scan, None)
            if earlier:
                record = _in_place_of(earlier, record)
                notes += ("It stays excluded.",) * record.excluded
            waiting.pop(record.scan, None)
            (waiting if is_held else by_scan)[record.scan] = record
            key.origins[record.id] = Origin(report.source, patient_id, record.patient)
            if earlier and earlier.scan != record.scan:
                notes += (f"It replaces case {earlier.id}, whose scan it is a copy of.",)
            elif original and original.scan != record.scan:
                copies.append((original.scan, record.scan))
                notes += (f"It is a copy of the scan of case {original.id}: they are one patient.",)
            elif other := _other_scan(record, by_scan.values()):
                notes += (f"It is another scan of the patient of case {other.id}.",)
            doubts = record.doubts if is_held else ()
            self.reports[index] = replace(
                report, id=record.id, problem="", notes=notes, doubts=doubts
            )
        self._refuse_if_all_skipped()
        library = changed(library, cases=tuple(by_scan.values()), offers=tuple(waiting.values()))
        return linked(library, copies, key)

    def _refuse_if_all_skipped(self) -> None:
        if not any(report.id for report in self.reports):
            first = max(self.reports, key=lambda report: bool(report.choices))
            count = len(self.reports)
            others = f", nor can any of the other {count - 1}" if count > 1 else ""
            raise InputError(f"Case '{first.name}' cannot be imported{others}: {first.problem}")

    def _skip(self, index: int, problem: str) -> None:
        self.reports[index] = replace(self.reports[index], id=None, problem=problem, notes=())


def _in_place_of(earlier: CaseRecord, record: CaseRecord) -> CaseRecord:
    """Plain masks do not say that they began as ours."""
    return replace(
        record,
        patient=earlier.patient,
        began_as_ours=record.began_as_ours or earlier.began_as_ours,
        excluded=earlier.excluded and earlier.id == record.id,
    )


def _other_scan(record: CaseRecord, cases: Iterable[CaseRecord]) -> CaseRecord | None:
    return next((c for c in cases if c.patient == record.patient and c.scan != record.scan), None)


def _screened(
    library: Library, stored: Mapping[int, _Stored], progress: Progress
) -> dict[int, _Stored]:
    found = screen(library, [case.record for case in stored.values()], progress)
    return {
        index: replace(
            case,
            record=replace(case.record, doubts=screened.doubts, notes=screened.notes),
            copy_of=screened.copy_of,
        )
        for (index, case), screened in zip(stored.items(), found, strict=True)
    }


def _refuse_idle_picks(cases: Sequence[Case], picks: Picks) -> None:
    """A mistyped pick would otherwise be ignored without a word."""
    for scope, chosen in picks.items():
        meant = [case for case in cases if scope in (EVERY_CASE, case.name)]
        present = {spelling(n) for c in meant for s in c.structures for n in (s.name, s.full_name)}
        for name in chosen:
            if spelling(name) not in present:
                where = "No case has a" if scope == EVERY_CASE else f"Case '{scope}' has no"
                raise InputError(f"{where} structure '{name}': pick names that the preview shows.")
