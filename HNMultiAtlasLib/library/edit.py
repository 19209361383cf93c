"""Changes to a library other than new cases. Each returns the library as it then stands."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from HNMultiAtlasLib.anatomy.names import organ_named
from HNMultiAtlasLib.formats.structure_template import names_of, parse_template
from HNMultiAtlasLib.library import layout
from HNMultiAtlasLib.library.key import Key
from HNMultiAtlasLib.library.limits import check_limit, default_limit, limit_of
from HNMultiAtlasLib.library.manifest import Figures, Manifest, Verdict
from HNMultiAtlasLib.library.naming import NO_NAMING, Naming
from HNMultiAtlasLib.library.patients import linked
from HNMultiAtlasLib.library.standing import changes_since
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.library.writer import (
    amend,
    changed,
    commit,
    creating,
    editing,
    new_id,
    renamed,
    sweep,
    with_derived,
)
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.progress import SILENT, Progress


def create_library(
    path: Path, name: str = "", protocol: str = "", naming: Naming = NO_NAMING
) -> Library:
    with creating(Path(path), Manifest(new_id(), name, protocol)) as library:
        commit(renamed(library, naming), "Created")
    return Library.open(path)


def describe(
    path: Path,
    name: str | None = None,
    protocol: str | None = None,
    naming: Naming = NO_NAMING,
    forget_names: bool = False,
    progress: Progress = SILENT,
) -> Library:
    """Sets what is given. `forget_names` first drops the site's aliases and output names."""
    with editing(path, progress) as before:
        library = changed(before, aliases={}, output_names={}) if forget_names else before
        texts = {"name": name, "protocol": protocol}
        library = changed(library, **{k: text for k, text in texts.items() if text is not None})
        library = renamed(library, naming)
        if library.manifest.partners != before.manifest.partners:
            library = with_derived(library, progress)
        return before if library == before else commit(library, "Changed the protocol or names")


def store_structure_template(path: Path, text: str) -> Library:
    """Keeps the site's structure template, as CSV text. An empty text drops it."""
    with editing(path) as library:
        if text == library.manifest.structure_template:
            return library
        if text:  # It must also serve a batch, where there may be no existing set.
            parse_template(text).check_sources(names_of(library.organs.values()))
        change = f"{'Changed' if text else 'Dropped'} the structure template"
        return commit(changed(library, structure_template=text), change)


def set_excluded(
    path: Path, ids: Sequence[str], excluded: bool, progress: Progress = SILENT
) -> Library:
    """An excluded case stays in the library but does not vote."""
    with editing(path, progress) as before:
        chosen = before.case_ids(ids)
        cases = [
            replace(c, excluded=excluded) if c.id in chosen else c for c in before.manifest.cases
        ]
        library = changed(before, cases=tuple(cases))
        if library == before:
            return before
        if excluded:
            return commit(library, f"Excluded {', '.join(chosen)}")
        return commit(with_derived(library, progress), f"Included {', '.join(chosen)}")


def remove_cases(path: Path, ids: Sequence[str], progress: Progress = SILENT) -> Library:
    """Their files stay for earlier revisions until `purge`."""
    with editing(path, progress) as library:
        chosen = library.case_ids(ids)
        cases = tuple(case for case in library.manifest.cases if case.id not in chosen)
        return commit(changed(library, cases=cases), f"Removed {', '.join(chosen)}")


def accept_offers(path: Path, ids: Sequence[str], progress: Progress = SILENT) -> Library:
    """A case that was offered or held back takes the place of any with the same scan."""
    with editing(path, progress) as library:
        manifest, chosen = library.manifest, library.case_ids(ids, offered=True)
        taken = tuple(case for case in manifest.offers if case.id in chosen)
        kept = tuple(case for case in manifest.cases if all(case.scan != t.scan for t in taken))
        waiting = tuple(case for case in manifest.offers if case not in taken)
        library = with_derived(changed(library, cases=kept + taken, offers=waiting), progress)
        return commit(library, f"Accepted {', '.join(chosen)}")


def reject_offers(
    path: Path, ids: Sequence[str], progress: Progress = SILENT, key: Path | None = None
) -> Library:
    """Deletes cases that were offered or held back. Their figures of change stay."""
    with editing(path, progress) as library:
        chosen = library.case_ids(ids, offered=True)
        with suppress(PermissionError):  # Someone who may change the key can `purge` them.
            Key.of(library.path, key).forget(set(chosen) - set(library.manifest.retired))
        waiting = tuple(case for case in library.manifest.offers if case.id not in chosen)
        return amend(changed(library, offers=waiting))


def link_patients(path: Path, ids: Sequence[str], key: Path | None = None) -> Library:
    """Records that cases are scans of one patient, where their files did not say so."""
    with editing(path) as library:
        chosen = library.case_ids(ids)
        sources = Key.of(library.path, key)
        scans = [case.scan for case in library.manifest.cases if case.id in chosen]
        library = linked(library, [scans], sources)
        if sources.origins:
            sources.save()
        return commit(library, f"Linked {', '.join(chosen)} as one patient")


def rebuild(path: Path, progress: Progress = SILENT, key: Path | None = None) -> Library:
    """Makes the template, alignments and models again, once copies of one scan are linked."""
    from HNMultiAtlasLib.library.screening.screen import near_copies

    with editing(path, progress) as before:
        copies = near_copies(before, progress.part(0, 0.05))
        groups = [(original.scan, copy.scan) for copy, original in copies.items()]
        library, change = linked(before, groups, None), "Rebuilt"
        if library != before:
            change += ", with copies of one scan linked as one patient"
            sources = Key.of(library.path, key)
            linked(before, groups, sources)
            if sources.origins:
                sources.save()
        return commit(with_derived(library, progress.part(0.05, 1), afresh=True), change)


def purge(path: Path, progress: Progress = SILENT, key: Path | None = None) -> Library:
    """Erases removed cases for good, with all that was derived from them and their key's lines."""
    with editing(path, progress) as library:
        sources = Key.of(library.path, key)
        if key and not key.is_file():
            raise InputError(f"There is no key at {key}: give the one that the imports wrote.")
        derived, held = library.manifest.derived, {case.id for case in library.manifest.cases}
        if derived and not held >= {*derived.aligned, *derived.trained_on}:
            library = with_derived(library, progress, afresh=True)
            library = commit(library, "Rebuilt without the removed cases")
        # A key that lies elsewhere may serve other libraries too.
        ours = set(sources.origins) if sources.is_beside else _ever_held(library)
        sources.forget(ours - held - {case.id for case in library.manifest.offers})
        library = amend(changed(library, retired=()))
        sweep(library, keep_old_derived=False)
        for name in layout.UNFINISHED, layout.SKETCHES:
            if (folder := layout.inside(library.path, name)).exists():
                shutil.rmtree(folder)
        return library


def _ever_held(library: Library) -> set[str]:
    named = {case.id for m in library.revisions() for case in m.cases + m.offers}
    return named | layout.stored_ids(library.path)


def restore(path: Path, revision: int, progress: Progress = SILENT) -> Library:
    """Makes a revision's state the next revision. Waiting offers stay."""
    with editing(path, progress, restoring=True) as latest:
        now, then = latest.manifest, latest.at_revision(revision)
        for case in then.manifest.cases:
            if not layout.case_path(latest.path, case.id).is_file():
                raise InputError(
                    f"Revision {revision} needs case {case.id}, which has been erased: choose"
                    " another revision."
                )
        ids = {case.id for case in then.manifest.cases}
        library = changed(
            then,
            history=now.history,
            commissioned=now.commissioned,
            verdicts=now.verdicts,
            saves=now.saves,
            offers=tuple(case for case in now.offers if case.id not in ids),
            drift=now.drift,
            is_phantom=then.manifest.is_phantom if ids else now.is_phantom,
        )
        if now.offers and library.manifest.is_phantom != now.is_phantom:
            raise InputError("That would mix phantoms with real scans: reject the offers first.")
        old, new = then.manifest.derived, now.derived
        if old and new and old.trained_on == new.trained_on and not library.derived_folder():
            library = changed(library, derived=new)  # the same template and models
        return commit(with_derived(library, progress), f"Restored revision {revision}")


def store_tuned(
    path: Path, fusion: str, values: Figures, held_out: Mapping[str, Figures] | None = None
) -> Library:
    """Keeps tuned values by organ, and by patient those that were chosen without that patient.

    Organs that are not given keep what they had.
    """
    with editing(path) as library:
        manifest = library.manifest
        earlier = manifest.held_out.get(fusion, {})
        by_patient = {
            patient: {o: v for o, v in earlier.get(patient, {}).items() if o not in values}
            | (held_out or {}).get(patient, {})
            for patient in {**earlier, **(held_out or {})}
        }
        library = changed(
            library,
            tuned=manifest.tuned | {fusion: manifest.tuned.get(fusion, {}) | values},
            held_out=manifest.held_out | {fusion: {p: v for p, v in by_patient.items() if v}},
        )
        return commit(library, f"Tuned the {fusion} fusion")


def set_limits(
    path: Path,
    organs: Sequence[str] = (),
    *,
    dice: float | None = None,
    distance_mm: float | None = None,
    patients: int | None = None,
    reset: bool = False,
) -> Library:
    """Sets what is given for these organs, or else for all. `reset` starts from the defaults."""
    given: dict[str, Any] = {"dice": dice, "distance_mm": distance_mm, "patients": patients}
    given = {name: value for name, value in given.items() if value is not None}
    with editing(path) as library:
        limits, chosen = dict(library.manifest.limits), [organ_named(text) for text in organs]
        if unknown := [organ for organ in chosen if organ not in library.organs]:
            raise InputError(
                f"The library has no {unknown[0]}: choose from {', '.join(library.organs)}."
            )
        for organ in chosen or library.organs:
            before = default_limit(organ) if reset else limit_of(library.manifest, organ)
            limits[organ] = replace(before, **given)
            check_limit(limits[organ])
        limits = {organ: own for organ, own in limits.items() if own != default_limit(organ)}
        if limits == library.manifest.limits:
            return library
        change = f"Changed the acceptance limits of {', '.join(chosen) or 'all organs'}"
        return commit(changed(library, limits=limits), change)


def store_verdicts(path: Path, verdicts: Mapping[str, Mapping[str, Verdict]]) -> Library:
    """Keeps them by method and organ.

    The revision is marked as commissioned if a method was scored on every organ, and one passed.
    """

    def passes(by_method: Mapping[str, Mapping[str, Verdict]]) -> set[int]:
        return {
            v.revision for own in by_method.values() for v in own.values() if v.outcome == "pass"
        }

    with editing(path) as library:
        stored, marked = dict(library.manifest.verdicts), library.manifest.commissioned
        for method, found in verdicts.items():
            old = stored.get(method, {})
            kept = {o: old[o] for o in old.keys() & found if _outweighs(old[o], found[o], library)}
            if found:
                stored[method] = {**old, **found, **kept}
            passed = next((v for v in found.values() if v.outcome == "pass"), None)
            if passed and found.keys() >= library.at_revision(passed.revision).organs.keys():
                marked = passed.revision
        if marked in passes(library.manifest.verdicts) and not passes(stored):
            marked = None
        return amend(changed(library, verdicts=stored, commissioned=marked))


def _outweighs(old: Verdict, new: Verdict, library: Library) -> bool:
    """A run on too few patients ends neither a failure nor the pass of an unchanged library."""
    if new.patients >= new.limit.patients:
        return False
    if old.outcome == "pass":
        return not changes_since(library, old.revision)
    return old.outcome == "fail" and (new.outcome != "fail" or old.patients > new.patients)


def mark_commissioned(path: Path, revision: int | None = None) -> Library:
    """A mark without verdicts, for a revision that was checked in another way. Default: latest."""
    with editing(path) as library:
        marked = library.manifest.revision if revision is None else revision
        library.at_revision(marked)
        return amend(changed(library, commissioned=marked))
