"""What it means when a decision gets no reward.

A service that reports only hits, such as clicks, means a miss by its silence. One that reports only
misses, such as corrections, means a hit. Where both kinds are reported, silence says nothing.
"""

from collections.abc import Sequence

import numpy as np

from nlbandit.live.database import Entry
from nlbandit.live.log import Log

FEWEST = 10  # real rewards, all equal, before anything is assumed
LATEST = 200  # real rewards, whose delays show how long to wait
UNANSWERED = "pending AND reward IS NULL"


def patience(delays: Sequence[int]) -> int:
    """For how many further decisions to wait: clearly longer than rewards have taken so far."""
    return int(2 * np.quantile(delays or [0], 0.95)) + 5


def meaning(log: Log) -> float | None:
    """The reward that silence stands for, or None if it says nothing."""
    real = "FROM entries WHERE assumed IS NULL"
    ((lowest, highest),) = log.database.run(
        f"SELECT (SELECT min(reward) {real}), (SELECT max(reward) {real})"
    )
    if lowest is None or lowest != highest:
        return None
    bad, good = log.state["scale"]
    are_hits = lowest > bad and (lowest > 0 or lowest >= good)
    return float(bad if are_hits else good)


def withdraw_if_refuted(log: Log) -> None:
    """Take back what was assumed, if silence now means something else or nothing."""
    if "silence" in log.state and log.state["silence"] != meaning(log):
        for entry in log.entries("assumed = 'silence'"):
            log.withdraw(entry)
        log.set(silence=None)


def silent_decisions(log: Log) -> tuple[float, list[Entry]]:
    """The reward to assume, and the decisions that have now waited too long for a real one."""
    reward = meaning(log)
    if reward is None:
        return 0, []
    # The index on real rewards finds these at once, since they are all equal.
    rows = log.database.run(
        "SELECT delay FROM entries WHERE assumed IS NULL AND delay IS NOT NULL "
        "AND reward = (SELECT min(reward) FROM entries WHERE assumed IS NULL) "
        "ORDER BY key DESC LIMIT ?",
        LATEST,
    )
    if len(rows) < FEWEST:
        return 0, []
    deadline = log.state["decided"] - patience([delay for (delay,) in rows])
    entries = log.entries(f"{UNANSWERED} AND key <= ?", deadline)
    if entries:
        log.set(silence=reward)
    return reward, entries
