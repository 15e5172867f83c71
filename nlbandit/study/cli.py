"""The command line."""

import os
import signal
import sys
import warnings
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from nlbandit.config.paramfiles import STRATEGIES
from nlbandit.errors import BanditError
from nlbandit.study.grid import expand

app = Typer(
    help="Neural Linear bandits on text.",
    add_completion=False,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
)


@app.command()
def study(
    params: Annotated[
        list[str] | None,
        Argument(help="Parameter files, folders or shipped names. Default: five strategies."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a parameter of every strategy."),
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="The result folder. Default: figures/local.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace runs of other parameters, data or code.")
    ] = False,
    jobs: Annotated[
        int | None, Option(min=1, help="Runs at a time. Default: one per core and strategy.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Send the runs to this Dask cluster.")
    ] = None,
    grid: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="Run every combination of such values."),
    ] = None,
) -> None:
    """Run each strategy's notebook, then write tables and figures. Finished runs are reused."""
    overrides = _pairs("--set", settings or [])
    if out:
        overrides["out"] = out
    if overwrite:
        overrides["overwrite"] = True
    axes = _pairs("--grid", grid or [])
    if len(axes) < len(grid or []):
        raise BanditError("--grid names a key twice. Give all its values at once: KEY=A,B.")
    configs = expand(params or list(STRATEGIES), overrides, axes)

    # Only now, so that help and a bad parameter do not wait for this import.
    from nlbandit.study.strategies import run_study

    summary, failures = run_study(configs, jobs, scheduler)
    if summary is not None:
        _show(summary)
        print(f"Figures, tables and notebooks are in {Path(configs[0].out)}")
    if failures:
        raise BanditError("\n".join(failures))


@app.command()
def report(
    folder: Annotated[Path, Argument(help="A result folder.")],
    format: Annotated[
        Literal["png", "pdf", "svg"], Option(help="pdf and svg are one column wide.")
    ] = "png",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write. Default: the folder.")
    ] = None,
    names: Annotated[
        list[str] | None,
        Option(
            "--name",
            metavar="NAME[=LABEL]",
            help="Show only these, in this order. A label may hold $maths$.",
        ),
    ] = None,
    measure: Annotated[
        str, Option(metavar="COLUMN", help="Report this column of the steps.")
    ] = "regret",
    steps: Annotated[
        str | None, Option(metavar="FIRST-LAST", help="Report only these steps of the stream.")
    ] = None,
) -> None:
    """Draw a result folder's figures and tables again. Nothing is run."""
    from nlbandit.results.runs import load_runs
    from nlbandit.study.report import export, within

    labels = {}
    for choice in names or []:
        name, _, label = choice.partition("=")
        labels[name] = label or name
    runs = load_runs(folder)
    if steps:
        runs = within(runs, steps)
        folder /= f"steps-{steps}"  # so that the whole stream's report stays
    out = out or folder
    _show(export(runs, out, labels, format, measure))
    print(f"Figures and tables are in {out}")


def main() -> None:
    os.environ.pop("MPLBACKEND", None)  # figures go to files and notebooks, never to a window
    os.environ["PYTHONSAFEPATH"] = "1"  # or a worker takes the caller's numpy.py for the library
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a polite kill is a Ctrl-C
    warnings.showwarning = lambda message, *_, **__: _warn_once(str(message))
    try:
        app()
    except (BanditError, OSError) as error:
        sys.exit(f"Error: {error}")


@cache
def _warn_once(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def _pairs(flag: str, settings: list[str]) -> dict[str, Any]:
    pairs = {}
    for setting in settings:
        if "=" not in setting:
            raise BanditError(f"{flag} takes KEY=VALUE, not '{setting}'.")
        key, value = setting.split("=", 1)
        pairs[key] = value
    return pairs


def _show(summary: Any) -> None:
    from nlbandit.results.screen import as_text

    print(as_text(summary))
    if (summary.seeds == 1).any():
        print("One run is too few for an interval or a ranking. Add --set n_seeds=10.")
