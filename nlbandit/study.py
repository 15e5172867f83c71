"""Run several strategies into one result folder: check all, run each, then report."""

import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path

import joblib
import psutil
from filelock import FileLock, Timeout
from tqdm import tqdm

from nlbandit import kernels, workers
from nlbandit.config import Config
from nlbandit.data import Stream, load_stream
from nlbandit.errors import BanditError
from nlbandit.runner import PROGRESS_FILE, finished, seeds
from nlbandit.schedule import PhaseSchedule, phases

JOB_BYTES = 2e9


def run_study(configs: list[Config], jobs: int | None, scheduler: str | None) -> list[str]:
    """Run every config's seeds, and return a message for each strategy that failed."""
    firsts = sorted((load_stream(config) for config in configs), key=_work, reverse=True)
    todo = {first.config.name: _missing(first) for first in firsts}
    devices = {_device(first.config) for first in firsts if todo[first.config.name]}
    busy = max(1, sum(map(bool, todo.values())))
    cores = joblib.cpu_count(only_physical_cores=True)
    if jobs is None:
        fit_in_memory = max(1, int(psutil.virtual_memory().available / JOB_BYTES))
        jobs = min(cores, busy, fit_in_memory) if devices <= {"cpu"} else 1

    # A cached encoder is shared by its seeds, so those stay together.
    spread = [first for first in firsts if not first.config.cache_embeddings]
    singles = [(first.config, seed) for first in spread for seed in todo[first.config.name]]
    by_seed = bool(scheduler) or min(jobs, len(singles)) > busy
    jobs = min(jobs, max(busy, len(singles)))
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, cores // jobs))
    environment = dict.fromkeys(["OMP_NUM_THREADS", "RAYON_NUM_THREADS"], threads)

    total = sum(len(first) * len(todo[first.config.name]) for first in firsts)
    pool = (
        workers.dask_workers(scheduler) if scheduler else workers.local_workers(jobs, environment)
    )
    with (
        _sole_command(Path(configs[0].out)),
        tqdm(total=total, unit=" texts", smoothing=0, disable=not total) as bar,
    ):
        if by_seed:
            with pool as executor:
                streams = [load_stream(config, seed) for config, seed in singles]
                workers.hand_out(executor, streams, done=lambda stream: bar.update(len(stream)))
        return _run_notebooks(firsts, jobs, environment, bar)


def _run_notebooks(
    firsts: list[Stream], jobs: int, environment: dict[str, str], bar: tqdm
) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(jobs) as pool:
        futures, counts, before = {}, {}, bar.n
        for number, first in enumerate(firsts):
            folder = Path(scratch, str(number))
            folder.mkdir()
            told = environment | {PROGRESS_FILE: str(folder / "count")}
            future = pool.submit(kernels.execute, first.config, told, folder)
            futures[future] = first.config.name, folder / "count"
        try:
            while wait(futures, timeout=0.5).not_done:
                for name, path in futures.values():
                    with suppress(OSError, ValueError):  # not written yet, or just being written
                        counts[name] = int(path.read_text())
                running = [name for future, (name, _) in futures.items() if future.running()]
                bar.set_description(", ".join(running), refresh=False)
                count = before + sum(counts.values())
                if count > bar.n or sys.stderr.isatty():  # a log file needs no ticking clock
                    bar.n = count
                    bar.refresh()
        except BaseException:
            # Kernels run in process groups of their own, so Ctrl-C has not reached them.
            pool.shutdown(wait=False, cancel_futures=True)
            while any(future.running() for future in futures):
                with suppress(KeyboardInterrupt):
                    _kill_kernels()
                    wait([future for future in futures if future.running()], timeout=0.2)
            raise
        failures = [message for future in futures if (message := future.result())]
        bar.set_description("", refresh=False)
        bar.n = bar.n if failures else bar.total
        return failures


def _missing(first: Stream) -> list[int]:
    done = finished(first)
    return [seed for seed in seeds(first.config) if seed not in done]


def _device(config: Config) -> str:
    """Load the encoder once, here: a bad one stops the command, and no two jobs download it."""
    from nlbandit.encoder import TransformerEncoder

    return TransformerEncoder(config).device.type


def _work(first: Stream) -> int:
    """Roughly the texts that a strategy embeds. The longest goes first, so jobs end together."""
    return first.config.n_seeds * (
        len(first) + sum(phases(PhaseSchedule(first.config), len(first)))
    )


@contextmanager
def _sole_command(out: Path) -> Iterator[None]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / ".study.lock").acquire(timeout=0)
    except Timeout:
        raise BanditError(f"Another nlbandit study is running in {out}. Let it finish.") from None
    except OSError as error:
        raise BanditError(f"Cannot write to {out}: {error.strerror}.") from None
    with lock:
        yield


def _kill_kernels() -> None:
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "ipykernel_launcher" in child.cmdline():
                child.kill()
