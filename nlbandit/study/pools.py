"""Where jobs run: processes of this machine, or a Dask cluster. Both are an `Executor`."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress

import psutil
from joblib.externals.loky import ProcessPoolExecutor

from nlbandit.errors import BanditError


@contextmanager
def on_this_machine(jobs: int, environment: dict[str, str]) -> Iterator[Executor]:
    pool = ProcessPoolExecutor(jobs, env=environment, initializer=_serve, initargs=[os.getpid()])
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)  # and their kernels, which Ctrl-C does not reach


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


def _serve(command: int) -> None:
    """Leave Ctrl-C to the command, and end with it even if it is killed outright."""

    def watch() -> None:
        with suppress(psutil.Error):
            process = psutil.Process(command)
            while process.status() != psutil.STATUS_ZOMBIE:  # `wait` would wait for its parent too
                time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
