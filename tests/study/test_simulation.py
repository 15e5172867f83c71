from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import ARMS, Words, play, tickets

from nlbandit import Bandit, BanditError, Config, NeuralLinear, load_stream, simulate
from nlbandit.data import Dataset, draw_stream, load_dataset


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
    for key in ("phases", "tunings", "parameters"):
        assert plain.info[key] == live.info[key]
    with pytest.raises(BanditError, match="takes no corrections"):
        simulate(Bandit(ARMS, training), load_stream(training.replace(corrections=1)))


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

    class FarthestWin(NearestWin):
        def mean(self, embeddings):
            return -super().mean(embeddings)

    head, stream = NearestWin(), load_stream(frozen)
    steps = run(frozen, head=head, encoder=Words()).steps
    signed = Words().embed(stream.texts) * (steps.reward.to_numpy()[:, None] - 0.5)
    assert head.wins == pytest.approx(np.array([signed[steps.arm == a].sum(0) for a in ARMS]))
    worst = run(frozen, head=FarthestWin(), encoder=Words())
    assert steps.regret.mean() < 0.6 < worst.avg_regret


def made_up(n=300, seed=0, table=None, **values):
    texts, labels = tickets(n)
    data = Dataset.from_table(texts, table, "table") if table else Dataset(texts, labels, "made up")
    return draw_stream(data, Config(dataset="made up", **values), seed)


def told(stream, **values):
    agent = NeuralLinear(stream.arms, stream.config.replace(**values), encoder=Words())
    return simulate(agent, stream), agent.history()


def test_an_agent_gets_its_arms_reward_and_regret_is_against_the_rows_best():
    table = [{"small": -1.0, "large": -3.5}, {"small": 2.0, "large": 100.0}] * 20
    result, history = told(made_up(40, table=table, shuffle=False))
    earned = np.array([row[arm] for row, arm in zip(table, history.arm, strict=True)])
    assert history.arm.nunique() == 2
    assert result.steps.reward.tolist() == history.reward.tolist() == earned.tolist()
    assert result.steps.regret.tolist() == ([-1, 100] * 20 - earned).tolist()
    with pytest.raises(BanditError, match="rewards other than 0 and 1"):
        made_up(40, table=table, corrections=0.5)
    with pytest.raises(BanditError, match="no rewards for the agent's arm 'huge'"):
        simulate(NeuralLinear(["small", "huge"], encoder=Words()), made_up(40, table=table))


def test_clicks_come_at_their_rates_from_the_seed_and_leave_regret_alone():
    noise = {"click_if_right": 0.5, "click_if_wrong": 0.1}

    def clicks(stream):
        return {id: stream.reward(row, "login") for row, id in enumerate(stream.ids)}

    long = made_up(3000, **noise)
    rates = pd.Series(clicks(long).values()).groupby(np.array(long.labels) == "login").mean()
    assert rates.tolist() == pytest.approx([0.1, 0.5], abs=0.04)
    short = made_up(3000, n_samples=200, shuffle=False, **noise)
    assert clicks(short).items() <= clicks(long).items()
    assert clicks(made_up(3000, seed=1, **noise)) != clicks(long)
    result, history = told(short)
    assert result.steps.reward.tolist() == history.reward.tolist()
    assert result.steps.regret.tolist() == (history.arm != short.labels).tolist()
    assert result.info["parameters"].items() >= noise.items()


@pytest.mark.parametrize("chance", [0, 0.5, 1])
def test_corrections_follow_wrong_choices_at_their_rate(chance):
    stream = made_up(corrections=chance, feedback_delay=3)
    result, history = told(stream, policy="epsilon_greedy", policy_options={"epsilon": 1})
    corrected, wrong = history.right_arm.notna(), result.steps.regret == 1
    assert corrected[wrong].mean() == pytest.approx(chance, abs=0.1 * (chance == 0.5))
    assert not corrected[~wrong].any()
    assert (history.right_arm == stream.labels).equals(corrected)
    assert history.reward.tolist() == result.steps.reward.tolist()


def test_labelled_texts_come_from_the_far_end_and_are_learned_first():
    plain, taught = made_up(n_samples=50), made_up(n_samples=50, n_labelled=250)
    assert taught.texts == plain.texts
    assert [text for text, _ in taught.labelled] == made_up().texts[:49:-1]
    assert len(made_up(n_labelled=280)) == 20
    assert told(taught)[0].avg_regret < 0.1 < told(plain)[0].avg_regret
    with pytest.raises(BanditError, match="n_labelled is 251, but"):
        made_up(n_samples=50, n_labelled=251)


def test_a_correction_names_an_arm_of_the_list_that_the_agent_has():
    stream = made_up(40, table=[{"a": 1, "b": 1, "c": 1, "d": 0}] * 40, corrections=1)
    assert {stream.correction(row, "d", among="abd") for row in range(40)} == {"a", "b"}
    assert stream.correction(0, "b", among="abd") is None


def test_a_run_records_own_parts_and_tunings():
    class First:
        def chances(self, mean, sd, n_samples):
            return np.eye(len(mean))[0]

    stream = made_up(80, head="adaptive", normalize=True)
    agent = NeuralLinear(stream.arms, stream.config, policy=First(), encoder=Words())
    result = simulate(agent, stream)
    assert set(result.steps.arm) == {"billing"}
    assert result.info["parts"]["policy"]["name"].endswith("First")
    assert result.info["tunings"] == agent.tunings != []


def test_the_real_model_learns_from_real_reviews():
    regret = run(Config.load("no_initial", n_samples=1000)).steps.regret
    assert 0.2 < regret[500:].mean() < 0.4
