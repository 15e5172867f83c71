"""Does retraining help with another encoder or task? The study is designed in docs/method.md.

    python -m experiments.transfer.run tune      choose the settings, and write tuning/
    python -m experiments.transfer.run report    run the schedules with the best of those settings
    python -m experiments.transfer.run auto      run `auto` on the same streams

A stopped command resumes.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.tasks import TEAMS, regrouped
from nlbandit import Config
from nlbandit.data import load_dataset
from nlbandit.study.sweep import run_seeds

HERE = Path(__file__).parent
TASKS = ["imdb", "topics", "teams"]
ENCODERS: dict[str, dict[str, Any]] = {
    "tiny": {"encoder": "google/bert_uncased_L-2_H-128_A-2"},
    "minilm": {
        "encoder": "sentence-transformers/all-MiniLM-L6-v2",
        "trainable_layers": 1,  # a step on all six layers takes several times as long
        "dtype": "bfloat16",  # embeds twice as fast, on a CPU that supports it
    },
}
# The head's keys are tuned one after the other, each from the best setting so far.
FIRST_HEAD = {"eps": 0.1, "prior_scale": 0.0, "exploration_scale": 0.01}
HEAD_VALUES: dict[str, list[float]] = {
    "prior_scale": [0, 1, 3, 10],
    "exploration_scale": [0.01, 0.03, 0.1, 0.3],
    "eps": [0.01, 0.03, 0.1, 0.3, 1],
}
RATES = [0.0001, 0.0003, 0.001]
SEEDS = 5
REVIEWS = 6000  # the last by hash, on which no preset was tuned
LAST_WORDS = 25


def write_tasks(folder: Path) -> dict[str, str]:
    """Each task's `dataset`. The reviews are cut in the file, so that `auto` reads no more."""
    imdb = load_dataset(Config(dataset="imdb"))
    endings = [" ".join(text.split()[-LAST_WORDS:]) for text in imdb.texts[-REVIEWS:]]
    teams = regrouped(np.arange(77) % TEAMS, "teams")
    tables = {
        "imdb": {"text": endings, "label": imdb.labels[-REVIEWS:]},
        "teams": {"text": teams.texts, "label": teams.labels},
    }
    datasets = {"topics": "banking77"}
    folder.mkdir(parents=True, exist_ok=True)
    for task, table in tables.items():
        path = folder / f"{task}.csv"
        if not path.exists():
            pd.DataFrame(table).to_csv(path, index=False)
        datasets[task] = path.as_posix()
    return datasets


def load(encoder: str, schedule: str, **settings: Any) -> Config:
    return Config.load(HERE / f"{schedule}.yaml", **ENCODERS[encoder], **settings)


def play(config: Config) -> float:
    (run,) = run_seeds(config)
    print(config.out, run, f"{run.info['cpu_seconds']:.0f} s of CPU", flush=True)
    return run.avg_regret


def trial(encoder: str, schedule: str, settings: dict[str, float], **place: str) -> dict[str, Any]:
    """One run on the tuning split, with the stream, the gaps and the phases at half length."""
    name = "+".join([f"{encoder}_{schedule}", *(f"{k}-{v:g}" for k, v in settings.items())])
    config = load(encoder, schedule, name=name, split="tune", **settings, **place)
    halved = config.replace(
        n_samples=config.n_samples // 2,
        train_at=[sample // 2 for sample in config.train_at],
        max_steps=config.max_steps and config.max_steps // 2,
    )
    return {"encoder": encoder, "schedule": schedule, **settings, "avg_regret": play(halved)}


def best_head(trials: pd.DataFrame) -> dict[str, float]:
    untrained = trials[trials.schedule == "never"]
    return untrained.loc[untrained.avg_regret.idxmin(), list(FIRST_HEAD)].to_dict()


def best_rate(trials: pd.DataFrame) -> float:
    """One rate for both schedules, so that luck in tuning cannot pass for an effect of theirs."""
    trained = trials[trials.schedule != "never"]
    return float(trained.groupby("learning_rate").avg_regret.mean().idxmin())


def tune(task: str, dataset: str, out: Path) -> None:
    place = {"dataset": dataset, "out": str(out / "tuning" / task)}
    rows = []
    for encoder in ENCODERS:
        head = FIRST_HEAD
        untrained = []
        for key, values in HEAD_VALUES.items():
            untrained += [trial(encoder, "never", head | {key: value}, **place) for value in values]
            head = best_head(pd.DataFrame(untrained))
        rows += untrained
        for rate, schedule in product(RATES, ["rarely", "often"]):
            rows.append(trial(encoder, schedule, head | {"learning_rate": rate}, **place))
    columns = ["encoder", "schedule", *FIRST_HEAD, "learning_rate", "avg_regret"]
    table = pd.DataFrame(rows)[columns].drop_duplicates()
    (HERE / "tuning").mkdir(exist_ok=True)
    table.round(4).to_csv(HERE / "tuning" / f"{task}.csv", index=False)


def schedules(task: str) -> list[Config]:
    """A task's six agents, each with the best settings in its tuning table."""
    table = pd.read_csv(HERE / "tuning" / f"{task}.csv")
    configs = []
    for encoder, schedule in product(ENCODERS, ["never", "rarely", "often"]):
        trials = table[table.encoder == encoder]
        settings = best_head(trials) | {"learning_rate": best_rate(trials)}
        configs.append(load(encoder, schedule, name=f"{encoder}_{task}_{schedule}", **settings))
    return configs


def auto(task: str) -> list[Config]:
    length = Config.load(HERE / "never.yaml").n_samples
    return [Config.load("auto", name=f"auto_{task}", n_samples=length, cache_embeddings=True)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stage", choices=["tune", "report", "auto"])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--out", type=Path, default=Path("figures/local/transfer"))
    args = parser.parse_args()
    datasets = write_tasks(args.out / "data")
    if args.stage == "tune":
        for task in args.tasks:
            tune(task, datasets[task], args.out)
        return
    agents = schedules if args.stage == "report" else auto
    for seed, task in product(range(SEEDS), args.tasks):
        folder = str(args.out / task)
        for config in agents(task):
            play(config.replace(dataset=datasets[task], split="report", seed=seed, out=folder))


if __name__ == "__main__":
    main()
