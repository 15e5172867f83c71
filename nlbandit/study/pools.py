"""Where jobs run: processes of this machine, or a Dask cluster. Both are an `Executor`."""

import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager, suppress
from typing import Any

import psutil
from joblib.externals.loky import ProcessPoolExecutor

from nlbandit.errors import BanditError


@contextmanager
def on_this_machine(jobs: int, environment: dict[str, str]) -> Iterator[Executor]:
    pool = ProcessPoolExecutor(
        jobs, env=environment, initializer=_prepare_worker, initargs=[os.getpid()]
    )
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)  # and their kernels, which Ctrl-C does not reach


class Cluster(Executor):
    """A Dask cluster. Like a local pool, it raises `BrokenExecutor` once it cannot go on."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._executor = client.get_executor(pure=False)

    def submit(self, job: Callable[[], Any]) -> Any:  # type: ignore[override]
        try:
            return self._executor.submit(job)
        finally:
            self.check()  # one error in place of Dask's several for a lost connection

    def check(self) -> None:
        """Call this while waiting: a job whose result was on its way never ends otherwise."""
        if self._client.status != "running":
            raise BrokenExecutor("The connection to the Dask scheduler was lost.")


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
    # Dask logs a page of tracebacks for a lost scheduler, which the command reports in one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Sending large graph")  # a stream's texts, on purpose
    with client:
        yield Cluster(client)


def _prepare_worker(command_pid: int) -> None:
    """Leave Ctrl-C to the command, and end with it even if it is killed outright."""

    def exit_with_the_command() -> None:
        with suppress(psutil.Error):
            command = psutil.Process(command_pid)
            # A killed process stays a zombie until its parent notices, and `wait` would wait too.
            while command.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_the_command, daemon=True).start()
