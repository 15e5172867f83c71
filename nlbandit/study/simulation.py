"""Play a stream to an agent. The labels stay here: the agent gets texts and its own rewards."""

import importlib.metadata
import os
import platform
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd
import torch

from nlbandit.agent import NeuralLinear
from nlbandit.data import Stream
from nlbandit.errors import BanditError
from nlbandit.log import Id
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
    chosen, trained, embedded = [], [], 0
    for step, (text, label) in enumerate(zip(stream.texts, stream.labels, strict=True), start=1):
        if embedded < step:  # between phases the encoder is fixed, so bulk changes no choice
            embedded += agent.prefetch(stream.texts[step - 1 :])
        decision = agent.act(text)
        chosen.append(decision.arm)
        owed.append((decision.id, float(decision.arm == label)))
        n_phases = len(agent.phases)
        if len(owed) > stream.config.feedback_delay:
            agent.observe(*owed.popleft())
        trained.append(len(agent.phases) - n_phases)
        if trained[-1]:
            embedded = step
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
    return Run(config.name, stream.seed, step_table(stream, chosen, trained), info)


def step_table(stream: Stream, chosen: Sequence[str], trained: Sequence[int]) -> pd.DataFrame:
    """The table of `seed-<n>.csv`, for the arms that were chosen on a stream."""
    rewards = [int(arm == label) for arm, label in zip(chosen, stream.labels, strict=True)]
    return pd.DataFrame(
        {
            "step": range(1, len(stream) + 1),
            "sample_id": stream.ids,
            "arm": chosen,
            "reward": rewards,
            "regret": [1 - reward for reward in rewards],
            "trained": trained,
        }
    )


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
