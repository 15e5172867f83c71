"""Estimate an agent's reward from the decisions of another, without deploying it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nlbandit.data.cells import unpacked
from nlbandit.errors import BanditError, warn
from nlbandit.parts import building
from nlbandit.protocols import Floats, Head, Ints, Mask
from nlbandit.results.stats import interval
from nlbandit.support.inputs import as_list, as_rewards, as_texts
from nlbandit_service.judging.silence import WHAT_TO_SEND, trusted

FOLDS = 5
SWITCHES = {"true": "1", "false": "0"}
COLUMNS = ("text", "arm", "probability", "reward")


@dataclass(frozen=True)
class Estimate:
    """Mean reward per decision, with a 95% interval."""

    value: float
    ci_low: float
    ci_high: float
    n_rows: int
    effective_rows: float  # what the log is worth once its rows are weighted to this agent


def evaluate(agent: Any, log: pd.DataFrame) -> Estimate:
    """A doubly robust estimate of what a live agent, as it is now, would earn on a `history()`."""
    log = _rewarded_rows(log)
    texts = as_texts(log.text)
    rewards = log.reward.to_numpy(float)
    logged = log.probability.fillna(1).to_numpy(dtype=float)
    offers = log.get("allowed", [None] * len(log))
    with agent.lock:
        arms = agent.arms
        masks = [_mask(offer, arms) for offer in offers]
        embeddings = agent.embed(texts)
        parts = agent.bandit.parts
        chances = parts.chance_table(parts.head.beliefs(embeddings, parts.policy), masks)
        priors = agent.bandit.priors
        views = getattr(agent.encoder, "views", None) or {"main": embeddings.shape[1]}
        known = {sample.text for sample in agent.bandit.samples}

    # A logged arm that the agent lacks has position −1. The agent never picks it.
    chosen = _positions(log.arm, arms)
    rows = np.arange(len(log))
    # Nor does it pick an arm that was later merged with another. Such a row has no probability.
    agrees = np.where((chosen >= 0) & log.probability.notna(), chances[rows, chosen], 0)
    weights = agrees / logged
    # The reward model reads one view alone, since its memory grows with the square of the width.
    width = next(iter(views.values()))
    head = building.build("head", agent.config.replace(head="bayesian"))
    expected = _cross_fit(head, priors[:, :width], embeddings[:, :width], chosen, rewards)
    # The model's guess, corrected by its error wherever the log shows what really happened.
    terms = (chances * expected).sum(axis=1) + weights * (rewards - expected[rows, chosen])

    effective = float(weights.sum() ** 2 / max(weights @ weights, 1e-300))
    # Two signs of choices that the log never tried. It was certain of another arm, or the weights
    # fall short of the mean of 1 that they would otherwise have, by over a standard error.
    overruled = np.mean((logged > 0.999) * (1 - agrees))
    shortfall = 1 - weights.mean() - weights.std() / len(log) ** 0.5
    untried = max(overruled, shortfall)
    if untried > 0.1:
        warn(
            "The log covers this agent's choices poorly: it never or hardly ever tried "
            f"{untried:.0%} of them, so the interval is wide. Log with more random choices."
        )
    seen = sum(text in known for text in texts)
    if seen:
        warn(
            f"The agent has learned from {seen} of the log's {len(log)} texts, so the estimate "
            "may be too high. Use a log of texts that are new to it."
        )
    # The weights show only the unlikely choices that were made. Those that were not weigh as much.
    worth = min(effective, 2 * len(log) * np.quantile(logged, 0.05))
    has_gaps = untried > 1 / len(log)
    return Estimate(*_with_interval(terms, rewards, weights, worth, has_gaps), len(log), effective)


def _with_interval(
    terms: Floats, rewards: Floats, weights: Floats, worth: float, has_gaps: bool
) -> tuple[float, float, float]:
    """A t interval, widened for rewards too rare to have shown, and for choices never tried."""
    value, _, high = _t_interval(terms)
    margin = high - value
    least = float(rewards.min())
    most = float(rewards.max())
    if least == most:
        least = min(least, 0.0)
        most = max(most, 1.0)
        warn(f"All rewards are equal. The interval assumes a range of {least:g} to {most:g}.")
    # Large weights can carry the estimate past every reward, where no mean of them can lie.
    value = min(max(value, least), most)
    rare = 1 - 0.025 ** (1 / max(worth, 1e-3))  # an outcome this likely may never have come
    low = value - math.hypot(margin, rare * (least - value))
    high = value + math.hypot(margin, rare * (most - value))
    if has_gaps:
        # Nothing checks the model's guess for an untried choice, so it may earn any reward.
        _, at_worst, _ = _t_interval(least + weights * (rewards - least))
        _, _, at_best = _t_interval(most + weights * (rewards - most))
        low = min(low, max(at_worst, least))
        high = max(high, min(at_best, most))
    if np.isin(rewards, (0, 1)).all():
        return value, max(low, 0.0), min(high, 1.0)
    return value, low, high


def _t_interval(terms: Floats) -> list[float]:
    scale = np.abs(terms).max() or 1.0  # or squares of huge rewards would overflow
    return [float(end * scale) for end in interval(terms / scale)]


def _positions(logged: pd.Series, arms: list[str]) -> Ints:
    """A CSV gives the arm `007` back as 7, `true` as True and `NA` as missing."""
    numbers = pd.to_numeric(pd.Series(arms).str.lower().replace(SWITCHES), errors="coerce")
    places: dict[Any, int] = {arm: place for place, arm in enumerate(arms)}
    for arm in logged.unique():
        if not isinstance(arm, str):
            same = [] if pd.isna(arm) else np.flatnonzero(numbers == arm).tolist()
            if pd.isna(arm) or len(same) > 1:
                raise BanditError(
                    f"The log's arm {arm} is not a string, and its name is lost. Read the log with "
                    "pd.read_csv(path, converters={'arm': str, 'text': str})."
                )
            places[arm] = same[0] if len(same) else -1
    chosen = np.array([places.get(arm, -1) for arm in logged])
    if (chosen < 0).all():
        raise BanditError(f"The agent has none of the log's arms, such as '{logged.iloc[0]}'.")
    return chosen


def _cross_fit(
    model: Head, priors: Floats, embeddings: Floats, arms: Ints, rewards: Floats
) -> Floats:
    """Each row's expected rewards, from a model that was fitted to the other folds."""
    expected = np.empty((len(arms), len(priors)))
    folds = np.arange(len(arms)) % FOLDS
    for fold in np.unique(folds):
        held_out = folds == fold
        rest = ~held_out & (arms >= 0)
        model.reset(priors)
        model.update(embeddings[rest], arms[rest], rewards[rest])
        expected[held_out] = model.mean(embeddings[held_out])
    return expected.clip(rewards.min(), rewards.max())


def _rewarded_rows(log: pd.DataFrame) -> pd.DataFrame:
    try:
        log = pd.DataFrame(log)
    except (TypeError, ValueError) as error:
        raise BanditError(f"The log must be a table, as history() returns: {error}") from None
    missing = [column for column in COLUMNS if column not in log]
    if missing:
        raise BanditError(f"The log lacks these columns of history(): {', '.join(missing)}.")
    twice = [column for column in (*COLUMNS, "allowed") if list(log).count(column) > 1]
    if twice:
        raise BanditError(f"The log has the column '{twice[0]}' twice.")
    log = log.reset_index(drop=True)
    rewarded = log[log.reward.notna()]
    if len(rewarded) < 2:
        raise BanditError(f"An estimate needs at least 2 rows with a reward, not {len(rewarded)}.")
    is_guessed = rewarded.reindex(columns=["guessed"]).guessed.eq(True).to_numpy(bool)
    rewards = np.array(as_rewards(rewarded.reward))
    rewarded = rewarded[trusted(rewarded.index.to_numpy(), rewards, is_guessed)]
    if len(rewarded) < 2:
        raise BanditError(WHAT_TO_SEND)
    probabilities = pd.to_numeric(rewarded.probability.dropna(), errors="coerce")
    if not probabilities.between(0, 1, "right").all():
        raise BanditError("Each probability in the log must be above 0 and at most 1.")
    if not rewarded.arm.map(np.isscalar).all():
        raise BanditError("Each arm in the log must be one name.")
    if len(rewarded) < len(log):
        n_left_out = len(log) - len(rewarded)
        warn(f"Left out {n_left_out} of {len(log)} rows that have no reward, or a guessed hit.")
    return rewarded


def _mask(allowed: Any, arms: list[str]) -> Mask:
    allowed = allowed if isinstance(allowed, str) and allowed in arms else unpacked(allowed)
    names = set(arms if pd.isna(allowed) is True else map(str, as_list(allowed, ordered=False)))
    if names.isdisjoint(arms):
        raise BanditError(f"A row of the log allows none of the agent's arms: {sorted(names)}.")
    return np.array([arm in names for arm in arms])
