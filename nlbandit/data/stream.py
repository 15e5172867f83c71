"""The stream that a seed draws from a data set."""

import json
from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nlbandit.config import Config, generator
from nlbandit.config.paramfiles import own_part
from nlbandit.data.dataset import Dataset
from nlbandit.data.sources import load_dataset
from nlbandit.errors import BanditError
from nlbandit.parts import own_code, records
from nlbandit.protocols import Floats, Rewards
from nlbandit.support.files import sha256
from nlbandit.support.inputs import is_graded

DEFAULT_SAMPLES = 5000
# What each of a text's three random draws decides.
CLICKED, CORRECTED, WHICH_RIGHT_ARM = range(3)


@dataclass(frozen=True, repr=False)
class Stream:
    """The texts of one run, in order, with the rewards that only the simulator may read."""

    texts: list[str]
    labels: list[str]
    arms: list[str]
    ids: list[int]
    seed: int
    config: Config  # with `split` and `n_samples` filled in
    source: str
    fingerprint: str  # of the whole data set
    table: list[Rewards] | None = None  # as in `Dataset`
    labelled: tuple[tuple[str, str], ...] = ()  # texts that are given with their answers first
    parts: dict[str, Any] = field(default_factory=dict)  # the record of the user's own `change`
    as_drawn: str = ""  # its `content` when it was drawn, by which a later edit shows

    def __post_init__(self) -> None:
        if len({len(self), *map(len, [self.labels, self.ids, self.table or self.labels])}) > 1:
            raise BanditError("A stream needs as many labels, ids and rows of rewards as texts.")
        for rewards, label in zip(self.table or (), self.labels, strict=False):
            if rewards.get(label) != max(rewards.values()):
                raise BanditError("With a table of rewards, each label must be its row's best arm.")
        if (self.noisy or self.config.corrections) and self.graded:
            raise BanditError(
                "click_if_right, click_if_wrong and corrections need right and wrong arms, but "
                f"{self.source} has rewards other than 0 and 1. Leave those keys unset."
            )

    @cached_property
    def rewards(self) -> list[Rewards]:
        """What each arm earns on each text, before any click noise."""
        return self.table or [{label: 1} for label in self.labels]

    @cached_property
    def graded(self) -> bool:
        return is_graded(self.table or [])

    @property
    def noisy(self) -> bool:
        return self.config.click_if_right != 1 or self.config.click_if_wrong != 0

    def reward(self, row: int, arm: str) -> float:
        """What an agent is given for choosing `arm` on `texts[row]`."""
        earned = self.rewards[row].get(arm, 0)
        if not self.noisy:
            return earned
        chance = self.config.click_if_right if earned else self.config.click_if_wrong
        return int(self._draws[row, CLICKED] < chance)

    def regret(self, row: int, arm: str) -> float:
        return max(self.rewards[row].values()) - self.rewards[row].get(arm, 0)

    def correction(self, row: int, arm: str, among: Container[str]) -> str | None:
        """The right arm, if the agent is told it after choosing `arm`. Of several, any one."""
        chance = self.config.corrections
        rewards = self.rewards[row]
        was_right = bool(rewards.get(arm))
        if was_right or not chance or self._draws[row, CORRECTED] >= chance:
            return None
        right_arms = sorted(name for name in rewards if rewards[name] and name in among)
        if not right_arms:
            return None
        index = int(self._draws[row, WHICH_RIGHT_ARM] * len(right_arms))
        return right_arms[index]

    @cached_property
    def _draws(self) -> Floats:
        """Three draws per text, which depend on neither the choices nor the stream's length."""
        by_sample_id = generator(self.seed, "noise").random((max(self.ids) + 1, 3))
        return by_sample_id[self.ids]

    def content(self) -> str:
        return sha256(json.dumps([self.texts, self.rewards, self.arms], default=float))

    def provenance(self) -> dict[str, Any]:
        """Runs with the same `stream` met the same texts and rewards, and can be paired."""
        content = self.content()
        is_edited = content != self.as_drawn
        # The data set's hash and the ids say it all, unless the stream departs from the data set.
        departure = [content] if is_edited or self.config.change_at else []
        stream = sha256(json.dumps([self.fingerprint, self.ids, *departure]))[:16]
        return {
            "source": self.source,
            "fingerprint": self.fingerprint,
            "stream": stream,
            "edited": is_edited,
        }

    def __len__(self) -> int:
        return len(self.texts)

    def __repr__(self) -> str:
        return f"<Stream of {len(self)} texts and {len(self.arms)} arms, seed {self.seed}>"


def load_stream(config: Config | None = None, seed: int | None = None) -> Stream:
    """Shuffle the split with the seed and take its start. `seed` defaults to the config's."""
    config = config or Config()
    # Going through a config checks the seed that was passed.
    seed = config.seed if seed is None else config.replace(seed=seed).seed
    return draw_stream(load_dataset(config), config, seed)


def draw_stream(dataset: Dataset, config: Config, seed: int) -> Stream:
    # The named sets hold back the texts on which the presets were tuned.
    default_split = "report" if config.dataset in ("imdb", "banking77") else "all"
    split = config.split or default_split
    pool = dataset.ids(split)
    n_labelled = config.n_labelled
    n_samples = config.n_samples or max(1, min(DEFAULT_SAMPLES, len(pool) - n_labelled))
    if n_samples + n_labelled > len(pool):
        further = f" and n_labelled is {n_labelled}" if n_labelled else ""
        raise BanditError(
            f"n_samples is {n_samples}{further}, but split '{split}' of {config.dataset} "
            f"has only {len(pool)} texts. Ask for fewer, or leave n_samples unset."
        )
    if (config.change_at or 0) >= n_samples or config.feedback_batch > n_samples:
        raise BanditError(
            f"The stream has {n_samples} texts. change_at must be below that, and feedback_batch "
            "at most that."
        )
    labelled = pool[:n_labelled]  # in a file's own order, what is known comes first
    order = pool[n_labelled:]
    if config.shuffle:
        order = generator(seed, "stream").permutation(pool)
        labelled = order[::-1][:n_labelled]  # so that the texts do not depend on `n_labelled`
    ids = order[:n_samples].tolist()
    stream = Stream(
        texts=[dataset.texts[i] for i in ids],
        labels=[dataset.labels[i] for i in ids],
        arms=list(dataset.arms),
        ids=ids,
        seed=seed,
        config=config.replace(split=split, n_samples=n_samples),
        source=dataset.source,
        fingerprint=dataset.fingerprint,
        table=[dataset.table[i] for i in ids] if dataset.table else None,
        labelled=tuple((dataset.texts[i], dataset.labels[i]) for i in labelled),
    )
    if config.change_at:
        stream = _changed(stream, dataset, config)
    return replace(stream, as_drawn=stream.content())


def swap_arms(stream: Stream, dataset: Dataset, at: int, rng: np.random.Generator) -> Stream:
    """The default change. After `at` texts, each arm earns what another did before."""
    circle = rng.permutation(stream.arms).tolist()
    successor = dict(zip(circle, circle[1:] + circle[:1], strict=True))
    labels = stream.labels[:at] + [successor[label] for label in stream.labels[at:]]
    later = [{successor[arm]: row[arm] for arm in row} for row in stream.rewards[at:]]
    return replace(stream, labels=labels, table=stream.table and stream.table[:at] + later)


def _changed(stream: Stream, dataset: Dataset, config: Config) -> Stream:
    own = own_part(str(config.change))
    try:
        change: Any = getattr(own_code.load_module(own[0]), own[1]) if own else swap_arms
        changed = change(stream, dataset, config.change_at, generator(stream.seed, "change"))
    except Exception as error:  # a user's code can raise anything
        raise BanditError(f"The change {config.change} failed: {error!r}") from error
    if not isinstance(changed, Stream):
        raise BanditError(f"The change {config.change} must return a Stream, not {changed!r:.40}.")
    return replace(
        changed, parts={"change": records.record_of("change", None, config)} if own else {}
    )
