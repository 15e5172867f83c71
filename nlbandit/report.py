"""Redraw a result folder's tables and figures from the runs in it."""

import io
import os
from collections.abc import Callable
from pathlib import Path

import matplotlib
import pandas as pd
from filelock import FileLock
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nlbandit import plots
from nlbandit.files import write_whole
from nlbandit.results import load_runs
from nlbandit.stats import compare, summarize


def write_report(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """Write `summary.csv`, `differences.csv` and the three figures. Returns the summary."""
    out = Path(folder)
    # Whoever writes last has also read last, and so has seen every finished run.
    with FileLock(out / ".report.lock"), matplotlib.rc_context():
        runs = load_runs(out)
        summary = summarize(runs)
        for name, table in {"summary": summary, "differences": compare(runs)}.items():
            text = table.to_csv(index=False, float_format="%.10g", lineterminator="\n")
            write_whole(out / f"{name}.csv", text.encode())
        plots.use_style()
        _draw(out / "cumulative_regret.png", lambda ax: plots.regret(runs, ax, average=False))
        _draw(out / "average_regret.png", lambda ax: plots.regret(runs, ax))
        _draw(out / "loss.png", lambda ax: plots.loss(runs, ax))
    return summary


def _draw(path: Path, plot: Callable[[Axes], None]) -> None:
    figure, image = Figure(), io.BytesIO()
    plot(figure.subplots())
    figure.savefig(image, format="png", dpi=110)
    write_whole(path, image.getvalue())
