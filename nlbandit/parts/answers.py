"""Check what a part answers, and say what it should have."""

from typing import Any

import numpy as np

from nlbandit.errors import AgentFailed
from nlbandit.protocols import Floats


def has(part: Any, method: str) -> bool:
    return callable(getattr(part, method, None))


def has_gradient(answer: Any, shape: tuple[int, ...]) -> bool:
    return getattr(answer, "requires_grad", False) and answer.shape == shape


def as_floats(answer: Any) -> Floats:
    """A part's answer as an array. What is not numbers becomes NaN, which fails every check."""
    try:
        return np.asarray(None if isinstance(answer, str) else answer, dtype=float)
    except (TypeError, ValueError, RuntimeError):  # the last from a tensor with a gradient
        return np.array(np.nan)


def finite_table(answer: Any, role: str, part: Any, method: str, **axes: int | None) -> Floats:
    """Check an answer's shape. `axes` gives the length of each, or None if any length will do."""
    table = as_floats(answer)
    lengths = zip(axes.values(), table.shape, strict=False)
    has_shape = table.ndim == 2 and all(wanted in (None, length) for wanted, length in lengths)
    if has_shape and table.size and np.isfinite(table).all():
        return table
    sizes = ", ".join(str(length or "any") for length in axes.values())
    expected = f"finite numbers of shape ({', '.join(axes)}), here ({sizes}),"
    raise wrong_answer(role, part, method, expected, answer)


def wrong_answer(role: str, part: Any, method: str, expected: str, answer: Any) -> AgentFailed:
    shape = f", of shape {answer.shape}" if hasattr(answer, "shape") else ""
    return AgentFailed(
        f"The {role} {type(part).__name__} must give {expected} from `{method}`. "
        f"It gave {answer!r:.200}{shape}."
    )
