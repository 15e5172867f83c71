"""The figures of a result folder. Each function draws on axes that the caller provides."""

import math
import re
import zlib
from collections.abc import Iterable
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.legend import Legend

from nlbandit.errors import BanditError
from nlbandit.results.captions import Labels, typeset
from nlbandit.results.measures import Measure, measure_name, per_step
from nlbandit.results.runs import Run
from nlbandit.results.stats import cpu_seconds, distinct, interval, limits, summarize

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
    "auto": "#117733",
    # The control with equal steps
    "frozen": "#999999",
    "rarely": "#A87400",
    "sometimes": "#A05BE8",
    "often": "#3F007D",
}
OTHERS = ["#332288", "#CC6677", "#117733", "#DDCC77", "#44AA99"]
DASHES: list[Any] = ["-", "--", ":", "-.", (0, (8, 2)), (0, (4, 1, 1, 1, 1, 1))]
MOST_BANDS = 10  # more would hide the lines
_BAND: dict[str, Any] = {"alpha": 0.12, "linewidth": 0}

Style = dict[str, Any]  # a line's `color` and `linestyle`


def use_style() -> None:
    settings = {
        "figure.figsize": (7.5, 4),
        "figure.constrained_layout.use": True,
        "text.parse_math": False,  # or an arm such as "$5 to $10" is typeset as a formula
    }
    sns.set_theme(style="whitegrid", font_scale=0.9, rc=settings)


def colour(name: str) -> str:
    """A name's colour follows from the name alone, so that it is the same in every figure."""
    if name in COLOURS:
        return COLOURS[name]
    return OTHERS[zlib.crc32(name.encode()) % len(OTHERS)]


def styles(names: Iterable[str]) -> dict[str, Style]:
    """A colour and dashes for each line of one figure, the study's own names first.

    Another name gives up its colour where that is too like an earlier line's.
    """
    wanted = dict.fromkeys(names)
    chosen = {
        name: {"color": COLOURS[name], "linestyle": "-"} for name in COLOURS if name in wanted
    }
    for name in wanted:
        if name not in chosen:
            chosen[name] = _free_style(name, taken=list(chosen.values()))
    return chosen


def _free_style(name: str, taken: list[Style]) -> Style:
    shades = [colour(name), *OTHERS, *reversed(COLOURS.values())]
    for dashes in DASHES:
        rivals = [style["color"] for style in taken if style["linestyle"] == dashes]
        for shade in shades:
            if all(_distance(shade, rival) >= 0.22 for rival in rivals):
                return {"color": shade, "linestyle": dashes}
    return {"color": colour(name), "linestyle": "-"}


def _distance(a: str, b: str) -> float:
    red, green, blue = np.subtract(to_rgb(a), to_rgb(b))
    brightness = 0.45 * red + 0.8 * green
    # Red against green counts for little, as it does to colour-blind readers.
    return math.hypot(brightness, 0.7 * blue, 0.3 * (red - green))


def regret(
    runs: Iterable[Run],
    ax: Axes,
    average: bool = True,
    labels: Labels = None,
    measure: str | None = None,
    window: int | None = None,
) -> None:
    """Each name's mean regret so far, with a 95% band if it has several seeds.

    `measure` names another column of the steps to draw in its place. With `window`, it is the
    mean over only so many of the latest steps.
    """
    if callable(measure):
        raise BanditError("A curve needs a value for each step, so measure must name a column.")
    column = measure_name(measure)
    lines = _lines(runs, labels)
    have_equal_seeds = len({len(group) for _, group, _ in lines}) == 1
    seen: set[float] = set()
    changes = set()
    for label, group, style in lines:
        # A column per seed, over the steps that all seeds reached.
        values = pd.concat([per_step(run, column) for run in group], axis=1, join="inner")
        seen.update(np.unique(values.fillna(0)))
        values.index += 1
        if window:
            curves = values.rolling(window, min_periods=1).mean()[window - 1 :]
        elif average:
            # The first few averages swing widely, and would flatten the rest.
            curves = values.expanding().mean()[len(values) // 50 :]
        else:
            curves = values.fillna(0).cumsum()
        n_summed = 1 if average else np.arange(1, len(values) + 1)
        least, most = limits(group, column)
        mean, low, high = np.clip(interval(curves.T), least * n_summed, most * n_summed)
        seeds = f"{len(group)} seeds" if len(group) > 1 else "one seed"
        label += "" if have_equal_seeds else f" ({seeds})"
        ax.plot(curves.index, mean, label=label, linewidth=1.4, **style)
        if len(lines) <= MOST_BANDS:
            ax.fill_between(curves.index, low, high, color=style["color"], **_BAND)
        changes |= {group[0].info["parameters"].get("change_at")} & {*values.index}
    for step in changes:
        ax.axvline(step, color="grey", linewidth=0.8, label=f"The change, after {step:,} texts")
    ax.set_xlabel("Texts seen")
    ax.set_ylabel(_curve_title(column, average, window, zero_or_one=seen <= {0, 1}))
    _legend(ax, title=seeds.capitalize() if have_equal_seeds else None)


def _curve_title(column: str, average: bool, window: int | None, zero_or_one: bool) -> str:
    if window:
        return f"Average {column} (over the last {window:,} texts)"
    if column != "regret":
        return f"Average {column} so far" if average else f"Total {column} so far"
    if zero_or_one:
        return "Average regret (share of wrong choices)" if average else "Wrong choices so far"
    return "Average regret (reward missed per text)" if average else "Reward missed so far"


def cost(runs: Iterable[Run], ax: Axes, labels: Labels = None, measure: Measure = None) -> None:
    """Each name's average regret, or `measure`, against the CPU time of a run."""
    for (label, group, style), marker in zip(_lines(runs, labels), cycle("os^Dv"), strict=False):
        mean, low, high = summarize(group, measure).iloc[0, 2:5]
        ax.plot(cpu_seconds(group), mean, marker, color=style["color"], label=label)
        ax.vlines(cpu_seconds(group), low, high, color=style["color"])
    ax.set_xlim(left=0)
    ax.set(xlabel="CPU seconds for one run", ylabel=f"Average {measure_name(measure)}")
    _legend(ax)


def regret_by(
    runs: Iterable[Run], ax: Axes, key: str, labels: Labels = None, measure: Measure = None
) -> None:
    """Average regret, or `measure`, against one key of a grid.

    Each setting of the other keys has a line. A name without the key is a level line, the baseline.
    """
    summary = summarize(runs, measure)
    summary["average"] = summary.iloc[:, 2]
    summary["line"] = summary.name.str.replace(rf"\+{re.escape(key)}-[^+]*", "", regex=True)
    has_key = summary.line != summary.name
    style_of = styles(summary.line)

    points = summary[has_key]
    points["tick"] = points[key].map(str).str.removesuffix(".0")
    # Numbers come by their size, and other values after them.
    points = points.sort_values("tick", key=partial(pd.to_numeric, errors="coerce"))
    points["x"], ticks = pd.factorize(points.tick)
    lines = points.groupby("line")
    # Each line is shifted a little, so that its intervals do not cover another's.
    points["x"] += 0.2 * ((lines.ngroup() + 0.5) / len(lines) - 0.5)
    for name, line in lines:
        ax.plot(line.x, line.average, marker="o", label=typeset(name, labels), **style_of[name])
        ax.vlines(line.x, line.ci_low, line.ci_high, **style_of[name])
    for row in summary[~has_key].itertuples():
        style = style_of[row.name]
        ax.axhline(row.average, label=f"{typeset(row.name, labels)} (baseline)", **style)
        ax.axhspan(row.ci_low, row.ci_high, **style, **_BAND)
    ax.autoscale()  # or a level line could lie on the edge of the axes
    paths = ticks.str.split(r"[/\\]")
    for depth in range(1, max(map(len, paths)) + 1):  # as little of a path as tells it apart
        words = paths.str[-depth:].str.join("/")
        if words.is_unique:
            break
    slant = 30 if len("".join(words)) > 32 else 0
    ax.set_xticks(range(len(ticks)), words, rotation=slant, parse_math=False)
    ax.set(xlabel=key, ylabel=f"Average {measure_name(measure)}")
    _legend(ax)


def differences(
    table: pd.DataFrame, ax: Axes, labels: Labels = None, measure: Measure = None
) -> None:
    """A dot for each row of a table like `compare`'s, with its interval as a line.

    The rows are at heights 0, 1, 2 and so on from the top, so `ax.set_yticks` can rename them.
    """
    rows = range(len(table))
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(rows, table.ci_low, table.ci_high, color=OTHERS[0])
    ax.scatter(table.difference, rows, color=OTHERS[0])
    label = partial(typeset, labels=labels)
    pairs = table.a.map(label) + "\n− " + table.b.map(label)
    ax.set_yticks(rows, pairs, parse_math=True)
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.locator_params("x", nbins=4)
    ax.set_xlabel(f"Difference in average {measure_name(measure)}\n(paired, with a 95% interval)")


def losses(run: Run) -> list[float]:
    """The run's training loss at every gradient step. Empty if it never trained."""
    return [value for phase in run.info["phases"] for value in phase["losses"]]


def loss(runs: Iterable[Run], ax: Axes, labels: Labels = None) -> None:
    """Each name's training loss at every gradient step, in its first seed that trained."""
    for label, group, style in _lines(runs, labels):
        trained = [run for run in group if losses(run)]
        if not trained:
            continue
        values = losses(trained[0])
        steps = range(1, len(values) + 1)
        ax.plot(steps, values, ".", ms=3, lw=1, label=f"{label} (seed {trained[0].seed})", **style)
    ax.set(xlabel="Gradient steps, over all phases", ylabel="Training loss on the batch")
    if ax.lines:
        _legend(ax)
    else:
        ax.text(0.5, 0.5, "No run trained its encoder", ha="center", transform=ax.transAxes)


def _lines(runs: Iterable[Run], labels: Labels) -> list[tuple[str, list[Run], Style]]:
    """Each name's label, runs and style. Names in `labels` come first, in its order."""
    groups = distinct(runs)
    style_of = styles(groups)
    in_order = dict.fromkeys([*(labels or {}), *style_of])
    return [
        (typeset(name, labels), groups[name], style_of[name]) for name in in_order if name in groups
    ]


def _legend(ax: Axes, title: str | None = None) -> None:
    options: dict[str, Any] = {}
    if len(ax.lines) > 5:  # beside the axes, where it covers nothing
        columns = 1 + len(ax.lines) // 17  # a longer column would be taller than the axes
        options = {
            "ncols": columns,
            "fontsize": "small",
            "loc": "upper left",
            "bbox_to_anchor": (1, 1),
        }
    # Left to itself, Matplotlib omits every label that starts with "_", as its own "_child0" does.
    lines = [line for line in ax.lines if not re.fullmatch(r"_child\d+", str(line.get_label()))]
    typeset_maths(ax.legend(handles=lines, title=title, **options))


def typeset_maths(legend: Legend) -> None:
    """`use_style` turns maths off. Labels may have it on, as `typeset` has escaped their text."""
    for text in legend.get_texts():
        text.set_parse_math(True)
