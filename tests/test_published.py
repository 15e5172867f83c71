"""What is committed for readers: tables, notebooks and examples."""

import re
import shlex

import nbformat
import pandas as pd
import pytest
from helpers import ROOT, finish

from experiments.networks import run as networks
from experiments.readings import run as readings
from nlbandit import Config, compare, load_runs, load_stream, summarize
from nlbandit.config.experiments import experiment
from nlbandit.results.stats import by_name, interval

STUDIES = sorted(path.parent.name for path in (ROOT / "figures").glob("*/steps.parquet"))
SHIPPED = {path.stem: path for path in ROOT.glob("params/**/*.yaml")}
for study in ("equal_steps", "lower_regret", "many_arms"):
    SHIPPED |= {path.stem: path for path in ROOT.glob(f"experiments/{study}/*.yaml")}

pytestmark = pytest.mark.filterwarnings("error:.*is damaged")


def shipped_config(name, **resolved):
    """That of a parameter file, or of an experiment's variant of one."""
    if name in SHIPPED:
        return Config.load(SHIPPED[name], **resolved)
    if name in networks.BASELINES:
        return Config.load(SHIPPED["rarely"], name=name, **resolved)
    strategy, reading = re.fullmatch(r"(\w+?_network)_(\w+)", name).groups()
    return Config.load(strategy, name=name, **readings.READINGS[reading], **resolved)


def is_as_stored(config, stored):
    values = config.filled_from(stored).model_dump(mode="json")
    return experiment(values, parts={}) == experiment(stored, parts={})


@pytest.fixture(scope="module")
def runs():
    return {study: load_runs(ROOT / "figures" / study) for study in STUDIES}


@pytest.mark.parametrize("study", STUDIES)
def test_the_tables_follow_from_the_runs_and_the_runs_from_the_shipped_files(runs, study):
    for name, table in {"summary": summarize, "differences": compare}.items():
        stored = pd.read_csv(ROOT / "figures" / study / f"{name}.csv")
        pd.testing.assert_frame_equal(table(runs[study]), stored, rtol=1e-8, check_dtype=False)
    for run in runs[study]:
        stored = run.info["parameters"]
        assert (stored["split"], len(run.steps)) == ("report", 5000)
        if "rival" not in stored:
            resolved = {key: stored[key] for key in ("dataset", "split", "n_samples")}
            assert is_as_stored(shipped_config(run.name, **resolved), stored)


def test_published_rewards_follow_from_the_real_labels(runs):
    streams = [load_stream(Config(), seed) for seed in range(30)]
    on_imdb = [
        r for study in runs.values() for r in study if r.info["parameters"]["dataset"] == "imdb"
    ]
    assert len(on_imdb) >= 50
    for run in on_imdb:
        assert run.steps.sample_id.tolist() == streams[run.seed].ids
        assert (run.steps.regret == (run.steps.arm != streams[run.seed].labels)).all()


@pytest.mark.parametrize("study", ["equal_steps_fresh", "calvera", "readings", "networks"])
def test_a_comparison_fixed_in_advance_has_just_the_seeds_that_it_named(runs, study):
    page = (ROOT / "docs/method.md").read_text()
    ((first, last),) = re.findall(rf"^\| `{study}` \|.* (\d+) to (\d+) \|$", page, re.M)
    seeds = {tuple(run.seed for run in group) for group in by_name(runs[study]).values()}
    assert seeds == {tuple(range(int(first), int(last) + 1))}


@pytest.mark.parametrize(
    ("study", "a", "b", "start"),
    [
        ("imdb", "often_network", "no_initial", 0),
        ("equal_steps", "often", "rarely", 0),
        ("equal_steps_fresh", "often", "rarely", 3200),
        ("calvera", "calvera_often_network", "calvera_once_network", 0),
        ("calvera", "calvera_often_network_lazy", "calvera_once_network_lazy", 0),
    ],
)
def test_the_readme_and_notebook_4_give_the_interval_of_the_runs(runs, study, a, b, start):
    groups = by_name(runs[study])
    pairs = zip(groups[a], groups[b], strict=True)
    mean, low, high = interval([(x.steps.regret - y.steps.regret)[start:].mean() for x, y in pairs])
    if mean < 0:  # the text says who is ahead, and by how much
        mean, low, high = -mean, -high, -low
    claim = rf"{mean:.3f} [^()]*\((95% interval )?{low:.3f} to {high:.3f}\)".replace("-", "−")
    cells = nbformat.read(ROOT / "notebooks/04_results.ipynb", 4).cells
    (answer,) = [cell.source for cell in cells if "## The answer" in cell.source]
    assert re.search(claim, answer)
    if study == "imdb":  # the README gives only the headline
        assert re.search(claim, " ".join((ROOT / "README.md").read_text().split()))


def test_the_readme_table_follows_from_the_runs(runs):
    page = (ROOT / "README.md").read_text()
    rows = re.findall(r"^\| ([^|]*) \|[^|]*\|([^|]*)\|([^|]*)\|$", page, re.M)[2:]
    others = pd.read_csv(ROOT / "figures/any_reward/runs.csv").groupby(["task", "name"]).avg_regret
    regrets = {f"{task}/{name}": values for (task, name), values in others}
    blends = pd.read_csv(ROOT / "figures/auto/runs.csv").groupby(["task", "name"]).avg_regret
    regrets = {f"{task}/{name}": values for (task, name), values in blends} | regrets
    for study in ("imdb", "lower_regret", "many_arms"):
        for run in runs[study]:
            column = "banking" if study == "many_arms" else "reviews"
            regrets.setdefault(f"{column}/{run.name}", []).append(run.avg_regret)
    sources = {
        "`adaptive`": ["reviews/adaptive", "topics/adaptive"],
        "`auto`": ["reviews/auto", "topics/auto"],
        "on words": ["reviews/vowpal_wabbit", "banking/vowpal_wabbit"],
        "Wabbit on `router`": [None, "topics/vowpal_wabbit"],
        "no learning": ["reviews/nearest_description", "banking/nearest_name"],
        "every label": ["reviews/supervised", "banking/supervised"],
    }
    assert len(rows) >= 14
    for label, *cells in rows:
        keys = [sources[words] for words in sources if words in label]
        keys = keys[0] if keys else [f"{c}/{label.split('`')[1]}" for c in ("reviews", "banking")]
        for cell, key in zip(cells, keys, strict=True):
            if cell.strip():
                mean, _, high = interval(regrets[key])
                assert cell.strip(" †") == f"{mean:.3f} ± {high - mean:.3f}"


@pytest.mark.parametrize("task", ["Topics", "Teams", "Clicks", "Models"])
def test_the_self_tuning_table_follows_from_the_runs(task):
    page = (ROOT / "docs/adaptive.md").read_text()
    ((measure, cells),) = re.findall(rf"^\| {task}: ([^|]+) \| (.*) \|$", page, re.M)
    runs = pd.read_csv(ROOT / "figures/any_reward/runs.csv").set_index(["task", "name"])
    values = runs["avg_regret" if measure == "regret" else "avg_reward"][task.lower()]
    presets = ["adaptive", "adaptive_drift", "router"]
    baselines = ["vowpal_wabbit", "nearest_name", "best_single_arm"]
    for name, cell in zip(presets + baselines, cells.split(" | "), strict=True):
        mean, _, high = interval(values[name])
        assert (len(values[name]), cell) == (10, f"{mean:.3f} ± {high - mean:.3f}")


def test_the_table_of_auto_follows_from_the_runs():
    page, _, _ = (ROOT / "docs/auto.md").read_text().partition("### Odd rewards")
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
    page = (ROOT / "docs/auto.md").read_text()
    runs = pd.read_csv(ROOT / "figures/change/runs.csv")
    for _, trial in runs.groupby("trial"):
        intervals = [interval(trial.right[trial.name == name]) for name in ("auto", "holds_on")]
        assert " | ".join(f"{mean:.2f} ± {high - mean:.2f}" for mean, _, high in intervals) in page


@pytest.mark.parametrize(
    ("page", "table", "rows", "figure", "digits"),
    [
        ("encoders", "mail/runs", ["shape"], "right", 2),
        ("auto", "first_day/labels", ["task", "labels"], "auto", 3),
        ("auto", "first_day/labels", ["task", "labels"], "logistic", 3),
    ],
)
def test_a_table_of_shares_follows_from_the_runs(page, table, rows, figure, digits):
    text = (ROOT / f"docs/{page}.md").read_text()
    for _, values in pd.read_csv(ROOT / f"figures/{table}.csv").groupby(rows)[figure]:
        mean, _, high = interval(values)
        assert f"| {mean:.{digits}f} ± {high - mean:.{digits}f} |" in text


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_are_committed_executed(path):
    """nbval compares nothing in a cell that has no execution count."""
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert "error" not in {output.output_type for cell in cells for output in cell.outputs}


@pytest.mark.parametrize("page", ["README.md", "docs/api.md", "docs/service.md"])
def test_examples_run(page, tmp_path, monkeypatch):
    for folder in ("figures", "notebooks"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert examples
    exec("\n".join(examples), {})


def test_the_readme_rehearsal_runs(start, tmp_path):
    (tmp_path / "notebooks").symlink_to(ROOT / "notebooks")
    (line,) = re.findall(r"^\.venv/bin/(nlbandit .*)$", (ROOT / "README.md").read_text(), re.M)
    command = shlex.split(line)
    code, _, stderr = finish(start(*command))
    assert code == 0, stderr
    (row,) = pd.read_csv(
        tmp_path / command[command.index("--out") + 1] / "summary.csv"
    ).itertuples()
    assert row.ci_high < 0.5  # guessing among the file's teams would be wrong more often
    assert row.avg_regret < 0.31  # never learning has 0.33, and so few rows must already help
