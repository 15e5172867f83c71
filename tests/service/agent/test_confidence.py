"""`Decision.confidence`: what decisions like this one have really earned."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers import ARMS, ROOT, Words, assert_same, play, tickets

from nlbandit import Config, NeuralLinear, load_runs, load_stream, simulate, summarize
from nlbandit_service.judging.calibration import Calibration


class Numbers:
    def embed(self, texts):
        return np.array([[0.0 if text in ARMS else float(text)] for text in texts])


class Boastful:
    """It expects 50 to 60 of its first arm, whatever comes."""

    def reset(self, priors):
        pass

    def update(self, embeddings, arms, rewards):
        pass

    def mean(self, embeddings):
        return np.hstack([50 + 10 * embeddings, 0 * embeddings + 49, 0 * embeddings])


def boastful(chance, n, reward=lambda step, hit: hit):
    agent = NeuralLinear(ARMS, Config(policy="greedy"), head=Boastful(), encoder=Numbers())
    rng = np.random.default_rng(0)
    for step in range(n):
        x = rng.random()
        agent.observe(agent.act(str(x)).id, reward(step, float(rng.random() < chance(x))))
    return agent


@pytest.mark.parametrize(
    ("reward", "low", "high"),
    [
        (lambda step, hit: hit, 0, 1),
        (lambda step, hit: 100 * hit - 300, -300, -200),
        (lambda step, hit: 1e6 if step == 500 else hit, 0, 1),
    ],
)
def test_it_is_the_reward_really_earned_on_any_scale_also_with_an_own_head(reward, low, high):
    agent = boastful(lambda x: min(0.1 + x, 0.6), 1000, reward)
    found = [decision.confidence for decision in agent.act(["0.1", "0.7", "0.9"])]
    assert (np.array(found) - low) / (high - low) == pytest.approx([0.2, 0.6, 0.6], abs=0.06)


def test_it_follows_the_lead_over_the_next_arm_where_the_mean_says_nothing():
    rng = np.random.default_rng(0)
    said = rng.random((1000, 2))
    fit = Calibration.fit(np.full(1000, "a"), said, 1.0 * (rng.random(1000) < said[:, 1]))
    assert [fit.confidence([0.5, lead]) for lead in (0.2, 0.8)] == pytest.approx(
        [0.2, 0.8], abs=0.07
    )


def test_the_lead_is_over_the_best_other_arm_even_if_that_is_not_allowed():
    agent = boastful(None, 0)
    offers = [ARMS, ARMS[::2], ARMS[1:]]
    assert [agent.act("0.5", allowed=offer).lead for offer in offers] == [6, 6, -6]


def test_there_is_none_before_twenty_rewards_and_a_stored_one_never_changes():
    agent = boastful(lambda x: 1, 19)
    early = agent.act("0.5", id="early")
    agent.observe("early", 1)
    assert (early.confidence, agent.act("0.5").confidence) == (None, 1)
    assert agent.act("0.5", id="early") == early
    assert agent.history().confidence.isna().tolist() == [True] * 20 + [False]


def test_it_forgets_an_old_record():
    agent = boastful(lambda x: 1, 1300, lambda step, hit: float(step >= 250 and step % 4 == 0))
    assert agent.act("0.5").confidence == pytest.approx(0.25, abs=0.03)


def test_forget_takes_a_reward_out_of_it():
    agent = boastful(lambda x: 1, 30, lambda step, hit: 0.123 if step == 4 else 1)
    assert agent.act("0.5").confidence < 0.99
    agent.forget(5)
    assert agent.act("0.5").confidence == 1


def test_it_is_the_same_after_reopening_and_however_rewards_are_batched(tmp_path):
    texts, labels = tickets(90)
    twin = NeuralLinear(ARMS, Config(), encoder=Words())
    with NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words()) as agent:
        decisions = agent.act(texts[:61])
        twin.act(texts[:61])
        rewards = [d.arm == label for d, label in zip(decisions, labels, strict=False)]
        agent.observe(agent.pending, rewards)
    for id, reward in zip(twin.pending, rewards, strict=True):
        twin.observe(id, reward)
    with NeuralLinear.open(tmp_path, encoder=Words()) as agent:
        assert play(agent, texts[61:], labels[61:]) == play(twin, texts[61:], labels[61:])
    assert_same(NeuralLinear.load(tmp_path, encoder=Words()), twin)
    assert twin.history().confidence[61:].notna().all()


@pytest.mark.parametrize("format", [1, 2])
def test_an_agent_of_an_earlier_release_has_none_on_its_old_decisions(tmp_path, format):
    folder = shutil.copytree(ROOT / f"tests/fixtures/agent-format-{format}", tmp_path / "agent")
    before = NeuralLinear.load(folder).history()
    with NeuralLinear.open(folder) as agent:
        assert agent.history().equals(before)
        play(agent, *tickets(25))
    confidence = NeuralLinear.load(folder).history().confidence
    assert confidence.notna().tolist() == [False] * (len(before) + 20) + [True] * 5


def test_a_move_from_format_2_that_was_cut_short_is_finished(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/agent-format-2", tmp_path / "agent")
    before = NeuralLinear.load(folder)
    NeuralLinear.open(folder).close()
    (folder / "agent.json").write_text('{"format": 2}')  # the log is rewritten first
    NeuralLinear.open(folder).close()
    assert_same(NeuralLinear.load(folder), before)
    assert (folder / "agent.json").read_text() == '{"format": 5}'
    with closing(sqlite3.connect(folder / "log.sqlite")) as log:
        assert log.execute("SELECT count(confidence) FROM entries").fetchone() == (0,)


def test_a_runs_steps_keep_it_as_a_number(frozen, tmp_path):
    agent = NeuralLinear(ARMS, frozen, encoder=Words())
    simulate(agent, load_stream(frozen)).save(tmp_path)
    (run,) = load_runs(tmp_path)
    expected = agent.history().confidence
    assert run.steps.confidence.to_numpy() == pytest.approx(expected.to_numpy(), nan_ok=True)
    assert summarize([run], "confidence").avg_confidence[0] == pytest.approx(expected.mean())


def test_a_flawless_record_does_not_vouch_for_evidence_far_weaker_than_its_own():
    evidence = np.random.default_rng(0).normal(size=(500, 3))
    fit = Calibration.fit(np.full(500, "a"), evidence, np.r_[0, np.ones(499)])
    assert fit.confidence([0, 0, -1]) > 0.95
    assert fit.confidence([0, 0, -5]) < 0.05


@pytest.mark.parametrize(("share", "is_sure"), [(0.45, True), (0.95, False)])
def test_an_arm_that_has_most_texts_needs_more_confidence_to_be_sure(share, is_sure):
    rng = np.random.default_rng(0)
    arms = np.where(rng.random(1000) < share, "common", rng.choice(["a", "b"], 1000))
    fit = Calibration.fit(arms, rng.random((1000, 2)), 1.0 * (rng.random(1000) < 0.98))
    assert fit.is_sure("a", 0.97, precision=0.95) and fit.is_sure("common", 0.999, precision=0.95)
    assert fit.is_sure("common", 0.97, precision=0.95) == is_sure
