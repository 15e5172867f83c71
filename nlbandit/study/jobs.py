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

from nlbandit.config import Config
from nlbandit.data import Stream
from nlbandit.errors import BanditError
from nlbandit.plumbing import parts
from nlbandit.plumbing.paramfiles import PARTS, own_part
from nlbandit.results import Run
from nlbandit.study import notebook
from nlbandit.study.pools import on_dask as on_dask
from nlbandit.study.pools import on_this_machine
from nlbandit.study.sweep import FINGERPRINT, PROGRESS_FILE, Sweep, player


def try_encoders(configs: list[Config]) -> set[str]:
    """Make each config's parts, so that a bad one stops the command and no two jobs download it.

    Returns the kinds of device. A worker does it, and takes torch's memory along when it ends.
    """
    with on_this_machine(1, {}) as pool:
        try:
            return {job.result() for _, job in _run(pool, {c: partial(_try, c) for c in configs})}
        except BrokenExecutor:
            raise BanditError("Loading an encoder was killed, or ran out of memory.") from None


def hand_out(pool: Executor, singles: list[tuple[Sweep, int]], bar: tqdm) -> None:
    """Save each run as it comes back. A seed that fails is left to its strategy's notebook."""
    jobs = {(s, seed): partial(_play, s.stream(seed), s.code) for s, seed in singles}
    for (sweep, seed), job in _run(pool, jobs):
        if (error := job.exception()) or job.result().parts != sweep.record["parts"]:
            cause = (str(error) or repr(error)) if error else "It has other code for your parts."
            message = f"{sweep.config.name}, seed {seed}, failed on a worker and will be tried"
            warnings.warn(f"{message} in its notebook. {cause}", stacklevel=1)
        else:
            sweep.store(job.result())
            bar.update(sweep.n_samples)


def execute_all(
    sweeps: list[Sweep], jobs: int, environment: dict[str, str], bar: tqdm
) -> list[str]:
    """Run each strategy's notebook, `jobs` at a time. Returns a message for each that failed."""
    counts, before = dict[Path, int](), bar.n

    def follow() -> None:
        for path in Path(scratch).iterdir():
            with suppress(OSError, ValueError):  # just being written
                counts[path] = int(path.read_text())
        if before + sum(counts.values()) > bar.n or sys.stderr.isatty():  # a log needs no clock
            bar.n = before + sum(counts.values())
            bar.refresh()

    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        on_this_machine(min(jobs, len(sweeps)), environment) as pool,
    ):
        notebooks: dict[str, Callable[[], str | None]] = {}
        for sweep in sweeps:
            name = sweep.config.name
            told = {PROGRESS_FILE: str(Path(scratch, name)), FINGERPRINT: sweep.fingerprint}
            notebooks[name] = partial(notebook.execute, sweep.config.model_dump(mode="json"), told)
        ended = _run(pool, notebooks, follow)
        causes = {name: job.exception() or job.result() for name, job in ended}
    bar.n = bar.n if any(causes.values()) else bar.total
    return [f"{name} failed. {cause}" for name, cause in sorted(causes.items()) if cause]


def _run(
    pool: Executor, jobs: dict[Any, Any], meanwhile: Callable[[], None] = lambda: None
) -> Iterator[tuple[Any, Future[Any]]]:
    """Each job's key and future, as it ends. On Windows, Ctrl-C cannot end a long wait."""
    keys = {pool.submit(job): key for key, job in jobs.items()}
    while keys:
        for future in wait(keys, timeout=0.5, return_when=FIRST_COMPLETED).done:
            yield keys.pop(future), future
        meanwhile()


def _try(config: Config) -> str:
    for role in PARTS:
        if own_part(getattr(config, role)) or getattr(config, f"{role}_options"):
            parts.check(role, parts.build(role, config))
    return str(parts.build("encoder", config).device.type)


def _play(stream: Stream, code: dict[str, bytes]) -> Run:
    """A job carries its texts, config and code, so a worker needs none of the caller's files."""
    return player(stream.config, code=code)(stream)
