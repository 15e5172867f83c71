"""Does `auto` follow a change that nobody tells it of? The study of docs/service/auto.md.

make change
"""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from experiments import cases, tasks
from experiments.auto import run as auto
from nlbandit import Config, NeuralLinear
from nlbandit.data import Stream

AGENTS = {
    "auto": Config.load("auto"),
    "holds_on": Config.load("auto", head_options={}),
}
FALSE_ZEROS = 300
SOON = 500  # texts before and after the change, on which the confidence is measured


class Trial(NamedTuple):
    stream: Stream
    labels: list[str]  # the right arm at each step
    affected: np.ndarray  # which texts are of the kind that changes
    judged_from: int
    n_false_zeros: int = 0


def changed_half_way(stream: Stream, before: list[str], after: list[str]) -> Trial:
    half = len(stream) // 2
    return Trial(stream, before[:half] + after[half:], np.not_equal(before, after), half)


def swap(task: str, seed: int, split: str) -> Trial:
    """The task's two busiest arms swap their texts."""
    stream = tasks.stream(task, seed, split)
    (first, _), (second, _) = Counter(stream.labels).most_common(2)
    swapped = [{first: second, second: first}.get(label, label) for label in stream.labels]
    return changed_half_way(stream, stream.labels, swapped)


def move(seed: int, split: str) -> Trial:
    """Three common topics of Banking77 move to other teams."""
    config = Config(dataset="banking77", split=split)
    before, after = tasks.before_and_after_moving(seed, config)
    return changed_half_way(before, before.labels, after.labels)


def zeros(seed: int, split: str) -> Trial:
    """HWU64's scenarios, whose first rewards are all reported as 0."""
    stream = tasks.stream("scenarios", seed, split)
    return Trial(stream, stream.labels[:1000], np.full(1000, True), 700, FALSE_ZEROS)


def steady(seed: int, split: str) -> Trial:
    """HWU64's scenarios with noisy clicks, of which only the hits are reported. Nothing changes."""
    stream = tasks.stream("scenarios", seed, split)
    return Trial(stream, stream.labels, np.full(len(stream), True), 0)


TRIALS = {
    "swap": (partial(swap, "scenarios"), "scenarios"),
    "swap_corrected": (partial(swap, "scenarios"), "scenarios"),
    "swap_teams": (partial(swap, "teams"), "topics"),
    "swap_departments": (partial(swap, "departments"), "tools"),
    "swap_desks": (partial(swap, "desks"), "hwu64"),
    "move": (move, "topics"),
    "move_corrected": (move, "topics"),
    "zeros": (zeros, "scenarios"),
    "silent_clicks": (steady, "scenarios"),
}


def play(name: str, agent_name: str, seed: int, split: str) -> dict[str, float]:
    make_trial, source = TRIALS[name]
    stream, labels, affected, start, n_false_zeros = make_trial(seed, split)
    encoder = auto.encoder_of("auto", source, split)
    agent = NeuralLinear(stream.arms, AGENTS[agent_name], seed, encoder=encoder)
    for step, label in enumerate(labels):
        decision = agent.act(stream.texts[step], precision=0.9)
        is_right = decision.arm == label
        if name == "silent_clicks":
            if stream.reward(step, decision.arm):
                agent.observe(decision.id, 1)
        elif name.endswith("corrected") and not is_right:
            agent.correct(decision.id, label)
        else:
            agent.observe(decision.id, is_right and step >= n_false_zeros)

    history = agent.history()
    steps = history.assign(right=history.arm == labels)[affected]
    return {
        "right": steps.right.loc[start:].mean(),
        "confidence_before": steps.confidence.loc[start - SOON : start - 1].mean(),
        "confidence_after": steps.confidence.loc[start : start + SOON - 1].mean(),
        "sure_and_wrong": (steps.sure & ~steps.right).loc[start:].mean(),
    }


if __name__ == "__main__":
    cases.main(play, {"trial": list(TRIALS), "name": list(AGENTS)}, "change/runs.csv")
