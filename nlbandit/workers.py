"""Hand single seeds to worker processes, here or on a Dask cluster. Only the caller writes."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager

from joblib.externals.loky import ProcessPoolExecutor

from nlbandit.data import Stream
from nlbandit.errors import BanditError
from nlbandit.results import Run
from nlbandit.runner import player, store


@contextmanager
def local_workers(jobs: int, environment: dict[str, str]) -> Iterator[Executor]:
    # The idle time-out ends the workers of a command that was killed outright.
    pool = ProcessPoolExecutor(jobs, timeout=10, env=environment)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def dask_workers(address: str) -> Iterator[Executor]:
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


def hand_out(workers: Executor, streams: list[Stream], done: Callable[[Stream], None]) -> None:
    """Save each run as it comes back. A seed that fails is left to its strategy's notebook."""
    futures = {workers.submit(_play, stream): stream for stream in streams}
    for future in as_completed(futures):
        stream = futures[future]
        try:
            run = future.result()
        except Exception as error:
            warnings.warn(
                f"{stream.config.name}, seed {stream.seed}, failed on a worker and will be tried "
                f"in its notebook. {error}",
                stacklevel=1,
            )
        else:
            store(run, stream)
            done(stream)


def _play(stream: Stream) -> Run:
    """A stream carries its texts and its config, so a worker needs none of the caller's files."""
    return player(stream.config)(stream, None)
