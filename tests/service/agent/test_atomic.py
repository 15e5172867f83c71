"""A call that raises has not happened, wherever it was stopped."""

import copy
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from helpers import ARMS, ROOT, Surprised, Words, assert_same, play, tickets

from nlbandit import BanditError, Config, NeuralLinear

TEXTS, LABELS = tickets(40)
KERNEL = Config(kernel_degree=2, normalize=True, prior_scale=1, prior_reward=None)
CALLS = {
    "act": lambda a: a.act(TEXTS[:2]),
    "observe": lambda a: a.observe(["a", "b"], [1, 0]),
    "learn": lambda a: a.learn(TEXTS[:2], ARMS[:2], [1, 0]),
    "learn_labels": lambda a: a.learn_labels(TEXTS[:2], LABELS[:2]),
    "correct": lambda a: a.correct([1, "a"], ["login", "billing"]),
    "expire": lambda a: a.expire(["a", "b"]),
    "forget": lambda a: a.forget([2, "a"]),
    "add_arm": lambda a: a.add_arm("returns"),
    "remove_arm": lambda a: a.remove_arm("login"),
    "rename_arm": lambda a: a.rename_arm("login", "billing"),
    "withdraw": lambda a: a.observe(1, None, revise=True),
    "config": lambda a: setattr(a, "config", a.config.replace(eps=2, policy="greedy")),
}


def interrupted(call, at):
    """Press Ctrl-C at the module's line number `at`. Returns the lines run, if it returned."""
    lines, module = count(1), str(ROOT / "nlbandit")

    def trace(frame, event, _):
        if event == "line" and next(lines) == at:
            signal.raise_signal(signal.SIGINT)
        return trace if frame.f_code.co_filename.startswith(module) else None

    sys.settrace(trace)
    try:
        with suppress(KeyboardInterrupt):
            call()
            return next(lines) - 1
    finally:
        sys.settrace(None)


def prepared(agent):
    play(agent, TEXTS[:4], LABELS[:4])
    agent.act(TEXTS[4:6], id=["a", "b"])
    return agent


def stop_everywhere(agent, call, n_points, check=lambda: None):
    """Interrupt again and again, then send the call a last time. It must count once."""
    before, after = copy.deepcopy(agent), copy.deepcopy(agent)
    before.predict("x")
    n_lines = interrupted(lambda: call(after), at=None)
    for at in np.unique([*np.linspace(1, 0.75 * n_lines, n_points, dtype=int), 2, 3]):
        assert interrupted(lambda: call(agent), at) is None
        assert_same(agent, before)
        check()
    call(agent)
    assert play(agent, TEXTS[:8], LABELS[:8]) == play(after, TEXTS[:8], LABELS[:8])
    assert_same(agent, after)
    assert agent.phases == after.phases


@pytest.mark.parametrize("name", CALLS)
def test_an_interrupted_call_leaves_memory_and_disk_as_they_were(name, tmp_path):
    agent = prepared(NeuralLinear.open(tmp_path, ARMS, KERNEL, encoder=Words()))

    def on_disk():
        assert_same(NeuralLinear.load(tmp_path, encoder=Words()), agent)

    stop_everywhere(agent, CALLS[name], 8, on_disk)
    on_disk()


def test_ctrl_c_near_the_commit_undoes_the_call_or_comes_after_it(tmp_path):
    agent = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())

    def learn():
        agent.learn(["late parcel"], ["delivery"], [1])

    learn()
    n_lines = interrupted(learn, at=None)
    n_returned = 0
    for at in range(n_lines - 25, n_lines):
        if interrupted(learn, at):
            n_returned += 1
            with pytest.raises(KeyboardInterrupt):
                time.sleep(0.1)
                time.sleep(5)
        stored = NeuralLinear.load(tmp_path, encoder=Words())
        assert agent.head.counts.sum() == stored.head.counts.sum() == 2 + n_returned
    assert 5 < n_returned < 25


@pytest.mark.parametrize("name", ["act", "observe"])
def test_a_head_that_tunes_itself_and_works_lazily_survives_interrupts(name):
    agent = prepared(NeuralLinear(ARMS, Config.load("adaptive"), encoder=Words()))
    agent.learn(TEXTS[:2], ARMS[:2], [1, 0])
    stop_everywhere(agent, CALLS[name], 25)
    assert agent.tunings[3]["after"] == 7 + (name == "observe")


def test_an_interrupted_phase_puts_back_the_weights_and_the_schedules_memory(frozen):
    config = frozen.replace(max_steps=2, batch_size=4, learning_rate=0.01)
    agent = prepared(NeuralLinear(ARMS, config, schedule=Surprised(after=6)))
    stop_everywhere(agent, CALLS["observe"], 15)
    assert [phase.after for phase in agent.phases] == [6, 12]


def test_a_second_interrupt_during_the_undoing_is_finished_by_the_next_call(monkeypatch):
    agent = prepared(NeuralLinear(ARMS, KERNEL, encoder=Words()))
    before = copy.deepcopy(agent)

    def stop(*_):
        raise KeyboardInterrupt

    def stop_twice(*_):
        agent._log.undo.append(lambda: next(stops)())
        stop()

    stops = iter([stop, lambda: None])
    monkeypatch.setattr(agent.bandit.parts.head, "tune", stop_twice)
    with pytest.raises(KeyboardInterrupt):
        agent.observe("a", 1)
    monkeypatch.undo()
    assert_same(agent, before)


class Counting(Words):
    def __init__(self):
        self.seen = []

    def embed(self, texts):
        if "fail" in texts:
            raise MemoryError
        self.seen += texts
        return super().embed(texts)


def test_add_arm_embeds_one_description_and_fails_cleanly():
    agent = prepared(NeuralLinear(ARMS, KERNEL, encoder=(encoder := Counting())))
    before = copy.deepcopy(agent)
    with pytest.raises(MemoryError):
        agent.add_arm("returns", "fail")
    assert_same(agent, before)
    encoder.seen.clear()
    agent.add_arm("returns", "send it back")
    agent.learn(["x", "y", "x"], ARMS, [1, 0, 0])
    agent.learn_labels(["z", "z"], ARMS[:2])
    assert encoder.seen == ["send it back", "x", "y", "z"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))])
def test_a_copy_goes_its_own_way_and_stays_out_of_the_folder(training, tmp_path, clone):
    agent = prepared(NeuralLinear.open(tmp_path, ARMS, training))
    twin = clone(agent)
    decisions = play(twin, TEXTS, LABELS)
    assert len(NeuralLinear.load(tmp_path).history()) == 6 and not agent.phases
    assert play(agent, TEXTS, LABELS) == decisions


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork_an_agent_in_memory_works_and_an_open_one_raises(tmp_path):
    agent = NeuralLinear(ARMS, Config(), encoder=Words())
    opened = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    holder = threading.Thread(target=agent.lock.acquire)  # a request in flight at the fork
    holder.start(), holder.join()
    if (child := os.fork()) == 0:
        try:
            threading.Timer(20, os._exit, [2]).start()
            agent.act("late parcel")
            with pytest.raises(BanditError, match="fork"):
                opened.act("late parcel")
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert opened.act("late parcel").id == 1
