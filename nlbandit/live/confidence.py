"""Keep an agent's calibration fitted to its latest rewards. The log's state holds the fit."""

import numpy as np

from nlbandit.live.log import Log
from nlbandit.variants.calibration import Calibration

FEWEST = 20  # rewarded decisions, below which there is no confidence
WINDOW = 1000  # the latest ones, since an agent that learns outgrows its old record
LONGEST_GAP = 50  # rewards between two fits


def calibration(log: Log) -> Calibration | None:
    stored = log.state.get("calibration")
    return Calibration(**stored) if stored else None


def count_reward(log: Log) -> None:
    """Call it after each decision's first reward."""
    rewards_to_wait = log.state.get("calibration_due", 1) - 1
    if not rewards_to_wait:
        log.set(calibrated_at=log.state["sampled"])
        n_rewards = refit(log)
        rewards_to_wait = min(1 + n_rewards // FEWEST, LONGEST_GAP)
    log.set(calibration_due=rewards_to_wait)


def refit(log: Log) -> int:
    """Fit to the same decisions as last time, as they are now. Returns how many they are."""
    last_sample = log.state.get("calibrated_at", 0)
    rows: list[tuple[float | None, float, float | None]] = []
    for entry in reversed(log.entries.values()):
        decision = entry.decision
        # A decision without a lead is from an earlier release, and so are all before it.
        if decision.lead is None or len(rows) == WINDOW:
            break
        if entry.samples and entry.samples[0] <= last_sample:
            rows.append((decision.mean, decision.lead, decision.reward))
    fit = None
    if len(rows) >= FEWEST:
        table = np.array(rows)
        fit = Calibration.fit(said=table[:, :2], rewards=table[:, 2])._asdict()
    log.set(calibration=fit)
    return len(rows)
