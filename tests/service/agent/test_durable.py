"""An opened agent against kills, full disks, rivals for its folder, and readers."""

import json
import os
import shutil
import sqlite3
import sys
import threading
from contextlib import closing

import numpy as np
import pytest
from helpers import ARMS, ROOT, Words, assert_same, play, tickets
from numpy.testing import assert_allclose

from nlbandit import AgentFailed, BanditError, Config, NeuralLinear, load_history
from nlbandit_service.store import storage

TEXTS, LABELS = tickets(60, seed=5)
FIXTURES = ROOT / "tests" / "fixtures"
KERNEL = Config(kernel_degree=2, normalize=True, prior_scale=1, prior_reward=None, max_support=9)
PLAY = """
import sys
sys.path.insert(0, sys.argv[1])
from helpers import *
from nlbandit import Config, NeuralLinear
agent = NeuralLinear.open("agent", ARMS, Config(), encoder=Words())
for text, label in zip(*tickets(5000)):
    print(play(agent, [text], [label])[0].id, flush=True)
"""


def as_a_kill_leaves_it(folder, copy):
    """The files of an agent that is still open."""
    return shutil.copytree(folder, copy)


def random_call(rng, agent):
    history, text = agent.history(), str(rng.choice(TEXTS))
    arm, other = (str(name) for name in rng.choice(agent.arms, 2))
    any_id = rng.choice(history.id).item() if len(history) else None
    waiting = agent.pending[rng.integers(len(agent.pending))] if agent.pending else None
    reward, train, new = rng.random(), rng.random() < 0.7, f"team {rng.integers(10**6)}"
    calls = [("act", [text, text + " again"])] * 4 + [("act", text, None, {arm, other})]
    calls += [("learn", [text] * 9, [arm] * 9, rng.random(9), train), ("train",)]
    calls += [("learn_labels", [text], [arm], train), ("add_arm", new), ("rename_arm", arm, new)]
    calls += [("observe", waiting, reward, train)] * 6 + [("expire", waiting)] if waiting else []
    calls += [("correct", any_id, arm, train)] * 2 + [("forget", any_id)] if any_id else []
    calls += [("remove_arm", arm), ("rename_arm", arm, other)] if len(agent.arms) > 2 else []
    return calls[rng.integers(len(calls))]


@pytest.mark.parametrize("kind", ["kernel", "adaptive", "adaptive_drift", "training"])
def test_random_calls_kills_and_reopenings_equal_an_unbroken_agent(kind, training, tmp_path):
    config = {"kernel": KERNEL, "training": training}.get(kind) or Config.load(kind)
    own = {} if kind == "training" else {"encoder": Words()}
    plain = NeuralLinear(ARMS, config, **own)
    agent = NeuralLinear.open(folder := tmp_path / "agent", ARMS, config, **own)
    rng = np.random.default_rng(len(kind))
    for step in range(200):
        name, *arguments = random_call(rng, plain)
        assert getattr(agent, name)(*arguments) == getattr(plain, name)(*arguments)
        if rng.random() < 0.06:
            folder = as_a_kill_leaves_it(folder, tmp_path / str(step))
            agent = NeuralLinear.open(folder, **own)
            assert_same(agent, plain)
    assert_same(agent, plain)
    assert agent.phases == plain.phases
    assert kind == "kernel" or len(agent.phases + agent.tunings) >= 2


def test_a_real_kill_loses_no_call_that_returned_and_frees_the_folder(start, tmp_path):
    process = start(sys.executable, "-c", PLAY, ROOT / "tests")
    lines = [process.stdout.readline() for _ in range(30)]
    with pytest.raises(BanditError, match="open already"):
        NeuralLinear.open(tmp_path / "agent", encoder=Words())
    for _ in range(3):  # a reader, while it writes
        reader = NeuralLinear.load(tmp_path / "agent", encoder=Words())
        assert reader.head.counts.sum() == reader.history().reward.count() >= 30
    process.kill()
    acknowledged = len(lines + process.stdout.readlines())
    process.wait()
    agent = NeuralLinear.open(tmp_path / "agent", ARMS, Config(), encoder=Words())
    history = agent.history()
    assert acknowledged <= history.reward.count() == agent.head.counts.sum() <= acknowledged + 1
    assert agent.act("late parcel").id == len(history) + 1


def test_a_backup_from_within_the_process_and_a_reader_lose_no_call(start, tmp_path):
    agent = NeuralLinear.open(tmp_path / "agent", ARMS, Config(), encoder=Words())
    play(agent, TEXTS[:10], LABELS[:10])
    shutil.copytree(tmp_path / "agent", tmp_path / "backup")  # closing a file drops its locks
    read = "import sqlite3; db = sqlite3.connect('agent/log.sqlite'); "
    read += "db.execute('SELECT * FROM entries').fetchall(); db.close()"
    assert start(sys.executable, "-c", read).wait() == 0
    play(agent, TEXTS[10:20], LABELS[10:20])
    killed = as_a_kill_leaves_it(tmp_path / "agent", tmp_path / "killed")
    assert load_history(killed).reward.count() == 20


def test_a_kill_in_the_middle_of_a_commit_leaves_the_calls_before_it(tmp_path):
    agent = NeuralLinear.open(tmp_path / "agent", ARMS, Config(), encoder=Words())
    play(agent, TEXTS[:10], LABELS[:10])
    database = agent._log.database
    database.run("PRAGMA cache_spill = ON")
    database.run("PRAGMA cache_size = 1")  # so that it writes to the file before the commit
    database.run("BEGIN")
    database.run("UPDATE entries SET text = zeroblob(50000)")
    killed = as_a_kill_leaves_it(tmp_path / "agent", tmp_path / "killed")
    assert (killed / "log.sqlite-journal").exists()
    assert load_history(killed).text.tolist() == TEXTS[:10]
    assert NeuralLinear.open(killed, encoder=Words()).act("a").id == 11


def test_each_call_is_synced_and_no_temporary_file_is_used(tmp_path):
    database = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())._log.database
    assert database.run("PRAGMA synchronous") == [(3,)]  # EXTRA, which also syncs the folder
    assert database.run("PRAGMA temp_store") == [(2,)]  # MEMORY


@pytest.mark.skipif(os.name == "nt", reason="Windows does not delete an open file")
def test_a_call_fails_once_the_folder_has_been_deleted(tmp_path):
    agent = NeuralLinear.open(tmp_path / "agent", ARMS, Config(), encoder=Words())
    agent.act("a")
    shutil.rmtree(tmp_path / "agent")
    with pytest.raises(AgentFailed, match="deleted or moved"):
        agent.act("b")
    agent.save(tmp_path / "rescued")
    assert load_history(tmp_path / "rescued").text.tolist() == ["a"]


def test_a_creation_that_was_cut_short_can_be_repeated(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(AgentFailed, match="No space"):
        patch.setattr(storage, "write_whole", full_disk)
        NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    assert NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words()).act("a").id == 1


def test_a_full_disk_raises_and_leaves_memory_and_disk_in_agreement(tmp_path):
    agent, twin = (
        NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words()),
        NeuralLinear(ARMS, Config(), encoder=Words()),
    )
    db = agent._log.database.connection
    db.execute("PRAGMA max_page_count = 1")  # SQLite keeps the pages that it has
    with pytest.raises(BanditError, match="full"):
        agent.act(TEXTS, allowed=ARMS[:2])
    assert_same(agent, twin)
    db.execute("PRAGMA max_page_count = 100000")
    assert agent.act(TEXTS, allowed=ARMS[:2]) == twin.act(TEXTS, allowed=ARMS[:2])
    assert_same(NeuralLinear.load(tmp_path, encoder=Words()), twin)


def test_one_writer_at_a_time(tmp_path):
    with NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words()) as agent:
        agent.save(tmp_path)
        with pytest.raises(BanditError, match="open already"):
            NeuralLinear(ARMS, Config(), encoder=Words()).save(tmp_path)
    with pytest.raises(BanditError, match="closed"):
        agent.act("lost")
    NeuralLinear.open(tmp_path, encoder=Words()).act("a")  # dropped without closing
    assert NeuralLinear.open(tmp_path, encoder=Words()).pending == [1]


def test_a_reader_never_sees_half_a_save(tmp_path):
    agent = NeuralLinear(ARMS, Config(), encoder=Words())
    agent.save(tmp_path)

    def write():
        for _ in range(15):
            play(agent, TEXTS[:3], LABELS[:3])
            agent.save(tmp_path)

    (writer := threading.Thread(target=write)).start()
    while writer.is_alive():
        reader = NeuralLinear.load(tmp_path, encoder=Words())
        assert reader.head.counts.sum() == len(reader.history()) in range(0, 46, 3)
    assert len(NeuralLinear.load(tmp_path, encoder=Words()).history()) == 45


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"arms": [*ARMS[:2], "sales"]}, "'login' is missing; the arm 'sales' is new"),
        ({"arms": dict.fromkeys(ARMS) | {"login": "keys"}}, "description of 'login'"),
        ({"config": Config(eps=2)}, "eps was 1.0, is 2.0"),
        ({"config": Config(seed=4)}, "seed was 0, is 4"),
    ],
)
def test_opening_as_another_agent_names_the_difference(tmp_path, asked, message):
    NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words()).close()
    with pytest.raises(BanditError, match=message):
        NeuralLinear.open(tmp_path, encoder=Words(), **asked)
    NeuralLinear.open(tmp_path, ARMS[::-1], Config(device="cpu"), encoder=Words())


def test_nothing_is_created_without_arms_or_over_a_log(tmp_path):
    with pytest.raises(BanditError, match="Pass `arms`"):
        NeuralLinear.open(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()
    NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words()).act("a")
    (tmp_path / "agent.json").unlink()
    with pytest.raises(BanditError, match=r"agent\.json is missing"):
        NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())


@pytest.mark.parametrize("durable", [True, False])
def test_a_forgotten_text_is_in_no_file(tmp_path, durable):
    make = NeuralLinear.open if durable else lambda _, *a, **k: NeuralLinear(*a, **k)
    agent = make(tmp_path, ARMS, encoder=Words())
    secrets = agent.act(["card 4111 lost", "card 4111 " * 2000], id=["card 4111", "b"])
    play(agent, TEXTS, LABELS)
    agent.correct([decision.id for decision in secrets], ["login"] * 2)
    agent.save(tmp_path)

    def files_that_hold_it():
        return [path for path in tmp_path.rglob("*") if b"card 4111" in path.read_bytes()]

    assert files_that_hold_it()
    agent.forget(["card 4111", "b"])
    agent.save(tmp_path)
    assert not files_that_hold_it()


def test_a_changed_byte_in_a_text_is_noticed(tmp_path):
    with NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words()) as agent:
        agent.act("late parcel")
    path = tmp_path / "log.sqlite"
    path.write_bytes(path.read_bytes().replace(b"late parcel", b"lame parcel"))
    with pytest.raises(BanditError, match="damaged"):
        NeuralLinear.load(tmp_path, encoder=Words())


def test_the_history_can_be_read_with_sql_alone(tmp_path):
    agent = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    decision = agent.act("late parcel", id="t-1")
    with closing(sqlite3.connect(tmp_path / "log.sqlite")) as db:
        row = db.execute("SELECT json_extract(id, '$'), text, arm FROM entries").fetchone()
    assert row == ("t-1", "late parcel", decision.arm)


def test_the_encoder_is_written_once_and_follows_the_umask(training, tmp_path):
    agent, umask = NeuralLinear(ARMS, training), os.umask(0o022)
    try:
        agent.save(tmp_path)
    finally:
        os.umask(umask)
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in tmp_path.rglob("*"))
    (weights,) = tmp_path.glob("encoder-*/model.safetensors")
    written = weights.stat().st_mtime_ns
    play(agent, TEXTS[:25], LABELS[:25])
    agent.save(tmp_path)
    assert weights.stat().st_mtime_ns == written
    assert_same(NeuralLinear.load(tmp_path), agent)


def test_a_permission_error_is_called_one(frozen, tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", str(path))

    NeuralLinear(ARMS, frozen).save(tmp_path)
    monkeypatch.setattr(storage, "file_hash", refuse)  # root may read anything
    with pytest.raises(BanditError, match=r"Cannot read .* Permission denied"):
        NeuralLinear.load(tmp_path)


def test_format_1_is_migrated_by_open_and_stays_intact_until_that_is_done(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    folder = shutil.copytree(FIXTURES / "agent-format-1", tmp_path / "agent")
    old = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    loaded = NeuralLinear.load(folder)
    with monkeypatch.context() as patch, pytest.raises(BanditError, match="No space"):
        patch.setattr(
            storage,
            "write_whole",
            lambda path, content: (
                full_disk() if path.name == "agent.json" else path.write_bytes(content)
            ),
        )
        NeuralLinear.open(folder)
    assert all(path.read_bytes() == content for path, content in old.items())
    NeuralLinear.open(folder).close()
    assert not list(folder.glob("state-*")) and len(list(folder.glob("encoder-*"))) == 1
    agent = NeuralLinear.open(folder)
    assert_same(agent, loaded)
    agent.forget(agent.history().id)
    assert agent.head.counts.sum() == 0


def test_an_agent_of_format_1_keeps_its_prior_until_its_head_changes(tmp_path):
    folder = shutil.copytree(FIXTURES / "agent-format-1-grown", tmp_path / "agent")
    expected = json.loads((FIXTURES / "agent-format-1-grown.json").read_text())

    class Other(Words):
        def embed(self, texts):
            return super().embed([text + " word" for text in texts])

    with pytest.raises(BanditError, match="not the one"):
        NeuralLinear.open(folder, encoder=Other())
    NeuralLinear.open(folder, encoder=Words()).close()
    agent = NeuralLinear.open(folder, encoder=Words())
    assert_allclose(agent.predict("late parcel")[["mean", "sd"]], expected["beliefs"], atol=1e-9)
    assert agent.head.offset == 1 / 2
    agent.config = agent.config.replace(eps=2)
    assert agent.head.offset == 1 / 3


def test_an_agent_of_format_2_opens_whole_and_goes_on(tmp_path):
    expected = json.loads((FIXTURES / "agent-format-2.json").read_text())
    agent = NeuralLinear.open(shutil.copytree(FIXTURES / "agent-format-2", tmp_path / "agent"))
    history = agent.history()
    assert (agent.arms, agent.pending, len(history)) == (expected["names"], ["ticket-18"], 27)
    assert history.right_arm.count() == 1 and len(agent.phases) == 2
    assert_allclose(agent.predict("late parcel")[["mean", "sd"]], expected["beliefs"], atol=1e-4)
    assert [decision.arm for decision in agent.act(TEXTS[:8])] == expected["arms"]


def test_an_agent_of_format_3_opens_whole(tmp_path):
    expected = json.loads((FIXTURES / "agent-format-3.json").read_text())
    agent = NeuralLinear.open(shutil.copytree(FIXTURES / "agent-format-3", tmp_path / "agent"))
    last = agent.history().iloc[-1]
    assert (last.confidence, last.sure, last.cost) == (expected["confidence"], True, 0.25)
    assert agent.explain("ticket-18").text.tolist() == expected["explained"]
    assert_allclose(agent.predict("late parcel")[["mean", "sd"]], expected["beliefs"], atol=1e-3)
    assert agent.act("late parcel").confidence is not None


def test_an_agent_of_format_4_opens_whole(tmp_path):
    expected = json.loads((FIXTURES / "agent-format-4.json").read_text())
    folder = shutil.copytree(FIXTURES / "agent-format-4", tmp_path / "agent")
    agent = NeuralLinear.open(folder, encoder=Words())
    history = agent.history()
    assert (history.assumed.sum(), agent.pending) == (expected["assumed"], expected["pending"])
    assert set(history.precision) == {3}
    assert_allclose(agent.predict("late parcel")[["mean", "sd"]], expected["beliefs"], atol=1e-3)
    assert agent.act("late parcel").confidence == pytest.approx(expected["confidence"], abs=1e-2)


def test_an_agent_of_format_5_opens_whole_with_its_int8_encoder(tmp_path):
    expected = json.loads((FIXTURES / "agent-format-5.json").read_text())
    agent = NeuralLinear.open(shutil.copytree(FIXTURES / "agent-format-5", tmp_path / "agent"))
    assert (len(agent.history()), agent.pending) == (expected["decided"], expected["pending"])
    assert_allclose(agent.predict("late parcel")[["mean", "sd"]], expected["beliefs"], atol=0.02)
    assert agent.act("late parcel").confidence == pytest.approx(expected["confidence"], abs=0.05)


def test_an_int8_agent_of_format_4_is_converted_and_keeps_its_embeddings(tmp_path):
    expected = json.loads((FIXTURES / "agent-format-4-int8.json").read_text())
    folder = shutil.copytree(FIXTURES / "agent-format-4-int8", tmp_path / "agent")
    NeuralLinear.open(folder).close()
    assert not list(folder.rglob("*.safetensors"))
    agent = NeuralLinear.load(folder)
    assert (len(agent.history()), agent.pending) == (expected["decided"], expected["pending"])
    assert_allclose(agent.embed("late parcel")[0, :32], expected["embedding"], atol=0.01)
    assert_allclose(agent.predict("late parcel")[["mean", "sd"]], expected["beliefs"], atol=0.02)
