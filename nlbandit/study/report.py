"""Draw a result folder's tables and figures from the runs in it, for the screen or a paper."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nlbandit import plots
from nlbandit.errors import BanditError, suggest, warn
from nlbandit.results import written
from nlbandit.results.captions import label_of
from nlbandit.results.comparison import compare
from nlbandit.results.latex import as_latex
from nlbandit.results.runs import WRITING, Run, load_runs, to_csv
from nlbandit.results.stats import by_name, cpu_seconds, summarize, unmoved, varied
from nlbandit.support.files import lock

_ONE_COLUMN_OF_A_PAPER: dict[Any, Any] = {
    "figure.figsize": (3.4, 2.6),
    "pdf.fonttype": 42,  # TrueType. Journals refuse Type 3 fonts, which are Matplotlib's default.
    "grid.linewidth": 0.5,
    "font.size": 8,
    "axes.labelsize": 8,
    "legend.fontsize": 7,
    "legend.title_fontsize": 7,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}


def write_report(folder: str | os.PathLike[str], without: Collection[str] = ()) -> pd.DataFrame:
    """Write the folder's own tables and figures. Returns the summary."""
    out = Path(folder)
    # Reading under the lock means that the last report written has seen every finished run.
    with lock(out / WRITING):
        return export(load_runs(out, without), out, labels={})


def export(
    runs: list[Run],
    out: Path,
    labels: dict[str, str],
    format: str = "png",
    measure: str = "regret",
) -> pd.DataFrame:
    """Write the runs' tables and figures into `out`. Returns the summary.

    `labels` maps the chosen names to labels, and chooses all if it is empty. `measure` is the
    column of the steps to report.
    """
    names = _choose(labels, names=sorted({run.name for run in runs}))
    runs = [run for run in runs if run.name in names]
    labels = labels | {name: label_of(name, labels) for name in names}

    summary = summarize(runs, measure).set_index("name").loc[names].reset_index()
    groups = by_name(runs)
    summary["cpu_seconds"] = [cpu_seconds(groups[name]) for name in names]
    _warn_of_twins(groups)
    pairs = compare(runs, measure)
    from_first = compare(runs, measure, baseline=names[0])
    from_first = from_first.sort_values("a", key=lambda column: column.map(names.index))

    word = re.sub(r"\W", "_", measure)
    ending = "" if measure == "regret" else f"_{word}"
    contents = {f"summary{ending}.tex": as_latex(summary, from_first, labels).encode()}
    summary["name"] = summary.name.map(labels)
    contents[f"summary{ending}.csv"] = to_csv(summary, float_format="%.10g")
    contents[f"differences{ending}.csv"] = to_csv(pairs.replace(labels), float_format="%.10g")

    window = max(1, min(len(run.steps) for run in runs) // 10)
    curves = partial(plots.regret, runs, measure=measure)
    figures = {
        f"cumulative_{word}": partial(curves, average=False),
        f"average_{word}": curves,
        f"recent_{word}": partial(curves, window=window),
        f"cost{ending}": partial(plots.cost, runs, measure=measure),
    }
    if len(from_first):
        figures[f"differences{ending}"] = partial(plots.differences, from_first, measure=measure)
    if any(plots.losses(run) for run in runs):
        figures["loss"] = partial(plots.loss, runs)
    for key in {key for run in runs for key in varied(run)}:
        figures[f"{word}_by_{key}"] = partial(plots.regret_by, runs, key=key, measure=measure)
    for name, plot in figures.items():
        contents[f"{name}.{format}"] = _draw(partial(plot, labels=labels), format)

    # An earlier report may have figures that these runs do not call for.
    optional = re.compile(rf"(differences{ending}|loss|{word}_by_.*)\.{format}")
    # Only now, so that a bad measure or label leaves the earlier report as it was.
    written.renew(out, contents, lambda name: name in contents or optional.fullmatch(name))
    return summary


def within(runs: list[Run], steps: str) -> list[Run]:
    """The runs with only these steps, such as "501-1000"."""
    length = min(len(run.steps) for run in runs)
    ends = re.fullmatch(r"(\d+)-(\d+)", steps)
    if not (ends and 1 <= int(ends[1]) <= int(ends[2]) <= length):
        raise BanditError(f"--steps takes FIRST-LAST, within 1-{length}, and not '{steps}'.")
    return [replace(run, steps=run.steps[int(ends[1]) - 1 : int(ends[2])]) for run in runs]


def _warn_of_twins(groups: dict[str, list[Run]]) -> None:
    """Strategies that differ only later than the stream reaches would pass for a tie."""
    by_choices = defaultdict(list)
    for name, group in groups.items():
        if not unmoved(group):  # which has a warning of its own
            choices = tuple((run.info["data"]["stream"], *run.steps.arm) for run in group)
            by_choices[choices].append(name)
    for names in by_choices.values():
        if len(names) > 1:
            warn(
                f"{', '.join(names)} made the same choices on every seed. On a stream so short, "
                "they are the same agent. Use more texts, or scale their schedules down."
            )


def _choose(wanted: Collection[str], names: list[str]) -> list[str]:
    """The names that are wanted, in that order."""
    chosen = []
    for choice in wanted or names:
        # A grid's strategy stands for all its combinations, unless it has runs of its own.
        combinations = [name for name in names if name.startswith(f"{choice}+")]
        if choice not in names and not combinations:
            raise BanditError(f"No runs are named '{choice}'.{suggest(choice, names)}")
        chosen += [choice] if choice in names else combinations
    return list(dict.fromkeys(chosen))


def _draw(plot: Callable[..., None], format: str) -> bytes:
    image = io.BytesIO()
    with matplotlib.rc_context():
        plots.use_style()
        if format != "png":
            matplotlib.rcParams.update(_ONE_COLUMN_OF_A_PAPER)
        figure = Figure()
        ax = figure.subplots()
        plot(ax)
        if format != "png":  # a paper may be printed in grey
            for line, dashes in zip(ax.lines, cycle(plots.DASHES), strict=False):
                line.set_linestyle(dashes)
        # In a paper's low figure, what the label says in brackets needs a line of its own.
        ax.set_ylabel(ax.get_ylabel().replace(" (", "\n("))
        if ax.get_legend():
            _move_legend_below(figure, ax)
        else:
            _make_room_for_rows(figure, ax)
        figure.savefig(image, format=format, dpi=110)
    return image.getvalue()


def _make_room_for_rows(figure: Figure, ax: Axes) -> None:
    """The figure of differences is as high as its rows need, and grows for very long names."""
    names = ax.get_yticklabels()
    names_width = max(name.get_window_extent().width for name in names) / figure.dpi
    figure.set_size_inches(max(figure.get_figwidth(), names_width + 1.5), 0.8 + 0.4 * len(names))


def _move_legend_below(figure: Figure, ax: Axes) -> None:
    """The figure grows to hold its legend, so that no number of names squeezes the axes."""
    inside: Any = ax.get_legend()
    inside.remove()
    width, height = figure.get_size_inches()
    for columns in (3, 2, 1):
        legend = figure.legend(
            handles=ax.lines,
            title=inside.get_title().get_text(),
            loc="outside lower center",
            ncols=columns,
            handlelength=3,
        )
        plots.typeset_maths(legend)
        legend_width, legend_height = np.divide(legend.get_window_extent().size, figure.dpi)
        if legend_width < width or columns == 1:
            break
        legend.remove()
    figure.set_size_inches(max(width, legend_width), height + legend_height)
