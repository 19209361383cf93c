"""The cases to score, and the library as it would be had it never seen their patients."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from HNMultiAtlasLib.evaluation.cache import Cache
from HNMultiAtlasLib.formats.case import Case
from HNMultiAtlasLib.formats.case_search import find_cases
from HNMultiAtlasLib.library.importing import Labelled, read_labelled, refuse_mixing
from HNMultiAtlasLib.library.key import Key, identifies, plain_id
from HNMultiAtlasLib.library.layout import is_whole, seal
from HNMultiAtlasLib.library.manifest import CaseRecord, Manifest
from HNMultiAtlasLib.library.screening.copies import Copies
from HNMultiAtlasLib.library.screening.sketch import make_sketch, sketch_grid
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.methods.atlases import AtlasEntry, AtlasSet
from HNMultiAtlasLib.methods.default.derive import derive
from HNMultiAtlasLib.methods.derived import Model
from HNMultiAtlasLib.pipeline.settings import Settings
from HNMultiAtlasLib.registration.template import Template
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.files import whole_or_nothing
from HNMultiAtlasLib.support.progress import Progress

# More folds train on more of the library, and each costs about as much as building it. Two thirds
# of a large library are still enough to train on.
FOLDS, FOLDS_FOR_MANY, MANY_PATIENTS = 4, 3, 30
_Tuned = dict[str, dict[str, Mapping[str, float]]]


@dataclass(frozen=True)
class Holdout:
    whole: AtlasSet
    manifest: Manifest
    cache: Cache
    folds: int

    @staticmethod
    def of(library: Library, cache: Path, folds: int | None) -> "Holdout":
        if folds is None:
            patients = {case.patient for case in library.manifest.included}
            folds = FOLDS if len(patients) < MANY_PATIENTS else FOLDS_FOR_MANY
        if folds < 2:
            raise InputError("One fold leaves nothing to train on: ask for two or more.")
        return Holdout(library.atlas_set(), library.manifest, Cache(cache), folds)

    @property
    def patient_of(self) -> dict[str, str]:
        return {entry.id: entry.patient for entry in self.whole.atlases}

    def taken_for(self, subject: Labelled, atlas: str) -> Labelled:
        """The subject as another scan of that atlas's patient."""
        patient = self.patient_of[atlas]
        theirs = [case for case in self.manifest.cases if case.patient == patient]
        return replace(subject, kin=(*subject.kin, *theirs))

    def atlases_for(self, subject: Labelled, settings: Settings, progress: Progress) -> AtlasSet:
        """None of the patient's scans votes, or helped to train or tune what is used."""
        patients = {case.patient for case in subject.kin}
        atlases = replace(self.whole, tuned=self._tuned_without(patients))
        for patient in patients:
            atlases = atlases.without(patient)
        trained_on = self.manifest.derived.trained_on if self.manifest.derived else ()
        was_trained_on = any(case.id in trained_on for case in subject.kin)
        if atlases.atlases and was_trained_on and settings.recipe.is_trained:
            return replace(atlases, derived=self._derived_without(patients, progress))
        return atlases

    def _tuned_without(self, patients: set[str]) -> _Tuned:
        tuned: _Tuned = {}
        for fusion, values in self.whole.tuned.items():
            held_out = self.manifest.held_out.get(fusion, {})
            own = [held_out[patient] for patient in patients if patient in held_out]
            tuned[fusion] = {}
            for organ, chosen in values.items():
                without = [by_organ[organ] for by_organ in own if organ in by_organ]
                # Scans linked since tuning chose each other's values: they get the untuned ones.
                if len(without) < 2:
                    tuned[fusion][organ] = without[0] if without else chosen
        return tuned

    def _derived_without(self, patients: set[str], progress: Progress) -> Path:
        """Trained on the other folds; the patient's own fold is then aligned, so that it votes."""
        everyone = sorted({entry.patient for entry in self.whole.atlases})
        folds = [set(everyone[first :: self.folds]) for first in range(len(everyone))[: self.folds]]
        left_out = patients.union(*(fold for fold in folds if fold & patients))
        teachers = [entry for entry in self.whole.atlases if entry.patient not in left_out]
        trained = self._derived(teachers, None, progress.part(0, 0.85))
        return self._derived(self.whole.atlases, trained, progress.part(0.85, 1))

    def _derived(
        self, entries: Sequence[AtlasEntry], previous: Path | None, progress: Progress
    ) -> Path:
        organs = self.whole.organs
        key = [
            self.whole.derived.name,
            [entry.id for entry in entries],
            {name: organ.partner for name, organ in organs.items()},
            previous and previous.name,
        ]
        folder = self.cache.path("folds", key)
        if folder.exists() and not is_whole(folder, False):
            shutil.rmtree(folder)
        if not folder.exists():
            try:
                with whole_or_nothing(folder) as partial:
                    derive(entries, organs, partial, previous, progress)
                    seal(partial)
            except InputError:
                if not folder.exists():  # Otherwise another process finished the same fold first.
                    raise
        return folder


@dataclass(frozen=True)
class Source:
    label: str  # identifies nobody
    read: Callable[[], Labelled]  # raises InputError for a case that cannot be used
    path: Path | None = None  # None for a library's own case; stays out of the report


def library_sources(library: Library) -> list[Source]:
    cases = library.manifest.included
    if len({case.patient for case in cases}) < 2:
        raise InputError(
            "Leave-one-out needs two or more patients: add cases, or score others with --cases."
        )
    history = _history(library)

    def read(case: CaseRecord) -> Labelled:
        return Labelled(
            library.load(case), case, library.manifest.is_phantom, kin=_kin(case, history)
        )

    return [Source(case.id, partial(read, case)) for case in cases]


def folder_sources(library: Library, folder: Path, key: Key, choose: Sequence[str]) -> list[Source]:
    """Cases are numbered, since a folder's name often is a patient's."""
    found, history = find_cases(folder.absolute(), choose), _history(library)
    if not (found.cases or found.problems):
        raise InputError(f"{folder} holds no labelled case: choose a folder of CTs with contours.")

    patients = _Patients(Model(library.atlas_set().derived).template)

    def read(case: Case) -> Labelled:
        try:
            labelled = read_labelled(case, library, key=key)
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"It cannot be read ({error}): export it again.") from error
        refuse_mixing(library.manifest, labelled.is_phantom)
        record = labelled.record
        ours = any(c.began_as_ours for c in (record, *history) if c.scan == record.scan)
        kin = _kin(record, history)
        record = replace(record, began_as_ours=ours, patient=patients.of(labelled, case.patient))
        return replace(labelled, record=record, kin=kin)

    def refuse(reason: str) -> Labelled:
        raise InputError(reason)

    readers = [(partial(read, case), case.source) for case in found.cases]
    readers += [(partial(refuse, reason), path) for path, reason in found.problems]
    return [Source(f"Case {number}", *reader) for number, reader in enumerate(readers, 1)]


class _Patients:
    """Tells a folder's patients apart, so that each counts once toward a verdict."""

    def __init__(self, frame: Template) -> None:
        self._frame, self._copies = frame, Copies[str](sketch_grid(frame))
        self._known: dict[str, str] = {}  # by scan, and by patient ID

    def of(self, case: Labelled, patient_id: str) -> str:
        if case.record.scan in self._known:
            return self._known[case.record.scan]
        sketch = make_sketch(case.atlas, self._frame)
        original = self._copies.original_of(sketch) if sketch else None
        patient = self._known.get(plain_id(patient_id)) or original or case.record.patient
        self._known[case.record.scan] = patient
        if identifies(patient_id):
            self._known[plain_id(patient_id)] = patient
        if sketch:
            self._copies.add(patient, sketch)
        return patient


def _history(library: Library) -> list[CaseRecord]:
    """A case that was removed may live on in the template and in tuned values."""
    return list(dict.fromkeys(case for manifest in library.revisions() for case in manifest.cases))


def _kin(case: CaseRecord, history: Sequence[CaseRecord]) -> tuple[CaseRecord, ...]:
    """Follows shared scans and shared patients, since cases can be linked or added again."""
    kin: list[CaseRecord] = []
    while True:
        scans, patients = {c.scan for c in (case, *kin)}, {c.patient for c in (case, *kin)}
        found = [c for c in history if c.scan in scans or c.patient in patients]
        if found == kin:
            return tuple(kin)
        kin = found
