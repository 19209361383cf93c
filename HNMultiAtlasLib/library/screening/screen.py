"""Puts the checks together for the cases that are about to enter a library."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from HNMultiAtlasLib.library.manifest import CaseRecord
from HNMultiAtlasLib.library.screening.anatomy import anatomy_doubts
from HNMultiAtlasLib.library.screening.comparison import PEERS_FOR_SIZE, place_doubts, size_remarks
from HNMultiAtlasLib.library.screening.copies import Copies
from HNMultiAtlasLib.library.screening.sketch import Sketch, sketch_grid
from HNMultiAtlasLib.library.screening.store import Sketches
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.support.progress import SILENT, Progress
from HNMultiAtlasLib.support.workers import in_parallel

STAGE = "Checking the cases"


@dataclass(frozen=True)
class Screened:
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    copy_of: CaseRecord | None = None  # a case of the library, or an earlier new one


def screen(
    library: Library, new: Sequence[CaseRecord], progress: Progress = SILENT
) -> list[Screened]:
    """The new cases' files are written, but the manifest does not name them yet."""
    progress(0.0, STAGE)
    manifest = library.manifest
    old = [*manifest.cases, *manifest.offers]
    store = Sketches.of(library, [*manifest.included, *new])

    def look(case: CaseRecord) -> tuple[dict[str, str], Sketch | None]:
        atlas = library.load(case)
        return anatomy_doubts(atlas), store.sketch(case, atlas) if store else None

    looked = dict(zip(new, in_parallel(look, new, progress.part(0, 0.8), STAGE), strict=True))
    if store is None:
        return [Screened(tuple(looked[case][0].values())) for case in new]
    drawn = dict(
        zip(old, in_parallel(store.sketch, old, progress.part(0.8, 1), STAGE), strict=True)
    )
    drawn |= {case: sketch for case, (_, sketch) in looked.items()}
    sketches = {case: sketch for case, sketch in drawn.items() if sketch}
    originals = _originals(store, sketches, new)

    def patient(case: CaseRecord) -> str:
        return patient(originals[case]) if case in originals else case.patient

    # The library sets the standard. For an organ that it lacks, there are only the new cases.
    standard = {patient(c): sketches[c] for c in reversed(manifest.included) if c in sketches}
    counts = Counter(name for sketch in standard.values() for name in sketch.ends)
    known = {name for name, count in counts.items() if count >= PEERS_FOR_SIZE}
    sound = [case for case in new if case in sketches and not looked[case][0]]
    by_patient = {patient(case): sketches[case].without(known) for case in reversed(sound)}
    by_patient |= standard
    found = []
    for case in new:
        peers = [sketch for other, sketch in by_patient.items() if other != patient(case)]
        doubts, notes = judged(*looked[case], peers)
        found.append(Screened(doubts, notes, originals.get(case)))
    return found


def judged(
    by_anatomy: Mapping[str, str], sketch: Sketch | None, peers: Sequence[Sketch]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Doubts and notes: at most one sentence for an organ, the plainest."""
    if sketch is None:
        return tuple(by_anatomy.values()), ()
    by_size, notes = size_remarks(sketch, peers)
    doubts = {**by_size, **place_doubts(sketch, peers), **by_anatomy}
    return tuple(doubts.values()), tuple(notes[name] for name in notes if name not in doubts)


def near_copies(library: Library, progress: Progress = SILENT) -> dict[CaseRecord, CaseRecord]:
    """Among the library's own cases: each copy, with the earlier case that it is a copy of."""
    cases = library.manifest.cases
    if not (store := Sketches.of(library, library.manifest.included)):
        return {}
    drawn = zip(cases, in_parallel(store.sketch, cases, progress, STAGE), strict=True)
    return _originals(store, {case: sketch for case, sketch in drawn if sketch}, cases)


def _originals(
    store: Sketches, sketches: Mapping[CaseRecord, Sketch], new: Sequence[CaseRecord]
) -> dict[CaseRecord, CaseRecord]:
    copies: Copies[CaseRecord] = Copies(sketch_grid(store.frame))
    originals = {}
    for case, sketch in sketches.items():
        if case in new and (original := copies.original_of(sketch)):
            originals[case] = original
        copies.add(case, sketch)
    return originals
