"""A frozen model with 8-bit weights, converted once and run by ONNX Runtime."""

import logging
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nlbandit.encoder import bert
from nlbandit.encoder.pretrained import LOADING, fingerprint
from nlbandit.encoder.tokens import Ids
from nlbandit.errors import BanditError
from nlbandit.log.files import cache_folder, write_whole

ARITHMETIC = "onnx-int8-2"  # part of the caches' keys: change it with anything that moves a result
# Sessions made before a fork. Their threads are gone, and closing one would wait for them.
_INHERITED: list[Any] = []


class Int8Model:
    """Each text runs alone, since activations are rounded on one scale for the whole input."""

    def __init__(self, model: Any, first_only: bool) -> None:
        key = joblib.hash([fingerprint(model), first_only, ARITHMETIC])
        path = cache_folder() / "int8" / f"{key}.onnx"
        self._session: Any = None
        self._made_for = (0, 0)
        try:
            self._graph = path.read_bytes()
            self._open()
        except Exception:  # absent or damaged; the runtime's errors share no other base class
            self._graph = _convert(model, first_only)
            write_whole(path, self._graph)

    def __call__(self, ids: Ids) -> NDArray[np.float32]:
        if self._made_for != (os.getpid(), torch.get_num_threads()):
            self._open()
        return self._session.run(None, {"ids": ids[None].astype(np.int64)})[0][0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None, "_made_for": (0, 0)}

    def _open(self) -> None:
        import onnxruntime  # here, so that float32 never waits for it

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        # Between calls the head needs the cores, so the threads must not spin.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if self._session and self._made_for[0] != os.getpid():
            _INHERITED.append(self._session)
        self._session = onnxruntime.InferenceSession(self._graph, options, ["CPUExecutionProvider"])
        self._made_for = (os.getpid(), options.intra_op_num_threads)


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
    """One text's ids in, (1, tokens), and its last hidden states out, (1, tokens, width)."""

    def __init__(self, model: Any, first_only: bool) -> None:
        super().__init__()
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.first_only = first_only

    def forward(self, ids: Tensor) -> Tensor:
        if bert.has_shortcut(self.model):
            x, layers = bert.inputs(self.model, ids), self.model.encoder.layer
            for layer in layers:
                parts = layer.attention.self
                key, value = parts.key(x), parts.value(x)
                x = x[:, :1] if self.first_only and layer is layers[-1] else x
                context = _Attention.apply(parts.query(x), key, value, parts.num_attention_heads)
                x = layer.feed_forward_chunk(layer.attention.output(context, x))
            return x
        return self.model(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state


def _convert(model: Any, first_only: bool) -> bytes:
    from onnxruntime.quantization import quantize_dynamic

    with LOADING, tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exact, rounded = Path(scratch, "float32.onnx"), Path(scratch, "int8.onnx")
        # The quantiser logs advice to the root logger, and would give it a handler if it had none.
        logging.root.addHandler(silence := logging.NullHandler())
        try:
            # The tracing exporter takes seconds, and needs no further package.
            torch.onnx.export(
                _States(model, first_only).eval(),
                (torch.arange(3)[None] + 2,),
                str(exact),
                input_names=["ids"],
                dynamic_axes={"ids": {1: "tokens"}},
                opset_version=17,
                dynamo=False,
            )
            # Weights keep 7 bits: without VNNI, sums of full 8-bit products would saturate.
            quantize_dynamic(
                exact,
                rounded,
                ["MatMul", "Gemm"],
                per_channel=True,
                reduce_range=True,
                extra_options={"DefaultTensorType": 1},  # what fused attention returns: float32
            )
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise BanditError(f"dtype int8 cannot serve this encoder: {cause}") from error
        finally:
            logging.root.removeHandler(silence)
        return rounded.read_bytes()
