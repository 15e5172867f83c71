"""The three kinds of job that go to a pool: a trial, a single seed, and a strategy's notebook."""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from functools import partial
from typing import Any

from tqdm import tqdm

import nlbandit
from nlbandit.config import Config
from nlbandit.config.paramfiles import PARTS
from nlbandit.data import Stream
from nlbandit.errors import BanditError, warn
from nlbandit.parts import building, own_code
from nlbandit.parts.assembly import check
from nlbandit.results import Run
from nlbandit.study import notebook
from nlbandit.study.pools import Cluster, on_this_machine
from nlbandit.study.sweep import FINGERPRINT, Sweep


def try_encoders(configs: list[Config]) -> set[str]:
    """Make each config's parts, so that a bad one stops the command before any run.

    Returns the kinds of device. A worker does it, and takes torch's memory along when it ends.
    """
    trials = {config: partial(_try, config) for config in configs}
    with on_this_machine(1, {}) as pool:
        try:
            return {job.result() for _, job in _as_they_end(pool, trials)}
        except BrokenExecutor:
            raise BanditError(
                "The process that loads the encoder was killed or ran out of memory."
            ) from None


def hand_out(pool: Executor, singles: list[tuple[Sweep, int]]) -> None:
    """Save each run as it comes back. A seed that does not is left to its strategy's notebook."""
    jobs = {
        (sweep, seed): partial(_play, sweep.stream(seed), sweep.code) for sweep, seed in singles
    }
    try:
        for (sweep, seed), job in tqdm(_as_they_end(pool, jobs), total=len(jobs), unit="run"):
            try:
                run = sweep.check(job.result())
            except Exception as error:  # a user's code can raise anything
                warn(
                    f"{sweep.config.name}, seed {seed}, failed on a worker and will be tried "
                    f"in its notebook. {str(error) or repr(error)}"
                )
            else:
                run.save(sweep.out, sweep.config.overwrite)
    except BrokenExecutor as error:
        warn(f"{error} The rest runs in the notebooks, on this machine.")


def execute_all(sweeps: list[Sweep], jobs: int, environment: dict[str, str]) -> list[str]:
    """Run each strategy's notebook, `jobs` at a time. Returns a message for each that failed."""
    notebooks = {sweep.config.name: partial(notebook.execute, sweep.config) for sweep in sweeps}
    # A socket's path holds about 100 bytes, which a folder under TMPDIR can exceed.
    scratch = tempfile.TemporaryDirectory(dir="/tmp" if os.name == "posix" else None)
    for_kernels = {
        FINGERPRINT: " ".join({sweep.fingerprint for sweep in sweeps}),
        notebook.SCRATCH: scratch.name,
    }
    failures = []
    with scratch, on_this_machine(min(jobs, len(sweeps)), environment | for_kernels) as pool:
        for name, job in _as_they_end(pool, notebooks):
            cause = job.exception() or job.result()
            if cause:
                failures.append(f"{name} failed. {cause}")
    return sorted(failures)


def _as_they_end(pool: Executor, jobs: dict[Any, Any]) -> Iterator[tuple[Any, Future[Any]]]:
    """Submit the jobs, and yield each one's key and future as it ends."""
    running = {pool.submit(job): key for key, job in jobs.items()}
    while running:
        # Short waits, since on Windows Ctrl-C cannot end a long one.
        ended = wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done
        if isinstance(pool, Cluster) and all(future.cancelled() for future in ended):
            pool.check()
        for future in ended:
            yield running.pop(future), future


def _try(config: Config) -> str:
    for role in PARTS:
        check(role, building.build(role, config))
    encoder = building.build("encoder", config)
    return str(encoder.device)


def _play(stream: Stream, code: dict[str, bytes]) -> Run:
    """A job carries its texts, config and code, so a worker needs none of the caller's files."""
    config = stream.config
    kind = nlbandit.NeuralLinear if config.needs_live_agent else nlbandit.Bandit
    with own_code.carrying(code):
        return nlbandit.simulate(kind(stream.arms, config, stream.seed), stream)
