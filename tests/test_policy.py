import numpy as np
import pytest
from helpers import ARMS, Words, choices, tickets
from numpy.testing import assert_allclose
from scipy import integrate, stats

from nlbandit import Bandit, Config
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


@pytest.mark.parametrize("policy", ["thompson", "epsilon_greedy"])
def test_a_bandit_draws_arms_as_often_as_their_chances_say(policy):
    bandit = Bandit(ARMS, Config(policy=policy), encoder=Words())
    choices(bandit, *tickets(30))
    drawn = [bandit.choose("please help with my parcel refund") for _ in range(2500)]
    stated = bandit.parts.policy.chances(bandit.choice.belief, n_samples=30)
    for arm, chance in zip(ARMS, stated, strict=True):
        assert stats.binomtest(drawn.count(arm), len(drawn), chance).pvalue > 1e-3
    assert 0 < stated.min() < stated.max() < 1
