"""Why Neural Linear at all? Four baselines that have no Bayesian head: `make networks`."""

from pathlib import Path
from typing import Any

import pandas as pd

from experiments import cases
from experiments.networks.ensemble import Members, MembersTrainer
from experiments.networks.gradients import GradientBandit
from nlbandit import Bandit, Config, load_stream, simulate
from nlbandit.results import Run

HERE = Path(__file__).parent
EQUAL_STEPS = HERE.parent / "equal_steps"
ENSEMBLES: dict[str, dict[str, Any]] = {
    "greedy_network": {"size": 1, "share": 1.0},
    "bootstrapped_ensemble": {"size": 10, "share": 0.5},
}
# The agents whose exploration is tuned, and their policies.
TUNED = {"neural_linear": "thompson", "neural_ucb": "ucb", "neural_ts": "thompson"}
AGENTS = [*ENSEMBLES, *TUNED]


def best_scale(name: str) -> float:
    trials = pd.read_csv(HERE / "tuning.csv").query("name == @name")
    return float(trials.groupby("exploration_scale").avg_regret.mean().idxmin())


def configure(name: str, **overrides: Any) -> Config:
    if name in ENSEMBLES:
        return Config.load(EQUAL_STEPS / "rarely.yaml", name=name, **overrides)
    if "exploration_scale" not in overrides:
        overrides["exploration_scale"] = best_scale(name)
    if name != "neural_linear":  # they never ask the head, so its rebuild need cost them nothing
        overrides["rebuild_window"] = 32
    # NeuralUCB and NeuralTS learn their means only in a phase, so all three get many phases.
    return Config.load(EQUAL_STEPS / "often.yaml", name=name, policy=TUNED[name], **overrides)


def play(name: str, seed: int, split: str | None, **overrides: Any) -> Run:
    config = configure(name, seed=seed, split=split, **overrides)
    stream = load_stream(config)
    if name in ENSEMBLES:
        head = Members(seed, **ENSEMBLES[name])
        return simulate(Bandit(stream.arms, config, head=head, trainer=MembersTrainer), stream)
    kind = Bandit if name == "neural_linear" else GradientBandit
    return simulate(kind(stream.arms, config), stream)


if __name__ == "__main__":
    cases.main(play, {"name": AGENTS}, "networks/runs.csv")
