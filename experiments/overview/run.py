"""Draw the README's figure from the published runs: `make overview`."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from nlbandit import load_runs, plots
from nlbandit.results.stats import by_name, interval

FIGURES = Path(__file__).parents[2] / "figures"
WINDOW = 1000  # texts
SCHEDULES = {"frozen": "Never trained", "rarely": "Few long phases", "often": "Many short phases"}
LONG = ["linear_never", "linear_rarely", "linear_often"]
# Each panel's result folder, and its names for the three schedules.
PANELS = {
    "BERT-tiny on IMDB, trained longer": ("equal_steps", ["frozen", "rarely", "often"]),
    "MiniLM on IMDB's endings": ("long/endings", LONG),
    "MiniLM on a bank's eight teams": ("long/teams", LONG),
}


def draw(ax: Axes, folder: str, names: list[str]) -> None:
    runs = by_name(load_runs(FIGURES / folder))
    for name, (schedule, label) in zip(names, SCHEDULES.items(), strict=True):
        regret = pd.DataFrame({run.seed: run.steps.regret for run in runs[name]})
        recent = regret.rolling(WINDOW).mean().dropna()
        mean, low, high = interval(recent.T)
        colour = plots.colour(schedule)
        ax.plot(recent.index + 1, mean, color=colour, label=label, linewidth=1.4)
        ax.fill_between(recent.index + 1, low, high, color=colour, alpha=0.15, linewidth=0)
    ax.set(xlabel=f"Texts seen ({regret.shape[1]} seeds, 95% bands)", xlim=(0, len(regret)))
    ax.set_ylim(bottom=0)


def main() -> None:
    plots.use_style()
    figure, axes = plt.subplots(1, len(PANELS), figsize=(9.5, 3.6))
    for ax, (title, (folder, names)) in zip(axes, PANELS.items(), strict=True):
        draw(ax, folder, names)
        ax.set_title(title)
    axes[0].set_ylabel(f"Regret on the last {WINDOW:,} texts")
    axes[0].legend(loc="lower left", title="With the linear head")
    figure.savefig(FIGURES / "overview.png", dpi=130)


if __name__ == "__main__":
    main()
