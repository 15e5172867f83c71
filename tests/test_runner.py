import json
import shutil

import pytest

from nlbandit import BanditError, load_runs, runner
from nlbandit.encoder import TransformerEncoder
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
