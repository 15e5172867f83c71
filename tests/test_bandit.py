"""The one learning loop, alone and inside the live agent."""

import numpy as np
import pytest
from helpers import ARMS, Surprised, Words, play, tickets
from numpy.testing import assert_array_equal

from nlbandit import Bandit, BanditError, Config, NeuralLinear
from nlbandit.config.paramfiles import STRATEGIES
from nlbandit.head import BayesianHead

TEXTS, LABELS = tickets(130)


def choices(bandit, texts=TEXTS, labels=LABELS):
    chosen = []
    for text, label in zip(texts, labels, strict=True):
        chosen.append(bandit.choose(text))
        bandit.update(text, chosen[-1], float(chosen[-1] == label))
    return chosen


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_it_makes_the_choices_of_the_live_agent(strategy, small_bert):
    small = {"encoder": small_bert, "tokenizer": None, "max_length": 24, "batch_size": 8}
    config = Config.load(strategy, learning_rate=0.01, **small)
    bandit, agent = Bandit(ARMS, config, seed=3), NeuralLinear(ARMS, config, seed=3)
    assert choices(bandit) == [decision.arm for decision in play(agent, TEXTS, LABELS)]
    assert [phase.after for phase in bandit.phases] == [100] * (strategy != "no_initial")
    assert [phase.losses for phase in bandit.phases] == [phase.losses for phase in agent.phases]
    z = bandit.embed(TEXTS)
    assert_array_equal(bandit.head.mean(z), agent.head.mean(z))


@pytest.mark.parametrize(
    "config", ["adaptive", "router", Config(one_right_arm=True, policy="squarecb", half_life=30)]
)
def test_so_it_does_with_what_we_have_added(config):
    decisions = play(NeuralLinear(ARMS, config, encoder=Words()), TEXTS, LABELS)
    assert choices(Bandit(ARMS, config, encoder=Words())) == [d.arm for d in decisions]


def test_a_schedule_that_watches_sets_off_phases(frozen):
    bandit = Bandit(ARMS, frozen.replace(max_steps=1), schedule=Surprised(after=6))
    choices(bandit, TEXTS[:13], LABELS[:13])
    assert [phase.after for phase in bandit.phases] == [6, 12]


def test_a_reward_for_a_text_chosen_before_a_phase_meets_the_new_encoder(training):
    bandit = Bandit(ARMS, training)
    choices(bandit, TEXTS[:5], LABELS[:5])
    arm = bandit.choose("late parcel")
    bandit.train()
    bandit.update("late parcel", arm, 1)
    assert_array_equal(bandit.samples[-1].embedding, bandit.embed(["late parcel"])[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a", "logn", 1), "Did you mean 'login'"),
        (("a", "login", np.nan), "finite number"),
        ((["a"], "login", 1), "must be a string"),
    ],
)
def test_bad_input_teaches_nothing(arguments, message):
    bandit = Bandit(ARMS, encoder=Words())
    with pytest.raises(BanditError, match=message):
        bandit.update(*arguments)
    assert not bandit.samples


def test_reading_the_head_does_no_work_after_a_load_or_a_failed_call(tmp_path, monkeypatch):
    agent = NeuralLinear(ARMS, Config(), encoder=Words())
    play(agent, TEXTS[:9], LABELS[:9])
    agent.save(tmp_path)
    agent = NeuralLinear.load(tmp_path, encoder=Words())
    waiting = agent.act("late parcel")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Bandit, "settle", lambda _: 1 / 0)
        agent.observe(waiting.id, 1)
    loaded = NeuralLinear.load(tmp_path, encoder=Words())
    monkeypatch.delattr(BayesianHead, "reset")
    assert agent.head.counts.sum() == loaded.head.counts.sum() == 9
