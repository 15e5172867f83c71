"""What an opened agent costs beside one in memory, and whether it survives kills.

python benchmarks/durable.py time [PRESET]     needs Banking77 and an idle machine
python benchmarks/durable.py kills [N]         needs a system with fork
"""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
import zlib
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
from live import REPEATS, Known, aged, decide
from measure import side_by_side

from nlbandit import Config, NeuralLinear, load_stream
from nlbandit.encoder import TransformerEncoder
from nlbandit.protocols import Floats

ARMS = [f"team {number}" for number in range(77)]


def timings(scratch: Path, preset: str = "adaptive") -> None:
    stream = load_stream(Config(dataset="banking77", n_samples=2000 + REPEATS))
    config = Config.load(preset, device="cpu")
    tickets = [*zip(stream.texts, stream.labels, strict=True)]
    encoder = TransformerEncoder(config)
    known = Known(encoder, tickets[:2000])
    fresh = tickets[2000:]

    agents = []
    for age in (5000, 50_000):
        agent = aged(config, encoder, known, age)
        agents.append(agent)
        agent.save(scratch / str(age))
        agents.append(NeuralLinear.open(scratch / str(age)))
    print("The agents are aged. From here on the machine must be idle.", flush=True)
    works = [decide(agent, iter(fresh)) for agent in agents]
    memory, young, old_memory, old = side_by_side(*works, repeats=REPEATS)
    print(f"{preset}: act + observe takes {memory * 1e3:.1f} ms in memory at 5,000 decisions")
    print(f"opened against in memory: {young / memory:.2f}x, and {old / old_memory:.2f}x at 50,000")
    print(f"opened, 50,000 against 5,000: {old / young:.2f}x")

    (embedding,) = side_by_side(lambda: encoder.embed(stream.texts[:1000]), repeats=1)
    embedding *= 50
    shutil.copytree(scratch / "50000", scratch / "killed")  # its files as a kill leaves them
    started = time.perf_counter()
    NeuralLinear.open(scratch / "killed").act("Where is my card?")
    reopening = time.perf_counter() - started
    print(f"reopening and deciding {reopening:.1f} s, embedding {embedding:.0f} s", end=": ")
    print(f"{reopening / embedding:.3f}x")
    print(f"the log takes {(scratch / 'killed' / 'log.sqlite').stat().st_size / 1e6:.0f} MB")


class Hashed:
    """No network, so that nearly every kill lands in the log's code."""

    def embed(self, texts: Sequence[str]) -> Floats:
        rows = [np.random.default_rng(zlib.crc32(text.encode())).normal(size=16) for text in texts]
        return np.reshape(rows, (len(texts), 16))


def call(agent: NeuralLinear, number: int) -> None:
    """Call number `number` of an endless script. None of them is harmless to send twice."""
    if number % 3 == 0:
        agent.act([f"text {number}", f"other {number}"])
    elif number % 3 == 1:
        agent.observe(agent.pending, [1, 0])
    elif number % 45 == 2:
        agent.forget(agent.history().id.iloc[-1])
    else:
        agent.learn([f"old {number}"] * 2, ARMS[:2], [0, 1])


def same(agent: NeuralLinear, twin: NeuralLinear) -> bool:
    tables = [(a.history().drop(columns="time"), a.predict("probe")) for a in (agent, twin)]
    return all(ours.equals(theirs) for ours, theirs in zip(*tables, strict=True))


def kills(scratch: Path, n_kills: str = "200") -> None:
    config = Config(policy="epsilon_greedy")
    rng = random.Random(0)
    in_flight = total = 0
    for kill in range(int(n_kills)):
        if kill % 10 == 0:  # so that some kills hit the folder's creation
            folder = scratch / str(kill)
            done = 0
            twin = NeuralLinear(ARMS, config, encoder=Hashed())
        receipts, sender = os.pipe()
        child = os.fork()
        if child == 0:
            agent = NeuralLinear.open(folder, ARMS, config, encoder=Hashed())
            for number in count(done):
                call(agent, number)
                os.write(sender, b".")
        os.close(sender)
        # One kill in five may come while it is still opening.
        acknowledged = len(os.read(receipts, 1)) if kill % 5 else 0
        time.sleep(rng.uniform(0, 0.1))
        os.kill(child, signal.SIGKILL)
        if os.waitpid(child, 0)[1] != signal.SIGKILL:
            sys.exit(f"Before kill {kill}, the agent failed by itself.")
        with os.fdopen(receipts, "rb") as pipe:
            acknowledged += len(pipe.read())
        for number in range(done, done + acknowledged):
            call(twin, number)
        done += acknowledged
        total += acknowledged
        with NeuralLinear.open(folder, ARMS, config, encoder=Hashed()) as agent:
            if not same(agent, twin):  # then the call in flight must have happened, and whole
                call(twin, done)
                done += 1
                in_flight += 1
            if not same(agent, twin):
                sys.exit(f"Kill {kill} lost a call, or counted one twice.")
    print(f"{n_kills} kills among {total} acknowledged calls: none lost, none counted twice.")
    print(f"In {in_flight}, the call in flight had been stored whole.")


if __name__ == "__main__":
    if sys.argv[1:2] not in (["time"], ["kills"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        {"time": timings, "kills": kills}[sys.argv[1]](Path(scratch), *sys.argv[2:])
