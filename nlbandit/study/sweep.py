"""Run one strategy's seeds into its folder, reusing what is finished. `run.ipynb` calls this."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from nlbandit.config import Config
from nlbandit.data import Dataset, Stream, draw_stream, load_dataset
from nlbandit.errors import BanditError
from nlbandit.results import REPORT, Run, read_record, read_run, record_path, records

# `nlbandit study` names a file here, and draws its bar from the count that the kernel writes.
PROGRESS_FILE = "NLBANDIT_PROGRESS"
# Here it says which data it checked, since a kernel may start hours later.
FINGERPRINT = "NLBANDIT_FINGERPRINT"


class Sweep:
    """One strategy's seeds. All draw from one reading of the data, whatever befalls its file."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        first = draw_stream(dataset, config, config.seed)
        self.config, self.n_samples, self.dataset = first.config, len(first), dataset
        self.out, self.seeds = Path(config.out), range(config.seed, config.seed + config.n_seeds)
        self.superseded()  # refuse another experiment's folder before any work

    def stream(self, seed: int) -> Stream:
        return draw_stream(self.dataset, self.config, seed)

    def finished(self, seed: int) -> Run | None:
        run = read_run(record_path(self.out, self.config.name, seed))
        return run if run and not self._changes(run.info) else None

    def missing(self) -> list[int]:
        return [seed for seed in self.seeds if not self.finished(seed)]

    def store(self, run: Run) -> None:
        """Save a run. Superseded ones go only now that there is something to replace them."""
        with FileLock(self.out / f".{run.name}.lock"):
            if old := self.superseded():
                # First what was drawn from them, which would otherwise pass for the new results.
                drawn = [self.out / name for name in (*REPORT, f"{run.name}.ipynb")]
                for path in [*drawn, *old, *(path.with_suffix(".csv") for path in old)]:
                    path.unlink(missing_ok=True)
            run.save(self.out)

    def superseded(self) -> list[Path]:
        """Another experiment's records under this name, which are refused unless `overwrite`."""
        found = []
        for path in records(self.out, self.config.name):
            if (info := read_record(path)) and (changes := self._changes(info)):
                if not self.config.overwrite:
                    raise BanditError(
                        f"{path.parent} holds runs of another experiment ({'; '.join(changes)}). "
                        "Choose another out or name, or set overwrite."
                    )
                found.append(path)
        return found

    def _changes(self, info: dict[str, Any]) -> list[str]:
        changes = self.config.differences(info["parameters"])
        if not changes and info["data"]["fingerprint"] != self.dataset.fingerprint:
            return [f"the data in {self.config.dataset} has changed"]
        return changes


def run_seeds(config: Config) -> list[Run]:
    """The config's runs, each read from `config.out` or else simulated and saved there."""
    dataset = load_dataset(config)
    if os.environ.get(FINGERPRINT, dataset.fingerprint) != dataset.fingerprint:
        raise BanditError(f"The data in {config.dataset} has changed since the command began.")
    sweep = Sweep(config, dataset)
    runs, play, played = [], None, 0
    for seed in sweep.seeds:
        run = sweep.finished(seed)
        if run is None:
            play = play or player(sweep.config, sweep.dataset.pool(sweep.config.split))
            run = play(sweep.stream(seed), partial(_report, played))
            sweep.store(run)
            played += sweep.n_samples
        runs.append(run)
    return runs


def player(config: Config, pool: Sequence[str] = ()) -> Callable[..., Run]:
    """A function that plays a stream to a new agent. Frozen agents share one encoder.

    `pool` holds the texts that `cache_embeddings` embeds ahead.
    """
    # Imported here so that a check of the folder, or a reuse of it, does not wait for torch.
    from nlbandit.agent import NeuralLinear
    from nlbandit.encoder import CachedEncoder, TransformerEncoder
    from nlbandit.study.simulation import simulate

    frozen = None if config.trains else TransformerEncoder(config)
    cached = CachedEncoder(frozen, pool) if frozen and config.cache_embeddings else None

    def play(stream: Stream, progress: Callable[[int], None] | None = None) -> Run:
        agent = NeuralLinear(stream.arms, config, stream.seed, encoder=cached or frozen)
        run = simulate(agent, stream, progress)
        if cached:
            for key in ("seconds", "cpu_seconds"):
                run.info[key] = round(run.info[key] + len(stream) * getattr(cached, key), 3)
        return run

    return play


def _report(before: int, step: int) -> None:
    if step % 20 == 0 and (path := os.environ.get(PROGRESS_FILE)):
        with suppress(OSError):  # a bar is not worth a run
            Path(path).write_text(str(before + step))
