"""HTML and quotes. `experiments/mail` measures what reading them gains."""

import numpy as np
import pytest
from helpers import ARMS, choices, play, tickets
from hypothesis import given, settings
from hypothesis import strategies as st

from nlbandit import Bandit, Config, NeuralLinear
from nlbandit_service.text.mail import new_and_whole, without_html

STYLED = (
    "<html><head><style>p.Body {margin:4px}</style></head><body><!-- tracked -->"
    '<p class="Body"><span>late</span> par<b>cel</b></p><script>count()</script></body></html>'
)


@pytest.mark.parametrize(
    ("mail", "words"),
    [
        (STYLED, "late parcel"),
        ('<div style="DISPLAY: none"><b>Sale</b></div><p hidden>now</p><p>late</p>', "late"),
        ("The <script> tag fails<br>Thanks", "The <script> tag fails Thanks"),
        (
            "<div>my<br>refund &amp; fee</div><table><tr><td>a</td><td>b</td></table>",
            "my refund & fee a b",
        ),
    ],
)
def test_html_gives_the_words_that_a_reader_sees(mail, words):
    assert without_html(mail).split() == words.split()


@pytest.mark.parametrize(
    "text",
    [
        "3 < 5 and <customer name> > 2",
        "What does <p> mean?  ",
        "a &amp; b",
        "From: Leeds to York, please",
        "> ",
        "Hello,\nFrom: Berlin\nTo: Paris\nWhere is my parcel?",
        "A new request\nName: Ann\nEmail: ann@example.org\nDate: 2026-05-04\nMessage: Late",
    ],
)
def test_a_plain_text_is_left_as_it_is(text):
    assert without_html(text) == text and new_and_whole(text) == (text, text)


@pytest.mark.parametrize(
    "mail",
    [
        "Any news?\n\nOn 3 May, you wrote:\n> Where is\n>\n>> my parcel?",
        "Any news?\r\n\r\nOn 3 May, you wrote:\r\n> Where is my parcel?\r\n",
        "Any news?\n-----Original Message-----\nFrom: Ann\nSent: 3 May\n\nWhere is my parcel?",
        "<div>Any news?</div><blockquote><p>Where is my parcel?</p></blockquote>",
        "<blockquote><p>Where is</p><p>my parcel?</p></blockquote><div>Any news?</div>",
        "Any\n> Where is my parcel?\n\nnews?",
        "Any news?\nOn 4 May 2026, Ann <\nann@example.org> wrote:\n\n> Where is my parcel?",
        "Any news?\nAm 4. Mai 2026 schrieb Ann:\n> Where is my parcel?",
        "Any news?\nDe : a@b.org\nEnvoyé : 4 mai 2026\nÀ : me@b.org\n\nWhere is my parcel?",
        "<p>Any news?</p>\r\n<p><b>From:</b>\r\n Ann<br>\r\n<b>Sent:</b>&nbsp;3 May</p>"
        "<p>Where is my parcel?</p>",
    ],
)
def test_a_reply_is_split_into_its_new_part_and_the_whole(mail):
    assert new_and_whole(without_html(mail)) == ("Any news?", "Any news? Where is my parcel?")


def test_a_bare_quote_is_read_by_every_view():
    assert new_and_whole("> late parcel") == ("late parcel", "late parcel")


def test_each_view_reads_its_part_and_the_history_keeps_the_mail(small_bert):
    small = {"encoder": small_bert, "max_length": 24, "dtype": "float32", "device": "cpu"}
    agent = NeuralLinear(ARMS, Config.load("auto", extra_encoders={"words": {}}, **small))
    reply = "my refund\n> late parcel"
    styled, plain, found, new, whole = (
        agent.embed(text)[0]
        for text in (STYLED, "late parcel", reply, "my refund", "my refund late parcel")
    )
    assert np.array_equal(styled, plain)
    assert np.array_equal(found, np.r_[new[:16], whole[16:]])
    agent.act([STYLED, reply])
    assert agent.history().text.tolist() == [STYLED, reply]


@pytest.mark.parametrize("kind", [Bandit, NeuralLinear])
def test_the_trainer_reads_the_text_that_the_head_does(training, kind):
    texts, labels = tickets(40)
    page = "<html><head><style>" + "p { margin: 0 } " * 20 + "</style></head><p>%s</p></html>"
    plain, mailed = (kind(ARMS, training.replace(strip_html=True)) for _ in range(2))
    step = choices if kind is Bandit else play
    step(plain, texts, labels)
    step(mailed, [page % text for text in texts], labels)
    assert len(plain.phases) == 2
    assert [each.losses for each in mailed.phases] == [each.losses for each in plain.phases]


PIECES = ["<div>", "</p>", "<br>", "<blockquote>", "<script>", "<!--", "<b style>", "\n", "\n> "]
PIECES += ["---", "From: a@b", "Sent: 2026", "On 3 May", " wrote:", ":", " ", "\x02", "é"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES)))
def test_whatever_follows_a_request_it_stays_the_start_of_both_readings(pieces):
    new, whole = new_and_whole(
        without_html("My parcel is late.\n<br>Thanks.<br>\n" + "".join(pieces))
    )
    assert new.startswith("My parcel is late.") and whole.startswith(new)


def test_a_header_may_name_its_sender_without_an_address():
    mail = "Any news?\nVon: Ann\nGesendet: 4. Mai 2026\nAn: me@b.org\n\nWhere is my parcel?"
    assert new_and_whole(mail)[0] == "Any news?"
