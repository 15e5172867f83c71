"""What an agent tells as tables. Deciding and learning never wait for pandas to be imported."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from nlbandit_service import formats
from nlbandit_service.agent import choices
from nlbandit_service.agent.refit import Fit
from nlbandit_service.judging.confidence import cosines
from nlbandit_service.store.database import Array, Entry
from nlbandit_service.store.log import Log

HISTORY = ["id", "text", "allowed", "arm", "probability", "reward", "time", "mean", "right_arm"]
HISTORY += ["confidence", "sure", "cost", "precision", "assumed", "guessed"]
EXPLANATION = {"text": "str", "arm": "str", "reward": float, "similarity": float}


def load_history(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """A stored agent's `history()`, even while it is open. It needs none of the agent's parts."""
    return history(formats.read_history(Path(folder)))


def history(log: Log) -> pd.DataFrame:
    table = pd.DataFrame(log.entries(), columns=Entry._fields)
    offer = cache(log.offer)
    table["allowed"] = table.offer.map(lambda key: list(dict.fromkeys(offer(key))))
    table["guessed"] = table.assumed == "silence"
    table["assumed"] = table.assumed.notna()
    # The chance of picking an arm that was later merged says nothing about the merged arm.
    merged = [offer(key).count(arm) > 1 for key, arm in table[["offer", "arm"]].to_numpy()]
    table.loc[merged, "probability"] = None
    numbers = ["probability", "reward", "time", "mean", "confidence", "cost", "precision"]
    types = dict.fromkeys(numbers, float) | {"sure": "boolean", "right_arm": "str"}
    table = table[HISTORY].astype(types)
    table["time"] = pd.to_datetime(table.time, unit="s", utc=True).dt.as_unit("us")
    return table


def predict(
    fit: Fit, texts: list[str], allowed: choices.Allowed, costs: choices.Costs
) -> pd.DataFrame:
    log = fit.log
    parts = fit.parts
    arms = fit.bandit.arms
    offers = choices.allowed_per_text(allowed, texts, arms)
    masks = [choices.mask_of(offer, arms) for offer in offers]
    charged = choices.charged(parts, log, choices.prices_of(costs, log))
    beliefs = parts.head.beliefs(fit.embed(texts), parts.policy, with_sd=True)
    net = [choices.net_of(belief, charged) for belief in beliefs]
    return pd.DataFrame(
        {
            "text": [text for text in texts for _ in arms],
            "arm": arms * len(texts),
            "mean": np.ravel([belief.mean for belief in beliefs]),
            "sd": np.ravel([belief.sd for belief in beliefs]),
            "probability": parts.chance_table(net, masks).ravel(),
        }
    )


def explain(log: Log, entry: Entry, embedding: Array, n: int) -> pd.DataFrame:
    """The most similar rewarded texts that the agent knew when it decided."""
    lessons = log.lessons("key <= ?", entry.sampled)
    embeddings = np.array([lesson.embedding for lesson in lessons], float)
    similarities = cosines(embeddings.reshape(-1, len(embedding)), embedding)
    rows = []
    for place in np.argsort(-similarities, kind="stable")[:n]:
        rewards = lessons[place].rewards
        arm = max(rewards, key=rewards.__getitem__)  # a label also teaches some wrong arms
        rows.append((lessons[place].text, arm, rewards[arm], similarities[place]))
    return pd.DataFrame(rows, columns=list(EXPLANATION)).astype(EXPLANATION)
