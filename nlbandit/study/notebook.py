"""Execute `run.ipynb` with papermill, in a kernel of this very Python. A worker calls this."""

import logging
import os
import signal
import subprocess
import sys
import uuid
from functools import cache
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError

from nlbandit.config import Config
from nlbandit.config.paramfiles import CODE_KEYS, own_part, shipped
from nlbandit.results import written
from nlbandit.results.runs import WRITING
from nlbandit.support.files import lock

SCRATCH = "NLBANDIT_SCRATCH"  # here the command names a folder for sockets and running notebooks


class Kernel(AsyncKernelManager):
    """It serves one notebook after another, which spares each the seconds of its imports."""

    def __init__(self) -> None:
        # With no folders to search, "python3" cannot be some other environment's kernel.
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        self._last_client: Any = None
        if os.name == "posix":  # kernels that start together can pick the same TCP port
            self.transport = "ipc"
            self.ip = f"{os.environ[SCRATCH]}/{uuid.uuid4().hex[:8]}"

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        await super().start_kernel(**options, stderr=subprocess.DEVNULL)

    def client(self, **options: Any) -> Any:
        if self._last_client:
            self._last_client.stop_channels()
        self._last_client = super().client(**options)
        return self._last_client


_workers_kernel = cache(Kernel)


def execute(config: Config) -> str | None:
    """Run one strategy into `<name>.ipynb`. Returns what went wrong, if anything did."""
    out = Path(config.out)
    running = Path(os.environ[SCRATCH], f"{config.name}.ipynb")
    unfinished = f"{config.name}.unfinished.ipynb"
    cause = _run(config, running)
    # What a failure or the user's own code has left in a kernel must not reach another strategy.
    if cause or any(own_part(str(getattr(config, key))) for key in CODE_KEYS):
        run_sync(_workers_kernel().shutdown_kernel)(now=True)
        _workers_kernel.cache_clear()
    with lock(out / WRITING):
        executed = {unfinished if cause else running.name: running.read_bytes()}
        written.renew(out, executed, is_outdated=lambda name: name == unfinished)
    return cause and f"{cause} Its notebook: {out / unfinished}"


def _run(config: Config, output: Path) -> str | None:
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    try:
        papermill.execute_notebook(
            _literal(shipped("notebooks") / "run.ipynb"),
            _literal(output),
            config.model_dump(mode="json"),
            kernel_name="python3",
            km=_workers_kernel(),
            progress_bar=False,
            stdout_file=sys.stderr,  # the notebook prints how far it is
            start_timeout=300,
        )
    except papermill.PapermillExecutionError as error:
        # The traceback starts like this for a subclass too, whose `ename` is its own.
        is_bandit_error = "".join(error.traceback).startswith("BanditError")
        return error.evalue if is_bandit_error else f"{error.ename}: {error.evalue}"
    except DeadKernelError:
        return "Its kernel died: it was killed, or ran out of memory."
    except Exception as error:  # whatever it is, the other strategies go on
        return f"{type(error).__name__}: {error}"
    finally:
        # A worker leaves Ctrl-C to the command, but nbclient has put the default handler back.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    return None


def _literal(path: Path) -> str:
    """The path with its braces doubled, or papermill would fill in `{results}` as a parameter."""
    return str(path.absolute()).replace("{", "{{").replace("}", "}}")
