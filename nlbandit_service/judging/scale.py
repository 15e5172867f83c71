"""What a bad and a good reward are for this agent, so that labels and corrections can use them."""

import math

import numpy as np

from nlbandit_service.heads.wild import Fence, most_wild
from nlbandit_service.store.log import Log

MANY = 10  # real rewards
TOLERANCE = 0.1  # the share of the range by which an end must move before the scale follows


def follow_rewards(log: Log) -> None:
    """Set the scale by the real rewards, and move earlier labels and corrections onto it."""
    old_bad, old_good = log.state["scale"]
    # A shortcut for the usual case, in which the rewards include both ends and nothing beyond.
    heard = "SELECT (SELECT min(heard) FROM samples), (SELECT max(heard) FROM samples)"
    if log.database.run(heard) == [(old_bad, old_good)]:
        return
    bad, good = _scale_of_real_rewards(log)
    if max(abs(bad - old_bad), abs(good - old_good)) <= TOLERANCE * (good - bad):
        return
    log.set(scale=[bad, good])
    for lesson in log.lessons("is_verdict"):
        rewards = {arm: good if r == old_good else bad for arm, r in lesson.rewards.items()}
        log.put_lesson(lesson, rewards=rewards)
    for entry in log.entries("right_arm IS NOT NULL"):
        log.put_entry(entry, reward=good if entry.arm == entry.right_arm else bad)


def _scale_of_real_rewards(log: Log) -> tuple[float, float]:
    # Only the rewards at each end matter, and an index finds those at once.
    n_doubted = most_wild(log.state["sampled"])
    end = "SELECT key, heard FROM samples WHERE heard IS NOT NULL ORDER BY heard {} LIMIT ?"
    ends: dict[int, float] = {}  # by key, since the two ends overlap while there are few rewards
    for direction in ("ASC", "DESC"):
        ends.update(log.database.run(end.format(direction), 2 * n_doubted))
    if not ends:
        return 0.0, 1.0
    rewards = np.sort(list(ends.values()))
    if log.database.run("SELECT 1 FROM samples WHERE heard IS NOT NULL LIMIT 1 OFFSET ?", MANY):
        rewards[[0, -1]] = rewards[[1, -2]]  # an end that only one reward reaches may be a stray
    fence = Fence.around(rewards, n_doubted)
    lowest = min(fence.lowest, log.state.get("silence", math.inf))
    highest = fence.highest
    if lowest >= 0 and (highest == 0 or 0.1 <= highest <= 1):
        return 0.0, 1.0
    if lowest < highest:
        return lowest, highest
    # With one value only, 0 is the other end. A loss lies half way, as it may be a hit or a miss.
    return (0.0, highest) if highest > 0 else (2 * lowest, 0.0)
