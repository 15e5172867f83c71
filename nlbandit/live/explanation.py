"""Why did this text go there? The most similar rewarded texts that the agent knew at the time."""

import numpy as np
import pandas as pd

from nlbandit.bandit import Sample
from nlbandit.checks import Id
from nlbandit.live.log import Array, Log

COLUMNS = {"text": "str", "arm": "str", "reward": float, "similarity": float}


def explain(log: Log, id: Id, embedding: Array, n: int) -> pd.DataFrame:
    samples = _known_then(log, id)
    similarities = np.array([_cosine(embedding, sample.embedding) for sample in samples])
    rows = []
    for place in np.argsort(-similarities, kind="stable")[:n]:
        rewards = samples[place].rewards
        arm = max(rewards, key=rewards.__getitem__)  # a label also teaches some wrong arms
        rows.append((samples[place].text, arm, rewards[arm], similarities[place]))
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


def _known_then(log: Log, id: Id) -> list[Sample]:
    entry = log.find(id)
    if entry.sampled is not None:
        return [sample for number, sample in log.samples.items() if number <= entry.sampled]
    # An earlier release did not record it. Nothing counts that is known to have come later.
    later = [each for number, each in log.entries.items() if number >= log.numbers[id]]
    first_later = min((each.samples[0] for each in later if each.samples), default=np.inf)
    return [sample for number, sample in log.samples.items() if number < first_later]


def _cosine(a: Array, b: Array) -> float:
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return float(np.clip(a @ b / lengths, -1, 1)) if lengths else 0.0
