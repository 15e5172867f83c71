"""Uses that spoil what an agent learns get one warning, and ordinary ones get none."""

import time
import warnings
from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import pytest
from helpers import ARMS, Words, play, tickets

from nlbandit import BanditError, NeuralLinear

TEXTS, LABELS = tickets(700)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@contextmanager
def warns_once(message):
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        with pytest.warns(UserWarning, match=message) as caught:
            yield
    assert len(caught) == 1


@pytest.mark.parametrize("clicked", [[0], range(0, 700, 10)])
def test_a_caller_who_reports_only_clicks_is_told_what_to_call(make_agent, clicked):
    agent = make_agent(policy="greedy")
    with warns_once("500 decisions have got no reward.* was 1.*observe_overdue"):
        for row, text in enumerate(TEXTS):
            decision = agent.act(text)
            if row in clicked:
                agent.observe(decision.id, 1)


def test_so_is_one_who_decides_in_bulk_or_has_restarted(make_agent, tmp_path):
    agent = make_agent(policy="greedy")
    agent.act(TEXTS)
    with warns_once("no reward"):
        agent.observe([5, 650], [1, 1])
    agent.save(tmp_path)
    with warns_once("no reward"):
        NeuralLinear.load(tmp_path, encoder=Words()).act("a")


def test_rewards_that_are_late_or_that_differ_are_no_cause(make_agent):
    in_order, varied = make_agent(policy="greedy"), make_agent(policy="greedy")
    for decision in in_order.act(TEXTS):
        in_order.observe(decision.id, 1)
    varied.act(TEXTS)
    varied.observe([1, 700], [0, 1])
    assert varied.act("a").id == in_order.act("a").id == 701


def test_overdue_decisions_get_their_zero_in_one_call(make_agent, monkeypatch):
    agent = make_agent()
    agent.act(TEXTS[:3])
    agent.observe(1, 1)
    later = time.time() + 100
    monkeypatch.setattr(time, "time", lambda: later)
    agent.act("new")
    assert agent.observe_overdue(timedelta(hours=1)) == []
    assert agent.observe_overdue(np.timedelta64(1, "h")) == []
    assert agent.observe_overdue(older_than=50) == [2, 3]
    assert agent.pending == [4] and agent.history().reward[:3].tolist() == [1, 0, 0]
    with pytest.raises(BanditError, match="seconds or a timedelta"):
        agent.observe_overdue("1h")


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["please help " * 20 + text for text in TEXTS[:20]], "max_length = 24 .* tail_share"),
        ([f"สวัสดี{n} " * (2 + n % 8) for n in range(20)], "vocabulary .* Choose an encoder"),
    ],
)
def test_texts_that_get_one_embedding_are_warned_of_with_the_cause(frozen, texts, cause):
    one_by_one, in_bulk = NeuralLinear(ARMS, frozen), NeuralLinear(ARMS, frozen)
    with warns_once(cause):
        for text in texts:
            one_by_one.act(text)
    with warns_once(cause):
        in_bulk.learn(texts, LABELS[:20], [1] * 20)


def test_repeats_and_a_few_coincidences_are_no_cause(frozen):
    texts = TEXTS[:400] + ["help", "Help", "help  ", "HELP"] * 10
    texts[::40] = [f"unknown{n}" for n in range(11)]
    assert len(NeuralLinear(ARMS, frozen).act(texts)) == 440


@pytest.mark.parametrize("scale", [(-5, -3), (0, 100), (0, 0.001)])
def test_ones_and_zeros_among_rewards_on_another_scale_are_warned_of(make_agent, scale):
    corrected, labelled = make_agent(), make_agent()
    for agent in (corrected, labelled):
        agent.observe([d.id for d in agent.act(TEXTS[:20])], np.linspace(*scale, 20))
    with warns_once(f"`correct` .* another scale, from {scale[0]} to {scale[1]}"):
        corrected.correct(1, "login")
        corrected.correct(2, "login")
    with warns_once("`learn_labels` .* another scale"):
        labelled.learn_labels(["a"], ["login"])


def test_so_are_such_rewards_after_a_correction(make_agent):
    agent = make_agent()
    agent.act(["a", "b"])
    agent.correct(1, "login")
    with warns_once("another scale"):
        agent.observe(2, -4)


def test_corrections_among_hits_and_misses_are_no_cause(make_agent):
    agent = make_agent()
    play(agent, TEXTS[:30], LABELS[:30])
    agent.correct(1, "login")
    assert agent.history().right_arm[0] == "login"
