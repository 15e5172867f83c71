"""What does following change cost where nothing changes? `auto` with and without it.

make change
"""

from copy import deepcopy
from functools import cache

import numpy as np

from experiments import cases, tasks
from experiments.auto import run as auto
from nlbandit import Bandit, Config
from nlbandit.data import Dataset, load_dataset
from nlbandit.encoder import CachedEncoder
from nlbandit.parts import building

N_TEXTS = 12_000
# The number of arms, and the share of the labels that is drawn at random.
STREAMS = {
    "endings": (2, 0.0),
    "three_teams": (3, 0.0),
    "three_noisy_teams": (3, 0.4),
    "eight_noisy_teams": (8, 0.2),
    "topics": (77, 0.0),
    "noisy_topics": (77, 0.3),
}


@cache
def endings(split: str) -> tuple[Dataset, CachedEncoder]:
    """The last 5 words of IMDB's reviews."""
    imdb = load_dataset(Config())
    ids = imdb.ids(split)[:N_TEXTS]
    texts = [" ".join(imdb.texts[i].split()[-5:]) for i in ids]
    encoder = CachedEncoder(building.build("encoder", Config.load("auto")), texts)
    return Dataset(texts, [imdb.labels[i] for i in ids], "IMDB's endings"), encoder


def tickets(stream: str, seed: int, split: str) -> tuple[list[str], list[str], CachedEncoder]:
    """Banking77 is too short, so its texts come again, in a new order and with new noise."""
    n_arms, noise = STREAMS[stream]
    if stream == "endings":
        data, encoder = endings(split)
        pool = data.ids("all")
    else:
        teams = tasks.dealt(n_arms, stream)
        data = tasks.topics() if n_arms == 77 else teams
        encoder = auto.encoder_of("auto", "topics", split)
        pool = np.array(tasks.stream("topics", 0, split).ids)
    rng = np.random.default_rng(seed)
    ids = np.concatenate([rng.permutation(pool) for _ in range(1 + N_TEXTS // len(pool))])[:N_TEXTS]
    is_random = rng.random(N_TEXTS) < noise
    labels = np.where(is_random, rng.choice(data.arms, N_TEXTS), np.take(data.labels, ids))
    return [data.texts[i] for i in ids], labels.tolist(), encoder


def play(stream: str, seed: int, split: str) -> dict[str, float]:
    """The two agents are the same until the first alarm, so only one is run until then."""
    texts, labels, encoder = tickets(stream, seed, split)
    follows = Bandit(sorted(set(labels)), "auto", seed, encoder=encoder)
    holds_on = None
    chosen = np.zeros(N_TEXTS, int)
    misses = np.zeros((2, N_TEXTS))
    for step, (text, label) in enumerate(zip(texts, labels, strict=True)):
        for row, bandit in enumerate(filter(None, [follows, holds_on])):
            arm = bandit.choose(text)
            misses[row:, step] = arm != label
            bandit.update(text, arm, float(arm == label))
        chosen[step] = follows.head.log[-1].arm
        if holds_on is None and (follows.head.changes.owners() != chosen[: step + 1]).any():
            holds_on = without_following(follows, encoder)
    return {"auto": misses[0].mean(), "holds_on": misses[1].mean(), "alarmed": holds_on is not None}


def without_following(bandit: Bandit, encoder: CachedEncoder) -> Bandit:
    twin = deepcopy(bandit, memo={id(encoder): encoder})
    twin.head.follow_change = False
    twin.fit_head()
    return twin


if __name__ == "__main__":
    cases.main(play, {"stream": list(STREAMS)}, "change/steady.csv", n_seeds=3)
