"""Share work among threads."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import psutil

CORES = psutil.cpu_count(logical=False) or 1
if hasattr(os, "sched_getaffinity"):  # a container may have only some of the machine's
    CORES = min(CORES, len(os.sched_getaffinity(0)))


def usable_threads() -> int:
    """As many as torch uses, without importing it."""
    if hasattr(sys.modules.get("torch"), "get_num_threads"):
        return int(sys.modules["torch"].get_num_threads())
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(asked), 1) if asked.isdecimal() else CORES


def side_by_side(works: Sequence[Callable[[], Any]]) -> list[Any]:
    """Each work's result. Unlike a pool of threads, this works after the main thread has ended."""

    def run(work: Callable[[], Any], result: Future[Any]) -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    first, *others = works
    results: list[Future[Any]] = [Future() for _ in others]
    for work, result in zip(others, results, strict=True):
        threading.Thread(target=run, args=(work, result)).start()
    return [first(), *(result.result() for result in results)]
