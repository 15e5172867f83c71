"""Read the log of a stored agent, whichever release wrote it."""

import os
from pathlib import Path

import pandas as pd

from nlbandit.live import confidence, scale, storage
from nlbandit.live.database import Entry
from nlbandit.live.log import Log


def load_history(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """A stored agent's `history()`, even while it is open. It needs none of the agent's parts."""
    log, _ = read(Path(folder))
    return log.history()


def read(folder: Path) -> tuple[Log, Path | None]:
    """A copy of the log in today's format, and the folder that it names for its encoder."""
    manifest = storage.manifest(folder)
    if manifest["format"] == 1:
        from nlbandit.live import format1  # which needs torch

        with storage.errors(folder, "read"):
            log, encoder_folder = format1.read(folder, manifest)
        return _upgraded(log), encoder_folder
    log = Log(storage.read_database(folder))
    # The columns tell the format, since a kill may come between writing the log and the manifest.
    if len(log.database.run("PRAGMA table_info(entries)")) <= len(Entry._fields):
        log = _upgraded(log)
    name = log.state.get("encoder")
    return log, storage.subfolder(folder, name) if name else None


def _upgraded(old: Log) -> Log:
    """Fill in the columns that came with format 4, as far as the old ones tell."""
    log = Log()
    log.set(**old.state)
    log.set(calibration=None, calibration_due=None, calibrated_at=None, encoders=None)
    for table in ("arrays", "phases", "offers"):
        for row in old.database.select(table):
            log.database.put(table, row)
    entries = old.entries()
    corrected = {key for entry in entries if entry.right_arm is not None for key in entry.samples}
    for lesson in old.lessons():
        # Labels and corrections were always 1 and 0, so they say nothing of the rewards' scale.
        is_real = lesson.key not in corrected and len(lesson.rewards) == 1
        log.put_lesson(lesson, heard=max(lesson.rewards.values()) if is_real else None)
    scale.follow_rewards(log)
    for entry in entries:
        evidence = None
        if entry.mean is not None and entry.lead is not None:
            evidence = confidence.evidence(log, entry.mean, entry.lead, familiarity=0)
        log.put_entry(entry, evidence=evidence)
    return log
