"""The figures of a result folder. Each function draws on axes that the caller provides."""

import re
import textwrap
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.legend import Legend

from nlbandit.errors import BanditError
from nlbandit.protocols import Floats, Ints
from nlbandit.results.labels import Labels, label_of
from nlbandit.results.measures import Measure, measure_name, per_step, score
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
    "auto": "#117733",
    # The control with equal steps has a hue of its own, darker for more phases.
    "frozen": "#B0B0B0",
    "rarely": "#D4A6F0",
    "sometimes": "#9350D8",
    "often": "#3F007D",
}
OTHERS = ["#332288", "#CC6677", "#117733", "#DDCC77", "#44AA99"]
DASHES = ["-", "--", ":", "-."]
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
        for shade in shades:
            style = {"color": shade, "linestyle": dashes}
            if not any(_alike(style, other) for other in taken):
                return style
    return {"color": colour(name), "linestyle": "-"}


def _alike(a: Style, b: Style) -> bool:
    if a["linestyle"] != b["linestyle"]:
        return False
    red, green, blue = np.subtract(to_rgb(a["color"]), to_rgb(b["color"]))
    brightness = 0.45 * red + 0.8 * green
    # Red against green counts for little, as it does to colour-blind readers.
    distance = np.linalg.norm([brightness, 0.7 * blue, 0.3 * (red - green)])
    return bool(distance < 0.22)


def confusions(counts: Mapping[tuple[str, str], float], ax: Axes) -> None:
    """A bar for each pair of right arm and chosen arm. The figure grows to hold names in full."""
    labels = []
    for (right, chosen), _ in counts.items():
        lines = [*textwrap.wrap(right, 45), *textwrap.wrap(f"→ {chosen}", 45)]
        labels.append("\n".join(lines))
    ax.barh(range(len(labels)), [count for _, count in counts.items()], color=OTHERS[0])
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylabel("Right arm → chosen arm")
    ax.invert_yaxis()
    most_lines = max((label.count("\n") + 1 for label in labels), default=1)
    height = 0.8 + len(labels) * (0.1 + 0.17 * most_lines)
    ax.get_figure(root=True).set_figheight(max(height, 2.2))  # type: ignore[union-attr]


def regret(
    runs: Iterable[Run],
    ax: Axes,
    average: bool = True,
    labels: Labels = None,
    measure: str | None = None,
) -> None:
    """Each name's mean regret so far, with a 95% band if it has several seeds.

    `measure` names another column of the steps to draw in its place.
    """
    if measure is not None and not isinstance(measure, str):
        raise BanditError("A curve needs a value for each step, so measure must name a column.")
    runs = list(runs)
    column = measure_name(measure)
    with_bands = len({run.name for run in runs}) <= MOST_BANDS
    seen = np.unique(np.concatenate([[0], *(per_step(run, column).dropna() for run in runs)]))
    for label, group, style in _lines(runs, labels):
        steps, curves = _curves(group, column, average)
        mean, low, high = interval(curves)
        if column == "regret" and seen.min() >= 0:
            # A t interval can reach past the least and the most that regret can be.
            most_per_step = max(1, seen.max())
            low = low.clip(min=0)
            high = high.clip(max=most_per_step if average else most_per_step * steps)
        seeds = f"{len(group)} seeds" if len(group) > 1 else "one seed"
        ax.plot(steps, mean, label=f"{label} ({seeds})", linewidth=1.4, **style)
        if with_bands:
            ax.fill_between(steps, low, high, color=style["color"], **_BAND)
    ax.set_xlabel("Texts seen")
    ax.set_ylabel(_curve_title(column, average, zero_or_one=set(seen) <= {0, 1}), parse_math=False)
    _legend(ax)


def _curves(group: list[Run], column: str, average: bool) -> tuple[Ints, Floats]:
    """The steps that all runs reached, and a row per run of the column's sum or average so far."""
    length = min(len(run.steps) for run in group)
    steps = np.arange(1, length + 1)
    values = np.array([per_step(run, column)[:length] for run in group])
    totals = np.nancumsum(values, axis=1)
    if not average:
        return steps, totals
    counts = np.cumsum(~np.isnan(values), axis=1)
    averages = totals / np.where(counts > 0, counts, np.nan)
    start = length // 50  # the first few averages swing widely, and would flatten the rest
    return steps[start:], averages[:, start:]


def _curve_title(column: str, average: bool, zero_or_one: bool) -> str:
    if column != "regret":
        return f"Average {column} so far" if average else f"Total {column} so far"
    if zero_or_one:
        return "Average regret (share of wrong choices)" if average else "Wrong choices so far"
    return "Average regret (reward missed per text)" if average else "Reward missed so far"


def regret_by(
    runs: Iterable[Run], ax: Axes, key: str, labels: Labels = None, measure: Measure = None
) -> None:
    """Average regret, or `measure`, against one key of a grid.

    Each setting of the other keys has a line. A name without the key is a level line, the baseline.
    """
    lines: dict[str, dict[str, list[float]]] = {}  # the seeds' scores, by line and tick
    baselines: dict[str, list[float]] = {}
    values: dict[str, Any] = {}  # by tick
    for name, group in by_name(runs).items():
        scores = [score(run, measure) for run in group]
        point = varied(group[0])
        if key not in point:
            baselines[name] = scores
            continue
        tick = str(point[key]).removesuffix(".0")
        values[tick] = point[key]
        name_without_key = re.sub(rf"\+{re.escape(key)}-[^+]*", "", name)
        lines.setdefault(name_without_key, {})[tick] = scores

    ticks = _in_order(values)
    style_of = styles([*baselines, *lines])
    for place, (name, scores_at) in enumerate(lines.items()):
        style = style_of[name]
        shown = [tick for tick in ticks if tick in scores_at]
        mean, low, high = np.array([interval(scores_at[tick]) for tick in shown]).T
        # Each line is shifted a little, so that its intervals do not cover another's.
        shift = 0.2 * ((place + 0.5) / len(lines) - 0.5)
        x = [ticks.index(tick) + shift for tick in shown]
        ax.plot(x, mean, marker="o", ms=4, lw=1.2, label=label_of(name, labels), **style)
        ax.vlines(x, low, high, color=style["color"], linewidth=1)
    for name, scores in baselines.items():
        label = label_of(name, labels)
        if name in lines:  # the strategy was also run without the grid
            label += " (baseline)"
        _level_line(ax, scores, label, style_of[name], with_band=len(style_of) <= MOST_BANDS)
    _set_ticks(ax, ticks)
    ax.set_xlabel(key)
    ax.set_ylabel(f"Average {measure_name(measure)}", parse_math=False)
    _legend(ax)


def _in_order(values: dict[str, Any]) -> list[str]:
    """The ticks of numbers by their size, and then the others by the alphabet."""
    numbers = [tick for tick in values if isinstance(values[tick], int | float)]
    words = [tick for tick in values if tick not in numbers]
    return sorted(numbers, key=lambda tick: values[tick]) + sorted(words)


def _level_line(ax: Axes, scores: list[float], label: str, style: Style, with_band: bool) -> None:
    mean, low, high = map(float, interval(scores))
    ax.axhline(mean, linewidth=1.2, label=label, **style)
    # Unlike other lines, a level one gets no margin, and could lie on the edge of the axes.
    ax.autoscale(axis="y")
    if with_band and len(scores) > 1:
        ax.axhspan(low, high, color=style["color"], **_BAND)


def _set_ticks(ax: Axes, ticks: list[str]) -> None:
    words = [re.sub(r".*[/\\]", "", tick) for tick in ticks]  # of a path, only the file's name
    too_long = len("".join(words)) > 32
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if too_long else {}
    ax.set_xticks(range(len(ticks)), words, parse_math=False, **slant)


def differences(table: pd.DataFrame, ax: Axes, labels: Labels = None) -> None:
    """A dot for each row of a table like `compare`'s, with its interval as a line.

    The rows are at heights 0, 1, 2 and so on from the top, so `ax.set_yticks` can rename them.
    """
    rows = range(len(table))
    colours = [colour(name) for name in table.a]
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(rows, table.ci_low, table.ci_high, colors=colours)
    ax.scatter(table.difference, rows, color=colours, zorder=3)
    pairs = [f"{label_of(row.a, labels)} − {label_of(row.b, labels)}" for row in table.itertuples()]
    ax.set_yticks(rows, pairs, parse_math=True)
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.set_xlabel("Difference in average regret, with its 95% interval")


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
        label = f"{label} (seed {trained[0].seed})"
        ax.plot(steps, values, marker=".", ms=3, lw=1, label=label, **style)
    ax.set(xlabel="Gradient steps, over all phases", ylabel="Training loss on the batch")
    if ax.lines:
        _legend(ax)
    else:
        ax.text(0.5, 0.5, "No run trained its encoder", ha="center", transform=ax.transAxes)


def _lines(runs: Iterable[Run], labels: Labels) -> Iterator[tuple[str, list[Run], Style]]:
    """Each name's label, runs and style. Names in `labels` come first, in its order."""
    groups = by_name(runs)
    style_of = styles(groups)
    in_order = dict.fromkeys([*(labels or {}), *style_of])
    for name in in_order:
        if name in groups:
            yield label_of(name, labels), groups[name], style_of[name]


def _legend(ax: Axes) -> None:
    n_lines = len(ax.lines)
    columns = 1 + n_lines // 17  # a longer column would be taller than the axes
    if n_lines > 5:  # beside the axes, where it covers nothing
        legend = ax.legend(ncols=columns, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    else:
        legend = ax.legend()
    typeset_maths(legend)


def typeset_maths(legend: Legend) -> None:
    """`use_style` turns maths off. Labels may have it on, as `label_of` has escaped their text."""
    for text in legend.get_texts():
        text.set_parse_math(True)
