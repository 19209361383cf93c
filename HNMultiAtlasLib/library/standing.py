"""What commissioning found about a library, in calm sentences. No heavy imports."""

from collections.abc import Mapping, Set

from HNMultiAtlasLib import __version__
from HNMultiAtlasLib.library.manifest import Manifest, Verdict
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.support.errors import InputError

NO_VERDICT = "none"


def organ_standings(library: Library, method: str = "default") -> dict[str, tuple[str, str]]:
    """By organ: the verdict ("pass", "fail", "too few" or "none") and a sentence.

    `method` is a `Settings.title`.
    """
    verdicts = library.manifest.verdicts.get(method, {})
    changed = {n for n in {v.revision for v in verdicts.values()} if changes_since(library, n)}
    standings = {}
    for organ in library.organs:
        if verdict := verdicts.get(organ):
            sentence = _sentence(verdict, verdict.revision in changed)
            standings[organ] = verdict.outcome, sentence
        else:
            unscored = "Commissioning did not score this organ."
            standings[organ] = NO_VERDICT, unscored if verdicts else _unjudged(library)
    return standings


def library_standing(library: Library, method: str = "default") -> str:
    """For the top of the panel and `library list`."""
    recorded = library.manifest.verdicts.get(method, {})
    verdicts = {organ: recorded[organ] for organ in library.organs if organ in recorded}
    if not verdicts:
        return _unjudged(library)
    text = tally(library, verdicts)
    if any(changes_since(library, number) for number in {v.revision for v in verdicts.values()}):
        text += " The library has changed since."
    return f"{text} {_mark_alone(library)}".rstrip()


def tally(library: Library, verdicts: Mapping[str, Verdict]) -> str:
    """How many organs passed, and which did not."""
    outcomes = {o: verdicts[o].outcome if o in verdicts else NO_VERDICT for o in library.organs}
    passed = list(outcomes.values()).count("pass")
    parts = [
        f"{passed} of {len(outcomes)} organs passed commissioning."
        if passed
        else "No organ passed commissioning."
    ]
    titles = {"fail": "Failed", "too few": "Too few patients", NO_VERDICT: "Not scored"}
    for outcome, title in titles.items():
        if organs := [organ for organ in outcomes if outcomes[organ] == outcome]:
            parts.append(f"{title}: {', '.join(organs)}.")
    return " ".join(parts)


def changes_since(library: Library, revision: int) -> list[str]:
    """What differs from that revision, as far as it bears on commissioning."""
    try:
        now, then = library.manifest, library.at_revision(revision).manifest
    except InputError:
        return ["the record of the commissioned revision is lost"]
    used, was_used = ({case.id for case in manifest.included} for manifest in (now, then))
    models, old_models = (m.derived and m.derived.trained_on for m in (now, then))
    differences = {
        f"cases added: {len(used - was_used)}": used - was_used,
        f"cases no longer used: {len(was_used - used)}": was_used - used,
        "another template and models": models != old_models or now.partners != then.partners,
        "cases linked as one patient": _patients(now, was_used) < _patients(then, used),
        "other tuned values": now.tuned != then.tuned,
        "another protocol": now.protocol != then.protocol,
        "other acceptance limits": now.limits != then.limits,
    }
    return [text for text, differs in differences.items() if differs]


def _patients(manifest: Manifest, among: Set[str]) -> int:
    return len({case.patient for case in manifest.included if case.id in among})


def _sentence(verdict: Verdict, has_changed: bool) -> str:
    limit, count = verdict.limit, verdict.patients
    # A failure must not read as if it had met its limit.
    decimals = 3 if verdict.dice < limit.dice <= round(verdict.dice, 2) else 2
    patients = f"{count} other patient{'s' * (count != 1)}"
    score = f"a mean Dice of {verdict.dice:.{decimals}f} on {patients}"
    if verdict.outcome == "pass":
        text = f"Passed commissioning with {score}"
    elif verdict.outcome == "too few":
        text = f"Not commissioned: {score}, but a pass needs {limit.patients}"
    elif verdict.dice < limit.dice or verdict.distance_mm is None:
        text = f"Failed commissioning with {score} (limit {limit.dice:.2f})"
    else:
        distance = f"a surface distance of {verdict.distance_mm:.2f} mm"
        text = f"Failed commissioning with {distance} (limit {limit.distance_mm:g}) and {score}"
    if verdict.software != __version__:
        text += f", in HNMultiAtlas {verdict.software}"
    return text + ("; the library has changed since." if has_changed else ".")


def _unjudged(library: Library) -> str:
    if mark := _mark_alone(library):
        return mark
    if methods := list(library.manifest.verdicts):
        return f"The library was never commissioned with this method, only {', '.join(methods)}."
    return "The library was never commissioned."


def _mark_alone(library: Library) -> str:
    """For a mark that was set by hand, or by a version that gave no verdicts."""
    manifest = library.manifest
    passed = [v for own in manifest.verdicts.values() for v in own.values() if v.outcome == "pass"]
    if manifest.commissioned is None or any(v.revision >= manifest.commissioned for v in passed):
        return ""
    since = "; the library has changed since" * bool(changes_since(library, manifest.commissioned))
    return f"Revision {manifest.commissioned} is marked as commissioned, with no verdicts{since}."
