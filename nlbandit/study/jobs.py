"""The three kinds of job that go to a pool: a trial, a single seed, and a strategy's notebook."""

import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from nlbandit.config import Config, parts
from nlbandit.config.paramfiles import PARTS, own_part
from nlbandit.data import Stream
from nlbandit.errors import BanditError
from nlbandit.results import Run
from nlbandit.study import notebook
from nlbandit.study.pools import Cluster, on_this_machine
from nlbandit.study.pools import on_dask as on_dask
from nlbandit.study.sweep import FINGERPRINT, PROGRESS_FILE, Sweep, player


def try_encoders(configs: list[Config]) -> set[str]:
    """Make each config's parts, so that a bad one stops the command and no two jobs download it.

    Returns the kinds of device. A worker does it, and takes torch's memory along when it ends.
    """
    trials = {config: partial(_try, config) for config in configs}
    with on_this_machine(1, {}) as pool:
        try:
            return {job.result() for _, job in _as_they_end(pool, trials)}
        except BrokenExecutor:
            raise BanditError("Loading an encoder was killed, or ran out of memory.") from None


def hand_out(pool: Executor, singles: list[tuple[Sweep, int]], bar: tqdm) -> None:
    """Save each run as it comes back. A seed that does not is left to its strategy's notebook."""
    jobs = {}
    for sweep, seed in singles:
        jobs[sweep, seed] = partial(_play, sweep.stream(seed), sweep.code)
    try:
        for (sweep, seed), job in _as_they_end(pool, jobs):
            fault = _fault(job, sweep)
            if fault:
                message = (
                    f"{sweep.config.name}, seed {seed}, failed on a worker and will be tried "
                    f"in its notebook. {fault}"
                )
                warnings.warn(message, stacklevel=1)
            else:
                sweep.store(job.result())
                bar.update(sweep.n_samples)
    except BrokenExecutor as error:
        warnings.warn(f"{error} The rest runs in the notebooks, on this machine.", stacklevel=1)


def _fault(job: Future[Run], sweep: Sweep) -> str | None:
    """Why a worker's run cannot be kept, if it cannot."""
    if job.cancelled():
        return "It was cancelled."
    error = job.exception()
    if error:
        return str(error) or repr(error)
    if job.result().parts != sweep.record["parts"]:
        return "It has other code for your parts."
    return None


def execute_all(
    sweeps: list[Sweep], jobs: int, environment: dict[str, str], bar: tqdm
) -> list[str]:
    """Run each strategy's notebook, `jobs` at a time. Returns a message for each that failed."""
    causes = {}
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        on_this_machine(min(jobs, len(sweeps)), environment) as pool,
    ):
        progress = _Progress(bar, Path(scratch))
        notebooks = {}
        for sweep in sweeps:
            name = sweep.config.name
            parameters = sweep.config.model_dump(mode="json")
            variables = {PROGRESS_FILE: str(progress.folder / name), FINGERPRINT: sweep.fingerprint}
            notebooks[name] = partial(notebook.execute, parameters, variables)
        for name, job in _as_they_end(pool, notebooks, meanwhile=progress.show):
            cause = job.exception() or job.result()
            if cause:
                causes[name] = cause
    if not causes:
        bar.n = bar.total  # kernels do not report every text, so the last few may be missing
    return [f"{name} failed. {causes[name]}" for name in sorted(causes)]


class _Progress:
    """Moves the bar by the counts of texts that the kernels write, each to a file in `folder`."""

    def __init__(self, bar: tqdm, folder: Path) -> None:
        self.bar = bar
        self.folder = folder
        self.done_before = bar.n
        self.counts: dict[Path, int] = {}

    def show(self) -> None:
        for path in self.folder.iterdir():
            with suppress(OSError, ValueError):  # its kernel is just writing it
                self.counts[path] = int(path.read_text())
        done = self.done_before + sum(self.counts.values())
        # On a terminal the bar's clock keeps running. A log gets a line only when there is news.
        if done > self.bar.n or sys.stderr.isatty():
            self.bar.n = done
            self.bar.refresh()


def _as_they_end(
    pool: Executor, jobs: dict[Any, Any], meanwhile: Callable[[], None] = lambda: None
) -> Iterator[tuple[Any, Future[Any]]]:
    """Submit the jobs, and yield each one's key and future as it ends."""
    running = {pool.submit(job): key for key, job in jobs.items()}
    while running:
        # Short waits, since on Windows Ctrl-C cannot end a long one.
        ended = wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done
        # Finished runs come first, so that they are saved even if the cluster is gone.
        for future in sorted(ended, key=Future.cancelled):
            if future.cancelled():
                _check(pool)
            yield running.pop(future), future
        if running:
            _check(pool)
        meanwhile()


def _check(pool: Executor) -> None:
    if isinstance(pool, Cluster):
        pool.check()


def _try(config: Config) -> str:
    for role in PARTS:
        if own_part(getattr(config, role)) or getattr(config, f"{role}_options"):
            parts.check(role, parts.build(role, config))
    encoder = parts.build("encoder", config)
    return str(encoder.device.type)


def _play(stream: Stream, code: dict[str, bytes]) -> Run:
    """A job carries its texts, config and code, so a worker needs none of the caller's files."""
    play = player(stream.config, code=code)
    return play(stream)
