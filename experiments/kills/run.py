"""Does an opened agent survive kills? It is compared with a twin that was never stopped.

python -m experiments.kills.run [N]        needs a system with fork
"""

import os
import random
import signal
import sys
import tempfile
import time
import zlib
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np

from nlbandit import Config, NeuralLinear
from nlbandit.protocols import Floats

ARMS = [f"team {number}" for number in range(77)]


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
    with tempfile.TemporaryDirectory() as scratch:
        kills(Path(scratch), *sys.argv[1:])
