import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import ARMS, Words, assert_same, play, tickets
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from nlbandit import BanditError, Config, NeuralLinear
from nlbandit.support.inputs import MAX_TEXT

TEXTS, LABELS = tickets(60)
ROUTER = {"kernel_degree": 3, "normalize": True, "prior_scale": 1, "prior_fade": 20}


@given(st.permutations(range(12)), st.sampled_from([{}, ROUTER]))
def test_the_order_of_rewards_and_their_repeats_do_not_matter(order, kind):
    ordered, shuffled = (NeuralLinear(ARMS, Config(**kind), encoder=Words()) for _ in range(2))
    ids = [decision.id for decision in ordered.act(TEXTS[:12])]
    shuffled.act(TEXTS[:12])
    ordered.observe(ids, range(12))
    for row in [*order, *order[:4]]:
        shuffled.observe(ids[row], row)
    assert_frame_equal(shuffled.predict(TEXTS[:5]), ordered.predict(TEXTS[:5]), atol=1e-7)


def test_a_reward_that_arrives_after_a_phase_meets_the_new_encoder(training):
    agent = NeuralLinear(ARMS, training)
    early = agent.act("late parcel")
    play(agent, TEXTS[:20], LABELS[:20])
    agent.observe(early.id, 5.0)
    twin = NeuralLinear(ARMS, training, encoder=agent.encoder)
    history = agent.history()
    twin.learn(history.text, history.arm, history.reward, train=False)
    assert len(agent.phases) == 1
    assert_frame_equal(agent.predict(TEXTS), twin.predict(TEXTS), atol=1e-4)


def test_a_phase_can_be_kept_out_of_a_request(training):
    agent = NeuralLinear(ARMS, training)
    agent.observe([d.id for d in agent.act(TEXTS[:25])], [1] * 25, train=False)
    assert agent.phases == []
    assert agent.train().after == 25
    assert agent.train() is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.observe(["open", "nobody"], [1, 1]), "Unknown decision id 'nobody'"),
        (lambda a: a.observe(["open", "paid"], [1, 0]), "Conflicting rewards"),
        (lambda a: a.observe(["open", "open"], [1, 0]), "Conflicting rewards"),
        (lambda a: a.observe(["open", "gone"], [1, 1]), "expired"),
        (lambda a: a.observe(["paid", "open"], [1, float("nan")]), "finite number"),
        (lambda a: a.observe("open", float("inf")), "finite number"),
        (lambda a: a.observe("open", "1"), "finite number"),
        (lambda a: a.observe(["open", "paid"], [1]), "equally many"),
        (lambda a: a.expire(["open", "nobody"]), "Unknown decision id"),
        (lambda a: a.act(["a", "b"], id=["new", "open"]), "is taken"),
        (lambda a: a.act(["a", None]), "must be a string"),
        (lambda a: a.act("a\ud800"), "not valid Unicode"),
        (lambda a: a.act("a" * (MAX_TEXT + 1)), "The limit is"),
        (lambda a: a.act("a", allowed=["biling"]), "Did you mean 'billing'"),
        (lambda a: a.act("a", allowed=[]), "no arm"),
        (lambda a: a.learn(["a", "b"], ["login", "sales"], [1, 1]), "Unknown arm 'sales'"),
        (lambda a: a.learn_labels(["a", "b"], ["login"]), "equally many"),
        (lambda a: a.observe(["open"], {"open": 1.0}), "not a dict"),
        (lambda a: a.observe({"open"}, [1]), "not a set"),
        (lambda a: a.observe("open", b"1"), "not bytes"),
        (lambda a: a.act(pd.DataFrame({"text": ["a"]})), "not a DataFrame"),
        (lambda a: a.learn(["a"], {"login"}, [1]), "not a set"),
        (lambda a: a.observe("open", 1e308), "must lie within"),
        (lambda a: a.observe("open", 10**400), "must lie within"),
        (lambda a: a.act(TEXTS[0], id="open", allowed=["login"]), "other allowed arms"),
        (lambda a: a.correct(["open", "nobody"], ["login", "login"]), "Unknown decision id"),
        (lambda a: a.correct("open", "logn"), "Did you mean 'login'"),
        (lambda a: a.forget(["open", "nobody"]), "Unknown decision id"),
        (lambda a: a.forget("open", texts="never seen"), "no such text"),
        (lambda a: a.rename_arm("sales", "login"), "Unknown arm"),
        (lambda a: a.add_arm("login"), "named twice"),
        (lambda a: a.remove_arm("sales"), "Unknown arm"),
        (lambda a: a.train(force=True), "cannot be trained"),
    ],
)
def test_bad_input_raises_before_anything_changes(make_agent, call, message):
    agent, twin = make_agent(), make_agent()
    for each in (agent, twin):
        each.act(TEXTS[:3], id=["open", "paid", "gone"])
        each.observe("paid", 1)
        each.expire(["gone"])
    with pytest.raises(BanditError, match=message):
        call(agent)
    assert agent.pending == ["open"]
    assert play(agent, TEXTS, LABELS) == play(twin, TEXTS, LABELS)
    assert_same(agent, twin)


def test_any_finite_reward_works_unless_a_setting_needs_less(make_agent):
    agent = make_agent()
    agent.learn(TEXTS[:3], ARMS, [-1e200, 1e-200, np.True_])
    assert np.isfinite(agent.predict(TEXTS)[["mean", "sd", "probability"]]).all(axis=None)
    for setting, message in [({"loss": "log"}, "from 0 to 1"), ({"one_right_arm": True}, "0 or 1")]:
        with pytest.raises(BanditError, match=message):
            make_agent(**setting).learn(["a"], ["login"], [2])


@pytest.mark.parametrize(
    ("arms", "reward", "taught"),
    [(ARMS, 1, [0.75, 0.25, 0.25]), (ARMS, 0, [0.25, 0.5, 0.5]), (ARMS[:2], 0, [0.25, 0.75])],
)
def test_one_right_arm_teaches_only_what_follows_from_the_reward(make_agent, arms, reward, taught):
    agent = make_agent(arms, one_right_arm=True, prior_reward=0.5)
    agent.learn(["a"], ["billing"], [reward])
    assert_allclose(agent.predict("a")["mean"], taught)


def test_history_and_ids(make_agent):
    agent = make_agent()
    agent.act("mine", id=np.int64(2), allowed="login")
    agent.act(pd.Series(["a", "b"]))
    agent.observe(3, 0.5)
    history = agent.history()
    assert (
        " ".join(history)
        == "id text allowed arm probability reward time mean right_arm confidence sure cost "
        "precision assumed guessed"
    )
    assert (pd.Timestamp.now("UTC") - history.time).dt.total_seconds().between(0, 600).all()
    assert history.iloc[0, :5].tolist() == [2, "mine", ["login"], "login", 1]
    assert history.id.tolist() == [2, 3, 4]
    assert_allclose(history.reward, [np.nan, 0.5, np.nan])
    assert agent.pending == [2, 4]


def test_predict_changes_nothing_keeps_nothing_and_ignores_the_batch(training):
    agent, twin = NeuralLinear(ARMS, training), NeuralLinear(ARMS, training)
    together = agent.predict([*TEXTS, "", "help " * 200_000, "שלום 你好 🙂"])
    assert not agent.encoder.tokens._kept and agent.history().empty
    assert_frame_equal(agent.predict(TEXTS[0]), together[:3], atol=1e-5)
    assert agent.act([]) == [] and agent.predict([]).empty
    assert play(agent, TEXTS, LABELS) == play(twin, TEXTS, LABELS)


def test_descriptions_route_before_any_reward(make_agent):
    described = {"billing": "invoice charge", "delivery": "parcel courier"}
    agent = make_agent(described, policy="greedy", **ROUTER)
    assert [d.arm for d in agent.act(["my invoice", "the courier"])] == ["billing", "delivery"]
    lines = "Billing: invoice charge\ndelivery: parcel courier"
    from_config = make_agent(ARMS[:2], policy="greedy", descriptions=lines, **ROUTER)
    assert_frame_equal(from_config.predict(TEXTS), agent.predict(TEXTS))


@pytest.mark.parametrize("kind", [{"prior_scale": 1}, ROUTER])
def test_arms_come_and_go_without_moving_the_others(make_agent, kind):
    agent = make_agent(policy="greedy", **kind)
    play(agent, TEXTS, LABELS)

    def means():
        return agent.predict(TEXTS[:5]).set_index(["arm", "text"])["mean"]

    before, waiting = means(), agent.act("x", allowed=["billing"])
    agent.add_arm("returns", "send it back")
    assert agent.act("send it back").arm == "returns"
    agent.remove_arm("billing")
    assert_allclose(means()[["delivery", "login"]], before[["delivery", "login"]])
    assert "billing" not in {decision.arm for decision in agent.act(TEXTS)}
    agent.add_arm("billing")
    assert_allclose(means()["billing"], before["billing"], atol=1e-7)
    agent.remove_arm("billing")
    agent.observe(waiting.id, 1)
    assert agent.history().set_index("id").reward[waiting.id] == 1


@pytest.mark.parametrize("kind", [{}, ROUTER])
def test_known_labels_give_a_warm_start(make_agent, kind):
    agent, (texts, labels) = make_agent(policy="greedy", eps=0.1, **kind), tickets(400, seed=1)
    agent.learn_labels(texts[:200], labels[:200])
    assert np.mean(np.array([d.arm for d in agent.act(texts[200:])]) == labels[200:]) > 0.9


def test_a_label_teaches_its_closest_rivals_and_no_other_arm(make_agent):
    arms = {f"team {number}": "parcel " * number + "invoice " * (8 - number) for number in range(8)}
    agent = make_agent(arms, prior_scale=1)
    agent.learn_labels(["parcel"], ["team 1"])
    assert agent.head.counts.tolist() == [0, 1, 0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("allowed", [None, ARMS[1:]])
@pytest.mark.parametrize(
    "change", [("add_arm", "returns"), ("remove_arm", "login"), ("remove_arm", "billing")]
)
def test_a_request_sent_again_gets_its_first_decision_though_the_arms_have_changed(
    make_agent, allowed, change
):
    agent = make_agent()
    first = agent.act("late parcel", id="t", allowed=allowed)
    getattr(agent, change[0])(change[1])
    assert agent.act("late parcel", id="t", allowed=allowed) == first


def test_a_request_sent_again_is_judged_by_the_arms_that_it_could_have_named(make_agent):
    agent = make_agent()
    first, second = agent.act(["a", "b"], id=[1, 2], allowed=[agent.arms, ["login"]])
    agent.add_arm("returns")
    assert agent.act("a", id=1, allowed=agent.arms) == first
    with pytest.raises(BanditError, match="other allowed arms"):
        agent.act("b", id=2, allowed=["billing", "typo"])
    agent.rename_arm("login", "billing")
    assert agent.act("b", id=2, allowed=["login"]).time == second.time


def test_a_tuple_that_names_an_arm_is_no_list_of_arms(make_agent):
    arms = [("small", 1), ("small", 2)]
    assert make_agent(arms).act("a", allowed=arms[:1]).arm == str(arms[0])


def test_each_text_may_have_its_own_allowed_arms(make_agent):
    agent, twin, offers = make_agent(), make_agent(), [["login"], None, ("billing", "login")]
    one_by_one = [twin.act(text, allowed=arms) for text, arms in zip("abc", offers, strict=True)]
    assert agent.act(list("abc"), allowed=offers) == one_by_one
    chances = agent.predict(list("abc"), pd.Series(offers)).probability
    assert_allclose(chances, [0, 0, 1, 1 / 3, 1 / 3, 1 / 3, 0.5, 0, 0.5], atol=1e-3)
    with pytest.raises(BanditError, match="2 texts, 3 lists of allowed arms"):
        agent.act(["a", "b"], allowed=offers)
    with pytest.raises(BanditError, match="mixes arms with lists"):
        agent.act(["a", "b"], allowed=["login", ["billing"]])


def test_a_presets_name_serves_as_a_config(tmp_path):
    for _ in range(2):
        with NeuralLinear.open(tmp_path, ARMS, "adaptive", encoder=Words()) as agent:
            assert agent.config == Config.load("adaptive")
    with pytest.raises(BanditError, match="a Config or a preset's name"):
        NeuralLinear(ARMS, {"eps": 2})


def test_two_threads_lose_no_reward(training):
    agent, interval = NeuralLinear(ARMS, training), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda _: play(agent, TEXTS, LABELS), range(2)))
    finally:
        sys.setswitchinterval(interval)
    assert agent.head.counts.sum() == agent.history().reward.count() == 120
    assert [phase.after for phase in agent.phases] == [20, 40, 60, 80, 100, 120]
