"""Draw a result folder's tables and figures from the runs in it, for the screen or a paper."""

import io
import os
import textwrap
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nlbandit.errors import BanditError, suggest
from nlbandit.plumbing.files import lock, write_whole
from nlbandit.results import plots
from nlbandit.results.latex import booktabs
from nlbandit.results.runs import WRITING, Run, load_runs
from nlbandit.results.stats import compare, summarize, varied

_FIGURES: dict[str, Callable[..., None]] = {
    "cumulative_regret": partial(plots.regret, average=False),
    "average_regret": plots.regret,
    "loss": plots.loss,
}
REPORT = ("summary.csv", "differences.csv", *(f"{name}.png" for name in _FIGURES))
# One column of a paper. Journals refuse Type 3 fonts, which are matplotlib's default.
_COLUMN: dict[Any, Any] = {"figure.figsize": (3.4, 2.6), "pdf.fonttype": 42, "grid.linewidth": 0.5}
_COLUMN |= dict.fromkeys(["font.size", "axes.labelsize", "xtick.labelsize", "ytick.labelsize"], 8)


def write_report(folder: str | os.PathLike[str], without: Collection[str] = ()) -> pd.DataFrame:
    """Write `summary.csv`, `differences.csv` and the figures. Returns the summary."""
    out = Path(folder)
    # Whoever writes last has also read last, and so has seen every finished run.
    with lock(out / WRITING):
        return _write([run for run in load_runs(out) if run.name not in without], out, "png", {})


def export(folder: Path, out: Path, format: str, labels: Mapping[str, str]) -> pd.DataFrame:
    """The same and `summary.tex`, into `out`. `labels` maps the chosen names to labels."""
    runs = load_runs(folder)
    names = sorted({run.name for run in runs})
    # A grid's strategy stands for all its combinations.
    chosen = {
        name: label + name.removeprefix(wanted)
        for wanted, label in labels.items()
        for name in _matching(wanted, names)
    }
    chosen = chosen or dict(zip(names, names, strict=True))
    summary = _write([run for run in runs if run.name in chosen], out, format, {**labels, **chosen})
    summary = summary.set_index("name").loc[list(chosen)].rename(index=chosen).reset_index()
    write_whole(out / "summary.tex", booktabs(summary).encode())
    return summary


def _matching(wanted: str, names: list[str]) -> list[str]:
    found = [name for name in names if name.startswith(f"{wanted}+")]
    if wanted not in names and not found:
        raise BanditError(f"No runs are named '{wanted}'.{suggest(wanted, names)}")
    return [wanted] if wanted in names else found


def _write(runs: list[Run], out: Path, format: str, labels: Mapping[str, str]) -> pd.DataFrame:
    summary = summarize(runs)
    for name, table in {"summary": summary, "differences": compare(runs)}.items():
        content = table.to_csv(index=False, float_format="%.10g", lineterminator="\n")
        write_whole(out / f"{name}.csv", content.encode())
    keys = {key for run in runs for key in varied(run)}
    figures = _FIGURES | {f"regret_by_{key}": partial(plots.regret_by, key=key) for key in keys}
    with matplotlib.rc_context():
        plots.use_style()
        matplotlib.rcParams.update({} if format == "png" else _COLUMN)
        for name, plot in figures.items():
            figure, image = Figure(), io.BytesIO()
            plot(runs, figure.subplots(), labels=labels)
            _fit(figure)
            figure.savefig(image, format=format, dpi=110)
            write_whole(out / f"{name}.{format}", image.getvalue())
    return summary


def _fit(figure: Figure) -> None:
    """The figure grows to hold its legend, so that no number of names squeezes the axes."""
    (ax,), (width, height) = figure.axes, figure.get_size_inches()
    if height < 3:
        ax.set_ylabel(ax.get_ylabel().replace(" (", "\n("))
    if not (legend := ax.get_legend()):
        return
    legend.remove()
    lines = list(ax.lines)
    if len(lines) > plots.MOST_BANDS:  # in the order in which they end, to be found in a crowd
        lines.sort(key=lambda line: -np.asarray(line.get_ydata())[-1])
    labels = [textwrap.fill(str(line.get_label()), int(width * 15)) for line in lines]
    looks: dict[str, Any] = {"fontsize": "small", "handlelength": 3, "frameon": False}
    for columns in (3, 2, 1):
        legend = figure.legend(lines, labels, loc="outside lower center", ncols=columns, **looks)
        size = np.divide(legend.get_window_extent().size, figure.dpi)
        if size[0] < width or columns == 1:
            break
        legend.remove()
    figure.set_size_inches(max(width, size[0] + 0.1), height + size[1])
