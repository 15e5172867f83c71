"""Texts, rewards and arms as callers pass them, and the limits on each."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from nlbandit.config import Config
from nlbandit.errors import BanditError

MAX_TEXT = 2_000_000  # characters
MAX_ARMS = 1_000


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
