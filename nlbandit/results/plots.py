"""The figures of a result folder. Each function draws on axes that the caller provides."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from nlbandit.results.runs import Run
from nlbandit.results.stats import by_name, interval, varied

# Okabe and Ito's colours and Tol's muted ones. Both were designed for colour-blind readers.
COLOURS = {
    "no_initial": "#555555",
    "with_initial": "#E69F00",
    "once_network": "#009E73",
    "rare_network": "#0072B2",
    "often_network": "#D55E00",
    "tiny_tuned": "#CC79A7",
    "best": "#000000",
    "router": "#56B4E9",
    "adaptive": "#882255",
    "adaptive_drift": "#999933",
}
OTHERS = ["#332288", "#CC6677", "#117733", "#DDCC77", "#44AA99"]
DASHES = ["-", "--", ":", "-."]
MOST_BANDS = 10  # more would hide the lines
Labels = Mapping[str, str] | None  # what to call a name in the legend


def use_style() -> None:
    settings = {"figure.figsize": (7.5, 4), "figure.constrained_layout.use": True}
    # Without this a label such as "$5 to $10" is typeset as a formula.
    sns.set_theme(style="whitegrid", font_scale=0.9, rc=settings | {"text.parse_math": False})


def colour(name: str) -> str:
    """A name's colour follows from the name alone, so that it is the same in every figure."""
    return COLOURS.get(name) or OTHERS[zlib.crc32(name.encode()) % len(OTHERS)]


def styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and dashes for each line of one figure, the study's own names first.

    Another name gives up its colour where that is too like an earlier line's.
    """
    wanted, found = dict.fromkeys(names), dict[str, dict[str, Any]]()
    for name in [name for name in COLOURS | wanted if name in wanted]:
        colours = [colour(name), *OTHERS, *reversed(COLOURS.values())]
        looks = [{"color": c, "linestyle": d} for d, c in product(DASHES, colours)]
        free = (look for look in looks if not any(_alike(look, used) for used in found.values()))
        found[name] = looks[0] if name in COLOURS else next(free, looks[0])
    return found


def _alike(a: dict[str, Any], b: dict[str, Any]) -> bool:
    # Red against green counts for little, as it does to colour-blind readers.
    red, green, blue = np.subtract(to_rgb(a["color"]), to_rgb(b["color"]))
    apart = np.linalg.norm([0.45 * red + 0.8 * green, 0.7 * blue, 0.3 * (red - green)])
    return bool(a["linestyle"] == b["linestyle"] and apart < 0.22)


def regret(runs: Iterable[Run], ax: Axes, average: bool = True, labels: Labels = None) -> None:
    """Each name's mean regret so far, with a 95% band if it has several seeds."""
    runs = list(runs)
    crowded = len({run.name for run in runs}) > MOST_BANDS
    regrets = np.unique(np.concatenate([[0], *(run.steps.regret for run in runs)]))
    for name, group, style in _styled(runs, labels):
        length = min(len(run.steps) for run in group)
        steps = np.arange(1, length + 1)
        totals = np.array([run.steps.regret[:length].cumsum() for run in group])
        if average:  # the first few averages swing from 0 to 1, and would flatten the rest
            steps, totals = steps[length // 50 :], (totals / steps)[:, length // 50 :]
        mean, low, high = interval(totals)
        if regrets[0] >= 0:  # a t interval knows nothing of regret's bounds
            low, high = low.clip(0), high.clip(max=max(1, regrets[-1]) * (1 if average else steps))
        seeds = f"{len(totals)} seeds" if len(totals) > 1 else "one seed"
        ax.plot(steps, mean, label=f"{name} ({seeds})", linewidth=1.4, **style)
        if not crowded:
            ax.fill_between(steps, low, high, color=style["color"], alpha=0.12, linewidth=0)
    if set(regrets) <= {0, 1}:
        meaning = "Average regret (share of wrong choices)" if average else "Wrong choices so far"
    else:
        meaning = "Average regret (reward missed per text)" if average else "Reward missed so far"
    ax.set(xlabel="Texts seen", ylabel=meaning)
    _legend(ax)


def regret_by(runs: Iterable[Run], ax: Axes, key: str, labels: Labels = None) -> None:
    """Average regret against one key of a grid, with a line for each setting of the others."""
    lines: dict[str, dict[str, list[float]]] = {}
    order = {}
    for name, group in by_name(runs).items():
        if key in (values := varied(group[0])):
            number = isinstance(value := values[key], int | float)
            tick = str(value).removesuffix(".0")
            order[tick] = (not number, value if number else tick)
            line = re.sub(rf"\+{re.escape(key)}-[^+]*", "", name)
            lines.setdefault(line, {})[tick] = [run.avg_regret for run in group]
    ticks = sorted(order, key=order.__getitem__)
    for place, (line, style) in enumerate(styles(lines).items()):
        shown = [tick for tick in ticks if tick in lines[line]]
        mean, low, high = np.array([interval(lines[line][tick]) for tick in shown]).T
        aside = 0.2 * ((place + 0.5) / len(lines) - 0.5)  # so that intervals do not cover another
        x = [ticks.index(tick) + aside for tick in shown]
        ax.plot(x, mean, marker="o", ms=4, lw=1.2, label=(labels or {}).get(line, line), **style)
        ax.vlines(x, low, high, color=style["color"], linewidth=1)
    words = [re.sub(r".*[/\\]", "", tick) for tick in ticks]  # of a path, the file's name
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(words)) > 32 else {}
    ax.set_xticks(range(len(ticks)), words, **slant)
    ax.set(xlabel=key, ylabel="Average regret")
    _legend(ax)


def loss(runs: Iterable[Run], ax: Axes, labels: Labels = None) -> None:
    """Each name's training loss at every gradient step, in its first seed."""
    for name, (run, *_), style in _styled(runs, labels):
        if losses := [value for phase in run.info["phases"] for value in phase["losses"]]:
            steps = range(1, len(losses) + 1)
            ax.plot(
                steps, losses, marker=".", ms=3, lw=1, label=f"{name} (seed {run.seed})", **style
            )
    ax.set(xlabel="Gradient steps, over all phases", ylabel="Training loss on the batch")
    if ax.lines:
        _legend(ax)
    else:
        ax.text(0.5, 0.5, "No run trained its encoder", ha="center", transform=ax.transAxes)


def _styled(runs: Iterable[Run], labels: Labels) -> Iterator[tuple[str, list[Run], dict[str, Any]]]:
    groups = by_name(runs)
    looks = styles(groups)
    for name in dict.fromkeys([*(labels or {}), *looks]):
        if name in groups:
            yield (labels or {}).get(name, name), groups[name], looks[name]


def _legend(ax: Axes) -> None:
    beside: dict[str, Any] = {"fontsize": "small", "loc": "upper left", "bbox_to_anchor": (1, 1)}
    ax.legend(**beside if len(ax.lines) > 5 else {}, ncols=1 + len(ax.lines) // 17)
