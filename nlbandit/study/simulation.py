"""Play a stream to an agent. It gets texts, its own rewards and any corrections, and no more."""

import importlib.metadata
import os
import platform
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import torch

from nlbandit.checks import Id, as_arms
from nlbandit.data import DATA_KEYS, Stream
from nlbandit.encoder.identity import digest
from nlbandit.errors import BanditError
from nlbandit.live.agent import NeuralLinear
from nlbandit.results import FORMAT, Run
from nlbandit.study.code import CODE

STREAM_KEYS = {*DATA_KEYS, "n_samples", "split", "shuffle", "feedback_delay"}
STREAM_KEYS |= {"click_if_right", "click_if_wrong", "corrections"}


def simulate(
    agent: NeuralLinear, stream: Stream, progress: Callable[[int], object] | None = None
) -> Run:
    """Let the agent decide on each text in turn. `progress` is called with each step's number."""
    arms = set(agent.arms)
    if arms.isdisjoint(stream.arms):
        raise BanditError("The agent has none of the stream's arms, so it could never be right.")
    if stream.graded and not arms.issubset(stream.arms):
        unknown = min(arms.difference(stream.arms))
        raise BanditError(f"The stream has no rewards for the agent's arm '{unknown}'.")
    # An encoder of the user's own is recorded among the parts. A loaded agent's is in its folder.
    is_own = "encoder" in agent.parts
    encoder = None if is_own else digest(getattr(agent.encoder, "config", agent.config))
    started = time.perf_counter()
    cpu_started = time.process_time()
    first_phase = len(agent.phases)
    first_tuning = len(agent.tunings)
    owed: deque[tuple[Id, float, str | None]] = deque()  # feedback that has yet to arrive
    decisions = []
    trained = []
    embedded = 0  # texts of the stream, ahead of their turn
    for row, text in enumerate(stream.texts):
        if embedded <= row:  # between phases the encoder is fixed, so bulk changes no choice
            embedded += agent.prefetch(stream.texts[row:])
        decision = agent.act(text)
        decisions.append(decision)
        right = stream.correction(row, decision.arm, among=arms)
        owed.append((decision.id, stream.reward(row, decision.arm), right))
        n_phases = len(agent.phases)
        if len(owed) > stream.config.feedback_delay:
            _tell(agent, *owed.popleft(), train=True)
        trained.append(len(agent.phases) - n_phases)
        if trained[-1]:
            embedded = row + 1
        if progress:
            progress(row + 1)
    for feedback in owed:
        _tell(agent, *feedback, train=False)

    config = agent.config.replace(seed=stream.seed, **stream.config.model_dump(include=STREAM_KEYS))
    info = {
        "format": FORMAT,
        "parameters": config.model_dump(mode="json", exclude={"out", "overwrite", "n_seeds"}),
        "data": stream.provenance(),
        "encoder": encoder,
        "code": CODE,
        "versions": _versions(),
        "hardware": _hardware(agent),
        "seconds": round(time.perf_counter() - started, 3),
        "cpu_seconds": round(time.process_time() - cpu_started, 3),
        "phases": [asdict(phase) for phase in agent.phases[first_phase:]],
        "parts": agent.parts,
        "tunings": agent.tunings[first_tuning:],
    }
    # Only where the parameters and the data do not say it, so that earlier records still match.
    if agent.bandit.descriptions != as_arms(stream.arms, config):
        info["arms"] = dict(agent.bandit.descriptions)
    steps = step_table(stream, [decision.arm for decision in decisions], trained)
    steps["probability"] = [decision.probability for decision in decisions]
    steps["mean"] = [decision.mean for decision in decisions]
    steps["confidence"] = np.array([decision.confidence for decision in decisions], float)
    return Run(config.name, stream.seed, steps, info)


def step_table(stream: Stream, chosen: Sequence[str], trained: Sequence[int]) -> pd.DataFrame:
    """The table of `seed-<n>.csv`, for the arms that were chosen on a stream."""
    return pd.DataFrame(
        {
            "step": range(1, len(stream) + 1),
            "sample_id": stream.ids,
            "arm": chosen,
            "reward": [stream.reward(row, arm) for row, arm in enumerate(chosen)],
            "regret": [stream.regret(row, arm) for row, arm in enumerate(chosen)],
            "trained": trained,
        }
    )


def _tell(agent: NeuralLinear, id: Id, reward: float, right: str | None, train: bool) -> None:
    if right is None:
        agent.observe(id, reward, train=train)
    else:  # a correction also says that the chosen arm was wrong
        agent.correct(id, right, train=train)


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
