"""Execute `run.ipynb` with papermill, in a kernel of this very Python. A worker calls this."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from nlbandit.config import Config
from nlbandit.config.paramfiles import shipped
from nlbandit.results import written
from nlbandit.results.runs import WRITING
from nlbandit.support.files import lock


def execute(config: Config, environment: dict[str, str]) -> str | None:
    """Run one strategy into `<name>.ipynb`. Returns what went wrong, if anything did."""
    # A socket's path holds about 100 bytes, which a folder under TMPDIR can exceed.
    sockets = tempfile.TemporaryDirectory(dir="/tmp" if os.name == "posix" else None)

    class Kernel(AsyncKernelManager):
        def __init__(self, **settings: Any) -> None:
            # With no folders to search, "python3" cannot be some other environment's kernel.
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **settings)
            if os.name == "posix":  # kernels that start together can pick the same TCP port
                self.transport = "ipc"
                self.ip = f"{sockets.name}/ipc"

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            options |= {"env": os.environ | environment, "stderr": subprocess.DEVNULL}
            await super().start_kernel(**options)

    unfinished = Path(config.out, f"{config.name}.unfinished.ipynb")
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    try:
        papermill.execute_notebook(
            _literal(shipped("notebooks") / "run.ipynb"),
            _literal(unfinished),
            config.model_dump(mode="json"),
            kernel_name="python3",
            kernel_manager_class=Kernel,
            progress_bar=False,
            stdout_file=sys.stderr,  # the notebook prints how far it is
            start_timeout=300,
        )
        with lock(Path(config.out, WRITING)):
            finished = {f"{config.name}.ipynb": unfinished.read_bytes()}
            written.renew(Path(config.out), finished, is_outdated=lambda _: False)
        unfinished.unlink()
        return None
    except papermill.PapermillExecutionError as error:
        # The traceback starts like this for a subclass too, whose `ename` is its own.
        is_bandit_error = "".join(error.traceback).startswith("BanditError")
        cause = error.evalue if is_bandit_error else f"{error.ename}: {error.evalue}"
    except DeadKernelError:
        cause = "Its kernel died: it was killed, or ran out of memory."
    except Exception as error:  # whatever it is, the other strategies go on
        cause = f"{type(error).__name__}: {error}"
    finally:
        # A worker leaves Ctrl-C to the command, but nbclient has put the default handler back.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sockets.cleanup()
    return f"{cause} Its notebook: {unfinished}"


def _literal(path: Path) -> str:
    """The path with its braces doubled, or papermill would fill in `{results}` as a parameter."""
    return str(path.absolute()).replace("{", "{{").replace("}", "}}")
