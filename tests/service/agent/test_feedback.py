"""Rewards as services really send them: only some, on any scale, and now and then extreme."""

import time
from copy import deepcopy
from datetime import timedelta

import numpy as np
import pytest
from helpers import ARMS, Words, assert_same, play, tickets

from nlbandit import BanditError, Config, NeuralLinear, evaluate, health

TEXTS, LABELS = tickets(200)


def auto(arms=ARMS, seed=0):
    return NeuralLinear(arms, seed=seed, encoder=Words())


def serve(agent, report, n=200):
    """Returns whether each choice was right. `report` may send feedback on it."""
    were_right = []
    for text, label in zip(TEXTS[:n], LABELS, strict=False):
        decision = agent.act(text)
        were_right.append(decision.arm == label)
        report(agent, decision, label)
    return np.array(were_right)


def only_hits(agent, decision, label):
    if decision.arm == label:
        agent.observe(decision.id, 1)


def only_corrections(agent, decision, label):
    if decision.arm != label:
        agent.correct(decision.id, label)


@pytest.mark.parametrize(("n_labels", "n_rivals"), [(1199, 4), (1200, 2)])
def test_each_of_many_labels_teaches_fewer_wrong_arms(n_labels, n_rivals):
    agent = NeuralLinear([*ARMS, "sales", "returns", "press"], Config(), encoder=Words())
    agent.learn_labels(*tickets(n_labels))
    assert {len(sample.rewards) for sample in agent.bandit.samples} == {1 + n_rivals}


def test_without_a_config_an_agent_is_auto(tmp_path):
    assert auto().config == Config.load("auto")
    assert NeuralLinear.open(tmp_path, ARMS, encoder=Words()).config == Config.load("auto")


@pytest.mark.parametrize("report", [only_hits, only_corrections])
def test_silence_stands_for_what_is_never_reported(report):
    agent = auto([*ARMS, "sales", "returns", "press"])
    were_right = serve(agent, report)
    history = agent.history()
    assert history.reward[:190].tolist() == were_right[:190].tolist()
    assert history.assumed[:190].tolist() == (were_right[:190] ^ (report is only_hits)).tolist()
    hears_all = auto(agent.arms)
    play(hears_all, TEXTS, LABELS)
    assert were_right[100:].mean() > hears_all.history().reward[100:].mean() - 0.05
    assert history.guessed.equals(history.assumed)
    if report is only_hits:
        assert history.confidence[100:].mean() == pytest.approx(were_right[100:].mean(), abs=0.1)


@pytest.mark.parametrize(("gap", "guesses_per_click"), [(10, 9), (60, 2)])
def test_rare_clicks_are_not_drowned_in_guessed_misses(gap, guesses_per_click):
    """Eight guesses for each rare click made the agent worse than with no feedback at all."""
    n_clicks = 12
    agent = auto([f"team {number}" for number in range(8)])
    for step, text in enumerate(tickets(gap * n_clicks)[0]):
        decision = agent.act(text)
        if step % gap == 0:
            agent.observe(decision.id, 1)
    n_guesses = len(agent.bandit.samples) - n_clicks
    assert n_guesses / n_clicks == pytest.approx(guesses_per_click, abs=1)


def test_a_guessed_hit_backs_no_claim():
    agent = auto([*ARMS, "sales", "returns", "press"])
    serve(agent, only_corrections)
    decision = agent.act(TEXTS[0], precision=0.5)
    assert (decision.confidence, decision.sure) == (None, False)
    history = agent.history()
    assert history.query("guessed").reward.mean() == 1
    report = health(history)
    assert report.trend == "no clear change" and "is not known" in report.verdict
    assert any("observe_overdue" in finding for finding in report.findings)
    with pytest.raises(BanditError, match="all of one kind"):
        evaluate(agent, history)


def test_hits_that_the_caller_declares_count_as_heard():
    def declare(agent, decision, label):
        only_corrections(agent, decision, label)
        agent.observe_overdue(0, reward=1)

    agent = auto()
    were_right = serve(agent, declare)
    history = agent.history()
    assert history.assumed.any() and not history.guessed.any()
    assert history.confidence[100:].mean() == pytest.approx(were_right[100:].mean(), abs=0.1)


def test_spot_checks_of_an_agent_that_is_nearly_always_wrong_make_nothing_sure():
    agent = auto([f"team {number}" for number in range(32)])
    for step, text in enumerate(tickets(600)[0]):
        decision = agent.act(text, precision=0.9)
        if step % 20 == 0:
            agent.observe(decision.id, 0)
    assert not agent.history().sure.any()
    assert "is not known" in health(agent.history()).verdict


def test_a_channel_of_clicks_that_is_down_teaches_nothing_and_is_pointed_at():
    agent = auto()
    serve(agent, only_hits)
    before = agent.predict(TEXTS[:5])["mean"]
    serve(agent, lambda *_: None)
    history = agent.history()
    assert history.reward[200:].isna().all()
    assert agent.predict(TEXTS[:5])["mean"].tolist() == pytest.approx(before.tolist(), abs=0.05)
    assert any("channel" in finding for finding in health(history).findings)


@pytest.mark.parametrize("stray", [0, 2, -1])
def test_one_stray_reward_changes_nothing_and_several_misses_withdraw_it_all(tmp_path, stray):
    agent = auto()
    serve(agent, only_hits, n=60)
    agent.save(tmp_path)
    reopened = NeuralLinear.open(tmp_path, encoder=Words())
    assumed = agent.history().assumed
    assert assumed.sum() > 3
    for each in (agent, reopened):
        each.observe(each.act("a").id, stray)
        each.act(TEXTS[:20])
        each.act("a")
    assert_same(reopened, agent)
    after = agent.history()
    assert after.assumed[:60][assumed].all() and after.assumed[61:76].all()
    assert set(after.query("assumed").reward) == {0}

    agent.observe(agent.pending[-3:], [0] * 3)
    history = agent.history()
    assert not history.assumed.any() and len(agent.bandit.samples) == history.reward.count()


@pytest.mark.parametrize(
    ("rewards", "meaning"),
    [
        ([19.99, 5.5, 120, 42], [0]),  # purchases
        ([3, 4, 2, 3], []),  # stars, of which none is a 5
        ([5, 4, 1, 5], []),  # stars
        ([0.9, 0.2, 0.7, 0.95], []),  # scores
        ([-30, -12, -7, -12], []),  # costs
    ],
)
def test_amounts_are_all_hits_and_ratings_are_not(make_agent, rewards, meaning):
    agent = make_agent()
    agent.act(TEXTS[:30])
    agent.observe(range(19, 31), rewards * (12 // len(rewards)))
    agent.act(TEXTS[:20])
    agent.act("a")
    assert agent.history().query("assumed").reward.unique().tolist() == meaning


@pytest.mark.parametrize(("n_hits", "is_assumed"), [(30, False), (500, True)])
def test_an_agent_with_a_good_record_takes_a_run_of_hits_for_spot_checks(n_hits, is_assumed):
    agent = NeuralLinear(ARMS, "adaptive", encoder=Words())
    agent.learn_labels(*tickets(200, seed=1))
    for text in tickets(n_hits)[0]:
        agent.observe(agent.act(text).id, 1, train=False)
    agent.act(TEXTS[:25])
    agent.act("a")
    assert agent.history().assumed.any() == is_assumed


@pytest.mark.parametrize(("chance", "is_sure_later"), [(1, True), (0.5, False)])
def test_after_labels_it_is_sure_at_once_until_real_rewards_say_otherwise(chance, is_sure_later):
    agent, rng = auto(), np.random.default_rng(0)
    agent.learn_labels(*tickets(300, seed=1))
    first = agent.act(TEXTS[:40], precision=0.9)
    assert np.mean([decision.sure for decision in first]) > 0.7
    hits = np.equal([decision.arm for decision in first], LABELS[:40])
    agent.observe([decision.id for decision in first], hits & (rng.random(40) < chance))
    assert any(d.sure for d in agent.act(TEXTS[40:80], precision=0.9)) == is_sure_later


def test_the_agent_waits_longer_than_rewards_have_taken(make_agent):
    agent = make_agent()
    agent.act(TEXTS[:40])
    agent.observe(range(1, 11), [1] * 10)  # each after 30 to 39 further decisions
    agent.act(TEXTS[:40])
    agent.act("a")
    assert not agent.history().assumed.any()
    agent.act(TEXTS[:20])
    agent.act("a")
    assert agent.history().query("assumed").id.tolist() == list(range(11, 20))


@pytest.mark.parametrize("by_timer", [False, True])
def test_a_late_click_replaces_an_assumed_miss(make_agent, by_timer):
    agent = make_agent()
    for text in TEXTS[:10]:
        agent.observe(agent.act(text).id, 1)
    late = agent.act("late parcel")
    agent.observe_overdue(0) if by_timer else [agent.act("a") for _ in range(6)]
    assert agent.history().loc[10, ["reward", "assumed"]].tolist() == [0, True]
    agent.observe(late.id, 1)
    assert agent.history().loc[10, ["reward", "assumed"]].tolist() == [1, False]
    assert agent.bandit.samples[10].rewards == {late.arm: 1}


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


@pytest.mark.parametrize(("bad", "good"), [(1, 5), (-5, -3), (0, 0.001), (0, 1)])
@pytest.mark.parametrize("rewards_come_first", [True, False])
def test_labels_and_corrections_are_on_the_rewards_scale(make_agent, bad, good, rewards_come_first):
    agent = make_agent()
    agent.act(TEXTS[:22], allowed=["billing"])

    def reward():
        agent.observe(range(3, 23), [bad, good] * 9 + [good, 1e9])

    if rewards_come_first:
        reward()
    agent.correct([1, 2], ["login", "billing"])
    agent.learn_labels(["parcel"], ["delivery"])
    if not rewards_come_first:
        reward()
    assert agent.history().reward[:2].tolist() == [bad, good]
    taught = [each.rewards for each in agent.bandit.samples if each.text in (TEXTS[0], "parcel")]
    assert taught == [
        {"billing": bad},
        {"login": good},
        {"billing": bad, "login": bad, "delivery": good},
    ]


def test_the_scale_remembers_rewards_that_corrections_have_overruled(make_agent):
    agent = make_agent()
    agent.act(TEXTS[:3], allowed=["billing"])
    agent.observe([1, 2, 3], [1, 4, 5])
    agent.correct(1, "login")
    assert agent.history().reward.tolist() == [1, 4, 5]


def test_the_order_of_a_file_of_labels_does_not_matter():
    shuffled, by_label = auto(), auto()
    shuffled.learn_labels(TEXTS[:60], LABELS[:60])
    labels, texts = zip(*sorted(zip(LABELS[:60], TEXTS, strict=False)), strict=True)
    by_label.learn_labels(texts, labels)
    assert_same(by_label, shuffled)


@pytest.mark.parametrize(("n_losses", "mean"), [(1, 1), (2, -9)])
def test_one_extreme_is_ignored_and_one_that_recurs_counts_in_full(n_losses, mean):
    agent = auto(["safe", "risky"])
    agent.learn(TEXTS[:100], ["safe"] * 100, [0.5] * 100)
    agent.learn(TEXTS, ["risky"] * 200, [-1000] * n_losses + [1] * (200 - n_losses))
    means = agent.predict(TEXTS[10:30]).groupby("arm")["mean"].mean()
    assert means[["safe", "risky"]].tolist() == pytest.approx([0.5, mean], abs=0.1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("price", "is_worth_it"), [(0.15, True), (0.5, False)])
def test_a_dear_arm_is_tried_and_kept_if_it_is_worth_its_price(seed, price, is_worth_it):
    agent, rng = auto(["small", "large"], seed), np.random.default_rng(seed)
    for text in TEXTS:
        decision = agent.act(text, costs={"large": price})
        agent.observe(decision.id, rng.normal(0.9 if decision.arm == "large" else 0.6, 0.1))
    share = (agent.history().arm[100:] == "large").mean()
    assert share > 0.75 if is_worth_it else share < 0.15


def test_a_price_above_every_reward_keeps_even_a_new_arm_out():
    agent = auto()
    for text in TEXTS[:30]:
        agent.observe(agent.act(text, costs={"login": 100}).id, len(text) % 2)
    assert "login" not in set(agent.history().arm)


def test_costs_and_corrections_may_name_a_removed_arm(make_agent):
    agent = make_agent()
    decision = agent.act("my password", allowed=["billing"])
    agent.remove_arm("login")
    assert agent.act("a", costs={"login": 1, "billing": 100}).arm == "delivery"
    agent.correct(decision.id, "login")
    agent.add_arm("login")
    assert agent.head.counts.tolist() == [1, 0, 1]


@pytest.fixture(scope="module")
def experienced():
    agent = auto()
    play(agent, *tickets(300))
    return agent


def test_copies_of_one_text_do_not_decide_the_confidence_of_others(experienced):
    agent = deepcopy(experienced)
    texts, _ = tickets(50, seed=1)
    before = sum(decision.sure for decision in agent.act(texts, precision=0.9))
    agent.expire(agent.pending)
    for _ in range(30):
        agent.observe([decision.id for decision in agent.act(["out of office"] * 10)], [0] * 10)
    assert sum(decision.sure for decision in agent.act(texts, precision=0.9)) > 0.8 * before > 20


def test_usual_texts_are_sure_and_strange_ones_are_not(experienced):
    texts, labels = tickets(50, seed=1)
    others = [[arm for arm in ARMS if arm != label] for label in labels]
    strange = ["", *(f"lorem{n} ipsum{n} dolor{n}" for n in range(49))]

    def share_sure(texts, allowed=None):
        return np.mean([d.sure for d in experienced.act(texts, allowed=allowed, precision=0.9)])

    assert share_sure(texts) > 0.5
    assert share_sure(strange) <= 0.02
    assert share_sure(texts, others) <= 0.02
    assert set(experienced.history().precision[300:]) == {0.9}


@pytest.mark.parametrize("batch", [1, 100])
def test_coin_flips_are_not_sure_while_their_misses_are_on_the_way(make_agent, batch):
    agent, rng = make_agent(), np.random.default_rng(0)
    for start in range(0, 200, batch):
        for decision in agent.act(TEXTS[start : start + batch], precision=0.95):
            if rng.random() < 0.5:
                agent.observe(decision.id, 1)
    agent.act(TEXTS[:20], precision=0.95)
    assert not agent.history().sure.any()


def test_the_confidence_follows_rewards_that_are_revised_to_another_scale():
    agent = auto()
    play(agent, TEXTS[:80], LABELS[:80])
    before = [decision.confidence for decision in agent.act(TEXTS[80:100])]
    agent.expire(agent.pending)
    agent.observe(range(1, 81), 1 + 4 * agent.history().reward[:80], revise=True)
    after = [decision.confidence for decision in agent.act(TEXTS[80:100])]
    assert after == pytest.approx(1 + 4 * np.array(before), abs=0.2)


def test_a_review_of_part_of_a_batch_gives_a_confidence_at_once(make_agent):
    agent = make_agent()
    agent.act(TEXTS)
    agent.observe(range(1, 201, 5), [0, 1] * 20)
    assert agent.act("late parcel").confidence is not None
    assert not agent.history().assumed.any()


def test_coin_flips_are_not_sure_if_real_misses_come_later_than_hits(make_agent):
    agent = make_agent()
    for number, text in enumerate(TEXTS, start=1):
        agent.act(text, precision=0.7)
        if number % 2:
            agent.observe(number, 1)
        elif number > 100:
            agent.observe(number - 100, 0)
    assert agent.history().confidence[150:].mean() == pytest.approx(0.5, abs=0.07)
