"""A converted model: a few files that never change, shared by all agents that use them.

In one process the agents share one `Int8Model`. It keeps a copy of its own of the files, and so
does each agent's folder, so that nothing that happens to one folder can harm another agent.
"""

import json
import mmap
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
from tokenizers import Tokenizer

from nlbandit.encoder.tokens import Ids
from nlbandit.errors import BanditError
from nlbandit.support.files import file_hash, write_whole

FACTS = "int8.json"  # what is known of the model, and the hash of each other file
GRAPH = "model.onnx"
WORDS = "words.bin"  # the table of word embeddings, and then the rows that it holds inexactly

# Unless this is set before its import, ONNX Runtime reports its use to Microsoft (its Privacy.md).
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
_LOADED: WeakValueDictionary[bytes, "Int8Model"] = WeakValueDictionary()  # by their facts


def load(folder: Path) -> "Int8Model":
    """The model in a folder, after a check of its files."""
    try:
        key = (folder / FACTS).read_bytes()
        for name, recorded in json.loads(key)["sha256"].items():
            if file_hash(folder / name) != recorded:
                raise ValueError(f"{name} has changed")
    except (OSError, ValueError, KeyError) as error:
        raise BanditError(f"The int8 model in {folder} is damaged: {error}.") from None
    return _LOADED.get(key) or _LOADED.setdefault(key, Int8Model(folder))


class Int8Model:
    def __init__(self, folder: Path) -> None:
        self.facts = facts = json.loads((folder / FACTS).read_bytes())
        self._files = {name: _private_copy(folder / name) for name in [*facts["sha256"], FACTS]}
        self._sessions: dict[int, Any] = {}  # by their number of threads

        # A word's embedding may be narrower than the hidden states, as in ALBERT.
        column_bytes = facts["n_words"] * np.dtype(facts["word_type"]).itemsize
        width = len(self._files[WORDS]) // (column_bytes + 4 * len(facts["inexact_words"]))
        table = np.frombuffer(self._files[WORDS], facts["word_type"], facts["n_words"] * width)
        self._words = table.reshape(-1, width)
        exact = np.frombuffer(self._files[WORDS], "<f4", offset=table.nbytes).reshape(-1, width)
        self._exact_words = dict(zip(facts["inexact_words"], exact, strict=True))

        if "tokenizer.json" in self._files:
            self.tokenizer: Any = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self.tokenizer.no_padding()
            self.tokenizer.no_truncation()
            self.tokenizer.encode_special_tokens = facts["split_special_tokens"]
        else:  # a few tokenizers are written in Python
            from transformers import AutoTokenizer

            self.tokenizer = AutoTokenizer.from_pretrained(folder)

    def states(self, session: Any, ids: Ids) -> np.ndarray:
        """One text's last hidden states, (tokens, width)."""
        words = self._words[ids].astype(np.float32, copy=False)
        for id in self._exact_words.keys() & ids.tolist():
            words[ids == id] = self._exact_words[id]
        (batch_of_one,) = session.run(None, {"words": words[None]})
        return batch_of_one[0]

    def session(self, threads: int) -> Any:
        import onnxruntime  # only now that its telemetry is off

        session = self._sessions.get(threads)
        if session is None:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            options.log_severity_level = 3  # errors only
            # Between calls the head needs the cores, so the threads must not spin.
            options.add_session_config_entry("session.force_spinning_stop", "1")
            graph = bytes(self._files[GRAPH])
            session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
            self._sessions[threads] = session
        return session

    def save(self, target: Path) -> None:
        for name, content in self._files.items():
            write_whole(target / name, content)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, ({name: bytes(content) for name, content in self._files.items()},)


def _unpickle(files: dict[str, bytes]) -> Int8Model:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        return load(Path(scratch))


def _private_copy(path: Path) -> Any:
    """A mapped file takes memory only where it is read. This one has no name, and ends with us."""
    try:
        with path.open("rb") as original, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(original, copy)
            copy.flush()
            return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:  # the machine has no room for temporary files
        return path.read_bytes()


def _drop_sessions() -> None:
    """Their threads would not survive a fork."""
    for model in list(_LOADED.values()):
        model._sessions.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_drop_sessions)
