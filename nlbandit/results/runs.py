"""Runs, and the folder that holds them. `docs/formats.md` describes the files."""

import glob
import io
import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from nlbandit.config import experiments
from nlbandit.errors import BanditError, warn
from nlbandit.results import written
from nlbandit.support.files import lock, sha256, write_whole

FORMAT = 1
WRITING = ".writing"  # locked by whoever writes runs or tables
_NEEDED = {"parameters", "data", "seconds", "phases", "steps_sha256"}

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"\A(?!-\d+(\.\d+)?\Z)[=+\-@\t\r']")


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
        return float(self.steps.reward.mean())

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

    def save(self, out: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the run's two files. `overwrite` replaces another experiment of the same name."""
        folder = Path(out)
        path = record_path(folder, self.name, self.seed)
        table = to_csv(self.steps)
        info = self.info | {"steps_sha256": sha256(table)}
        with lock(folder / WRITING):
            replaced = superseded(folder, self.name, self.info, overwrite)
            # What was drawn without this run goes first, or it would pass for the new result.
            notebook = f"{self.name}.ipynb" if replaced else None
            written.renew(folder, {}, lambda name: name == notebook or not name.endswith(".ipynb"))
            for record in replaced:
                record.unlink()
                record.with_suffix(".csv").unlink(missing_ok=True)
            # The record goes last and names the table's hash, so half a run never looks finished.
            write_whole(path.with_suffix(".csv"), table)
            write_whole(path, json.dumps(info, indent=1).encode() + b"\n")


def load_runs(folder: str | os.PathLike[str], without: Collection[str] = ()) -> list[Run]:
    """Every finished run in a result folder. A damaged one is left out, with a warning.

    `without` holds the names of strategies to leave out.
    """
    runs = []
    for path in records(Path(folder)):
        run = read_run(path)
        if not run:
            warn(f"{path} is damaged and was left out. Run it again.")
        elif run.name not in without:
            runs.append(run)
    if not runs:
        raise BanditError(f"There are no finished runs in {folder}.")
    return sorted(runs, key=lambda run: (run.name, run.seed))


def changes(old: dict[str, Any], new: dict[str, Any]) -> str:
    """How two records' experiments differ, in words. Empty if they are the same."""
    was = _settings(old)
    now = _settings(new)
    if "code" not in old:
        was, now = map(experiments.ignoring_own_settings, (was, now))
    run_seeds = [info["parameters"].get("seed", 0) for info in (old, new)]
    for role in old.get("parts", {}).keys() & new.get("parts", {}).keys():
        options = [values[f"{role}_options"] for values in (was, now)]
        if [each.get("seed") for each in options] == run_seeds:  # a part was given its run's seed
            for each in options:
                del each["seed"]
    found = experiments.differences(was, now)

    # Data and encoders count by their content, wherever their files lie.
    if old["data"].get("fingerprint") == new["data"].get("fingerprint"):
        found.pop("dataset", None)
    else:
        found.setdefault("dataset", f"the data in {now['dataset']} has changed")
    if old.get("encoder") and new.get("encoder"):  # older records have only its name
        if old["encoder"] == new["encoder"]:
            found.pop("encoder", None)
            found.pop("tokenizer", None)
        else:
            found.setdefault("encoder", "the encoder's weights or tokenizer have changed")
    if old.get("code") != new.get("code"):
        found["code"] = "nlbandit's code is not the same"
    streams = [info["data"].get("stream") for info in (old, new) if info["data"].get("edited")]
    if len(set(streams)) > 1 and run_seeds[0] == run_seeds[1]:
        found["stream"] = "the stream was edited in another way"
    return "; ".join(found.values())


def _settings(info: dict[str, Any]) -> dict[str, Any]:
    """What a record's run was told, seed apart."""
    circumstances = {
        "name": None,
        "the arms": info.get("arms"),
        "the number of samples that it started with": info.get("started_with", 0),
        "whether its encoder was trained beforehand": info.get("was_trained", False),
        "whether its stream was edited": info["data"].get("edited", False),
    }
    return experiments.experiment(info["parameters"] | circumstances, info.get("parts", {}))


def superseded(out: Path, name: str, info: dict[str, Any], overwrite: bool) -> list[Path]:
    """A name's records of another experiment than `info`. Without `overwrite` they are an error."""
    found = []
    for path in records(out, glob.escape(name)):
        old = read_record(path)
        why = old and changes(old, info)
        if why and not overwrite:
            raise BanditError(
                f"{out / name} holds runs of another experiment: {why}.\n"
                "To keep them, give the new runs another name. Or replace them.\n"
                f'  In a notebook or Python:  name = "{name}_2"  or  overwrite = True\n'
                f"  With papermill:  -p name {name}_2  or  -p overwrite true\n"
                f"  With nlbandit study:  --set name={name}_2  or  --out DIR  or  --overwrite"
            )
        if why:
            found.append(path)
    return found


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
    raise BanditError(f"{path} has format {info['format']}, from a newer nlbandit. Upgrade it.")


def read_run(path: Path) -> Run | None:
    """The run that a `seed-<n>.json` records, or None if either of its files is damaged."""
    name = path.parent.name
    seed = int(path.stem.removeprefix("seed-"))
    info = read_record(path)
    if info:
        with suppress(OSError, ValueError, KeyError):
            stored = _table(path.with_suffix(".csv"), name, seed)
            digest = info.pop("steps_sha256")
            # git and editors on Windows change line ends, which is no damage.
            for table in (stored, stored.replace(b"\r\n", b"\n")):
                if sha256(table) == digest:
                    return Run(name, seed, _from_csv(table), info)
    return None


def _table(path: Path, name: str, seed: int) -> bytes:
    if path.exists():
        return path.read_bytes()
    from nlbandit.results import packed

    return to_csv(packed.steps(path.parent.parent, name, seed))


def to_csv(table: pd.DataFrame, **options: Any) -> bytes:
    """The table as CSV in which a spreadsheet finds no formula."""
    safe = table.replace(_FORMULA, r"'\g<0>", regex=True)
    write = partial(safe.to_csv, index=False, **options)
    content = write(lineterminator="\n")
    # A cell with a carriage return must be quoted, or what follows it starts a new row. The csv
    # module does that only if the lines end in one too.
    if "\r" in content:
        content = write(lineterminator="\r\n")
    return str(content).encode()


def _from_csv(table: bytes) -> pd.DataFrame:
    gaps = {"confidence": [""]}  # in no other column, since an arm may be named "NA"
    steps = pd.read_csv(
        io.BytesIO(table), dtype={"arm": str}, keep_default_na=False, na_values=gaps
    )
    return steps.assign(arm=steps.arm.str.removeprefix("'"))
