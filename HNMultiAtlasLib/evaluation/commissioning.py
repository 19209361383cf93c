"""Commissioning and tuning from start to end: the run, its report, and the library's record.

A report's folder holds no names, and no scans lie in or beside it.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from HNMultiAtlasLib.evaluation import summary, tuning
from HNMultiAtlasLib.evaluation.cache import until_finished
from HNMultiAtlasLib.evaluation.report import commissioning as commissioning_report
from HNMultiAtlasLib.evaluation.report import tables
from HNMultiAtlasLib.evaluation.report import tuning as tuning_report
from HNMultiAtlasLib.evaluation.run import Evaluation, evaluate
from HNMultiAtlasLib.evaluation.verdicts import verdicts_of
from HNMultiAtlasLib.formats.table import write_table
from HNMultiAtlasLib.library.edit import store_tuned, store_verdicts
from HNMultiAtlasLib.library.standing import tally
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.methods.published.grid_search import SearchGrid
from HNMultiAtlasLib.pipeline.settings import Settings
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.files import refuse_existing, remove_if_empty
from HNMultiAtlasLib.support.progress import SILENT, Progress

REPORT = "report.html"
_DIGESTS = ".digests"


@dataclass(frozen=True)
class Reported:
    report: Path
    figures: tuple[str, ...]  # the lines of a table
    outcome: str  # what became of the library
    refusals: tuple[str, ...] = ()
    key: Path | None = None  # which folder each case is; it identifies patients


def commission(
    library: Library | Path | str,
    output: Path | str,
    methods: Sequence[Settings] = (),
    cases: Path | None = None,
    *,
    choose: Sequence[str] = (),
    key: Path | None = None,
    cache: Path | None = None,
    folds: int | None = None,
    use_landmarks: bool = False,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Reported:
    """Scores the library, writes the report into the folder `output`, and records the verdicts."""
    library, output = Library.open(library), Path(output)
    helped = " with landmarks" * use_landmarks  # Its verdicts do not hold for a run without.
    titled = {settings.title + helped: settings for settings in methods or [Settings()]}
    report, scores, singles = (output / name for name in (REPORT, "scores.csv", "atlases.csv"))
    folders = _beside(output, ".key.csv") if cases else None
    files = [file for file in (report, scores, singles, folders) if file]
    with _writing(files, overwrite), _report_folder(output, cache, library.path) as cache:
        step = progress.part(0, 0.97)
        evaluation = evaluate(
            library,
            titled,
            cache,
            cases,
            choose=choose,
            key=key,
            folds=folds,
            use_landmarks=use_landmarks,
            progress=step,
        )
        progress(0.97, "Writing the report")
        write_table(scores, tables.score_rows(evaluation))
        write_table(singles, tables.single_atlas_rows(evaluation))
        if folders:
            write_table(folders, tables.key_rows(evaluation), private=True)
        # Last, so that its presence means a finished run.
        commissioning_report.write_report(evaluation, report)
    progress(1, "Done")
    figures = (*summary.summary_lines(evaluation), *summary.twin_warnings(evaluation))
    refusals = tuple(_refusals(evaluation, folders))
    return Reported(report, figures, _record(evaluation), refusals, folders)


def _refusals(evaluation: Evaluation, key: Path | None) -> Iterator[str]:
    for case in evaluation.cases:
        for reason in dict.fromkeys(t.refusal for t in case.trials.values() if t.refusal):
            why = f"It cannot be used; {key.name} says why." if key and case.is_unread else reason
            yield f"{case.source.label} was refused: {why}"


def _record(evaluation: Evaluation) -> str:
    library, verdicts = evaluation.library, verdicts_of(evaluation)
    lines = [f"Method {method}: {tally(library, found)}" for method, found in verdicts.items()]
    try:
        stored = store_verdicts(library.path, verdicts).manifest.verdicts
    except (InputError, OSError) as error:
        return "\n".join([*lines, f"The library could not record the verdicts: {error}"])
    lines.append(f"The library records these verdicts for revision {library.manifest.revision}.")
    if any(stored[m][o] != v for m, found in verdicts.items() for o, v in found.items()):
        lines.append("Where they rest on too few patients, it keeps its earlier verdicts.")
    return "\n".join(lines)


def tune_library(
    library: Library | Path | str,
    output: Path,
    settings: Settings = tuning.THESIS,
    grid: SearchGrid = tuning.USUAL_GRID,
    *,
    cache: Path | None = None,
    folds: int | None = None,
    store: bool = True,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Reported:
    """Chooses the weighted vote's values, writes the report, and stores them in the library."""
    library, report, table = Library.open(library), output / REPORT, output / "grid.csv"
    with _writing([report, table], overwrite), _report_folder(output, cache, library.path) as cache:
        step = progress.part(0, 0.98)
        tuned = tuning.tune(library, cache, settings, grid, folds=folds, progress=step)
        progress(0.98, "Writing the report")
        write_table(table, tables.grid_rows(tuned))
        tuning_report.write_report(tuned, report)
        outcome = "The library is left as it was."
        if store:
            try:
                stored = store_tuned(library.path, tuning.FUSION, tuned.values, tuned.held_out)
            except (InputError, OSError) as error:
                raise InputError(f"The report is written, but not the values: {error}") from error
            outcome = f"Stored as revision {stored.manifest.revision} of the library."
    progress(1, "Done")
    return Reported(report, tuple(_tuned_lines(tuned)), outcome)


def _tuned_lines(tuned: tuning.Tuning) -> Iterator[str]:
    yield f"{'':<20}{'sigma':>8}{'rho':>8}{'threshold':>11}{'Dice before':>13}{'after':>8}"
    for name, organ in tuned.organs.items():
        sigma, rho, threshold = organ.values.values()
        before, after = organ.untuned[:, 0].mean(), organ.nested[:, 0].mean()
        yield f"{name:<20}{sigma:8g}{rho:8g}{threshold:11g}{before:13.3f}{after:8.3f}"
    if tuned.too_few:
        yield f"Too few patients to tune: {', '.join(tuned.too_few)}"


def _beside(output: Path, suffix: str) -> Path:
    output = output.resolve()
    if not output.name:
        raise InputError(f"Nothing can lie beside {output}: choose a folder in it for the report.")
    return output.parent / f"{output.name}{suffix}"


@contextmanager
def _writing(files: Sequence[Path], overwrite: bool) -> Iterator[None]:
    """Replaces only our untouched files. A table has no room for a seal, so theirs lie beside."""
    record = files[0].with_name(_DIGESTS)
    ours = record.read_text(encoding="ascii", errors="replace").split() if record.exists() else []
    for file in filter(Path.exists, files):
        if not overwrite:
            refuse_existing(file)
        elif _digest(file) not in ours:
            raise InputError(
                f"{file} already exists and was written or changed by someone else: choose another"
                " folder, or move it away."
            )
    yield
    record.write_text("\n".join([*ours, *map(_digest, files)]), encoding="ascii")


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


@contextmanager
def _report_folder(output: Path, cache: Path | None, library: Path) -> Iterator[Path]:
    """Refuses before the long run what would fail after it, and yields the cache's folder.

    Unless the user named it, the cache goes once the run succeeds.
    """
    if cache and cache.resolve().is_relative_to(output.resolve()):
        raise InputError("The cache holds patients' scans: choose a place outside the report.")
    if any(path.resolve().is_relative_to(library.resolve()) for path in (output, cache) if path):
        raise InputError("The report and its cache cannot lie in the library: choose elsewhere.")
    made = [path for path in (output, cache) if path and not path.exists()]
    output.mkdir(parents=True, exist_ok=True)
    try:
        if cache:
            cache.mkdir(0o700, parents=True, exist_ok=True)
        with nullcontext(cache) if cache else until_finished(library, output) as folder:
            yield folder
    finally:
        for folder in made:
            remove_if_empty(folder)
