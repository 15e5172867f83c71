"""What stands between a decision and a service: precision, costs, revisions and explanations."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ARMS, ROOT, Words, assert_same, play, tickets
from test_confidence import boastful

from nlbandit import BanditError, Config, NeuralLinear, evaluate, load_history


def test_a_decision_is_sure_if_its_own_chance_reaches_the_precision():
    agent = boastful(lambda x: min(0.2 + 1.2 * x, 0.99), 1000)
    x = np.linspace(0, 1, 400)
    chances = np.minimum(0.2 + 1.2 * x, 0.99)
    for precision in (0.95, 0.8):
        decisions = agent.act(x.astype(str), precision=precision)
        sure = [decision.sure for decision in decisions]
        assert sure == [decision.confidence >= precision for decision in decisions]
        assert chances[sure].min() > precision - 0.05
        assert np.mean(sure) == pytest.approx(np.mean(chances >= precision), abs=0.08)
    assert agent.act("0.9").sure is None


@pytest.mark.parametrize(("n_right", "sure"), [(0, False), (30, False), (45, True)])
def test_with_too_little_evidence_nothing_is_sure(n_right, sure):
    assert boastful(lambda x: 1, n_right).act("0.5", precision=0.95).sure is sure


def test_a_precision_above_every_reward_gets_a_warning():
    with pytest.warns(UserWarning, match="precision=95. It is a mean reward"):
        assert boastful(lambda x: 1, 50).act("0.5", precision=95).sure is False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "high"}, "precision must be a finite number"),
        ({"precision": np.nan}, "precision must be a finite number"),
        ({"costs": {"biling": 1}}, "Unknown arm 'biling'. Did you mean"),
        ({"costs": {"billing": None}}, "The cost of 'billing' must be"),
        ({"costs": [1, 2, 3]}, "a dict of arm: price"),
    ],
)
def test_bad_options_are_refused_and_decide_nothing(make_agent, options, message):
    agent = make_agent()
    with pytest.raises(BanditError, match=message):
        agent.act("my parcel", **options)
    assert agent.history().empty


def test_a_cost_moves_the_choice_and_the_ranking_but_not_the_mean():
    agent = boastful(None, 0)  # it expects 55, 49 and 0
    cheap = agent.act("0.5", costs={"billing": 5})
    dear = agent.act("0.5", costs=pd.Series({"billing": 7, "delivery": 0.5}))
    among = agent.act("0.5", allowed=ARMS[1:], costs={"billing": 7, "delivery": 50})
    assert (cheap.arm, cheap.mean, cheap.cost) == ("billing", 55, 5)
    assert (dear.arm, dear.mean, dear.cost, dear.lead) == ("delivery", 49, 0.5, -6)
    assert dear.ranking == ("delivery", "billing", "login")
    assert (among.arm, among.cost) == ("login", 0)
    assert agent.history().cost.tolist() == [5, 0.5, 0]


def test_a_cost_is_never_learned_and_the_probability_is_that_of_the_choice(make_agent):
    agent = make_agent()
    costs = {"billing": 0.5}
    decisions = agent.act(["my invoice"] * 1500, costs=costs)
    chances = agent.predict("my invoice", costs=costs).set_index("arm").probability
    assert chances["billing"] < 0.25
    assert all(decision.probability == chances[decision.arm] for decision in decisions)
    shares = agent.history().arm.value_counts(normalize=True)
    assert (shares - chances).abs().max() < 0.03

    twin = make_agent()
    agent.observe(agent.pending[:50], [1] * 50)
    twin.learn(["my invoice"] * 50, [decision.arm for decision in decisions[:50]], [1] * 50)
    assert agent.predict("my invoice").equals(twin.predict("my invoice"))


def test_a_cost_is_taken_off_a_heads_own_draws():
    class Drawing:
        def reset(self, priors):
            pass

        def update(self, embeddings, arms, rewards):
            pass

        def mean(self, embeddings):
            return np.tile([1.5, 0, 0], (len(embeddings), 1))

        def draws(self, embedding):
            return np.array([[1, 0, -1], [2, 0, -1]])

    agent = NeuralLinear(ARMS, Config(), head=Drawing(), encoder=Words())
    assert agent.act("x", costs={"billing": 1.5}).probability == 0.5


def test_evaluate_estimates_the_reward_before_costs(make_agent):
    logger = make_agent(policy="epsilon_greedy", policy_options={"epsilon": 0.6})
    candidate = make_agent(policy="greedy")
    candidate.learn_labels(*tickets(8, seed=1))
    texts, labels = tickets(900)
    decisions = logger.act([f"{text} " for text in texts], costs={"billing": 2, "login": 1})
    logger.observe(logger.pending, np.equal([decision.arm for decision in decisions], labels))
    truth = np.equal([decision.arm for decision in candidate.act(texts)], labels).mean()
    assert evaluate(candidate, logger.history()).value == pytest.approx(truth, abs=0.05)


@pytest.mark.parametrize("head", ["bayesian", "adaptive", "blend"])
def test_a_revised_reward_is_as_if_it_had_been_the_reward_all_along(make_agent, head):
    texts, labels = tickets(65)
    agent, twin = make_agent(head=head), make_agent(head=head)
    for each, tenth in ((agent, 5), (twin, 0.25)):
        for row, decision in enumerate(each.act(texts)):
            each.observe(decision.id, tenth if row == 9 else decision.arm == labels[row])
    with pytest.raises(BanditError, match="revise=True"):
        agent.observe(10, 0.25)
    agent.observe(10, 0.25, revise=True)
    assert agent.predict(texts).equals(twin.predict(texts))
    assert agent.act(texts, precision=0.4) == twin.act(texts, precision=0.4)


def test_a_revision_withdraws_a_correction_and_may_be_a_first_reward(make_agent):
    agent, twin = make_agent(), make_agent()
    decision = agent.act("my parcel")
    twin.act("my parcel")
    agent.correct(decision.id, next(arm for arm in ARMS if arm != decision.arm))
    for each in (agent, twin):
        each.observe(decision.id, 1, revise=True)
    assert_same(agent, twin)


def test_explain_shows_what_was_known_then_closest_first(make_agent):
    agent = make_agent()
    agent.learn(["my password", "late parcel today"], ["login", "billing"], [1, 0])
    agent.learn_labels(["late parcel today please"], ["delivery"])
    agent.act("late parcel again", id="rewarded later")
    agent.act("late parcel", id="asked")
    agent.observe(["rewarded later", "asked"], [1, 1])
    table = agent.explain("asked")
    assert table.drop(columns="similarity").to_numpy().tolist() == [
        ["late parcel today", "billing", 0],
        ["late parcel today please", "delivery", 1],
        ["my password", "login", 1],
    ]
    a, b = agent.embed(["late parcel", "late parcel today"])
    assert table.similarity[0] == pytest.approx(a @ b)

    agent.forget(texts="late parcel today")
    assert agent.explain("asked", n=1).text.tolist() == ["late parcel today please"]
    with pytest.raises(BanditError, match="Unknown decision id"):
        agent.explain("never")


def test_the_first_decision_has_an_empty_explanation(make_agent):
    agent = make_agent()
    table = agent.explain(agent.act("my parcel").id)
    assert (len(table), list(table)) == (0, ["text", "arm", "reward", "similarity"])


@pytest.mark.parametrize("format", [1, 2])
def test_an_old_decision_is_explained_by_no_later_one(tmp_path, format):
    folder = shutil.copytree(ROOT / f"tests/fixtures/agent-format-{format}", tmp_path / "agent")
    agent = NeuralLinear.load(folder)
    history = load_history(folder)
    assert history.equals(agent.history())
    shown = set(agent.explain(history.id[10], n=1000).text)
    earlier = history[:10].dropna(subset="reward").text
    assert shown >= set(earlier)
    assert shown.isdisjoint(set(history.text[10:]) - set(earlier))


def test_all_of_it_is_stored(tmp_path):
    texts, labels = tickets(120)
    with NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words()) as agent:
        play(agent, texts[:100], labels[:100])
        decisions = agent.act(texts[100:], precision=0.7, costs={"login": 0.01})
        decisions.append(agent.act("my parcel", precision=1))
        agent.observe(3, 0.5, revise=True)
        agent.observe(decisions[0].id, 1)
        assert {decision.sure for decision in decisions} == {True, False}
        assert load_history(tmp_path).equals(agent.history())
        copy = NeuralLinear.load(tmp_path, encoder=Words())
        assert copy.act([*texts[100:], "my parcel"], id=range(101, 122)) == decisions
        assert copy.explain(110, n=200).equals(agent.explain(110, n=200))
        assert copy.act(texts, precision=0.95) == agent.act(texts, precision=0.95)
