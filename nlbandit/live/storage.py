"""An agent's folder: a manifest, the log, and the encoder. Nothing in it is pickled."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from copy import copy
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from nlbandit.errors import BanditError, warn
from nlbandit.files import lock, write_whole
from nlbandit.live.database import FILES, NAME, Damaged, Database, damaged, is_our_log, read_log
from nlbandit.live.log import Log

FORMAT = 3
MANIFEST = "agent.json"
HASHES = "sha256.json"
SAVE_LOCK = ".turn.lock"  # held during a save or a load. Earlier releases lock the same file.
OURS = re.compile(r"(state|encoder)-[0-9a-f]{12}")


class Store:
    """Makes its holder the folder's one writer, until it is closed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.database: Database | None = None
        self._held = ExitStack()
        busy = f"The agent in {folder} is open already. Close it, or use `load` to read it."
        self._held.enter_context(lock(folder, busy))

    def is_open_in(self, folder: Path) -> bool:
        return self.database is not None and self.folder == folder.resolve()

    def attach(self, log: Log) -> None:
        """From now on the log commits to this folder, which holds the same log already."""

        def bring_up_to_date() -> None:
            for key in ("parts", "retired", "retired_lengths", "scrub"):  # as `restore` left them
                log.put("state", key, log.state.get(key))

        log.disk = self._connect()
        log.transact(bring_up_to_date)
        self.tidy(log)

    def save(self, log: Log, encoder: Any) -> None:
        """Replace the folder's agent in one step. `encoder` is None if it is the user's own."""
        folder = self.folder
        known = log.state.get("encoders", [])
        with errors(folder, "save"):
            self._move_damage_aside()
            # Trained weights are in the log, so any folder that this agent has written will do.
            intact = next((name for name in known if _intact(folder / name)), None)
            changes = {"encoder": intact}
            if encoder is not None and intact is None:
                changes = self.write_encoder(encoder, known)
                log.state["encoders"] = changes["encoders"]
            saved = copy(log)  # an open agent's log must go on naming its own folder's encoder
            saved.state = log.state | changes
            self._connect().write_all(saved)
            write_whole(folder / MANIFEST, json.dumps({"format": FORMAT}).encode())
        if not log.disk:
            log.state = saved.state
        self.tidy(saved)

    def write_encoder(self, encoder: Any, earlier: list[str]) -> dict[str, Any]:
        """Returns the keys of the log's state that name its folder, here and in earlier saves."""
        with errors(self.folder, "save"):
            name = _write_encoder(self.folder, encoder)
        return {"encoder": name, "encoders": [*earlier[-20:], name]}

    def tidy(self, log: Log) -> None:
        """Remove what an earlier agent, or a save that was cut short, has left."""
        for old in self.folder.iterdir():
            if OURS.fullmatch(old.name) and old.name != log.state.get("encoder"):
                shutil.rmtree(old, ignore_errors=True)

    def close(self) -> None:
        with self._held:
            database = self.database
            self.database = None
            if database:
                database.close(writer=True)

    def _connect(self) -> Database:
        self.database = self.database or Database(self.folder, writer=True)
        return self.database

    def _move_damage_aside(self) -> None:
        """What cannot be read may still be worth something to its owner, so it is not replaced."""
        folder = self.folder
        damaged_files: list[str] = []
        if not _manifest_holds(folder):
            states = [path.name for path in folder.glob("state-*") if OURS.fullmatch(path.name)]
            damaged_files += [name for name in [MANIFEST, *states] if (folder / name).exists()]
        try:
            if (folder / NAME).exists():
                with closing(Database(folder)) as database:
                    database.check()
        except Damaged:
            damaged_files += [name for name in FILES if (folder / name).exists()]
        if not damaged_files:
            return
        prefix = f"damaged-{uuid.uuid4().hex[:8]}-"
        moved = ", ".join(str(folder / f"{prefix}{name}") for name in damaged_files)
        warn(
            f"The agent in {folder} was damaged. What could not be read is kept as {moved}. "
            "`forget` cannot reach that, so delete it once you have no use for it."
        )
        for name in damaged_files:
            (folder / name).rename(folder / f"{prefix}{name}")


def exclusive(folder: Path, writing: bool = False) -> AbstractContextManager[None]:
    """One save or load at a time. One who may not write there reads without waiting."""
    path = folder / SAVE_LOCK if (folder / SAVE_LOCK).exists() else folder
    waits = writing or (os.access(path, os.W_OK) and (folder / MANIFEST).exists())
    return lock(folder, name=SAVE_LOCK) if waits else nullcontext()


def refuse_foreign_files(folder: Path) -> None:
    """Raise if a file that an agent would write over is not an agent's. Writes nothing.

    A file that cannot be read is taken for an agent's only if another part of one lies beside it.
    """
    with errors(folder, "read"):
        verdicts = {}
        if (folder / MANIFEST).exists():
            verdicts[MANIFEST] = _is_our_manifest(folder)
        if (folder / NAME).exists():
            verdicts[NAME] = is_our_log(folder)
        has_our_folder = any(OURS.fullmatch(path.name) for path in folder.glob("*-*"))
    is_agents_folder = has_our_folder or any(verdicts.values())
    for name, is_ours in verdicts.items():
        if is_ours is False or not is_agents_folder:
            what = "is not an agent's" if is_ours is False else "is damaged, or not an agent's"
            raise BanditError(
                f"{folder / name} {what}, so it was left as it is. "
                "Move it away, or choose another folder."
            )


def holds_agent(folder: Path) -> bool:
    """A log that has lost its manifest counts too, so that nothing is created over it."""
    with errors(folder, "read"):
        if (folder / MANIFEST).exists() or any(folder.glob("state-*/state.json")):
            return True
        if not (folder / NAME).exists():
            return False
        with closing(Database(folder)) as database:
            n_rows = database.check()
    return bool(n_rows.get("entries") or n_rows.get("samples"))


def manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).exists():
        raise BanditError(f"There is no saved agent in {folder}: {MANIFEST} is missing.")
    try:
        content: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        if content["format"] <= FORMAT:
            return content
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(folder, f"{MANIFEST}: {error}") from None
    raise BanditError(
        f"{folder / MANIFEST} has format {content['format']}. It is from a newer nlbandit, so "
        "upgrade, or it is not an agent's."
    )


def read(folder: Path) -> tuple[Log, Path | None]:
    """The log, and the checked folder of the encoder, unless that was the user's own."""
    log = read_log(folder)
    if "encoder" not in log.state:
        return log, None
    encoder = folder / log.state["encoder"]
    verify(encoder)
    return log, encoder


def verify(folder: Path, hashes: dict[str, str] | None = None) -> None:
    try:
        if not OURS.fullmatch(folder.name):
            raise ValueError(f"{folder.name} is not a folder of its own")
        for name, recorded in (hashes or json.loads((folder / HASHES).read_bytes())).items():
            if _hash(folder / name) != recorded:
                raise ValueError(f"{name} has changed")
    except (FileNotFoundError, ValueError, AttributeError) as error:
        raise damaged(folder.parent, error) from None


@contextmanager
def errors(folder: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise BanditError(f"Cannot {verb} the agent in {folder}: {error}") from error


def _is_our_manifest(folder: Path) -> bool | None:
    """None if it cannot be read."""
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
    except ValueError:
        return None
    if not isinstance(content, dict) or type(content.get("format")) is not int:
        return False
    if content["format"] > FORMAT:
        manifest(folder)  # refuses it
    return "sha256" in content if content["format"] == 1 else list(content) == ["format"]


def _manifest_holds(folder: Path) -> bool:
    """Whether it can be read, and in format 1 also the folder that it names."""
    if not (folder / MANIFEST).exists():
        return False
    try:
        content = manifest(folder)
        if content["format"] == 1:
            verify(folder / str(content.get("state")), content.get("sha256"))
    except Damaged:
        return False
    return True


def _intact(encoder: Path) -> bool:
    try:
        verify(encoder)
    except Damaged:
        return False
    return True


def _write_encoder(folder: Path, encoder: Any) -> str:
    target = folder / f"encoder-{uuid.uuid4().hex[:12]}"
    try:
        target.mkdir()
        encoder.save(target)
        hashes = {}
        for path in sorted(path for path in target.rglob("*") if path.is_file()):
            path.chmod(target.stat().st_mode & 0o666)  # the umask, which safetensors ignores
            with path.open("r+b") as written:
                os.fsync(written.fileno())
            hashes[path.relative_to(target).as_posix()] = _hash(path)
        write_whole(target / HASHES, json.dumps(hashes, indent=1).encode())
    except BaseException:
        shutil.rmtree(target, ignore_errors=True)
        raise
    return target.name


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
