"""One seed gives separate generators, so that training more never changes the stream."""

from typing import Literal, get_args

import numpy as np

Purpose = Literal["stream", "exploration", "training"]


def generator(seed: int, purpose: Purpose) -> np.random.Generator:
    key = (get_args(Purpose).index(purpose),)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
