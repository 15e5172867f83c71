"""The second trial's change, in which new topics replace the old ones."""

from dataclasses import replace

import numpy as np

from nlbandit import Config
from nlbandit.data import Dataset, Stream, load_dataset


def new_topics(stream: Stream, dataset: Dataset, at: int, rng: np.random.Generator) -> Stream:
    """Half of Banking77's topics come before the change, and the others after it."""
    banking77 = load_dataset(Config(dataset="banking77"))
    topic_of = dict(zip(map(str.strip, banking77.texts), banking77.labels, strict=True))
    team_of = dict(zip((topic_of[text] for text in dataset.texts), dataset.labels, strict=True))
    # Every second topic of each team is old, so that all teams have work on both sides.
    by_team = sorted(rng.permutation(sorted(team_of)), key=team_of.__getitem__)
    old_topics = set(by_team[::2])

    pool = rng.permutation(dataset.ids(str(stream.config.split))).tolist()
    old = [row for row in pool if topic_of[dataset.texts[row]] in old_topics]
    new = [row for row in pool if topic_of[dataset.texts[row]] not in old_topics]
    if len(old) < at or len(new) < len(stream) - at:
        raise ValueError(f"the old topics have {len(old)} texts, and the new ones {len(new)}")
    ids = old[:at] + new[: len(stream) - at]
    texts = [dataset.texts[row] for row in ids]
    return replace(stream, texts=texts, labels=[dataset.labels[row] for row in ids], ids=ids)
