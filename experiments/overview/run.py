"""Draw the README's figure from the published runs: `make overview`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from nlbandit import load_runs, plots
from nlbandit.config.paramfiles import STRATEGIES
from nlbandit.results.stats import by_name, interval

FIGURES = Path(__file__).parents[2] / "figures"
PRESETS = {
    "tiny_tuned": "BERT-tiny, new head settings,\npooling and training",
    "best": "frozen e5-small",
}
FIRST = 100  # earlier averages swing too widely to draw


def main() -> None:
    plots.use_style()
    runs = by_name([*load_runs(FIGURES / "imdb"), *load_runs(FIGURES / "lower_regret")])
    figure, ax = plt.subplots(figsize=(8.5, 4))
    ends = {}
    for name in [*STRATEGIES, *PRESETS]:
        regret = np.array([run.steps.regret for run in runs[name]])  # (seeds, steps)
        steps = np.arange(1, regret.shape[1] + 1)
        mean, low, high = (y[FIRST:] for y in interval(regret.cumsum(axis=1) / steps))
        ax.plot(steps[FIRST:], mean, color=plots.colour(name), linewidth=1.4)
        ax.fill_between(steps[FIRST:], low, high, color=plots.colour(name), alpha=0.12, lw=0)
        ends[name] = mean[-1]

    def label(y: float, text: str) -> None:
        ax.text(1.015, y, text, va="center", transform=ax.get_yaxis_transform())

    five = [ends[name] for name in STRATEGIES]
    spread = f"{min(five):.3f} to {max(five):.3f}"
    label(np.mean(five), f"Five retraining strategies: {spread}\nBERT-tiny, from never to often")
    for name, encoder in PRESETS.items():
        label(ends[name], f"Preset {name}: {ends[name]:.3f}\n{encoder}")
    ax.set(
        xlabel=f"IMDB reviews seen (mean of {len(regret)} seeds, with 95% bands)",
        ylabel="Average regret (share of wrong choices)",
        xlim=(0, steps[-1]),
        ylim=(0, 0.5),
    )
    ax.set_title("How often to retrain matters little. The encoder matters a lot.", loc="left")
    figure.savefig(FIGURES / "overview.png", dpi=130)


if __name__ == "__main__":
    main()
