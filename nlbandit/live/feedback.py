"""What a reward, a correction or a label teaches, and whether it agrees with the log."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nlbandit.bandit import Bandit
from nlbandit.checks import as_rewards, known_arms
from nlbandit.errors import BanditError
from nlbandit.live.database import Entry, Lesson
from nlbandit.live.log import Log
from nlbandit.protocols import Floats

RIVALS = 4  # wrong arms that a known label teaches: zeros for all would crowd a kernel's support

Rewards = dict[str, float]  # by arm


def by_arm(bandit: Bandit, log: Log, entry: Entry, reward: Any) -> Rewards:
    """What the caller has reported: one number for the chosen arm, or a dict for several arms."""
    if not isinstance(reward, Mapping):
        return {entry.arm: as_rewards([reward], bandit.config)[0]}
    if not reward:
        raise BanditError(f"The rewards for decision {entry.id!r} name no arm.")
    arms = known_arms(list(reward), log.every_arm())
    return dict(zip(arms, as_rewards(list(reward.values()), bandit.config), strict=True))


def is_news(log: Log, entry: Entry, rewards: Rewards, revise: bool) -> bool:
    """False for a repeat, and for a reward that a correction overrules. Raises on a conflict."""
    if not (entry.pending or entry.samples):
        raise BanditError(f"Decision {entry.id!r} has expired, and takes no reward.")
    if entry.assumed or not entry.samples:
        return True
    known = log.lessons_of(entry)[0].rewards
    if rewards.items() <= known.items():
        return False
    if revise or entry.right_arm is not None:
        return revise
    raise BanditError(
        f"Conflicting rewards for decision {entry.id!r}: first {known}, then {rewards}. "
        "To replace the first, pass revise=True."
    )


def of_correction(bandit: Bandit, log: Log, entry: Entry, embedding: Floats) -> list[Lesson]:
    """The chosen arm's sample, and a second one if that leaves out the right arm."""
    bad, good = log.state["scale"]
    right_arm = str(entry.right_arm)
    overruled = log.lessons_of(entry)[0].heard if entry.samples else None
    own = bandit.implied_rewards(entry.arm, good if entry.arm == right_arm else bad)
    lessons = [Lesson(None, entry.text, own, embedding, overruled, is_verdict=True)]
    if right_arm not in own:
        implied_rewards = bandit.implied_rewards(right_arm, good).items()
        others = {arm: reward for arm, reward in implied_rewards if arm not in own}
        lessons.append(Lesson(None, entry.text, others, embedding, is_verdict=True))
    return lessons


def of_label(bandit: Bandit, log: Log, embedding: Floats, label: str) -> Rewards:
    """A good reward for the right arm, and a bad one for its closest rivals."""
    bad, good = log.state["scale"]
    arms = bandit.arms
    best_first = np.argsort(-bandit.means(embedding), kind="stable")
    rivals = [arms[position] for position in best_first if arms[position] != label][:RIVALS]
    return dict.fromkeys(rivals, bad) | {label: good}
