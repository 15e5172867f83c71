"""Texts, rewards and arms as callers pass them, and the limits on each."""

import numbers
import os
from collections.abc import Collection, Iterable, Mapping, Set
from decimal import Decimal
from typing import Any

import numpy as np

from nlbandit.config import Config
from nlbandit.errors import BanditError, suggest, warn

MAX_TEXT = 2_000_000  # characters
MAX_ARMS = 1_000
MAX_REWARD = 1e200  # leaves room in a float64 for sums, and for spreads many times a reward

Arms = Iterable[str] | Mapping[str, str | None]


def as_config(config: Any) -> Config:
    """A `Config`, the name of a preset, the path of a parameter file, or None for the defaults."""
    if isinstance(config, str | os.PathLike):
        return Config.load(config)
    if not isinstance(config, Config | None):
        raise BanditError(f"config must be a Config or a preset's name, not {config!r:.40}.")
    return config or Config()


def as_list(values: Any, ordered: bool = True) -> list[Any]:
    """One value or many, as a list. A string is one value."""
    kind = type(values).__name__
    if isinstance(values, bytes | bytearray | memoryview):
        raise BanditError(f"Expected a value or a list, not {kind}. Decode them first.")
    if getattr(values, "ndim", 1) > 1:
        raise BanditError(f"Expected one column, not a {kind} of shape {values.shape}.")
    # A dict's keys are a set too, but one that keeps its order.
    if ordered and isinstance(values, Mapping | Set) and not hasattr(values, "mapping"):
        raise BanditError(f"Values are paired by position, so pass a list, not a {kind}.")
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


def as_texts(values: Any, ordered: bool = True) -> list[str]:
    texts = []
    for text in as_list(values, ordered):
        if not isinstance(text, str):
            raise BanditError(f"A text must be a string, not {type(text).__name__}: {text!r:.40}")
        if len(text) > MAX_TEXT:
            raise BanditError(f"A text has {len(text):,} characters. The limit is {MAX_TEXT:,}.")
        try:
            encoded = text.encode()
        except UnicodeEncodeError as error:
            raise BanditError(f"A text is not valid Unicode: {error}.") from None
        # A subclass, such as an enum's member, may print as something other than its text.
        texts.append(text if type(text) is str else encoded.decode())
    return texts


def as_rewards(values: Any, config: Config | None = None) -> list[float]:
    rewards = []
    for value in as_list(values):
        try:
            reward = float(value) if isinstance(value, numbers.Real | np.bool_ | Decimal) else None
        except (OverflowError, ValueError):
            raise BanditError(f"A reward must lie within ±{MAX_REWARD:g}.") from None
        if reward is None or not np.isfinite(reward):
            raise BanditError(f"A reward must be a finite number, not {value!r:.40}.")
        if abs(reward) > MAX_REWARD:
            raise BanditError(f"A reward must lie within ±{MAX_REWARD:g}, and {reward} does not.")
        if config and config.one_right_arm and reward not in (0, 1):
            raise BanditError(f"one_right_arm needs rewards of 0 or 1, not {reward}.")
        if config and config.loss == "log" and not 0 <= reward <= 1:
            raise BanditError(f"loss: log needs rewards from 0 to 1, not {reward}. Use mse.")
        if config and config.trainer == "softmax" and not 0 <= reward <= 1:
            raise BanditError(
                f"trainer: softmax needs rewards from 0 to 1, not {reward}. Use adam."
            )
        rewards.append(reward)
    return rewards


def is_graded(table: Iterable[Mapping[str, float]]) -> bool:
    """Whether any reward is other than 0 and 1."""
    return any(value not in (0, 1) for row in table for value in row.values())


def as_arms(
    arms: Iterable[Any] | Mapping[Any, str | None],
    config: Config,
    known: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Each arm's description by name. A missing description is the `known` one or the config's."""
    given = arms if isinstance(arms, Mapping) else {}
    described: dict[str, str] = {}
    for arm in as_list(arms, ordered=False):
        if np.iterable(arm) and not isinstance(arm, str | tuple):
            raise BanditError(f"An arm is a name, not a {type(arm).__name__}: {arm!r:.40}")
        name = _name_of(arm)
        if name in described:
            raise BanditError(f"The arm {arm!r} is named twice.")
        described[name] = given.get(arm) or (known or {}).get(name) or config.describe(name)
    if not 1 <= len(described) <= MAX_ARMS:
        raise BanditError(f"An agent takes 1 to {MAX_ARMS:,} arms, not {len(described):,}.")
    as_texts([*described, *described.values()])
    return described


def first_arms(arms: Arms, config: Config) -> dict[str, str]:
    """A new bandit's arms, each with its description."""
    described = as_arms(arms, config)
    refuse_look_alike_arms(described)
    # A misspelt name in `descriptions` would leave its arm with no description.
    starts = tuple(f"{arm}:".casefold() for arm in described)
    for line in map(str.strip, config.descriptions.splitlines()):
        if line and not line.casefold().startswith(starts):
            name = line.partition(":")[0]
            warn(f"The description of {name!r} matches no arm.{suggest(name, described)}")
    return described


def refuse_look_alike_arms(arms: Iterable[str], present: Iterable[str] = ()) -> None:
    """Two spellings of one name would split its rewards between them."""

    def letters(arm: str) -> str:
        return "".join(arm.casefold().split())

    spellings = {letters(arm): arm for arm in present}
    for arm in arms:
        other = spellings.setdefault(letters(arm), arm)
        if other != arm:
            raise BanditError(
                f"The arms {other!r} and {arm!r} differ only in letter case or spaces. "
                "Use one spelling, or give them different names."
            )


def known_arms(names: Any, arms: Collection[str], ordered: bool = True) -> list[str]:
    found = list(map(_name_of, as_list(names, ordered)))
    for name in found:
        if name not in arms:
            raise BanditError(f"Unknown arm {name!r}.{suggest(name, arms)}")
    return found


def _name_of(arm: Any) -> str:
    """Python, NumPy and pandas each have their own missing values. As strings, these are names."""
    if str(arm).lower() in ("none", "nan", "<na>", "nat") and not isinstance(arm, str):
        raise BanditError(f"An arm's name is missing: it is {arm!r}. Drop the rows that have none.")
    return str(arm)
