"""What the log holds of the encoder: its trained weights, and its embeddings."""

import sqlite3
from collections.abc import Iterable
from typing import Any

import numpy as np

from nlbandit.errors import BanditError
from nlbandit.parts.trainer_adapter import TrainerAdapter
from nlbandit_service.store.database import Array, compact
from nlbandit_service.store.live_parts import LiveParts
from nlbandit_service.store.log import Log

WRONG_ENCODER = "This encoder is not the one that the saved agent learned with"


def store(trainer: TrainerAdapter, log: Log) -> None:
    log.set_arrays("pretrained/", _in_pieces(as_arrays(trainer.part.pretrained), log))
    # Weights that were trained and have since been frozen stay too.
    trained = _joined(log.arrays("model/")) | as_arrays(trainer.part.copy_weights())
    log.set_arrays("model/", _in_pieces(trained, log))
    outputs = {arm: row.tolist() for arm, row in trainer.part.outputs.items()}
    log.set(trainer={"rng": trainer.part.rng.bit_generator.state, "outputs": outputs})


def resume(trainer: TrainerAdapter, log: Log) -> None:
    """Give the trainer what its next phase starts from, besides the encoder's weights."""
    memory = log.state.get("trainer")
    if memory and trainer.can_train:
        trainer.part.outputs = {arm: np.array(row) for arm, row in memory["outputs"].items()}
        trainer.part.rng.bit_generator.state = memory["rng"]


def load(trainer: TrainerAdapter, log: Log) -> None:
    """Give the encoder the weights that the log holds."""
    if not trainer.can_train:
        return
    import torch

    def tensors(prefix: str) -> dict[str, torch.Tensor]:
        return {key: torch.tensor(array) for key, array in _joined(log.arrays(prefix)).items()}

    present = trainer.encoder.model.state_dict()
    weights = tensors("model/")
    if any(key not in present or present[key].shape != weights[key].shape for key in weights):
        raise BanditError(f"{WRONG_ENCODER}: the weights do not fit it.")
    trainer.encoder.model.load_state_dict(weights, strict=False)
    trainer.part.pretrained = trainer.part.pretrained | tensors("pretrained/")


def store_embeddings(parts: LiveParts, log: Log, embeddings: Iterable[Array]) -> None:
    """After a change of the encoder. `embeddings` are the new ones of the log's samples."""
    log.set_arrays("description/", {})
    describe(parts, log)
    for lesson, embedding in zip(log.lessons(), embeddings, strict=True):
        log.put_lesson(lesson, embedding=embedding)
    # A reward that is still to come must meet the new embedding, so the old one goes.
    for entry in log.entries("embedding IS NOT NULL"):
        log.put_entry(entry, embedding=None)


def describe(parts: LiveParts, log: Log) -> None:
    """Store the embeddings of the arms' descriptions. Only those that are new are made."""
    wanted = [*log.state["arms"].values(), *log.state["anchors"]]
    known = log.arrays("description/")
    missing = [text for text in wanted if text not in known]
    known |= zip(missing, map(compact, parts.encoder.embed(missing)), strict=True)
    log.set_arrays("description/", {text: known[text] for text in wanted})


def as_arrays(tensors: dict[str, Any]) -> dict[str, Array]:
    arrays = {}
    for key, tensor in tensors.items():
        is_half = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16
        arrays[key] = (tensor.float() if is_half else tensor).cpu().numpy()
    return arrays


def _in_pieces(arrays: dict[str, Array], log: Log) -> dict[str, Array]:
    """SQLite limits a value to 1 GB. A larger table of weights is cut up, as "name#0001" and on."""
    most_bytes = log.database.connection.getlimit(sqlite3.SQLITE_LIMIT_LENGTH) // 2
    pieces = {}
    for name, array in arrays.items():
        pieces[name] = array
        if array.nbytes > most_bytes:
            pieces[name], *others = np.array_split(array, array.nbytes // most_bytes + 1)
            pieces |= {f"{name}#{number:04}": piece for number, piece in enumerate(others, 1)}
    return pieces


def _joined(pieces: dict[str, Array]) -> dict[str, Array]:
    """The pieces come in the order of their names."""
    arrays: dict[str, Array] = {}
    for key, piece in pieces.items():
        name = key.partition("#")[0]
        arrays[name] = np.concatenate([arrays[name], piece]) if name in arrays else piece
    return arrays
