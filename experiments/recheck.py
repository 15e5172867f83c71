"""Does today's code still give a published study? Compares a rerun with it, choice by choice.

make imdb SEEDS=1 && python -m experiments.recheck figures/local/imdb figures/imdb
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

from nlbandit import load_runs


def recheck(rerun: Path, published: Path) -> pd.DataFrame:
    """A row for each run that both folders hold."""
    stored = {(run.name, run.seed): run for run in load_runs(published)}
    pairs = [(run, stored.get((run.name, run.seed))) for run in load_runs(rerun)]
    rows = [
        (new.name, new.seed, old.avg_regret, new.avg_regret, new.steps.arm.ne(old.steps.arm).sum())
        for new, old in pairs
        if old
    ]
    return pd.DataFrame(rows, columns=["name", "seed", "published", "rerun", "other_choices"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rerun", type=Path)
    parser.add_argument("published", type=Path)
    table = recheck(**vars(parser.parse_args()))
    if table.empty:
        sys.exit("The two folders have no run in common.")
    print(table.to_string(index=False))
    sys.exit("Some choices differ." if table.other_choices.any() else 0)
