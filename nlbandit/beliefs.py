"""What a head expects of some texts, in the form that a policy needs."""

import numpy as np

from nlbandit.config.own_parts import as_floats, finite_table, has, takes, wrong_answer
from nlbandit.protocols import Belief, Floats, Head, Policy

MOST_SD = 1e300  # a draw many times as large must still be a finite number


def means(head: Head, embeddings: Floats, n_arms: int) -> Floats:
    """Expected rewards, (texts, arms)."""
    answer = head.mean(embeddings)
    return finite_table(answer, "head", head, "mean", texts=len(embeddings), arms=n_arms)


def beliefs(
    head: Head, policy: Policy, embeddings: Floats, n_arms: int, with_sd: bool = False
) -> list[Belief]:
    """One belief per text. Its sd is 0 unless the policy or `with_sd` wants it."""
    if not len(embeddings):
        return []
    mean = means(head, embeddings, n_arms)
    sd = np.zeros_like(mean)
    dof = np.full(n_arms, np.inf)
    draws: list[Floats | None] = [None] * len(mean)
    wants_sd = with_sd or getattr(policy, "needs_sd", True)
    wants_draws = has(head, "draws") and takes(policy.chances, "draws")
    if wants_draws:
        draws = [_draws(head, z, n_arms) for z in embeddings]
    if wants_sd and has(head, "spread"):
        reads_dof = getattr(policy, "chooses_by_draw", False) and not wants_draws
        sd, dof = _spread(head, embeddings, n_arms, reads_dof)
    elif wants_sd and has(head, "draws"):
        sd = np.array([_draws(head, z, n_arms).std(axis=0) for z in embeddings])
    return [Belief(mean[row], sd[row], dof, draws[row]) for row in range(len(mean))]


def _spread(head: Head, embeddings: Floats, n_arms: int, reads_dof: bool) -> tuple[Floats, Floats]:
    answer = head.spread(embeddings)
    if not (isinstance(answer, tuple | list) and len(answer) == 2):
        raise wrong_answer("head", head, "spread", "a pair, sd and degrees of freedom,", answer)
    sd = finite_table(answer[0], "head", head, "spread", texts=len(embeddings), arms=n_arms)
    if sd.min() < 0 or sd.max() > MOST_SD:
        expected = f"an sd of at least 0 and at most {MOST_SD:g}"
        raise wrong_answer("head", head, "spread", expected, sd)
    dof = as_floats(answer[1] if reads_dof else np.inf)
    if dof.shape not in [(), (1,), (n_arms,)] or not (dof > 2).all():  # or Student's t has no sd
        expected = f"degrees of freedom above 2, one number or one per arm ({n_arms}),"
        raise wrong_answer("head", head, "spread", expected, answer[1])
    return sd, np.broadcast_to(dof, n_arms)


def _draws(head: Head, embedding: Floats, n_arms: int) -> Floats:
    answer = head.draws(embedding)  # type: ignore[attr-defined]
    return finite_table(answer, "head", head, "draws", samples=None, arms=n_arms)
