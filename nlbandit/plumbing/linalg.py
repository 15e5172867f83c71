"""Triangular matrices, through LAPACK directly: SciPy's checks cost more than work of this size."""

from functools import lru_cache, partial

import numpy as np
from scipy.linalg.lapack import dtpqrt, dtrtrs
from threadpoolctl import ThreadpoolController

from nlbandit.protocols import Floats

LAPACK_BLOCK = 8  # columns that it rotates at a time

# After a product, BLAS's idle threads spin, and make the encoder's next call several times slower.
one_thread = partial(ThreadpoolController().select(user_api="blas").limit, limits=1)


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
