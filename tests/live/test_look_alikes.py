"""Texts that the encoder cannot tell apart get one warning, and ordinary ones get none."""

import warnings
from contextlib import contextmanager

import pytest
from helpers import ARMS, tickets

from nlbandit import NeuralLinear

TEXTS, LABELS = tickets(700)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@contextmanager
def warns_once(message):
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        with pytest.warns(UserWarning, match=message) as caught:
            yield
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["please help " * 20 + text for text in TEXTS[:20]], "strip_boilerplate"),
        ([f"สวัสดี{n} " * (2 + n % 8) for n in range(20)], "their language"),
    ],
)
def test_texts_that_get_one_embedding_are_warned_of(frozen, texts, cause):
    one_by_one, in_bulk = NeuralLinear(ARMS, frozen), NeuralLinear(ARMS, frozen)
    with warns_once(cause):
        for text in texts:
            one_by_one.act(text)
    with warns_once(cause):
        in_bulk.learn(texts, LABELS[:20], [1] * 20)


def test_repeats_and_a_few_coincidences_are_no_cause(frozen):
    texts = TEXTS[:400] + ["help", "Help", "help  ", "HELP"] * 10
    texts[::40] = [f"unknown{n}" for n in range(11)]
    assert len(NeuralLinear(ARMS, frozen).act(texts)) == 440
