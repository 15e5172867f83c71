"""Copy a result folder into `figures/`, packed, with its tables and figures drawn anew.

python -m experiments.publish figures/local/imdb figures/imdb
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd

from nlbandit import load_runs
from nlbandit.config.paramfiles import CODE_KEYS
from nlbandit.results import record_path
from nlbandit.results.packed import PACKED
from nlbandit.study.report import write_report
from nlbandit.support.files import write_whole


def publish(source: Path, target: Path) -> None:
    """Runs of the names in `source` replace the target's. Its other names stay."""
    runs = load_runs(source)
    for name in {run.name for run in runs}:
        shutil.rmtree(target / name, ignore_errors=True)
    for run in runs:
        parameters = run.info["parameters"]
        for key in CODE_KEYS:  # a parameter file names its own parts by their full paths
            if parameters.get(key):
                parameters[key] = parameters[key].removeprefix(f"{Path.cwd()}/")
        steps = run.steps.copy()
        # All digits would take megabytes.
        for column in {"probability", "mean", "confidence"}.intersection(steps):
            steps[column] = steps[column].map("{:.3g}".format).astype(float)
        replace(run, steps=steps.convert_dtypes()).save(target)  # as it will be unpacked
    pack(target)
    print(write_report(target).round(3).to_string(index=False))


def pack(folder: Path) -> None:
    """Swap a folder's per-seed tables for one small Parquet file."""
    runs = sorted(load_runs(folder), key=lambda run: (run.seed, run.name))
    steps = pd.concat([run.steps.assign(name=run.name, seed=run.seed) for run in runs])
    # Plain values in large pages let zstd see that runs of one seed share their stream.
    content = steps.to_parquet(
        index=False,
        compression="zstd",
        compression_level=19,
        use_dictionary=["name", "arm", "reward", "regret", "trained", "seed"],
        data_page_size=2**23,
        max_rows_per_page=2**20,
    )
    write_whole(folder / PACKED, content)
    for run in runs:
        record_path(folder, run.name, run.seed).with_suffix(".csv").unlink(missing_ok=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    publish(**vars(parser.parse_args()))
