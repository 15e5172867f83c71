"""Simulating a live agent."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from helpers import ARMS, Words, made_up_stream, play, run_seeds, untimed_phases

from nlbandit import Bandit, BanditError, NeuralLinear, load_stream, simulate
from nlbandit.data import load_dataset


def run(config):
    stream = load_stream(config)
    return simulate(NeuralLinear(stream.arms, config), stream)


def test_embedding_ahead_gives_the_choices_and_beliefs_of_a_live_agent(training):
    stream = load_stream(training)
    live, ahead = (NeuralLinear(stream.arms, training) for _ in range(2))
    decisions = play(live, stream.texts, stream.labels)
    steps = simulate(ahead, stream).steps
    assert steps.arm.tolist() == [decision.arm for decision in decisions]
    right = [d.arm == label for d, label in zip(decisions, stream.labels, strict=True)]
    assert steps.reward.tolist() == ahead.history().reward.tolist() == right
    assert steps.regret.tolist() == [not hit for hit in right]
    texts = load_dataset(training).texts
    assert [texts[i] for i in steps.sample_id] == ahead.history().text.tolist()
    chances = [decision.probability for decision in decisions]
    assert ahead.history().probability.tolist() == pytest.approx(chances, abs=1e-3)
    assert steps[["probability", "mean"]].equals(ahead.history()[["probability", "mean"]])


@pytest.mark.parametrize("change", [{}, {"feedback_delay": 7}, {"head": "adaptive"}])
def test_a_plain_bandit_has_the_run_of_a_live_agent_without_its_confidence(training, change):
    stream = load_stream(training.replace(**change))
    plain, live = simulate(Bandit(ARMS, stream.config), stream), run(stream.config)
    pd.testing.assert_frame_equal(plain.steps, live.steps.drop(columns="confidence"))
    assert untimed_phases(plain) == untimed_phases(live)
    for key in ("tunings", "parameters"):
        assert plain.info[key] == live.info[key]
    with pytest.raises(BanditError, match="takes no corrections"):
        simulate(Bandit(ARMS, training), load_stream(training.replace(corrections=1)))


def told(stream, **values):
    agent = NeuralLinear(stream.arms, stream.config.replace(**values), encoder=Words())
    return simulate(agent, stream), agent.history()


@pytest.mark.parametrize("chance", [0, 0.5, 1])
def test_corrections_follow_wrong_choices_at_their_rate(chance):
    stream = made_up_stream(corrections=chance, feedback_delay=3)
    result, history = told(stream, policy="epsilon_greedy", policy_options={"epsilon": 1})
    corrected, wrong = history.right_arm.notna(), result.steps.regret == 1
    assert corrected[wrong].mean() == pytest.approx(chance, abs=0.1 * (chance == 0.5))
    assert not corrected[~wrong].any()
    assert (history.right_arm == stream.labels).equals(corrected)
    assert history.reward.tolist() == result.steps.reward.tolist()


def test_labelled_texts_come_from_the_far_end_and_are_learned_first():
    plain, taught = made_up_stream(n_samples=50), made_up_stream(n_samples=50, n_labelled=250)
    assert taught.texts == plain.texts
    assert [text for text, _ in taught.labelled] == made_up_stream().texts[:49:-1]
    assert len(made_up_stream(n_labelled=280)) == 20
    assert told(taught)[0].avg_regret < 0.1 < told(plain)[0].avg_regret
    with pytest.raises(BanditError, match="n_labelled is 251, but"):
        made_up_stream(n_samples=50, n_labelled=251)


def test_a_run_records_own_parts_and_tunings():
    class First:
        def chances(self, mean, sd, n_samples):
            return np.eye(len(mean))[0]

    stream = made_up_stream(80, head="adaptive", normalize=True)
    agent = NeuralLinear(stream.arms, stream.config, policy=First(), encoder=Words())
    result = simulate(agent, stream)
    assert set(result.steps.arm) == {"billing"}
    assert result.info["parts"]["policy"]["name"].endswith("First")
    assert result.info["tunings"] == agent.tunings != []


@pytest.mark.parametrize("change", [{}, {"live": True}, {"corrections": 0.5}, {"head": "blend"}])
def test_a_run_has_a_confidence_only_if_it_needs_the_live_agent(frozen, tmp_path, change):
    (run,) = run_seeds(frozen.replace(out=tmp_path, n_samples=30, **change))
    assert ("confidence" in run.steps) == bool(change)


@pytest.mark.parametrize(
    "change", [{}, {"live": True}, {"head": "adaptive"}, {"strip_html": True}], ids=str
)
def test_an_edit_in_the_service_stops_new_seeds_only_where_it_ran(
    frozen, tmp_path, monkeypatch, change
):
    config = frozen.replace(out=tmp_path, n_samples=10, **change)
    run_seeds(config)
    monkeypatch.setattr("nlbandit_service.fingerprint.CODE", "edited")
    refusal = pytest.raises(BanditError, match="code is not the same")
    with refusal if change else nullcontext():
        assert len(run_seeds(config.replace(n_seeds=2))) == 2
