"""Threads. SimpleITK, numpy and zlib release the GIL, and `multiprocessing` hangs in Slicer."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from HNMultiAtlasLib.support.progress import SILENT, Progress

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Each worker holds a scan or an organ's atlases, so this bounds memory on large machines.
MAX_WORKERS = 8


# A second pool inside numpy only fights ours for the cores. It is sized when numpy is imported.
if "numpy" not in sys.modules:
    for _pool in "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS":
        os.environ.setdefault(_pool, "1")


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def meanwhile(work: Callable[[], Outcome]) -> Future[Outcome]:
    """Begins short work on another core. It cannot be cancelled, so it must change nothing."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future


def in_parallel(
    work: Callable[[Item], Outcome],
    items: Sequence[Item],
    progress: Progress = SILENT,
    stage: str = "",
) -> list[Outcome]:
    """`work` on every item, in the items' order. The first error drops the work not yet begun."""
    progress(0.0, stage)
    pool = ThreadPoolExecutor(min(core_count(), MAX_WORKERS))
    outcomes = []
    try:
        for outcome in pool.map(work, items):
            outcomes.append(outcome)
            progress(len(outcomes) / len(items), stage)
    finally:
        pool.shutdown(cancel_futures=True)
    return outcomes
