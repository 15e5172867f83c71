"""The log: the decisions that an agent made, and the samples that its head is a fit to."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nlbandit.checks import Id, as_ids, same_length
from nlbandit.errors import BanditError
from nlbandit.live.transactions import Journal

Array = NDArray[Any]
COLUMNS = ["id", "text", "allowed", "arm", "probability", "reward", "time", "mean", "right_arm"]


@dataclass(frozen=True, slots=True)
class Decision:
    """`probability` is the chance that the policy had of picking `arm` for this text."""

    id: Id
    text: str
    allowed: tuple[str, ...]
    arm: str
    probability: float
    reward: float | None = None
    time: float | None = field(default=None, compare=False)  # seconds since 1970, UTC
    mean: float | None = None  # the chosen arm's expected reward
    ranking: tuple[str, ...] = ()  # the allowed arms, highest expected reward first
    right_arm: str | None = None


class Entry(NamedTuple):
    decision: Decision
    pending: bool = False
    embedding: Array | None = None  # held while pending, until the encoder trains
    samples: tuple[int, ...] = ()  # what it has taught: its own reward, then a correction


class Sample(NamedTuple):
    """A text and one arm's reward for it, or more arms' where a label or an assumption tells."""

    text: str
    rewards: dict[str, float]
    embedding: Array


@dataclass
class Phase:
    """What one training phase did, and how its network then fared on samples it had not seen."""

    after: int
    losses: list[float]
    window_loss: float
    drift: float  # mean distance that an embedding moved, as a share of its length
    next_loss: float | None = None
    n_next: int = 0


def compact(embedding: Array) -> Array:
    """A copy, in half the space if that loses nothing."""
    with np.errstate(over="ignore"):
        single = embedding.astype(np.float32)
    return single if (single == embedding).all() else embedding.copy()


def as_array(tensor: Any) -> Array:
    """NumPy has no bfloat16."""
    half = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if half else tensor).cpu().numpy()


class Log(Journal):
    """All that an agent is, beyond its code. `docs/formats.md` describes each table."""

    def __init__(self) -> None:
        super().__init__()
        self.state: dict[str, Any] = dict.fromkeys(["decided", "sampled", "last_phase", "tuned"], 0)
        self.state |= {"arms": {}, "removed": [], "retired": [], "tunings": []}
        self.entries: dict[int, Entry] = {}
        self.samples: dict[int, Sample] = {}
        self.phases: dict[int, Phase] = {}
        self.arrays: dict[str, Array] = {}
        self.numbers: dict[Id, int] = {}  # each id's key in `entries`

    def set(self, **values: Any) -> None:
        for key, value in values.items():
            self.put("state", key, value)

    def under(self, prefix: str) -> dict[str, Array]:
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}

    def find(self, id: Id) -> Entry:
        if id not in self.numbers:
            raise BanditError(f"Unknown decision id {id!r}.")
        return self.entries[self.numbers[id]]

    def embedding(self, id: Id) -> Array | None:
        entry = self.find(id)
        return self.samples[entry.samples[0]].embedding if entry.samples else entry.embedding

    def commit(self) -> None:
        super().commit()
        # The flag is stored with the deletions, so that reopening finishes what a kill cut short.
        if self.state.get("scrub"):
            if self.disk:
                self.disk.scrub()
            self.set(scrub=False)
            super().commit()

    def enter(self, entry: Entry) -> None:
        if entry.decision.id not in self.numbers:
            self.set(decided=self.state["decided"] + 1)
            self.put("numbers", entry.decision.id, self.state["decided"])
        self.put("entries", self.numbers[entry.decision.id], entry)

    def append(self, sample: Sample) -> int:
        number: int = self.state["sampled"] + 1
        self.set(sampled=number)
        self.put("samples", number, sample)
        return number

    def ids_for(self, given: Any, texts: Sequence[str], allowed: Iterable[str]) -> list[Id]:
        """Fresh numbers, or the caller's ids. A used one must come with the same request."""
        ids: list[Id] = [] if given is None else as_ids(given)
        number = self.state["decided"]
        while given is None and len(ids) < len(texts):
            number += 1
            ids += [] if number in self.numbers or number in self.state["retired"] else [number]
        same_length(texts=texts, ids=ids)
        seen: set[Id] = set()
        for id, text in zip(ids, texts, strict=True):
            earlier = self.find(id).decision if id in self.numbers else None
            if id in seen or (earlier and earlier.text != text):
                raise BanditError(f"The id {id!r} is taken by another decision.")
            if earlier and {*earlier.allowed} != {*allowed}:
                raise BanditError(f"The id {id!r} is taken by a decision with other allowed arms.")
            seen.add(id)
        return ids

    def news(self, ids: Sequence[Id], rewards: Sequence[float]) -> list[Decision]:
        """The decisions that these rewards settle, without the repeats. Changes nothing."""
        same_length(ids=ids, rewards=rewards)
        settled: dict[Id, Decision] = {}
        for id, reward in zip(ids, rewards, strict=True):
            decision = settled.get(id) or self.find(id).decision
            if decision.reward is None and not self.find(id).pending:
                raise BanditError(f"Decision {id!r} has expired, and takes no reward.")
            if decision.reward is None:
                settled[id] = replace(decision, reward=reward)
            elif decision.reward != reward and decision.right_arm is None:
                raise BanditError(
                    f"Conflicting rewards for decision {id!r}: {decision.reward}, then {reward}."
                )
        return list(settled.values())

    def forget(self, ids: Collection[Id], texts: Collection[str]) -> list[str]:
        """Drop these decisions, and all that has one of these texts. Returns the texts dropped."""
        entries = [self.find(id) for id in ids]
        entries += [entry for entry in self.entries.values() if entry.decision.text in texts]
        gone = {number for entry in entries for number in entry.samples}
        gone |= {number for number, sample in self.samples.items() if sample.text in texts}
        dropped = {*(e.decision.text for e in entries), *(self.samples[n].text for n in gone)}
        if unknown := {*texts} - dropped:
            raise BanditError(f"The agent holds no such text: {unknown.pop()!r:.60}.")
        ids = {entry.decision.id for entry in entries}
        for id in ids:
            self.drop("entries", self.numbers[id])
            self.drop("numbers", id)
        self.drop_samples(gone)
        # The count has yet to reach these, and a late reward must not find another text there.
        used = [*self.state["retired"], *(id for id in ids if isinstance(id, int))]
        self.set(retired=[id for id in used if id > self.state["decided"]], scrub=True)
        return list(dropped)

    def drop_samples(self, numbers: Collection[int]) -> None:
        trained_on = {*list(self.samples)[: self.state["last_phase"]]}
        self.set(last_phase=len(trained_on.difference(numbers)))
        for number in numbers:
            self.drop("samples", number)

    def rename(self, old: str, new: str) -> None:
        def name(arm: Any) -> Any:
            return new if arm == old else arm

        def names(arms: Iterable[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(map(name, arms)))

        self.set(removed=list(names(self.state["removed"])))
        offers = cache(names)  # decisions go on sharing equal tuples
        for entry in list(self.entries.values()):
            if old in (*(d := entry.decision).allowed, d.right_arm):
                d = replace(d, allowed=offers(d.allowed), ranking=names(d.ranking))
                d = replace(d, arm=name(d.arm), right_arm=name(d.right_arm))
                self.enter(entry._replace(decision=d))
        for number, sample in list(self.samples.items()):
            if old in sample.rewards:
                # Where both were judged, the merged arm is right if either was.
                rising = sorted(sample.rewards.items(), key=lambda item: item[1])
                rewards = {name(arm): reward for arm, reward in rising}
                self.put("samples", number, sample._replace(rewards=rewards))

    def table(self) -> pd.DataFrame:
        rows = [[getattr(e.decision, key) for key in COLUMNS] for e in self.entries.values()]
        table = pd.DataFrame(rows, columns=COLUMNS)
        table = table.astype(dict.fromkeys(["probability", "reward", "time", "mean"], float))
        table["right_arm"] = table.right_arm.astype("str")
        table["allowed"] = table.allowed.map(list)
        table["time"] = pd.to_datetime(table.time, unit="s", utc=True).dt.as_unit("us")
        return table
