"""An agent on disk: JSON and safetensors, never pickle. `docs/formats.md` describes the files."""

import hashlib
import json
import os
import re
import shutil
import uuid
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
from filelock import FileLock
from safetensors import SafetensorError

from nlbandit.config import Config
from nlbandit.encoder import TransformerEncoder
from nlbandit.errors import BanditError
from nlbandit.head import BayesianHead
from nlbandit.learner import Learner, Phase, Sample
from nlbandit.log.files import write_whole
from nlbandit.log.ledger import Decision, Id, Ledger
from nlbandit.protocols import Encoder, Floats

FORMAT = 1
MANIFEST = "agent.json"
_VERSION = re.compile(r"state-[0-9a-f]{12}")


@dataclass
class Live:
    """What an agent holds besides its learner."""

    seed: int
    ledger: Ledger
    rng: np.random.Generator
    held: dict[Id, Floats]
    own_schedule: bool


@dataclass
class Saved:
    """A folder's content, checked and in memory."""

    config: Config
    arms: dict[str, str]
    encoder: Encoder
    live: Live
    state: dict[str, Any]
    arrays: dict[str, Any]
    weights: dict[str, Any]

    def restore(self, learner: Learner) -> None:
        state = self.state
        learner.anchors, learner.last_phase = state["anchors"], state["last_phase"]
        learner.samples = [Sample(state["texts"][text], paid) for text, paid in state["samples"]]
        learner.phases = [Phase(**phase) for phase in state["phases"]]
        if trainer := learner.trainer:
            trainer.rng.bit_generator.state = state["training"] or trainer.rng.bit_generator.state
            trainer.outputs = dict(zip(state["outputs"], self.arrays["outputs"], strict=True))
            trainer.pretrained = _under("pretrained/", self.weights) or trainer.pretrained
            if weights := _under("model/", self.weights):
                trainer.encoder.model.load_state_dict(weights)
        if type(learner.head) is BayesianHead and "head" not in state["own"]:
            learner.head.restore(_under("head/", self.arrays))
        else:
            learner.rebuild()


def save(folder: Path, learner: Learner, live: Live) -> None:
    """Write a new version beside the old one, then switch the manifest to it in one rename."""
    version = folder / f"state-{uuid.uuid4().hex[:12]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _lock(folder):
            try:
                version.mkdir()
                _write_state(version, learner, live)
                files = sorted(path for path in version.rglob("*") if path.is_file())
                hashes = {f.relative_to(version).as_posix(): _hash(f, sync=True) for f in files}
                manifest = {"format": FORMAT, "state": version.name, "sha256": hashes}
                write_whole(folder / MANIFEST, json.dumps(manifest, indent=1).encode())
            except Exception:
                shutil.rmtree(version, ignore_errors=True)
                raise
            for old in folder.iterdir():
                if old != version and _VERSION.fullmatch(old.name):
                    shutil.rmtree(old, ignore_errors=True)
    except (OSError, SafetensorError) as error:
        raise BanditError(f"Cannot save the agent in {folder}: {error}") from error


def read(folder: Path, parts: dict[str, Any], device: str | None) -> Saved:
    if not (folder / MANIFEST).is_file():
        raise BanditError(f"There is no saved agent in {folder}: {MANIFEST} is missing.")
    with _lock(folder):
        version = _checked(folder)
        state = json.loads((version / "state.json").read_bytes())
        if lacking := [part for part in state["own"] if parts[part] is None]:
            arguments = ", ".join(f"{part}=..." for part in lacking)
            raise BanditError(f"This agent had parts of your own. Load it with {arguments}.")
        config = Config(**state["config"] | ({"device": device} if device else {}))
        stored = config.replace(encoder=str(version / "encoder"), tokenizer=None)
        encoder = parts["encoder"] or TransformerEncoder(stored)
        arrays = safetensors.numpy.load((version / "arrays.safetensors").read_bytes())
        arrays = {key: array.copy() for key, array in arrays.items()}
        weights = safetensors.torch.load((version / "weights.safetensors").read_bytes())

    texts, offers = state["texts"], [tuple(offer) for offer in state["offers"]]
    decisions = (Decision(i, texts[t], offers[o], *rest) for i, t, o, *rest in state["decisions"])
    rng = np.random.default_rng(0)
    rng.bit_generator.state = state["exploration"]
    held = dict(zip(state["held"], arrays["held"], strict=True))
    ledger = Ledger(decisions, state["pending"])
    live = Live(state["seed"], ledger, rng, held, "schedule" in state["own"])
    return Saved(config, state["arms"], encoder, live, state, arrays, weights)


def _write_state(version: Path, learner: Learner, live: Live) -> None:
    trainer, head, encoder = learner.trainer, learner.head, learner.encoder
    outputs = trainer.outputs if trainer else {}
    arrays = {"held": list(live.held.values()), "outputs": list(outputs.values())}
    weights = {f"pretrained/{k}": v for k, v in trainer.pretrained.items()} if trainer else {}
    own = ["schedule"] if live.own_schedule else []
    if type(head) is BayesianHead:
        arrays |= {f"head/{key}": array for key, array in head.state().items()}  # type: ignore[misc]
    else:
        own.append("head")
    if type(encoder) is TransformerEncoder:
        encoder.save(version / "encoder")
    else:
        own.append("encoder")
        if trainer:
            weights |= {f"model/{k}": v for k, v in trainer.encoder.model.state_dict().items()}

    # A text or a set of allowed arms is stored once, and named by its place.
    texts: dict[str, int] = {}
    offers: dict[tuple[str, ...], int] = {}
    decisions = [
        (d.id, _place(d.text, texts), _place(d.allowed, offers), d.arm, d.probability, d.reward)
        for d in live.ledger.decisions.values()
    ]
    state = {
        "config": learner.config.model_dump(mode="json"),
        "seed": live.seed,
        "own": own,
        "arms": learner.arms,
        "anchors": learner.anchors,
        "decisions": decisions,
        "pending": list(live.ledger.pending),
        "held": list(live.held),
        "samples": [(_place(text, texts), paid) for text, paid in learner.samples],
        "texts": list(texts),
        "offers": list(offers),
        "last_phase": learner.last_phase,
        "phases": [asdict(phase) for phase in learner.phases],
        "outputs": list(outputs),
        "exploration": live.rng.bit_generator.state,
        "training": trainer.rng.bit_generator.state if trainer else None,
    }
    (version / "state.json").write_bytes(json.dumps(state).encode())
    # safetensors writes memory as it lies, so Fortran order would come back transposed.
    rows = {key: np.ascontiguousarray(array, dtype=float) for key, array in arrays.items()}
    safetensors.numpy.save_file(rows, version / "arrays.safetensors")
    tensors = {key: tensor.cpu().contiguous().clone() for key, tensor in weights.items()}
    safetensors.torch.save_file(tensors, version / "weights.safetensors")


def _checked(folder: Path) -> Path:
    """The version that the manifest names, once every file in it has its recorded hash."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] <= FORMAT:
            if not _VERSION.fullmatch(manifest["state"]) or "state.json" not in manifest["sha256"]:
                raise ValueError(f"{MANIFEST} names no state")
            version: Path = folder / manifest["state"]
            for name, recorded in manifest["sha256"].items():
                if _hash(version / name) != recorded:
                    raise ValueError(f"{name} has changed")
            return version
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BanditError(f"The saved agent in {folder} is damaged: {error}") from None
    raise BanditError(f"{folder} has format {manifest['format']}, from a newer nlbandit. Upgrade.")


def _lock(folder: Path) -> AbstractContextManager[Any]:
    """A folder that nobody can write to needs no lock, and could not take one."""
    return FileLock(folder / ".lock") if os.access(folder, os.W_OK) else nullcontext()


def _hash(path: Path, sync: bool = False) -> str:
    if sync:
        with path.open("r+b") as written:
            os.fsync(written.fileno())
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _place(value: Any, places: dict[Any, int]) -> int:
    return places.setdefault(value, len(places))


def _under(prefix: str, items: dict[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): item for key, item in items.items() if key.startswith(prefix)}
