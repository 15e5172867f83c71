"""`auto` follows a change of task, and an edit of its log leaves it as a rebuild would."""

from copy import deepcopy
from unittest.mock import patch

import numpy as np
import pytest
from helpers import TEAMS, Topics, run, to_team

from nlbandit import Bandit, Config, NeuralLinear
from nlbandit_service.heads import change, observations
from nlbandit_service.heads.blend import BlendHead
from nlbandit_service.heads.changepoint import NOBODY, likeliest_change

AUTO = Config.load("auto")
HOLDS_ON = AUTO.replace(head_options={})
PROBES = [f"{topic} probe" for topic in range(12)]


def moved(step, topic, arm):
    """From step 600 on, topic 0 belongs to the next team."""
    return to_team(step, topic + (topic == 0 and step >= 600), arm)


def troubled(step, topic, arm):
    return 0.0 if 300 <= step < 380 else moved(step, topic, arm)


def serve(agent, reward, steps):
    for step in steps:
        topic = np.random.default_rng([0, step]).integers(12)
        decision = agent.act(f"{topic} {step}", id=step, precision=0.9)
        agent.observe(step, reward(step, topic, decision.arm))
    return agent


def aside(bandit):
    """The rewards that no longer count for the arm that earned them."""
    return [seen.time for seen in bandit.head.log if not seen.is_kept or seen.owner != seen.arm]


def texts_by_arm(agent):
    return [[each.text for each in own] for own in agent.bandit.parts.head.by_arm.values()]


def assert_as_rebuilt(agent):
    rebuilt = deepcopy(agent)
    rebuilt.head = BlendHead(agent.config, follow_change=True)
    assert aside(agent.bandit) == aside(rebuilt.bandit)
    assert texts_by_arm(agent) == texts_by_arm(rebuilt)
    assert agent.predict(PROBES).equals(rebuilt.predict(PROBES))


@pytest.fixture(scope="module")
def veteran():
    """It has been through an outage and a change, and has pooled most of its rewards."""
    agent = NeuralLinear(TEAMS, AUTO.replace(max_support=100), encoder=Topics())
    return serve(agent, troubled, range(800))


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-300, -200)])
def test_it_finds_the_new_arm_of_a_topic_that_has_moved(low, high):
    def reward(*step):
        return low + (high - low) * moved(*step)

    misses = {}
    for name, config in {"follows": AUTO, "holds on": HOLDS_ON}.items():
        earned = run(Bandit(TEAMS, config, encoder=Topics()), reward, range(800), n_topics=4)
        misses[name] = (earned[600:] == low).sum()
    assert misses["follows"] <= 5 < 15 <= misses["holds on"]


def test_texts_that_have_moved_are_soon_not_sent_to_their_old_arm_and_the_others_stay_sure():
    agent = serve(NeuralLinear(TEAMS, AUTO, encoder=Topics()), moved, range(600))
    assert agent.act("0 before").arm == TEAMS[0]
    for number in range(4):
        decision = agent.act(f"0 wrong{number}")
        agent.observe(decision.id, moved(600, 0, decision.arm))
    assert agent.act("0 after").arm != TEAMS[0]
    other = agent.act("4 after", precision=0.9)
    assert other.sure and other.arm == TEAMS[0]


@pytest.mark.parametrize("chances", [(0, 1), (0.05, 0.5), (0.002, 0.02)])
def test_it_sets_little_aside_while_the_task_stays_the_same(chances):
    luck = np.random.default_rng(1).random(1000)

    def click(step, topic, arm):
        return float(luck[step] < chances[int(to_team(step, topic, arm))])

    bandit = Bandit(TEAMS, AUTO, encoder=Topics())
    run(bandit, click, range(1000))
    assert len(aside(bandit)) <= 50


@pytest.mark.parametrize("start", [0, 400])
def test_an_outage_is_set_aside_and_what_was_known_before_it_counts_again(start):
    def reward(step, topic, arm):
        return 0.0 if start <= step < start + 200 else to_team(step, topic, arm)

    bandit = Bandit(TEAMS, AUTO, encoder=Topics())
    earned = run(bandit, reward, range(start + 400))
    assert set(range(start, start + 200)) <= set(aside(bandit)) <= set(range(start, start + 220))
    assert earned[-50:].mean() > 0.95


def test_a_false_alarm_is_undone_by_the_rewards_that_follow():
    bandit = Bandit(TEAMS, AUTO, encoder=Topics())
    run(bandit, to_team, range(400))
    for number in range(5):
        bandit.update(f"0 burst{number}", TEAMS[0], 0)
    assert len(aside(bandit)) > 15
    for number in range(10):
        bandit.update(f"0 fine{number}", TEAMS[0], 1)
    assert aside(bandit) == []


def test_reopening_finds_the_same_changes(veteran, tmp_path):
    assert len(aside(veteran.bandit)) > 80
    veteran.save(tmp_path)
    loaded = NeuralLinear.load(tmp_path, encoder=Topics())
    assert loaded.predict(PROBES).equals(veteran.predict(PROBES))


@pytest.mark.parametrize("half_life", [None, 300])
def test_any_edit_leaves_it_as_a_rebuild_would(veteran, half_life, monkeypatch):
    agent = deepcopy(veteran)
    agent.config = agent.config.replace(half_life=half_life)
    history = agent.history()
    misses = history.id[(history.reward == 0) & (history.id >= 600)].tolist()
    edits = [
        lambda: agent.observe(misses[0], 1, revise=True),
        lambda: agent.forget(misses[1]),
        lambda: agent.observe(20, None, revise=True),
        lambda: agent.correct(790, TEAMS[3]),
        lambda: agent.correct(790, history.arm[790]),
        lambda: agent.observe(340, 1, revise=True),  # which cuts the outage in two short runs
        lambda: agent.forget([340, 5, 799]),
        lambda: agent.observe(700, -1000, revise=True),
    ]
    for edit in edits:
        with monkeypatch.context() as patched:
            patched.delattr(BlendHead, "reset")
            edit()
        assert_as_rebuilt(agent)
    assert_as_rebuilt(serve(agent, troubled, range(800, 830)))


def test_an_edit_reads_the_log_again_only_from_the_checkpoint_before_it(veteran):
    agent = deepcopy(veteran)
    read = change.Changes._read
    with patch.object(change.Changes, "_read", autospec=True, side_effect=read) as spy:
        agent.observe(700, 0.5, revise=True)
    assert min(call.args[1].time for call in spy.call_args_list) == 2 * change.CHECKPOINT_EVERY
    assert_as_rebuilt(agent)


def test_two_broad_arms_that_swap_hand_over_all_their_topics_at_once():
    def swapped(step, topic, arm):
        return to_team(step, topic ^ 1 if step >= 1200 and topic % 4 < 2 else topic, arm)

    right = {}
    for name, config in {"holds on": HOLDS_ON, "follows": AUTO}.items():
        bandit = Bandit(TEAMS, config, encoder=Topics())
        right[name] = run(bandit, swapped, range(1500), n_topics=60)[1200:].mean()
    assert right["follows"] > 0.88 and right["holds on"] < 0.65
    assert {(seen.arm, seen.owner) for seen in bandit.head.log if seen.arm != seen.owner} == {
        (0, 1),
        (1, 0),
    }
    before = bandit.head.mean(bandit.embed(PROBES))
    bandit.rebuild()
    assert np.array_equal(bandit.head.mean(bandit.embed(PROBES)), before)


def test_a_revision_refits_only_its_own_arm_unless_the_tuning_has_read_it(monkeypatch):
    monkeypatch.setattr(observations, "WINDOW", 100)
    agent = serve(NeuralLinear(TEAMS, AUTO, encoder=Topics()), to_team, range(300))

    def unfitted_after_revising(id):
        agent.predict(PROBES)
        agent.observe(id, 0.5, revise=True)
        return sum(arm.size < 0 for arm in agent.head.first.arms)

    assert agent.bandit.parts.head.tuned_at == 239
    assert [unfitted_after_revising(id) for id in (50, 200, 290)] == [1, 4, 1]


def test_forgetting_an_old_reward_seldom_needs_a_tuning_and_ends_as_a_rebuild(monkeypatch):
    monkeypatch.setattr(observations, "WINDOW", 300)
    agent = NeuralLinear(TEAMS, AUTO, encoder=Topics())
    texts = [f"{step % 12} {step}" for step in range(800)]
    agent.learn(texts, TEAMS * 200, [step % 3 > 0 for step in range(800)])
    settings = agent.bandit.parts.head.settings
    agent.forget(texts=texts[50])
    assert agent.bandit.parts.head.settings == settings
    assert_as_rebuilt(agent)


@pytest.mark.parametrize("first", [0, 1])
def test_rewards_that_are_reported_sorted_are_no_change(first, tmp_path):
    agent = NeuralLinear(TEAMS, AUTO, encoder=Topics())
    texts = [f"{step % 12} {step}" for step in range(300)]
    rewards = np.random.default_rng(0).random(300) < 0.7
    order = np.argsort(rewards != first, kind="stable")
    agent.learn([f"{texts[row]}w" for row in order], [TEAMS[0]] * 300, rewards[order])
    agent.act(texts, id=range(300), allowed=TEAMS[:1])
    agent.observe(order.tolist(), rewards[order])
    assert aside(agent.bandit) == []
    agent.save(tmp_path)
    assert aside(NeuralLinear.load(tmp_path, encoder=Topics()).bandit) == []


@pytest.mark.parametrize(("n_losses", "is_believed"), [(1, False), (12, True)])
def test_a_few_losses_do_not_give_an_arm_up_and_many_do(n_losses, is_believed):
    bandit = Bandit(TEAMS[:2], AUTO, encoder=Topics())
    for step in range(100):
        bandit.update(f"0 {step}", TEAMS[step % 2], step % 2)
    for step in range(n_losses):
        bandit.update(f"0 loss{step}", TEAMS[1], -3)
    assert bool(aside(bandit)) == is_believed


@pytest.mark.parametrize(("n_misses", "is_believed"), [(8, False), (40, True)])
def test_an_arm_that_often_missed_is_still_seen_to_fail(n_misses, is_believed):
    bandit = Bandit(TEAMS[:2], AUTO, encoder=Topics())
    for step in range(200):
        bandit.update(f"0 {step}", TEAMS[0], step % 2)
    for step in range(n_misses):
        bandit.update(f"0 miss{step}", TEAMS[0], 0)
    assert bool(aside(bandit)) == is_believed


@pytest.mark.parametrize("n_arms", [2, 3, 8])
@pytest.mark.parametrize("rate", [0.02, 0.55, 0.7, 0.95])
def test_a_long_run_at_one_rate_is_seldom_taken_for_a_change(n_arms, rate):
    rows = np.zeros(2000, change.ROW)
    rows["turn"] = range(2000)
    is_hit = np.random.default_rng(0).random(2000) < rate
    threshold = change.THRESHOLD + change.THRESHOLD_PER_MISS_RATE * (1 - rate)
    log_priors = np.full(n_arms, -threshold - np.log(n_arms - 1))
    windows = [slice(start, start + change.LATEST) for start in range(0, 1600, 4)]
    verdicts = [likeliest_change(rows[each], is_hit[each], 0, log_priors) for each in windows]
    assert np.mean([verdict.log_odds > 0 for verdict in verdicts]) < 0.03


@pytest.mark.parametrize(("n_tries", "is_given_up"), [(2, False), (6, True)])
def test_a_successor_that_was_unlucky_at_first_is_tried_again(n_tries, is_given_up):
    arms = [0] * 120 + [1, 2, 3] * n_tries
    rows = np.zeros(len(arms), change.ROW)
    rows["arm"] = arms
    rows["turn"] = range(len(arms))
    is_hit = (rows["turn"] < 100) & (rows["turn"] % 8 > 0)
    verdict = likeliest_change(rows, is_hit, 0, np.full(4, -6.0))
    assert verdict.log_odds > 0
    assert (verdict.successor == NOBODY) == is_given_up


def test_a_noisy_steady_task_costs_no_more_with_following_than_without():
    luck = np.random.default_rng(2).integers(0, 10, 1500)

    def noisy(step, topic, arm):  # four labels in ten are drawn at random
        return to_team(step, luck[step] if luck[step] < 4 else topic, arm)

    follows = run(Bandit(TEAMS, AUTO, encoder=Topics()), noisy, range(1500))
    holds_on = run(Bandit(TEAMS, HOLDS_ON, encoder=Topics()), noisy, range(1500))
    assert follows.mean() > holds_on.mean() - 0.02
