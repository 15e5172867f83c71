"""A decision's confidence: the evidence for it, and a calibration on the latest rewards."""

import json

import numpy as np

from nlbandit.live.calibration import Calibration
from nlbandit.live.log import Log
from nlbandit.live.silence import UNANSWERED, patience
from nlbandit.protocols import Floats, Sample

FEWEST = 20  # rewarded decisions, below which there is no confidence
WINDOW = 1000  # the latest ones, since an agent that learns outgrows its old record
LONGEST_GAP = 50  # samples between two fits
NEIGHBOURS = 100  # the arm's latest texts, with which a new one is compared


def familiarity(learned: list[Sample], embedding: Floats) -> float:
    """The cosine similarity to the closest of the texts that an arm has lately learned from."""
    known = [sample.embedding for sample in learned[-NEIGHBOURS:]]
    return float(cosines(np.array(known), embedding).max()) if known else 0.0


def cosines(embeddings: Floats, embedding: Floats) -> Floats:
    embedding = embedding.astype(embeddings.dtype)
    lengths = np.sqrt(np.einsum("ij,ij->i", embeddings, embeddings) * (embedding @ embedding))
    return (embeddings @ embedding / np.where(lengths, lengths, 1)).clip(-1, 1)


def evidence(log: Log, mean: float, lead: float, familiarity: float) -> list[float]:
    """In units of the rewards' scale, so that it stays true if they are revised to another."""
    bad, good = log.state["scale"]
    return [(mean - bad) / (good - bad), lead / (good - bad), familiarity]


def calibration(log: Log) -> Calibration | None:
    """The stored fit, renewed if it is due. Deleting `calibration_due` makes it so."""
    if log.state["sampled"] >= log.state.get("calibration_due", 0):
        _refit(log)
    stored = log.state.get("confidence")
    return Calibration(**stored) if stored else None


def _refit(log: Log) -> None:
    run = log.database.run
    latest = "FROM entries WHERE evidence IS NOT NULL AND reward IS NOT NULL AND key < ? "
    latest += f"ORDER BY key DESC LIMIT {WINDOW}"
    end = log.state["decided"] + 1
    timed = [row for row in run(f"SELECT delay, reward {latest}", end) if row[0] is not None]
    waiting = f"SELECT min(key) FROM entries WHERE {UNANSWERED} AND key >= ?"
    ((first_waiting,),) = run(waiting, end - _unfair_stretch(np.array(timed)))
    record = run(f"SELECT evidence, reward {latest}", first_waiting or end)
    fit = None
    if len(record) >= FEWEST:
        said = np.array(json.loads(f"[{','.join(evidence for evidence, _ in record)}]"))
        fit = Calibration.fit(said, np.array([reward for _, reward in record]))._asdict()
    gap = min(1 + len(record) // FEWEST, LONGEST_GAP)
    log.set(confidence=fit, calibration_due=log.state["sampled"] + gap)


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
