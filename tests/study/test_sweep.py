import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import ROOT, Words, run_seeds
from safetensors.torch import load_file, save_file

from nlbandit import Bandit, BanditError, load_runs, load_stream, simulate
from nlbandit.data import load_dataset
from nlbandit.encoder import TransformerEncoder
from nlbandit.results import Run, written
from nlbandit.study import sweep
from nlbandit.study.code import CODE, code_hash
from nlbandit.study.grid import expand
from nlbandit.study.jobs import hand_out
from nlbandit.study.report import write_report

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
    monkeypatch.setattr("nlbandit.simulate", None, raising=False)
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
    config, store = config.replace(dataset=shutil.copy(tickets_csv, tmp_path)), Run.save
    checked = sweep.Sweep(config, load_dataset(config)).fingerprint

    def store_then_edit(*arguments):
        store(*arguments)
        (tmp_path / tickets_csv.name).write_text(tickets_csv.read_text() + "one more,login\n")

    monkeypatch.setattr(Run, "save", store_then_edit)
    first, second = run_seeds(config)
    assert first.info["data"]["fingerprint"] == second.info["data"]["fingerprint"]

    # The command's next strategy, whose kernel starts only now.
    monkeypatch.setenv(sweep.FINGERPRINT, checked)
    with pytest.raises(BanditError, match="changed since the command began"):
        run_seeds(config.replace(name="next"))


def test_overwrite_keeps_the_old_results_until_a_run_replaces_them_and_then_no_trace(
    config, tmp_path
):
    run_seeds(config)
    write_report(config.out)
    written.renew(tmp_path / "out", {"no_initial.ipynb": b""}, is_outdated=lambda _: False)
    before = sorted((tmp_path / "out").rglob("[!.]*.*"))
    diverging = config.replace(overwrite=True, train_at=[20], max_steps=3, learning_rate=10)
    with pytest.raises(BanditError, match="diverged"):
        run_seeds(diverging)
    assert sorted((tmp_path / "out").rglob("[!.]*.*")) == before and len(before) == 12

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
    simulate(Bandit(stream.arms, config, encoder=Words()), stream).save(config.out)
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


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("edited", ["weights", "tokenizer"])
def test_an_encoder_counts_by_its_content(config, tmp_path, monkeypatch, edited, cached):
    monkeypatch.setenv("NLBANDIT_CACHE", str(tmp_path / "cache"))
    config = config.replace(n_seeds=1, cache_embeddings=cached)
    (first,) = run_seeds(config)
    folder = shutil.copytree(config.encoder, tmp_path / "moved")
    config = config.replace(encoder=folder)
    assert sweep.Sweep(config, load_dataset(config)).missing() == []

    if edited == "weights":
        weights = load_file(folder / "model.safetensors")
        save_file(
            {key: value.flip(0) for key, value in weights.items()}, folder / "model.safetensors"
        )
    else:
        words = folder / "tokenizer.json"
        words.write_text(words.read_text().replace('"please"', '"thanks"'))
    with pytest.raises(BanditError, match="encoder"):
        run_seeds(config)
    (second,) = run_seeds(config.replace(overwrite=True))
    assert not second.steps["mean"].equals(first.steps["mean"])


@pytest.mark.parametrize("code", [None, "another version"])
def test_runs_of_other_code_are_reused_but_get_no_further_seeds(config, code):
    for run in run_seeds(config):
        run.info["code"] = code
        if code is None:  # as the first releases wrote it
            del run.info["code"], run.info["encoder"]
            run.info["parameters"] |= {"pooling": "cls", "normalize": False, "prefix": ""}
        run.save(config.out, overwrite=True)
    with pytest.warns(UserWarning, match="another version of nlbandit"):
        assert [run.info.get("code") for run in run_seeds(config)] == [code, code]
    with pytest.raises(BanditError, match="code is not the same"):
        run_seeds(config.replace(n_seeds=3))
    renewed = run_seeds(config.replace(n_seeds=3, overwrite=True))
    assert [run.info["code"] for run in renewed] == [CODE] * 3


def test_the_hash_of_the_code_follows_only_what_a_run_depends_on(tmp_path):
    package = shutil.copytree(ROOT / "nlbandit", tmp_path / "nlbandit")
    for name in ("plots", "study/report", "study/cli", "data/readers/columns"):
        with (package / f"{name}.py").open("a") as file:
            file.write("EDITED = True\n")
    head = package / "head.py"
    head.write_text(head.read_text("utf-8").replace('"""U."""', '"""Upper."""  # why'), "utf-8")
    assert code_hash(package) == CODE

    hashes = {CODE}
    for name, old, new in [("head", "count / 2", "count / 3"), ("bandit", "= 0 ", "= False ")]:
        source = (package / f"{name}.py").read_text("utf-8")
        (package / f"{name}.py").write_text(source.replace(old, new), "utf-8")
        hashes.add(code_hash(package))
    assert len(hashes) == 3


def test_a_worker_with_other_code_has_its_run_refused(config, monkeypatch):
    planned = sweep.Sweep(config, load_dataset(config))
    monkeypatch.setattr("nlbandit.study.code.CODE", "the worker's")
    with ThreadPoolExecutor(1) as pool, pytest.warns(UserWarning, match="code is not the same"):
        hand_out(pool, [(planned, 0)])
    assert planned.missing() == [0, 1]
