"""What a physicist should know about a library, in plain words. No heavy imports."""

from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

from HNMultiAtlasLib.library import layout
from HNMultiAtlasLib.library.key import Key, Origin
from HNMultiAtlasLib.library.limits import limit_of
from HNMultiAtlasLib.library.manifest import CaseRecord, Manifest
from HNMultiAtlasLib.library.standing import changes_since, library_standing
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.workers import in_parallel

# A rebuild is due once this share of the cases had no part in the template and the models.
NEW_SHARE_FOR_REBUILD = 0.25
RECENT_OFFERS = 10


def headline(library: Library) -> str:
    manifest = library.manifest
    kind = " (phantoms: for practice only)" * manifest.is_phantom
    used = len(manifest.included)
    return f"{library.name}{kind}, revision {manifest.revision}. Cases in use: {used}."


def put_back(library: Library, ahead: Library) -> str:
    """For a library whose manifest is older than the last state that was saved."""
    old, new = library.manifest.revision, ahead.manifest.revision
    missed = ahead.manifest.history[old:] or ("offers or commissioning",)
    stay = f", or restore {old} to do without them" * (old != new)
    return (
        f"Its {layout.MANIFEST} is an older copy, which lacks the last changes"
        f" ({'; '.join(missed)}): run `hnmultiatlas library restore LIBRARY {new}` to get them"
        f" back{stay}."
    )


def trace(library: Path, case: str, key: Path | None = None) -> Origin:
    """Where a case came from."""
    sources = Key.of(Library.open(library).path, key)
    found = [origin for known, origin in sources.origins.items() if known.startswith(case.lower())]
    if len(found) != 1:
        raise InputError(
            f"'{case}' is not one case in {sources.path}: give its whole id, or the right key with"
            " --key."
        )
    return found[0]


def key_not_purged(library: Library, key: Path | None = None) -> str | None:
    """What to say after a purge that found no key."""
    path = Key.of(library.path, key).path
    if path.exists():
        return None
    return f"There is no key at {path}: if yours lies elsewhere, purge again with --key."


def rebuild_reason(library: Library) -> str | None:
    """Why a rebuild is due, or None if it is not."""
    included, derived = {case.id for case in library.manifest.included}, library.manifest.derived
    if not included:
        return None
    if derived is None or not layout.inside(library.path, layout.DERIVED, derived.folder).is_dir():
        return "Its derived files are missing."
    if gone := set(derived.trained_on) - included:
        return f"Its template and models still draw on cases that are no longer used ({len(gone)})."
    if _linked_since_training(library):
        return "Cases that it was trained on have since been linked as one patient."
    new = included - set(derived.trained_on)
    if len(new) >= NEW_SHARE_FOR_REBUILD * len(included):
        return f"{len(new)} of its {len(included)} cases had no part in its template and models."
    trained = {o for c in library.manifest.included if c.id not in new for o in c.organs}
    if untrained := [name for name in library.organs if name not in trained]:
        return f"Its models have not been trained on {', '.join(untrained)}."
    return None


def _linked_since_training(library: Library) -> bool:
    trained_on = library.manifest.derived.trained_on if library.manifest.derived else ()

    def patients(manifest: Manifest) -> int:
        return len({case.patient for case in manifest.cases if case.id in trained_on})

    if patients(library.manifest) == len(trained_on):
        return False
    for later, earlier in pairwise(library.revisions()):
        made = later.derived if later.derived != earlier.derived else None
        if made and made.aligned == made.trained_on:
            return False  # It was trained here.
        if patients(earlier) > patients(library.manifest):
            return True
    return False


def changes_since_commissioning(library: Library) -> list[str] | None:
    """What differs from the revision last commissioned. None: it never was commissioned."""
    revision = library.manifest.commissioned
    return None if revision is None else changes_since(library, revision)


def drift(library: Library) -> dict[str, dict[str, dict[str, float]]]:
    """Organ -> figure of change -> its count, and its mean over recent and over earlier offers."""
    series: dict[str, dict[str, list[float]]] = {}
    for changes in library.manifest.drift.values():
        for organ, figures in changes.items():
            for name, value in figures.items():
                series.setdefault(organ, {}).setdefault(name, []).append(value)
    return {
        organ: {name: _trend(values) for name, values in figures.items()}
        for organ, figures in series.items()
    }


def damage(library: Library) -> list[str]:
    """Reads every file, and says what is missing or damaged and how to mend it."""
    from HNMultiAtlasLib.library.case_file import case_id

    def damage_to(case: CaseRecord) -> str:
        try:
            is_another = case_id(library.load(case)) != case.id
        except InputError as error:
            return str(error)
        return f"The file of case {case.id} holds another case: replace it." * is_another

    found = [put_back(library, ahead)] if (ahead := library.ahead()) else []
    found += filter(None, in_parallel(damage_to, library.manifest.cases + library.manifest.offers))
    for revision in range(1, library.manifest.revision + 1):
        try:
            library.at_revision(revision)
        except InputError as error:
            found.append(str(error))
    if library.manifest.included and library.derived_folder(thorough=True) is None:
        found.append("A derived file is missing or damaged: rebuild the library.")
    return found


def check(library: Path) -> None:
    if found := damage(Library.open(library)):
        raise InputError(found[0])


def summary(library: Library) -> dict[str, Any]:
    """All of the above but `damage`, as JSON values."""
    manifest, ahead = library.manifest, library.ahead()
    last = (ahead or library).manifest
    unused = layout.stored_ids(library.path) - {case.id for case in last.cases + last.offers}
    return {
        "name": library.name,
        "id": manifest.id,
        "revision": manifest.revision,
        "protocol": manifest.protocol,
        "is_phantom": manifest.is_phantom,
        "organs": {
            name: sum(name in case.organs for case in manifest.included) for name in library.organs
        },
        "lacking": list(library.lacking),
        "cases": [asdict(case) for case in manifest.cases],
        "offers": [
            asdict(case) | {"changes": manifest.drift.get(case.scan, {})}
            for case in manifest.offers
        ],
        "history": list(manifest.history),
        "commissioned": manifest.commissioned,
        "changes_since_commissioning": changes_since_commissioning(library),
        "standing": library_standing(library),
        "verdicts": {
            method: {organ: asdict(verdict) for organ, verdict in verdicts.items()}
            for method, verdicts in manifest.verdicts.items()
        },
        "limits": {name: asdict(limit_of(manifest, name)) for name in library.organs},
        "rebuild_reason": rebuild_reason(library),
        "removed_but_stored": len(unused),
        "unfinished_evaluation": layout.inside(library.path, layout.UNFINISHED).exists(),
        "put_back": ahead and put_back(library, ahead),
        "drift": drift(library),
    }


def _trend(values: list[float]) -> dict[str, float]:
    parts = {"recent": values[-RECENT_OFFERS:], "earlier": values[:-RECENT_OFFERS]}
    return {"count": len(values)} | {name: fmean(part) for name, part in parts.items() if part}
