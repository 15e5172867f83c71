"""Execute `run.ipynb` with papermill, in kernels of this very Python."""

import logging
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import papermill
import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from tqdm import tqdm

from nlbandit.config import Config
from nlbandit.paramfiles import shipped
from nlbandit.study.sweep import FINGERPRINT, PROGRESS_FILE, Sweep


def execute_all(
    sweeps: list[Sweep], jobs: int, environment: dict[str, str], bar: tqdm
) -> list[str]:
    """Run each strategy's notebook, `jobs` at a time. Returns a message for each that failed."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(jobs) as pool:
        futures: dict[Future[str | None], tuple[str, Path]] = {}
        try:
            for number, sweep in enumerate(sweeps):
                count = Path(scratch, str(number), "count")
                count.parent.mkdir()
                told = {PROGRESS_FILE: str(count), FINGERPRINT: sweep.dataset.fingerprint}
                future = pool.submit(_execute, sweep.config, environment | told, count.parent)
                futures[future] = sweep.config.name, count
            _follow(futures, bar)
        except BaseException:
            # Kernels run in process groups of their own, so Ctrl-C has not reached them.
            pool.shutdown(wait=False, cancel_futures=True)
            while running := [future for future in futures if future.running()]:
                with suppress(KeyboardInterrupt):
                    _kill_kernels()
                    wait(running, timeout=0.2)
            raise
    failures = [message for future in futures if (message := future.result())]
    bar.set_description("", refresh=False)
    bar.n = bar.n if failures else bar.total
    return failures


def _follow(futures: dict[Future[str | None], tuple[str, Path]], bar: tqdm) -> None:
    """Move the bar by the counts that the kernels write, until all have ended."""
    counts, before = {}, bar.n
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


def _kill_kernels() -> None:
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "ipykernel_launcher" in child.cmdline():
                child.kill()


def _execute(config: Config, environment: dict[str, str], scratch: Path) -> str | None:
    """Run one strategy into `<name>.ipynb`. Returns what went wrong, if anything did."""

    class Kernel(AsyncKernelManager):
        def __init__(self, **settings: Any) -> None:
            # With no folders to search, "python3" cannot be some other environment's kernel.
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **settings)
            if os.name == "posix":  # kernels that start together can pick the same TCP port
                self.transport, self.ip = "ipc", str(scratch / "ipc")

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            options |= {"env": os.environ | environment, "stderr": subprocess.DEVNULL}
            await super().start_kernel(**options)

    out = Path(config.out)
    unfinished = out / f"{config.name}.unfinished.ipynb"
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    try:
        papermill.execute_notebook(
            _literal(shipped("notebooks") / "run.ipynb"),
            _literal(unfinished),
            config.model_dump(mode="json"),
            kernel_name="python3",
            kernel_manager_class=Kernel,
            progress_bar=False,
            start_timeout=300,
        )
        unfinished.replace(out / f"{config.name}.ipynb")
    except papermill.PapermillExecutionError as error:
        cause = error.evalue if error.ename == "BanditError" else f"{error.ename}: {error.evalue}"
    except DeadKernelError:
        cause = "Its kernel died: it was killed, or ran out of memory."
    except Exception as error:  # whatever it is, the other strategies go on
        cause = f"{type(error).__name__}: {error}"
    else:
        return None
    return f"{config.name} failed. {cause} Its notebook: {unfinished}"


def _literal(path: Path) -> str:
    """papermill fills in `{parameter}` in a path."""
    return re.sub(r"[{}]", r"\g<0>\g<0>", str(path.absolute()))
