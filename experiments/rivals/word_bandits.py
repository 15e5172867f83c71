"""Bandits that read words and use no encoder. Like our agent, each sees only its own reward."""

import re
from itertools import pairwise

import numpy as np
import vowpalwabbit
from sklearn.utils import murmurhash3_32

HASHES = 2**18


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+(?:'[^\W_]+)?", text.lower())


class Names:
    """How much of each arm's name a text holds. Words match on their first five letters."""

    def __init__(self, arms: list[str]) -> None:
        self.stems = [{word[:5] for word in words(arm)} for arm in arms]

    def overlap(self, text: list[str]) -> np.ndarray:
        stems = {word[:5] for word in text}
        return np.array([len(name & stems) / len(name) for name in self.stems])


class VowpalWabbit:
    """`--cb_explore_adf` on a text's set of words, crossed with each arm's number and name."""

    def __init__(self, arms: list[str], seed: int, options: str, pairs: bool, lessons: int) -> None:
        self.workspace = vowpalwabbit.Workspace(f"--cb_explore_adf -q ua -b 22 --quiet {options}")
        self.arms = [f"|a arm{k} {' '.join(words(arm))}" for k, arm in enumerate(arms)]
        self.names = Names(arms)
        self.pairs = pairs
        self.rng = np.random.default_rng(seed)
        # It has no prior mean, so it is taught each name as a text: right for its arm, not another.
        for arm in self.rng.permutation(np.repeat(range(len(arms)), lessons)):
            for shown in (arm, self.rng.integers(len(arms))):
                self.act(arms[arm])
                self.arm = int(shown)
                self.chance = 1.0
                self.observe(float(shown == arm))

    def act(self, text: str) -> int:
        tokens = words(text)
        features = tokens + [f"{a}_{b}" for a, b in pairwise(tokens) if self.pairs]
        overlaps = self.names.overlap(tokens)
        self.shared = f"shared |u {' '.join(dict.fromkeys(features))}"
        self.lines = [f"{arm} |m match:{m:.3g}" for arm, m in zip(self.arms, overlaps, strict=True)]
        chances = np.array(self.workspace.predict([self.shared, *self.lines]))
        self.arm = int(self.rng.choice(len(chances), p=chances / chances.sum()))
        self.chance = chances[self.arm]
        return self.arm

    def observe(self, reward: float) -> None:
        self.lines[self.arm] = f"0:{0.5 - reward}:{self.chance} {self.lines[self.arm]}"
        self.workspace.learn([self.shared, *self.lines])


class HashedWords:
    """Bayesian linear regression per arm on hashed words and pairs, with a diagonal posterior."""

    def __init__(
        self, arms: list[str], seed: int, eps: float, scale: float, prior: float, match: float
    ) -> None:
        self.weights = np.zeros((HASHES, len(arms)), np.float32)
        self.evidence = np.zeros_like(self.weights)  # the precision, less its prior
        self.names = Names(arms)
        self.rng = np.random.default_rng(seed)
        self.eps = eps
        self.scale = scale
        self.prior = prior
        self.match = match

    def act(self, text: str) -> int:
        tokens = words(text)
        features = ["", *tokens, *map(" ".join, pairwise(tokens))]
        self.rows = np.unique([murmurhash3_32(feature) % HASHES for feature in features])
        self.x = len(self.rows) ** -0.5  # each feature's value, for unit length
        learned = self.x * self.weights[self.rows].sum(axis=0)
        self.means = self.prior + self.match * self.names.overlap(tokens) + learned
        self.variances = 1 / (self.eps + self.evidence[self.rows])
        sd = self.x * np.sqrt(self.variances.sum(axis=0))
        draws = self.means + (self.scale * sd + 1e-9) * self.rng.standard_normal(len(sd))
        self.arm = int(draws.argmax())
        return self.arm

    def observe(self, reward: float) -> None:
        variances = self.variances[:, self.arm]
        gain = self.x * variances / (1 + self.x**2 * variances.sum())
        self.weights[self.rows, self.arm] += gain * (reward - self.means[self.arm])
        self.evidence[self.rows, self.arm] += self.x**2
