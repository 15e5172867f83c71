"""Try the same scales of exploration for each agent. `run.py` reads the copy of the table here.

python -m experiments.networks.tune --split tune
"""

from experiments import cases
from experiments.networks import run

SCALES = [0.0001, 0.001, 0.01, 0.1, 1.0]


def play(name: str, scale: float, seed: int, split: str) -> dict[str, float]:
    played = run.play(name, seed, split, exploration_scale=scale, n_samples=2400)
    return {"avg_regret": played.avg_regret}


if __name__ == "__main__":
    axes = {"name": list(run.TUNED), "exploration_scale": SCALES}
    cases.main(play, axes, "networks/tuning.csv", n_seeds=1)
