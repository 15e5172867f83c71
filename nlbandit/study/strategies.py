"""Run several strategies into one result folder: check all, share out the machine, run, report."""

import os
from collections.abc import Iterator
from pathlib import Path

import joblib
import pandas as pd

from nlbandit.config import Config
from nlbandit.data import DATA_KEYS, load_dataset
from nlbandit.data.readers.limits import usable_memory
from nlbandit.errors import BanditError
from nlbandit.schedule import PhaseSchedule, phases
from nlbandit.study.jobs import execute_all, hand_out, try_encoders
from nlbandit.study.pools import on_dask, on_this_machine
from nlbandit.study.report import write_report
from nlbandit.study.sweep import Sweep
from nlbandit.support.files import lock

MEMORY_PER_JOB = 3e9  # a job takes up to 2 GB, and the machine has other work


def run_study(
    configs: list[Config], jobs: int | None, scheduler: str | None
) -> tuple[pd.DataFrame | None, list[str]]:
    """Run every config's seeds. Returns the folder's summary, and a message for each failure."""
    out = Path(configs[0].out)
    # The longest start first, so that the jobs end at about the same time.
    sweeps = sorted(_sweeps(configs), key=_work, reverse=True)
    missing = [(sweep, seed) for sweep in sweeps for seed in sweep.missing()]

    devices = try_encoders([sweep.config for sweep in sweeps]) if missing else set()
    notebooks_at_once, threads = _share_out(configs, jobs, on_gpu=bool(devices - {"cpu"}))
    environment = {"OMP_NUM_THREADS": threads, "RAYON_NUM_THREADS": threads}

    # The seeds that can run on any worker. Those that share cached embeddings stay together.
    singles = [(sweep, seed) for sweep, seed in missing if not sweep.config.cache_embeddings]
    seeds_at_once = min(jobs or 0, len(singles))
    n_unfinished = len({sweep for sweep, _ in missing})
    with lock(out / ".study", f"Another nlbandit study is running in {out}. Let it finish."):
        if singles and scheduler:
            with on_dask(scheduler) as pool:
                hand_out(pool, singles)
        elif seeds_at_once > n_unfinished:  # a notebook per strategy would leave jobs idle
            with on_this_machine(seeds_at_once, environment) as pool:
                hand_out(pool, singles)
        failures = execute_all(sweeps, notebooks_at_once, environment)
        try:
            # A strategy that failed may still hold the runs that it was to overwrite.
            outdated = [sweep.config.name for sweep in sweeps if sweep.superseded()]
            return write_report(out, without=outdated), failures
        except BanditError as error:  # a full disk must not hide which strategies failed
            return None, [*failures, str(error)]


def _sweeps(configs: list[Config]) -> Iterator[Sweep]:
    """A sweep per config. Those on the same data share one reading of it."""
    datasets = {}
    for config in configs:
        key = tuple(getattr(config, name) for name in DATA_KEYS)
        if key not in datasets:
            datasets[key] = load_dataset(config)
        yield Sweep(config, datasets[key])


def _work(sweep: Sweep) -> int:
    """Roughly what its training costs. Each phase embeds all the texts so far again."""
    return sum(phases(PhaseSchedule(sweep.config), sweep.config.n_samples or 0))


def _share_out(configs: list[Config], jobs: int | None, on_gpu: bool) -> tuple[int, str]:
    """Jobs at a time, and threads for each.

    Threads change how sums round. So they follow from the command and the machine alone, not from
    the runs that are left or the memory that is free: a resumed sweep must equal an unbroken one.
    """
    cores = joblib.cpu_count(only_physical_cores=True)
    if jobs:
        # Seeds that share cached embeddings are one job.
        most_jobs = sum(1 if config.cache_embeddings else config.n_seeds for config in configs)
        jobs = min(jobs, most_jobs)
    elif on_gpu:
        jobs = 1
    else:
        fit_in_memory = max(1, int(usable_memory() / MEMORY_PER_JOB))
        jobs = min(cores, len(configs), fit_in_memory)
    cores_per_job = cores // jobs or 1
    return jobs, os.environ.get("OMP_NUM_THREADS") or str(cores_per_job)
