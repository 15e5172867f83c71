"""Work in other processes, here or on a Dask cluster. Only the caller writes results."""

import os
import signal
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import contextmanager, suppress

import psutil
from joblib.externals.loky import ProcessPoolExecutor
from tqdm import tqdm

from nlbandit.config import Config
from nlbandit.data import Stream
from nlbandit.errors import BanditError
from nlbandit.results import Run
from nlbandit.study.sweep import Sweep, player


@contextmanager
def on_this_machine(jobs: int, environment: dict[str, str]) -> Iterator[Executor]:
    pool = ProcessPoolExecutor(jobs, env=environment, initializer=_serve, initargs=[os.getpid()])
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def on_dask(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise BanditError('--scheduler needs Dask: pip install "dask[distributed]"') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
        client.wait_for_workers(1, timeout=60)
    except (OSError, ValueError) as error:
        raise BanditError(f"Cannot use the Dask scheduler at {address}: {error}") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # a stream's texts, on purpose
        yield client.get_executor(pure=False)


def try_encoders(configs: list[Config]) -> set[str]:
    """Load each encoder once, so that a bad one stops the command and no two jobs download it.

    Returns their kinds of device. A worker does it, and takes torch's memory along when it ends.
    """
    with on_this_machine(1, {}) as pool:
        try:
            return set(pool.map(_device, configs))
        except BrokenExecutor:
            raise BanditError("Loading an encoder was killed, or ran out of memory.") from None


def hand_out(pool: Executor, singles: list[tuple[Sweep, int]], bar: tqdm) -> None:
    """Save each run as it comes back. A seed that fails is left to its strategy's notebook."""
    futures = {pool.submit(_play, sweep.stream(seed)): (sweep, seed) for sweep, seed in singles}
    for future in as_completed(futures):
        sweep, seed = futures.pop(future)
        try:
            run = future.result()
        except Exception as error:
            warnings.warn(
                f"{sweep.config.name}, seed {seed}, failed on a worker and will be tried in its "
                f"notebook. {str(error) or type(error).__name__}",
                stacklevel=1,
            )
        else:
            sweep.store(run)
            bar.update(sweep.n_samples)


def _serve(command: int) -> None:
    """Leave Ctrl-C to the command, and end with it even if it is killed outright."""

    def watch() -> None:
        with suppress(psutil.Error):
            psutil.Process(command).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _device(config: Config) -> str:
    from nlbandit.encoder import TransformerEncoder

    return TransformerEncoder(config).device.type


def _play(stream: Stream) -> Run:
    """A stream carries its texts and its config, so a worker needs none of the caller's files."""
    return player(stream.config)(stream)
