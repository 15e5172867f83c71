"""Choose each agent's settings. The other scripts read the copies of the tables in `tuning/`."""

import argparse
from itertools import product
from pathlib import Path

from experiments import cases
from experiments.transfer import agents

# The head's keys are tuned one after the other, each from the best setting so far.
FIRST_HEAD = {"eps": 0.1, "prior_scale": 0.0, "exploration_scale": 0.01}
HEAD_VALUES: dict[str, list[float]] = {
    "prior_scale": [0, 1, 3, 10],
    "exploration_scale": [0.01, 0.03, 0.1, 0.3],
    "eps": [0.01, 0.03, 0.1, 0.3, 1],
}
# On Topics the head is greedy, as the preset `router` is. Drawing for 77 arms is slow.
GREEDY_FIRST_HEAD = FIRST_HEAD | {"prior_scale": 1.0, "exploration_scale": 0.0}
GREEDY_HEAD_VALUES = {"prior_scale": [1, 3, 10, 30], "eps": HEAD_VALUES["eps"]}
RATES = [0.0001, 0.0003, 0.001]
TUNING_SHARE = 2 / 3  # of a report run's texts and steps


def tune(task: str, encoder: str, out: Path) -> None:
    def trial(table: Path, schedule: str, **settings: float | str) -> None:
        """One run on the tuning split, with a shorter stream, shorter gaps and fewer steps."""
        config = agents.scaled(agents.load(encoder, schedule, **settings), TUNING_SHARE)
        case = {"encoder": encoder, "schedule": schedule, **settings}
        cases.complete(
            table, case, lambda: {"avg_regret": agents.play(config, task, 0, "tune").avg_regret}
        )

    table = out / f"{task}.csv"
    head = GREEDY_FIRST_HEAD if task == "topics" else FIRST_HEAD
    head_values = GREEDY_HEAD_VALUES if task == "topics" else HEAD_VALUES
    for key, values in head_values.items():
        for value in values:
            trial(table, "never", **head | {key: value})
        head = agents.best_head(agents.trials(table, encoder))
    for rate, schedule in product(RATES, agents.TRAINED):
        trial(table, schedule, **head, learning_rate=rate)
        if task in agents.SOFTMAX_TASKS:
            softmax_table = out / f"{task}_softmax.csv"
            trial(softmax_table, schedule, **head, learning_rate=rate, trainer="softmax")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", nargs="+", choices=agents.TASKS, default=agents.TASKS)
    parser.add_argument("--out", type=Path, default=Path("figures/local/transfer/tuning"))
    args = parser.parse_args()
    for task, encoder in product(args.task, agents.ENCODERS):
        tune(task, encoder, args.out)
