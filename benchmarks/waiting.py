"""What a researcher waits for, beside an earlier release.

git worktree add ../earlier 206ab86
python -m benchmarks.waiting ../earlier [ROW ...]      needs Banking77 and an idle machine
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import show

COMMAND = "import sys; from nlbandit.study.cli import main; sys.argv[1:] = {}.split(); main()"
SHORT = "--set n_samples=200 --set max_length=32"
GRID = f"--grid eps={','.join(map(str, range(1, 51)))}"
# A script that prints nothing is timed whole. The others print their own seconds and peak memory.
TIMED = """
import resource, time
from nlbandit import *
from nlbandit.data import load_dataset
from nlbandit.study.report import write_report
{}
started = time.perf_counter()
{}
print("timed", time.perf_counter() - started, resource.getrusage(0).ru_maxrss / 1e6)
"""
AGENT = """
config = Config.load("router", kernel_degree=1, device="cpu", max_steps=150, batch_size=32)
stream = load_stream(config.replace(n_samples=2500))
bandit = Bandit(stream.arms, config.replace(window_size=None, early_stop_loss=None))
for text, label in zip(stream.texts, stream.labels):
    bandit.update(text, label, 1)
"""
FILE = """
import pandas as pd
imdb = load_dataset(Config())
pd.DataFrame({"text": imdb.texts * 4, "label": imdb.labels * 4}).to_csv("large.csv", index=False)
"""
RUNS = """
import dataclasses, pathlib
for run in load_runs(pathlib.Path("PUBLISHED", "imdb")):
    for copy in range(10):
        dataclasses.replace(run, name=f"{run.name}_{copy}").save(f"many/{copy}")
for folder in list(pathlib.Path("many").glob("*/[a-z]*")):
    folder.rename(pathlib.Path("many", folder.name))
"""
HERE = Path(__file__).resolve().parent.parent
ROWS = {
    "phase": TIMED.format(AGENT, "bandit.train()"),
    "start": COMMAND.format(repr(f"study {SHORT}")),
    "grid": COMMAND.format(repr(f"study no_initial {SHORT} {GRID}")),
    "file": TIMED.format(FILE, 'load_dataset(Config(dataset="large.csv"))'),
    "report": TIMED.format(
        RUNS.replace("PUBLISHED", str(HERE / "figures")), 'write_report("many")'
    ),
    "study": COMMAND.format(repr("study")),
}


def measure(release: Path, script: str) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        printed = subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=scratch,
            env=os.environ | {"PYTHONPATH": str(release)},
            stderr=subprocess.DEVNULL,
            text=True,
        )
        seconds = time.perf_counter() - started
    return [float(word) for word in printed.partition("timed")[2].split()] or [seconds]


if __name__ == "__main__":
    for row in sys.argv[2:] or ROWS:
        earlier, now = (
            measure(release, ROWS[row]) for release in (Path(sys.argv[1]).resolve(), HERE)
        )
        show(row, earlier[0], now[0], f"Peak GB: {earlier[1:]} and {now[1:]}." if now[1:] else "")
