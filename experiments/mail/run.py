"""`auto` on the same requests in the shapes that mail has. The study of docs/service/texts.md.

make mail
"""

from collections.abc import Callable

import numpy as np

from experiments import cases, tasks
from experiments.languages.run import datasets
from nlbandit import Config, NeuralLinear, simulate
from nlbandit.data import Dataset, Stream, draw_stream

N_TOPICS = 8
N_WORDS = 240
VAGUE = ["Any news on this?", "Hello? Still waiting.", "Please see below. Thanks!", "Any update?"]
SMALL_TALK = [  # model-written
    "I hope that you and your colleagues are having a pleasant week.",
    "Sorry for the long message, but I wanted to give you the whole picture.",
    "I have been a customer for several years and have mostly been happy.",
    "We have just come back from a week at the coast with the children.",
    "I tried to call this morning, but the line was busy for a long time.",
    "My sister suggested that I should write to you and not wait any longer.",
    "Things have been rather hectic at work, so I am only writing now.",
    "The weather here has been dreadful, and everyone has a cold.",
    "I looked at the help pages, but I could not find what I needed.",
    "I am not very good with these things, so please bear with me.",
    "It is best to reach me in the afternoon, since I work early shifts.",
    "Thank you in advance for taking the time to read all of this.",
    "We are also in the middle of moving house, which does not help.",
    "The last person that I spoke to was very friendly and patient.",
    "I would be grateful for an answer before the end of the week.",
    "Please pass this on if somebody else is the right person for it.",
]
SENDERS = ["Support", "you", "Help Desk <help@example.com>"]
FOREIGN_HEADERS = [
    "Von: Hilfe <help@example.com>\nGesendet: {day}. Mai 2026 09:12\nAn: me@example.com",
    "De : Aide <help@example.com>\nEnvoyé : {day} mai 2026 09:12\nÀ : me@example.com",
    "De: Ayuda <help@example.com>\nEnviado el: {day} de mayo de 2026\nPara: me@example.com",
]


class Wrapping:
    """Puts a request into a mail. The details vary from one mail to the next."""

    def __init__(self, requests: list[str], seed: int) -> None:
        self.requests = requests
        self.sentences = datasets()["English"].texts
        self.rng = np.random.default_rng(seed)

    def pick(self, options: list[str]) -> str:
        return options[self.rng.integers(len(options))]

    def html(self, request: str) -> str:
        styles = [
            f"p.Style{n} {{margin:{n % 9}px; font-family:Arial; color:#{n:06x};}}"
            for n in self.rng.integers(2**24, size=self.rng.integers(2, 9))
        ]
        body = f'<p class="Body"><span style="font-size:11.0pt">{request}</span></p>'
        logo = '<table width="420"><tr><td><img src="cid:logo.png"></td></tr></table>'
        head = f"<head><style>{' '.join(styles)}</style></head>"
        return f"<html>{head}<body>{body}{logo}</body></html>"

    def quoted(self, new: str, earlier: str) -> str:
        day = self.rng.integers(1, 29)
        sender = self.pick(SENDERS)
        layouts = [
            f"{new}\n\nOn {day} May, {sender} wrote:\n> {earlier}",
            f"{new}\n\nOn {day} May, Support wrote:\n> Thanks for writing. That is sorted out.\n>\n"
            f"> On {day} April, you wrote:\n>> {earlier}",
            f"{new}\n\n-----Original Message-----\nFrom: {sender}\nSent: {day} May\n\n{earlier}",
        ]
        return self.pick(layouts)

    def above_a_quote(self, request: str) -> str:
        return self.quoted(request, self.earlier())

    def earlier(self) -> str:
        return f"{self.pick(self.requests)} {self.pick(self.requests)}"

    def above_outlook_html(self, request: str) -> str:
        fields = {"From": "help@example.com", "Sent": "4 May 2026", "To": "me@example.com"}
        header = "<br>\r\n".join(f"<b>{name}:</b>&nbsp;{value}" for name, value in fields.items())
        return f"<p>{request}</p>\r\n<p>{header}</p>\r\n<p>{self.earlier()}</p>"

    def above_a_foreign_header(self, request: str) -> str:
        header = self.pick(FOREIGN_HEADERS).format(day=self.rng.integers(1, 29))
        return f"{request}\n\n{header}\n\n{self.earlier()}"

    def below_a_quote(self, request: str) -> str:
        return f"Hello,\n\n> {self.earlier()}\n\n{request}"

    def only_in_the_quote(self, request: str) -> str:
        return self.quoted(self.pick(VAGUE), request)

    def amid_small_talk(self, request: str) -> str:
        return self.amid(SMALL_TALK, request)

    def amid_articles(self, request: str) -> str:
        return self.amid(self.sentences, request)

    def amid(self, sentences: list[str], request: str) -> str:
        words = " ".join(self.pick(sentences) for _ in range(40)).split()[:N_WORDS]
        return " ".join([*words[: N_WORDS // 2], request, *words[N_WORDS // 2 :]])

    def any_reply(self, request: str) -> str:
        shapes: list[Callable[[str], str]] = [str, self.above_a_quote, self.only_in_the_quote]
        return shapes[self.rng.integers(len(shapes))](request)

    def bare(self, request: str) -> str:
        return request


SHAPES = ["bare", "html", "above_a_quote", "only_in_the_quote", "any_reply"]
SHAPES += ["above_outlook_html", "above_a_foreign_header", "below_a_quote"]
SHAPES += ["amid_small_talk", "amid_articles"]


def stream(shape: str, seed: int, split: str) -> Stream:
    """All of the split's texts on eight topics. The seed chooses the topics too."""
    data = tasks.topics()
    topics = np.random.default_rng(seed).choice(data.arms, N_TOPICS, replace=False)
    rows = [row for row in data.ids(split) if data.labels[row] in topics]
    requests = [data.texts[row] for row in rows]
    wrap = getattr(Wrapping(requests, seed), shape)
    mails = Dataset(list(map(wrap, requests)), [data.labels[row] for row in rows], shape)
    return draw_stream(mails, Config(dataset="mail"), seed)


def play(shape: str, seed: int, split: str) -> dict[str, float]:
    mails = stream(shape, seed, split)
    run = simulate(NeuralLinear(mails.arms, "auto", seed), mails)
    return {"right": run.avg_reward, "late": run.steps.reward[len(mails) // 2 :].mean()}


if __name__ == "__main__":
    cases.main(play, {"shape": SHAPES}, "mail/runs.csv")
