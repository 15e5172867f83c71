"""One arm's Bayesian linear regression, from embeddings to its reward."""

import math
from functools import lru_cache, partial

import numpy as np
from scipy.linalg.lapack import dtpqrt, dtrtrs
from threadpoolctl import ThreadpoolController

from nlbandit.protocols import Floats

LAPACK_BLOCK = 8  # columns that it rotates at a time

# After a product, BLAS's idle threads spin, and make the encoder's next call several times slower.
one_thread = partial(ThreadpoolController().select(user_api="blas").limit, limits=1)


class LinearArm:
    """One arm's posterior over the weights w in: reward = trust · m + w · z + noise.

    z is the embedding. m is the prior mean, which is 0 in the original, and `trust` its weight.
    In place of the running sums it keeps their Cholesky factor, the triangular `root` R with

        RᵀR = Σ [z m r]ᵀ [z m r] + diag(eps, …, eps, 0, 0).

    The top left is the precision, eps · I + Σ zzᵀ. Unlike its inverse, the factor stays accurate
    when `eps` is tiny or texts are alike.
    """

    def __init__(self, width: int, eps: float) -> None:
        self.eps = eps
        self.trust = 1.0
        self.root = diagonal_root(width, eps)
        self._root_is_shared = True  # until the first reward, so that idle arms take no memory
        self._weights: Floats | None = None

    @property
    def precision(self) -> Floats:
        return self.root[:-2, :-2].T @ self.root[:-2, :-2]

    @property
    def weights(self) -> Floats:
        """The posterior mean: precision⁻¹ Σ z (r − trust · m)."""
        return solve_upper(self.root[:-2, :-2], self.root[:-2, -2:] @ [-self.trust, 1])

    @property
    def residual(self) -> float:
        """The square root of the squared errors plus the prior's penalty on the weights."""
        return math.hypot(*self.root[-2:, -2:] @ [-self.trust, 1])

    def update(self, z: Floats, targets: Floats, trust: float) -> None:
        """`targets` holds m and r for each row of `z`."""
        rows = np.column_stack([z, targets])
        self.root = add_rows(self.root, rows, in_place=not self._root_is_shared)
        self._root_is_shared = False
        self.trust = trust
        self._weights = None

    def fade(self, share: float, trust: float) -> None:
        """Keep this share of every reward's weight, and all of the prior's."""
        width = len(self.root) - 2
        lost_prior = np.eye(width, width + 2) * (self.eps * (1 - share)) ** 0.5
        self.root = add_rows(self.root * share**0.5, lost_prior, triangular=width)
        self.trust = trust
        self._weights = None

    def mean(self, z: Floats) -> Floats:
        if self._weights is None:
            self._weights = self.weights
        return z @ self._weights

    def variance(self, z: Floats) -> Floats:
        """zᵀ precision⁻¹ z for each row, in units of the reward noise."""
        return np.square(solve_upper(self.root[:-2, :-2], z.T, transposed=True)).sum(axis=0)


# These call LAPACK directly, because SciPy's checks cost more than work of this size.
def solve_upper(upper: Floats, right: Floats, transposed: bool = False) -> Floats:
    """upper⁻¹ right, or the same with the transpose of `upper`."""
    return dtrtrs(upper, right, trans=transposed)[0] if len(right) else right


def add_rows(root: Floats, rows: Floats, in_place: bool = False, triangular: int = 0) -> Floats:
    """The triangular R with RᵀR = rootᵀ root + rowsᵀ rows.

    `triangular` counts the last rows that form an upper triangle themselves, which saves work.
    """
    block = min(LAPACK_BLOCK, len(root))
    return dtpqrt(triangular, block, root, rows, overwrite_a=in_place)[0]


@lru_cache(maxsize=4)
def diagonal_root(width: int, eps: float) -> Floats:
    """The root of diag(eps, …, eps, 0, 0). Callers share it, and must not change it."""
    return np.asfortranarray(np.diag([*np.full(width, eps**0.5), 0.0, 0.0]))
