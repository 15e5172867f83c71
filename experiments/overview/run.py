"""Draw the README's figure from the published runs: `make overview`."""

from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from nlbandit import load_runs, plots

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
    # A line's colour follows from its name, so the runs are named after their schedules.
    schedule_of = dict(zip(names, SCHEDULES, strict=True))
    chosen = [run for run in load_runs(FIGURES / folder) if run.name in names]
    runs = [replace(run, name=schedule_of[run.name]) for run in chosen]
    plots.regret(runs, ax, labels=SCHEDULES, window=WINDOW)
    ax.get_legend().remove()  # one serves all panels
    n_seeds = len({run.seed for run in runs})
    ax.set(xlabel=f"Texts seen ({n_seeds} seeds, 95% bands)", ylabel="")
    ax.set(xlim=(0, len(runs[0].steps)), ylim=(0, None))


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
