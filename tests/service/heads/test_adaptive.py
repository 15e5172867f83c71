import numpy as np
import pytest
from helpers import ARMS, Words, assert_same, play, tickets
from numpy.testing import assert_allclose

from nlbandit import BanditError, Config, NeuralLinear
from nlbandit_service.heads.adaptive import DOUBT, AdaptiveHead
from nlbandit_service.heads.adaptive_arm import BATCH, JITTER
from nlbandit_service.heads.observations import WINDOW

CONFIG = Config.load("adaptive")


def samples(n, width=12, n_arms=3, noise=0.1, seed=0):
    """Texts around six centres. An arm earns 1 on two of them."""
    rng, centres = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(6, width))
    kinds, arms = rng.integers(6, size=n), rng.integers(n_arms, size=n)
    z = centres[kinds] + 0.3 * rng.normal(size=(n, width))
    rewards = (kinds % 3 == arms) + noise * rng.normal(size=n)
    return z / np.linalg.norm(z, axis=1, keepdims=True), arms, rewards


def fitted(z, arms, rewards, tune=True, names=None, **values):
    head = AdaptiveHead(CONFIG.replace(**values))
    head.reset(np.zeros((3, z.shape[1])) if names is None else names)
    head.update(z, arms, rewards)
    return head, head.tune(head.tuning_point(len(z))) if tune else None


def agent(preset="adaptive", arms=ARMS, **values):
    return NeuralLinear(arms, Config.load(preset, **values), seed=0, encoder=Words())


@pytest.mark.parametrize("half_life", [None, 100])
def test_under_its_cap_it_is_an_exact_gaussian_process(half_life):
    (z, arms, rewards), new = samples(250), samples(5, seed=1)[0]
    names = samples(3, seed=2)[0]
    head, _ = fitted(z, arms, rewards, names=names, half_life=half_life)
    own = np.flatnonzero(arms == 1)
    assert len(own) > BATCH  # so that some rewards were factored at once, and some row by row
    x, times = np.vstack([z[own], new]), np.r_[own, [250] * 5]
    unit = (x - head.centre) / np.linalg.norm(x - head.centre, axis=1, keepdims=True)
    cosines = unit @ unit.T
    local = 1 - head.linear - head.constant
    kernel = head.constant + head.linear * cosines + local * cosines**head.degree
    kernel *= 0.5 ** ((times[:, None] - times) / (half_life or np.inf)) ** 2
    prior = head.level + head.scale * x @ names[1] / (1 + len(own) / CONFIG.prior_fade)
    gain = kernel[-5:, :-5] @ np.linalg.inv(
        kernel[:-5, :-5] + (head.eps + JITTER) * np.eye(len(own))
    )
    assert_allclose(
        head.mean(new)[:, 1], prior[-5:] + gain @ (rewards[own] - prior[:-5]), atol=1e-4
    )
    sd = head.signal * np.sqrt(1 - np.diag(gain @ kernel[:-5, -5:]))
    sd += DOUBT * head.signal * np.sqrt(head.eps / (len(own) + 1))
    assert_allclose(head.spread(new)[0][:, 1], head.exploration * sd, rtol=1e-3)


@pytest.mark.parametrize("values", [{}, {"max_support": 30, "half_life": 200}])
def test_a_refit_repeats_the_live_fit_to_the_last_bit(values):
    (z, arms, rewards), names = samples(400, width=140), samples(3, width=140, seed=2)[0]
    live, _ = fitted(z[:0], arms[:0], rewards[:0], tune=False, names=names, **values)
    for n in range(1, len(z) + 1):
        live.mean(z[n - 1 : n])
        live.update(z[n - 1 : n], arms[n - 1 : n], rewards[n - 1 : n])
        if live.tuning_point(n) == n:
            settings = live.tune(n)
    refit, again = fitted(z, arms, rewards, names=names, **values)
    assert again == settings and refit.axes is not None
    assert np.array_equal(refit.mean(z[:9]), live.mean(z[:9]))
    assert np.array_equal(refit.spread(z[:9])[0], live.spread(z[:9])[0])


def test_it_finds_the_noise_and_explores_more_under_it():
    quiet, noisy = (fitted(*samples(720, noise=noise))[1] for noise in (0.2, 1.0))
    assert 0.1 < quiet["noise"] < 0.25 and 0.85 < noisy["noise"] < 1.15
    assert noisy["exploration"] > 2 * quiet["exploration"]


def test_an_arm_that_was_unlucky_at_first_is_tried_again():
    rng = np.random.default_rng(0)
    z, arms = samples(770)[0], np.r_[[0] * 10, np.tile([1, 2], 355)]
    rewards = np.r_[[0] * 7, [1] * 3, rng.random(710) < 0.55]
    head, _ = fitted(z[:720], arms, rewards)
    assert ((head.mean(z[720:]) + head.spread(z[720:])[0]).argmax(axis=1) == 0).mean() > 0.9


def test_it_finds_how_much_the_names_say():
    (z, arms, _), names = samples(720, noise=0), samples(3, seed=2)[0]
    noise = 0.1 * np.random.default_rng(0).normal(size=len(z))
    for scale in (0, 2):
        rewards = scale * (z * names[arms]).sum(axis=1) + noise
        found = fitted(z, arms, rewards, names=names)[1]["prior_scale"]
        assert scale - 0.1 < found < 1.5 * scale + 0.1  # it is raised by up to half


def test_corrections_do_not_hide_what_the_names_say():
    (z, arms, rewards), names = samples(314), samples(3, seed=2)[0]
    head, plain = fitted(z, arms, rewards, names=names)
    twice, other = np.repeat(z, 2, axis=0), (arms + 1) % 3
    head.reset(names)
    head.update(twice, np.c_[arms, other].ravel(), np.c_[rewards, np.ones(314)].ravel())
    assert head.tune(628) == plain


@pytest.mark.parametrize(("factor", "shift"), [(100, -300), (1e-9, 0), (1e200, 1e201)])
def test_beliefs_follow_the_unit_of_the_rewards(factor, shift):
    z, arms, rewards = samples(300)
    plain, other = (fitted(z, arms, r, names=z[:3])[0] for r in (rewards, factor * rewards + shift))
    assert_allclose((other.mean(z[:20]) - shift) / factor, plain.mean(z[:20]), atol=1e-4)
    assert_allclose(other.spread(z[:20])[0] / factor, plain.spread(z[:20])[0], rtol=1e-4)


def test_the_rows_of_an_arm_level_off_and_pooled_rewards_still_count():
    z, arms, rewards = samples(3 * WINDOW, noise=1.0)
    head, _ = fitted(z, arms, rewards, max_support=12)
    assert all(len(arm.z) <= 12 for arm in head.arms)
    new, arm, truth = samples(200, noise=0, seed=1)
    latest, _ = fitted(z[-228:], arms[-228:], rewards[-228:])  # as many as it has room for
    errors = [np.std(each.mean(new)[range(200), arm] - truth) for each in (head, latest)]
    assert errors[0] < 0.75 * errors[1]


def test_tunings_thin_out_and_never_stop():
    head = AdaptiveHead(CONFIG)
    points = sorted({head.tuning_point(n) for n in range(20_000)})
    assert points[:6] == [0, 1, 2, 4, 7, 11] and len(points) < 30
    assert max(np.diff(points)) == WINDOW
    assert all(head.tuning_point(point) == point for point in points)


@pytest.mark.parametrize("z", [np.ones((300, 4)), np.zeros((300, 4))])
def test_one_text_one_reward_and_idle_arms(z):
    head, _ = fitted(z, np.zeros(300, int), np.full(300, 0.1), max_support=5)
    assert_allclose(head.mean(z[:1]), 0.1, atol=1e-6)
    assert np.isfinite(head.spread(z[:1])[0]).all()


def test_the_agent_learns_arms_whose_names_say_nothing():
    texts, labels = tickets(300)
    labels = [f"team {ARMS.index(label)}" for label in labels]
    decisions = play(agent(arms=sorted(set(labels))), texts, labels)
    assert np.mean([d.arm == label for d, label in zip(decisions, labels, strict=True)][200:]) > 0.8


def test_forgetting_follows_a_move():
    texts, labels = tickets(600)
    labels[400:] = [ARMS[ARMS.index(label) - 1] for label in labels[400:]]
    right = [
        np.equal([d.arm for d in play(learner, texts, labels)], labels)[500:].mean()
        for learner in (agent(), agent("adaptive_drift", half_life=60))
    ]
    assert right[1] > max(0.6, right[0] + 0.15)


@pytest.mark.parametrize("preset", ["adaptive", "adaptive_drift"])
def test_a_saved_agent_continues_exactly_even_with_tuning_held_back(preset, tmp_path):
    (texts, labels), first = tickets(260), agent(preset, policy="thompson", max_support=20)
    play(first, texts[:100], labels[:100])
    tunings = first.tunings
    for text, label in zip(texts[100:220], labels[100:220], strict=True):
        decision = first.act(text)
        first.observe(decision.id, float(decision.arm == label), train=False)
    assert first.tunings == tunings and tunings[-1]["after"] == 92
    first.save(tmp_path / "agent")
    second = NeuralLinear.load(tmp_path / "agent", encoder=Words())
    for each in (first, second):
        play(each, texts[220:], labels[220:])
    assert first.tunings[-1]["after"] == 221
    assert_same(first, second)


def test_hope_lifts_the_level_to_the_middle_of_the_rewards_where_noise_is_low():
    z, arms, rewards = samples(720, noise=0)
    levels = []
    for hope in (0, 0.5, 1):
        head = AdaptiveHead(CONFIG, hope)
        head.reset(np.zeros((3, 12)))
        head.update(z, arms, rewards)
        levels.append(head.tune(720)["prior_reward"])
    assert levels[0] < 0.4 and levels[2] == pytest.approx(0.5, abs=0.01)
    assert levels[1] == pytest.approx((levels[0] + levels[2]) / 2)


@pytest.mark.parametrize("reward", [1e200, -1e200, 0.1])
def test_equal_rewards_of_any_size(reward):
    learner = agent()
    for text in tickets(30)[0]:
        learner.observe(learner.act(text).id, reward)
    assert learner.tunings[-1]["prior_reward"] == pytest.approx(reward, abs=0.3)


def test_tuning_after_known_labels_does_not_depend_on_the_order_of_the_arms():
    tunings = []
    for arms in (ARMS, ARMS[::-1]):
        learner = agent(arms=arms)
        learner.learn_labels(*tickets(50))
        tunings.append(learner.tunings[-1])
    assert tunings[0] == pytest.approx(tunings[1], rel=1e-4)


def test_one_right_arm_teaches_only_where_a_miss_teaches_as_much_as_a_hit():
    with pytest.warns(UserWarning, match="one_right_arm has no effect"):
        three = agent(one_right_arm=True)
    assert play(three, *tickets(50)) == play(agent(), *tickets(50))
    two = agent(arms=ARMS[:2], one_right_arm=True)
    play(two, *tickets(50))
    assert two.head.counts.tolist() == [50, 50]


def test_hope_is_checked():
    with pytest.raises(BanditError, match="hope is a share"):
        agent(head_options={"hope": 5})
