"""A notice or a footer that most texts share is left out, and nothing else is."""

import numpy as np
import pytest
from helpers import ARMS, Words, play, tickets

from nlbandit import Config, NeuralLinear, simulate
from nlbandit.data import Dataset, draw_stream
from nlbandit_service.text.boilerplate import strip

NOTICE = "This message comes from outside the company. Do not open its attachments.\n"
FOOTER = "\nSent from the help centre, which is open on weekdays from nine to five"
BARE = [
    *["Where is my parcel?", "Whose card is this", "Why was I charged twice?", "配達が遅いです"],
    *["A refund, please", "login fails", "I lost my card!", "It came broken"],
]
CONFIG = Config.load("auto")


class FirstWords(Words):
    def embed(self, texts):
        return super().embed([" ".join(text.split()[:12]) for text in texts])


@pytest.mark.parametrize(("notice", "footer"), [(NOTICE, ""), ("", FOOTER), (NOTICE, FOOTER)])
def test_what_most_texts_share_is_left_out(notice, footer):
    texts = [notice + text + footer for text in BARE] + ["No notice here"]
    assert strip(texts, texts) == [*BARE, "No notice here"]


@pytest.mark.parametrize(
    "texts",
    [
        [f"Dear support team, {text}" for text in BARE],
        [NOTICE + text for text in BARE[:3]] + BARE,
        [NOTICE + text for text in BARE[:3]] * 20,
        [NOTICE * 2] * 40 + ["", " padded "],
    ],
)
def test_a_short_or_rare_common_part_stays_and_so_does_a_repeated_text(texts):
    assert strip(texts, texts) == texts


def test_a_text_that_is_all_boilerplate_stays_whole():
    assert strip([NOTICE], [NOTICE + text for text in BARE]) == [NOTICE]


@pytest.mark.filterwarnings("error")
def test_an_agent_learns_behind_a_notice_and_reopens(tmp_path):
    texts, labels = tickets(150)
    texts = [NOTICE + text + FOOTER for text in texts]
    with NeuralLinear.open(tmp_path, ARMS, CONFIG, encoder=FirstWords()) as agent:
        chosen = [decision.arm for decision in play(agent, texts, labels)]
    assert np.equal(chosen, labels)[75:].mean() > 0.85
    reopened = NeuralLinear.load(tmp_path, encoder=FirstWords())
    assert reopened.predict(texts[:3]).equals(agent.predict(texts[:3]))


def test_it_is_found_before_any_reward_and_in_a_warm_start():
    texts, labels = tickets(30)
    bare, wrapped = (NeuralLinear(ARMS, CONFIG, encoder=FirstWords()) for _ in range(2))
    for text in texts:
        is_same = bare.act(text).mean == wrapped.act(NOTICE + text).mean
    assert is_same
    bare, wrapped = (NeuralLinear(ARMS, CONFIG, encoder=FirstWords()) for _ in range(2))
    bare.learn(texts, labels, [1] * 30)
    wrapped.learn([NOTICE + text for text in texts], labels, [1] * 30)
    assert wrapped.predict(NOTICE + texts[0])["mean"].equals(bare.predict(texts[0])["mean"])


def test_a_text_is_cleaned_alike_in_every_call_alone_or_in_a_batch():
    texts, labels = tickets(100)
    texts = [NOTICE + text + FOOTER for text in texts]
    agent = NeuralLinear(ARMS, CONFIG.replace(policy="greedy"), encoder=FirstWords())
    for is_known in (False, True):
        embeddings = agent.embed(texts)
        assert np.array_equal(embeddings, [agent.embed(text)[0] for text in texts])
        assert (len(np.unique(embeddings, axis=0)) > 50) == is_known
        best = agent.predict(texts)["mean"].to_numpy().reshape(100, 3).max(axis=1)
        decisions = agent.act(texts)
        assert np.allclose([decision.mean for decision in decisions], best)
        agent.observe([d.id for d in decisions], np.equal([d.arm for d in decisions], labels))
    # The first batch was decided before the notice was known, and is learned without it.
    assert np.array_equal([each.embedding for each in agent.bandit.samples[:100]], embeddings)


def test_a_simulation_embeds_few_texts_before_it_knows_their_notice():
    embedded = []

    class Noting(Words):
        def embed(self, texts):
            embedded.extend(texts)
            return super().embed(texts)

    texts, labels = tickets(200)
    data = Dataset([NOTICE + text for text in texts], labels, "noticed")
    stream = draw_stream(data, Config(dataset="noticed", split="all"), seed=0)
    simulate(NeuralLinear(ARMS, CONFIG, encoder=Noting()), stream)
    assert 0 < sum(text.startswith(NOTICE) for text in embedded) < 20
