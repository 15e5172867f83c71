import numpy as np
import pytest
from helpers import play, tickets
from numpy.testing import assert_allclose
from scipy import integrate, stats

from nlbandit.support.quadrature import winning_chances


def test_two_normal_arms_have_the_textbook_chance():
    chances = winning_chances(np.array([0.3, 0.5]), np.array([0.1, 0.2]), np.full(2, 1e9))
    expected = stats.norm.cdf(0.2 / np.hypot(0.1, 0.2))
    assert_allclose(chances, [1 - expected, expected], atol=5e-4)


@pytest.mark.parametrize("seed", range(6))
def test_chances_equal_adaptive_integration_when_scales_differ_a_hundredfold(seed):
    rng = np.random.default_rng(seed)
    centre, scale, dof = rng.random(4), 10 ** rng.uniform(-2, 0, 4), rng.uniform(3, 50, 4)

    def chance(arm):
        def density(t):
            below = stats.t.cdf((centre[arm] + scale[arm] * t - centre) / scale, dof)
            return stats.t.pdf(t, dof[arm]) * np.delete(below, arm).prod()

        bends = ((centre - centre[arm]) / scale[arm]).clip(-59, 59)
        return integrate.quad(density, -60, 60, points=bends, epsabs=1e-5)[0]

    found = winning_chances(centre, scale, dof)
    assert_allclose(found, [chance(arm) for arm in range(4)], atol=2e-3)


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
