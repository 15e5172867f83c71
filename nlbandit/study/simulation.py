"""Play a stream to an agent. It gets texts, its own rewards and any corrections, and no more."""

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

from nlbandit import service
from nlbandit.bandit import Bandit
from nlbandit.config import keys_of
from nlbandit.data import Stream
from nlbandit.encoder.identity import digest_of
from nlbandit.errors import BanditError
from nlbandit.results import FORMAT, Run
from nlbandit.study.code import code_of_run
from nlbandit.study.player import Player
from nlbandit.support.inputs import as_arms

Progress = Callable[[int], object] | None


def simulate(agent: Any, stream: Stream, progress: Progress = None) -> Run:
    """Let a `Bandit` or a `NeuralLinear` decide on each text. `progress` gets step numbers."""
    _check(agent, stream)
    is_live = not isinstance(agent, Bandit)
    n_known = len((agent.bandit if is_live else agent).samples)
    player = service.find("the live player")(agent, stream) if is_live else Player(agent)
    n_phases = len(player.bandit.phases)
    n_tunings = len(player.tunings())
    info = _describe(player.bandit, stream, is_live) | {"started_with": n_known}

    started = time.perf_counter()
    cpu_started = time.process_time()
    steps = play(player, stream, progress)
    info["seconds"] = round(time.perf_counter() - started, 3)
    info["cpu_seconds"] = round(time.process_time() - cpu_started, 3)
    info["phases"] = [asdict(phase) for phase in player.bandit.phases[n_phases:]]
    info["tunings"] = player.tunings()[n_tunings:]
    return Run(agent.config.name, stream.seed, steps, info)


def play(player: Player, stream: Stream, progress: Progress) -> pd.DataFrame:
    """The simulator's loop. Returns a row for each step."""
    config = stream.config
    chosen = []
    trained = []
    owed: deque[tuple[str, str, float]] = deque()  # rewards that have yet to arrive
    for row, text in enumerate(stream.texts):
        player.look_ahead(stream.texts, row)
        n_phases = len(player.bandit.phases)

        arm = player.choose(text)
        owed.append((text, arm, stream.reward(row, arm)))
        if len(owed) >= config.feedback_delay + config.feedback_batch:
            for n_left in reversed(range(config.feedback_batch)):
                player.update(
                    *owed.popleft(), train=not n_left
                )  # a phase waits for the whole batch

        chosen.append(arm)
        trained.append(len(player.bandit.phases) - n_phases)
        if progress:
            progress(row + 1)
    for feedback in owed:
        player.update(*feedback, train=False)
    return step_table(stream, chosen, trained).join(pd.DataFrame(player.notes, dtype=float))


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


def _check(agent: Any, stream: Stream) -> None:
    arms = set(agent.arms)
    if arms.isdisjoint(stream.arms):
        raise BanditError("The agent has none of the stream's arms, so it could never be right.")
    if stream.graded and not arms.issubset(stream.arms):
        unknown = min(arms.difference(stream.arms))
        raise BanditError(f"The stream has no rewards for the agent's arm '{unknown}'.")
    if (stream.config.corrections or stream.labelled) and isinstance(agent, Bandit):
        raise BanditError("A Bandit takes no corrections or labels. Simulate a NeuralLinear.")


def _describe(bandit: Bandit, stream: Stream, is_live: bool) -> dict[str, Any]:
    """The run's record, as far as it is known beforehand."""
    of_stream = stream.config.model_dump(include=keys_of("stream"))
    config = bandit.config.replace(seed=stream.seed, **of_stream)
    records = bandit.parts.records
    # An encoder of the user's own is recorded among the parts.
    encoder = None if "encoder" in records else digest_of(bandit.encoder.contents)
    packages = ("nlbandit", "torch", "transformers", "numpy", "scipy")
    versions = {package: importlib.metadata.version(package) for package in packages}
    info = {
        "format": FORMAT,
        "parameters": config.model_dump(mode="json", exclude={"out", "overwrite", "n_seeds"}),
        "data": stream.provenance(),
        "encoder": encoder,
        "code": code_of_run(config, records, is_live),
        "versions": {"python": platform.python_version()} | versions,
        "hardware": {
            "machine": f"{platform.system()} {platform.machine()}",
            "instructions": torch.backends.cpu.get_cpu_capability(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "device": str(getattr(bandit.encoder, "device", "cpu")),
        },
        "parts": records | stream.parts,
        "was_trained": hasattr(getattr(bandit.encoder, "model", None), "was_trained"),
    }
    # Only where the parameters and the data do not say it, so that earlier records still match.
    if bandit.descriptions != as_arms(stream.arms, config):
        info["arms"] = dict(bandit.descriptions)
    return info
