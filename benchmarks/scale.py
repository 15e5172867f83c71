"""How a run's time and memory grow with its length, beside the work that the algorithm needs.

python -m benchmarks.scale        needs an idle machine
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import study
from nlbandit import Config, load_runs
from nlbandit.results import Run

STRATEGIES = {
    "no_initial": ["no_initial"],
    "rare_network": ["rare_network"],
    "short_memory": ["rare_network", "--set", "rebuild_window=1024"],
    "tiny_tuned": ["tiny_tuned"],
}


def work(run: Run) -> dict[str, int]:
    """Texts that went through the encoder: each once, again in a rebuild, and in steps."""
    phases = run.info["phases"]
    batch_size = Config(**run.info["parameters"]).batch_size
    return {
        "embedded": len(run.steps) + sum(phase["n_embedded"] for phase in phases),
        "trained_on": sum(len(p["losses"]) * min(batch_size, p["after"]) for p in phases),
    }


def measure(name: str, n_samples: int, out: Path) -> dict[str, float]:
    settings = ["--set", "split=all", "--set", f"n_samples={n_samples}", "--set", "device=cpu"]
    _, job, total = study(*STRATEGIES[name], *settings, "--out", str(out))
    (run,) = load_runs(out)
    return {"seconds": run.info["seconds"], "job_gb": job, "all_gb": total} | work(run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(STRATEGIES))
    parser.add_argument("--samples", type=int, nargs=2, default=[2000, 20_000])
    args = parser.parse_args()
    for name in args.names:
        with tempfile.TemporaryDirectory() as scratch:
            short, long = (pd.Series(measure(name, n, Path(scratch, str(n)))) for n in args.samples)
        table = pd.DataFrame([short, long, long / short], index=[*args.samples, "ratio"])
        print(name, table.round(2).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
