"""What is committed for readers: tables, notebooks and examples."""

import re

import nbformat
import pandas as pd
import pytest
from helpers import ROOT, run_examples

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
    if name in networks.AGENTS:
        return networks.configure(name, **resolved)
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
        stored = stored.drop(columns="cpu_seconds", errors="ignore")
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


@pytest.mark.parametrize(
    ("page", "pattern", "studies", "n_rows"),
    [
        ("README.md", r"^\| ([^|]*) \|[^|]*\|([^|]*±[^|]*)\|$", ["lower_regret"], 8),
        (
            "docs/measurements.md",
            r"^\| ([^|]*) \|(?=.*±)([^|]*)\|([^|]*)\|$",
            ["lower_regret", "many_arms"],
            5,
        ),
    ],
)
def test_the_tables_of_agents_follow_from_the_runs(runs, page, pattern, studies, n_rows):
    rows = re.findall(pattern, (ROOT / page).read_text(), re.M)
    baselines = {
        "on words": "vowpal_wabbit",
        "no learning": "nearest_",
        "every label": "supervised",
    }
    assert len(rows) == n_rows
    for label, *cells in rows:
        (name,) = [baselines[words] for words in baselines if words in label] or label.split("`")[
            1:2
        ]
        for cell, study in zip(cells, studies, strict=True):
            if cell.strip():
                groups = by_name(runs[study]) | by_name(runs["imdb"])
                nearest = "nearest_name" if study == "many_arms" else "nearest_description"
                group = groups[nearest if name == "nearest_" else name]
                mean, _, high = interval([run.avg_regret for run in group])
                assert cell.strip() == f"{mean:.3f} ± {high - mean:.3f}"


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_are_committed_executed(path):
    """nbval compares nothing in a cell that has no execution count."""
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert "error" not in {output.output_type for cell in cells for output in cell.outputs}


def test_the_examples_of_the_api_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("docs/api.md")


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")], ids=lambda page: page.name
)
def test_links_lead_to_a_page_and_a_section_that_exist(page):
    for file, section in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if section:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert section in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ]
