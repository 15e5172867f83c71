import errno
import json
import os
import shutil

import pytest
from helpers import Words

from nlbandit import BanditError, NeuralLinear, load_runs, load_stream, simulate
from nlbandit.data import load_dataset
from nlbandit.encoder import TransformerEncoder
from nlbandit.results import write_report
from nlbandit.study import sweep
from nlbandit.study.grid import expand
from nlbandit.study.sweep import run_seeds

RULES = """
import numpy as np

class Fixed:
    def __init__(self, arm):
        self.arm = arm

    def chances(self, mean, sd, n_samples):
        return np.eye(len(mean))[self.arm]
"""


@pytest.fixture
def config(frozen, tmp_path):
    return frozen.replace(out=tmp_path / "out", n_samples=30, n_seeds=2)


def test_finished_runs_are_reused_even_if_they_predate_a_key(config, tmp_path, monkeypatch):
    first = run_seeds(config)
    path = tmp_path / "out" / "no_initial" / "seed-1.json"
    info = json.loads(path.read_text())
    del info["parameters"]["tail_share"]
    path.write_text(json.dumps(info))
    monkeypatch.setattr(sweep, "player", None)
    (again,) = run_seeds(config.replace(seed=1, n_seeds=1, overwrite=True, split="all"))
    assert again.steps.equals(first[1].steps)


def test_other_parameters_are_refused_and_overwrite_leaves_no_mixture(config):
    run_seeds(config)
    changed = config.replace(eps=2, seed=5, n_seeds=1)
    with pytest.raises(BanditError, match=r"eps was 1\.0, is 2\.0"):
        run_seeds(changed)
    assert len(load_runs(config.out)) == 2
    run_seeds(changed.replace(overwrite=True))
    assert [run.seed for run in load_runs(config.out)] == [5]


def test_a_changed_data_file_is_refused(config, tickets_csv, tmp_path):
    config = config.replace(dataset=shutil.copy(tickets_csv, tmp_path))
    run_seeds(config)
    (tmp_path / tickets_csv.name).write_text(tickets_csv.read_text() + "one more,login\n")
    with pytest.raises(BanditError, match="has changed"):
        run_seeds(config)


def test_a_truncated_run_is_run_again(config, tmp_path):
    run_seeds(config)
    path = tmp_path / "out" / "no_initial" / "seed-0.csv"
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    run_seeds(config)
    assert path.read_bytes() == whole


def test_cached_embeddings_give_the_same_runs_and_follow_the_settings(
    config, tmp_path, monkeypatch
):
    monkeypatch.setenv("NLBANDIT_CACHE", str(tmp_path / "cache"))
    embedded, embed = [], TransformerEncoder.embed

    def spy(self, texts):
        embedded.append(len(texts))
        return embed(self, texts)

    expected = run_seeds(config)
    monkeypatch.setattr(TransformerEncoder, "embed", spy)
    for name, pooling in [("cold", "cls"), ("warm", "cls"), ("other", "mean")]:
        runs = run_seeds(config.replace(name=name, pooling=pooling, cache_embeddings=True))
        assert runs[1].steps.equals(expected[1].steps) == (pooling == "cls")
    assert [count for count in embedded if count > 3] == [120, 120]


def test_a_data_file_that_is_edited_during_a_sweep_does_not_mix_into_it(
    config, tickets_csv, tmp_path, monkeypatch
):
    config, store = config.replace(dataset=shutil.copy(tickets_csv, tmp_path)), sweep.Sweep.store

    def store_then_edit(self, run):
        store(self, run)
        (tmp_path / tickets_csv.name).write_text(tickets_csv.read_text() + "one more,login\n")

    monkeypatch.setattr(sweep.Sweep, "store", store_then_edit)
    first, second = run_seeds(config)
    assert first.info["data"]["fingerprint"] == second.info["data"]["fingerprint"]

    # The command's next strategy, whose kernel starts only now.
    monkeypatch.setenv(sweep.FINGERPRINT, first.info["data"]["fingerprint"])
    with pytest.raises(BanditError, match="changed since the command began"):
        run_seeds(config.replace(name="next"))


def test_overwrite_keeps_the_old_results_until_a_run_replaces_them_and_then_no_trace(
    config, tmp_path
):
    run_seeds(config)
    write_report(config.out)
    (tmp_path / "out" / "no_initial.ipynb").touch()
    before = sorted((tmp_path / "out").rglob("[!.]*.*"))
    diverging = config.replace(overwrite=True, train_at=[20], max_steps=3, learning_rate=10)
    with pytest.raises(BanditError, match="diverged"):
        run_seeds(diverging)
    assert sorted((tmp_path / "out").rglob("[!.]*.*")) == before and len(before) == 9

    run_seeds(config.replace(overwrite=True, eps=2, n_seeds=1))
    left = sorted(path.name for path in (tmp_path / "out").rglob("[!.]*.*"))
    assert left == ["seed-0.csv", "seed-0.json"]


def test_a_disk_that_fills_up_costs_only_the_run_that_did_not_fit(config, tmp_path, monkeypatch):
    expected, room = run_seeds(config.replace(out=tmp_path / "expected")), iter(range(3))

    def fsync(_):  # the second run's table fits, and its record does not
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with (
        monkeypatch.context() as patch,
        pytest.raises(BanditError, match=r"seed-1\.json: No space"),
    ):
        patch.setattr(os, "fsync", fsync)
        run_seeds(config)
    assert [run.seed for run in load_runs(config.out)] == [0]
    assert run_seeds(config)[1].steps.equals(expected[1].steps)


def test_edited_code_is_another_experiment_and_a_moved_file_is_not(config, tmp_path):
    rules = tmp_path / "rules.py"
    rules.write_text(RULES)
    config = config.replace(policy=f"{rules}:Fixed", policy_options={"arm": 0})
    first, _ = run_seeds(config)
    assert set(first.steps.arm) == {"billing"} and first.parts["policy"]["options"] == {"arm": 0}
    elsewhere = shutil.copy(rules, tmp_path / "moved.py")
    moved = config.replace(policy=f"{elsewhere}:Fixed", policy_options={"arm": 0})
    assert sweep.Sweep(moved, load_dataset(moved)).missing() == []
    rules.write_text(RULES.replace("[self.arm]", "[self.arm + 1]"))
    with pytest.raises(BanditError, match=r"policy was 'Fixed \(code \w+\)', is 'Fixed \(code"):
        run_seeds(config)
    assert set(run_seeds(config.replace(overwrite=True))[0].steps.arm) == {"delivery"}


def test_a_run_with_an_own_object_is_never_reused_as_a_stock_one(config):
    stream = load_stream(config)
    simulate(NeuralLinear(stream.arms, config, encoder=Words()), stream).save(config.out)
    with pytest.raises(BanditError, match="encoder was 'Words"):
        run_seeds(config)


def test_a_grid_over_an_own_parts_option_reaches_the_runs_and_the_report(config, tmp_path):
    (tmp_path / "rules.py").write_text(RULES)
    values = config.model_dump(mode="json", exclude_defaults=True) | {"policy": "rules.py:Fixed"}
    (tmp_path / "own.yaml").write_text(json.dumps(values))
    grid = expand([tmp_path / "own.yaml"], {"n_seeds": 1}, {"policy_options.arm": "0,2"})
    assert [set(run_seeds(point)[0].steps.arm) for point in grid] == [{"billing"}, {"login"}]
    assert write_report(config.out)["policy_options.arm"].tolist() == [0, 2]
    assert (tmp_path / "out" / "regret_by_policy_options.arm.png").exists()


def test_released_names_still_import():
    released = {
        "study": "MEMORY_PER_JOB run_study",
        "runner": "PROGRESS_FILE FINGERPRINT Sweep run_seeds player",
        "workers": "on_this_machine on_dask try_encoders hand_out",
        "kernels": "execute_all",
        "cli": "app study main",
        "report": "write_report",
        "results": "FORMAT PACKED REPORT Run load_runs record_path records read_record read_run",
        "plots": "COLOURS OTHERS DASHES use_style colour regret loss",
        "stats": "interval holm by_name summarize compare",
    }
    for module, names in released.items():
        exec(f"from nlbandit.{module} import {', '.join(names.split())}", {})
