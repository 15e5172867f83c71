"""The one learning loop."""

import numpy as np
import pytest
from helpers import ARMS, Surprised, Words, choices, tickets
from numpy.testing import assert_array_equal

from nlbandit import Bandit, BanditError

TEXTS, LABELS = tickets(130)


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
