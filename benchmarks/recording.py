"""Record a rival's choices as a run, so that it stands in the same tables as ours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nlbandit.data import Stream
from nlbandit.results import FORMAT, Run


def record(
    name: str,
    stream: Stream,
    arms: Sequence[str],
    settings: dict[str, Any],
    seconds: float,
    cpu_seconds: float,
) -> Run:
    reward = np.array([arm == label for arm, label in zip(arms, stream.labels, strict=True)], int)
    steps = pd.DataFrame(
        {
            "step": range(1, len(stream) + 1),
            "sample_id": stream.ids,
            "arm": arms,
            "reward": reward,
            "regret": 1 - reward,
            "trained": 0,
        }
    )
    shared = stream.config.model_dump(include={"dataset", "split", "n_samples"})
    info = {
        "format": FORMAT,
        "parameters": shared | {"name": name, "seed": stream.seed, "rival": settings},
        "data": stream.provenance(),
        "seconds": round(seconds, 3),
        "cpu_seconds": round(cpu_seconds, 3),
        "phases": [],
    }
    return Run(name, stream.seed, steps, info)
