"""Record a baseline's choices as a run, so that it stands in the same tables as ours."""

from collections.abc import Sequence
from typing import Any

from nlbandit.data import Stream
from nlbandit.results import FORMAT, Run
from nlbandit.study.simulation import step_table


def record(
    name: str,
    stream: Stream,
    arms: Sequence[str],
    settings: dict[str, Any],
    seconds: float,
    cpu_seconds: float,
) -> Run:
    shared = stream.config.model_dump(include={"dataset", "split", "n_samples"})
    info = {
        "format": FORMAT,
        "parameters": shared | {"name": name, "seed": stream.seed, "rival": settings},
        "data": stream.provenance(),
        "seconds": round(seconds, 3),
        "cpu_seconds": round(cpu_seconds, 3),
        "phases": [],
    }
    return Run(name, stream.seed, step_table(stream, arms, [0] * len(stream)), info)
