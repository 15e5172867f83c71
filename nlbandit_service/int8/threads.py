"""Share work among threads."""

import math
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

CORES = psutil.cpu_count(logical=False) or 1
if hasattr(os, "sched_getaffinity"):  # a container may have only some of the machine's
    CORES = min(CORES, len(os.sched_getaffinity(0)))


@cache
def cpu_quota(groups: Path = Path("/sys/fs/cgroup")) -> float:
    """How many CPUs' worth of time a container gets, by either version of control groups."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # without a quota, the file is absent or says "max"
            quota, period = map(
                int, " ".join((groups / name).read_text() for name in names).split()
            )
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


def usable_threads() -> int:
    """As many as torch uses, without importing it. More than the quota would only wait."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    threads = max(int(asked), 1) if asked.isdecimal() else CORES
    if hasattr(sys.modules.get("torch"), "get_num_threads"):
        threads = sys.modules["torch"].get_num_threads()
    return int(min(threads, cpu_quota()))


def side_by_side(work: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
    """`map`, with a thread for each part. Unlike a pool, it works after the main thread's end."""

    def run(part: Any, result: Future[Any]) -> None:
        try:
            result.set_result(work(part))
        except Exception as error:
            result.set_exception(error)

    first, *others = parts
    results: list[Future[Any]] = [Future() for _ in others]
    for part, result in zip(others, results, strict=True):
        threading.Thread(target=run, args=(part, result)).start()
    return [work(first), *(result.result() for result in results)]
