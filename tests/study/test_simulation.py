from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import ARMS, Words, choices, made_up_stream, untimed_phases

from nlbandit import Bandit, BanditError, Config, compare, load_stream, simulate, summarize


def run(config, seed=0, stream=None, **parts):
    stream = stream or load_stream(config, seed)
    return simulate(Bandit(stream.arms, config, seed, **parts), stream)


def test_the_same_seed_repeats_exactly_and_another_does_not(training):
    first, again = run(training), run(training)
    assert first.steps.equals(again.steps)
    assert untimed_phases(first) == untimed_phases(again)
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
    agent = Bandit(stream.arms, training)
    steps = simulate(agent, stream).steps
    assert steps.step[steps.trained == 1].tolist() == [27, 47, 67, 87, 107]
    assert len(agent.samples) == len(stream)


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


def told(stream):
    """The run, and each arm and reward that the bandit has heard of."""
    bandit = Bandit(stream.arms, stream.config, encoder=Words())
    result = simulate(bandit, stream)
    heard = [pair for sample in bandit.samples for pair in sample.rewards.items()]
    return result, pd.DataFrame(heard, columns=["arm", "reward"])


def test_embedding_ahead_changes_no_choice(training):
    stream = load_stream(training)
    one_by_one = choices(Bandit(stream.arms, training), stream.texts, stream.labels)
    assert run(training).steps.arm.tolist() == one_by_one


def test_an_agent_gets_its_arms_reward_and_regret_is_against_the_rows_best():
    table = [{"small": -1.0, "large": -3.5}, {"small": 2.0, "large": 100.0}] * 20
    result, history = told(made_up_stream(40, table=table, shuffle=False))
    earned = np.array([row[arm] for row, arm in zip(table, history.arm, strict=True)])
    assert history.arm.nunique() == 2
    assert result.steps.reward.tolist() == history.reward.tolist() == earned.tolist()
    assert result.steps.regret.tolist() == ([-1, 100] * 20 - earned).tolist()
    with pytest.raises(BanditError, match="rewards other than 0 and 1"):
        made_up_stream(40, table=table, corrections=0.5)
    with pytest.raises(BanditError, match="no rewards for the agent's arm 'huge'"):
        simulate(Bandit(["small", "huge"], encoder=Words()), made_up_stream(40, table=table))


def test_clicks_come_at_their_rates_from_the_seed_and_leave_regret_alone():
    noise = {"click_if_right": 0.5, "click_if_wrong": 0.1}

    def clicks(stream):
        return {id: stream.reward(row, "login") for row, id in enumerate(stream.ids)}

    long = made_up_stream(3000, **noise)
    rates = pd.Series(clicks(long).values()).groupby(np.array(long.labels) == "login").mean()
    assert rates.tolist() == pytest.approx([0.1, 0.5], abs=0.04)
    short = made_up_stream(3000, n_samples=200, shuffle=False, **noise)
    assert clicks(short).items() <= clicks(long).items()
    assert clicks(made_up_stream(3000, seed=1, **noise)) != clicks(long)
    result, history = told(short)
    assert result.steps.reward.tolist() == history.reward.tolist()
    assert result.steps.regret.tolist() == (history.arm != short.labels).tolist()
    assert result.info["parameters"].items() >= noise.items()


def test_a_correction_names_an_arm_of_the_list_that_the_agent_has():
    stream = made_up_stream(40, table=[{"a": 1, "b": 1, "c": 1, "d": 0}] * 40, corrections=1)
    assert {stream.correction(row, "d", among="abd") for row in range(40)} == {"a", "b"}
    assert stream.correction(0, "b", among="abd") is None


def test_the_real_model_learns_from_real_reviews():
    regret = run(Config.load("no_initial", n_samples=1000)).steps.regret
    assert 0.2 < regret[500:].mean() < 0.4


def test_an_edited_stream_is_neither_paired_nor_averaged_with_the_original(frozen, tmp_path):
    stream = load_stream(frozen, 1)
    for edit in ({"labels": stream.labels[::-1]}, {"texts": stream.texts[::-1]}):
        edited = run(frozen, 1, replace(stream, **edit))
        assert compare([edited, run(frozen.replace(name="other"), 1)]).empty
        with pytest.raises(BanditError, match="stream was edited"):
            summarize([run(frozen, 0), edited])
    edited.save(tmp_path)
    with pytest.raises(BanditError, match="edited in another way"):
        run(frozen, 1, replace(stream, labels=["login"] * 120)).save(tmp_path)


def test_what_has_learned_before_is_not_pooled_with_what_is_new(training):
    bandit = Bandit(ARMS, training)
    fresh, used = (simulate(bandit, load_stream(training, seed)) for seed in (0, 1))
    assert (fresh.info["started_with"], used.info["started_with"]) == (0, 120)
    with pytest.raises(BanditError, match="started with was 0, is 120"):
        summarize([fresh, used])
    with pytest.raises(BanditError, match="trained beforehand"):
        summarize([fresh, run(training, 1, encoder=bandit.encoder)])


def test_labels_come_before_the_played_rows_of_a_file_in_its_own_order():
    whole = made_up_stream(50, shuffle=False)
    stream = made_up_stream(50, shuffle=False, n_labelled=10)
    assert [text for text, _ in stream.labelled] + stream.texts == whole.texts


def test_rewards_come_in_batches_and_a_phase_waits_for_one(training):
    config = training.replace(feedback_batch=15, feedback_delay=2)
    bandit = Bandit(ARMS, config)
    known = []
    steps = simulate(bandit, load_stream(config), lambda _: known.append(len(bandit.samples))).steps
    assert known[:33] == [0] * 16 + [15] * 15 + [30] * 2
    assert steps.step[steps.trained == 1].tolist() == [32, 62, 92]


def test_a_rebuild_window_leaves_the_head_only_the_latest_samples(training):
    bandit = Bandit(ARMS, training.replace(rebuild_window=30, n_samples=65))
    phases = simulate(bandit, load_stream(bandit.config)).info["phases"]
    assert [phase["n_embedded"] for phase in phases] == [20, 30, 30]
    assert all(phase["cpu_seconds"] > 0 for phase in phases)
    twin = Bandit(ARMS, Config(), encoder=bandit.encoder)
    for sample in bandit.samples[30:]:
        twin.update(sample.text, *next(iter(sample.rewards.items())))
    z = bandit.embed(["late parcel"])
    np.testing.assert_allclose(bandit.head.mean(z), twin.head.mean(z), atol=1e-4)
