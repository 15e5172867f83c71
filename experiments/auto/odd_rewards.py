"""Does a preset break on odd rewards? Four trials on Banking77, for docs/service/auto.md.

python -m experiments.auto.odd_rewards [--split tune]
"""

import argparse
from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments import tasks
from experiments.auto import run as auto
from nlbandit import NeuralLinear
from nlbandit.protocols import Floats

Ticket = tuple[str, str]  # a text and its topic
Figures = Iterator[tuple[str, float]]
Make = Callable[[list[str]], NeuralLinear]
TEAMS = [f"team {number}" for number in range(tasks.TEAMS)]


def play(agent: NeuralLinear, tickets: list[Ticket], reward: Callable[[str, str], float]) -> Floats:
    """Each text's reward. `reward` takes the text's topic and the chosen arm."""
    earned = []
    for text, topic in tickets:
        decision = agent.act(text)
        earned.append(reward(topic, decision.arm))
        agent.observe(decision.id, earned[-1])
    return np.array(earned)


def of_topics(tickets: list[Ticket], count: int, n_texts: int) -> tuple[list[str], list[Ticket]]:
    """The first `count` topics to come, and their texts, over again if there are too few."""
    topics = list(dict.fromkeys(topic for _, topic in tickets))[:count]
    theirs = [ticket for ticket in tickets if ticket[1] in topics]
    return topics, (theirs * n_texts)[:n_texts]


def is_right(topic: str, arm: str) -> float:
    return float(topic == arm)


def wild_reward(make: Make, tickets: list[Ticket]) -> Figures:
    """The share right on texts 1,000 to 1,200 after it, less that of a clean run."""
    topics, tickets = of_topics(tickets, 25, 1500)
    clean = make(topics)
    play(clean, tickets[:299], is_right)
    agents = {wild: deepcopy(clean) for wild in (1_000_000, -1000)}
    right = play(clean, tickets[299:], is_right)[-200:].mean()
    for wild, agent in agents.items():
        agent.observe(agent.act(tickets[299][0]).id, wild)
        yield f"wild {wild}", play(agent, tickets[300:], is_right)[-200:].mean() - right


def zeros_first(make: Make, tickets: list[Ticket]) -> Figures:
    """300 zeros, then 0.001 for a right choice. The share right on the next texts 400 to 500."""
    topics, tickets = of_topics(tickets, 12, 800)
    agent = make(topics)
    play(agent, tickets[:300], lambda topic, arm: 0)
    earned = play(agent, tickets[300:], lambda topic, arm: 0.001 * is_right(topic, arm))
    yield "zeros first", 1000 * earned[-100:].mean()


def sure_thing(make: Make, tickets: list[Ticket]) -> Figures:
    """One arm earns 0. The other earns 1 on a third of a dozen topics and −3 elsewhere.

    Its first try lost. The figures are the share of the best possible reward.
    """
    topics, tickets = of_topics(tickets, 12, 601)
    paying = topics[1::3]
    agent = make(TEAMS[:2])
    agent.learn([tickets[0][0]], [TEAMS[1]], [-3])

    def reward(topic: str, arm: str) -> float:
        return 0 if arm == TEAMS[0] else 1 if topic in paying else -3

    earned = play(agent, tickets[1:], reward)
    possible = np.isin([topic for _, topic in tickets[1:]], paying)
    yield "sure thing, texts 1 to 400", earned[:400].sum() / possible[:400].sum()
    yield "sure thing, texts 401 to 600", earned[400:].sum() / possible[400:].sum()


def new_arm(make: Make, tickets: list[Ticket]) -> Figures:
    """Teams without one topic, which then gets an arm. Its share of texts, before any reward."""
    new_topic = tickets[0][1]
    team_of = {topic: TEAMS[i % len(TEAMS)] for i, topic in enumerate(sorted(tasks.topics().arms))}
    others = [ticket for ticket in tickets if ticket[1] != new_topic]
    agent = make(TEAMS)
    play(agent, others[:1500], lambda topic, arm: is_right(team_of[topic], arm))
    agent.add_arm("new", new_topic.replace("_", " "))
    own = [ticket for ticket in tickets if ticket[1] == new_topic]
    for whose, theirs in {"its own": own, "the others'": others[1500:2000]}.items():
        decisions = agent.act([text for text, _ in theirs])
        yield f"new arm, {whose} texts", np.mean([decision.arm == "new" for decision in decisions])


def trials(preset: str, encoder: Any, seed: int, split: str) -> Figures:
    def make(arms: list[str]) -> NeuralLinear:
        return NeuralLinear(arms, preset, seed, encoder=Shared(encoder))

    stream = tasks.stream("topics", seed, split)
    tickets = list(zip(stream.texts, stream.labels, strict=True))
    yield from sure_thing(make, tickets)
    if seed < 5:  # the others take longer
        for trial in (wild_reward, zeros_first, new_arm):
            yield from trial(make, tickets)


class Shared:
    """Copies of an agent share this encoder."""

    def __init__(self, encoder: Any) -> None:
        self.embed = encoder.embed
        self.views = encoder.views

    def __deepcopy__(self, memo: object) -> "Shared":
        return self


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("figures/local/auto/odd_rewards.csv"))
    parser.add_argument("--split", choices=["tune", "report"], default="report")
    parser.add_argument("--presets", nargs="+", default=["auto", "adaptive"])
    args = parser.parse_args()
    rows = []
    for preset, seed in product(args.presets, range(10)):
        for trial, value in trials(preset, auto.encoder_of(preset, "topics"), seed, args.split):
            rows.append({"trial": trial, "name": preset, "seed": seed, "value": round(value, 4)})
    table = pd.DataFrame(rows)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(args.out, index=False)
    print(table.groupby(["trial", "name"]).value.agg(["mean", "min", "max"]).round(2))


if __name__ == "__main__":
    main()
