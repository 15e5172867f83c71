"""A decision's confidence: the evidence for it, and a calibration on the latest rewards."""

import json
import math
from collections import Counter
from statistics import median_low

import numpy as np

from nlbandit.protocols import Floats, Sample
from nlbandit_service.judging.calibration import Calibration
from nlbandit_service.judging.silence import UNANSWERED, patience, trusted
from nlbandit_service.store.log import Log

FEWEST = 20  # rewarded decisions, below which there is no confidence
WINDOW = 1000  # the latest ones, since an agent that learns outgrows its old record
LONGEST_GAP = 50  # samples between two fits
NEIGHBOURS = 100  # the arm's latest texts, with which a new one is compared

Outcome = tuple[str, list[float], float]  # a decision's arm, its evidence and its reward


def familiarity(learned: list[Sample], embedding: Floats) -> float:
    """The cosine similarity to the closest of the texts that an arm has lately learned from."""
    known = {}
    for sample in reversed(learned):  # copies of one text must not crowd out the others
        known[sample.text] = sample.embedding
        if len(known) == NEIGHBOURS:
            break
    return float(cosines(np.array([*known.values()]), embedding).max()) if known else 0.0


def cosines(embeddings: Floats, embedding: Floats) -> Floats:
    embedding = embedding.astype(embeddings.dtype)
    lengths = np.sqrt(np.einsum("ij,ij->i", embeddings, embeddings) * (embedding @ embedding))
    return (embeddings @ embedding / np.where(lengths, lengths, 1)).clip(-1, 1)


def evidence(log: Log, mean: float, lead: float, familiarity: float) -> list[float]:
    """In units of the rewards' scale, so that it stays true if they are revised to another."""
    bad, good = log.state["scale"]
    return [(mean - bad) / (good - bad), lead / (good - bad), familiarity]


def lead(means: Floats, position: int) -> float:
    """How far an arm's expected reward is ahead of the best other arm's."""
    others = means.tolist()
    own = others.pop(position)
    return float(own - max(others, default=own))


def calibration(log: Log) -> Calibration | None:
    """The stored fit, renewed if it is due. Deleting `confidence_due` makes it so."""
    if log.state["sampled"] >= log.state.get("confidence_due", 0):
        _refit(log)
    stored = log.state.get("confidence")
    return Calibration(**stored) if stored else None


def _refit(log: Log) -> None:
    record, n_rewarded = _record(log)
    fit = _fit(record)
    # Labels were predicted before they were learned. They stand in until real rewards take over,
    # or until those fall clearly short of what the labels promise.
    bad, good = log.state["scale"]
    trials = log.state.get("trials", [])[::-1][: max(WINDOW - 3 * n_rewarded, 0)]
    if trials:
        of_labels = [(arm, said, good if was_right else bad) for arm, said, was_right in trials]
        with_labels = _fit(record + of_labels)
        if with_labels and not _falls_short(record, with_labels):
            fit = with_labels
    gap = min(1 + n_rewarded // FEWEST, LONGEST_GAP)
    log.set(confidence=fit and fit._asdict(), confidence_due=log.state["sampled"] + gap)


def _record(log: Log) -> tuple[list[Outcome], int]:
    """The latest decisions whose rewards can be trusted, and how many have a reward at all.

    No text counts much more often than texts usually come.
    """
    run = log.database.run
    latest = "FROM entries WHERE evidence IS NOT NULL AND reward IS NOT NULL AND key < ? "
    latest += "ORDER BY key DESC LIMIT ?"
    end = log.state["decided"] + 1
    rows = run(f"SELECT delay, reward {latest}", end, WINDOW)
    timed = [(delay, reward) for delay, reward in rows if delay is not None]
    waiting = f"SELECT min(key) FROM entries WHERE {UNANSWERED} AND key >= ?"
    ((first_waiting,),) = run(waiting, end - _unfair_stretch(np.array(timed)))

    for limit in (2 * WINDOW, 20 * WINDOW):  # it looks further back only past a flood of copies
        rows = run(
            f"SELECT text, arm, evidence, key, reward, assumed IS 'silence' {latest}",
            first_waiting or end,
            limit,
        )
        counts = Counter(row[0] for row in rows)
        most = 2 * median_low(counts.values() or [0])
        if len(rows) < limit or len(counts) > WINDOW / 2:
            break
    keys, rewards, is_guessed = np.reshape([row[3:] for row in rows], (-1, 3)).T
    is_trusted = trusted(keys, rewards, is_guessed == 1)
    kept: list[Outcome] = []
    copies: Counter[str] = Counter()
    for (text, arm, said, _, reward, _), backs in zip(rows, is_trusted, strict=True):
        copies[text] += 1
        if backs and copies[text] <= most and len(kept) < WINDOW:
            kept.append((arm, json.loads(said), reward))
    return kept[::-1], len(rows)


def _fit(record: list[Outcome]) -> Calibration | None:
    if len(record) < FEWEST:
        return None
    return Calibration.fit(*map(np.array, zip(*record, strict=True)))


def _falls_short(record: list[Outcome], fit: Calibration) -> bool:
    shortfalls = [fit.confidence(said) - reward for _, said, reward in record]
    return sum(shortfalls) > 2.5 * math.hypot(*shortfalls)


def _unfair_stretch(timed: Floats) -> int:
    """How many of the latest decisions may show only their hits so far, or only their misses.

    That happens if one kind of reward comes sooner than the other. The record must then end at
    the first of those decisions that is still waiting. `timed` holds delays and rewards.
    """
    delays, rewards = timed.reshape(-1, 2).T
    wait = patience(delays.tolist())
    is_hit = rewards > rewards.sum() / max(len(rewards), 1)
    has_both = 0 < is_hit.sum() < len(is_hit)
    come_alike = has_both and abs(delays[is_hit].mean() - delays[~is_hit].mean()) < wait / 8
    return 0 if come_alike else wait
