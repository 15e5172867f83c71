"""Does retraining help with another encoder or task? The study is designed in docs/method.md.

    python -m experiments.transfer.run tune      choose the settings, and write tuning/
    python -m experiments.transfer.run report    run the schedules with the best of those settings
    python -m experiments.transfer.run auto      run `auto` on the same streams
    python -m experiments.transfer.run longer    repeat one comparison on a longer stream

A stopped command resumes.
"""

import argparse
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nlbandit
from experiments.tasks import TEAMS, endings, regrouped
from experiments.transfer.last_layer import FrozenLayers, LastLayer
from nlbandit import Bandit, Config, load_stream, simulate
from nlbandit.results.runs import Run, read_run, record_path
from nlbandit.study.sweep import Sweep

HERE = Path(__file__).parent
TASKS = ["imdb", "topics", "teams"]
ENCODERS: dict[str, dict[str, Any]] = {
    "tiny": {"encoder": "google/bert_uncased_L-2_H-128_A-2"},
    # Training all six layers would take about ten times as long.
    "minilm": {"encoder": "sentence-transformers/all-MiniLM-L6-v2", "trainable_layers": 1},
}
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
SEEDS = 5
REVIEWS = 6000  # the last by hash, on which no preset was tuned


def write_tasks(folder: Path) -> dict[str, str]:
    """Each task's `dataset`. The reviews are cut in the file, so that `auto` reads no more."""
    imdb = endings()
    teams = regrouped(np.arange(77) % TEAMS, "teams")
    tables = {
        "imdb": {"text": imdb.texts[-REVIEWS:], "label": imdb.labels[-REVIEWS:]},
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


@cache
def frozen_layers() -> FrozenLayers:
    return FrozenLayers(load("minilm", "never"))


def run_minilm(config: Config) -> Run:
    """The run is charged for the frozen layers' work on its texts, whichever run did that work."""
    record = record_path(Path(config.out), config.name, config.seed)
    finished = read_run(record)
    if finished:
        return finished
    stream = load_stream(config)
    frozen = frozen_layers()
    frozen.read(stream.texts)
    run = simulate(Bandit(stream.arms, config, encoder=LastLayer(frozen)), stream)
    charge = sum(frozen.cpu_seconds[text] for text in stream.texts)
    for key in ("seconds", "cpu_seconds"):
        run.info[key] = round(run.info[key] + charge, 3)
    run.save(config.out)
    return run


def run_whole(config: Config) -> Run:
    sweep = Sweep(config)
    kind = nlbandit.NeuralLinear if config.needs_live_agent else Bandit
    for seed in sweep.to_do():
        stream = sweep.stream(seed)
        sweep.save(simulate(kind(stream.arms, config, seed, **sweep.shared_parts), stream))
    return sweep.runs()[0]


def play(config: Config) -> float:
    """Run one seed, or read it if it is finished. Returns its average regret."""
    run = run_minilm(config) if config.trainable_layers else run_whole(config)
    print(config.out, run, f"{run.info['cpu_seconds']:.0f} s of CPU", flush=True)
    return run.avg_regret


def scaled(config: Config, factor: float) -> Config:
    """The config with its stream, the gaps between its phases and its steps all scaled."""
    return config.replace(
        n_samples=round(config.n_samples * factor),
        train_at=[round(sample * factor) for sample in config.train_at],
        max_steps=config.max_steps and round(config.max_steps * factor),
    )


def trial(encoder: str, schedule: str, settings: dict[str, float], **place: str) -> dict[str, Any]:
    """One run on the tuning split, with a shorter stream, shorter gaps and fewer steps."""
    name = "+".join([f"{encoder}_{schedule}", *(f"{k}-{v:g}" for k, v in settings.items())])
    config = load(encoder, schedule, name=name, split="tune", **settings, **place)
    shortened = scaled(config, TUNING_SHARE)
    return {"encoder": encoder, "schedule": schedule, **settings, "avg_regret": play(shortened)}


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
        head = GREEDY_FIRST_HEAD if task == "topics" else FIRST_HEAD
        head_values = GREEDY_HEAD_VALUES if task == "topics" else HEAD_VALUES
        untrained = []
        for key, values in head_values.items():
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
    english_only = Config.load(HERE.parent / "languages" / "english_only.yaml")
    return [english_only.replace(name=f"auto_{task}", n_samples=length, cache_embeddings=True)]


def longer(dataset: str, out: Path) -> None:
    """BERT-tiny on Teams, with twice the texts and steps, on seeds that the report did not use."""
    never, rarely, *_ = schedules("teams")
    place = {"dataset": dataset, "split": "report", "out": str(out / "teams_longer")}
    for seed, config in product(range(SEEDS, 2 * SEEDS), [never, rarely]):
        play(scaled(config, 2).replace(name=f"{config.name}_longer", seed=seed, **place))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stage", choices=["tune", "report", "auto", "longer"])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--out", type=Path, default=Path("figures/local/transfer"))
    args = parser.parse_args()
    datasets = write_tasks(args.out / "data")
    if args.stage == "tune":
        for task in args.tasks:
            tune(task, datasets[task], args.out)
        return
    if args.stage == "longer":
        longer(datasets["teams"], args.out)
        return
    agents = schedules if args.stage == "report" else auto
    for seed, task in product(range(SEEDS), args.tasks):
        folder = str(args.out / task)
        for config in agents(task):
            play(config.replace(dataset=datasets[task], split="report", seed=seed, out=folder))


if __name__ == "__main__":
    main()
