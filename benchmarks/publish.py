"""Copy a result folder into `figures/`, packed, with its tables and figures drawn anew.

python benchmarks/publish.py figures/local/imdb figures/imdb
"""

import argparse
import shutil
from pathlib import Path

from nlbandit import load_runs
from nlbandit.report import write_report
from nlbandit.results import pack


def publish(source: Path, target: Path) -> None:
    """Runs of the names in `source` replace the target's. Its other names stay."""
    runs = load_runs(source)
    for name in {run.name for run in runs}:
        shutil.rmtree(target / name, ignore_errors=True)
    for run in runs:
        run.save(target)
    pack(target)
    print(write_report(target).round(3).to_string(index=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    publish(**vars(parser.parse_args()))
