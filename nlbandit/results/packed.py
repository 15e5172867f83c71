"""A published folder keeps all its runs' tables in one small file."""

import io
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

PACKED = "steps.parquet"


def steps(folder: Path, name: str, seed: int) -> pd.DataFrame:
    table = _unpack((folder / PACKED).read_bytes())[name, seed]
    # Packed beside other runs, it has got their columns too, and whole rewards have become floats.
    return table.dropna(axis="columns", how="all").convert_dtypes()


@lru_cache(maxsize=1)
def _unpack(content: bytes) -> dict[Any, pd.DataFrame]:
    runs = pd.read_parquet(io.BytesIO(content)).groupby(["name", "seed"])
    return {key: steps.drop(columns=["name", "seed"]) for key, steps in runs}
