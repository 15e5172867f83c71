"""The one way in which an experiment runs its cases, resumes, and writes their table."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from nlbandit.results import Run
from nlbandit.support.files import lock, write_whole

Figures = Mapping[str, Any]


def main(
    play: Callable[..., Figures | Run],
    axes: Mapping[str, Sequence[Any]],
    table: str,
    n_seeds: int = 5,
    first_seed: int = 0,
) -> None:
    """Run every combination of the axes' values and the seeds, as the command line narrows them.

    `play` gets one value of each axis, the seed and the split, and returns that row's figures.
    It may return a whole `Run` instead, which is then saved beside the table.
    `table` is the file's path under `figures/local`. Several commands may fill one table at once.
    """
    parser = argparse.ArgumentParser()
    parser.add_argument("--out", type=Path, default=Path("figures/local", table).parent)
    parser.add_argument("--split", choices=["tune", "report"], default="report")
    parser.add_argument("--seeds", type=int, default=n_seeds)
    for key, values in axes.items():
        kind = type(values[0])
        parser.add_argument(f"--{key}", nargs="+", type=kind, choices=values, default=values)
    args = parser.parse_args()
    folder = args.out / "tune" if args.split == "tune" else args.out  # so that the two never mix
    path = folder / Path(table).name

    seeds = range(first_seed, first_seed + args.seeds)
    for seed, *values in product(seeds, *(getattr(args, key) for key in axes)):
        case = dict(zip(axes, values, strict=True)) | {"seed": seed}
        complete(path, case, partial(play, *values, seed, args.split))


def complete(table: Path, case: Figures, play: Callable[[], Figures | Run]) -> None:
    """Add a row for the case, unless the table has one. A search calls this for each step."""
    if any(case.items() <= row.items() for row in _rows(table)):
        return
    result = play()
    if isinstance(result, Run):
        result.save(table.parent)
        result = {"avg_regret": result.avg_regret}
    row = {**case, **result}
    print(row, flush=True)
    with lock(table.parent):
        rows = pd.DataFrame([*_rows(table), row])
        write_whole(table, rows.round(4).to_csv(index=False).encode())


def _rows(path: Path) -> list[dict[Any, Any]]:
    return pd.read_csv(path).to_dict("records") if path.exists() else []
