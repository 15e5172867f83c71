"""A change of settings, a failure, a signal or a reader loses nothing, and hangs nobody."""

import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from helpers import ARMS, ROOT, Words, assert_same, finish, lora_trainer, play, tickets
from numpy.testing import assert_allclose

from nlbandit import AgentFailed, Bandit, BanditError, Config, NeuralLinear, load_history
from nlbandit_service.store import database, storage, weights

TEXTS, LABELS = tickets(45)
STOPPED = """
import signal, sys
sys.path.insert(0, sys.argv[1])
from helpers import ARMS, Words
from nlbandit import Config, NeuralLinear
from nlbandit_service.store.log import Log

agent = NeuralLinear.open("agent", ARMS, Config(), encoder=Words())
agent.act("first")

def stop(*_):
    agent.save("backup")
    agent.close()
    sys.exit(0)

number = getattr(signal, sys.argv[2])
signal.signal(number, stop)
put_entry = Log.put_entry
Log.put_entry = lambda *args: (put_entry(*args), signal.raise_signal(number))
agent.act("second")
sys.exit("The handler never ran.")
"""


@pytest.mark.parametrize(
    "change",
    [
        {"max_length": 25},
        {"trainable_layers": 1},
        {"strip_boilerplate": True},
        {"device": "auto"},
        {"extra_encoders": {"words": {}}, "min_samples_required_for_training": None},
        {"dtype": "int8", "min_samples_required_for_training": None},
    ],
    ids=str,
)
def test_a_change_of_settings_keeps_the_trained_weights(training, tmp_path, change):
    config = training.replace(learning_rate=0.02)
    agent = NeuralLinear.open(tmp_path, ARMS, config)
    pretrained = agent.embed(TEXTS)
    play(agent, TEXTS, LABELS)
    trained = agent.embed(TEXTS)
    agent.config = config.replace(**change)
    for each in (agent, NeuralLinear.load(tmp_path)):
        moved = np.linalg.norm(each.embed(TEXTS)[:, :16] - trained)
        assert moved < 0.1 * np.linalg.norm(trained - pretrained)
    agent.config = config
    assert_allclose(NeuralLinear.load(tmp_path).embed(TEXTS), trained, atol=1e-5)


@pytest.mark.parametrize("step", ["store", "store_embeddings"])
def test_after_a_full_disk_in_a_phase_the_agent_equals_its_log(
    training, tmp_path, monkeypatch, step
):
    agent, twin = NeuralLinear.open(tmp_path, ARMS, training), NeuralLinear(ARMS, training)
    play(agent, TEXTS[:19], LABELS[:19])
    (last,) = play(twin, TEXTS[:20], LABELS[:20])[-1:]
    agent.act(last.text)
    work = getattr(weights, step)

    def fill_the_disk(*arguments):
        agent._log.database.run("PRAGMA max_page_count = 1")
        work(*arguments)
        agent._log.set(large="x" * 100_000)

    with monkeypatch.context() as patch, pytest.raises(AgentFailed, match="full"):
        patch.setattr(weights, step, fill_the_disk)
        agent.observe(last.id, last.arm == LABELS[19])
    assert_same(agent, NeuralLinear.load(tmp_path))
    agent._log.database.run("PRAGMA max_page_count = 100000")
    agent.observe(last.id, last.arm == LABELS[19])
    assert_same(agent, twin)


def test_a_weight_that_is_too_large_for_one_value_is_stored_whole(training, tmp_path):
    agent = NeuralLinear.open(tmp_path, ARMS, training)
    agent._log.database.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2000)
    play(agent, TEXTS[:20], LABELS[:20])
    assert any("#" in name for name in agent._log.arrays("model/"))
    assert_same(NeuralLinear.load(tmp_path), agent)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT, np.float32("nan")], ids=repr)
def test_a_missing_value_names_no_arm(missing):
    agent = NeuralLinear(["nan", "None", "<NA>", "NaT"], Config(), encoder=Words())
    decision = agent.act("a")
    calls = [
        lambda: Bandit(["billing", missing], encoder=Words()),
        lambda: agent.add_arm(missing),
        lambda: agent.rename_arm("nan", missing),
        lambda: agent.correct([decision.id], [missing]),
        lambda: agent.learn_labels(["a"], [missing]),
        lambda: agent.act("a", allowed=["nan", missing]),
        lambda: agent.act("a", costs={missing: 1}),
    ]
    for call in calls:
        with pytest.raises(BanditError, match="name is missing"):
            call()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"device": "cuda:99"}, "this machine cannot use"),
        ({"loss": "log"}, "rewards from 0 to 1"),
        ({"seed": 4}, "seed can no longer"),
        ({"one_right_arm": True}, "one_right_arm can no longer"),
        ({"warm_start": False}, "warm_start can no longer"),
    ],
)
def test_a_setting_that_cannot_be_applied_is_refused(training, tmp_path, change, message):
    agent = NeuralLinear.open(tmp_path, ARMS, training)
    agent.learn(TEXTS, LABELS, [1, 3, 5] * 15)
    with pytest.raises(BanditError, match=message):
        agent.config = training.replace(**change)
    assert agent.config == NeuralLinear.load(tmp_path).config == training


def test_a_config_that_leaves_the_seed_unset_keeps_the_agents():
    agent = NeuralLinear(ARMS, Config(seed=3), encoder=Words())
    agent.config = Config(eps=2)
    assert (agent.config.seed, agent.seed, agent.config.eps) == (3, 3, 2)


@pytest.mark.skipif(sys.platform == "win32", reason="there SIGTERM has no handlers")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_handler_can_save_and_close_in_the_middle_of_a_call(start, tmp_path, name):
    status, _, stderr = finish(start(sys.executable, "-c", STOPPED, ROOT / "tests", name))
    assert status == 0, stderr
    for folder in ("agent", "backup"):
        assert load_history(tmp_path / folder).text.tolist() == ["first", "second"]


def test_closing_from_within_a_call_raises_and_the_agent_goes_on(tmp_path, monkeypatch):
    agent = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    with monkeypatch.context() as patch, pytest.raises(AgentFailed, match="running call"):
        patch.setattr(agent.bandit.parts.head, "tune", agent.close)
        agent.observe(agent.act("a").id, 1)
    agent.observe(1, 1)
    assert load_history(tmp_path).reward.tolist() == [1]


def test_a_reader_holds_up_a_save_or_a_large_batch_only_for_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "WAIT", 0.2)
    agent = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    other = NeuralLinear(ARMS, Config(), encoder=Words())
    with closing(sqlite3.connect(tmp_path / "log.sqlite")) as reader:
        reader.executescript("BEGIN; SELECT * FROM state")
        assert agent._log.database.run("PRAGMA cache_spill") == [(0,)]  # or each spill would wait
        with pytest.raises(AgentFailed, match="locked"):
            agent.act(["x" * 1_000_000] * 4)
        agent.close()
        with pytest.raises(AgentFailed, match="another program"):
            other.save(tmp_path)
    with storage.taking_turns(tmp_path), pytest.raises(BanditError, match=r"for 0\.2 seconds"):
        other.save(tmp_path)


def test_a_ctrl_c_during_the_commit_wakes_a_caller_that_then_sleeps(make_agent, monkeypatch):
    agent = make_agent()
    commit = agent._log.commit
    monkeypatch.setattr(
        agent._log, "commit", lambda: (signal.raise_signal(signal.SIGINT), commit())
    )
    agent.act("a")
    woke_by_itself = []
    with pytest.raises(KeyboardInterrupt):
        woke_by_itself.append(time.monotonic() + 30)
        time.sleep(30)
    assert time.monotonic() < woke_by_itself[0]


def test_commits_are_fully_synced_and_a_log_in_memory_is_closed(tmp_path):
    opened = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    assert opened._log.database.run("PRAGMA fullfsync") == [(1,)]
    connection = database.Database().connection
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        connection.execute("SELECT 1")


def test_no_embedding_is_copied_to_open_to_close_or_to_read_the_history(tmp_path, monkeypatch):
    with NeuralLinear.open(tmp_path / "agent", ARMS, Config(), encoder=Words()) as agent:
        play(agent, TEXTS, LABELS)
        agent.act("waiting")
        explained = agent.explain(30)
    copy_to = database.Database.copy_to

    def checked_copy(*arguments):
        copy = copy_to(*arguments)
        assert copy.run("SELECT count(embedding) FROM entries") == [(0,)]
        return copy

    with monkeypatch.context() as patch:
        patch.setattr(database.Database, "copy_to", checked_copy)
        with NeuralLinear.open(tmp_path / "agent", encoder=Words()) as agent:
            assert load_history(tmp_path / "agent").equals(agent.history())
    shutil.rmtree(tmp_path / "agent")
    assert agent.explain(30).equals(explained)
    agent.save(tmp_path / "copy")
    assert_same(NeuralLinear.load(tmp_path / "copy", encoder=Words()), agent)


def test_an_agent_with_adapters_is_saved_with_them(training, tmp_path):
    agent = NeuralLinear(ARMS, training.replace(learning_rate=0.05), trainer=lora_trainer())
    play(agent, TEXTS, LABELS)
    agent.save(tmp_path)
    loaded = NeuralLinear.load(tmp_path, trainer=lora_trainer())
    assert np.array_equal(loaded.embed(TEXTS), agent.embed(TEXTS))


def test_a_live_agent_refuses_a_short_memory(training):
    with pytest.raises(BanditError, match="rebuild_window"):
        NeuralLinear(ARMS, training.replace(rebuild_window=10))
