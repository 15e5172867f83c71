"""The head: Bayesian linear regression from an embedding z to each arm's reward r.

The model is that of Riquelme, Tucker and Snoek (2018), section 3, "Linear Methods":

    r = w · z + noise,   noise ~ Normal(0, σ²)
    σ² ~ Inverse-Gamma(a, b),   w | σ² ~ Normal(μ, σ² Λ⁻¹)

Before any reward, μ = 0, Λ = eps · I, a = a₀ and b = b₀. `plain_posterior` gives all four
after some rewards. `Posterior` reaches the same values, one reward at a time.
"""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.linalg.lapack import dtpqrt, dtrtrs
from threadpoolctl import ThreadpoolController

from nlbandit.config import Config
from nlbandit.protocols import Floats, Ints

# After a product, BLAS's idle threads spin, and make the encoder's next call several times slower.
one_thread = partial(ThreadpoolController().select(user_api="blas").limit, limits=1)


def plain_posterior(z: Floats, r: Floats, config: Config) -> tuple[Any, ...]:
    """The paper's equations for one arm. `z` has a row for each of the rewards `r`."""
    precision = config.eps * np.eye(z.shape[1]) + z.T @ z  # Λ = Λ₀ + ZᵀZ
    mean = np.linalg.solve(precision, z.T @ r)  # μ = Λ⁻¹ Zᵀr
    a = config.noise_a0 + len(r) / 2  # a = a₀ + n / 2
    b = config.noise_b0 + (r @ r - mean @ precision @ mean) / 2  # b = b₀ + (rᵀr − μᵀΛμ) / 2
    return precision, mean, a, b


def prior_weights(described: Floats, centred_on: Floats, config: Config) -> Floats:
    """Each arm's weights before any reward, from the embeddings of the arms' descriptions.

    In the original they are 0. With `prior_scale`, an arm starts out liking the texts that
    resemble its description more than they do the average of those in `centred_on`.
    """
    return config.prior_scale * (described - centred_on.mean(axis=0))


class Posterior:
    """One arm's posterior, in square-root form.

    The plain equations lose their accuracy when `eps` is tiny or texts are alike. So in place of
    the sums over the samples it keeps their Cholesky factor, the triangular `root`:

        root = [U  y]   with   rootᵀ root = [Λ    Zᵀr]
               [0  e]                       [rᵀZ  rᵀr]

    Multiplying out shows that Λ = UᵀU, that μ = U⁻¹y, and that e² = rᵀr − μᵀΛμ.
    """

    def __init__(self, width: int, config: Config) -> None:
        self.width = width
        self.config = config
        self.count = 0.0  # of rewards
        self.root = prior_root(width, config.eps, n_targets=1)
        self._weights: Floats | None = None

    @property
    def upper(self) -> Floats:
        """U."""
        return self.root[: self.width, : self.width]

    @property
    def last_column(self) -> Floats:
        """y, and then e."""
        return self.root[:, -1]

    @property
    def precision(self) -> Floats:
        """Λ = UᵀU."""
        return self.upper.T @ self.upper

    @property
    def weights(self) -> Floats:
        """The mean, μ = U⁻¹y."""
        return solve(self.upper, self.last_column[: self.width])

    @property
    def a(self) -> float:
        """a = a₀ + n / 2."""
        return self.config.noise_a0 + self.count / 2

    @property
    def sqrt_b(self) -> float:
        """The square root of b = b₀ + e² / 2. With huge rewards, b itself would overflow."""
        return math.hypot(self.config.noise_b0**0.5, *self.last_column[self.width :] / 2**0.5)

    def update(self, z: Floats, *targets: float) -> None:
        """Add one sample to the sums. Its target is the reward."""
        row = np.append(z, targets)
        # Until its first reward, an arm shares the prior's root with the others.
        self.root = add_rows(self.root, row[None], in_place=self.count > 0)
        self.count += 1
        self._weights = None

    def mean(self, z: Floats) -> Floats:
        """The expected reward μ · z, for each row of `z`."""
        if self._weights is None:
            self._weights = self.weights
        return z @ self._weights

    def uncertainty(self, z: Floats) -> Floats:
        """zᵀΛ⁻¹z, which is large for a text unlike those that this arm has seen."""
        return np.square(solve(self.upper, z.T, transposed=True)).sum(axis=0)

    def sd(self, z: Floats) -> Floats:
        """Of w · z. Averaged over σ², that is Student-t with the variance b / (a − 1) · zᵀΛ⁻¹z."""
        return self.sqrt_b * np.sqrt(self.uncertainty(z) / (self.a - 1))


class BayesianHead:
    """A posterior for each arm.

    The original study has one long vector of weights, with a block for each arm. Its precision is
    0 outside those blocks, so only they are kept. Each learns how far its arm's rewards lie from
    the prior mean, which is 0 in the original.
    """

    def __init__(self, config: Config) -> None:
        self.config = config

    def reset(self, priors: Floats) -> None:
        """Forget all rewards. `priors` has a row of prior weights for each arm."""
        n_arms, width = priors.shape
        prior_reward = self.config.prior_reward
        self.offset = 1 / n_arms if prior_reward is None else prior_reward
        self.priors = priors
        self.blocks = [self.new_block(width) for _ in priors]

    @property
    def counts(self) -> Floats:
        """How many rewards each arm has had."""
        return np.array([block.count for block in self.blocks])

    def new_block(self, width: int) -> Posterior:
        return Posterior(width, self.config)

    def update(self, embeddings: Floats, arms: Ints, rewards: Floats) -> None:
        with one_thread():
            # One at a time, so that a rebuild rounds exactly as the first updates did.
            for z, arm, reward in zip(embeddings, arms, rewards, strict=True):
                prior_mean = self.offset + z @ self.priors[arm]
                self.blocks[arm].update(z, reward - prior_mean)

    def mean(self, embeddings: Floats) -> Floats:
        """Expected rewards, (texts, arms)."""
        with one_thread():
            learned = np.transpose([block.mean(embeddings) for block in self.blocks])
            return self.prior_mean(embeddings) + learned

    def prior_mean(self, embeddings: Floats) -> Floats:
        return self.offset + embeddings @ self.priors.T

    def spread(self, embeddings: Floats) -> tuple[Floats, Floats]:
        """The sd of each expected reward, and each arm's degrees of freedom, 2a."""
        with one_thread():
            sd = np.transpose([block.sd(embeddings) for block in self.blocks])
        return sd, np.array([2 * block.a for block in self.blocks])


# Triangular matrices. These call LAPACK directly, since SciPy's checks cost more than the work.


@lru_cache(maxsize=4)
def prior_root(width: int, eps: float, n_targets: int) -> Floats:
    """The root before any sample: √eps on U's diagonal, and 0 elsewhere. It is shared."""
    diagonal = [eps**0.5] * width + [0.0] * n_targets
    return np.asfortranarray(np.diag(diagonal))


def add_rows(root: Floats, rows: Floats, in_place: bool = False, triangular: int = 0) -> Floats:
    """The triangular R with RᵀR = rootᵀ root + rowsᵀ rows.

    `triangular` counts the last rows that form an upper triangle themselves, which saves work.
    """
    columns_at_a_time = min(8, len(root))
    return dtpqrt(triangular, columns_at_a_time, root, rows, overwrite_a=in_place)[0]


def solve(upper: Floats, right: Floats, transposed: bool = False) -> Floats:
    """upper⁻¹ right, or the same with the transpose of `upper`."""
    return dtrtrs(upper, right, trans=transposed)[0] if len(right) else right
