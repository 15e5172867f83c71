"""The stream that a seed draws from a data set."""

import json
from dataclasses import dataclass

from nlbandit.config import Config, generator
from nlbandit.data.sources import Dataset, load_dataset
from nlbandit.errors import BanditError
from nlbandit.log import sha256

DEFAULT_SAMPLES = 5000


@dataclass(frozen=True, repr=False)
class Stream:
    """The texts of one run, in order, with the labels that only the simulator may read."""

    texts: list[str]
    labels: list[str]
    arms: list[str]
    ids: list[int]
    seed: int
    config: Config  # with `split` and `n_samples` filled in
    source: str
    fingerprint: str  # of the whole data set

    def provenance(self) -> dict[str, str]:
        """Runs with the same `stream` saw the same texts in the same order, and can be paired."""
        order = sha256(json.dumps([self.fingerprint, self.ids]).encode())[:16]
        return {"source": self.source, "fingerprint": self.fingerprint, "stream": order}

    def __len__(self) -> int:
        return len(self.texts)

    def __repr__(self) -> str:
        return f"<Stream of {len(self)} texts and {len(self.arms)} arms, seed {self.seed}>"


def load_stream(config: Config | None = None, seed: int | None = None) -> Stream:
    """Shuffle the split with the seed and take its start. `seed` defaults to the config's."""
    config = config or Config()
    seed = config.seed if seed is None else config.replace(seed=seed).seed
    return draw_stream(load_dataset(config), config, seed)


def draw_stream(dataset: Dataset, config: Config, seed: int) -> Stream:
    split = config.split or ("report" if config.dataset in ("imdb", "banking77") else "all")
    pool = dataset.ids(split)
    n_samples = config.n_samples or max(1, min(DEFAULT_SAMPLES, len(pool)))
    if n_samples > len(pool):
        raise BanditError(
            f"n_samples is {n_samples}, but split '{split}' of {config.dataset} "
            f"has only {len(pool)} texts."
        )
    ids = generator(seed, "stream").permutation(pool)[:n_samples].tolist()
    return Stream(
        texts=[dataset.texts[i] for i in ids],
        labels=[dataset.labels[i] for i in ids],
        arms=list(dataset.arms),
        ids=ids,
        seed=seed,
        config=config.replace(split=split, n_samples=n_samples),
        source=dataset.source,
        fingerprint=dataset.fingerprint,
    )
