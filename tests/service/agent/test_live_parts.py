"""A researcher's own policy, schedule, head and encoder."""

import pytest
from helpers import ARMS, Surprised, Words, assert_same, play, tickets
from numpy.testing import assert_allclose
from own_parts import Absolute, Fixed
from scipy import stats

from nlbandit import AgentFailed, BanditError, Config, NeuralLinear, load_stream, simulate
from nlbandit.encoder import TransformerEncoder
from nlbandit.head import BayesianHead
from nlbandit.policy import Thompson
from nlbandit.schedule import PhaseSchedule
from nlbandit.trainer import Trainer
from nlbandit.variants.policies import UCB
from nlbandit_service.heads.adaptive import AdaptiveHead

TEXTS, LABELS = tickets(45)
RULES = """
import numpy as np
open(__file__ + ".ran", "w").close()

class Biased:
    def __init__(self, first):
        self.first = first

    def chances(self, mean, sd, n_samples):
        return np.r_[self.first, np.full(len(mean) - 1, (1 - self.first) / (len(mean) - 1))]
"""


def test_an_own_policy_sees_the_allowed_arms_and_its_chances_are_drawn_and_logged():
    agent = NeuralLinear(ARMS, Config(), policy=(policy := Fixed([0.2, 0.8])), encoder=Words())
    agent.learn(TEXTS[:3], ARMS, [1, 0, 1])
    decisions = agent.act(["late parcel"] * 2000, allowed=["login", "billing"])
    assert {(d.arm, d.probability) for d in decisions} == {("billing", 0.2), ("login", 0.8)}
    assert stats.binomtest(sum(d.arm == "login" for d in decisions), 2000, 0.8).pvalue > 1e-3
    table = agent.predict("late parcel", ["login", "billing"])
    assert table.probability.tolist() == [0.2, 0, 0.8]
    assert_allclose(policy.asked[0][:2], table.loc[[0, 2], ["mean", "sd"]].T)
    assert policy.asked[0][2] == 3


def test_a_subclass_of_a_built_in_policy_has_its_own_chances_logged():
    class Floored(Thompson):
        def chances(self, mean, sd, n_samples):
            return 0.7 * super().chances(mean, sd, n_samples) + [0.3, 0, 0]

    agent = NeuralLinear(ARMS, Config(), policy=Floored(Config()), encoder=Words())
    assert_allclose(agent.predict("a").probability, [0.3 + 0.7 / 3, 0.7 / 3, 0.7 / 3], atol=1e-3)


def test_a_part_in_a_file_is_recorded_and_never_imported_by_load(tmp_path):
    (rules := tmp_path / "rules.py").write_text(RULES + f"# {tmp_path.name}")
    config = Config(policy=f"{rules}:Biased", policy_options={"first": 0.9})
    with NeuralLinear.open(tmp_path / "agent", ARMS, config, encoder=Words()) as agent:
        assert {round(d.probability, 2) for d in agent.act(TEXTS)} == {0.9, 0.05}
    record = agent.parts["policy"]
    assert (record["name"], record["options"]) == ("Biased", {"first": 0.9})

    rules.write_text(RULES + "# edited")
    (ran := tmp_path / "rules.py.ran").unlink()
    for reopen in (NeuralLinear.load, NeuralLinear.open):
        with pytest.raises(BanditError, match="policy="):
            reopen(tmp_path / "agent", encoder=Words())
    assert_same(NeuralLinear.load(tmp_path / "agent", encoder=Words(), policy=agent.policy), agent)
    assert not ran.exists()
    edited = NeuralLinear.open(tmp_path / "agent", config=config, encoder=Words())
    assert edited.parts["policy"]["sha256"] not in (None, record["sha256"])


def test_a_watching_schedule_gets_the_errors_first_and_no_question_about_the_future(frozen):
    class Watching(Surprised):
        def due(self, n_samples, last_phase):
            assert n_samples == len(self.errors)
            return n_samples == 30

    config, schedule = frozen.replace(max_steps=1, n_samples=40), Watching(after=0)
    agent = NeuralLinear(ARMS, config, schedule=schedule)
    assert simulate(agent, load_stream(config, 0)).steps.trained.sum() == 1
    history = agent.history()
    assert_allclose(schedule.errors, history.reward - history["mean"], atol=1e-9)


def test_a_watching_schedule_is_stored_through_its_state(frozen, tmp_path):
    config = frozen.replace(max_steps=1)
    with NeuralLinear.open(tmp_path, ARMS, config, schedule=Surprised(after=6)) as agent:
        play(agent, TEXTS[:4], LABELS[:4])
    agent = NeuralLinear.open(tmp_path, schedule=Surprised(after=6))
    play(agent, TEXTS[:4], LABELS[:4])
    assert [phase.after for phase in agent.phases] == [6]


def test_built_in_parts_come_back_with_their_own_configs(training, tmp_path):
    other = training.replace(
        eps=9, exploration_scale=3, pooling="mean", min_samples_required_for_training=7
    )
    parts = {"head": BayesianHead(other), "policy": UCB(other), "schedule": PhaseSchedule(other)}
    agent = NeuralLinear(ARMS, training, encoder=TransformerEncoder(other), **parts)
    play(agent, TEXTS[:10], LABELS[:10])
    agent.save(tmp_path)
    NeuralLinear.load(tmp_path).save(tmp_path)
    loaded = NeuralLinear.load(tmp_path)
    assert play(loaded, TEXTS[:10], LABELS[:10]) == play(agent, TEXTS[:10], LABELS[:10])
    assert_same(loaded, agent)
    assert loaded.parts == agent.parts and len(loaded.parts) == 4 and len(loaded.phases) == 2
    assert NeuralLinear(ARMS, training, encoder=TransformerEncoder(training)).parts == {}


def test_an_adaptive_head_comes_back_with_its_own_prior_scale(tmp_path):
    config = Config.load("adaptive")
    head = AdaptiveHead(config.replace(prior_scale=4))
    agent = NeuralLinear(ARMS, config, head=head, encoder=Words())
    agent.save(tmp_path)
    loaded = NeuralLinear.load(tmp_path, encoder=Words())
    assert loaded.head.config.prior_scale == 4
    assert_same(loaded, agent)


def test_an_encoder_passed_to_load_gets_the_trained_weights_or_is_refused(training, tmp_path):
    agent = NeuralLinear(ARMS, training)
    play(agent, TEXTS, LABELS)
    agent.save(tmp_path)
    assert_same(NeuralLinear.load(tmp_path, encoder=TransformerEncoder(training)), agent)
    for change in ({"pooling": "mean"}, {"max_length": 6}):
        other = TransformerEncoder(training.replace(**change))
        before = other.embed(TEXTS)
        with pytest.raises(BanditError, match="not the one"):
            NeuralLinear.load(tmp_path, encoder=other)
        assert_allclose(other.embed(TEXTS), before)


def test_an_unset_prior_reward_follows_the_number_of_arms(make_agent):
    agent = make_agent(ARMS[:2], prior_reward=None)
    for number in range(18):
        agent.add_arm(f"team {number}")
    assert_allclose(agent.predict("a")["mean"], 1 / 20)


def test_one_right_arm_infers_nothing_from_a_miss_once_an_arm_is_removed(make_agent):
    agent = make_agent(one_right_arm=True)
    agent.remove_arm("login")
    agent.learn(["my password"], ["billing"], [0])
    assert agent.head.counts.tolist() == [1, 0]


def test_a_description_of_no_arm_is_warned_of(make_agent):
    with pytest.warns(UserWarning, match="'biling' matches no arm. Did you mean 'billing'"):
        make_agent(descriptions="biling: money\nLogin: passwords")


def test_a_stored_agent_needs_its_trainer_again_and_goes_on_exactly(training, tmp_path):
    agent = NeuralLinear(ARMS, training, trainer=Absolute)
    play(agent, TEXTS[:25], LABELS[:25])
    agent.save(tmp_path)
    with pytest.raises(BanditError, match="trainer="):
        NeuralLinear.load(tmp_path)
    loaded = NeuralLinear.load(tmp_path, trainer=Absolute)
    for each in (agent, loaded):
        play(each, TEXTS[25:], LABELS[25:])
    assert_same(loaded, agent)
    agent.trainer = Trainer
    assert agent.parts == {} and type(agent.trainer) is Trainer


def test_a_trainers_wrong_answer_loses_no_reward(training, tmp_path):
    odd = type("Odd", (Trainer,), {"losses": lambda *_: None})
    agent = NeuralLinear.open(tmp_path, ARMS, training, trainer=odd)
    with pytest.raises(AgentFailed, match="from `losses`"):
        play(agent, TEXTS, LABELS)
    assert agent.history().reward.count() == len(agent.bandit.samples) == 20
    assert_same(NeuralLinear.load(tmp_path, trainer=odd), agent)
