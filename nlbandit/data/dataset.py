"""A data set: its labelled texts, and how they are split."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nlbandit.protocols import Ints, Rewards
from nlbandit.support.files import sha256


@dataclass(frozen=True, repr=False)
class Dataset:
    """Texts and labels in a fixed order. A text's place in it is its `sample_id`.

    Where one label cannot say what each arm earns, `table` does, and `labels` name a best arm.
    """

    texts: list[str]
    labels: list[str]
    source: str
    table: list[Rewards] | None = None
    rows: list[int] | None = None  # each text's row in the user's file, as a spreadsheet numbers it

    @classmethod
    def from_table(cls, texts: list[str], table: list[Rewards], source: str) -> Self:
        labels = [max(row, key=row.__getitem__) for row in table]
        return cls(texts, labels, source, table)

    @cached_property
    def arms(self) -> list[str]:
        names = set(self.labels)
        for rewards in self.table or ():
            names.update(rewards)
        return sorted(names, key=lambda name: (name.casefold(), name))

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()  # piece by piece, since the whole would double the memory
        for piece in json.JSONEncoder().iterencode([self.texts, self.table or self.labels]):
            digest.update(piece.encode())
        return digest.hexdigest()[:16]

    def ids(self, split: str | None) -> Ints:
        if split not in ("tune", "report"):
            return np.arange(len(self.texts))
        return np.flatnonzero(self._in_tune == (split == "tune"))

    def pool(self, split: str | None) -> list[str]:
        return [self.texts[i] for i in self.ids(split)]

    @cached_property
    def _in_tune(self) -> np.ndarray:
        """The third of the texts with the lowest hashes, so copies of a text stay together."""
        hashes = list(map(sha256, self.texts))
        cut = sorted(hashes)[len(hashes) // 3]
        return np.array([value < cut for value in hashes])
