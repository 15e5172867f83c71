"""Runs, and the folder that holds them. `docs/formats.md` describes the files."""

import glob
import io
import json
import math
import os
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from nlbandit.config import Config, experiments
from nlbandit.errors import BanditError
from nlbandit.files import lock, sha256, write_whole

FORMAT = 1
PACKED = "steps.parquet"  # all the runs' tables in one small file, in a published folder
WRITING = ".writing"  # locked by whoever writes runs or tables
_DEFAULTS = Config().model_dump(mode="json")
_NEEDED = {"parameters", "data", "seconds", "phases", "steps_sha256"}

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)[=+\-@\t\r']")


@dataclass(frozen=True, eq=False)
class Run:
    """One strategy on one stream: `steps` is its `seed-<n>.csv`, `info` its `seed-<n>.json`."""

    name: str
    seed: int
    steps: pd.DataFrame
    info: dict[str, Any]

    @property
    def avg_regret(self) -> float:
        return float(self.steps.regret.mean())

    @property
    def avg_reward(self) -> float:
        return float(self.steps.reward.mean()) if "reward" in self.steps else math.nan

    @property
    def parts(self) -> dict[str, dict[str, Any]]:
        """The user's own parts by role, each with its name, options and the hash of its source."""
        return dict(self.info.get("parts", {}))

    @property
    def tunings(self) -> list[dict[str, Any]]:
        """What a self-tuning head settled on, and after how many rewards."""
        return list(self.info.get("tunings", []))

    def __repr__(self) -> str:
        return f"<Run {self.name}, seed {self.seed}: average regret {self.avg_regret:.3f}>"

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write the run's two files. Another experiment's runs under its name are moved aside."""
        folder = Path(out)
        moved = set()
        with lock(folder / WRITING):
            for path, why in others(folder, self.name, self.info).items():
                other = read_run(path)
                if other:
                    what = json.dumps(experiment(other.info), sort_keys=True).encode()
                    other = replace(other, name=f"{self.name}.{sha256(what)[:8]}")
                    other._write(folder)
                    remove(path)
                    moved.add(f"another experiment ({why}). It is now named {other.name}.")
            self._write(folder)
        for message in moved:
            warnings.warn(f"{folder / self.name} held {message}", stacklevel=2)

    def _write(self, out: Path) -> None:
        """The JSON goes last and names the table's hash, so half a run never looks finished."""
        path = record_path(out, self.name, self.seed)
        table = _to_csv(self.steps)
        info = self.info | {"steps_sha256": sha256(table)}
        write_whole(path.with_suffix(".csv"), table)
        write_whole(path, json.dumps(info, indent=1).encode() + b"\n")


def load_runs(folder: str | os.PathLike[str]) -> list[Run]:
    """Every finished run in a result folder. A damaged one is left out, with a warning."""
    runs = []
    for path in records(Path(folder)):
        run = read_run(path)
        if run:
            runs.append(run)
        else:
            warnings.warn(f"{path} is damaged and was left out. Run it again.", stacklevel=2)
    if not runs:
        raise BanditError(f"There are no finished runs in {folder}.")
    return sorted(runs, key=lambda run: (run.name, run.seed))


def experiment(info: dict[str, Any]) -> dict[str, Any]:
    """What a record's run was, seed apart. Keys that it predates count as their defaults."""
    values = _DEFAULTS | info["parameters"] | {"the data": info["data"].get("fingerprint")}
    del values["name"]
    if "arms" in info:
        values["the arms"] = info["arms"]
    return experiments.experiment(values, info.get("parts", {}))


def changes(old: dict[str, Any], new: dict[str, Any]) -> str:
    """How two records' experiments differ, in words. Empty if they are the same."""
    was = experiment(old)
    now = experiment(new)
    run_seeds = [info["parameters"].get("seed", 0) for info in (old, new)]
    for role in old.get("parts", {}).keys() & new.get("parts", {}).keys():
        options = [values[f"{role}_options"] for values in (was, now)]
        if [each.get("seed") for each in options] == run_seeds:  # a part was given its run's seed
            for each in options:
                del each["seed"]
    found = experiments.differences(was, now)
    if list(found) == ["the data"]:
        return f"the data in {now['dataset']} has changed"
    return "; ".join(found.values())


def others(out: Path, name: str, info: dict[str, Any]) -> dict[Path, str]:
    """The records under a name that are of another experiment than `info`, and how."""
    found = {}
    for path in records(out, glob.escape(name)):
        old = read_record(path)
        why = changes(old, info) if old else ""
        if why:
            found[path] = why
    return found


def remove(record: Path) -> None:
    record.unlink(missing_ok=True)
    record.with_suffix(".csv").unlink(missing_ok=True)


def record_path(out: Path, name: str, seed: int) -> Path:
    return out / name / f"seed-{seed}.json"


def records(out: Path, name: str = "*") -> list[Path]:
    found = out.glob(f"{name}/seed-*.json")
    return sorted(path for path in found if re.fullmatch(r"seed-\d+", path.stem))


def read_record(path: Path) -> dict[str, Any] | None:
    """A `seed-<n>.json`, or None if it is absent or damaged."""
    try:
        info: dict[str, Any] = json.loads(path.read_bytes())
        if info["format"] <= FORMAT:
            return info if info.keys() >= _NEEDED else None
    except (OSError, ValueError, KeyError, TypeError):
        return None
    raise BanditError(f"{path} has format {info['format']}, from a newer nlbandit. Upgrade.")


def read_run(path: Path) -> Run | None:
    """The run that a `seed-<n>.json` records, or None if either of its files is damaged."""
    name = path.parent.name
    seed = int(path.stem.removeprefix("seed-"))
    info = read_record(path)
    if info:
        with suppress(OSError, ValueError, KeyError):
            stored = _table(path, name, seed)
            digest = info.pop("steps_sha256")
            # git and editors on Windows change line ends, which is no damage.
            for table in (stored, stored.replace(b"\r\n", b"\n")):
                if sha256(table) == digest:
                    return Run(name, seed, _from_csv(table), info)
    return None


def _table(path: Path, name: str, seed: int) -> bytes:
    if path.with_suffix(".csv").exists():
        return path.with_suffix(".csv").read_bytes()
    steps = _unpack((path.parent.parent / PACKED).read_bytes())[name, seed]
    # Packed beside other runs, it has got their columns too, and whole rewards have become floats.
    return _to_csv(steps.dropna(axis="columns", how="all").convert_dtypes())


@lru_cache(maxsize=1)
def _unpack(content: bytes) -> dict[Any, pd.DataFrame]:
    runs = pd.read_parquet(io.BytesIO(content)).groupby(["name", "seed"])
    return {key: steps.drop(columns=["name", "seed"]) for key, steps in runs}


def spreadsheet_safe(text: str) -> str:
    """The text as a cell that no spreadsheet runs as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _to_csv(steps: pd.DataFrame) -> bytes:
    safe = {arm: spreadsheet_safe(arm) for arm in steps.arm.unique()}
    end = "\r\n" if "\r" in "".join(safe) else "\n"  # csv quotes only what its line end holds
    return steps.assign(arm=steps.arm.map(safe)).to_csv(index=False, lineterminator=end).encode()


def _from_csv(table: bytes) -> pd.DataFrame:
    gaps = {"confidence": [""]}  # in no other column, since an arm may be named "NA"
    steps = pd.read_csv(
        io.BytesIO(table), dtype={"arm": str}, keep_default_na=False, na_values=gaps
    )
    return steps.assign(arm=steps.arm.str.removeprefix("'"))
