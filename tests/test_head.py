import pickle
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from nlbandit import Config
from nlbandit.head import plain_posterior
from nlbandit.parts.building import build

KERNEL = {"kernel_degree": 3, "normalize": True}


def samples(n, width=5, n_arms=3, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, width))
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    return z, rng.integers(n_arms, size=n), rng.random(n)


def fitted(z, arms, rewards, priors=None, one_by_one=False, **values):
    head = build("head", Config(**values))
    head.reset(np.zeros((3, z.shape[1])) if priors is None else priors)
    for rows in np.arange(len(z))[:, None] if one_by_one else [slice(None)]:
        head.update(z[rows], arms[rows], rewards[rows])
    return head


def test_posterior_worked_by_hand():
    # Precision 1 + 1 + 4 = 6, mean (1 + 0) / 6, a = 6 + 1, b = 6 + (1 − 1/6) / 2.
    head = fitted(np.array([[1.0], [2.0]]), np.array([0, 0]), np.array([1.0, 0.0]))
    sd, dof = head.spread(np.array([[3.0]]))
    assert_allclose(head.mean(np.array([[3.0]])), [[0.5, 0, 0]])
    assert_allclose(sd[0, :2] ** 2, [(6 + 5 / 12) / 6 * 9 / 6, 6 / 5 * 9])
    assert dof.tolist() == [14, 12, 12]


@pytest.mark.parametrize("fade", [None, 20])
def test_closed_form_with_a_prior_mean(fade):
    (z, arms, rewards), priors = samples(60), samples(3, seed=1)[0]
    head = fitted(
        z,
        arms,
        rewards,
        priors,
        eps=0.3,
        prior_reward=0.4,
        noise_a0=2,
        noise_b0=0.5,
        prior_fade=fade,
    )
    for arm in range(3):
        trust = fade / (fade + sum(arms == arm)) if fade else 1
        x, y, prior = z[arms == arm], rewards[arms == arm] - 0.4 * trust, trust * priors[arm]
        precision = 0.3 * np.eye(5) + x.T @ x
        mean = np.linalg.solve(precision, 0.3 * prior + x.T @ y)
        b = 0.5 + (y @ y + 0.3 * prior @ prior - mean @ precision @ mean) / 2
        variance = b / (1 + len(y) / 2) * np.diag(z @ np.linalg.inv(precision) @ z.T)
        assert_allclose(head.mean(z)[:, arm], 0.4 * trust + z @ mean)
        assert_allclose(head.spread(z)[0][:, arm] ** 2, variance)


@given(st.integers(0, 10**6), st.integers(0, 40), st.floats(1e-3, 1e3))
def test_the_square_root_form_gives_the_plain_equations(seed, n, eps):
    z, arms, rewards = samples(n, seed=seed)
    head = fitted(z, arms, rewards, eps=eps, noise_a0=3, noise_b0=0.5)
    for arm, block in enumerate(head.blocks):
        plain = plain_posterior(z[arms == arm], rewards[arms == arm], head.config)
        found = block.precision, block.weights, block.a, block.sqrt_b**2
        for value, expected in zip(found, plain, strict=True):
            assert_allclose(value, expected, atol=1e-8)


def test_an_unset_prior_reward_is_the_chance_of_guessing_right():
    assert_allclose(fitted(*samples(0), prior_reward=None).mean(np.ones((1, 5))), 1 / 3)


def test_blocks_equal_the_literal_contextualized_form():
    z, arms, rewards = samples(80)
    literal = np.array([np.kron(np.eye(3)[arm], row) for row, arm in zip(z, arms, strict=True)])
    precision = 2 * np.eye(15) + literal.T @ literal
    blocks = fitted(z, arms, rewards, eps=2).blocks
    assert_allclose(block_diag(*(block.precision for block in blocks)), precision, atol=1e-12)
    mean = np.concatenate([block.weights for block in blocks])
    assert_allclose(mean, np.linalg.solve(precision, literal.T @ rewards))


def test_kernel_head_is_an_exact_gaussian_process_under_its_cap():
    (z, arms, rewards), new = samples(90, width=8), samples(10, width=8, seed=1)[0]
    head = fitted(z, arms, rewards, eps=0.2, **KERNEL)
    x, y = z[arms == 1], rewards[arms == 1]
    inverse, cross = np.linalg.inv((x @ x.T) ** 3 + 0.2 * np.eye(len(x))), (new @ x.T) ** 3
    noise = (6 + 0.2 * y @ inverse @ y / 2) / (5 + len(y) / 2)
    assert_allclose(head.mean(new)[:, 1], cross @ inverse @ y)
    variance = noise * (1 - np.diag(cross @ inverse @ cross.T)) / 0.2
    assert_allclose(head.spread(new)[0][:, 1] ** 2, variance)


def test_kernel_head_stops_growing_but_keeps_learning():
    z, arms, _ = samples(600, width=8)
    head = fitted(z[:100], arms[:100], np.zeros(100), max_support=20, **KERNEL)
    size = len(pickle.dumps(head.blocks))
    head.update(z[100:], arms[100:], np.maximum(z[100:, 0], 0))
    assert len(pickle.dumps(head.blocks)) == size
    assert np.corrcoef(head.mean(z)[:, 0], z[:, 0])[0, 1] > 0.6


@given(
    st.integers(0, 10**6), st.integers(1, 40), st.floats(1e-3, 1e3), st.sampled_from([{}, KERNEL])
)
def test_single_updates_in_any_order_equal_a_rebuild(seed, n, eps, kind):
    z, arms, rewards = samples(n, width=8, seed=seed)
    order, new = np.random.default_rng(seed).permutation(n), samples(5, width=8, seed=seed + 1)[0]
    stepped = fitted(z[order], arms[order], rewards[order], one_by_one=True, eps=eps, **kind)
    rebuilt = fitted(z, arms, rewards, eps=eps, **kind)
    assert_allclose(stepped.mean(new), rebuilt.mean(new), atol=1e-8)
    assert_allclose(stepped.spread(new)[0], rebuilt.spread(new)[0], rtol=1e-8)


@pytest.mark.parametrize(("n", "kind"), [(5000, {}), (5000, KERNEL | {"max_support": 2})])
def test_near_identical_updates_with_tiny_eps_constant_rewards_and_an_idle_arm(n, kind):
    rng = np.random.default_rng(0)
    z = np.full(4, 0.5) + 1e-7 * rng.normal(size=(n, 4))
    arms, rewards = np.zeros(n, int), np.ones(n)
    stepped = fitted(z, arms, rewards, one_by_one=True, eps=1e-10, **kind)
    rebuilt = fitted(z[::-1], arms, rewards, eps=1e-10, **kind)
    assert_allclose(stepped.mean(z[:9]), np.tile([1, 0, 0], (9, 1)), atol=1e-5)
    assert_allclose(stepped.mean(z[:9]), rebuilt.mean(z[:9]), atol=1e-5)
    sd = stepped.spread(z[:9])[0]
    assert np.isfinite(sd).all() and (sd > 0).all()
    if not kind:  # the kernel's support is its first text, so reversing changes its basis
        assert_allclose(sd, rebuilt.spread(z[:9])[0], rtol=1e-5)


@pytest.mark.parametrize("kind", [{}, KERNEL])
def test_half_life_weights_each_reward_by_its_age(kind):
    (z, arms, rewards), new = samples(40, width=8), samples(6, width=8, seed=1)[0]
    head, degree = fitted(z, arms, rewards, half_life=8, eps=0.3, **kind), 3 if kind else 1
    x, y, weights = z[arms == 1], rewards[arms == 1], 0.5 ** (np.arange(40)[::-1] / 8)[arms == 1]
    dual = np.linalg.solve((x @ x.T) ** degree + np.diag(0.3 / weights), y)
    assert_allclose(head.mean(new)[:, 1], (new @ x.T) ** degree @ dual)
    assert_allclose(head.counts[1], weights.sum())


@pytest.mark.parametrize("max_support", [1, 12])
def test_a_full_kernel_head_takes_in_new_texts_only_under_half_life(max_support):
    old, new = np.eye(40)[:39], np.eye(40)[39:]
    z, arms, rewards = np.vstack([old, new, new]), np.zeros(41, int), np.r_[np.zeros(39), 1, 1]
    values = KERNEL | {"max_support": max_support, "eps": 0.01}
    assert fitted(z, arms, rewards, **values).mean(new)[0, 0] == 0
    head = fitted(z, arms, rewards, half_life=1e6, **values)
    assert head.mean(new)[0, 0] > 0.98
    assert len(head.blocks[0].support) <= max_support


@pytest.mark.parametrize("kind", [{}, KERNEL | {"max_support": 8}])
def test_forgetting_does_not_depend_on_batches(kind):
    z, arms, rewards = samples(150)
    heads = [fitted(z, arms, rewards, None, step, half_life=30, **kind) for step in (True, False)]
    assert np.array_equal(heads[0].mean(z), heads[1].mean(z))
    assert np.array_equal(heads[0].spread(z)[0], heads[1].spread(z)[0])


def test_the_idle_arms_of_a_copied_head_stay_apart():
    head, z = deepcopy(fitted(*samples(0))), np.ones((1, 5))
    head.update(z, np.array([0]), np.ones(1))
    assert_allclose(head.mean(z), [[5 / 6, 0, 0]])
