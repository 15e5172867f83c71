"""Putting an agent right: each edit must equal a log that was right from the start."""

import numpy as np
import pytest
from helpers import ARMS, Words, assert_same, play, tickets
from pandas.testing import assert_frame_equal

from nlbandit import Config, NeuralLinear

TEXTS, LABELS = tickets(80)
KERNEL = {"kernel_degree": 3, "normalize": True, "prior_scale": 1, "max_support": 10}


def assert_believes(agent, log, arms=ARMS):
    """That the agent believes what one would that had only learned this log."""
    twin = NeuralLinear(arms, agent.config, encoder=Words())
    twin.learn(*zip(*log, strict=True))
    assert_frame_equal(agent.predict(TEXTS[:5]), twin.predict(TEXTS[:5]), check_exact=True)


def rows(history):
    return list(history[["text", "arm", "reward"]].dropna().itertuples(index=False))


@pytest.mark.parametrize("earlier", [None, "expired", 0, 1, 0.3])
@pytest.mark.parametrize("right", ["billing", "login"])
def test_a_correction_overrules_whatever_came_before(make_agent, earlier, right):
    agent = make_agent(**KERNEL)
    agent.act("my password", id="t", allowed=["billing"])
    if earlier is not None:
        agent.expire("t") if earlier == "expired" else agent.observe("t", earlier)
    agent.correct("t", "delivery")
    for _ in range(2):
        agent.correct("t", right)
        agent.observe("t", 0.7)  # a click that comes late
    taught = {"billing": 0} | {right: 1}
    assert_believes(agent, [("my password", arm, reward) for arm, reward in taught.items()])
    assert agent.history()[["reward", "right_arm"]].values.tolist() == [[taught["billing"], right]]
    assert agent.pending == []


@pytest.mark.parametrize("arms", [ARMS, ARMS[:2]])
def test_under_one_right_arm_a_correction_teaches_each_arm_once(make_agent, arms):
    agent = make_agent(arms, one_right_arm=True)
    agent.observe(agent.act("late parcel", allowed=["billing"]).id, 0)
    agent.correct(1, "delivery")
    assert agent.head.counts.tolist() == [1] * len(arms)
    assert (agent.predict("late parcel")["mean"] > 0).tolist() == [a == "delivery" for a in arms]


@pytest.mark.parametrize("kind", [{}, KERNEL])
def test_forgetting_equals_never_having_seen(make_agent, kind):
    agent = make_agent(**kind)
    agent.learn(["a customer's old ticket"], ["login"], [1])
    play(agent, TEXTS, LABELS)
    agent.correct(7, next(arm for arm in ARMS if arm != agent.history().arm[6]))
    kept = agent.history().query("id not in [1, 7, 80]")
    agent.forget({1, 7, 80, agent.act("waiting").id}, texts="a customer's old ticket")
    assert_frame_equal(agent.history(), kept.reset_index(drop=True))
    assert_believes(agent, rows(kept))


def test_a_forgotten_id_is_not_handed_out_again(make_agent):
    agent = make_agent()
    agent.act(["a", "b"], id=[1, 3])
    agent.forget([1, 3])
    assert [decision.id for decision in agent.act(["c", "d"])] == [4, 5]


def test_forgetting_keeps_the_gap_between_phases_and_clears_the_encoders_memory(training):
    agent = NeuralLinear(ARMS, training)
    play(agent, TEXTS[:25], LABELS[:25])
    agent.forget(range(1, 11))
    play(agent, TEXTS[25:40], LABELS[25:40])
    assert [phase.after for phase in agent.phases] == [20, 30]
    assert TEXTS[0] not in agent.encoder.tokens._kept and TEXTS[12] in agent.encoder.tokens._kept


def test_a_renamed_arm_keeps_beliefs_history_pending_decisions_and_its_future(training):
    described = {"billing": "invoice", "delivery": "parcel", "login": "password"}
    renamed = {"money": "invoice", "delivery": "parcel", "login": "password"}
    config = training.replace(prior_scale=1)
    agent, twin = NeuralLinear(described, config), NeuralLinear(renamed, config)
    labels = [label.replace("billing", "money") for label in LABELS]
    for each, truth, arm in [(agent, LABELS, "billing"), (twin, labels, "money")]:
        play(each, TEXTS[:25], truth[:25])
        each.act(["refund", "price"], id=["waiting", "moved"], allowed=[arm])
        each.correct("moved", arm)
    agent.rename_arm("billing", "money")
    for each in (agent, twin):
        each.observe("waiting", 1)
    assert play(agent, TEXTS[:20], labels[:20]) == play(twin, TEXTS[:20], labels[:20])
    assert_same(agent, twin)


def test_merged_arms_pool_their_rewards():
    agent = NeuralLinear(ARMS, Config(), encoder=Words())
    play(agent, TEXTS, LABELS)
    log = rows(agent.history().replace({"arm": {"login": "billing"}}))
    agent.act("locked", id="moved", allowed=["billing"])
    agent.correct("moved", "login")
    agent.rename_arm("login", "billing")
    assert_believes(agent, [*log, ("locked", "billing", 1)], ARMS[:2])
    assert agent.history().allowed[0] == ARMS[:2]


def test_a_decision_tells_its_mean_and_ranking_and_can_be_sent_again(make_agent):
    agent = make_agent()
    play(agent, TEXTS, LABELS)
    request = {"text": "late parcel", "id": "t", "allowed": ARMS[1:]}
    means = agent.predict("late parcel").set_index("arm")["mean"][ARMS[1:]]
    decision = agent.act(**request)
    assert decision.mean == means[decision.arm]
    assert list(decision.ranking) == list(means.index[np.argsort(-means)]) == ARMS[1:]
    agent.observe("t", 1)
    assert agent.act(**request) == decision and len(agent.history()) == 81
