from dataclasses import replace

import numpy as np
import pytest
from helpers import Words, play

from nlbandit import Config, NeuralLinear, load_stream, simulate


def run(config, seed=0, stream=None, **parts):
    stream = stream or load_stream(config, seed)
    return simulate(NeuralLinear(stream.arms, config, seed, **parts), stream)


def test_the_same_seed_repeats_exactly_and_another_does_not(training):
    first, again = run(training), run(training)
    assert first.steps.equals(again.steps)
    assert first.info["phases"] == again.info["phases"]
    assert not first.steps.arm.equals(run(training, seed=1).steps.arm)
    assert first.steps.step[first.steps.trained == 1].tolist() == [20, 40, 60, 80, 100, 120]


@pytest.mark.parametrize("delay", [0, 7])
def test_later_labels_change_no_earlier_choice(training, delay):
    config = training.replace(feedback_delay=delay)
    stream = load_stream(config)
    altered = replace(stream, labels=stream.labels[:50] + ["login"] * 70)
    arms, other = run(config).steps.arm, run(config, stream=altered).steps.arm
    assert arms[: 51 + delay].equals(other[: 51 + delay])
    assert not arms.equals(other)


def test_delayed_rewards_arrive_that_many_steps_late_and_all_arrive(training):
    stream = load_stream(training.replace(feedback_delay=7))
    agent = NeuralLinear(stream.arms, training)
    steps = simulate(agent, stream).steps
    assert steps.step[steps.trained == 1].tolist() == [27, 47, 67, 87, 107]
    assert agent.pending == []


def test_embedding_ahead_gives_the_choices_of_a_live_agent(training):
    stream = load_stream(training)
    live = play(NeuralLinear(stream.arms, training), stream.texts, stream.labels)
    steps = run(training).steps
    assert steps.arm.tolist() == [decision.arm for decision in live]
    assert steps.regret.tolist() == [
        int(a != b) for a, b in zip(steps.arm, stream.labels, strict=True)
    ]


def test_strategies_that_share_a_seed_agree_until_one_trains(training, frozen):
    assert run(training).steps.arm[:20].equals(run(frozen).steps.arm[:20])


def test_a_schedule_head_and_encoder_of_ones_own(training, frozen):
    class Squares:
        def due(self, n_samples, last_phase):
            return n_samples in (49, 100)

    steps = run(training, schedule=Squares()).steps
    assert steps.step[steps.trained == 1].tolist() == [49, 100]

    class NearestWin:
        def reset(self, priors):
            self.wins = np.zeros_like(priors)

        def update(self, embeddings, arms, rewards):
            np.add.at(self.wins, arms, embeddings * (rewards[:, None] - 0.5))

        def mean(self, embeddings):
            return embeddings @ self.wins.T

        def spread(self, embeddings):
            return np.full((len(embeddings), 3), 0.1), np.full(3, np.inf)

    assert run(frozen, head=NearestWin(), encoder=Words()).avg_regret < 0.6


def test_the_real_model_learns_from_real_reviews():
    regret = run(Config.load("no_initial", n_samples=1000)).steps.regret
    assert 0.2 < regret[500:].mean() < 0.4
