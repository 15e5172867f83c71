import errno
import json
import os
import shutil

import pytest

from nlbandit import BanditError, load_runs, runner
from nlbandit.encoder import TransformerEncoder
from nlbandit.report import write_report
from nlbandit.runner import run_seeds


@pytest.fixture
def config(frozen, tmp_path):
    return frozen.replace(out=tmp_path / "out", n_samples=30, n_seeds=2)


def test_finished_runs_are_reused_even_if_they_predate_a_key(config, tmp_path, monkeypatch):
    first = run_seeds(config)
    path = tmp_path / "out" / "no_initial" / "seed-1.json"
    info = json.loads(path.read_text())
    del info["parameters"]["tail_share"]
    path.write_text(json.dumps(info))
    monkeypatch.setattr(runner, "player", None)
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
    config, store = config.replace(dataset=shutil.copy(tickets_csv, tmp_path)), runner.Sweep.store

    def store_then_edit(sweep, run):
        store(sweep, run)
        (tmp_path / tickets_csv.name).write_text(tickets_csv.read_text() + "one more,login\n")

    monkeypatch.setattr(runner.Sweep, "store", store_then_edit)
    first, second = run_seeds(config)
    assert first.info["data"]["fingerprint"] == second.info["data"]["fingerprint"]

    # The command's next strategy, whose kernel starts only now.
    monkeypatch.setenv(runner.FINGERPRINT, first.info["data"]["fingerprint"])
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
    assert sorted((tmp_path / "out").rglob("[!.]*.*")) == before and len(before) == 10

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
