"""When is a plain classifier enough? `auto` beside logistic regression, started from labels.

    python -m experiments.first_day.labels tune      choose the classifier's C, and write tuning.csv
    python -m experiments.first_day.labels report

Both get the same embeddings and labels, and afterwards hear only whether they were right.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from experiments import tasks
from experiments.auto import run as auto
from nlbandit import Config, NeuralLinear, simulate
from nlbandit.data import Stream

TASKS = ["topics", "teams", "hwu64"]
N_LABELS = [0, 300, 2000]
N_TEXTS = 1000
REFIT_EVERY = 250
STRENGTHS = [1, 10, 100, 1000, 10_000]  # values of C
TUNING = Path(__file__).with_name("tuning.csv")


def by_classifier(stream: Stream, encoder: auto.CachedEncoder, strength: float) -> float:
    """The share right. Each arm's name counts as one labelled text, so it can start from none."""
    labelled_texts = [text for text, _ in stream.labelled]
    known = list(encoder.embed([Config().describe(arm) for arm in stream.arms]))
    known += list(encoder.embed(labelled_texts)) if labelled_texts else []
    answers = [*stream.arms, *(label for _, label in stream.labelled)]
    model = LogisticRegression(C=strength, warm_start=True)
    n_right = 0
    for start in range(0, len(stream), REFIT_EVERY):
        with warnings.catch_warnings(action="ignore"):  # of its limit on iterations
            model.fit(np.array(known, np.float32), answers)
        embeddings = encoder.embed(stream.texts[start : start + REFIT_EVERY])
        guesses = model.predict(embeddings)
        is_hit = guesses == stream.labels[start : start + REFIT_EVERY]
        known += list(embeddings[is_hit])
        answers += guesses[is_hit].tolist()
        n_right += is_hit.sum()
    return n_right / len(stream)


def by_auto(stream: Stream, encoder: auto.CachedEncoder) -> dict[str, float]:
    agent = NeuralLinear(stream.arms, "auto", stream.seed, encoder=encoder)
    steps = simulate(agent, stream).steps
    figures = {"auto": steps.reward.mean()}
    for name, part in {"first": steps[:100], "later": steps[500:]}.items():
        is_sure = part.confidence >= auto.PRECISION
        figures[f"sure_{name}"] = is_sure.mean()
        figures[f"right_if_sure_{name}"] = part.reward[is_sure].mean()
    return figures


def tune() -> None:
    rows = []
    for task, n_labels, strength in product(TASKS, N_LABELS, STRENGTHS):
        stream = tasks.stream(task, 0, "tune", n_samples=N_TEXTS, n_labelled=n_labels)
        right = by_classifier(stream, auto.encoder_of("auto", task, "tune"), strength)
        rows.append({"task": task, "labels": n_labels, "C": strength, "right": right})
        print(rows[-1], flush=True)
    pd.DataFrame(rows).to_csv(TUNING, index=False)


def report(out: Path) -> None:
    best = pd.read_csv(TUNING).set_index("C").groupby(["task", "labels"]).right.idxmax()
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    for seed, task, n_labels in product(range(5), TASKS, N_LABELS):
        stream = tasks.stream(task, seed, n_samples=N_TEXTS, n_labelled=n_labels)
        encoder = auto.encoder_of("auto", task)
        row = {"task": task, "labels": n_labels, "seed": seed}
        row["logistic"] = by_classifier(stream, encoder, best[task, n_labels])
        rows.append(row | by_auto(stream, encoder))
        pd.DataFrame(rows).round(4).to_csv(out / "labels.csv", index=False)
        print(rows[-1], flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=["tune", "report"])
    parser.add_argument("--out", type=Path, default=Path("figures/local/first_day"))
    args = parser.parse_args()
    tune() if args.stage == "tune" else report(args.out)
