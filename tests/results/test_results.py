import csv
import json
import os
import runpy

import numpy as np
import pytest
from helpers import ROOT, made_up, runs_of
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

from nlbandit import BanditError, compare, load_runs, plots, summarize
from nlbandit.results.stats import holm


def test_tables_equal_scipys_t_tests_over_the_shared_streams():
    a, b = [0.3, 0.4, 0.5, 0.6], [0.4, 0.45, 0.8]
    runs = [*runs_of(a=a, b=b), made_up("elsewhere", 0, 0.5, stream="other")]
    alone, paired = stats.ttest_1samp(a, 0), stats.ttest_rel(a[:3], b)
    summary, (row,) = summarize(runs), compare(runs).to_numpy()
    assert_allclose(
        summary.iloc[0, 1:].astype(float), [4, 0.45, *alone.confidence_interval(), 1.5, 0.55]
    )
    assert row[:2].tolist() == ["a", "b"]
    assert_allclose(row[2:].astype(float), [-0.15, *paired.confidence_interval(), paired.pvalue])


def test_one_seed_gives_no_interval_and_identical_runs_no_finding():
    assert summarize(runs_of(a=[0.1])).ci_low.isna().all()
    assert compare(runs_of(a=[0.1], b=[0.2]))[["ci_low", "p_holm"]].isna().all(axis=None)
    assert compare(runs_of(a=[0.1, 0.3], b=[0.1, 0.3])).p_holm.tolist() == [1]
    assert compare(runs_of(a=[0.1])).empty


def test_a_measure_is_a_function_of_a_run_or_a_column_of_its_steps():
    regrets = {"a": [[1, 0.1], [0, 0.3]], "b": [[0, 0.6], [0, 0.9]]}
    runs = [made_up(n, seed, r, "xy") for n in regrets for seed, r in enumerate(regrets[n])]

    def last_step(run):
        return run.steps.regret.iloc[-1]

    summary = summarize(runs, measure=last_step)
    assert_allclose(summary.avg_measure, [0.2, 0.75])
    assert_allclose(summary.ci_high[0], stats.ttest_1samp([0.1, 0.3], 0).confidence_interval().high)
    assert_allclose(compare(runs, measure=last_step).difference, [-0.55])
    assert "avg_regret" not in summary

    summary = summarize(runs, measure="reward")
    assert list(summary) == ["name", "seeds", "avg_reward", "ci_low", "ci_high", "seconds"]
    assert_allclose(summary.avg_reward, [0.65, 0.625])
    assert_allclose(compare(runs, measure="reward").difference, [0.025])
    assert summarize(runs, measure="regret").equals(summarize(runs))


def test_steps_without_a_value_are_left_out_of_a_measure(tmp_path):
    run = made_up("a", 0, 0, "wxyz")
    run.steps["mean"] = [np.nan, -1, np.nan, 4]
    run.save(tmp_path)
    runs = load_runs(tmp_path)
    assert summarize(runs, measure="mean").avg_mean[0] == 1.5
    ax = Figure().subplots()
    plots.regret(runs, ax, measure="mean")
    assert_allclose(ax.lines[0].get_ydata(), [np.nan, -1, -1, 1.5])


@pytest.mark.parametrize("table", [summarize, compare])
@pytest.mark.parametrize(
    ("measure", "message"),
    [
        ("probability", "old, seed 0, has no column 'probability'.* older runs"),
        ("rewrd", "Did you mean 'reward'"),
        ("arm", "has no numbers"),
        ("note", "has no numbers"),
        ("empty", "has no numbers"),
        (lambda run: run.steps.reward, "must return one number.* a Series"),
        (["reward"], "a column's name or a function"),
    ],
)
def test_a_measure_that_gives_no_number_is_refused(table, measure, message):
    (run,) = load_runs(ROOT / "tests" / "fixtures" / "results-format-1")
    run.steps[["arm", "note", "empty"]] = ["1", "words", np.nan]
    with pytest.raises(BanditError, match=message):
        table([run], measure=measure)


def test_each_names_difference_from_a_baseline_is_drawn_with_its_interval():
    runs = runs_of(a=[0.19, 0.21], never=[0.5, 0.5], z=[0.6, 0.6])
    ax = Figure().subplots()
    plots.differences(compare(runs, baseline="never"), ax, labels={"z": "Last"})
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["a\n− never", "Last\n− never"]
    intervals, dots = ax.collections
    assert_allclose(dots.get_offsets(), [[-0.3, 0], [0.1, 1]])
    paired = stats.ttest_rel([0.19, 0.21], [0.5, 0.5])
    assert_allclose(intervals.get_segments()[0][:, 0], paired.confidence_interval())
    with pytest.raises(BanditError, match="Did you mean 'never'"):
        compare(runs, baseline="nevr")


def test_holm_by_hand():
    assert_allclose(holm([0.04, np.nan, 0.01, 0.03, 0.6]), [0.09, np.nan, 0.04, 0.09, 0.6])


def test_intervals_cover_a_known_truth_and_holm_limits_false_findings():
    rng, trials = np.random.default_rng(0), 400
    alone = paired = false_findings = 0
    for _ in range(trials):
        hardness = rng.normal(0, 0.01, 5)  # of each stream, shared by the strategies
        a, b, c = (rng.binomial(5000, rate + hardness) / 5000 for rate in (0.3, 0.3, 0.28))
        runs = runs_of(a=a, b=b, c=c)
        summary, differences = summarize(runs[:5]), compare(runs)
        alone += summary.ci_low[0] <= 0.3 <= summary.ci_high[0]
        paired += differences.ci_low[1] <= 0.02 <= differences.ci_high[1]
        false_findings += differences.p_holm[0] < 0.05
    assert 0.92 <= alone / trials <= 0.98 and 0.92 <= paired / trials <= 0.98
    assert false_findings / trials <= 0.07


def test_labels_stay_text_in_a_spreadsheet_and_come_back_unchanged(tmp_path):
    arms = [
        "=1+1",
        "+x",
        "-y",
        "@z",
        "'quoted",
        "-1",
        "$5 to $10",
        "<b>",
        "a/b",
        "NA",
        "007",
        'a,"b"',
        "carriage\rreturn",
        "two\r\nlines",
    ]
    made_up("mine", 0, 1, arms).save(tmp_path)
    with (tmp_path / "mine" / "seed-0.csv").open(newline="") as file:
        cells = [row["arm"] for row in csv.DictReader(file)]
    assert cells[:6] == ["'=1+1", "'+x", "'-y", "'@z", "''quoted", "-1"]
    assert load_runs(tmp_path)[0].steps.arm.tolist() == arms
    published = tmp_path / "published"
    runpy.run_path(ROOT / "experiments" / "publish.py")["publish"](tmp_path, published)
    assert not list(published.glob("*/*.csv"))
    assert load_runs(published)[0].steps.arm.tolist() == arms


@pytest.mark.parametrize("file", ["seed-1.csv", "seed-1.json"])
def test_a_truncated_file_never_counts_as_a_run(tmp_path, file):
    for seed in range(2):
        made_up("mine", seed, 1, "abcd").save(tmp_path)
    path = tmp_path / "mine" / file
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.warns(UserWarning, match="seed-1.json is damaged"):
        assert [run.seed for run in load_runs(tmp_path)] == [0]


def test_a_full_disk_leaves_no_part_of_a_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(BanditError, match=r"seed-0\.csv: No space left"):
        made_up("mine", 0, 1).save(tmp_path)
    assert not list((tmp_path / "mine").iterdir())


def test_an_empty_folder_and_a_newer_format_are_refused(tmp_path):
    with pytest.raises(BanditError, match="no finished runs"):
        load_runs(tmp_path)
    made_up("mine", 0, 1).save(tmp_path)
    (tmp_path / "mine" / "seed-0.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(BanditError, match="newer nlbandit"):
        load_runs(tmp_path)


def test_a_shipped_name_keeps_its_colour_and_no_two_lines_look_alike():
    def looks(names):
        ax = Figure().subplots()
        plots.regret([made_up(name, 0, 1) for name in names], ax)
        return {line.get_label(): (line.get_color(), line.get_linestyle()) for line in ax.lines}

    crowd = looks([*plots.COLOURS, *"abcdefghijkl", "mine"])
    assert len(set(crowd.values())) == len(crowd) == len(plots.COLOURS) + 13
    assert all(crowd[name][0] == plots.COLOURS[name] for name in plots.COLOURS)
    assert looks(["mine"])["mine"] == (plots.colour("mine"), "-")
    few = looks(["router", "router_ucb", "router_thompson", "no_names_greedy", "no_names_thompson"])
    assert len({colour for colour, _ in few.values()}) == 5


@pytest.mark.parametrize(("worst", "words"), [(1, "wrong choices"), (40.5, "reward missed")])
def test_bands_keep_to_the_range_of_regret_and_the_axis_says_what_it_is(worst, words):
    ax = Figure().subplots()
    plots.regret([made_up("mine", 0, [0, 0], "ab"), made_up("mine", 1, [worst, 0], "ab")], ax)
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == (0, worst) and words in ax.get_ylabel()


def test_any_reward_comes_back_to_the_last_bit_also_when_packed_beside_whole_ones(tmp_path):
    regrets = [np.random.default_rng(0).normal(size=50) * 1e-9, [0, 1] * 25, [0.0, 1.0] * 25]
    for seed, regret in enumerate(regrets):
        made_up("mine", seed, regret, "a" * 50).save(tmp_path)
    runpy.run_path(ROOT / "experiments" / "publish.py")["publish"](tmp_path, tmp_path / "packed")
    for folder in (tmp_path, tmp_path / "packed"):
        assert np.array_equal([run.steps.regret for run in load_runs(folder)], regrets)


def test_a_recheck_counts_the_choices_that_differ(tmp_path):
    for folder, seed, arms in [("old", 0, "abab"), ("new", 0, "abba"), ("new", 1, "aaaa")]:
        made_up("mine", seed, 1, arms).save(tmp_path / folder)
    recheck = runpy.run_path(ROOT / "experiments" / "recheck.py")["recheck"]
    assert recheck(tmp_path / "new", tmp_path / "old").other_choices.tolist() == [2]


def test_copies_of_one_run_are_no_evidence_but_pair_with_each_run_that_varies():
    runs = runs_of(a=[0.1] * 3, b=[0.2] * 3, c=[0.3, 0.31, 0.32])
    with pytest.warns(UserWarning, match="All seeds of [ab] gave the same run"):
        summary = summarize(runs)
    assert summary.seeds.tolist() == [1, 1, 3] and summary.ci_low.count() == 1
    a_b, a_c, _ = compare(runs).itertuples()
    assert np.isnan([a_b.ci_low, a_b.p_holm]).all() and 0 < a_c.p_holm < 0.01
