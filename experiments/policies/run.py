"""Does exploring pay, once every policy has had the same tuning? Notebook 8 shows the result.

Each policy has one setting. For each task it gets four values on two seeds of the tuning split,
and the best of them runs on the report split. A stopped command resumes.

    make policies
"""

import argparse
from functools import cache
from itertools import product
from pathlib import Path

import pandas as pd

from experiments import tasks
from experiments.any_reward.run import ADAPTIVE, MAIN, encoder_of
from nlbandit import Config, NeuralLinear, simulate
from nlbandit.encoder import CachedEncoder, TransformerEncoder

TUNING_SEEDS = 2
VALUES: dict[str, list[float]] = {
    "epsilon_greedy": [0.003, 0.01, 0.05, 0.2],
    "squarecb": [10, 100, 1000, 10_000],
    "thompson": [0.1, 0.3, 1, 3],
    "ucb": [0.3, 1, 3, 10],
}
OPTIONS = {"epsilon_greedy": "epsilon", "squarecb": "gamma"}  # the others have exploration_scale
# Recommend has reviews, and so an encoder that suits them. Its arms' names are hidden.
FOR_REVIEWS = ADAPTIVE.replace(
    encoder="intfloat/e5-small-v2", prefix="query: ", tail_share=0.6, dtype="int8", prior_scale=0
)
COLUMNS = ["split", "task", "head", "policy", "value", "seed", "avg_regret", "avg_reward", "late"]


@cache
def review_encoder(split: str) -> CachedEncoder:
    return CachedEncoder(TransformerEncoder(FOR_REVIEWS), tasks.recommend(split).texts)


def configure(task: str, head: str, policy: str, value: float) -> Config:
    config = (FOR_REVIEWS if task == "recommend" else ADAPTIVE).replace(head=head, policy=policy)
    if policy in OPTIONS:
        return config.replace(policy_options={OPTIONS[policy]: value})
    return config.replace(exploration_scale=value)


def play(split: str, task: str, head: str, policy: str, value: float, seed: int) -> list[float]:
    """The average regret, the average reward, and that of the stream's last third."""
    stream = tasks.stream(task, seed, split)
    encoder = review_encoder(split) if task == "recommend" else encoder_of(task, split)
    agent = NeuralLinear(stream.arms, configure(task, head, policy, value), seed, encoder=encoder)
    run = simulate(agent, stream)
    late = run.steps.reward[2 * len(stream) // 3 :].mean()
    return [round(figure, 4) for figure in (run.avg_regret, run.avg_reward, late)]


def mean_regret(path: Path, setting: list[object], seeds: int) -> float:
    """Runs the seeds that the table at `path` lacks, and adds them to it."""
    rows = pd.read_csv(path).to_numpy().tolist() if path.exists() else []
    done = {row[5]: row for row in rows if row[:5] == setting}
    for seed in range(seeds):
        if seed not in done:
            done[seed] = [*setting, seed, *play(*setting, seed)]
            rows.append(done[seed])
            pd.DataFrame(rows, columns=COLUMNS).to_csv(path, index=False)
            print(*done[seed], flush=True)
    return sum(done[seed][6] for seed in range(seeds)) / seeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("figures/local/policies"))
    path = parser.parse_args().out / "runs.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    contests = [("recommend", "bayesian"), ("recommend", "adaptive"), *product(MAIN, ["adaptive"])]
    for task, head in contests:
        seeds = 10 if task == "recommend" else 5
        mean_regret(path, ["report", task, head, "greedy", 0], seeds)
        for policy, values in VALUES.items():
            tried = {
                value: mean_regret(path, ["tune", task, head, policy, value], TUNING_SEEDS)
                for value in values
            }
            best = min(tried, key=tried.__getitem__)
            mean_regret(path, ["report", task, head, policy, best], seeds)


if __name__ == "__main__":
    main()
