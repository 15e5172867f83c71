"""Small stand-ins, so that most tests need no download and take milliseconds."""

import os
import re
import sys
import zlib
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal

from nlbandit import Config
from nlbandit.data import Dataset, draw_stream
from nlbandit.results import Run

ROOT = Path(__file__).parent.parent
TOPICS = {
    "billing": ["invoice", "charge", "refund", "price"],
    "delivery": ["parcel", "courier", "late", "address"],
    "login": ["password", "locked", "account", "code"],
}
FILLER = ["my", "the", "is", "please", "help", "with", "today", "again"]
ARMS = list(TOPICS)


def tickets(n, seed=0):
    """Made-up texts whose label follows from their words."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(ARMS, n).tolist()
    words = [[*rng.choice(TOPICS[a], 2), *rng.choice(FILLER, rng.integers(3, 9))] for a in labels]
    return [" ".join(rng.permutation(text)) for text in words], labels


class Words:
    """An encoder with no network: the sum of a fixed random vector per word, at unit length."""

    def embed(self, texts):
        rows = [sum(map(self.vector, text.split()), np.full(24, 0.3)) for text in texts]
        rows = np.reshape(rows, (len(texts), 24))
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    @staticmethod
    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).normal(size=24)


class Surprised:
    """A schedule with a memory: it trains once it has watched this many errors."""

    def __init__(self, after):
        self.after, self.errors = after, []

    def watch(self, errors):
        self.errors.extend(errors)

    def due(self, n_samples, last_phase):
        return len(self.errors) >= last_phase + self.after

    def state(self):
        return self.errors

    def restore(self, state):
        self.errors = state


def play(agent, texts, labels):
    """Decide and pay one text at a time. Returns the decisions."""
    decisions = []
    for text, label in zip(texts, labels, strict=True):
        decisions.append(agent.act(text))
        agent.observe(decisions[-1].id, float(decisions[-1].arm == label))
    return decisions


def assert_same(agent, twin, texts=("late parcel", "my password", "the invoice"), **tolerance):
    """Equal books and beliefs: to the last bit, unless a tolerance is given."""
    assert (agent.arms, agent.pending, agent.tunings) == (twin.arms, twin.pending, twin.tunings)
    tolerance = tolerance or {"check_exact": True}
    histories = (each.history().drop(columns="time") for each in (agent, twin))
    assert_frame_equal(*histories, **tolerance)
    assert_frame_equal(agent.predict(texts), twin.predict(texts), **tolerance)


def finish(process):
    stdout, stderr = process.communicate(timeout=240)
    return process.returncode, stdout, stderr


TEAMS = [f"team {number}" for number in range(4)]


def direction(word, width=48):
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=width) / width**0.5


class Topics:
    """The text "3 17" is the 17th of topic 3, and "3+4 17" lies between two topics."""

    def embed(self, texts):
        topics = [sum(map(direction, text.split()[0].split("+"))) for text in texts]
        own = np.array([direction(text) for text in texts])
        rows = topics + 0.5 * own + 0.6 * direction("")  # real texts, too, share a direction
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def to_team(step, topic, arm):
    return float(arm == TEAMS[topic % 4])


def run(bandit, reward, steps, n_topics=12, seed=0):
    """Each step's reward. `reward` takes the step, the topic and the chosen arm."""
    earned = []
    for step in steps:
        topic = np.random.default_rng([seed, step]).integers(n_topics)
        text = f"{topic} {seed}-{step}"
        arm = bandit.choose(text)
        earned.append(reward(step, topic, arm))
        bandit.update(text, arm, earned[-1])
    return np.array(earned, float)


def run_seeds(config):
    """The function of this name in `run.ipynb`."""
    cells = nbformat.read(ROOT / "notebooks" / "run.ipynb", 4).cells
    names = {"os": os, "sys": sys}
    for mark in ("import nlbandit", "def run_seeds"):
        exec(next(cell.source for cell in cells if mark in cell.source), names)
    return names["run_seeds"](config)


def made_up(name, seed, regret, arms=("a",), stream="s"):
    steps = pd.DataFrame({"step": range(1, len(arms) + 1), "arm": list(arms), "regret": regret})
    steps["reward"] = 1 - steps.regret
    info = {
        "format": 1,
        "parameters": {},
        "data": {"stream": stream},
        "seconds": seed,
        "phases": [],
    }
    return Run(name, seed, steps, info)


def runs_of(**regrets):
    return [made_up(name, *pair) for name, values in regrets.items() for pair in enumerate(values)]


def choices(bandit, texts, labels):
    """The same as `play`, for a plain bandit. Returns the arms."""
    chosen = []
    for text, label in zip(texts, labels, strict=True):
        chosen.append(bandit.choose(text))
        bandit.update(text, chosen[-1], float(chosen[-1] == label))
    return chosen


def teach(bandit, texts, arms, rewards, train=True):
    """Give a plain bandit a log. A phase can start only at its end."""
    for row, sample in enumerate(zip(texts, arms, rewards, strict=True), start=1):
        bandit.update(*sample, train=train and row == len(texts))


def made_up_stream(n=300, seed=0, table=None, **values):
    texts, labels = tickets(n)
    data = Dataset.from_table(texts, table, "table") if table else Dataset(texts, labels, "made up")
    return draw_stream(data, Config(dataset="made up", **values), seed)


def prose(path):
    cells = nbformat.read(path, 4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


def run_examples(page):
    """Run a page's Python examples one after the other, in the current folder."""
    for folder in ("figures", "notebooks"):
        Path(folder).symlink_to(ROOT / folder)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    assert examples
    exec("\n".join(examples), {})


def untimed_phases(run):
    return [phase | {"cpu_seconds": None} for phase in run.info["phases"]]


def lora_trainer():
    """The class that `docs/api.md` shows."""
    from nlbandit.trainer import Trainer

    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text("utf-8"), re.S)
    (example,) = [each for each in examples if "class LoRA" in each]
    names = {"Trainer": Trainer, "torch": sys.modules["torch"]}
    exec(example.partition("\nrun = ")[0], names)
    return names["LoRA"]
