"""One measurement of `light.py`. It uses only documented names, so any release can run it."""

import json
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

STARTED = time.perf_counter()

import numpy as np  # noqa: E402
import psutil  # noqa: E402

from nlbandit import BanditError, NeuralLinear  # noqa: E402

ARMS = ["billing", "delivery", "login"]
Figures = dict[str, float]


class Known:
    """Banking77's embeddings. "7 text" is a copy of a text, a little apart from the others."""

    def __init__(self) -> None:
        with np.load("../texts.npz") as stored:
            self.columns = {name: stored[name].tolist() for name in ("texts", "topics", "teams")}
            self.rows = dict(zip(self.columns["texts"], stored["embeddings"], strict=True))
        self.views = {"main": 384, "e5": 384, "multilingual": 384, "words": 1024}

    def embed(self, texts: list[str]) -> Any:
        return np.array([self.row(text) for text in texts], np.float32)

    def row(self, text: str) -> Any:
        noise = np.random.default_rng(zlib.crc32(text.encode())).normal(0, 0.005, 1152)
        return self.rows.get(text.partition(" ")[2], 0) + np.append(noise, np.zeros(1024))


class Indifferent:
    """A head that costs nothing, for ageing."""

    def reset(self, priors: Any) -> None:
        self.n_arms = len(priors)

    def update(self, embeddings: Any, arms: Any, rewards: Any) -> None:
        pass

    def mean(self, embeddings: Any) -> Any:
        return np.zeros((len(embeddings), self.n_arms))

    def spread(self, embeddings: Any) -> Any:
        return self.mean(embeddings), np.inf


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def megabytes() -> float:
    return psutil.Process().memory_info().rss / 1e6


def on_disk(*folders: str) -> float:
    """In MB. A file with two names counts once."""
    files = [path.stat() for folder in folders for path in Path(folder).rglob("*")]
    return sum({file.st_ino: file.st_size for file in files}.values()) / 1e6


def prepare_start() -> None:
    NeuralLinear.open("first", ARMS).act("Where is my parcel?")


def start() -> Figures:
    agent = NeuralLinear.open("first")
    agent.act("I was charged twice")
    seconds = time.perf_counter() - STARTED
    return {"seconds": seconds, "MB": megabytes(), "torch": "torch" in sys.modules}


def second() -> Figures:
    agents = []
    figures = {}
    for name in ("one", "two"):
        started = time.perf_counter() if agents else STARTED
        before = megabytes() if agents else 0
        agents.append(NeuralLinear.open(name, ARMS))
        agents[-1].act("I was charged twice")
        figures[f"{name}, seconds"] = time.perf_counter() - started
        figures[f"{name}, MB"] = megabytes() - before
    first = on_disk("one")
    return figures | {"one, MB on disk": first, "two, MB on disk": on_disk("one", "two") - first}


def decide() -> Figures:
    """The median of `act` plus `observe` on a short text, with 77 arms and 1,000 rewards."""
    columns = Known().columns
    agent = NeuralLinear(sorted(set(columns["topics"])))
    tickets = list(zip(columns["texts"], columns["topics"], strict=True))

    def play(text: str, label: str) -> None:
        decision = agent.act(text)
        agent.observe(decision.id, decision.arm == label)

    seconds = [timed(lambda ticket=ticket: play(*ticket)) for ticket in tickets[:1000]]
    return {"ms": 1000 * np.median(seconds[700:])}


def labels() -> Figures:
    known = Known()
    texts = [f"0 {text}" for text in known.columns["texts"]]
    answers = known.columns["topics"]
    agent = NeuralLinear(sorted(set(answers)), encoder=known)
    seconds = timed(lambda: agent.learn_labels(texts[:3000], answers[:3000]))
    chosen = [decision.arm for decision in agent.act(texts[3000:])]
    return {"seconds": seconds, "share right": np.mean(np.equal(chosen, answers[3000:]))}


def age(task: str) -> None:
    """20,000 rewarded decisions, of which one in five was made to go to a random arm."""
    known = Known()
    answers = known.columns[task]
    agent = NeuralLinear(sorted(set(answers)), encoder=known)
    head = agent.head
    agent.head = Indifferent()
    rng = np.random.default_rng(0)
    for copy in range(4):
        arms = np.where(rng.random(5000) < 0.8, answers, rng.choice(agent.arms, 5000))
        texts = [f"{copy} {text}" for text in known.columns["texts"]]
        decisions = agent.act(texts, allowed=arms[:, None])
        agent.observe([decision.id for decision in decisions], arms == answers)
    agent.head = head
    agent.save(task)


def old(task: str) -> Figures:
    known = Known()
    started = time.perf_counter()
    agent = NeuralLinear.open(task, encoder=known)
    waiting = agent.act(["a", "b"])
    figures = {"reopen, seconds": time.perf_counter() - started}

    def refused() -> None:
        with suppress(BanditError):
            agent.observe([decision.id for decision in waiting], [1, float("nan")])

    figures["refused batch, seconds"] = timed(refused)
    renamed = agent.config.replace(name="other")
    figures["new name, seconds"] = timed(lambda: setattr(agent, "config", renamed))
    revisions = [
        timed(lambda id=id: (agent.observe(id, 0.5, revise=True), agent.act("c")))
        for id in range(1000, 14_000, 2000)
    ]
    return figures | {"revision, seconds": np.median(revisions)}


JOBS: dict[str, Callable[[], Figures | None]] = {
    "prepare_start": prepare_start,
    "prepare_old_teams": lambda: age("teams"),
    "prepare_old_topics": lambda: age("topics"),
    "old_teams": lambda: old("teams"),
    "old_topics": lambda: old("topics"),
} | {job.__name__: job for job in (start, second, decide, labels)}

if __name__ == "__main__":
    print(json.dumps(JOBS.get(sys.argv[1], dict)() or {}))
