"""Parts as a researcher might write them, for the study's tests and the service's."""

import numpy as np

from nlbandit.trainer import Trainer
from nlbandit.variants.policies import Greedy

SEEDED = """
class Seeded:
    def __init__(self, seed=-1):
        self.seed = seed

    def chances(self, mean, sd, n_samples):
        return [1 / len(mean)] * len(mean)
"""


class Flat:
    def reset(self, priors):
        pass

    def update(self, embeddings, arms, rewards):
        pass

    def mean(self, embeddings):
        return np.zeros((len(embeddings), 3))


class Doubtful(Flat):
    def spread(self, embeddings):
        return np.ones((len(embeddings), 3)), np.inf


class Ensemble(Flat):
    def draws(self, embedding):
        return np.array([[3, 1, 2], [3, 2, 1], [1, 2, 3], [5, 5, 0]])


class Client(Greedy):
    def __init__(self, token, seed=None):
        self.token, self.seed = token, seed


def answering(method, answer, base=Doubtful):
    extra = {"tuning_point": lambda self, n: n, "tune": lambda self, n: {}}
    return type("Odd", (base,), extra | {method: lambda self, *_: answer})


class Fixed:
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    def chances(self, mean, sd, n_samples):
        self.asked.append((mean, sd, n_samples))
        return self.answer


class Absolute(Trainer):
    def losses(self, outputs, rewards):
        known = rewards.isfinite()
        return (outputs[known] - rewards[known]).abs()
