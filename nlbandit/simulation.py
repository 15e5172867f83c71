"""Play a stream to an agent. The labels stay here: the agent gets texts and its own rewards."""

import importlib.metadata
import os
import platform
import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import pandas as pd
import torch

from nlbandit.agent import NeuralLinear
from nlbandit.data import Stream
from nlbandit.errors import BanditError
from nlbandit.ledger import Id
from nlbandit.results import FORMAT, Run

STREAM_KEYS = {"dataset", "text_column", "label_column", "n_samples", "split", "feedback_delay"}


def simulate(
    agent: NeuralLinear, stream: Stream, progress: Callable[[int], object] | None = None
) -> Run:
    """Let the agent decide on each text in turn. `progress` is called with each step's number."""
    if not set(agent.arms) & set(stream.arms):
        raise BanditError("The agent has none of the stream's arms, so it could never be right.")
    started, cpu_started = time.perf_counter(), time.process_time()
    first_phase = len(agent.phases)
    owed: deque[tuple[Id, float]] = deque()
    rows, embedded = [], 0
    for step, (text, label) in enumerate(zip(stream.texts, stream.labels, strict=True), start=1):
        if embedded < step:  # between phases the encoder is fixed, so bulk changes no choice
            embedded += agent.prefetch(stream.texts[step - 1 :])
        decision = agent.act(text)
        reward = int(decision.arm == label)
        owed.append((decision.id, reward))
        n_phases = len(agent.phases)
        if len(owed) > stream.config.feedback_delay:
            agent.observe(*owed.popleft())
        trained = len(agent.phases) - n_phases
        if trained:
            embedded = step
        rows.append((step, stream.ids[step - 1], decision.arm, reward, 1 - reward, trained))
        if progress:
            progress(step)
    for id, paid in owed:
        agent.observe(id, paid, train=False)

    config = agent.config.replace(seed=stream.seed, **stream.config.model_dump(include=STREAM_KEYS))
    info = {
        "format": FORMAT,
        "parameters": config.model_dump(mode="json", exclude={"out", "overwrite", "n_seeds"}),
        "data": stream.provenance(),
        "versions": _versions(),
        "hardware": _hardware(agent),
        "seconds": round(time.perf_counter() - started, 3),
        "cpu_seconds": round(time.process_time() - cpu_started, 3),
        "phases": [asdict(phase) for phase in agent.phases[first_phase:]],
    }
    columns = ["step", "sample_id", "arm", "reward", "regret", "trained"]
    return Run(config.name, stream.seed, pd.DataFrame(rows, columns=columns), info)


def _versions() -> dict[str, str]:
    packages = ("nlbandit", "torch", "transformers", "numpy", "scipy")
    return {"python": platform.python_version()} | {
        package: importlib.metadata.version(package) for package in packages
    }


def _hardware(agent: NeuralLinear) -> dict[str, Any]:
    return {
        "machine": f"{platform.system()} {platform.machine()}",
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "device": str(getattr(agent.encoder, "device", "cpu")),
    }
