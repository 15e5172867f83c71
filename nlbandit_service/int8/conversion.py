"""Convert a pretrained model into the files of an `Int8Model`."""

import json
import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nlbandit.config import Config
from nlbandit.encoder import bert
from nlbandit.encoder.pretrained import LOADING, first_line, plain_states
from nlbandit.encoder.tokens import PROBES
from nlbandit.encoder.transformer import TransformerEncoder
from nlbandit.errors import BanditError
from nlbandit.protocols import Floats
from nlbandit.support.files import file_hash
from nlbandit_service.int8.int8_model import FACTS, GRAPH, WORDS


def convert(config: Config, folder: Path) -> Floats:
    """Write the files into `folder`. Returns the exact embeddings of the probes."""
    encoder = TransformerEncoder(config.replace(dtype="float32", device="cpu"))
    encoder.tokenizer.save_pretrained(folder)
    (folder / GRAPH).write_bytes(_graph(encoder.model, encoder.tokens.first_only))
    facts = encoder.facts | _write_words(encoder.model, folder / WORDS)
    facts["split_special_tokens"] = encoder.tokenizer.split_special_tokens
    facts["sha256"] = {path.name: file_hash(path) for path in sorted(folder.iterdir())}
    (folder / FACTS).write_text(json.dumps(facts))
    return encoder.embed(PROBES)


@torch.no_grad()
def _write_words(model: Any, path: Path) -> dict[str, Any]:
    """The table is most of a multilingual model. For many, float16 holds it exactly."""
    lookup = model.get_input_embeddings()
    exact = lookup(torch.arange(lookup.num_embeddings)).numpy().astype("<f4", copy=False)
    table = exact.astype("<f2")
    inexact = np.flatnonzero((table != exact).any(axis=1))
    if len(inexact) > len(exact) / 4:
        table = exact
        inexact = inexact[:0]
    path.write_bytes(table.tobytes() + exact[inexact].tobytes())
    return {"n_words": len(table), "word_type": table.dtype.str, "inexact_words": inexact.tolist()}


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


def _graph(model: Any, first_only: bool) -> bytes:
    """The model as an ONNX graph with 8-bit weights. It starts from a text's word embeddings."""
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
