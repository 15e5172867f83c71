"""The command line."""

import signal
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.paramfiles import STRATEGIES, find_params, params_in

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
        bool, typer.Option("--overwrite", help="Replace runs that had other parameters or data.")
    ] = False,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Runs at a time. Default: one per core and strategy.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Send the runs to this Dask cluster.")
    ] = None,
) -> None:
    """Run each strategy's notebook, then write tables and figures. Finished runs are reused."""
    overrides = _overrides(settings or []) | ({"out": out} if out else {})
    if overwrite:
        overrides["overwrite"] = True
    configs = _configs(params or list(STRATEGIES), overrides)

    # Only now, so that help and a bad parameter do not wait for this import.
    from nlbandit.study.command import run_study

    summary, failures = run_study(configs, jobs, scheduler)
    if summary is not None:
        table = summary.round({"seconds": 1}).astype({"seconds": str})
        print(table.to_string(index=False, float_format="%.3f", na_rep="-"))
        if (summary.seeds == 1).any():
            print("One seed gives no interval and no ranking. For those, add --set n_seeds=10.")
        print(f"Figures, tables and notebooks are in {Path(configs[0].out)}")
    if failures:
        raise BanditError("\n".join(failures))


def main() -> None:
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


def _overrides(settings: list[str]) -> dict[str, Any]:
    for setting in settings:
        if "=" not in setting:
            raise BanditError(f"--set takes KEY=VALUE, not '{setting}'.")
    return dict(setting.split("=", 1) for setting in settings)


def _configs(sources: list[str], overrides: dict[str, Any]) -> list[Config]:
    found = [find_params(source) for source in sources]
    files = [file for path in found for file in (params_in(path) if path.is_dir() else [path])]
    configs = [Config.load(file, **overrides) for file in dict.fromkeys(files)]
    # Some file systems ignore letter case.
    name, count = Counter(config.name.lower() for config in configs).most_common(1)[0]
    if count > 1:
        raise BanditError(f"{count} strategies are named '{name}'. Give each its own name.")
    if len(folders := sorted({config.out for config in configs})) > 1:
        raise BanditError(
            f"The strategies name different folders ({', '.join(folders)}). Use --out."
        )
    return configs
