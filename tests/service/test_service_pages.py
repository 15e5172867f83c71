"""The figures and examples in `docs/service/` follow from the runs and the code."""

import re
import shlex

import pandas as pd
import pytest
from helpers import ROOT, finish, run_examples

from nlbandit.results.stats import interval


@pytest.mark.parametrize("task", ["Topics", "Teams", "Clicks", "Models"])
def test_the_self_tuning_table_follows_from_the_runs(task):
    page = (ROOT / "docs/service/adaptive.md").read_text()
    ((measure, cells),) = re.findall(rf"^\| {task}: ([^|]+) \| (.*) \|$", page, re.M)
    runs = pd.read_csv(ROOT / "figures/any_reward/runs.csv").set_index(["task", "name"])
    values = runs["avg_regret" if measure == "regret" else "avg_reward"][task.lower()]
    presets = ["adaptive", "adaptive_drift", "router"]
    baselines = ["vowpal_wabbit", "nearest_name", "best_single_arm"]
    for name, cell in zip(presets + baselines, cells.split(" | "), strict=True):
        mean, _, high = interval(values[name])
        assert (len(values[name]), cell) == (10, f"{mean:.3f} ± {high - mean:.3f}")


def test_the_table_of_auto_follows_from_the_runs():
    page, _, _ = (ROOT / "docs/service/auto.md").read_text().partition("### Odd rewards")
    rows = re.findall(r"^\| `(\w+)`(: reward)? \|[^|]+\| (.* ± .*) \|$", page, re.M)
    runs = pd.read_csv(ROOT / "figures/auto/runs.csv").set_index(["task", "name", "seed"])
    assert {task for task, *_ in rows} == set(runs.index.levels[0])
    for task, by_reward, cells in rows:
        values = runs["avg_reward" if by_reward else "avg_regret"][task]
        columns = [values["adaptive"], values["auto"], values["auto"] - values["adaptive"]]
        for cell, column in zip(cells.split(" | "), columns, strict=False):
            mean, _, high = interval(column)
            assert cell.replace("−", "-") == f"{mean:z.3f} ± {high - mean:.3f}"


def test_the_table_of_changes_follows_from_the_runs():
    page = (ROOT / "docs/service/auto.md").read_text()
    runs = pd.read_csv(ROOT / "figures/change/runs.csv")
    for _, trial in runs.groupby("trial"):
        intervals = [interval(trial.right[trial.name == name]) for name in ("auto", "holds_on")]
        assert " | ".join(f"{mean:.2f} ± {high - mean:.2f}" for mean, _, high in intervals) in page


def test_the_table_of_steady_streams_follows_from_the_runs():
    page = (ROOT / "docs/service/auto.md").read_text()
    for _, runs in pd.read_csv(ROOT / "figures/change/steady.csv").groupby("stream"):
        costs = runs.auto - runs.holds_on
        cost, _, high = interval(costs)
        regrets = f"{runs.auto.mean():.3f} | {runs.holds_on.mean():.3f}"
        assert f"| {regrets} | {cost:.3f} ± {high - cost:.3f} | {costs.max():.3f} |" in page


def test_the_table_of_silence_follows_from_the_runs():
    page = (ROOT / "docs/service/auto.md").read_text().replace("−", "-")
    runs = pd.read_csv(ROOT / "figures/silence/runs.csv")
    for _, pattern in runs.groupby("pattern"):
        means = pattern.groupby("task", sort=False)[["right", "without_guess"]].mean()
        cells = [f"{right:.2f} ({without:.2f})" for right, without in means.to_numpy()]
        gain, _, high = interval(pattern.right - pattern.without_guess)
        assert " | ".join([*cells, f"{gain:z.2f} ± {high - gain:.2f}"]) in page
    assert set(runs.pattern[runs.sure > 0]) == {"everything"}


@pytest.mark.parametrize(
    ("page", "table", "rows", "figure", "digits"),
    [
        ("texts", "mail/runs", ["shape"], "right", 2),
        ("auto", "first_day/labels", ["task", "labels"], "auto", 3),
        ("auto", "first_day/labels", ["task", "labels"], "logistic", 3),
    ],
)
def test_a_table_of_shares_follows_from_the_runs(page, table, rows, figure, digits):
    text = (ROOT / f"docs/service/{page}.md").read_text()
    for _, values in pd.read_csv(ROOT / f"figures/{table}.csv").groupby(rows)[figure]:
        mean, _, high = interval(values)
        assert f"| {mean:.{digits}f} ± {high - mean:.{digits}f} |" in text


def test_the_rehearsal_runs(start, tmp_path):
    (tmp_path / "notebooks").symlink_to(ROOT / "notebooks")
    (line,) = re.findall(
        r"^\.venv/bin/(nlbandit .*)$", (ROOT / "docs/service/README.md").read_text(), re.M
    )
    command = shlex.split(line)
    code, _, stderr = finish(start(*command))
    assert code == 0, stderr
    (row,) = pd.read_csv(
        tmp_path / command[command.index("--out") + 1] / "summary.csv"
    ).itertuples()
    assert row.ci_high < 0.5  # guessing among the file's teams would be wrong more often
    assert row.avg_regret < 0.31  # never learning has 0.33, and so few rows must already help


@pytest.mark.parametrize("page", ["README.md", "docs/service/README.md"])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)
