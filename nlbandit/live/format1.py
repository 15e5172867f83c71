"""Read an agent of format 1, which stored its head but no embeddings, into today's log."""

import json
from collections import defaultdict, deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch

from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.live.database import damaged
from nlbandit.live.log import Array, Decision, Entry, Log, Phase, Sample, as_array, compact
from nlbandit.live.storage import verify

WRONG_ENCODER = "This encoder is not the one that the saved agent learned with"


def read(folder: Path, manifest: dict[str, Any]) -> tuple[Log, Path | None]:
    """The log, still without embeddings, and the encoder's folder unless it was the user's own."""
    if "state.json" not in manifest.get("sha256", ()):
        raise damaged(folder, "agent.json names no state")
    verify(version := folder / str(manifest.get("state")), manifest["sha256"])
    old = json.loads((version / "state.json").read_bytes())
    arrays = safetensors.numpy.load((version / "arrays.safetensors").read_bytes())
    weights = safetensors.torch.load((version / "weights.safetensors").read_bytes())

    log, texts, offers = Log(), old["texts"], [tuple(offer) for offer in old["offers"]]
    log.arrays = {key: as_array(tensor) for key, tensor in weights.items()}
    log.arrays |= {key: array for key, array in arrays.items() if key.startswith("head/")}
    log.phases = {number: Phase(**phase) for number, phase in enumerate(old["phases"])}
    log.set(**{key: old[key] for key in ("config", "seed", "arms", "anchors", "last_phase")})
    named = {arm for arms in [*offers, *(paid for _, paid in old["samples"])] for arm in arms}
    log.set(removed=sorted(named - old["arms"].keys()), exploration=old["exploration"])
    log.set(parts={role: {"name": role} for role in old["own"]})
    if old["config"]["prior_reward"] is None and "head/offset" in arrays:
        log.set(prior_reward=float(arrays["head/offset"][0]))
    if old["training"]:
        outputs = dict(zip(old["outputs"], arrays["outputs"].tolist(), strict=True))
        log.set(trainer={"rng": old["training"], "outputs": outputs})

    # It did not say which sample came from which decision, but equal ones are interchangeable.
    unclaimed: dict[tuple[int, str, float], deque[int]] = defaultdict(deque)
    assumed = old["config"]["one_right_arm"]  # otherwise only a known label teaches many arms
    for text, paid in old["samples"]:
        number = log.append(Sample(texts[text], paid, np.empty(0)))
        for arm, reward in paid.items() if len(paid) == 1 or assumed else ():
            unclaimed[text, arm, reward].append(number)
    held, pending = dict(zip(old["held"], arrays["held"], strict=True)), set(old["pending"])
    claimed: set[int] = set()
    for id, text, offer, arm, probability, reward in old["decisions"]:
        candidates = unclaimed[text, arm, reward]
        while candidates and candidates[0] in claimed:
            candidates.popleft()
        claimed.update(taught := (candidates[0],) if candidates else ())
        decision = Decision(id, texts[text], offers[offer], arm, probability, reward)
        log.enter(Entry(decision, id in pending, compact(held[id]) if id in held else None, taught))
    return log, None if "encoder" in old["own"] else version / "encoder"


def embed(log: Log, encoder: Callable[[list[str]], Array], config: Config) -> None:
    """Fill in the samples' embeddings, and hold them against what the stored head was fitted to."""
    descriptions = [*log.state["arms"].values(), *log.state["anchors"]]
    for text, z in zip(descriptions, described := np.array(encoder(descriptions)), strict=True):
        log.arrays[f"description/{text}"] = compact(z)
    texts = [sample.text for sample in log.samples.values()]
    embeddings = np.array(encoder(texts), dtype=float) if texts else described[:0]
    for (number, sample), z in zip(list(log.samples.items()), embeddings, strict=True):
        log.samples[number] = sample._replace(embedding=compact(z))
    head = log.under("head/")
    log.arrays = {key: array for key, array in log.arrays.items() if not key.startswith("head/")}
    fits = not head or head["priors"].shape[1] == embeddings.shape[1]
    for position, arm in enumerate(log.state["arms"] if head and fits else ()):
        z = embeddings[[arm in sample.rewards for sample in log.samples.values()]]
        if f"{position}/support" in head:
            found, stored = z[:1], head[f"{position}/support"][:1]
        else:  # the diagonal of the precision
            found = np.square(z).sum(axis=0)
            stored = np.square(head[f"{position}/root"]).sum(axis=0)[:-2] - config.eps
        if found.shape == stored.shape:
            fits &= bool(np.linalg.norm(found - stored) <= 0.1 * np.linalg.norm(stored) + 1e-6)
    if not fits:
        raise BanditError(f"{WRONG_ENCODER}.")
