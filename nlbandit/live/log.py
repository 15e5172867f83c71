"""The log: the decisions that an agent made, and the samples that its head is a fit to."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nlbandit.bandit import Sample
from nlbandit.checks import Id, same_length
from nlbandit.errors import BanditError, warn
from nlbandit.live.transactions import Tables
from nlbandit.trainer import Phase

Array = NDArray[Any]
COLUMNS = ["id", "text", "allowed", "arm", "probability", "reward", "time", "mean", "right_arm"]
COLUMNS += ["confidence", "sure", "cost"]
SMALL_ID = 1000  # an integer id below this is taken for a mere count, and no secret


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
    ranking: tuple[str, ...] = ()  # the allowed arms, highest expected reward less cost first
    right_arm: str | None = None
    lead: float | None = None  # of `mean` over the best other allowed arm's
    confidence: float | None = None  # what decisions with such a mean and lead have earned
    sure: bool | None = None  # None if no precision was asked for
    cost: float = 0.0  # the chosen arm's


class Entry(NamedTuple):
    decision: Decision
    pending: bool = False
    embedding: Array | None = None  # held while pending, until the encoder trains
    samples: tuple[int, ...] = ()  # what it has taught: its own reward, then a correction
    sampled: int | None = None  # the number of the latest sample when it was decided


def compact(embedding: Array) -> Array:
    """A copy, in half the space if that loses nothing."""
    with np.errstate(over="ignore"):
        single = embedding.astype(np.float32)
    return single if (single == embedding).all() else embedding.copy()


def as_array(tensor: Any) -> Array:
    """NumPy has no bfloat16."""
    half = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if half else tensor).cpu().numpy()


class Log(Tables):
    """All that an agent is, beyond its code. `docs/formats.md` describes each table."""

    def __init__(self) -> None:
        super().__init__()
        self.state: dict[str, Any] = {
            "decided": 0,  # decisions so far, with the forgotten ones
            "sampled": 0,  # likewise samples
            "last_phase": 0,
            "tuned": 0,  # how many rewards the head's settings rest on
            "tunings": [],
            "arms": {},
            "removed": [],
            "retired": [],  # small forgotten ids, which are not to be handed out
        }
        self.entries: dict[int, Entry] = {}
        self.samples: dict[int, Sample] = {}
        self.phases: dict[int, Phase] = {}
        self.arrays: dict[str, Array] = {}
        self.numbers: dict[Id, int] = {}  # each id's key in `entries`

    def set(self, **values: Any) -> None:
        """Change the state. None deletes a key."""
        for key, value in values.items():
            self.put("state", key, value)

    def arrays_under(self, prefix: str) -> dict[str, Array]:
        found = [key for key in self.arrays if key.startswith(prefix)]
        return {key.removeprefix(prefix): self.arrays[key] for key in found}

    def replace_arrays(self, prefix: str, arrays: dict[str, Array]) -> None:
        for key in self.arrays_under(prefix).keys() - arrays.keys():
            self.drop("arrays", prefix + key)
        for key, array in arrays.items():
            if self.arrays.get(prefix + key) is not array:
                self.put("arrays", prefix + key, array)

    def find(self, id: Id) -> Entry:
        if id not in self.numbers:
            raise BanditError(f"Unknown decision id {id!r}.")
        return self.entries[self.numbers[id]]

    def embedding(self, id: Id) -> Array | None:
        entry = self.find(id)
        return self.samples[entry.samples[0]].embedding if entry.samples else entry.embedding

    def put_entry(self, entry: Entry) -> None:
        if entry.decision.id not in self.numbers:
            self.set(decided=self.state["decided"] + 1)
            self.put("numbers", entry.decision.id, self.state["decided"])
        self.put("entries", self.numbers[entry.decision.id], entry)

    def add_sample(self, sample: Sample) -> int:
        number: int = self.state["sampled"] + 1
        self.set(sampled=number)
        self.put("samples", number, sample)
        return number

    def drop_samples(self, numbers: Collection[int]) -> None:
        trained_on = set(islice(self.samples, self.state["last_phase"]))
        self.set(last_phase=len(trained_on.difference(numbers)))
        for number in numbers:
            self.drop("samples", number)

    def fresh_ids(self, count: int) -> list[Id]:
        """Numbers that no decision has, or had before it was forgotten."""
        ids: list[Id] = []
        number = max(self.state["decided"], self.state.get("skipped_to", 0))
        while len(ids) < count:
            number += 1
            if len(str(number)) in self.state.get("retired_lengths", []):
                number = 10 ** len(str(number)) - 1
            elif number not in self.numbers and number not in self.state["retired"]:
                ids.append(number)
        if number > self.state["decided"] + count:  # so that the next search starts here
            self.set(skipped_to=number)
        return ids

    def retire(self, ids: Iterable[Id]) -> None:
        """Never hand out these ids, or a late reward for one would find another text there.

        A large id may be a secret, such as a phone number. So only its length is kept, and no
        number of that length is handed out.
        """
        counted_to = max(self.state["decided"], self.state.get("skipped_to", 0))
        numbers = [id for id in [*self.state["retired"], *ids] if isinstance(id, int)]
        ahead = [number for number in numbers if number > counted_to]
        lengths = {len(str(number)) for number in ahead if number >= SMALL_ID}
        self.set(retired=[number for number in ahead if number < SMALL_ID])
        self.set(retired_lengths=sorted(lengths.union(self.state.get("retired_lengths", []))))

    def newly_rewarded(
        self, ids: Sequence[Id], rewards: Sequence[float], revise: bool = False
    ) -> list[Decision]:
        """The decisions with these rewards filled in, less those that had them. Changes nothing."""
        same_length(ids=ids, rewards=rewards)
        rewarded: dict[Id, Decision] = {}
        for id, reward in zip(ids, rewards, strict=True):
            decision = rewarded.get(id) or self.find(id).decision
            if decision.reward is None and not self.find(id).pending:
                raise BanditError(f"Decision {id!r} has expired, and takes no reward.")
            if decision.reward is None:
                rewarded[id] = replace(decision, reward=reward)
            elif decision.reward != reward and revise:  # which also withdraws a correction
                rewarded[id] = replace(decision, reward=reward, right_arm=None)
            elif decision.reward != reward and decision.right_arm is None:
                raise BanditError(
                    f"Conflicting rewards for decision {id!r}: {decision.reward}, then {reward}. "
                    "To replace the first, pass revise=True."
                )
        return list(rewarded.values())

    def forget(self, ids: Collection[Id], texts: Collection[str]) -> list[str]:
        """Drop these decisions, and all that has one of these texts. Returns the texts dropped."""
        entries = [self.find(id) for id in ids]
        entries += [entry for entry in self.entries.values() if entry.decision.text in texts]
        samples = {number for entry in entries for number in entry.samples}
        samples |= {number for number, sample in self.samples.items() if sample.text in texts}
        dropped = {entry.decision.text for entry in entries}
        dropped |= {self.samples[number].text for number in samples}
        for text in texts:
            if text not in dropped:
                raise BanditError(f"The agent holds no such text: {text!r:.60}.")
        if not dropped:
            return []

        if self.disk:  # a trial, so that a disk too full for it stops the call before any change
            self.disk.scrub()
        gone = {entry.decision.id for entry in entries}
        for id in gone:
            self.drop("entries", self.numbers[id])
            self.drop("numbers", id)
        if samples:
            self._drop_figures_from(samples)
            self.drop_samples(samples)
        self.retire(gone)
        # The flag is stored with the deletions, so that reopening finishes what a kill cut short.
        self.set(scrub=True)
        return list(dropped)

    def commit(self) -> None:
        must_scrub = self.state.get("scrub") and ("state", "scrub") in self._unsaved
        super().commit()
        if must_scrub:
            self._scrub()

    def mark_added(self, arm: str) -> None:
        """Note after how many decisions an arm came, so that those can still be sent again."""
        self.set(added=self.state.get("added", {}) | {arm: self.state["decided"]})

    def rename(self, old: str, new: str) -> None:
        def name(arm: Any) -> Any:
            return new if arm == old else arm

        def names(arms: Iterable[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(map(name, arms)))

        self.set(removed=list(names(self.state["removed"])))
        shared_names = cache(names)  # decisions go on sharing equal tuples
        for entry in list(self.entries.values()):
            decision = entry.decision
            if old in decision.allowed or old == decision.right_arm:
                renamed = replace(
                    decision,
                    allowed=shared_names(decision.allowed),
                    ranking=names(decision.ranking),
                    arm=name(decision.arm),
                    right_arm=name(decision.right_arm),
                )
                self.put_entry(entry._replace(decision=renamed))
        for number, sample in list(self.samples.items()):
            if old in sample.rewards:
                # Where both were judged, the merged arm is right if either was.
                rising = sorted(sample.rewards.items(), key=lambda item: item[1])
                rewards = {name(arm): reward for arm, reward in rising}
                self.put("samples", number, sample._replace(rewards=rewards))

    def table(self) -> pd.DataFrame:
        decisions = [entry.decision for entry in self.entries.values()]
        rows = [[getattr(decision, column) for column in COLUMNS] for decision in decisions]
        table = pd.DataFrame(rows, columns=COLUMNS)
        numbers = ["probability", "reward", "time", "mean", "confidence", "cost"]
        table = table.astype(dict.fromkeys(numbers, float) | {"sure": "boolean"})
        table["right_arm"] = table.right_arm.astype("str")
        table["allowed"] = table.allowed.map(list)
        table["time"] = pd.to_datetime(table.time, unit="s", utc=True).dt.as_unit("us")
        return table

    def _drop_figures_from(self, samples: Collection[int]) -> None:
        """A reward can be worked out from a tuning that read it, or from a loss on it."""
        places = [place for place, number in enumerate(self.samples) if number in samples]
        self.set(tunings=[each for each in self.state["tunings"] if each["after"] <= places[0]])
        # A phase's `after` still counts samples that have been dropped since.
        n_dropped = self.state["sampled"] - len(self.samples)
        for number, phase in list(self.phases.items()):
            following = self.phases.get(number + 1)
            began_in_time = phase.after <= places[-1] + n_dropped
            if began_in_time and (following is None or following.after > places[0]):
                self.put("phases", number, replace(phase, next_loss=None, n_next=0))

    def _scrub(self) -> None:
        """The deletions are stored by now, so a failure here cannot be an error of the call."""
        try:
            if self.disk:
                self.disk.scrub()
            self.set(scrub=False)
            super().commit()
        except BanditError as error:
            warn(
                f"The agent has forgotten, but traces may remain in its files. {error} "
                "The next `forget` or `open` tries again to erase them."
            )
