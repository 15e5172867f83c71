"""From a text's embedding to a decision in the log."""

import time
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from nlbandit.bandit import Bandit
from nlbandit.checks import Id
from nlbandit.errors import BanditError, warn
from nlbandit.live import choices, confidence
from nlbandit.live.database import Entry, compact
from nlbandit.live.log import Log
from nlbandit.protocols import Floats, Mask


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
    bandit: Bandit,
    log: Log,
    requests: list[Request],
    embeddings: Floats,
    prices: Floats,
    precision: float | None,
) -> dict[Id, Entry]:
    entries = {}
    calibration = confidence.calibration(log)
    if precision and calibration and precision > max(calibration.highest, 1):
        warn(
            f"No decision can be sure at precision={precision:g}. It is a mean reward, and the "
            f"highest of the latest rewards is {calibration.highest:g}."
        )
    charged = choices.charged(bandit, log, prices)
    beliefs = bandit.beliefs(embeddings)
    bandit.rng.bit_generator.state = log.state["exploration"]
    for (id, text, allowed), embedding, belief in zip(requests, embeddings, beliefs, strict=True):
        offer = list(compress(bandit.arms, allowed.tolist()))
        net = choices.net_of(belief, charged).among(allowed)
        uniforms = bandit.draw_uniforms()[allowed]
        place, probability = choices.choose(bandit.policy, net, len(bandit.samples), uniforms)
        position = np.flatnonzero(allowed)[place]

        other_means = belief.mean.tolist()
        mean = other_means.pop(position)
        lead = mean - max(other_means, default=mean)
        familiarity = confidence.familiarity(bandit, position, embedding)
        evidence = confidence.evidence(log, mean, lead, familiarity)
        own_confidence = None
        is_sure = False
        if calibration:
            own_confidence = calibration.confidence(evidence)
            is_sure = calibration.is_sure(own_confidence, precision or 0)
        entries[id] = Entry(
            key=log.count("decided"),
            id=id,
            text=text,
            offer=log.offer_key(offer),
            arm=offer[place],
            probability=probability,
            time=time.time(),
            mean=mean,
            ranking=np.argsort((prices - belief.mean)[allowed], kind="stable").tolist(),
            embedding=compact(embedding),
            lead=lead,
            confidence=own_confidence,
            sure=None if precision is None else is_sure,
            cost=float(prices[position]),
            sampled=log.state["sampled"],
            precision=precision,
            evidence=evidence,
        )
        log.put_entry(entries[id])
    log.set(exploration=bandit.rng.bit_generator.state)
    return entries


def predict(
    bandit: Bandit, log: Log, texts: list[str], allowed: choices.Allowed, costs: choices.Costs
) -> pd.DataFrame:
    arms = bandit.arms
    offers = choices.allowed_per_text(allowed, texts, arms)
    masks = [choices.mask_of(offer, arms) for offer in offers]
    charged = choices.charged(bandit, log, choices.prices_of(costs, log))
    beliefs = bandit.beliefs(bandit.embed(texts), with_sd=True)
    net = [choices.net_of(belief, charged) for belief in beliefs]
    return pd.DataFrame(
        {
            "text": [text for text in texts for _ in arms],
            "arm": arms * len(texts),
            "mean": np.ravel([belief.mean for belief in beliefs]),
            "sd": np.ravel([belief.sd for belief in beliefs]),
            "probability": choices.chance_table(bandit, net, masks).ravel(),
        }
    )
