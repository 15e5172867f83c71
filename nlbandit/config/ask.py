"""Ask a part, and check its answer. A wrong one is an error that names the part and the method."""

import inspect
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from functools import lru_cache
from typing import Any

import numpy as np

from nlbandit.errors import BanditError
from nlbandit.protocols import Belief, Floats, Ints

MOST_TEXTS = 20_000  # that the encoder gets at once
MOST_ROWS = 1000  # that the head gets at once
MOST_SD = 1e300  # a draw many times as large must still be a finite number


def takes(method: Callable[..., Any], name: str) -> bool:
    """Whether a method has a parameter of this name."""
    return name in _parameters(getattr(method, "__func__", method))


def has_draws(head: Any) -> bool:
    return callable(getattr(head, "draws", None))


def embeddings(encoder: Any, texts: Sequence[str], width: int | None) -> Floats:
    """One row per text. A repeated text is embedded once."""
    distinct = list(dict.fromkeys(texts))
    if not distinct:
        return np.empty((0, width or 0))
    pieces = []
    for start in range(0, len(distinct), MOST_TEXTS):
        piece = distinct[start : start + MOST_TEXTS]
        shape = {"texts": len(piece), "width": width}
        pieces.append(_finite(encoder.embed(piece), shape, "encoder", encoder, "embed"))
    rows = {text: row for row, text in enumerate(distinct)}
    return np.concatenate(pieces)[[rows[text] for text in texts]]


def batches(encoder: Any, texts: Sequence[str], width: int) -> Iterator[tuple[list[int], Any]]:
    """Positions in `texts`, with embeddings that have a gradient."""
    expected = f"pairs of positions and a tensor of shape (positions, {width}) with a gradient"
    covered: list[int] = []
    found = encoder.batches(texts)
    for batch in found if np.iterable(found) else [found]:
        if not _is_batch(batch, len(texts), width):
            raise _wrong("encoder", encoder, "batches", expected, f"{batch!r:.200}")
        covered += [int(row) for row in batch[0]]
        yield batch[0], batch[1]
    if sorted(covered) != list(range(len(texts))):
        expected = f"each of the {len(texts)} positions once"
        raise _wrong("encoder", encoder, "batches", expected, f"{covered!r:.200}")


def reset(head: Any, priors: Floats, encoder: Any) -> None:
    if takes(head.reset, "views"):
        head.reset(priors, views=getattr(encoder, "views", None))
    else:
        head.reset(priors)


def update(head: Any, rows: Floats, arms: Ints, rewards: Floats, sample_numbers: Ints) -> None:
    if takes(head.update, "sample_numbers"):
        head.update(rows, arms, rewards, sample_numbers=sample_numbers)
    else:
        head.update(rows, arms, rewards)


def means(head: Any, rows: Floats, n_arms: int) -> Floats:
    return _finite(head.mean(rows), {"texts": len(rows), "arms": n_arms}, "head", head, "mean")


def beliefs(
    head: Any, policy: Any, rows: Floats, n_arms: int, with_sd: bool = False
) -> list[Belief]:
    """What the head expects of each row. The sd is 0 unless the policy or `with_sd` wants it."""
    wants_sd = with_sd or getattr(policy, "needs_sd", True)
    wants_draws = has_draws(head) and takes(policy.chances, "draws")
    sd_from_draws = wants_sd and has_draws(head) and not hasattr(head, "spread")
    found = []
    for start in range(0, len(rows), MOST_ROWS):
        piece = rows[start : start + MOST_ROWS]
        mean = means(head, piece, n_arms)
        sd = np.zeros_like(mean)
        dof = np.full(n_arms, np.inf)
        if wants_sd and hasattr(head, "spread"):
            reads_dof = getattr(policy, "chooses_by_draw", False) and not wants_draws
            sd, dof = _spread(head, piece, n_arms, reads_dof)
        for row, embedding in enumerate(piece):
            draws = _draws(head, embedding, n_arms) if wants_draws or sd_from_draws else None
            if draws is not None and sd_from_draws:
                sd[row] = draws.std(axis=0)
            found.append(Belief(mean[row], sd[row], dof, draws if wants_draws else None))
    return found


def tuning_point(head: Any, n_rewards: int) -> int:
    if not hasattr(head, "tuning_point"):
        return 0
    point = head.tuning_point(n_rewards)
    if not isinstance(point, numbers.Real) or point not in range(n_rewards + 1):
        expected = f"a whole number from 0 to {n_rewards}"
        raise _wrong("head", head, "tuning_point", expected, f"{point!r:.200}")
    return int(float(point))


def tune(head: Any, n_rewards: int) -> dict[str, float]:
    settings = head.tune(n_rewards)
    if isinstance(settings, Mapping) and all(isinstance(name, str) for name in settings):
        values = _numbers(list(settings.values()))
        if values is not None and values.ndim == 1:
            return dict(zip(settings, values.tolist(), strict=True))
    raise _wrong("head", head, "tune", "a dict of name: number", f"{settings!r:.200}")


def chances(policy: Any, belief: Belief, n_samples: int) -> Floats:
    optional = {} if belief.draws is None else {"draws": belief.draws}
    answer = policy.chances(belief.mean.copy(), belief.sd, n_samples, **optional)
    found = _numbers(answer)
    has_shape = found is not None and found.shape == belief.mean.shape
    if found is not None and has_shape and found.min() >= 0 and abs(found.sum() - 1) < 1e-6:
        return found
    raise BanditError(
        f"The policy {type(policy).__name__} must give {len(belief.mean)} chances from `chances`, "
        f"one per allowed arm, that are not negative and sum to 1. It gave {answer!r:.200}."
    )


def draw(policy: Any, belief: Belief, uniforms: Floats) -> int:
    arm = policy.draw(belief, uniforms)
    if not isinstance(arm, numbers.Integral) or int(arm) not in range(len(uniforms)):
        expected = f"the number of an allowed arm, from 0 to {len(uniforms) - 1},"
        raise _wrong("policy", policy, "draw", expected, f"{arm!r:.200}")
    return int(arm)


def due(schedule: Any, n_samples: int, last_phase: int) -> bool:
    answer = schedule.due(n_samples, last_phase)
    # `errors and errors[-1] < 0` gives an empty list for "no", and a bare `if` gives None.
    is_empty = isinstance(answer, Sized) and getattr(answer, "ndim", 1) > 0 and not len(answer)
    if answer is None or is_empty:
        return False
    found = _numbers(answer)
    if found is None or found.size != 1 or np.isnan(found).any():
        raise _wrong("schedule", schedule, "due", "True or False", f"{answer!r:.200}")
    return bool(found.item())


def _spread(head: Any, rows: Floats, n_arms: int, reads_dof: bool) -> tuple[Floats, Floats]:
    answer = head.spread(rows)
    is_pair = isinstance(answer, tuple | list) and len(answer) == 2
    if not is_pair:
        raise _wrong("head", head, "spread", "a pair, sd and degrees of freedom", _shown(answer))
    sd = _finite(answer[0], {"texts": len(rows), "arms": n_arms}, "head", head, "spread")
    if (sd < 0).any() or (sd > MOST_SD).any():
        expected = f"an sd of at least 0 and at most {MOST_SD:g}"
        raise _wrong("head", head, "spread", expected, f"{sd.min():g} to {sd.max():g}")
    if not reads_dof:
        return sd, np.full(n_arms, np.inf)
    dof = _numbers(answer[1])  # with 2 or fewer, Student's t has no sd
    if dof is None or dof.shape not in [(), (1,), (n_arms,)] or not (dof > 2).all():
        expected = f"degrees of freedom above 2, one number or one per arm ({n_arms})"
        raise _wrong("head", head, "spread", expected, f"{answer[1]!r:.200}")
    return sd, np.broadcast_to(dof, n_arms)


def _draws(head: Any, embedding: Floats, n_arms: int) -> Floats:
    return _finite(head.draws(embedding), {"samples": None, "arms": n_arms}, "head", head, "draws")


def _is_batch(batch: Any, n_texts: int, width: int) -> bool:
    if not isinstance(batch, tuple | list) or len(batch) != 2 or not np.iterable(batch[0]):
        return False
    rows, tensor = batch
    has_shape = getattr(tensor, "shape", None) == (len(rows), width)
    in_range = all(row in range(n_texts) for row in rows)
    return has_shape and in_range and getattr(tensor, "requires_grad", False)


def _finite(answer: Any, shape: dict[str, int | None], role: str, part: Any, method: str) -> Floats:
    """`shape` names each axis and gives its length, or None where any length above 0 will do."""
    found = _numbers(answer)
    if found is not None and found.ndim == len(shape) and found.size:
        lengths = zip(shape.values(), found.shape, strict=True)
        if all(wanted in (None, length) for wanted, length in lengths):
            if np.isfinite(found).all():
                return found
            raise _wrong(role, part, method, "finite numbers", "NaN or infinity")
    axes = ", ".join(shape)
    sizes = ", ".join(str(length or "any") for length in shape.values())
    raise _wrong(role, part, method, f"numbers of shape ({axes}), here ({sizes})", _shown(answer))


def _numbers(answer: Any) -> Floats | None:
    if answer is None or isinstance(answer, str):  # NumPy would make NaN of None, and 1 of "1"
        return None
    try:
        return np.asarray(answer, dtype=float)
    except (TypeError, ValueError, RuntimeError):  # the last from a tensor with a gradient
        return None


def _shown(answer: Any) -> str:
    found = _numbers(answer)
    return f"{answer!r:.200}" if found is None else f"shape {found.shape}"


def _wrong(role: str, part: Any, method: str, expected: str, given: str) -> BanditError:
    name = type(part).__name__
    return BanditError(f"The {role} {name} must give {expected} from `{method}`. It gave {given}.")


@lru_cache(maxsize=256)
def _parameters(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)
