"""Redraw a result folder's tables and figures from the runs in it."""

import io
import os
from collections.abc import Callable, Collection
from pathlib import Path

import matplotlib
import pandas as pd
from filelock import FileLock
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nlbandit.log import write_whole
from nlbandit.results import plots
from nlbandit.results.runs import REPORT, load_runs
from nlbandit.results.stats import compare, summarize


def write_report(folder: str | os.PathLike[str], without: Collection[str] = ()) -> pd.DataFrame:
    """Write `summary.csv`, `differences.csv` and the three figures. Returns the summary."""
    out = Path(folder)
    # Whoever writes last has also read last, and so has seen every finished run.
    with FileLock(out / ".report.lock"), matplotlib.rc_context():
        runs = [run for run in load_runs(out) if run.name not in without]
        summary = summarize(runs)
        plots.use_style()
        contents = (
            _csv(summary),
            _csv(compare(runs)),
            _png(lambda ax: plots.regret(runs, ax, average=False)),
            _png(lambda ax: plots.regret(runs, ax)),
            _png(lambda ax: plots.loss(runs, ax)),
        )
        for name, content in zip(REPORT, contents, strict=True):
            write_whole(out / name, content)
    return summary


def _csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, float_format="%.10g", lineterminator="\n").encode()


def _png(plot: Callable[[Axes], None]) -> bytes:
    figure, image = Figure(), io.BytesIO()
    plot(figure.subplots())
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()
