"""How often the warnings find what went wrong, and how often they trouble a good contour.

    python -m Testing.benchmarks.doubt LIBRARY CASE... [--seed N] [--altered N]

Each CASE is a folder in PDDCA's layout that is not in the library. In LIBRARY, {} stands for the
case's name, so that each case can have a library of the others.
"""

import argparse
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from HNMultiAtlasLib.formats.scan import Scan
from HNMultiAtlasLib.imaging.masks import volume_cc
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.metrics.scoring import organ_dice
from HNMultiAtlasLib.pipeline.segment import segment
from HNMultiAtlasLib.pipeline.settings import Settings
from HNMultiAtlasLib.support.errors import InputError
from Testing.benchmarks.suites import Subject
from Testing.events import EVENTS, JAW

GOOD, NEAR_BEST, SMALL_CC, FALLEN = 0.8, 0.05, 10, 0.15


@dataclass(frozen=True)
class Row:
    case: str
    organ: str
    dice: float
    reference_cc: float
    kinds: tuple[str, ...]
    event: str = ""
    is_noticed: bool = False  # by a warning of the event's own kind, on its slices
    is_warned_there: bool = False  # by any


def rows_of(subject, atlases, seed, is_altered):
    ct, masks, case = sitk.ReadImage(subject.ct), subject.reference, subject.folder.name

    def row(name, result, *more):
        dice = organ_dice(name, result.mask, masks[name]) if name in subject.reference else np.nan
        return Row(case, name, dice, volume_cc(masks[name]), result.flags, *more)

    unaltered = segment(Scan(ct), atlases).organs
    for name, result in unaltered.items():
        if name in masks:
            yield row(name, result)
        for finding in result.findings:
            print(f"{case}, {name}: {finding}")
    masks = {JAW: unaltered[JAW].mask, **masks}  # Some events are placed by it.
    for number, (alter, kinds) in enumerate(EVENTS.items() if is_altered else ()):
        event = alter(ct, masks, np.random.default_rng([seed, number, *case.encode()]))
        try:
            result = segment(Scan(event.ct), atlases, Settings(organs=(event.organ,)))
        except InputError as refusal:
            print(f"{case}, {alter.__name__}: refused. {refusal}")
            continue
        found = result.organs[event.organ]
        there = {finding.kind for finding in found.findings if event.is_at(finding)}
        yield row(event.organ, found, alter.__name__, bool(there & kinds), bool(there))


def share(values):
    return f"{sum(map(bool, values))} of {len(values)}"


def report(rows):
    clean, altered = [r for r in rows if not r.event], [r for r in rows if r.event]
    print("| Event | Warned of on its slices | By its own kind |\n|---|---|---|")
    for event in dict.fromkeys(row.event for row in altered):
        own = [row for row in altered if row.event == event]
        there, noticed = [r.is_warned_there for r in own], [r.is_noticed for r in own]
        print(f"| {event} | {share(there)} | {share(noticed)} |")

    def scores(row):
        return [other.dice for other in clean if other.organ == row.organ]

    def is_good(row):
        is_near_best = row.reference_cc < SMALL_CC and row.dice > max(scores(row)) - NEAR_BEST
        return row.dice > GOOD or is_near_best

    def has_fallen(row):
        return row.dice < np.median(scores(row)) - FALLEN

    for title, chosen in (
        ("Good organs of unaltered scans", list(filter(is_good, clean))),
        (
            f"Organs {FALLEN} under their median, on unaltered scans",
            list(filter(has_fallen, clean)),
        ),
        ("The same on altered scans", list(filter(has_fallen, altered))),
    ):
        kinds = Counter(kind for row in chosen for kind in row.kinds)
        print(f"{title}, with a warning: {share([row.kinds for row in chosen])} {dict(kinds)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library")
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--altered", type=int, default=1000, help="alter only so many cases")
    arguments, rows = parser.parse_args(), []
    for number, case in enumerate(arguments.cases):
        atlases = Library.open(arguments.library.replace("{}", case.name)).atlas_set()
        rows += rows_of(Subject(case), atlases, arguments.seed, number < arguments.altered)
    report(rows)


if __name__ == "__main__":
    main()
