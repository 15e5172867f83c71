"""Draw a result folder's tables and figures from the runs in it, for the screen or a paper."""

import io
import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nlbandit import plots
from nlbandit.errors import BanditError, suggest
from nlbandit.files import lock, write_whole
from nlbandit.results.labels import Labels, wrap
from nlbandit.results.latex import booktabs
from nlbandit.results.measures import measure_name
from nlbandit.results.runs import WRITING, Run, load_runs, spreadsheet_safe
from nlbandit.results.stats import compare, summarize, varied

# What `write_report` can write, apart from a grid's figures.
REPORT = (
    "summary.csv",
    "differences.csv",
    "cumulative_regret.png",
    "average_regret.png",
    "loss.png",
)
_ONE_COLUMN_OF_A_PAPER: dict[Any, Any] = {
    "figure.figsize": (3.4, 2.6),
    "pdf.fonttype": 42,  # TrueType. Journals refuse Type 3 fonts, which are Matplotlib's default.
    "grid.linewidth": 0.5,
    "font.size": 8,
    "axes.labelsize": 8,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}
_LETTERS_PER_INCH = 15  # in a legend


def write_report(folder: str | os.PathLike[str], without: Collection[str] = ()) -> pd.DataFrame:
    """Write `summary.csv`, `differences.csv` and the figures. Returns the summary."""
    out = Path(folder)
    # Reading under the lock means that the last report written has seen every finished run.
    with lock(out / WRITING):
        runs = [run for run in load_runs(out) if run.name not in without]
        summary = summarize(runs)
        _write_tables(out, summary, compare(runs))
        _write_figures(out, runs, "png", labels=None, measure=None)
    return summary


def export(
    folder: Path, out: Path, format: str, labels: Mapping[str, str], measure: str | None = None
) -> pd.DataFrame:
    """Write a folder's report and `summary.tex` into `out`. Returns the summary, labelled.

    `labels` maps the chosen names to labels, and chooses all if it is empty. `measure` is a column
    of the steps to report in place of regret.
    """
    runs = load_runs(folder)
    chosen = _choose(labels, names=sorted({run.name for run in runs}))
    runs = [run for run in runs if run.name in chosen]

    # A bad measure or label shows here, before any file is replaced.
    summary = summarize(runs, measure)
    in_chosen_order = summary.set_index("name").loc[list(chosen)].reset_index()
    latex = booktabs(in_chosen_order, labels)

    _write_tables(out, summary, compare(runs, measure))
    write_whole(out / "summary.tex", latex.encode())
    _write_figures(out, runs, format, labels or chosen, measure)
    return in_chosen_order.assign(name=list(chosen.values()))


def _choose(labels: Mapping[str, str], names: list[str]) -> dict[str, str]:
    """The names that `labels` asks for, in its order, each with its label as typed."""
    if not labels:
        return {name: name for name in names}
    chosen = {}
    for wanted, label in labels.items():
        # A grid's strategy stands for all its combinations, unless it has runs of its own.
        combinations = [name for name in names if name.startswith(f"{wanted}+")]
        if wanted in names:
            chosen[wanted] = label
        elif combinations:
            chosen |= {name: label + name.removeprefix(wanted) for name in combinations}
        else:
            raise BanditError(f"No runs are named '{wanted}'.{suggest(wanted, names)}")
    return chosen


def _write_tables(out: Path, summary: pd.DataFrame, differences: pd.DataFrame) -> None:
    write_whole(out / "summary.csv", _to_csv(summary))
    write_whole(out / "differences.csv", _to_csv(differences))


def _to_csv(table: pd.DataFrame) -> bytes:
    """The table as CSV in which a spreadsheet finds no formula."""
    table = table.copy()
    for column in table.select_dtypes(exclude="number"):
        cells = [spreadsheet_safe(c) if isinstance(c, str) else c for c in table[column]]
        table[column] = pd.Series(cells, index=table.index, dtype=object)
    write = partial(table.to_csv, index=False, float_format="%.10g")
    content = write(lineterminator="\n")
    # A cell with a carriage return must be quoted, or what follows it starts a new row. The csv
    # module does that only if the lines end in one too.
    if "\r" in content:
        content = write(lineterminator="\r\n")
    return str(content).encode()


def _write_figures(
    out: Path, runs: list[Run], format: str, labels: Labels, measure: str | None
) -> None:
    figures = _figures(runs, measure)
    if "loss" not in figures:  # an earlier report's would pass for this one's
        (out / f"loss.{format}").unlink(missing_ok=True)
    with matplotlib.rc_context():
        plots.use_style()
        if format != "png":
            matplotlib.rcParams.update(_ONE_COLUMN_OF_A_PAPER)
        for name, plot in figures.items():
            figure = Figure()
            plot(runs, figure.subplots(), labels=labels)
            _break_long_ylabel(figure)
            _move_legend_below(figure)
            image = io.BytesIO()
            figure.savefig(image, format=format, dpi=110)
            write_whole(out / f"{name}.{format}", image.getvalue())


def _figures(runs: list[Run], measure: str | None) -> dict[str, Callable[..., None]]:
    """The name of each figure that the runs call for, and the function that draws it."""
    name = re.sub(r"\W", "_", measure_name(measure))
    figures: dict[str, Callable[..., None]] = {
        f"cumulative_{name}": partial(plots.regret, average=False, measure=measure),
        f"average_{name}": partial(plots.regret, average=True, measure=measure),
    }
    if any(plots.losses(run) for run in runs):
        figures["loss"] = plots.loss
    grid_keys = {key for run in runs for key in varied(run)}
    for key in grid_keys:
        figures[f"{name}_by_{key}"] = partial(plots.regret_by, key=key, measure=measure)
    return figures


def _break_long_ylabel(figure: Figure) -> None:
    """In a paper's low figure, what the label says in brackets needs a line of its own."""
    (ax,) = figure.axes
    if figure.get_figheight() < 3:
        ax.set_ylabel(ax.get_ylabel().replace(" (", "\n("))


def _move_legend_below(figure: Figure) -> None:
    """The figure grows to hold its legend, so that no number of names squeezes the axes."""
    (ax,) = figure.axes
    legend = ax.get_legend()
    if legend is None:
        return
    legend.remove()

    lines = list(ax.lines)
    if len(lines) > plots.MOST_BANDS:  # among so many, a line is best found by where it ends
        lines.sort(key=lambda line: -np.asarray(line.get_ydata())[-1])
    width, height = figure.get_size_inches()
    labels = [wrap(str(line.get_label()), int(width * _LETTERS_PER_INCH)) for line in lines]
    looks: dict[str, Any] = {"fontsize": "small", "handlelength": 3, "frameon": False}
    for columns in (3, 2, 1):
        legend = figure.legend(lines, labels, loc="outside lower center", ncols=columns, **looks)
        plots.typeset_maths(legend)
        legend_width, legend_height = np.divide(legend.get_window_extent().size, figure.dpi)
        if legend_width < width or columns == 1:
            break
        legend.remove()
    figure.set_size_inches(max(width, legend_width + 0.1), height + legend_height)
