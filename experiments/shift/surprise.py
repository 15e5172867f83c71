"""Notebook 3's schedule, which trains when the latest rewards are lower than the head expected."""

from collections import deque

import numpy as np

from nlbandit.protocols import Floats


class WhenSurprised:
    def __init__(self, shortfall: float) -> None:
        self.shortfall = shortfall
        self.errors: deque[float] = deque(maxlen=50)

    def watch(self, errors: Floats) -> None:
        self.errors.extend(errors)

    def due(self, n_samples: int, last_phase: int) -> bool:
        rested = n_samples - last_phase >= 200
        return rested and bool(np.mean(self.errors) < -self.shortfall)
