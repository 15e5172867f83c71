"""The command line."""

import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nlbandit.errors import BanditError
from nlbandit.plumbing.paramfiles import STRATEGIES
from nlbandit.study.grid import expand

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)


@app.callback()
def nlbandit() -> None:
    """Neural Linear bandits on text."""


@app.command()
def study(
    params: Annotated[
        list[str] | None,
        typer.Argument(help="Parameter files, folders or shipped names. Default: five strategies."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a parameter of every strategy."),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="The result folder. Default: figures/local.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace runs of other parameters, data or code.")
    ] = False,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Runs at a time. Default: one per core and strategy.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Send the runs to this Dask cluster.")
    ] = None,
    grid: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="Run every combination of such values."),
    ] = None,
) -> None:
    """Run each strategy's notebook, then write tables and figures. Finished runs are reused."""
    overrides = _pairs("--set", settings or []) | ({"out": out} if out else {})
    if overwrite:
        overrides["overwrite"] = True
    if len(axes := _pairs("--grid", grid or [])) < len(grid or []):
        raise BanditError("--grid names a key twice. Give all its values at once: KEY=A,B.")
    configs = expand(params or list(STRATEGIES), overrides, axes)

    # Only now, so that help and a bad parameter do not wait for this import.
    from nlbandit.study.strategies import run_study

    summary, failures = run_study(configs, jobs, scheduler)
    if summary is not None:
        _show(summary, f"Figures, tables and notebooks are in {Path(configs[0].out)}")
    if failures:
        raise BanditError("\n".join(failures))


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="A result folder.")],
    format: Annotated[
        Literal["png", "pdf", "svg"], typer.Option(help="pdf and svg are one column wide.")
    ] = "png",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write. Default: the folder.")
    ] = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="NAME[=LABEL]", help="Show only these, in this order."),
    ] = None,
) -> None:
    """Draw a result folder's figures and tables again, with summary.tex. Nothing is run."""
    from nlbandit.results import export

    labels = {name: label or name for name, _, label in (n.partition("=") for n in names or [])}
    _show(
        export(folder, out or folder, format, labels), f"Figures and tables are in {out or folder}"
    )


def main() -> None:
    os.environ.pop("MPLBACKEND", None)  # figures go to files and notebooks, never to a window
    os.environ["PYTHONSAFEPATH"] = "1"  # or a worker takes the caller's numpy.py for the library
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a polite kill is a Ctrl-C
    shown: set[str] = set()

    def show_once(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    warnings.showwarning = show_once
    try:
        app()
    except (BanditError, OSError) as error:
        sys.exit(f"Error: {error}")


def _pairs(flag: str, settings: list[str]) -> dict[str, Any]:
    for setting in settings:
        if "=" not in setting:
            raise BanditError(f"{flag} takes KEY=VALUE, not '{setting}'.")
    return dict(setting.split("=", 1) for setting in settings)


def _show(summary: Any, where: str) -> None:
    table = summary.loc[:, :"avg_reward"].round({"seconds": 1}).astype({"seconds": str})
    print(table.to_string(index=False, float_format="%.3f", na_rep="-"))
    if (summary.seeds == 1).any():
        print("One seed gives no interval and no ranking. For those, add --set n_seeds=10.")
    print(where)
