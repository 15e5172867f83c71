"""The figures of a result folder. Each function draws on axes that the caller provides."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes

from nlbandit.config import STRATEGIES
from nlbandit.results import Run
from nlbandit.stats import by_name, interval

# Okabe and Ito's colours for the five strategies, and Tol's muted ones for other names.
# Both sets were designed for colour-blind readers.
COLOURS = dict(
    zip(STRATEGIES, ["#555555", "#E69F00", "#009E73", "#0072B2", "#D55E00"], strict=True)
)
OTHERS = ["#332288", "#CC6677", "#44AA99", "#999933", "#AA4499", "#88CCEE", "#882255", "#117733"]


def use_style() -> None:
    settings = {"figure.figsize": (7.5, 4), "figure.constrained_layout.use": True}
    # Without this a label such as "$5 to $10" is typeset as a formula.
    sns.set_theme(style="whitegrid", font_scale=0.9, rc=settings | {"text.parse_math": False})


def colours(names: Iterable[str]) -> dict[str, str]:
    """The five strategies first, in the study's order and always in their own colours."""
    names = list(names)
    others = zip([name for name in names if name not in COLOURS], cycle(OTHERS))
    return {name: COLOURS[name] for name in COLOURS if name in names} | dict(others)


def regret(runs: Iterable[Run], ax: Axes, average: bool = True, among: Iterable[str] = ()) -> None:
    """Each name's mean regret so far, with a 95% band if it has several seeds.

    `among` lists all of a study's names, so that each keeps its colour when only some are drawn.
    """
    groups = by_name(runs)
    for position, (name, colour) in enumerate(colours(sorted({*groups, *among})).items()):
        if name not in groups:
            continue
        length = min(len(run.steps) for run in groups[name])
        steps = np.arange(1, length + 1)
        totals = np.array([run.steps.regret[:length].cumsum() for run in groups[name]])
        if average:  # the first few averages swing from 0 to 1, and would flatten the rest
            steps, totals = steps[length // 50 :], (totals / steps)[:, length // 50 :]
        mean, low, high = interval(totals)
        seeds = f"{len(totals)} seeds" if len(totals) > 1 else "one seed"
        dashes = ("-", "--", ":")[position // len(OTHERS) % 3]
        ax.plot(steps, mean, dashes, color=colour, label=f"{name} ({seeds})", linewidth=1.4)
        ax.fill_between(steps, low, high, color=colour, alpha=0.12, linewidth=0)
    meaning = "Average regret (share of wrong choices)" if average else "Wrong choices so far"
    ax.set(xlabel="Texts seen", ylabel=meaning)
    _legend(ax)


def loss(runs: Iterable[Run], ax: Axes) -> None:
    """Each name's training loss at every gradient step, in its first seed."""
    groups = by_name(runs)
    for name, colour in colours(groups).items():
        run = groups[name][0]
        if losses := [value for phase in run.info["phases"] for value in phase["losses"]]:
            steps = range(1, len(losses) + 1)
            ax.plot(
                steps, losses, ".-", color=colour, label=f"{name} (seed {run.seed})", ms=3, lw=1
            )
    ax.set(xlabel="Gradient steps, over all phases", ylabel="Training loss on the batch")
    if ax.lines:
        _legend(ax)
    else:
        ax.text(0.5, 0.5, "No run trained its encoder", ha="center", transform=ax.transAxes)


def _legend(ax: Axes) -> None:
    if len(ax.lines) > 5:
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    else:
        ax.legend()
