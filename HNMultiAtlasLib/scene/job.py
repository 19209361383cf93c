"""Long work that never holds up Slicer's main thread for long.

Work is a generator. It yields None between short pieces of work on the scene, or the progress of a
child process that it waits for. It returns the job's outcome.
"""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import slicer

from HNMultiAtlasLib.formats import codec
from HNMultiAtlasLib.scene import job_folder
from HNMultiAtlasLib.scene.geometry import Node
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.files import remove_partials
from HNMultiAtlasLib.support.progress import Progress

WORKER = Path(__file__).with_name("worker.py")
FINISHING = 1.0, "Finishing"  # from when on a job changes the scene, and should run to its end

Outcome = TypeVar("Outcome")
Steps = Generator[tuple[float, str] | None, None, Outcome]
Work = Callable[[Path], Steps[Outcome]]  # called with the job's temporary folder


class Job(Generic[Outcome]):
    outcome: Outcome

    def __init__(self, work: Work[Outcome], needs: Sequence[Node] = ()) -> None:
        """The job is cancelled if a node that it needs leaves the scene."""
        job_folder.remove_abandoned(slicer.app.temporaryPath)
        self._folder = job_folder.JobFolder(slicer.app.temporaryPath)
        self._steps = work(self._folder.path)
        self._needs = [node for node in needs if node is not None]
        self._began = time.monotonic()
        self.fraction, self.stage = 0.0, "Preparing"
        self.is_running, self.is_cancelled = True, False
        self.is_waiting = False  # for the child process

    @property
    def seconds_left(self) -> float | None:
        if self.fraction < 0.05:
            return None
        return (time.monotonic() - self._began) * (1 - self.fraction) / self.fraction

    def poll(self) -> None:
        """Does the next piece of work, if there is one. An error ends the job and is raised."""
        if not all(map(slicer.mrmlScene.IsNodePresent, self._needs)):
            self.cancel()
        if not self.is_running:
            return
        try:
            progress = next(self._steps)
        except StopIteration as stop:
            self.outcome = stop.value
            self._end()
        except BaseException:
            self._end()
            raise
        else:
            if progress and not self.is_waiting:
                self._began = time.monotonic()
            self.is_waiting = progress is not None
            self.fraction, self.stage = progress or (self.fraction, self.stage)

    def cancel(self) -> None:
        if self.is_running:
            self.is_cancelled = True
            self._end()

    def wait(self) -> Outcome:
        """Blocks until the end: for scripts."""
        try:
            while self.is_running:
                time.sleep(0.05 if self.is_waiting else 0)
                self.poll()
        finally:
            self.cancel()
        if self.is_cancelled:
            raise InputError("The work was cancelled, since its input left the scene.")
        return self.outcome

    def _end(self) -> None:
        self.is_running = False
        self._folder.release()
        self._steps.close()
        self._folder.remove()


def finished(steps: Steps[Outcome]) -> Outcome:
    """Does all the steps at once."""
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        return stop.value


def in_thread(
    compute: Callable[[], Outcome], stop: threading.Event | None = None
) -> Steps[Outcome]:
    """For work on arrays, never on MRML. Cancelling sets `stop`, and waits for the work to end.

    In Slicer a thread advances only while the main thread runs Python, so each step waits a little.
    """
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(compute)
        try:
            while not wait([future], timeout=0.03).done:
                yield None
        finally:
            if stop:
                stop.set()
    return future.result()


def call_in_thread(
    function: Callable[..., Outcome], *arguments: Any, **keywords: Any
) -> Steps[Outcome]:
    """For a short call of the API. If it is cancelled, it ends at its next report of progress."""
    stop = threading.Event()

    def report(fraction: float, stage: str) -> None:
        if stop.is_set():
            raise CancelledError

    return in_thread(lambda: function(*arguments, **keywords, progress=Progress(report)), stop)


def in_child(
    folder: Path, name: str, /, *arguments: Any, writes: Path | None = None, **keywords: Any
) -> Steps[Any]:
    """Returns what a function of the package, such as "library.edit:purge", returns.

    `writes` is an output outside the job's folder: its unfinished copy goes if the call is stopped.
    """
    yield from in_thread(lambda: codec.save(folder / job_folder.CALL, (name, arguments, keywords)))
    child = Child(folder)
    try:
        while child.is_running:
            yield child.progress()
        child.raise_failure()
    except BaseException:
        child.stop()
        if writes:
            remove_partials(writes)
        raise
    return (yield from in_thread(lambda: codec.load(folder / job_folder.ANSWER)))


class Child:
    """The process that makes the call in a job's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        for name in job_folder.WORKER_ID, job_folder.PROGRESS:
            (folder / name).write_bytes(b"")
        # With this, SimpleITK would load the plug-ins of Slicer's own ITK, which is another build.
        environment = {k: v for k, v in os.environ.items() if k != "ITK_AUTOLOAD_PATH"}
        with (folder / job_folder.STDERR).open("wb") as stderr:
            try:
                self._process = subprocess.Popen(
                    [sys.executable, str(WORKER), str(folder)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=stderr,
                    env=environment,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
            except OSError as error:
                raise _not_started(str(error)) from error

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def progress(self) -> tuple[float, str]:
        whole_lines = self._read(job_folder.PROGRESS).split("\n")[:-1]
        return tuple(json.loads(whole_lines[-1])) if whole_lines else (0.0, "Starting")

    def raise_failure(self) -> None:
        if (self._folder / job_folder.ERROR).exists():
            raise InputError(self._read(job_folder.ERROR))
        if (self._folder / job_folder.CRASH).exists():
            logging.error("HNMultiAtlas stopped at:\n%s", self._read(job_folder.CRASH))
            raise InputError("An unexpected error ended the work: report it, with Slicer's log.")
        # Only until the call begins is stderr sure to name no file of a patient.
        if not self._read(job_folder.PROGRESS):
            raise _not_started(self._read(job_folder.STDERR))
        if self._process.returncode:
            raise InputError(
                "The work was ended from outside, perhaps for lack of memory: "
                "close other programs and try again."
            )

    def stop(self) -> None:
        """Ends the worker itself, since the process that was started may be only its launcher."""
        if self.is_running:
            with suppress(OSError, ValueError):  # It has just ended, or has not yet begun.
                os.kill(int(self._read(job_folder.WORKER_ID)), signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.15)

    def _read(self, name: str) -> str:
        return (self._folder / name).read_text(encoding="utf-8", errors="replace")


def _not_started(cause: str) -> InputError:
    logging.error("HNMultiAtlas could not start its child process:\n%s", cause)
    return InputError("Slicer's Python could not start the work: see Slicer's log for the cause.")
