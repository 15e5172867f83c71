"""The live agent runs the method of a plain bandit."""

import numpy as np
import pytest
from helpers import ARMS, Words, assert_same, choices, play, tickets
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from nlbandit import Bandit, BanditError, Config, NeuralLinear
from nlbandit.config.paramfiles import STRATEGIES
from nlbandit.head import BayesianHead
from nlbandit.parts.head_adapter import HeadAdapter
from nlbandit.trainer import Trainer

TEXTS, LABELS = tickets(130)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_it_makes_the_choices_of_the_live_agent(strategy, small_bert):
    small = {"encoder": small_bert, "tokenizer": None, "max_length": 24, "batch_size": 8}
    config = Config.load(strategy, learning_rate=0.01, **small)
    bandit, agent = Bandit(ARMS, config, seed=3), NeuralLinear(ARMS, config, seed=3)
    assert choices(bandit, TEXTS, LABELS) == [
        decision.arm for decision in play(agent, TEXTS, LABELS)
    ]
    assert [phase.after for phase in bandit.phases] == [100] * (strategy != "no_initial")
    assert [phase.losses for phase in bandit.phases] == [phase.losses for phase in agent.phases]
    z = bandit.embed(TEXTS)
    assert_array_equal(bandit.head.mean(z), agent.head.mean(z))


@pytest.mark.parametrize(
    "config", ["adaptive", "router", Config(one_right_arm=True, policy="squarecb", half_life=30)]
)
def test_so_it_does_with_what_we_have_added(config):
    decisions = play(NeuralLinear(ARMS, config, encoder=Words()), TEXTS, LABELS)
    assert choices(Bandit(ARMS, config, encoder=Words()), TEXTS, LABELS) == [
        d.arm for d in decisions
    ]


def test_reading_the_head_does_no_work_after_a_load_or_a_failed_call(tmp_path, monkeypatch):
    agent = NeuralLinear(ARMS, Config(), encoder=Words())
    play(agent, TEXTS[:9], LABELS[:9])
    agent.save(tmp_path)
    agent = NeuralLinear.load(tmp_path, encoder=Words())
    waiting = agent.act("late parcel")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(HeadAdapter, "tune", lambda _: 1 / 0)
        agent.observe(waiting.id, 1)
    loaded = NeuralLinear.load(tmp_path, encoder=Words())
    monkeypatch.delattr(BayesianHead, "reset")
    assert agent.head.counts.sum() == loaded.head.counts.sum() == 9


def test_divergence_is_an_error_that_keeps_the_weights_and_every_reward(training, frozen):
    agent, twin = NeuralLinear(ARMS, training.replace(learning_rate=10)), NeuralLinear(ARMS, frozen)
    texts, labels = tickets(30)
    with pytest.raises(BanditError, match=r"diverged.*learning_rate"):
        play(agent, texts, labels)
    play(agent, texts[20:], labels[20:])
    play(twin, texts, labels)
    assert_same(agent, twin)


def test_an_agent_keeps_the_reward_whose_phase_ran_out_of_memory(training, monkeypatch, tmp_path):
    def no_memory(*_):
        raise MemoryError

    agent = NeuralLinear.open(tmp_path, ARMS, training)
    monkeypatch.setattr(Trainer, "evaluate", no_memory)
    with pytest.raises(MemoryError):
        play(agent, *tickets(20))
    assert agent.history().reward.count() == 20
    assert_same(NeuralLinear.load(tmp_path), agent)


@pytest.mark.parametrize("allowed", [None, ["billing", "login"]])
@pytest.mark.parametrize("policy", ["thompson", "greedy"])
def test_arms_are_drawn_as_often_as_their_probability_says(make_agent, policy, allowed):
    agent, text, n = make_agent(policy=policy), "please help with my parcel refund", 2500
    if policy == "thompson":  # greedy is left untaught, so that all its arms tie
        play(agent, *tickets(30))
    stated = agent.predict(text, allowed).set_index("arm").probability
    decisions = agent.act([text] * n, allowed=allowed)
    assert all(d.probability == pytest.approx(stated[d.arm]) for d in decisions[:20])
    for arm, chance in stated.items():
        drawn = sum(d.arm == arm for d in decisions)
        assert stats.binomtest(drawn, n, chance).pvalue > 1e-3
    assert stated.max() < 0.9


def test_exploration_scale_multiplies_the_sd(make_agent):
    texts, labels = tickets(300)
    for scale in (0, 0.5, 30):
        agent = make_agent(policy="ucb", exploration_scale=scale)
        agent.learn(texts[:40], ["billing"] * 40, [label == "billing" for label in labels[:40]])
        table = agent.predict(texts)
        bounds = (table["mean"] + scale * table.sd).to_numpy().reshape(-1, 3)
        chosen = [agent.arms.index(decision.arm) for decision in agent.act(texts)]
        assert_allclose(bounds[range(300), chosen], bounds.max(axis=1))

    agent = make_agent(["a", "b"], exploration_scale=0.3, noise_a0=1e8, noise_b0=1e8)
    agent.learn(["x"], ["a"], [1])
    table = agent.predict("x")
    expected = stats.norm.cdf(table["mean"][0] / (0.3 * np.hypot(*table.sd)))
    assert table.probability[0] == pytest.approx(expected, abs=1e-3)


def test_every_decision_uses_the_same_number_of_draws(make_agent):
    ucb, thompson = make_agent(policy="ucb"), make_agent()
    ucb.act(["a", "b"], allowed=["login"])
    thompson.act("a"), thompson.act("b")
    assert ucb.bandit.rng.bit_generator.state == thompson.bandit.rng.bit_generator.state
