"""What a decision of `auto` costs, beside `adaptive` in float32, and as it grows old.

python -m benchmarks.auto_cost          needs an idle machine
python -m benchmarks.auto_cost edits    what a revision, a correction and `forget` cost
"""

import sys
from functools import partial
from itertools import cycle, islice
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks.light_worker import Indifferent
from benchmarks.live import REPEATS, Known, decide
from benchmarks.measure import side_by_side
from experiments import tasks
from experiments.auto import run as auto
from nlbandit import NeuralLinear
from nlbandit_service.store.log import Log

KNOWN = 4000  # texts, over which an agent is aged
EDITS = 20  # of each kind, on decisions drawn at random


def aged(preset: str, task: str, n: int) -> NeuralLinear:
    """An agent with `n` rewarded decisions. One in five was made to go to a random arm."""
    stream = tasks.stream(task, seed=0)
    agent = NeuralLinear(stream.arms, preset)
    head = agent.head
    encoder = agent.encoder
    tickets = list(zip(stream.texts, stream.labels, strict=True))[:KNOWN]
    agent.head = Indifferent()
    known = Known(auto.encoder_of(preset, task), tickets)
    known.views = getattr(encoder, "views", None)
    # Behind the agent's back, or it would embed its samples again.
    agent.bandit.parts.encoder.part = known
    rng = np.random.default_rng(0)
    coming = cycle(tickets)
    for _ in range(n // 500):
        texts, labels = zip(*islice(coming, 500), strict=True)
        arms = np.where(rng.random(500) < 0.8, labels, rng.choice(stream.arms, 500))
        decisions = agent.act(texts, allowed=arms[:, None])
        agent.observe([decision.id for decision in decisions], arms == labels)
    agent.bandit.parts.encoder.part = encoder
    agent.head = head
    agent.train()
    return agent


def edits(task: str, n: int = 20_000) -> None:
    """One edit of the log and the decision after it, against a decision alone."""
    agent = aged("auto", task, n)
    stream = tasks.stream(task, seed=0)
    fresh = cycle(list(zip(stream.texts, stream.labels, strict=True))[KNOWN:])
    history = agent.history().sample(frac=1, random_state=0)
    misses = iter(history[history.reward == 0].itertuples())
    next_decision = decide(agent, fresh)
    changes = {
        "revision": lambda miss: agent.observe(miss.id, 1, revise=True),
        "correction": lambda miss: agent.correct(miss.id, min(set(agent.arms) - {miss.arm})),
        "forget": lambda miss: agent.forget(miss.id),
    }
    for name, change in changes.items():
        ratios = []
        for miss in islice(misses, EDITS):
            (usual,) = side_by_side(next_decision, repeats=5)
            edit, refit = side_by_side(partial(change, miss), next_decision, repeats=1)
            ratios.append((edit + refit - usual) / usual)
        within = np.mean(np.less(ratios, 20))
        print(
            f"{task}, {name}: median {np.median(ratios):.0f}x, at most {max(ratios):.0f}x", end=""
        )
        print(f", {within:.0%} under 20x", flush=True)


def gigabytes() -> float:
    return psutil.Process().memory_info().rss / 1e9


def main() -> None:
    agents = {}
    for key in [
        ("auto", "topics", 5000),
        ("auto", "topics", 50_000),
        ("adaptive", "topics", 5000),
        ("auto", "reviews", 5000),
        ("adaptive", "reviews", 5000),
    ]:
        auto.encoder_of(*key[:2])
        before = gigabytes()
        agents[key] = aged(*key)
        print(*key, f"adds {gigabytes() - before:.2f} GB", flush=True)
    print("The agents are aged. From here on the machine must be idle.", flush=True)

    for task in ("topics", "reviews"):
        stream = tasks.stream(task, seed=0)
        fresh = list(zip(stream.texts, stream.labels, strict=True))[KNOWN:]
        works = {key: decide(agents[key], iter(fresh)) for key in agents if key[1] == task}
        seconds = dict(zip(works, side_by_side(*works.values(), repeats=REPEATS), strict=True))
        young = seconds["auto", task, 5000]
        ratio = young / seconds["adaptive", task, 5000]
        print(f"{task}: auto takes {young * 1e3:.1f} ms, {ratio:.2f}x adaptive's time")
        if task == "topics":
            print(f"at 50,000 against 5,000: {seconds['auto', task, 50_000] / young:.2f}x")


if __name__ == "__main__":
    if sys.argv[1:] == ["edits"]:
        with patch.object(Log, "_scrub"):  # erasing takes as long as copying the file
            edits("topics")
            edits("teams")
    else:
        main()
