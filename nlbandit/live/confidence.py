"""Keep an agent's calibration fitted to its latest rewards. The log's state holds the fit."""

import numpy as np

from nlbandit.live.log import Log
from nlbandit.variants.calibration import Calibration

FEWEST = 20  # rewarded decisions, below which there is no confidence
WINDOW = 1000  # the latest ones, since an agent that learns outgrows its old record
LONGEST_GAP = 50  # rewards between two fits


def confidence(log: Log, mean: float, lead: float) -> float | None:
    stored = log.state.get("calibration")
    return Calibration(**stored).confidence(mean, lead) if stored else None


def count_reward(log: Log) -> None:
    """Call it after each new or changed reward of a decision."""
    rewards_to_wait = log.state.get("calibration_due", 1) - 1
    if rewards_to_wait:
        log.set(calibration_due=rewards_to_wait)
    else:
        refit(log)


def refit(log: Log) -> None:
    rows: list[tuple[float | None, float, float]] = []
    for entry in reversed(log.entries.values()):
        decision = entry.decision
        # A decision without a lead is from an earlier release, and so are all before it.
        if decision.lead is None or len(rows) == WINDOW:
            break
        if decision.reward is not None:
            rows.append((decision.mean, decision.lead, decision.reward))
    fit = None
    if len(rows) >= FEWEST:
        table = np.array(rows)
        fit = Calibration.fit(said=table[:, :2], rewards=table[:, 2])._asdict()
    gap = min(1 + len(rows) // FEWEST, LONGEST_GAP)
    log.set(calibration=fit, calibration_due=gap)
