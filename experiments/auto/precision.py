"""Are the sure decisions as right as was asked? Topics, after the first 1,000 texts.

python -m experiments.auto.precision [PRESET] [SEEDS]
"""

import sys

import pandas as pd

from experiments import tasks
from experiments.auto import run as auto
from nlbandit import NeuralLinear
from nlbandit.results.stats import interval


def play(preset: str, seed: int) -> dict[str, float]:
    stream = tasks.stream("topics", seed)
    agent = NeuralLinear(stream.arms, preset, seed, encoder=auto.encoder_of(preset, "topics"))
    for row, text in enumerate(stream.texts):
        decision = agent.act(text, precision=auto.PRECISION)
        agent.observe(decision.id, stream.reward(row, decision.arm))
    history = agent.history()
    groups = auto.calibration(history[auto.SETTLED :], "confidence")
    settled = history[1000:]
    return {
        "share sure": settled.sure.mean(),
        "share right": settled.reward[settled.sure].mean(),
        "gap": (groups.said - groups.reward).abs().mean(),
    }


def main(preset: str = "auto", seeds: str = "3") -> None:
    table = pd.DataFrame([play(preset, seed) for seed in range(int(seeds))])
    for column, values in table.items():
        mean, _, high = interval(values)
        print(f"{column}: {mean:.3f} ± {high - mean:.3f}, at least {values.min():.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
