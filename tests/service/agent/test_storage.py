import json
import shutil

import numpy as np
import pytest
from helpers import ARMS, ROOT, Words, assert_same, play, tickets
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from nlbandit import BanditError, NeuralLinear, load_runs
from nlbandit_service import formats
from nlbandit_service.store import database, storage

TEXTS, LABELS = tickets(45, seed=3)
FIXTURES = ROOT / "tests" / "fixtures"


@pytest.mark.parametrize("n_rewards", [0, 1, 300])
@pytest.mark.parametrize(
    "change",
    [
        {},
        {
            "warm_start": False,
            "kernel_degree": 2,
            "normalize": True,
            "max_support": 30,
            "prior_scale": 1,
        },
    ],
    ids=["linear", "kernel"],
)
def test_a_loaded_agent_continues_exactly(training, tmp_path, n_rewards, change):
    gap = 20 if n_rewards < 20 else 310  # either way a phase falls within the 45 that follow
    agent = NeuralLinear(ARMS, training.replace(min_samples_required_for_training=gap, **change))
    texts = (TEXTS * 223)[:n_rewards]
    agent.observe([d.id for d in agent.act(texts)], np.arange(n_rewards) % 2)
    if n_rewards == 1:
        agent.train(force=True)
    agent.act(["late parcel", "עברית"], id=["7", -7], allowed=ARMS[1:])
    agent.save(tmp_path)
    loaded, n_phases = NeuralLinear.load(tmp_path), len(agent.phases)
    assert loaded.pending == ["7", -7]
    for each in (agent, loaded):
        each.observe([-7, "7"], [1, 0.5])
        play(each, TEXTS, LABELS)
    assert_same(loaded, agent, TEXTS)
    assert loaded.phases == agent.phases and len(agent.phases) > n_phases


def test_the_folder_stands_alone_and_holds_no_pickle(frozen, small_bert, tmp_path):
    shutil.copytree(small_bert, tmp_path / "model")
    agent = NeuralLinear(ARMS, frozen.replace(encoder=tmp_path / "model"))
    agent.save(tmp_path / "agent")
    shutil.rmtree(tmp_path / "model")
    NeuralLinear.load(tmp_path / "agent").save(tmp_path / "agent")
    assert_frame_equal(NeuralLinear.load(tmp_path / "agent").predict("late"), agent.predict("late"))
    files = [path for path in (tmp_path / "agent").rglob("[!.]*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors", ".sqlite"}
    assert len(list((tmp_path / "agent").glob("encoder-*"))) == 1


def test_a_failed_save_leaves_the_earlier_agent(frozen, tmp_path, monkeypatch):
    agent = NeuralLinear(ARMS, frozen)
    agent.save(tmp_path)
    before = sorted(tmp_path.rglob("*"))

    def on_a_full_disk(path):
        full = database.Database(path)
        full.run("PRAGMA max_page_count = 1")  # SQLite keeps the pages that it has
        return full

    agent.act(["late parcel"] * 500)
    with monkeypatch.context() as patch, pytest.raises(BanditError, match="full"):
        patch.setattr(storage, "Database", on_a_full_disk)
        patch.setattr(formats, "read", lambda _: None)
        agent.save(tmp_path)
    assert sorted(tmp_path.rglob("*")) == before
    assert NeuralLinear.load(tmp_path).pending == []


def test_any_damaged_or_missing_file_is_named(frozen, tmp_path):
    NeuralLinear(ARMS, frozen).save(tmp_path)
    for path in [path for path in tmp_path.rglob("[!.]*") if path.is_file()]:
        content = path.read_bytes()
        path.write_bytes(content[:-3])
        with pytest.raises(BanditError, match="damaged"):
            NeuralLinear.load(tmp_path)
        path.unlink()
        with pytest.raises(BanditError, match=path.name):
            NeuralLinear.load(tmp_path)
        path.write_bytes(content)
    (tmp_path / "agent.json").write_text('{"format": 6}')
    with pytest.raises(BanditError, match="newer nlbandit"):
        NeuralLinear.load(tmp_path)


def test_parts_of_ones_own_are_passed_again(make_agent, tmp_path):
    agent = make_agent()
    play(agent, TEXTS, LABELS)
    agent.save(tmp_path)
    with pytest.raises(BanditError, match="encoder="):
        NeuralLinear.load(tmp_path)
    assert NeuralLinear.load(tmp_path, encoder=Words()).act(TEXTS) == agent.act(TEXTS)


def test_an_agent_of_format_1_opens_whole_and_goes_on(tmp_path):
    expected = json.loads((FIXTURES / "agent-format-1.json").read_text())
    agent = NeuralLinear.load(shutil.copytree(FIXTURES / "agent-format-1", tmp_path / "agent"))
    assert (agent.arms, agent.pending, len(agent.history())) == (ARMS, ["ticket-17"], 26)
    agent.observe("ticket-17", 1)
    assert_allclose(agent.predict("late parcel")[["mean", "sd"]], expected["beliefs"], atol=1e-4)
    assert [decision.arm for decision in play(agent, TEXTS[:8], LABELS[:8])] == expected["arms"]
    assert agent.train(force=True).after == 34


def test_a_result_folder_of_format_1_opens_whole():
    (run,) = load_runs(FIXTURES / "results-format-1")
    assert (run.name, run.seed, len(run.steps), len(run.info["phases"])) == ("old", 0, 25, 1)
