"""What `auto` costs to start, to reopen and to teach, beside an earlier release.

    git worktree add ../earlier b056d4b
    python -m benchmarks.light ../earlier [ROW ...]      needs Banking77 and an idle machine

Each figure comes from a process of its own, which runs `light_worker.py` with one of the releases.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments import tasks
from experiments.auto import run as auto

HERE = Path(__file__).resolve().parent
ROWS = ["start", "second", "decide", "labels", "old_teams", "old_topics"]
# A machine's speed drifts, so the releases take turns at the short rows, and the median counts.
TURNS = {"start": 3, "decide": 3}


def work(release: Path, folder: Path, job: str) -> dict[str, Any]:
    folder.mkdir(exist_ok=True)
    command = [sys.executable, str(HERE / "light_worker.py"), job]
    environment = os.environ | {"PYTHONPATH": str(release)}
    output = subprocess.check_output(command, cwd=folder, env=environment)
    return dict(json.loads(output))


def write_texts(scratch: Path) -> None:
    """Banking77 with its embeddings, for the rows that leave out the encoders' time."""
    topics, teams = (tasks.stream(task, seed=0) for task in ("topics", "teams"))
    embeddings = auto.encoder_of("auto", "topics").embed(topics.texts).astype(np.float32)
    columns = {"texts": topics.texts, "topics": topics.labels, "teams": teams.labels}
    np.savez(scratch / "texts.npz", embeddings=embeddings, **columns)


def main(earlier: str, *rows: str) -> None:
    with tempfile.TemporaryDirectory(dir=Path.home()) as name:  # on the disk of the cache
        scratch = Path(name)
        write_texts(scratch)
        releases = {scratch / "earlier": Path(earlier).resolve(), scratch / "now": HERE.parent}
        for row in rows or ROWS:
            for folder, release in releases.items():
                work(release, folder, f"prepare_{row}")
            turns = [
                [work(release, folder, row) for folder, release in releases.items()]
                for _ in range(TURNS.get(row, 1))
            ]
            before, now = (pd.DataFrame(each).median() for each in zip(*turns, strict=True))
            for figure, value in now.items():
                ratio = f"{before[figure] / value:.3g}" if value else "-"
                print(f"{row}, {figure}: {before[figure]:.4g} / {value:.4g} = {ratio}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
