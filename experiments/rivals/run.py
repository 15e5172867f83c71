"""The baselines of `lower_regret` and `many_arms`, on those studies' streams.

python -m experiments.rivals.run tune imdb        try each grid on the tuning split
python -m experiments.rivals.run report imdb      run the best of each grid on the report split
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid, cross_val_predict

from experiments.recording import record
from experiments.rivals.word_bandits import HashedWords, VowpalWabbit
from nlbandit import Config, load_stream
from nlbandit.data import load_dataset
from nlbandit.data.stream import Stream
from nlbandit.encoder.cache import CachedEncoder
from nlbandit.parts.building import build
from nlbandit.results import Run

HERE = Path(__file__).parent
RIVALS = {"vowpal_wabbit": VowpalWabbit, "hashed_words": HashedWords}
PRESETS = {"imdb": Config.load("best"), "banking77": Config.load("router")}


def vw_options(explore: list[str], estimators: list[str], rates: list[float]) -> list[str]:
    return [f"{e} --cb_type {kind} -l {r}" for e in explore for kind in estimators for r in rates]


GREEDY = "--epsilon 0"
SQUARE_CB = "--squarecb --gamma_scale 1000"
GRIDS: dict[str, dict[str, Any]] = {
    "imdb": {
        "vowpal_wabbit": {
            "options": vw_options([GREEDY], ["ips", "mtr"], [0.03, 0.1, 0.3])
            + vw_options([SQUARE_CB], ["mtr"], [0.03, 0.1]),
            "pairs": [False, True],
            "lessons": [0],
        },
        "hashed_words": {
            "eps": [0.001, 0.003, 0.01, 0.03, 0.1],
            "scale": [0, 0.001, 0.01],
            "prior": [0.5],
            "match": [0],
        },
    },
    "banking77": {
        "vowpal_wabbit": {
            "options": vw_options([GREEDY, SQUARE_CB], ["mtr"], [0.1, 0.5, 2])
            + vw_options([GREEDY], ["ips"], [0.1, 0.5, 2]),
            "pairs": [False],
            "lessons": [1, 10],
        },
        "hashed_words": {
            "eps": [0.1, 0.3, 1],
            "scale": [0, 0.02],
            "prior": [0],
            "match": [0.5, 1, 2],
        },
    },
}


def play(name: str, settings: dict[str, Any], stream: Stream) -> Run:
    started = time.perf_counter()
    cpu_started = time.process_time()
    arms = []
    rival = RIVALS[name](stream.arms, stream.seed, **settings)
    for text, label in zip(stream.texts, stream.labels, strict=True):
        arms.append(stream.arms[rival.act(text)])
        rival.observe(float(arms[-1] == label))
    seconds = time.perf_counter() - started, time.process_time() - cpu_started
    return record(name, stream, arms, settings, *seconds)


def tune(dataset: str) -> None:
    stream = load_stream(Config(dataset=dataset, split="tune"))
    rows = []
    for name, grid in GRIDS[dataset].items():
        for settings in ParameterGrid(grid):
            rows.append((name, json.dumps(settings), play(name, settings, stream).avg_regret))
            print(*rows[-1], flush=True)
    table = pd.DataFrame(rows, columns=["name", "settings", "avg_regret"]).round(4)
    table.to_csv(HERE / f"tuning_{dataset}.csv", index=False)


def word_rivals(dataset: str, streams: list[Stream]) -> Iterator[Run]:
    tried = pd.read_csv(HERE / f"tuning_{dataset}.csv")
    for best in tried.loc[tried.groupby("name").avg_regret.idxmin()].itertuples():
        yield from (play(best.name, json.loads(best.settings), stream) for stream in streams)


def yardsticks(dataset: str, streams: list[Stream]) -> Iterator[Run]:
    """With the preset's encoder: no learning at all, and learning from every label."""
    config = PRESETS[dataset].replace(dataset=dataset)
    data = load_dataset(config)
    arms = np.array(streams[0].arms)
    ids = data.ids("report")
    texts = data.pool("report")
    labels = [data.labels[i] for i in ids]
    encoder = CachedEncoder(build("encoder", config), texts)
    z = encoder.embed(texts)

    def nearest(descriptions: list[str]) -> np.ndarray:
        return arms[(z @ encoder.embed(descriptions).T).argmax(axis=1)]

    answers = {
        "nearest_name": nearest([Config().describe(arm) for arm in arms]),
        # Each text is classified by a model that saw the labels of the other four fifths.
        "supervised": cross_val_predict(LogisticRegression(C=30, max_iter=300), z, labels, cv=5),
    }
    if config.descriptions:
        answers["nearest_description"] = nearest([config.describe(arm) for arm in arms])
    for name, answer in answers.items():
        for stream in streams:
            chosen = answer[np.searchsorted(ids, stream.ids)].tolist()
            run = record(name, stream, chosen, {"encoder": config.encoder}, 0, 0)
            encoder.charge(run.info, len(stream))
            yield run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["tune", "report"])
    parser.add_argument("dataset", choices=list(GRIDS))
    parser.add_argument("--out", type=Path, default=Path("figures/local/rivals"))
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    if args.action == "tune":
        return tune(args.dataset)
    streams = [load_stream(Config(dataset=args.dataset), seed) for seed in range(args.seeds)]
    for rivals in (word_rivals, yardsticks):
        for run in rivals(args.dataset, streams):
            run.save(args.out)
            print(run, flush=True)


if __name__ == "__main__":
    main()
