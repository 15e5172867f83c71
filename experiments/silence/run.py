"""Does the guess at silence help, and does the agent claim only what it has heard?

make silence
"""

from collections.abc import Callable
from unittest.mock import patch

import numpy as np

from experiments import cases, tasks
from experiments.auto import run as auto
from nlbandit import NeuralLinear
from nlbandit_service.judging import silence

N_TEXTS = 1500
JUDGED = slice(-500, None)
DOWN = range(N_TEXTS - 500, N_TEXTS)  # the decisions for which a channel is down
PRECISION = 0.9
CORRECT = "correct"  # in place of a reward: the agent is told the right arm

# From whether a choice was right, a uniform random number and the step, to what is sent.
Report = Callable[[bool, float, int], float | str | None]


def rating(is_right: bool, luck: float, _: int) -> float | None:
    """Three in ten are rated. A right choice earns 3 or 4, and seldom 5. A wrong one, 1 or 2."""
    if luck >= 0.3:
        return None
    return (3 + (luck < 0.15) + (luck < 0.01)) if is_right else 1 + (luck < 0.15)


PATTERNS: dict[str, Report] = {
    "everything": lambda right, luck, step: float(right),
    "nothing": lambda right, luck, step: None,
    "half_of_hits": lambda right, luck, step: 1 if right and luck < 0.5 else None,
    "few_hits": lambda right, luck, step: 1 if right and luck < 0.04 else None,
    "hits_then_down": lambda right, luck, step: (
        1 if right and luck < 0.5 and step not in DOWN else None
    ),
    "corrections": lambda right, luck, step: None if right else CORRECT,
    "some_corrections": lambda right, luck, step: CORRECT if not right and luck < 0.3 else None,
    "half_of_misses": lambda right, luck, step: 0 if not right and luck < 0.5 else None,
    "spot_checks": lambda right, luck, step: float(right) if luck < 0.05 else None,
    "ratings": rating,
}


def tickets(task: str, seed: int, split: str) -> tuple[list[str], list[str]]:
    """`many_teams` has Banking77's topics dealt out to 32 arms, whose names say nothing."""
    stream = tasks.stream("topics" if task == "many_teams" else task, seed, split)
    labels = stream.labels
    if task == "many_teams":
        labels = [f"team {stream.arms.index(label) % 32}" for label in labels]
    return stream.texts[:N_TEXTS], labels[:N_TEXTS]


def serve(task: str, pattern: str, seed: int, split: str) -> tuple[NeuralLinear, np.ndarray]:
    texts, labels = tickets(task, seed, split)
    encoder = auto.encoder_of("auto", "topics" if task == "many_teams" else task, split)
    agent = NeuralLinear(sorted(set(labels)), "auto", seed, encoder=encoder)
    luck = np.random.default_rng(seed).random(N_TEXTS)
    for step, (text, label) in enumerate(zip(texts, labels, strict=True)):
        decision = agent.act(text, precision=PRECISION)
        sent = PATTERNS[pattern](decision.arm == label, luck[step], step)
        if sent == CORRECT:
            agent.correct(decision.id, label)
        elif sent is not None:
            agent.observe(decision.id, sent)
    return agent, (agent.history().arm == labels).to_numpy()


def play(task: str, pattern: str, seed: int, split: str) -> dict[str, float]:
    agent, is_right = serve(task, pattern, seed, split)
    history = agent.history()
    is_sure = history.sure.to_numpy(bool) & (pattern != "ratings")  # 0.9 is no share of stars
    figures = {"right": is_right[JUDGED].mean(), "guessed": history.guessed.sum()}
    figures |= {"sure": is_sure.sum(), "sure_and_right": is_right[is_sure].sum()}
    with patch.object(silence, "_meaning", return_value=None):
        _, without = serve(task, pattern, seed, split)
    return figures | {"without_guess": without[JUDGED].mean()}


if __name__ == "__main__":
    axes = {"task": ["scenarios", "teams", "many_teams"], "pattern": list(PATTERNS)}
    cases.main(play, axes, "silence/runs.csv", n_seeds=3)
