"""The study of docs/service/auto.md: `auto` beside `adaptive`, on every task.

    make auto

A stopped command resumes. `--publish` boils the result folders down to figures/auto.
"""

import argparse
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from experiments import tasks
from experiments.any_reward import run as any_reward
from nlbandit import Config, NeuralLinear, load_runs, simulate
from nlbandit.encoder import CachedEncoder
from nlbandit.parts import building
from nlbandit.results import Run, record_path

TASKS = ["topics", "teams", "clicks", "scenarios", "recommend", "models", "hwu64", "tools"]
TASKS += ["reviews"]
SEEDS = 5
SETTLED = 500  # rewards, after which confidence is judged
GROUPS = 10
PRECISION = 0.95
SURE_FROM = 1000  # texts, after which the decisions that reach it are counted


@cache
def encoder(preset: str, source: str, split: str = "report") -> CachedEncoder:
    """It embeds the texts of all seeds' streams, each once."""
    streams = [tasks.stream(source, seed, split) for seed in range(SEEDS)]
    texts = list(dict.fromkeys(text for stream in streams for text in stream.texts))
    return CachedEncoder(building.build("encoder", Config.load(preset)), texts)


def encoder_of(preset: str, task: str, split: str = "report") -> CachedEncoder:
    shared = {"teams": "topics", "clicks": "topics", "scenarios": "hwu64"}
    source = shared.get(task, task)
    if preset == "auto":
        return encoder("auto", source, split)
    if source in any_reward.MAIN:
        return any_reward.encoder_of(source, "report")
    return encoder("adaptive", source)  # `router` has the same one


def play(task: str, preset: str, seed: int) -> Run:
    stream = tasks.stream(task, seed)
    cached = encoder_of(preset, task)
    run = simulate(NeuralLinear(tasks.arms(task, stream), preset, seed, encoder=cached), stream)
    cached.charge(run.info, len(stream))
    return run


def report(out: Path, chosen: list[str], presets: list[str], n_seeds: int) -> None:
    for task, preset in product(chosen, presets):
        if preset == "router" and task != "scenarios":
            continue
        for seed in range(n_seeds):
            if not record_path(out / task, preset, seed).exists():
                run = play(task, preset, seed)
                run.save(out / task)
                print(task, run, flush=True)


def calibration(steps: pd.DataFrame, column: str) -> pd.DataFrame:
    """The column's mean and the mean reward, in groups of equal size by that column."""
    groups = pd.qcut(steps[column].rank(method="first"), GROUPS, labels=False)
    means = steps.groupby(groups.rename("group"))[[column, "reward"]].mean()
    return means.rename(columns={column: "said"})


def share_decided(steps: pd.DataFrame, column: str) -> float:
    """The largest share of the texts, surest first, on which `PRECISION` of choices are right."""
    right = steps.sort_values(column, ascending=False, kind="stable").regret == 0
    counts = np.flatnonzero(right.expanding().mean() >= PRECISION) + 1
    return counts.max(initial=0) / len(steps)


def publish(out: Path, target: Path) -> None:
    """A row per run, and calibration and weights over the seeds. All steps would take megabytes."""
    rows = []
    groups = []
    weights = []
    for task in [task for task in TASKS if (out / task).exists()]:
        for run in load_runs(out / task):
            key = {"task": task, "name": run.name, "seed": run.seed}
            row = key | {"avg_regret": run.avg_regret, "avg_reward": run.avg_reward}
            row["late"] = run.steps.reward[2 * len(run.steps) // 3 :].mean()
            settled = run.steps[SETTLED:]
            for column in ("confidence", "mean"):
                table = calibration(settled, column)
                row[f"gap_of_{column}"] = (table.said - table.reward).abs().mean()
                row[f"decided_by_{column}"] = share_decided(settled, column)
                if run.name == "auto":
                    groups.append(table.reset_index().assign(task=task, column=column))
            rows.append(row)
            if run.name == "auto":
                is_sure = run.steps.confidence[SURE_FROM:] >= PRECISION
                row["share_sure"] = is_sure.mean()
                row["reward_if_sure"] = run.steps.reward[SURE_FROM:][is_sure].mean()
                weights += [{"task": task, **tuning} for tuning in run.tunings]
    runs = pd.DataFrame(rows)
    if (target / "runs.csv").exists():  # presets that were not run again keep their rows
        earlier = pd.read_csv(target / "runs.csv")
        runs = pd.concat([earlier[~earlier.name.isin(runs.name)], runs])
    tables = {
        "runs": runs.set_index(["task", "name", "seed"]),
        "calibration": pd.concat(groups).groupby(["task", "column", "group"]).mean(),
        "weights": pd.DataFrame(weights)
        .groupby(["task", "after"])
        .mean()
        .filter(regex="weight|riv"),
    }
    target.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.round(4).to_csv(target / f"{name}.csv")


def main() -> None:
    presets = ["auto", "adaptive", "router"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("figures/local/auto"))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--presets", nargs="+", choices=presets, default=presets)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--publish", action="store_true")
    args = parser.parse_args()
    if args.publish:
        publish(args.out, Path("figures/auto"))
    else:
        report(args.out, args.tasks, args.presets, args.seeds)


if __name__ == "__main__":
    main()
