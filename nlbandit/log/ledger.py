"""The agent's books: which decisions it made, and which of them have been paid."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from nlbandit.checks import as_list, same_length
from nlbandit.errors import BanditError

Id = int | str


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


def as_ids(values: Any) -> list[Id]:
    ids = as_list(values)
    for id in ids:
        if isinstance(id, bool) or not isinstance(id, str | numbers.Integral):
            raise BanditError(f"An id must be a string or an integer, not {id!r:.40}.")
    return [str(id) if isinstance(id, str) else int(id) for id in ids]
