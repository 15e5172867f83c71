"""Run one strategy's seeds into its folder, reusing what is finished. `run.ipynb` calls this."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from itertools import count
from pathlib import Path
from typing import Any

from tqdm import tqdm

from nlbandit.config import Config, records, sources
from nlbandit.data import Dataset, Stream, draw_stream, load_dataset
from nlbandit.errors import BanditError
from nlbandit.files import lock
from nlbandit.results import REPORT, WRITING, Run, changes, others, read_run, record_path, remove

# `nlbandit study` names a file here, and draws its bar from the count that the kernel writes.
PROGRESS_FILE = "NLBANDIT_PROGRESS"
# Here it says which data and code it checked, since a kernel may start hours later.
FINGERPRINT = "NLBANDIT_FINGERPRINT"

MEASURES = ("regret", "reward", "trained", "probability", "mean")  # what a report can draw


class Sweep:
    """One strategy's seeds. All use one reading of the data and of the user's own parts."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        first = draw_stream(dataset, config, config.seed)
        self.config = first.config
        self.n_samples = len(first)
        self.dataset = dataset
        self.out = Path(config.out)
        self.seeds = range(config.seed, config.seed + config.n_seeds)
        # A file travels with each job. A module is the worker's own, and its hash is compared.
        code = records.sources(config)
        self.code = {where: code[where] for where in code if where.endswith(".py")}
        self.record: dict[str, Any] = {
            "parameters": self.config.model_dump(mode="json"),
            "data": {"fingerprint": dataset.fingerprint},
            "parts": records.identify(config),
        }
        hashes = [part["sha256"] for part in self.record["parts"].values()]
        self.fingerprint = " ".join([dataset.fingerprint, *map(str, hashes)])
        self.superseded()  # refuse another experiment's folder before any work

    def stream(self, seed: int) -> Stream:
        return draw_stream(self.dataset, self.config, seed)

    def finished(self, seed: int) -> Run | None:
        run = read_run(record_path(self.out, self.config.name, seed))
        return run if run and not changes(run.info, self.record) else None

    def missing(self) -> list[int]:
        return [seed for seed in self.seeds if not self.finished(seed)]

    def store(self, run: Run) -> None:
        """Save a run. Superseded ones go only now that there is something to replace them."""
        with lock(self.out / WRITING):
            old = self.superseded()
            if old:
                # First what was drawn from them, which would otherwise pass for the new results.
                for pattern in (*REPORT, *_figures(), "summary.tex", f"{run.name}.ipynb"):
                    for path in self.out.glob(pattern):
                        path.unlink(missing_ok=True)
                for path in old:
                    remove(path)
        run.save(self.out)

    def superseded(self) -> list[Path]:
        """Another experiment's records under this name, which are refused unless `overwrite`."""
        found = others(self.out, self.config.name, self.record)
        if found and not self.config.overwrite:
            raise BanditError(
                f"{self.out / self.config.name} holds runs of another experiment "
                f"({min(found.values())}). Choose another out or name, or set overwrite."
            )
        return list(found)


def run_seeds(config: Config, bar: bool = False) -> list[Run]:
    """The config's runs, each read from `config.out` or else simulated and saved there."""
    sweep = Sweep(config, load_dataset(config))
    if os.environ.get(FINGERPRINT, sweep.fingerprint) != sweep.fingerprint:
        what = f"The data in {config.dataset}{' or your code' if sweep.record['parts'] else ''}"
        raise BanditError(f"{what} has changed since the command began.")
    runs = {seed: sweep.finished(seed) for seed in sweep.seeds}
    missing = [seed for seed in runs if not runs[seed]]
    if missing:
        play = player(sweep.config, sweep.dataset.pool(sweep.config.split), sweep.code)
        total = len(missing) * sweep.n_samples
        played = count(1)
        with tqdm(total=total, unit=" texts", mininterval=1, smoothing=0, disable=not bar) as shown:
            for seed in missing:
                run = play(sweep.stream(seed), lambda _: _report(next(played), shown))
                sweep.store(run)
                runs[seed] = run
    return [run for run in runs.values() if run]


def player(
    config: Config, pool: Sequence[str] = (), code: Mapping[str, bytes] | None = None
) -> Callable[..., Run]:
    """A function that plays a stream to a new agent. Frozen agents share one encoder.

    `pool` holds the texts that `cache_embeddings` embeds ahead, and `code` the files of own parts.
    """
    # Imported here so that a check of the folder, or a reuse of it, does not wait for torch.
    from nlbandit.config import parts
    from nlbandit.encoder import CachedEncoder
    from nlbandit.live.agent import NeuralLinear
    from nlbandit.study.simulation import simulate

    frozen = None if config.trains else parts.build("encoder", config)
    cached = CachedEncoder(frozen, pool) if frozen and config.cache_embeddings else None

    context = copy_context()  # its own, since a Dask worker's threads run other jobs
    context.run(sources.CARRIED.set, code or {})

    def play(stream: Stream, progress: Callable[[int], None] | None = None) -> Run:
        agent = NeuralLinear(stream.arms, config, stream.seed, encoder=cached or frozen)
        run = simulate(agent, stream, progress)
        if cached:
            cached.charge(run.info, len(stream))
        return run

    return lambda *call, **named: context.run(play, *call, **named)


def _figures() -> list[str]:
    """Patterns for every figure that `nlbandit report` may have drawn."""
    names = ["loss"]
    for measure in MEASURES:
        names += [f"average_{measure}", f"cumulative_{measure}", f"{measure}_by_*"]
    return [f"{name}.{format}" for name in names for format in ("png", "pdf", "svg")]


def _report(played: int, bar: tqdm) -> None:
    bar.update()
    path = os.environ.get(PROGRESS_FILE)
    if path and played % 20 == 0:
        with suppress(OSError):  # a bar is not worth a run
            Path(path).write_text(str(played))
