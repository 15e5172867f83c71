"""From a request to a decision in the log."""

import time
from itertools import compress
from typing import NamedTuple

import numpy as np

from nlbandit.errors import BanditError, warn
from nlbandit.protocols import Floats, Mask
from nlbandit_service.agent import choices
from nlbandit_service.agent.refit import Fit
from nlbandit_service.judging import confidence
from nlbandit_service.store.database import Entry
from nlbandit_service.store.ids import Id
from nlbandit_service.store.log import Log


class Request(NamedTuple):
    id: Id
    text: str
    allowed: Mask


def new_requests(
    log: Log, ids: list[Id], texts: list[str], allowed: choices.Allowed
) -> list[Request]:
    """Those that have not been decided before. A request that is sent again must be the same."""
    arms = log.state["arms"]
    offers = choices.allowed_per_text(allowed, texts, arms)
    requests = []
    seen = set()
    for id, text, offer in zip(ids, texts, offers, strict=True):
        if id in seen:
            raise BanditError(f"The id {id!r} is taken by another decision.")
        seen.add(id)
        if log.has(id):
            choices.check_repeat(log, log.find(id), text, offer)
        else:
            requests.append(Request(id, text, choices.mask_of(offer, arms)))
    return requests


def decide(
    fit: Fit, requests: list[Request], prices: Floats, precision: float | None
) -> dict[Id, Entry]:
    log = fit.log
    parts = fit.parts
    arms = fit.bandit.arms
    n_samples = len(fit.bandit.samples)
    embeddings = fit.embed([request.text for request in requests])
    entries = {}
    calibration = confidence.calibration(log)
    if precision and calibration and precision > max(calibration.highest, 1):
        warn(
            f"No decision can be sure at precision={precision:g}. It is a mean reward, and the "
            f"highest of the latest rewards is {calibration.highest:g}."
        )
    charged = choices.charged(parts, log, prices)
    beliefs = parts.head.beliefs(embeddings, parts.policy)
    rng = fit.bandit.rng
    rng.bit_generator.state = log.state["exploration"]
    for (id, text, allowed), embedding, belief in zip(requests, embeddings, beliefs, strict=True):
        offer = list(compress(arms, allowed.tolist()))
        choice = fit.bandit.pick(choices.net_of(belief, charged), among=allowed)
        arm = offer[choice.arm]
        position = arms.index(arm)

        mean = float(belief.mean[position])
        lead = confidence.lead(belief.mean, position)
        familiarity = confidence.familiarity(parts.head.by_arm[arm], embedding)
        evidence = confidence.evidence(log, mean, lead, familiarity)
        own_confidence = None
        is_sure = False
        if calibration:
            own_confidence = calibration.confidence(evidence)
            is_sure = calibration.is_sure(arm, own_confidence, precision or 0)
        entries[id] = Entry(
            key=log.count("decided"),
            id=id,
            text=text,
            offer=log.offer_key(offer),
            arm=arm,
            probability=parts.policy.probability(choice, n_samples),
            time=time.time(),
            mean=mean,
            ranking=np.argsort((prices - belief.mean)[allowed], kind="stable").tolist(),
            embedding=embedding,
            lead=lead,
            confidence=own_confidence,
            sure=None if precision is None else is_sure,
            cost=float(prices[position]),
            sampled=log.state["sampled"],
            precision=precision,
            evidence=evidence,
        )
        log.put_entry(entries[id])
    log.set(exploration=rng.bit_generator.state)
    return entries
