"""The study of docs/service/adaptive.md: presets, policies and baselines on many tasks.

python -m experiments.any_reward.run tune       search Vowpal Wabbit's settings on the tuning splits
python -m experiments.any_reward.run report     run whatever is missing, a result folder per task
python -m experiments.any_reward.run publish    boil those folders down to figures/any_reward
"""

import argparse
import time
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments import tasks
from experiments.recording import record
from nlbandit import Config, NeuralLinear, load_runs, simulate
from nlbandit.data import Stream
from nlbandit.encoder import CachedEncoder, TransformerEncoder
from nlbandit.protocols import Floats
from nlbandit.results import Run

TUNING = Path(__file__).with_name("tuning.csv")
ADAPTIVE = Config.load("adaptive")
STRETCH = 250
POLICIES = ["greedy", "epsilon_greedy", "squarecb", "thompson"]  # `adaptive` itself is UCB
AGENTS = {name: Config.load(name) for name in ("adaptive", "adaptive_drift", "router")}
AGENTS |= {policy: ADAPTIVE.replace(name=policy, policy=policy) for policy in POLICIES}
AGENTS["no_hope"] = AGENTS["greedy"].replace(name="no_hope", head_options={"hope": 0})

MAIN = ["topics", "teams", "clicks", "models"]
MOVED = ["moved", "moved_corrected"]
CHECKS = ["imdb", "uneven"]
PARTS = {
    "presets": [*product([*MAIN, "corrected"], ["adaptive"]), *product(MOVED, ["adaptive_drift"])],
    "fixed": list(product([*MAIN, *CHECKS], ["nearest_name", "best_single_arm"])),
    "router": list(product([*MAIN, "corrected", *MOVED], ["router"])),
    "vowpal_wabbit": list(product(MAIN, ["vowpal_wabbit"])),
    "policies": [*product(MAIN, POLICIES), ("teams", "no_hope")],
    "forgetting": [*product(MAIN, ["adaptive_drift"]), *product(MOVED, ["adaptive"])],
    "checks": list(product([*CHECKS, "models_x100"], ["adaptive", "router"])),
}
SHORTLIST = 8  # Vowpal Wabbit chooses among this many best-matching arms, which narrows its search
TRIALS = 70  # per task
SEARCH: dict[str, list[Any]] = {
    "update": ["--adaptive", "--sgd --power_t 0"],
    "rate": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1],
    "terms": ["", "--noconstant --ignore_linear a --ignore_linear u"],
    "explore": ["--epsilon 0", "--epsilon 0.02", "--squarecb --gamma_scale 1000"],
    "level": [0, 0.1, 0.25, 0.5, 0.75],  # the reward that costs 0
    "match": [1, 3, 10],  # the unit of the match with an arm's name
    "centre": [False, True],
}


@cache
def encoder(source: str, split: str) -> CachedEncoder:
    """All three presets share one encoder, so each text is embedded once."""
    if source == "banking77":
        texts = tasks.topics().texts
    else:
        texts = (tasks.models(split) if source == "models" else tasks.reviews()).texts
    return CachedEncoder(TransformerEncoder(ADAPTIVE), texts)


def encoder_of(task: str, split: str) -> CachedEncoder:
    source = task.removesuffix("_x100")
    return encoder(source, split) if source in ("models", "imdb") else encoder("banking77", "all")


def vowpal_wabbit(stream: Stream, z: Floats, names: Floats, **settings: Any) -> list[str]:
    """`--cb_explore_adf` on the embedding crossed with each arm, and the match with its name."""
    import vowpalwabbit

    options = "{update} -l {rate} {terms} {explore}".format(**settings)
    workspace = vowpalwabbit.Workspace(
        f"--cb_explore_adf --cb_type mtr -q ua -b 18 --quiet {options}"
    )
    level = settings["level"]
    unit = settings["match"]
    all_matches = z @ (names - names.mean(0)).T
    if settings["centre"]:
        z = z - z.mean(axis=0)
    template = "shared |u " + " ".join(f"{i}:%.4f" for i in range(z.shape[1]))
    rng = np.random.default_rng(stream.seed)
    chosen = []

    # It has no prior mean, so it is first taught that a better match earns more.
    for match in rng.uniform(-0.5, 0.5, 1000):
        workspace.learn([f"0:{-match}:1 |m match:{unit * match:.3f}"])
    for row, matches in enumerate(unit * all_matches):
        shared = template % tuple(z[row].tolist())
        arms = np.argsort(-matches)[:SHORTLIST]
        lines = [f"|a arm{arm} |m match:{matches[arm]:.3f}" for arm in arms]
        chances = np.array(workspace.predict([shared, *lines]))
        k = rng.choice(len(chances), p=chances / chances.sum())
        chosen.append(stream.arms[arms[k]])
        lines[k] = f"0:{level - stream.reward(row, chosen[-1])}:{chances[k]} {lines[k]}"
        workspace.learn([shared, *lines])
    return chosen


def baseline(name: str, stream: Stream, cached: CachedEncoder, **settings: Any) -> Run:
    started = time.perf_counter()
    cpu_started = time.process_time()
    z = cached.embed(stream.texts)
    names = cached.embed([ADAPTIVE.describe(arm) for arm in stream.arms])
    if name == "vowpal_wabbit":
        chosen = vowpal_wabbit(stream, z, names, **settings)
    elif name == "nearest_name":
        chosen = [stream.arms[arm] for arm in (z @ names.T).argmax(axis=1)]
    else:  # known only in hindsight
        chosen = [pd.DataFrame(stream.rewards).sum().idxmax()] * len(stream)
    seconds = time.perf_counter() - started, time.process_time() - cpu_started
    return record(name, stream, chosen, settings, *seconds)


def tune() -> None:
    """For each task: half the trials at random, then one or two changes to the best so far."""
    rows = []
    rng = np.random.default_rng(0)
    for task in MAIN:
        stream = tasks.stream(task, 0, "tune")
        cached = encoder_of(task, "tune")
        tried: dict[tuple[Any, ...], float] = {}
        while len(tried) < TRIALS:
            settings = {key: values[rng.integers(len(values))] for key, values in SEARCH.items()}
            if len(tried) >= TRIALS / 2:
                best = dict(zip(SEARCH, min(tried, key=tried.__getitem__), strict=True))
                settings = best | {key: settings[key] for key in rng.choice(list(SEARCH), 2)}
            trial = tuple(settings.values())
            if trial not in tried:
                tried[trial] = baseline("vowpal_wabbit", stream, cached, **settings).avg_regret
                rows.append({"task": task, **settings, "avg_regret": round(tried[trial], 4)})
                print(*rows[-1].values(), flush=True)
    pd.DataFrame(rows).to_csv(TUNING, index=False)


def play(task: str, name: str, seed: int) -> Run:
    stream = tasks.stream(task, seed)
    cached = encoder_of(task, "report")
    if name in AGENTS:
        return simulate(NeuralLinear(stream.arms, AGENTS[name], seed, encoder=cached), stream)
    if name != "vowpal_wabbit":
        return baseline(name, stream, cached)
    tried = pd.read_csv(TUNING, keep_default_na=False).query("task == @task")
    best = tried.nsmallest(1, "avg_regret")[list(SEARCH)]  # it alone may differ from task to task
    return baseline(name, stream, cached, **best.to_dict("records")[0])


def report(out: Path, seeds: int, parts: list[str]) -> None:
    for seed, (task, name) in product(range(seeds), [run for p in parts for run in PARTS[p]]):
        if not (out / task / name / f"seed-{seed}.json").exists():
            run = play(task, name, seed)
            encoder_of(task, "report").charge(run.info, len(run.steps))
            run.save(out / task)
            print(task, name, seed, f"{run.avg_regret:.4f}", run.info["cpu_seconds"], flush=True)


def publish(out: Path, target: Path) -> None:
    """A row per run, and curves and settings over the seeds. Every step would take megabytes."""
    rows = []
    curves = []
    tunings = []
    for task in sorted(path.name for path in out.iterdir()):
        for run in load_runs(out / task):
            key = {"task": task, "name": run.name, "seed": run.seed}
            steps = run.steps
            rows.append(key | {"avg_regret": run.avg_regret, "avg_reward": run.avg_reward})
            rows[-1]["cpu_seconds"] = round(run.info["cpu_seconds"], 1)
            steps = steps.assign(
                **key, step=-(-steps.step // STRETCH) * STRETCH, moved_right=np.nan
            )
            if task in MOVED:
                theirs = tasks.moved(run.seed, Config(dataset="banking77"))[1]
                steps["moved_right"] = steps.reward.where(theirs)
                rows[-1]["moved_right"] = steps.moved_right[tasks.MOVE_AFTER :].mean()
            curves.append(steps[["task", "name", "step", "regret", "moved_right"]])
            if run.name == "adaptive" and task in MAIN:
                tunings += [{"task": task, **tuning} for tuning in run.tunings]
    tables = {
        "runs": pd.DataFrame(rows).set_index(["task", "name", "seed"]).sort_index(),
        "curves": pd.concat(curves).groupby(["task", "name", "step"]).mean(),
        "tunings": pd.DataFrame(tunings).groupby(["task", "after"]).median(),
    }
    target.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.round(4).to_csv(target / f"{name}.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["tune", "report", "publish"])
    parser.add_argument("--out", type=Path, default=Path("figures/local/any_reward"))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    args = parser.parse_args()
    if args.action == "tune":
        tune()
    elif args.action == "report":
        report(args.out, args.seeds, args.parts)
    else:
        publish(args.out, Path("figures/any_reward"))


if __name__ == "__main__":
    main()
