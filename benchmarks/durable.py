"""What an opened agent costs beside one in memory.

python -m benchmarks.durable [PRESET]     needs Banking77 and an idle machine
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.live import REPEATS, Known, aged, decide
from benchmarks.measure import side_by_side
from nlbandit import Config, NeuralLinear, load_stream
from nlbandit.parts.building import build


def timings(scratch: Path, preset: str = "adaptive") -> None:
    stream = load_stream(Config(dataset="banking77", n_samples=2000 + REPEATS))
    config = Config.load(preset, device="cpu")
    tickets = [*zip(stream.texts, stream.labels, strict=True)]
    encoder = build("encoder", config)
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        timings(Path(scratch), *sys.argv[1:])
