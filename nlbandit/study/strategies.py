"""Run several strategies into one result folder: check all, share out the machine, run, report."""

import os
from collections.abc import Iterator
from pathlib import Path

import joblib
import pandas as pd
from tqdm import tqdm

from nlbandit.config import Config
from nlbandit.data import DATA_KEYS, load_dataset
from nlbandit.data.limits import usable_memory
from nlbandit.errors import BanditError
from nlbandit.files import lock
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
    # The longest start first, so that the jobs end at about the same time.
    sweeps = sorted(_sweeps(configs), key=_work, reverse=True)
    missing_seeds = {sweep: sweep.missing() for sweep in sweeps}
    todo = {sweep: seeds for sweep, seeds in missing_seeds.items() if seeds}

    devices = try_encoders([sweep.config for sweep in sweeps]) if todo else set()
    on_gpu = any(device != "cpu" for device in devices)
    notebooks_at_once, threads = _share_out(configs, jobs, on_gpu)
    environment = {"OMP_NUM_THREADS": threads, "RAYON_NUM_THREADS": threads}

    singles = _single_seeds(todo)
    seeds_at_once = min(jobs or 0, len(singles))
    n_texts = sum(sweep.n_samples * len(seeds) for sweep, seeds in todo.items())
    with lock(out / ".study", busy):
        with tqdm(total=n_texts, unit=" texts", smoothing=0, disable=not n_texts) as bar:
            if singles and scheduler:
                with on_dask(scheduler) as pool:
                    hand_out(pool, singles, bar)
            elif seeds_at_once > len(todo):  # a notebook per strategy would leave jobs idle
                with on_this_machine(seeds_at_once, environment) as pool:
                    hand_out(pool, singles, bar)
            failures = execute_all(sweeps, notebooks_at_once, environment, bar)
        try:
            return _report(out, sweeps), failures
        except BanditError as error:  # a full disk must not hide which strategies failed
            return None, [*failures, str(error)]


def _single_seeds(todo: dict[Sweep, list[int]]) -> list[tuple[Sweep, int]]:
    """The seeds that can run on any worker. Those that share cached embeddings stay together."""
    singles = []
    for sweep, seeds in todo.items():
        if not sweep.config.cache_embeddings:
            singles += [(sweep, seed) for seed in seeds]
    return singles


def _report(out: Path, sweeps: list[Sweep]) -> pd.DataFrame | None:
    """Write the folder's report, if it has runs to show. Returns the summary."""
    # A strategy that failed may still hold the runs that it was to overwrite.
    outdated = {sweep.config.name for sweep in sweeps if sweep.superseded()}
    stored = {path.parent.name for path in records(out)}
    if not stored - outdated:
        return None
    return write_report(out, without=outdated)


def _sweeps(configs: list[Config]) -> Iterator[Sweep]:
    """A sweep per config. Those on the same data share one reading of it."""
    datasets = {}
    for config in configs:
        key = tuple(getattr(config, name) for name in DATA_KEYS)
        if key not in datasets:
            datasets[key] = load_dataset(config)
        yield Sweep(config, datasets[key])


def _work(sweep: Sweep) -> int:
    """Roughly the texts that a strategy embeds."""
    # Each phase embeds all the texts so far again.
    embedded_again = sum(phases(PhaseSchedule(sweep.config), sweep.n_samples))
    return len(sweep.seeds) * (sweep.n_samples + embedded_again)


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
    cores_per_job = max(1, cores // jobs)
    return jobs, os.environ.get("OMP_NUM_THREADS") or str(cores_per_job)
