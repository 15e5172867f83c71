"""Does the loss matter more than the schedule? The study is designed in docs/method.md.

    python -m experiments.transfer.loss tune      choose the learning rates, and write tuning/
    python -m experiments.transfer.loss report    run both schedules with the softmax loss

The runs that never train, and those with the squared error, are the ones of `run.py`.
"""

import argparse
from itertools import product
from pathlib import Path

import pandas as pd

from experiments.transfer.run import (
    HERE,
    RATES,
    SEEDS,
    TUNING_SHARE,
    best_rate,
    play,
    scaled,
    schedules,
    write_tasks,
)
from nlbandit import Config

TASKS = ["topics", "teams"]


def with_softmax(task: str) -> list[Config]:
    """The task's agents that train, with all their settings but the loss."""
    trained = [config for config in schedules(task) if config.trains]
    return [config.replace(name=f"{config.name}_softmax", trainer="softmax") for config in trained]


def tune(task: str, dataset: str, out: Path) -> None:
    """The same rates on the same shortened stream as for the squared error."""
    place = {"dataset": dataset, "split": "tune", "out": str(out / "tuning" / f"{task}_softmax")}
    rows = []
    for config, rate in product(with_softmax(task), RATES):
        encoder, _, schedule, _ = config.name.split("_")
        trial = config.replace(name=f"{config.name}+rate-{rate:g}", learning_rate=rate, **place)
        rows.append((encoder, schedule, rate, round(play(scaled(trial, TUNING_SHARE)), 4)))
    table = pd.DataFrame(rows, columns=["encoder", "schedule", "learning_rate", "avg_regret"])
    table.to_csv(HERE / "tuning" / f"{task}_softmax.csv", index=False)


def tuned(task: str) -> list[Config]:
    table = pd.read_csv(HERE / "tuning" / f"{task}_softmax.csv")
    configs = []
    for config in with_softmax(task):
        trials = table[table.encoder == config.name.split("_")[0]]
        configs.append(config.replace(learning_rate=best_rate(trials)))
    return configs


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stage", choices=["tune", "report"])
    parser.add_argument("--out", type=Path, default=Path("figures/local/transfer"))
    args = parser.parse_args()
    datasets = write_tasks(args.out / "data")
    for task in TASKS:
        if args.stage == "tune":
            tune(task, datasets[task], args.out)
            continue
        place = {"dataset": datasets[task], "out": str(args.out / f"{task}_softmax")}
        for seed, config in product(range(SEEDS), tuned(task)):
            play(config.replace(split="report", seed=seed, **place))


if __name__ == "__main__":
    main()
