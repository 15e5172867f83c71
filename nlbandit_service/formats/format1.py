"""Read an agent of format 1, which stored its head but no embeddings, into today's log."""

import json
from collections import defaultdict, deque
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch

from nlbandit.errors import BanditError
from nlbandit.parts import building
from nlbandit_service.store import storage, weights
from nlbandit_service.store.database import Array, Entry, Lesson
from nlbandit_service.store.live_parts import LiveParts
from nlbandit_service.store.log import Log


def read(folder: Path, manifest: dict[str, Any]) -> tuple[Log, Path | None]:
    """The log, still without embeddings, and the encoder's folder unless it was the user's own."""
    version = storage.subfolder(folder, manifest["state"])
    storage.verify(version, manifest["sha256"])
    old = json.loads((version / "state.json").read_bytes())
    arrays = safetensors.numpy.load((version / "arrays.safetensors").read_bytes())
    tensors = safetensors.torch.load((version / "weights.safetensors").read_bytes())

    log = Log()
    head = {key: arrays[key] for key in arrays if "head/" in key}
    log.set_arrays("", weights.as_arrays(tensors) | head)
    for number, phase in enumerate(old["phases"]):
        log.database.put("phases", [number, phase])
    same_keys = ("config", "seed", "arms", "anchors", "last_phase", "exploration")
    log.set(**{key: old[key] for key in same_keys})
    offered = {arm for offer in old["offers"] for arm in offer}
    rewarded = {arm for _, rewards in old["samples"] for arm in rewards}
    log.set(removed=sorted((offered | rewarded) - old["arms"].keys()))
    log.set(parts={role: {"name": role} for role in old["own"]})
    if old["config"]["prior_reward"] is None and "head/offset" in arrays:
        log.set(prior_reward=float(arrays["head/offset"][0]))
    if old["training"]:
        outputs = dict(zip(old["outputs"], arrays["outputs"].tolist(), strict=True))
        log.set(trainer={"rng": old["training"], "outputs": outputs})
    _read_history(log, old)
    return log, None if "encoder" in old["own"] else version / "encoder"


def complete(log: Log, encoder_folder: Path | None, parts: LiveParts) -> None:
    """Fill in the samples' embeddings, and hold them against what the stored head was fitted to."""
    if encoder_folder:  # which holds the trained weights, and counts even if another was passed
        config = parts.config.replace(encoder=encoder_folder, tokenizer=None)
        encoder = building.build("encoder", config)
        parts = LiveParts(config, parts.seed, parts.objects | {"encoder": encoder})
        if log.phases():
            log.set_arrays("model/", weights.as_arrays(parts.encoder.model.state_dict()))
    weights.load(parts.trainer, log)
    embeddings = parts.encoder.embed([lesson.text for lesson in log.lessons()])
    weights.store_embeddings(parts, log, embeddings)
    head = log.arrays("head/")
    log.set_arrays("head/", {})
    if head and not _was_fitted_to(head, embeddings, log):
        raise BanditError(f"{weights.WRONG_ENCODER}.")


def _read_history(log: Log, old: dict[str, Any]) -> None:
    """It did not say which sample came from which decision, but equal ones are interchangeable."""
    texts = old["texts"]
    unclaimed: dict[tuple[int, str, float], deque[int]] = defaultdict(deque)
    for text, rewards in old["samples"]:
        number = log.add_lesson(Lesson(0, texts[text], rewards, np.empty(0)))
        # Without `one_right_arm`, rewards for several arms came from a label and no decision.
        if len(rewards) == 1 or old["config"]["one_right_arm"]:
            for arm, reward in rewards.items():
                unclaimed[text, arm, reward].append(number)

    offers = [log.offer_key(offer) for offer in old["offers"]]
    pending = set(old["pending"])
    claimed: set[int] = set()
    for id, text, offer, arm, probability, reward in old["decisions"]:
        candidates = unclaimed[text, arm, reward]
        while candidates and candidates[0] in claimed:
            candidates.popleft()
        taught = (candidates[0],) if candidates else ()
        claimed.update(taught)
        entry = Entry(
            log.count("decided"), id, texts[text], offers[offer], arm, probability, reward
        )
        log.put_entry(entry, pending=id in pending, samples=taught)


def _was_fitted_to(head: dict[str, Array], embeddings: Array, log: Log) -> bool:
    if head["priors"].shape[1] != embeddings.shape[1]:
        return False
    lessons = log.lessons()
    for position, arm in enumerate(log.state["arms"]):
        own = embeddings[[arm in lesson.rewards for lesson in lessons]]
        if f"{position}/support" in head:  # a kernel arm holds its first text's embedding
            found = own[:1]
            stored = head[f"{position}/support"][:1]
        else:  # the diagonal of the precision
            found = np.square(own).sum(axis=0)
            stored = (
                np.square(head[f"{position}/root"]).sum(axis=0)[:-2] - log.state["config"]["eps"]
            )
        tolerance = 0.1 * np.linalg.norm(stored) + 1e-6
        if found.shape == stored.shape and not np.linalg.norm(found - stored) <= tolerance:
            return False
    return True
