"""What it means when a decision gets no reward.

A service that reports only hits, such as clicks, means a miss by its silence. One that reports only
misses, such as corrections, means a hit. Where both kinds are reported, silence says nothing.
One stray reward of the other kind changes nothing.
"""

from collections.abc import Sequence

import numpy as np

from nlbandit.protocols import Floats
from nlbandit_service.store.database import Entry
from nlbandit_service.store.log import Log

FEWEST = 10  # real rewards of one kind, before anything is assumed
LATEST = 500  # real rewards, which show what is reported and how long to wait for it
SURPRISE = 4.6  # so many expected misses all stay away only once in 100 times
STRAY = 50  # rewards of one kind, which outweigh one of the other
DECISIVE = 0.1  # a usual lead from which an agent may well be right nearly always
TOP_RATINGS = (5, 10)
UNANSWERED = "pending AND reward IS NULL"


def patience(delays: Sequence[int]) -> int:
    """For how many further decisions to wait: clearly longer than rewards have taken so far."""
    return int(2 * np.quantile(delays or [0], 0.95)) + 5


def withdraw_if_refuted(log: Log) -> None:
    """Take back what was assumed, if silence now means something else or nothing."""
    if "silence" not in log.state:
        return
    heard = _heard(log)
    if log.state["silence"] != _meaning(log, heard):
        since = heard[-1, 0] if len(heard) == LATEST else 0  # of earlier times they say nothing
        for entry in log.entries("assumed = 'silence' AND key >= ?", since):
            log.withdraw(entry)
        log.set(silence=None)


def silent_decisions(log: Log) -> tuple[float, list[Entry]]:
    """The reward to assume, and the decisions that have now waited too long for a real one."""
    overdue = f"{UNANSWERED} AND key <= ?"
    longest_ago = log.state["decided"] - patience([])
    if not log.database.run(f"SELECT 1 FROM entries WHERE {overdue} LIMIT 1", longest_ago):
        return 0, []
    heard = _heard(log)
    reward = _meaning(log, heard)
    if reward is None:
        return 0, []
    entries = log.entries(overdue, log.state["decided"] - patience(heard[:, 2].tolist()))
    if entries:
        log.set(silence=reward)
    return reward, entries


def _heard(log: Log) -> Floats:
    """The key, reward, delay and lead of the decisions with real rewards, the latest first."""
    rows = log.database.run(
        "SELECT key, reward, delay, ifnull(lead, 0) FROM entries "
        "WHERE assumed IS NULL AND reward IS NOT NULL AND delay IS NOT NULL "
        f"ORDER BY key DESC LIMIT {LATEST}"
    )
    return np.array(rows, float)


def _meaning(log: Log, heard: Floats) -> float | None:
    """The reward that silence stands for, or None if it says nothing."""
    if len(heard) < FEWEST:
        return None
    rewards = heard[:, 1]
    low, high = np.quantile(rewards, [0.05, 0.95], method="nearest")
    if low < high and (high <= 1 or (high in TOP_RATINGS and low.is_integer())):
        return None  # these are scores or ratings, and the low ones are the misses
    bad, good = log.state["scale"]
    if bad > 0 and not (low == high and good in TOP_RATINGS):
        bad = 0  # these are amounts, as of purchases, and each is a hit
    bar = (bad + good) / 2 if bad else 0
    n_hits = int(np.sum(rewards > bar))
    n_strays, n_usual = sorted([n_hits, len(rewards) - n_hits])
    are_hits = n_hits == n_usual

    if "silence" in log.state:
        is_one_kind = n_strays <= 1 + n_usual / STRAY
    else:
        needed = SURPRISE / _miss_share(log, heard) if are_hits else 0
        is_one_kind = n_strays <= 1 and n_usual >= max(needed, FEWEST) + STRAY * n_strays
    if not is_one_kind:
        return None
    return float(bad if are_hits else good)


def _miss_share(log: Log, heard: Floats) -> float:
    """The share of misses that we could expect to hear, if the rewards were spot checks."""
    were_right = [trial[-1] for trial in log.state.get("trials", [])]
    if len(were_right) >= 2 * FEWEST:
        return max(1 - np.mean(were_right), 0.01)
    bad, good = log.state["scale"]
    if np.median(heard[:, 3]) < DECISIVE * (good - bad):
        return 0.5
    # It has no record, but is sure of its choices. Assuming costs more, the fewer are answered.
    answered = len(heard) / (log.state["decided"] - heard[-1, 0] + 1)
    return max(answered**2, 0.04)
