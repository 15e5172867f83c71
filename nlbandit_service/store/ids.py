"""Ids and paired lists, as the callers of a live agent pass them."""

import numbers
from collections.abc import Sequence
from typing import Any

from nlbandit.errors import BanditError
from nlbandit.support.inputs import as_list, as_texts

Id = int | str


def as_ids(values: Any, ordered: bool = True) -> list[Id]:
    ids = as_list(values, ordered)
    for id in ids:
        if isinstance(id, bool) or not isinstance(id, str | numbers.Integral):
            raise BanditError(f"An id must be a string or an integer, not {id!r:.40}.")
    return [as_texts(id)[0] if isinstance(id, str) else int(id) for id in ids]


def same_length(**lists: Sequence[Any]) -> None:
    if len({len(values) for values in lists.values()}) > 1:
        counts = ", ".join(f"{len(values)} {name}" for name, values in lists.items())
        raise BanditError(f"These must be equally many: {counts}.")
