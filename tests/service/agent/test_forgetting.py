"""`forget` is whole or not at all, and leaves nothing to read a secret from."""

import shutil
import signal
from contextlib import closing

import pytest
from helpers import ARMS, ROOT, Words, assert_same, play, tickets

from nlbandit import BanditError, Config, NeuralLinear
from nlbandit.head import BayesianHead
from nlbandit_service.store.database import Database

TEXTS, LABELS = tickets(300)
PHONE = 4915112345678


def is_on_disk(secret, folder):
    return any(str(secret).encode() in path.read_bytes() for path in folder.iterdir())


def test_on_a_nearly_full_disk_it_raises_and_has_not_happened(tmp_path):
    resource = pytest.importorskip("resource")
    with NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words()) as agent:
        agent.observe([decision.id for decision in agent.act(TEXTS)], [0, 1] * 150)
    agent = NeuralLinear.open(tmp_path, encoder=Words())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (33_000, limits[1]))  # room to delete, not to undo
    try:
        with pytest.raises(BanditError, match="Cannot use"):
            agent.forget(7)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert 7 in agent.history().id.tolist()
    assert_same(NeuralLinear.load(tmp_path, encoder=Words()), agent)


def test_a_disk_that_fills_up_after_the_deletion_is_a_warning(tmp_path, monkeypatch):
    def no_room_to_vacuum(database, sql, *parameters):
        if sql == "VACUUM":
            raise BanditError("The disk is full.")
        return run(database, sql, *parameters)

    run = Database.run
    agent = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    agent.act("card 4111")
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="traces may remain"):
        patch.setattr(Database, "run", no_room_to_vacuum)
        agent.forget(1)
    assert NeuralLinear.load(tmp_path, encoder=Words()).history().empty
    agent.close()
    with NeuralLinear.open(tmp_path, encoder=Words()) as agent:
        assert "scrub" not in agent._log.state and not is_on_disk("card 4111", tmp_path)


def test_a_forgotten_integer_id_is_in_no_file_and_is_not_handed_out(tmp_path):
    agent = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    agent.act(["a", "b"], id=[PHONE, 1002])
    assert is_on_disk(PHONE, tmp_path)
    agent.forget([PHONE, 1002])
    assert not is_on_disk(PHONE, tmp_path)
    ids = [decision.id for decision in agent.act(["c"] * 1000) + agent.act(["d"])]
    assert ids == [*range(3, 1000), *range(10_000, 10_004)]


def test_an_id_that_an_earlier_release_kept_goes_on_opening(tmp_path):
    old = shutil.copytree(ROOT / "tests/fixtures/agent-format-4", tmp_path / "old")
    with closing(Database(old / "log.sqlite")) as database:
        database.put("state", ["retired", [PHONE]])
    assert is_on_disk(PHONE, old)
    NeuralLinear.load(old, encoder=Words()).save(tmp_path / "copy")
    assert NeuralLinear.open(old, encoder=Words())._log.state["retired_lengths"] == [13]
    assert not is_on_disk(PHONE, old) and not is_on_disk(PHONE, tmp_path / "copy")


def test_a_phases_loss_on_later_samples_does_not_show_a_forgotten_reward(training):
    agent = NeuralLinear(ARMS, training)
    play(agent, TEXTS[:41], LABELS[:41])
    agent.forget(41)
    assert [phase.n_next for phase in agent.phases] == [20, 0]
    assert agent.phases[1].next_loss is None


def test_the_tunings_do_not_show_a_forgotten_reward():
    tunings = []
    for secret in (0.25, 9000):
        agent = NeuralLinear(ARMS, "adaptive", encoder=Words())
        for row, reward in enumerate([1, 0, secret, 0, 1, 1, 0, 1, 0]):
            agent.observe(agent.act(TEXTS[row], allowed=[ARMS[row % 3]]).id, reward)
        agent.forget(3)
        tunings.append(agent.tunings)
    assert tunings[0] == tunings[1]
    assert [tuning["after"] for tuning in tunings[0]] == [1, 2, 8]
    assert tunings[0][-1]["prior_reward"] == agent.head.level


def test_a_decision_without_a_reward_is_forgotten_without_a_refit(make_agent, monkeypatch):
    agent = make_agent()
    play(agent, TEXTS[:5], LABELS[:5])
    agent.act(["a", "b"])
    agent.expire(6)
    monkeypatch.delattr(BayesianHead, "reset")
    agent.forget(6, texts="b")
    assert len(agent.history()) == agent.head.counts.sum() == 5
