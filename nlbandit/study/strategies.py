"""Run several strategies into one result folder: check all, share out the machine, run, report."""

import os
from collections.abc import Iterator
from pathlib import Path

import joblib
import pandas as pd
import psutil
from tqdm import tqdm

from nlbandit.config import Config
from nlbandit.data import DATA_KEYS, load_dataset
from nlbandit.errors import BanditError
from nlbandit.plumbing.files import lock
from nlbandit.results import records, write_report
from nlbandit.schedule import PhaseSchedule, phases
from nlbandit.study.jobs import execute_all, hand_out, try_encoders
from nlbandit.study.pools import on_dask, on_this_machine
from nlbandit.study.sweep import Sweep

MEMORY_PER_JOB = 3e9  # a job takes up to 2 GB, and the machine has other work


def run_study(
    configs: list[Config], jobs: int | None, scheduler: str | None
) -> tuple[pd.DataFrame | None, list[str]]:
    """Run every config's seeds. Returns the folder's summary, and a message for each failure."""
    out = Path(configs[0].out)
    busy = f"Another nlbandit study is running in {out}. Let it finish."
    if out.is_dir():
        with lock(out / ".study", busy):  # refuse a second command before it loads anything
            pass
    sweeps = sorted(_sweeps(configs), key=_work, reverse=True)  # so that jobs end together
    todo = {sweep: missing for sweep in sweeps if (missing := sweep.missing())}
    devices = try_encoders([sweep.config for sweep in sweeps]) if todo else set()
    width, threads = _share_out(configs, jobs, on_gpu=bool(devices - {"cpu"}))
    environment = dict.fromkeys(["OMP_NUM_THREADS", "RAYON_NUM_THREADS"], threads)

    # Seeds that share cached embeddings stay together.
    singles = [(s, seed) for s in todo if not s.config.cache_embeddings for seed in todo[s]]
    total = sum(sweep.n_samples * len(seeds) for sweep, seeds in todo.items())
    with lock(out / ".study", busy):
        with tqdm(total=total, unit=" texts", smoothing=0, disable=not total) as bar:
            if singles and scheduler:
                with on_dask(scheduler) as pool:
                    hand_out(pool, singles, bar)
            elif jobs and min(jobs, len(singles)) > len(todo):
                with on_this_machine(min(jobs, len(singles)), environment) as pool:
                    hand_out(pool, singles, bar)
            failures = execute_all(sweeps, width, environment, bar)
        # A strategy that failed may still hold the runs that it was to overwrite.
        outdated = {sweep.config.name for sweep in sweeps if sweep.superseded()}
        if {path.parent.name for path in records(out)} <= outdated:
            return None, failures
        try:
            return write_report(out, without=outdated), failures
        except BanditError as error:  # a full disk must not hide which strategies failed
            return None, [*failures, str(error)]


def _sweeps(configs: list[Config]) -> Iterator[Sweep]:
    datasets = {}
    for config in configs:
        key = tuple(getattr(config, name) for name in DATA_KEYS)
        if key not in datasets:
            datasets[key] = load_dataset(config)
        yield Sweep(config, datasets[key])


def _work(sweep: Sweep) -> int:
    """Roughly the texts that a strategy embeds."""
    again = sum(phases(PhaseSchedule(sweep.config), sweep.n_samples))
    return len(sweep.seeds) * (sweep.n_samples + again)


def _share_out(configs: list[Config], jobs: int | None, on_gpu: bool) -> tuple[int, str]:
    """Jobs at a time, and threads for each.

    Threads change how sums round. So they follow from the command and the machine alone, not from
    the runs that are left or the memory that is free: a resumed sweep must equal an unbroken one.
    """
    cores = joblib.cpu_count(only_physical_cores=True)
    if jobs:
        jobs = min(jobs, sum(1 if c.cache_embeddings else c.n_seeds for c in configs))
    else:
        fit_in_memory = max(1, int(psutil.virtual_memory().total / MEMORY_PER_JOB))
        jobs = 1 if on_gpu else min(cores, len(configs), fit_in_memory)
    return jobs, os.environ.get("OMP_NUM_THREADS") or str(max(1, cores // jobs))
