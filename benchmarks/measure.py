"""What the benchmarks share: timing side by side, and a command's time and peak memory."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from statistics import median

import psutil


def side_by_side(*works: Callable[[], object], repeats: int) -> list[float]:
    """Each work's median seconds. They take turns, so that a busy moment hits all alike."""
    seconds: list[list[float]] = [[] for _ in works]
    for _ in range(repeats):
        for work, taken in zip(works, seconds, strict=True):
            started = time.perf_counter()
            work()
            taken.append(time.perf_counter() - started)
    return [median(taken) for taken in seconds]


def study(*arguments: str, threads: int | None = None) -> tuple[float, float, float]:
    """Run `nlbandit study`. Returns its seconds, and the peak GB of one job and of everything."""
    command = [
        sys.executable,
        "-c",
        "from nlbandit.study.cli import main; main()",
        "study",
        *arguments,
    ]
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    started = time.perf_counter()
    job = 0
    total = 0
    process = psutil.Popen(command, env=environment, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            # A job runs in a kernel, which is a child of one of the command's workers.
            jobs = [child.memory_info().rss for child in process.children(recursive=True)]
            job = max([job, *jobs])
            total = max(total, process.memory_info().rss + sum(jobs))
        time.sleep(0.25)
    if process.returncode:
        sys.exit(f"nlbandit study {' '.join(arguments)} failed.")
    return time.perf_counter() - started, job / 1e9, total / 1e9


def show(work: str, reference: float, ours: float, note: str = "") -> None:
    print(f"{work}: {reference:.4g} s / {ours:.4g} s = {reference / ours:.2f}x. {note}", flush=True)
