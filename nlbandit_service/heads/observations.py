"""The rewards that an adaptive head has seen, and those of them that a tuning reads."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from nlbandit.protocols import Floats, Ints

WINDOW = 3000  # settings rest on this many rewards at most, and are renewed at least this often


@dataclass(slots=True, eq=False)
class Observation:
    arm: int
    z: np.ndarray
    reward: float
    time: int  # how many rewards, of any arm, came before it
    sample: int  # rewards that were learned together, for one text, share this number
    turn: int  # of its decision, since rewards may come in another order. 0 if that is not known.
    owner: int  # the arm for which it counts. That is another if its texts have been taken over.
    is_kept: bool = True  # false while it is set aside


class Evidence(NamedTuple):
    """Each array has a row per reward."""

    arms: Ints
    z: np.ndarray
    rewards: Floats
    times: np.ndarray
    samples: Ints

    @classmethod
    def of(cls, observations: list[Observation]) -> Self:
        rows = [(seen.arm, seen.z, seen.reward, seen.time, seen.sample) for seen in observations]
        return cls(*map(np.array, zip(*rows, strict=True)))


def record(
    log: list[Observation],
    embeddings: Iterable[Floats],
    arms: Ints,
    rewards: Floats,
    sample_numbers: Ints | None,
    turns: Ints | None = None,
) -> list[Observation]:
    """Add rewards to the log, and return them. Those with one sample number are for one text."""
    numbers = np.arange(len(arms)) if sample_numbers is None else sample_numbers
    first_free = log[-1].sample + 1 if log else 0
    start = len(log)
    turns = np.zeros(len(arms), int) if turns is None else turns
    columns = (column.tolist() for column in (arms, rewards, numbers, turns))
    for z, arm, reward, number, turn in zip(embeddings, *columns, strict=True):
        single = z.astype(np.float32, copy=False)
        log.append(Observation(arm, single, reward, len(log), first_free + number, turn, arm))
    return log[start:]


def tuning_point(n_rewards: int) -> int:
    """1, 2, 4, 7, 11, …, each half as large again, and past `WINDOW` in steps of that."""
    point = 0
    while point < WINDOW:
        following = int(1.5 * point) + 1
        if following > n_rewards:
            return point
        point = following
    return n_rewards - (n_rewards - point) % WINDOW


def landmark(log: list[Observation], n_rewards: int) -> int:
    """A place shortly before `n_rewards`, chosen by its text and not by counting.

    A window that ends there seldom moves when an older reward is forgotten, which saves a tuning.
    """
    if n_rewards < 2 * WINDOW:
        return n_rewards
    candidates = log[n_rewards - WINDOW // 30 : n_rewards]
    return max(candidates, key=lambda seen: seen.z[0]).time + 1


def window(log: list[Observation], n_rewards: int) -> list[Observation]:
    """The latest `WINDOW` of the first `n_rewards`, in whole samples, without corrections."""
    first_sample = log[max(n_rewards - WINDOW, 0)].sample
    last_sample = log[n_rewards - 1].sample
    within = [seen for seen in log if first_sample <= seen.sample <= last_sample]
    chosen: list[Observation] = []
    previous: list[Observation] = []
    for _, group in groupby(within, key=lambda seen: seen.sample):
        sample = list(group)
        if not _is_correction(sample, previous):
            chosen += sample
        previous = sample
    return chosen


def _is_correction(sample: list[Observation], previous: list[Observation]) -> bool:
    """It repeats the text for another arm. That arm was picked for its reward, a bias to a fit."""
    if not previous or (sample[0].z != previous[0].z).any():
        return False
    return {seen.arm for seen in sample}.isdisjoint(seen.arm for seen in previous)
