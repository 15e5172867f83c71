"""`auto` with feedback and traffic as services really have them. See docs/service/auto.md.

python -m experiments.first_day.service [--split tune] [--source topics]
"""

import argparse
from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from experiments import tasks
from experiments.auto import run as auto
from experiments.auto.odd_rewards import Figures, Shared, Ticket, of_topics
from nlbandit import NeuralLinear

Make = Callable[[list[str]], NeuralLinear]
Report = Callable[[bool], float | None]  # what is sent for a right or a wrong choice, if anything
AUTOMATIC_REPLY = "Thank you for your message. I am out of the office until Monday."


def serve(
    agent: NeuralLinear, tickets: list[Ticket], report: Report, batch: int = 1
) -> pd.DataFrame:
    rows = []
    for start in range(0, len(tickets), batch):
        texts, labels = zip(*tickets[start : start + batch], strict=True)
        decisions = agent.act(texts, precision=auto.PRECISION)
        for decision, label in zip(decisions, labels, strict=True):
            is_right = decision.arm == label
            rows.append({"label": label, "right": is_right, "sure": decision.sure})
            reward = report(is_right)
            if reward is not None:
                agent.observe(decision.id, reward)
    return pd.DataFrame(rows)


def stray_reward(make: Make, tickets: list[Ticket], rng: np.random.Generator) -> Figures:
    """18 arms, of whose right choices half are reported. One odd reward comes after 800."""
    topics, tickets = of_topics(tickets, 18, 1201)

    def clicks(is_right: bool) -> float | None:
        return 1 if is_right and rng.random() < 0.5 else None

    clean = make(topics)
    serve(clean, tickets[:800], clicks)
    agents = {stray: deepcopy(clean) for stray in (None, 0, 2)}
    luck = rng.bit_generator.state
    for stray, agent in agents.items():
        rng.bit_generator.state = luck
        serve(agent, tickets[800:801], lambda _, stray=stray: stray)
        later = serve(agent, tickets[801:], clicks)
        yield f"clicks, stray {stray}: right", later.right.mean()
        yield f"clicks, stray {stray}: sure", later.sure.mean()

    def purchases(is_right: bool) -> float | None:
        return clicks(is_right) and round(rng.lognormal(3, 0.5), 2)

    yield "purchases: right", serve(make(topics), tickets, purchases).right[801:].mean()


def spot_checks(make: Make, tickets: list[Ticket], rng: np.random.Generator) -> Figures:
    """Eight arms. The share right with checks of a few decisions, less that with no feedback."""
    topics, tickets = of_topics(tickets, 8, 900)
    for n_labels in (0, 100):
        start = make(topics)
        start.learn_labels(*np.reshape(tickets[:n_labels], (-1, 2)).T)
        right = {}
        for share in (0, 0.05, 0.1):

            def check(is_right: bool, share: float = share) -> float | None:
                return float(is_right) if rng.random() < share else None

            right[share] = serve(deepcopy(start), tickets[100:], check).right.mean()
            if share:
                yield f"checks of {share:.0%}, {n_labels} labels: gain", right[share] - right[0]


def copies(make: Make, tickets: list[Ticket], rng: np.random.Generator) -> Figures:
    """The share sure of 100 ordinary texts, before and after 300 copies of a text that earns 0."""
    topics, tickets = of_topics(tickets, 8, 500)
    agent = make(topics)
    serve(agent, tickets[:400], float, batch=10)
    yield "copies: sure before", serve(deepcopy(agent), tickets[400:], float, 100).sure.mean()
    serve(agent, [(AUTOMATIC_REPLY, "")] * 300, float, batch=10)
    yield "copies: sure after", serve(agent, tickets[400:], float, 100).sure.mean()


def rare_arms(make: Make, tickets: list[Ticket], rng: np.random.Generator) -> Figures:
    """Four topics have an arm each, and about 5% of the texts. One arm has all the other topics."""
    rare, _ = of_topics(tickets, 4, 0)
    tickets = [(text, topic if topic in rare else "other") for text, topic in tickets[:2500]]
    steps = serve(make([*rare, "other"]), tickets, float, batch=10)[500:]
    of_rare = steps[steps.label != "other"]
    yield "rare arms: texts sure", of_rare.sure.sum()
    yield "rare arms: texts sure and right", (of_rare.sure & of_rare.right).sum()
    yield "rare arms: share of all texts sure", steps.sure.mean()


TRIALS = {trial.__name__: trial for trial in (stray_reward, spot_checks, copies, rare_arms)}


def figures(trial: str, source: str, seed: int, split: str) -> Iterator[dict[str, object]]:
    encoder = Shared(auto.encoder_of("auto", source, split))
    stream = tasks.stream(source, seed, split)
    tickets = list(zip(stream.texts, stream.labels, strict=True))

    def make(arms: list[str]) -> NeuralLinear:
        return NeuralLinear(arms, "auto", seed, encoder=encoder)

    for name, value in TRIALS[trial](make, tickets, np.random.default_rng(seed)):
        yield {"figure": name, "seed": seed, "value": round(value, 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("figures/local/first_day"))
    parser.add_argument("--split", choices=["tune", "report"], default="report")
    parser.add_argument("--source", choices=["topics", "hwu64"], default="hwu64")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--trials", nargs="+", choices=list(TRIALS), default=list(TRIALS))
    args = parser.parse_args()
    rows = []
    for seed, trial in product(range(args.seeds), args.trials):
        rows += figures(trial, args.source, seed, args.split)
    table = pd.DataFrame(rows)
    args.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(args.out / "service.csv", index=False)
    print(table.groupby("figure").value.agg(["mean", "min", "max"]).round(3))


if __name__ == "__main__":
    main()
