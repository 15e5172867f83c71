"""The head of `auto`, on made-up embeddings whose right answers are known."""

import numpy as np
import pytest
import torch
from helpers import ARMS, TEAMS, Topics, Words, assert_same, direction, play, run, tickets, to_team

from nlbandit import Bandit, BanditError, Config, NeuralLinear, evaluate
from nlbandit.encoder import TransformerEncoder
from nlbandit.encoder.words import WIDTH, HashedWords
from nlbandit_service.heads.blend import fit_weights
from nlbandit_service.heads.blend_member import Member
from nlbandit_service.heads.observations import Evidence
from nlbandit_service.heads.wild import Fence
from nlbandit_service.text.views import ViewsEncoder

AUTO = Config.load("auto")


class TwoViews:
    """One view tells the topics apart, and the other is noise."""

    def __init__(self, order):
        self.views = dict.fromkeys(order, 48)

    def embed(self, texts):
        views = {"good": Topics().embed(texts), "noise": [direction(f"x{t}") for t in texts]}
        views["words"] = np.zeros((len(texts), 48))  # as of texts without any
        return np.hstack([views[name] for name in self.views])


@pytest.mark.parametrize("order", [("good", "noise"), ("noise", "good")])
def test_it_comes_to_trust_the_view_that_tells_the_texts_apart(order):
    bandit = Bandit(TEAMS, AUTO, encoder=TwoViews(order))
    earned = run(bandit, to_team, range(330))
    assert bandit.parts.head.settings["weight_good"] > 0.8
    assert earned[-100:].mean() > 0.9


@pytest.mark.parametrize(("wild", "at"), [(1e6, 300), (-1000, 300), (1e6, 0), (-1e200, 40)])
def test_one_wild_reward_does_no_lasting_harm(wild, at):
    def spoilt(step, topic, arm):
        return wild if step == at else to_team(step, topic, arm)

    earned = run(Bandit(TEAMS, AUTO, encoder=Topics()), spoilt, range(750))
    assert earned[-300:].mean() > 0.97


def test_it_recovers_from_hundreds_of_zeros_when_small_rewards_come():
    def late(step, topic, arm):
        return 0.001 * to_team(step, topic, arm) * (step >= 300)

    earned = run(Bandit(TEAMS, AUTO, encoder=Topics()), late, range(800))
    assert earned[-100:].mean() > 0.0009


@pytest.mark.parametrize("loss", [-1, -3])
@pytest.mark.parametrize("seed", range(5))
def test_an_arm_that_always_earns_the_same_does_not_bury_one_whose_first_try_lost(seed, loss):
    def recommend(step, topic, arm):
        return 0 if arm == "team 0" else 1 if topic % 3 == 0 else loss

    bandit = Bandit(TEAMS[:2], AUTO, seed, encoder=Topics())
    bandit.update("1 first", "team 1", loss)
    earned = run(bandit, recommend, range(550), seed=seed)
    best = [np.random.default_rng([seed, step]).integers(12) % 3 == 0 for step in range(400, 550)]
    assert earned[400:].sum() > sum(best) / 2


def test_a_new_arm_with_a_good_description_gets_its_texts_though_other_names_say_nothing():
    agent = NeuralLinear(TEAMS, AUTO, encoder=Topics())
    for step in range(500):
        decision = agent.act(f"{step % 12} {step}")
        agent.observe(decision.id, to_team(step, step % 12, decision.arm))
    agent.add_arm("new", "12 described")
    own = agent.act([f"{step % 12}+12 {step}" for step in range(100)])
    others = agent.act([f"{step % 12} later{step}" for step in range(120)])
    assert np.mean([decision.arm == "new" for decision in own]) > 0.5
    assert np.mean([decision.arm == "new" for decision in others]) < 0.05


@pytest.mark.parametrize(
    ("rewards", "tamed"),
    [
        ([0, 1] * 10 + [1e6, -1000], [0, 1] * 10 + [1, 0]),
        ([1] * 50 + [0, 1e6], [1] * 50 + [0, 1]),
        ([0] * 500 + [0.001], [0] * 500 + [0.001]),  # the first click
        ([0, 1] * 100 + [80] * 4, [0, 1] * 100 + [80] * 4),  # sales
        ([0, 0.2, 0.5, 1], [0, 0.2, 0.5, 1]),
        ([7], [7]),
    ],
)
def test_only_a_few_rewards_far_from_all_others_are_wild(rewards, tamed):
    rewards = np.array(rewards, float)
    assert Fence.around(rewards).tame(rewards).tolist() == tamed


def test_held_out_predictions_do_not_know_their_own_text():
    """Two arms are taught together for each text, as `learn_labels` does, with random rewards."""
    rng = np.random.default_rng(0)
    z = np.repeat([direction(str(number)) for number in range(200)], 2, axis=0)
    right = rng.integers(2, size=200)
    rewards = np.eye(2)[right].ravel()
    member = Member(AUTO)
    member.reset(np.zeros((2, 48)))
    member.update(z, np.tile([0, 1], 200), rewards, np.repeat(range(200), 2))
    member.tune(400)
    expected = member.held_out(Evidence.of(member.log))
    assert (member.mean(z[::2]).argmax(axis=1) == right).mean() > 0.9
    for arm in range(2):
        assert abs(np.corrcoef(expected[::2, arm], right)[0, 1]) < 0.25


@pytest.mark.parametrize("are_rivals", [True, False])
def test_the_fit_finds_the_weights_and_whether_arms_are_rivals(are_rivals):
    rng = np.random.default_rng(0)
    expected = rng.random((2, 4000, 3))
    scores = 6 * (0.75 * expected[0] + 0.25 * expected[1])
    chance = np.exp(scores[:, 0]) / (
        np.exp(scores).sum(axis=1) if are_rivals else np.exp(scores[:, 0]) + np.exp(3)
    )
    weights, rivalry = fit_weights(expected, np.zeros(4000, int), 1.0 * (rng.random(4000) < chance))
    assert weights == pytest.approx([0.75, 0.25], abs=0.05)
    assert rivalry == pytest.approx(float(are_rivals), abs=0.1)


def test_arms_that_are_no_rivals_share_how_easy_a_text_is():
    bandit = Bandit(TEAMS, AUTO, encoder=Topics())
    for step in range(320):  # the last arm never sees topic 0 or 1
        arm = TEAMS[step // 12 % (3 if step % 12 < 2 else 4)]
        bandit.update(f"{step % 12} {step}", arm, step % 2)
    bandit.head.first.share_among_arms(Evidence.of(bandit.head.log), share=1)
    hard, easy = bandit.head.first._ease_of(bandit.embed(["0 new", "1 new"]))
    assert easy - hard > 0.2


def test_hashed_words_ignore_case_and_punctuation_and_survive_any_text():
    a, b, other, *odd = HashedWords().embed(["Lost card!", "lost, CARD", "parcel", "", "\0 ?"])
    assert (a @ b, a @ other) == pytest.approx((1, 0))
    assert not np.any(odd)


@pytest.fixture(scope="module")
def small_auto(small_bert):
    extras = {"second": {"max_length": 8, "scale": 2}, "words": {}}
    return AUTO.replace(encoder=small_bert, max_length=24, dtype="float32", extra_encoders=extras)


@pytest.mark.parametrize("half_life", [None, 30])
def test_it_is_a_full_agent_and_goes_on_exactly_when_reopened(small_auto, tmp_path, half_life):
    config = small_auto.replace(half_life=half_life)
    texts, labels = tickets(130)
    twin = NeuralLinear(ARMS, config)
    with NeuralLinear.open(tmp_path, ARMS, config) as agent:
        for each in (agent, twin):
            each.learn_labels(texts[:5], labels[:5])
            late = each.act("my zyzzyva refund")
            decisions = play(each, texts[5:80], labels[5:80])
            each.observe(late.id, 1)
            each.correct(decisions[3].id, "login")
            each.add_arm("other", "help today")
            each.forget(late.id)
    assert b"zyzzyva" not in (tmp_path / "log.sqlite").read_bytes()
    with NeuralLinear.open(tmp_path) as agent:
        assert agent.encoder.views == {"main": 16, "second": 16, "words": WIDTH}
        assert play(agent, texts[80:], labels[80:]) == play(twin, texts[80:], labels[80:])
        assert_same(agent, twin)


def test_a_forgotten_text_leaves_no_trace_in_any_member(small_auto):
    texts, labels = tickets(40)
    agent, twin = (NeuralLinear(ARMS, small_auto) for _ in range(2))
    agent.learn(["zyzzyva late parcel"], ["login"], [1])
    for each in (agent, twin):
        for text, label in zip(texts, labels, strict=True):
            each.learn([text], [label], [float("my" in text)])
    probe = ["zyzzyva late parcel"]
    assert not agent.predict(probe).equals(twin.predict(probe))
    agent.forget(texts=probe)
    assert agent.predict(probe).equals(twin.predict(probe))


def test_it_learns_to_tell_texts_apart_that_differ_only_in_an_emoji(small_auto):
    texts, _ = tickets(200)
    moods = np.random.default_rng(0).choice(["👍", "👎"], 200)
    labels = ["team 0" if mood == "👍" else "team 1" for mood in moods]
    agent = NeuralLinear(TEAMS[:2], small_auto)
    decisions = play(agent, list(map("{} {}".format, texts, moods)), labels)
    assert np.equal([decision.arm for decision in decisions], labels)[100:].mean() > 0.9


def test_models_that_run_side_by_side_embed_a_text_as_in_a_batch(small_auto, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    extras = small_auto.extra_encoders | {"third": {"max_length": 5}}
    encoder = ViewsEncoder(small_auto.replace(dtype="int8", extra_encoders=extras))
    texts, _ = tickets(4)
    assert np.array_equal(encoder.embed(texts[:1]), encoder.embed(texts)[:1])


def test_given_its_first_encoder_alone_it_can_be_loaded(small_auto, tmp_path):
    agent = NeuralLinear(ARMS, small_auto, encoder=TransformerEncoder(small_auto))
    play(agent, *tickets(5))
    agent.save(tmp_path)
    assert_same(NeuralLinear.load(tmp_path), agent)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_arms", [1, 2, 60])
@pytest.mark.parametrize(
    "rewards", [[1e200], [-1e200, 1e200], [0, 1e-300], [0] * 9 + [1], [5, 5.1]]
)
def test_extreme_rewards_and_few_distinct_texts_give_finite_beliefs(rewards, n_arms):
    agent = NeuralLinear(range(n_arms), AUTO, encoder=TwoViews(["good", "words"]))
    for step in range(30):
        agent.observe(agent.act(f"{step % 3} x", precision=0).id, rewards[step % len(rewards)])
    assert np.isfinite(agent.predict("new text")[["mean", "sd"]]).all(axis=None)
    assert min(rewards) <= agent.act("0 x").confidence <= max(rewards)


def test_evaluate_can_judge_it():
    logger = NeuralLinear(TEAMS, Config(policy="greedy"), encoder=Topics())  # all arms tie
    texts = [f"{step % 12} {step}" for step in range(600)]
    for step, decision in enumerate(logger.act(texts)):
        logger.observe(decision.id, to_team(step, step % 12, decision.arm))
    candidate = NeuralLinear(TEAMS, AUTO, encoder=TwoViews(["noise", "good"]))
    candidate.learn_labels([f"{topic} x" for topic in range(6)], (TEAMS * 2)[:6])
    truth = np.equal([decision.arm for decision in candidate.act(texts)], TEAMS * 150).mean()
    estimate = evaluate(candidate, logger.history())
    assert estimate.ci_low < truth < estimate.ci_high < truth + 0.2


def test_with_an_encoder_of_your_own_it_has_one_member():
    agent = NeuralLinear(ARMS, AUTO, encoder=Words())
    play(agent, *tickets(60))
    assert agent.tunings[-1]["weight_main"] == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"extra_encoders": {"second": {"max_lenght": 8}}}, "no key 'max_lenght'.*max_length"),
        ({"extra_encoders": {"words": {"encoder": "x"}}}, "no key 'encoder'"),
        ({"extra_encoders": {"../up": {}}}, "cannot have the name"),
        ({"extra_encoders": {"main": {}}}, "cannot have the name"),
        ({"extra_encoders": {"words": {"scale": "big"}}}, "must be a number above 0"),
        ({"train_at": [5], "max_steps": 1}, "extra_encoders are frozen"),
    ],
)
def test_bad_extra_encoders_are_refused(small_auto, changes, message):
    with pytest.raises(BanditError, match=message):
        NeuralLinear(ARMS, small_auto.replace(**changes))
