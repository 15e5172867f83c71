"""A working agent gets other settings, other arms, and rewards for several arms."""

import pytest
from helpers import ARMS, Words, assert_same, play, tickets
from pandas.testing import assert_frame_equal

from nlbandit import Bandit, BanditError, Config, NeuralLinear
from nlbandit.head import BayesianHead

TEXTS, LABELS = tickets(40)


def test_a_new_config_is_stored_and_the_history_is_learned_again(tmp_path):
    with NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words()) as agent:
        play(agent, TEXTS, LABELS)
        agent.config = Config.load("auto", policy="epsilon_greedy")
    twin = NeuralLinear(ARMS, agent.config, encoder=Words())
    history = agent.history()
    twin.learn(history.text, history.arm, history.reward)
    reopened = NeuralLinear.open(tmp_path, ARMS, "auto", encoder=Words())  # as it is stored
    assert reopened.config.policy == "epsilon_greedy"
    for each in (agent, reopened):
        assert_frame_equal(each.predict(TEXTS), twin.predict(TEXTS))


def test_a_config_with_another_encoder_embeds_the_texts_again(frozen, tmp_path):
    agent = NeuralLinear.open(tmp_path, ARMS, frozen)
    play(agent, TEXTS[:10], LABELS[:10])
    agent.config = frozen.replace(pooling="mean", descriptions="login: password")
    twin = NeuralLinear(ARMS, agent.config)
    history = agent.history()
    twin.learn(history.text, history.arm, history.reward)
    assert_frame_equal(agent.predict(TEXTS), twin.predict(TEXTS), atol=1e-5)
    assert agent.bandit.descriptions["login"] == "password"
    assert_same(NeuralLinear.load(tmp_path), agent)


def test_a_config_that_cannot_work_changes_nothing(make_agent):
    agent = make_agent()
    with pytest.raises(BanditError, match="encoder lacks"):
        agent.config = Config(train_at=[5], max_steps=1, eps=2)
    assert agent.config == agent.head.config == Config()


def test_assigning_arms_adds_removes_and_describes_with_one_refit(make_agent, monkeypatch):
    agent = make_agent({"billing": "invoice", "delivery": "parcel", "login": "password"})
    play(agent, TEXTS, LABELS)
    resets, reset = [], BayesianHead.reset
    monkeypatch.setattr(BayesianHead, "reset", lambda *args: resets.append(reset(*args)))
    agent.arms = {"billing": None, "login": "keys", "sales": "buy", "press": None}
    expected = {"billing": "invoice", "login": "keys", "sales": "buy", "press": "press"}
    assert (agent.bandit.descriptions, len(resets)) == (expected, 1)
    agent.arms = ARMS
    assert agent.head.counts.sum() == 40


def test_a_withdrawn_reward_is_as_if_none_had_come(make_agent):
    agent, twin = make_agent(), make_agent()
    for each in (agent, twin):
        each.act(TEXTS[:3])
        each.observe([1, 3], [0, 1])
    agent.correct(2, "login")
    with pytest.raises(BanditError, match="finite number"):
        agent.observe(2, None)
    agent.observe(2, None, revise=True)
    assert_same(agent, twin)


def test_each_arm_that_was_shown_may_get_a_reward(make_agent):
    agent = make_agent()
    agent.act("late parcel", id="t", allowed=["billing"])
    for _ in range(2):
        agent.observe("t", {"billing": 0, "delivery": 1})
    assert agent.history().reward.tolist() == [0]
    assert agent.head.counts.tolist() == [1, 1, 0]
    with pytest.raises(BanditError, match="Conflicting"):
        agent.observe("t", {"billing": 0, "delivery": 0})
    with pytest.raises(BanditError, match="Did you mean 'login'"):
        agent.observe("t", {"logn": 0}, revise=True)


@pytest.mark.parametrize("twin", ["Billing", " billing", "bil ling"])
def test_two_spellings_of_one_arm_are_refused(make_agent, twin):
    agent = make_agent()
    calls = [
        lambda: Bandit([*ARMS, twin], encoder=Words()),
        lambda: agent.add_arm(twin),
        lambda: agent.rename_arm("login", twin),
    ]
    for call in calls:
        with pytest.raises(BanditError, match=f"'billing' and '{twin}' differ only"):
            call()
    agent.rename_arm("billing", twin)
    assert agent.arms[0] == twin


def test_a_stored_agent_with_two_spellings_opens_and_can_merge_them(tmp_path, monkeypatch):
    arms = ["billing", "Billing"]
    with monkeypatch.context() as patch:  # as earlier releases allowed
        patch.setattr("nlbandit.support.inputs.refuse_look_alike_arms", lambda _: None)
        NeuralLinear(arms, Config(), encoder=Words()).save(tmp_path)
    agent = NeuralLinear.open(tmp_path, arms, encoder=Words())
    agent.add_arm("login")
    agent.rename_arm("Billing", "billing")
    assert agent.arms == ["billing", "login"]


@pytest.mark.parametrize("space", [" ", ""])
def test_an_arm_does_not_take_the_description_of_a_longer_name(space):
    config = Config(descriptions=f"llama3:70b:{space}large\nllama3:{space}small")
    assert [config.describe(arm) for arm in ("llama3", "llama3:70b")] == ["small", "large"]


def test_renaming_keeps_what_a_correction_implied_for_the_other_arms(make_agent):
    agent = make_agent(one_right_arm=True)
    agent.correct(agent.act("my invoice", allowed=["billing"]).id, "billing")
    agent.rename_arm("billing", "money")
    assert agent.bandit.samples[0].rewards == {"money": 1, "delivery": 0, "login": 0}
