"""The studies of long streams and of a changing world: their files, and their published runs."""

import os

import pandas as pd
import pytest
from helpers import ROOT

from experiments import tasks
from nlbandit import Config, load_runs
from nlbandit.config.experiments import experiment
from nlbandit.data import Dataset, draw_stream
from nlbandit.results.stats import by_name
from nlbandit.schedule import PhaseSchedule, phases

EXPERIMENTS = ROOT / "experiments"
FILES = [*EXPERIMENTS.glob("long/**/*.yaml"), *EXPERIMENTS.glob("shift/*.yaml")]
SHIPPED = {Config.load(path).name: path for path in FILES}
FOLDERS = ["long/endings", "long/teams", "long/desks", "shift/swap", "shift/new_topics"]
# What the Makefile sets.
SET_APART = ["dataset", "split", "n_samples", "cache_embeddings", "change"]
TUNED_HEADS = {
    ("long/endings", "linear"): {"eps": 1, "exploration_scale": 0.06},
    ("long/teams", "linear"): {"eps": 0.1, "exploration_scale": 0.2},
    ("long/teams", "adaptive"): {"eps": 0.1},
}


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_published_runs_are_paired_and_follow_the_shipped_files(folder):
    groups = by_name(load_runs(ROOT / "figures" / folder))
    streams = {tuple(run.info["data"]["stream"] for run in group) for group in groups.values()}
    assert [len(set(of_seeds)) for of_seeds in streams] == [5]
    for name, group in groups.items():
        stored = group[0].info["parameters"]
        given = {key: stored[key] for key in SET_APART}
        given |= TUNED_HEADS.get((folder, name.partition("_")[0]), {})
        config = Config.load(SHIPPED.get(name, name)).model_copy(update=given)
        values = config.filled_from(stored).model_dump(mode="json")
        for key in ("schedule", "trainer"):  # a published record has no checkout in its paths
            assert values[key].removeprefix(f"{ROOT}/") == stored[key]
            values[key] = stored[key]
        assert stored["split"] == "report"
        assert experiment(values, parts={}) == experiment(stored, parts={})


@pytest.mark.parametrize("task", ["endings", "teams"])
def test_both_schedules_took_the_same_steps(task):
    runs = [run for run in load_runs(ROOT / "figures/long" / task) if run.info["phases"]]
    assert len(runs) == 20
    assert {sum(len(phase["losses"]) for phase in run.info["phases"]) for run in runs} == {324}


def test_the_preset_is_the_agent_that_ran_on_endings():
    preset = Config.load("retrained")
    ran = Config.load(SHIPPED["linear_rarely"], exploration_scale=0.06)
    assert phases(PhaseSchedule(preset), 10_000) == list(ran.train_at)
    growing = {"min_samples_required_for_training": 192, "train_growth": 2, "train_at": []}
    assert ran.replace(name="retrained", **growing).model_dump() == preset.model_dump()


def test_each_memory_is_the_best_of_its_tuning():
    trials = pd.read_csv(EXPERIMENTS / "shift/tuning.csv")
    for name, own in trials.groupby("name"):
        config = Config.load(SHIPPED[name])
        best = own.groupby("memory").avg_regret.mean().idxmin()
        assert (config.half_life or config.rebuild_window) == best


@pytest.mark.skipif("NLBANDIT_DATA" not in os.environ, reason="needs Banking77")
def test_no_topic_comes_both_before_and_after_the_new_topics():
    topics = tasks.topics()
    teams = tasks.dealt(4)
    texts = [text.strip() for text in teams.texts]
    change = f"{EXPERIMENTS}/shift/world.py:new_topics"
    config = Config(dataset="teams", split="report", change_at=2500, change=change)
    stream = draw_stream(Dataset(texts, teams.labels, "teams"), config, seed=0)
    topic_of = dict(zip((text.strip() for text in topics.texts), topics.labels, strict=True))
    seen = [topic_of[text] for text in stream.texts]
    assert set(seen[:2500]).isdisjoint(seen[2500:])
    assert set(stream.labels[:2500]) == set(stream.labels[2500:]) == set(stream.arms)
