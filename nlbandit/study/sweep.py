"""One strategy's seeds in its result folder: which are finished, and saving the others."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from nlbandit.config import Config
from nlbandit.data import Dataset, Stream, draw_stream, load_dataset
from nlbandit.encoder.identity import digest
from nlbandit.errors import BanditError, warn
from nlbandit.parts import building, own_code
from nlbandit.parts.assembly import as_given
from nlbandit.parts.records import identify
from nlbandit.results.runs import Run, changes, read_run, record_path, superseded
from nlbandit.study.code import code_of_run
from nlbandit.support.files import sha256

# Here `nlbandit study` says which files it checked, since a kernel may start hours later.
FINGERPRINT = "NLBANDIT_FINGERPRINT"
PROGRESS_EVERY = 1000  # texts


class Sweep:
    """One strategy's seeds. All use one reading of the data and of the user's own parts."""

    def __init__(
        self, config: Config, dataset: Dataset | None = None, own: Mapping[str, Any] | None = None
    ) -> None:
        """`own` holds parts like those that each seed's bandit will be given."""
        self.dataset = dataset or load_dataset(config)
        first = draw_stream(self.dataset, config, config.seed)
        self.config = first.config
        self.out = Path(config.out)
        self.seeds = range(config.seed, config.seed + config.n_seeds)
        self.code = own_code.read_files(config)  # the files of the config's own parts
        records = identify(config, as_given(own or {}, config, config.seed)) | first.parts
        version = code_of_run(config, records)
        contents = {
            "data": {"fingerprint": self.dataset.fingerprint},
            "encoder": None if own and "encoder" in own else digest(config),
            "code": version,
            "parts": records,
        }
        self.fingerprint = sha256(repr(contents))[:16]
        if self.fingerprint not in os.environ.get(FINGERPRINT, self.fingerprint):
            raise BanditError(
                "The data, the encoder or the code has changed since the command began."
            )
        self.record: dict[str, Any] = contents | {"parameters": self.config.model_dump(mode="json")}

        # Runs of another version may be reused as they are, as long as no seed joins them.
        stored = [run for run in map(self._stored, self.seeds) if run]
        if len(stored) == config.n_seeds and not config.overwrite:
            self.record["code"] = stored[0].info.get("code")
        self.superseded()  # refuse another experiment's folder before any work
        if self.record["code"] != version:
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

    def to_do(self) -> Iterator[int]:
        """The missing seeds. While they run, own parts' files count as they were at the start."""
        with own_code.carrying(self.code):
            yield from self.missing()

    @cached_property
    def shared_parts(self) -> dict[str, Any]:
        """A frozen encoder serves all seeds."""
        if self.config.trains or self.record["parts"].keys() & {"encoder", "schedule"}:
            return {}
        encoder = building.build("encoder", self.config)
        if self.config.cache_embeddings:
            from nlbandit.encoder.cache import CachedEncoder

            encoder = CachedEncoder(encoder, self.dataset.pool(self.config.split))
        return {"encoder": encoder}

    def save(self, run: Run) -> None:
        if self.config.cache_embeddings and self.shared_parts:
            self.shared_parts["encoder"].charge(run.info, len(run.steps))
        self.check(run).save(self.out, self.config.overwrite)

    def runs(self) -> list[Run]:
        return list(filter(None, map(self.finished, self.seeds)))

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


def print_progress(stream: Stream, step: int) -> None:
    if step % PROGRESS_EVERY == 0 or step == len(stream):
        print(f"{stream.config.name}, seed {stream.seed}: {step:,} of {len(stream):,} texts")
