"""The agent's books: which decisions it made, and which of them have been paid."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from nlbandit.config import Config
from nlbandit.errors import BanditError

Id = int | str

MAX_TEXT = 2_000_000  # characters
MAX_ARMS = 1_000


@dataclass(frozen=True, slots=True)
class Decision:
    """`probability` is the chance that the policy had of picking `arm` for this text."""

    id: Id
    text: str
    allowed: tuple[str, ...]
    arm: str
    probability: float
    reward: float | None = None


class Ledger:
    def __init__(self, decisions: Iterable[Decision] = (), pending: Iterable[Id] = ()) -> None:
        self.decisions = {decision.id: decision for decision in decisions}
        self.pending = dict.fromkeys(pending)  # a set that keeps its order

    def new_ids(self, given: Any, count: int) -> list[Id]:
        """The caller's ids if they are all unused, or else fresh numbers."""
        if given is None:
            ids: list[Id] = []
            number = len(self.decisions)
            while len(ids) < count:
                number += 1
                ids += [] if number in self.decisions else [number]
            return ids
        ids = as_ids(given)
        same_length(texts=range(count), ids=ids)
        seen: set[Id] = set()
        for id in ids:
            if id in self.decisions or id in seen:
                raise BanditError(f"The id {id!r} is taken by another decision.")
            seen.add(id)
        return ids

    def open(self, decision: Decision) -> None:
        self.decisions[decision.id] = decision
        self.pending[decision.id] = None

    def news(self, ids: Sequence[Id], rewards: Sequence[float]) -> list[Decision]:
        """The decisions that these rewards settle, without the repeats. Changes nothing."""
        same_length(ids=ids, rewards=rewards)
        settled: dict[Id, Decision] = {}
        for id, reward in zip(ids, rewards, strict=True):
            decision = settled.get(id) or self._find(id)
            if decision.reward is None and id not in self.pending:
                raise BanditError(f"Decision {id!r} has expired, and takes no reward.")
            if decision.reward is None:
                settled[id] = replace(decision, reward=reward)
            elif decision.reward != reward:
                raise BanditError(
                    f"Conflicting rewards for decision {id!r}: {decision.reward}, then {reward}."
                )
        return list(settled.values())

    def close(self, decision: Decision) -> None:
        self.decisions[decision.id] = decision
        self.pending.pop(decision.id, None)

    def expire(self, ids: Sequence[Id]) -> None:
        for decision in [self._find(id) for id in ids]:
            self.close(decision)

    def table(self) -> pd.DataFrame:
        rows = [
            (d.id, d.text, list(d.allowed), d.arm, d.probability, d.reward)
            for d in self.decisions.values()
        ]
        columns = ["id", "text", "allowed", "arm", "probability", "reward"]
        return pd.DataFrame(rows, columns=columns).astype({"probability": float, "reward": float})

    def _find(self, id: Id) -> Decision:
        if id not in self.decisions:
            raise BanditError(f"Unknown decision id {id!r}.")
        return self.decisions[id]


def as_list(values: Any) -> list[Any]:
    """One value or many, as a list. A string is one value."""
    return list(values) if np.iterable(values) and not isinstance(values, str | bytes) else [values]


def as_texts(values: Any) -> list[str]:
    texts = as_list(values)
    for text in texts:
        if not isinstance(text, str):
            raise BanditError(f"A text must be a string, not {type(text).__name__}: {text!r:.40}")
        if len(text) > MAX_TEXT:
            raise BanditError(f"A text has {len(text):,} characters. The limit is {MAX_TEXT:,}.")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise BanditError(f"A text is not valid Unicode: {error}.") from None
    return texts


def as_ids(values: Any) -> list[Id]:
    ids = as_list(values)
    for id in ids:
        if isinstance(id, bool) or not isinstance(id, str | numbers.Integral):
            raise BanditError(f"An id must be a string or an integer, not {id!r:.40}.")
    return [str(id) if isinstance(id, str) else int(id) for id in ids]


def as_rewards(values: Any) -> list[float]:
    rewards = as_list(values)
    for reward in rewards:
        if not isinstance(reward, numbers.Real | np.bool_ | Decimal) or not math.isfinite(reward):
            raise BanditError(f"A reward must be a finite number, not {reward!r:.40}.")
    return [float(reward) for reward in rewards]


def as_arms(arms: Iterable[Any] | Mapping[Any, str | None], config: Config) -> dict[str, str]:
    """Each arm's name and description. The config describes those that come without one."""
    given = arms.items() if isinstance(arms, Mapping) else [(arm, None) for arm in as_list(arms)]
    described: dict[str, str] = {}
    for arm, description in given:
        if str(arm) in described:
            raise BanditError(f"The arm {arm!r} is named twice.")
        described[str(arm)] = description or config.describe(str(arm))
    if not 1 <= len(described) <= MAX_ARMS:
        raise BanditError(f"An agent takes 1 to {MAX_ARMS:,} arms, not {len(described):,}.")
    as_texts(described.values())
    return described


def same_length(**lists: Sequence[Any]) -> None:
    if len({len(values) for values in lists.values()}) > 1:
        counts = ", ".join(f"{len(values)} {name}" for name, values in lists.items())
        raise BanditError(f"These must be equally many: {counts}.")
