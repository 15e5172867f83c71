"""The linear head's regression with a polynomial kernel, in bounded memory."""

import math

import numpy as np

from nlbandit.config import Config
from nlbandit.head import solve
from nlbandit.protocols import Floats
from nlbandit.variants.fading import FadingHead, FadingPosterior

# A text joins an arm's support if this share of its prior variance is new.
MIN_NOVELTY = 1e-6


class KernelPosterior(FadingPosterior):
    """One arm's posterior under the kernel (z·z′)^degree.

    The features are coordinates in the span of the arm's first `max_support` distinct texts
    (Nyström). Up to that cap this is an exact Gaussian process. Later texts still move the
    posterior, within that span, unless the span is renewed under `half_life`.
    """

    def __init__(self, width: int, config: Config) -> None:
        super().__init__(0, config)  # it has a feature for each text of the support
        self.support: Floats = np.empty((0, width))
        self.basis: Floats = np.empty((0, 0))  # upper Cholesky factor of the support's kernel

    def update(self, z: Floats, *targets: float) -> None:
        if self.config.half_life and self._is_full():
            self._make_room()
        features = self._project(z[None])[0] if self._is_full() else self._admit(z[None])
        super().update(features, *targets)

    def _is_full(self) -> bool:
        return self.width == self.config.max_support

    def _make_room(self) -> None:
        """Drop the oldest quarter of the support. What the rest can express is kept."""
        first_kept = math.ceil(self.width / 4)
        rotation, basis = np.linalg.qr(self.basis[:, first_kept:])
        rotated = np.column_stack([self.root[:, :-2] @ rotation, self.root[:, -2:]])
        self.root = np.asfortranarray(np.linalg.qr(rotated, mode="r"))
        self.basis = np.asfortranarray(basis)
        self.support = self.support[first_kept:]
        self.width = len(self.support)

    def mean(self, z: Floats) -> Floats:
        if self._weights is None:  # one per support text, so that no decision needs a solve
            self._weights = solve(self.basis, self.weights)
        return self._kernel(z) @ self._weights

    def uncertainty(self, z: Floats) -> Floats:
        features, outside = self._project(z)
        return super().uncertainty(features) + outside / self.config.eps

    def _kernel(self, z: Floats) -> Floats:
        cosines = z @ self.support.T
        kernel = cosines
        for _ in range(self.config.kernel_degree - 1):  # several times faster than a power
            kernel = kernel * cosines
        return kernel

    def _project(self, z: Floats) -> tuple[Floats, Floats]:
        """Each row's features, and the prior variance that lies outside the support's span."""
        features = solve(self.basis, self._kernel(z).T, transposed=True).T
        prior_variance = np.square(z).sum(axis=1) ** self.config.kernel_degree
        outside = prior_variance - np.square(features).sum(axis=1)
        return features, outside.clip(min=0)

    def _admit(self, z: Floats) -> Floats:
        """The features of one row, after adding it to the support if it brings something new."""
        features, outside = self._project(z)
        if outside[0] < MIN_NOVELTY:
            return features
        features = np.column_stack([features, np.sqrt(outside)])
        size = self.width

        basis = np.zeros((size + 1, size + 1), order="F")
        basis[:size, :size] = self.basis
        basis[:, size] = features[0]

        # Earlier texts have no part in the new direction, so it enters at its prior.
        root = np.zeros((size + 3, size + 3), order="F")
        root[:size, :size] = self.root[:size, :size]
        root[size, size] = self.config.eps**0.5
        root[:size, -2:] = self.root[:size, -2:]
        root[-2:, -2:] = self.root[-2:, -2:]

        self.support = np.vstack([self.support, z])
        self.width += 1
        self.basis = basis
        self.root = root
        return features


class KernelHead(FadingHead):
    def new_block(self, width: int) -> KernelPosterior:
        return KernelPosterior(width, self.config)
