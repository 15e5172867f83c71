"""Run one strategy's seeds into its folder, reusing what is finished. `run.ipynb` calls this."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any

from nlbandit.config import Config, own_parts, parts
from nlbandit.data import Dataset, Stream, draw_stream, load_dataset
from nlbandit.encoder.identity import digest
from nlbandit.errors import BanditError, warn
from nlbandit.files import sha256
from nlbandit.results.runs import Run, changes, read_run, record_path, superseded
from nlbandit.study.code import CODE

# Here `nlbandit study` says which files it checked, since a kernel may start hours later.
FINGERPRINT = "NLBANDIT_FINGERPRINT"
PROGRESS_EVERY = 1000  # texts


class Sweep:
    """One strategy's seeds. All use one reading of the data and of the user's own parts."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.config = draw_stream(dataset, config, config.seed).config
        self.dataset = dataset
        self.out = Path(config.out)
        self.seeds = range(config.seed, config.seed + config.n_seeds)
        # A file travels with each job. A module is the worker's own, and its hash is compared.
        code = parts.sources(config)
        self.code = {where: code[where] for where in code if where.endswith(".py")}
        contents = {
            "data": {"fingerprint": dataset.fingerprint},
            "encoder": digest(config),
            "code": CODE,
            "parts": parts.identify(config),
        }
        self.fingerprint = sha256(repr(contents).encode())
        self.record: dict[str, Any] = contents | {"parameters": self.config.model_dump(mode="json")}

        # Runs of another version may be reused as they are, as long as no seed joins them.
        stored = [run for run in map(self._stored, self.seeds) if run]
        if len(stored) == config.n_seeds and not config.overwrite:
            self.record["code"] = stored[0].info.get("code")
        self.superseded()  # refuse another experiment's folder before any work
        if self.record["code"] != CODE:
            warn(
                f"The runs of {config.name} were made by another version of nlbandit, and are "
                "reused. To run them again, add --overwrite or set overwrite to true."
            )

    def stream(self, seed: int) -> Stream:
        return draw_stream(self.dataset, self.config, seed)

    def finished(self, seed: int) -> Run | None:
        run = self._stored(seed)
        return run if run and not changes(run.info, self.record) else None

    def missing(self) -> list[int]:
        return [seed for seed in self.seeds if not self.finished(seed)]

    def check(self, run: Run) -> Run:
        """Refuse a run that a worker's other files, or an edit meanwhile, made another one."""
        difference = changes(self.record, run.info)
        if difference:
            raise BanditError(
                f"The run differs from the experiment that was asked for: {difference}."
            )
        return run

    def superseded(self) -> list[Path]:
        return superseded(self.out, self.config.name, self.record, self.config.overwrite)

    def _stored(self, seed: int) -> Run | None:
        return read_run(record_path(self.out, self.config.name, seed))


def run_seeds(config: Config) -> list[Run]:
    """The config's runs, each read from `config.out` or else simulated and saved there."""
    sweep = Sweep(config, load_dataset(config))
    if os.environ.get(FINGERPRINT, sweep.fingerprint) != sweep.fingerprint:
        raise BanditError("The data, the encoder or the code has changed since the command began.")
    play = None  # made only for a missing seed, since it loads torch and the encoder
    runs = []
    for seed in sweep.seeds:
        run = sweep.finished(seed)
        if not run:
            play = play or player(sweep.config, sweep.dataset.pool(sweep.config.split), sweep.code)
            stream = sweep.stream(seed)
            run = sweep.check(play(stream, partial(_print_progress, stream)))
            run.save(sweep.out, config.overwrite)
        runs.append(run)
    return runs


def player(config: Config, pool: Sequence[str], code: Mapping[str, bytes]) -> Callable[..., Run]:
    """A function that plays a stream to a new agent. Frozen agents share one encoder.

    `pool` holds the texts that `cache_embeddings` embeds ahead, and `code` the files of own parts.
    """
    # Imported here so that a check of the folder, or a reuse of it, does not wait for torch.
    from nlbandit.encoder import CachedEncoder
    from nlbandit.live.agent import NeuralLinear
    from nlbandit.study.simulation import simulate

    frozen = None if config.trains else parts.build("encoder", config)
    cached = CachedEncoder(frozen, pool) if frozen and config.cache_embeddings else None

    def play(stream: Stream, progress: Callable[[int], None] | None = None) -> Run:
        own_parts.CARRIED.set(code)
        agent = NeuralLinear(stream.arms, config, stream.seed, encoder=cached or frozen)
        run = simulate(agent, stream, progress)
        if cached:
            cached.charge(run.info, len(stream))
        return run

    # In a context of its own, since a Dask worker's threads run other jobs.
    return partial(copy_context().run, play)  # type: ignore[call-arg]


def _print_progress(stream: Stream, step: int) -> None:
    if step % PROGRESS_EVERY == 0 or step == len(stream):
        print(f"{stream.config.name}, seed {stream.seed}: {step:,} of {len(stream):,} texts")
