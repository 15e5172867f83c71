"""A frozen model with 8-bit weights, converted once and run by ONNX Runtime."""

import logging
import os
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from nlbandit.encoder import bert
from nlbandit.encoder.pretrained import LOADING, first_line, plain_states
from nlbandit.encoder.tokens import Ids
from nlbandit.errors import BanditError
from nlbandit.support.files import cache_folder, write_whole

ARITHMETIC = "onnx-int8-2"  # part of the caches' keys: change it with anything that moves a result
# Unless this is set before its import, ONNX Runtime reports its use to Microsoft (its Privacy.md).
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Sessions are held apart from their models: they cannot be pickled, nor outlive a fork.
_SESSIONS: WeakKeyDictionary["Int8Model", dict[int, Any]] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_SESSIONS.clear)


class Int8Model:
    """Each text runs alone, since activations are rounded on one scale for the whole input."""

    def __init__(self, model: Any, content: str, first_only: bool) -> None:
        path = cache_folder() / "int8" / f"{content}-{first_only}-layers-{ARITHMETIC}.onnx"
        try:
            self._graph = path.read_bytes()
            self._session(torch.get_num_threads())  # only opening the graph shows that it is whole
        except Exception:  # absent or damaged; the runtime's errors share no other base class
            self._graph = _convert(model, first_only)
            # The file only saves the next process a conversion, so a read-only cache is no error.
            with suppress(BanditError):
                write_whole(path, self._graph)

    def map(self, pool: Callable[[Any, Ids], Any], texts: list[Ids], threads: int) -> list[Any]:
        """What `pool` makes of each text. It is given a session, to pass on to `states`."""
        if len(texts) < 2 * threads:
            return [pool(self._session(threads), ids) for ids in texts]
        # A text to each thread is faster than all threads on each text, and gives the same result.
        with ThreadPoolExecutor(threads) as executor:
            return list(executor.map(partial(pool, self._session(1)), texts))

    def _session(self, threads: int) -> Any:
        import onnxruntime  # here, so that float32 never waits for it

        sessions = _SESSIONS.setdefault(self, {})
        if threads not in sessions:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            options.log_severity_level = 3  # errors only
            # Between calls the head needs the cores, so the threads must not spin.
            options.add_session_config_entry("session.force_spinning_stop", "1")
            sessions[threads] = onnxruntime.InferenceSession(
                self._graph, options, ["CPUExecutionProvider"]
            )
        return sessions[threads]


def states(session: Any, model: Any, ids: Ids) -> np.ndarray:
    """One text's last hidden states, (tokens, width)."""
    # The table of word embeddings is most of a multilingual model, so the graph has no copy of it.
    words = model.get_input_embeddings()(torch.from_numpy(ids)[None])
    (batch_of_one,) = session.run(None, {"words": words.detach().numpy()})
    return batch_of_one[0]


class _Attention(torch.autograd.Function):
    """Stands for ONNX Runtime's fused attention. The trace needs only its output's shape."""

    @staticmethod
    def forward(_: Any, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        return query.clone()

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, heads: int) -> Any:
        fused = graph.op("com.microsoft::MultiHeadAttention", query, key, value, num_heads_i=heads)
        return fused.setType(query.type())


class _States(nn.Module):
    """One text's word embeddings in, and its last hidden states out, both (1, tokens, width)."""

    def __init__(self, model: Any, first_only: bool) -> None:
        super().__init__()
        self.model = model
        self.first_only = first_only

    def forward(self, words: Tensor) -> Tensor:
        if not bert.has_shortcut(self.model):
            mask = torch.ones_like(words[..., 0])
            return plain_states(self.model, mask, inputs_embeds=words)
        x = bert.add_positions(self.model.embeddings, words)
        layers = self.model.encoder.layer
        for layer in layers:
            attention = layer.attention.self
            key = attention.key(x)
            value = attention.value(x)
            if self.first_only and layer is layers[-1]:
                x = x[:, :1]
            query = attention.query(x)
            context = _Attention.apply(query, key, value, attention.num_attention_heads)
            x = layer.feed_forward_chunk(layer.attention.output(context, x))
        return x


def _convert(model: Any, first_only: bool) -> bytes:
    """The model as an ONNX graph with 8-bit weights."""
    from onnxruntime.quantization import quantize_dynamic

    with (
        LOADING,
        tempfile.TemporaryDirectory() as scratch,
        warnings.catch_warnings(action="ignore"),
    ):
        exact = Path(scratch, "float32.onnx")
        rounded = Path(scratch, "int8.onnx")
        # The quantiser logs advice to the root logger, and would give it a handler if it had none.
        silence = logging.NullHandler()
        logging.root.addHandler(silence)
        try:
            torch.onnx.export(
                _States(model, first_only).eval(),
                (model.get_input_embeddings()(torch.tensor([[2, 3, 4]])),),  # any ids will do
                exact,
                input_names=["words"],
                dynamic_axes={"words": {1: "tokens"}},
                opset_version=17,
                dynamo=False,  # the tracing exporter takes seconds, and needs no further package
            )
            quantize_dynamic(
                exact,
                rounded,
                ["MatMul", "Gemm"],
                per_channel=True,
                reduce_range=True,  # 7 bits: without VNNI, sums of 8-bit products would saturate
                extra_options={"DefaultTensorType": 1},  # what fused attention returns: float32
            )
        except Exception as error:
            raise BanditError(
                f"This encoder cannot be converted to int8: {first_line(error)} "
                "Set dtype to float32."
            ) from error
        finally:
            logging.root.removeHandler(silence)
        return rounded.read_bytes()
