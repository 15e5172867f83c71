"""What a reward, a correction or a label teaches, and whether it agrees with the log."""

from collections.abc import Mapping
from typing import Any

from nlbandit.errors import BanditError
from nlbandit.protocols import Floats, Rewards
from nlbandit.support.inputs import as_rewards, known_arms
from nlbandit_service.store.database import Entry, Lesson
from nlbandit_service.store.live_parts import LiveParts
from nlbandit_service.store.log import Log


def by_arm(parts: LiveParts, log: Log, entry: Entry, reward: Any) -> Rewards:
    """What the caller has reported: one number for the chosen arm, or a dict for several arms."""
    if not isinstance(reward, Mapping):
        return {entry.arm: as_rewards([reward], parts.config)[0]}
    if not reward:
        raise BanditError(f"The rewards for decision {entry.id!r} name no arm.")
    arms = known_arms(list(reward), log.every_arm())
    return dict(zip(arms, as_rewards(list(reward.values()), parts.config), strict=True))


def implied(parts: LiveParts, log: Log, arm: str, reward: float) -> Rewards:
    """What a reward teaches. A removed arm may have been the right one, but learns nothing."""
    present = log.state["arms"]
    if arm not in present:
        return {arm: reward}
    rewards = parts.implied_rewards(arm, reward, log.every_arm())
    return {name: rewards[name] for name in rewards if name in present}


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


def of_correction(parts: LiveParts, log: Log, entry: Entry, embedding: Floats) -> list[Lesson]:
    """The chosen arm's sample, and a second one if that leaves out the right arm."""
    bad, good = log.state["scale"]
    right_arm = str(entry.right_arm)
    overruled = log.lessons_of(entry)[0].heard if entry.samples else None
    own = implied(parts, log, entry.arm, good if entry.arm == right_arm else bad)
    lessons = [Lesson(0, entry.text, own, embedding, overruled, is_verdict=True)]
    if right_arm not in own:
        implied_rewards = implied(parts, log, right_arm, good).items()
        others = {arm: reward for arm, reward in implied_rewards if arm not in own}
        lessons.append(Lesson(0, entry.text, others, embedding, is_verdict=True))
    return lessons
