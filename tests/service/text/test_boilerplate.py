"""A notice or a footer that most texts share is left out, and nothing else is."""

import numpy as np
import pytest
from helpers import ARMS, Words, play, tickets

from nlbandit import Config, NeuralLinear, simulate
from nlbandit.data import Dataset, draw_stream
from nlbandit_service.text import cleaning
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
        [NOTICE * 2] * 40 + ["", " padded "],
    ],
)
def test_a_short_or_rare_common_part_stays(texts):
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


@pytest.mark.parametrize("tail", ["Reference {}", "{}", "Order A{}, sent from my phone"])
def test_a_burst_of_one_request_keeps_what_it_is_about(tail):
    request = "The invoice charge and the refund price were wrong, please tell me why. "
    agent = NeuralLinear(ARMS, CONFIG, encoder=Words())
    play(agent, *tickets(60))
    burst = [request + tail.format(48213907 + 7919 * number) for number in range(130)]
    decisions = play(agent, burst, ["billing"] * 130)
    assert {decision.arm for decision in decisions[-100:]} == {"billing"}
    assert np.allclose(agent.embed(burst[0]), Words().embed(burst[:1]))


def test_a_large_page_is_not_parsed_again_for_later_texts(monkeypatch):
    agent = NeuralLinear(ARMS, CONFIG, encoder=FirstWords())
    play(agent, *tickets(30))
    page = "<html><body><p>late parcel</p>" + "<b>x</b> " * 1000
    agent.observe(agent.act(page, allowed=["delivery"]).id, 1)
    agent.act("my password")
    parsed = []
    monkeypatch.setattr(cleaning, "without_html", lambda text: parsed.append(text) or text)
    play(agent, *tickets(5, seed=1))
    assert parsed and page not in parsed


def test_it_is_found_in_a_warm_start():
    texts, labels = tickets(30)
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
        agent.learn(texts[:30], labels[:30], [1] * 30)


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
    assert 0 < sum(text.startswith(NOTICE) for text in embedded) < 40
