"""Read an agent of format 1, which stored its head but no embeddings, into today's log."""

import json
from collections import defaultdict, deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch

from nlbandit.bandit import Sample
from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.head import BayesianHead
from nlbandit.live.database import damaged
from nlbandit.live.log import Array, Decision, Entry, Log, as_array, compact
from nlbandit.live.storage import verify
from nlbandit.trainer import Phase

WRONG_ENCODER = "This encoder is not the one that the saved agent learned with"


def read(folder: Path, manifest: dict[str, Any]) -> tuple[Log, Path | None]:
    """The log, still without embeddings, and the encoder's folder unless it was the user's own."""
    if "state.json" not in manifest.get("sha256", ()):
        raise damaged(folder, "agent.json names no state")
    version = folder / str(manifest.get("state"))
    verify(version, manifest["sha256"])
    old = json.loads((version / "state.json").read_bytes())
    arrays = safetensors.numpy.load((version / "arrays.safetensors").read_bytes())
    weights = safetensors.torch.load((version / "weights.safetensors").read_bytes())

    log = Log()
    log.arrays = {key: as_array(tensor) for key, tensor in weights.items()}
    log.arrays |= {key: array for key, array in arrays.items() if key.startswith("head/")}
    log.phases = {number: Phase(**phase) for number, phase in enumerate(old["phases"])}
    for key in ("config", "seed", "arms", "anchors", "last_phase", "exploration"):
        log.state[key] = old[key]
    offered = {arm for offer in old["offers"] for arm in offer}
    rewarded = {arm for _, rewards in old["samples"] for arm in rewards}
    log.set(removed=sorted((offered | rewarded) - old["arms"].keys()))
    log.set(parts={role: {"name": role} for role in old["own"]})
    if old["config"]["prior_reward"] is None and "head/offset" in arrays:
        log.set(prior_reward=float(arrays["head/offset"][0]))
    if old["training"]:
        outputs = dict(zip(old["outputs"], arrays["outputs"].tolist(), strict=True))
        log.set(trainer={"rng": old["training"], "outputs": outputs})
    _read_history(log, old, arrays["held"])
    return log, None if "encoder" in old["own"] else version / "encoder"


def embed(log: Log, encoder: Callable[[list[str]], Array], config: Config) -> None:
    """Fill in the samples' embeddings, and hold them against what the stored head was fitted to."""
    descriptions = [*log.state["arms"].values(), *log.state["anchors"]]
    described = np.array(encoder(descriptions))
    for text, embedding in zip(descriptions, described, strict=True):
        log.arrays[f"description/{text}"] = compact(embedding)
    texts = [sample.text for sample in log.samples.values()]
    embeddings = np.array(encoder(texts), dtype=float) if texts else described[:0]
    for (number, sample), embedding in zip(list(log.samples.items()), embeddings, strict=True):
        log.samples[number] = sample._replace(embedding=compact(embedding))
    head = log.arrays_under("head/")
    log.replace_arrays("head/", {})
    if head and not _was_fitted_to(head, embeddings, log, config):
        raise BanditError(f"{WRONG_ENCODER}.")


def keep_stored_prior(head: Any, log: Log) -> None:
    """With `prior_reward: null`, format 1 fixed the prior by the arms that it began with."""
    if isinstance(head, BayesianHead):
        head.stored_offset = log.state.get("prior_reward")


def _read_history(log: Log, old: dict[str, Any], held_embeddings: Array) -> None:
    """It did not say which sample came from which decision, but equal ones are interchangeable."""
    texts = old["texts"]
    unclaimed: dict[tuple[int, str, float], deque[int]] = defaultdict(deque)
    for text, rewards in old["samples"]:
        number = log.add_sample(Sample(texts[text], rewards, np.empty(0)))
        # Without `one_right_arm`, rewards for several arms came from a label and no decision.
        if len(rewards) == 1 or old["config"]["one_right_arm"]:
            for arm, reward in rewards.items():
                unclaimed[text, arm, reward].append(number)

    offers = [tuple(offer) for offer in old["offers"]]
    held = dict(zip(old["held"], map(compact, held_embeddings), strict=True))
    pending = set(old["pending"])
    claimed: set[int] = set()
    for id, text, offer, arm, probability, reward in old["decisions"]:
        candidates = unclaimed[text, arm, reward]
        while candidates and candidates[0] in claimed:
            candidates.popleft()
        taught = (candidates[0],) if candidates else ()
        claimed.update(taught)
        decision = Decision(id, texts[text], offers[offer], arm, probability, reward)
        log.put_entry(Entry(decision, id in pending, held.get(id), taught))


def _was_fitted_to(head: dict[str, Array], embeddings: Array, log: Log, config: Config) -> bool:
    if head["priors"].shape[1] != embeddings.shape[1]:
        return False
    for position, arm in enumerate(log.state["arms"]):
        own = embeddings[[arm in sample.rewards for sample in log.samples.values()]]
        if f"{position}/support" in head:  # a kernel arm holds its first text's embedding
            found = own[:1]
            stored = head[f"{position}/support"][:1]
        else:  # the diagonal of the precision
            found = np.square(own).sum(axis=0)
            stored = np.square(head[f"{position}/root"]).sum(axis=0)[:-2] - config.eps
        tolerance = 0.1 * np.linalg.norm(stored) + 1e-6
        if found.shape == stored.shape and not np.linalg.norm(found - stored) <= tolerance:
            return False
    return True
