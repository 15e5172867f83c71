"""The study's tasks and agents. It is designed in docs/method.md."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

import nlbandit
from experiments.tasks import dealt, endings, write_csv
from experiments.transfer.last_layer import FrozenLayers, LastLayer
from nlbandit import Bandit, Config, load_stream, simulate
from nlbandit.results import Run

HERE = Path(__file__).parent
DATA = Path("figures/local/transfer/data")
TASKS = ["imdb", "topics", "teams"]
SOFTMAX_TASKS = ["topics", "teams"]
ENCODERS: dict[str, dict[str, Any]] = {
    "tiny": {"encoder": "google/bert_uncased_L-2_H-128_A-2"},
    # Training all six layers would take about ten times as long.
    "minilm": {"encoder": "sentence-transformers/all-MiniLM-L6-v2", "trainable_layers": 1},
}
TRAINED = ["rarely", "often"]
SCHEDULES = ["never", *TRAINED]
HEAD_KEYS = ["eps", "prior_scale", "exploration_scale"]
REVIEWS = 6000  # the last by hash, on which no preset was tuned


@cache
def dataset(task: str) -> str:
    """The task's `dataset`. The reviews are cut in the file, so that `auto` reads no more."""
    if task == "topics":
        return "banking77"
    data = endings() if task == "imdb" else dealt()
    kept = slice(-REVIEWS if task == "imdb" else 0, None)
    path = DATA / f"{task}.csv"
    write_csv(path, data.texts[kept], data.labels[kept])
    return path.as_posix()


def load(encoder: str, schedule: str, **settings: Any) -> Config:
    return Config.load(HERE / f"{schedule}.yaml", **ENCODERS[encoder], **settings)


def scaled(config: Config, factor: float) -> Config:
    """The config with its stream, the gaps between its phases and its steps all scaled."""
    return config.replace(
        n_samples=round(config.n_samples * factor),
        train_at=[round(sample * factor) for sample in config.train_at],
        max_steps=config.max_steps and round(config.max_steps * factor),
    )


def trials(table: Path, encoder: str) -> pd.DataFrame:
    """One encoder's rows of a tuning table."""
    rows = pd.read_csv(table)
    return rows[rows.encoder == encoder]


def best_head(trials: pd.DataFrame) -> dict[str, float]:
    untrained = trials[trials.schedule == "never"]
    return untrained.loc[untrained.avg_regret.idxmin(), HEAD_KEYS].to_dict()


def best_rate(trials: pd.DataFrame) -> float:
    """One rate for both schedules, so that luck in tuning cannot pass for an effect of theirs."""
    trained = trials[trials.schedule != "never"]
    return float(trained.groupby("learning_rate").avg_regret.mean().idxmin())


def tuned(task: str, encoder: str, schedule: str) -> Config:
    """An agent with the best settings in its task's tuning table."""
    tried = trials(HERE / "tuning" / f"{task}.csv", encoder)
    settings = best_head(tried) | {"learning_rate": best_rate(tried)}
    return load(encoder, schedule, name=f"{encoder}_{task}_{schedule}", **settings)


def with_softmax(task: str, encoder: str, schedule: str) -> Config:
    """The same agent with the softmax loss, at the learning rate that suits that loss."""
    twin = tuned(task, encoder, schedule)
    rate = best_rate(trials(HERE / "tuning" / f"{task}_softmax.csv", encoder))
    return twin.replace(name=f"{twin.name}_softmax", trainer="softmax", learning_rate=rate)


def auto(task: str) -> Config:
    length = Config.load(HERE / "never.yaml").n_samples
    english_only = HERE.parent / "languages" / "english_only.yaml"
    return Config.load(english_only, name=f"auto_{task}", n_samples=length)


@cache
def frozen_layers() -> FrozenLayers:
    return FrozenLayers(load("minilm", "never"))


def play(config: Config, task: str, seed: int, split: str) -> Run:
    config = config.replace(dataset=dataset(task), seed=seed, split=split)
    stream = load_stream(config)
    if not config.trainable_layers:
        kind = nlbandit.NeuralLinear if config.needs_live_agent else Bandit
        return simulate(kind(stream.arms, config), stream)

    # The run is charged for the frozen layers' work on its texts, whichever run did that work.
    frozen = frozen_layers()
    frozen.read(stream.texts)
    run = simulate(Bandit(stream.arms, config, encoder=LastLayer(frozen)), stream)
    charge = sum(frozen.cpu_seconds[text] for text in stream.texts)
    for key in ("seconds", "cpu_seconds"):
        run.info[key] = round(run.info[key] + charge, 3)
    return run
