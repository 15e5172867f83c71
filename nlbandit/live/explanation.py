"""Why did this text go there? The most similar rewarded texts that the agent knew at the time."""

import numpy as np
import pandas as pd

from nlbandit.live.confidence import cosines
from nlbandit.live.database import Array, Entry
from nlbandit.live.log import Log

COLUMNS = {"text": "str", "arm": "str", "reward": float, "similarity": float}


def explain(log: Log, entry: Entry, embedding: Array, n: int) -> pd.DataFrame:
    lessons = log.lessons("key <= ?", entry.sampled)
    embeddings = np.array([lesson.embedding for lesson in lessons], float)
    similarities = cosines(embeddings.reshape(-1, len(embedding)), embedding)
    rows = []
    for place in np.argsort(-similarities, kind="stable")[:n]:
        rewards = lessons[place].rewards
        arm = max(rewards, key=rewards.__getitem__)  # a label also teaches some wrong arms
        rows.append((lessons[place].text, arm, rewards[arm], similarities[place]))
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
