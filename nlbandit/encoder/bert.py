"""A shortcut through BERT: the outputs and gradients of `transformers`, with less work."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_ONEDNN = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def has_shortcut(model: Any) -> bool:
    config = model.config
    return (
        type(model).__name__ == "BertModel"
        and config.hidden_act == "gelu"
        and not config.is_decoder
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
    )


def inputs(model: Any, ids: Tensor) -> Tensor:
    """What enters the first layer, (batch, tokens, width)."""
    parts = model.embeddings
    # A sparse gradient spares each small batch a write to the whole vocabulary's rows.
    words = parts.word_embeddings
    x = F.embedding(ids, words.weight, words.padding_idx, sparse=ids.is_cpu)
    x += parts.position_embeddings.weight[: ids.shape[1]] + parts.token_type_embeddings.weight[0]
    return parts.LayerNorm(x)


def through(layers: Any, x: Tensor, mask: Tensor, first_only: bool = False) -> Tensor:
    """The hidden states after these layers, or those of `[CLS]` alone if `first_only`."""
    # Added to the attention scores, so that no token attends to padding.
    bias = None if mask.all() else mask[:, None, None, :].to(x.dtype).log()
    for layer in layers:
        if first_only and layer is layers[-1]:
            x, context = x[:, :1], _attend_from_first(layer.attention.self, x, bias)
        else:
            context = _attend(layer.attention.self, x, bias)
        mixed, output = layer.attention.output, layer.output
        x = mixed.LayerNorm(_linear(mixed.dense, context, plus=x))
        wide = _linear(layer.intermediate.dense, x, gelu=True)
        x = output.LayerNorm(_linear(output.dense, wide, plus=x))
    return x


def _attend(attention: Any, x: Tensor, bias: Tensor | None) -> Tensor:
    query, key, value = (
        _linear(dense, x).unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)
        for dense in (attention.query, attention.key, attention.value)
    )  # each (batch, heads, tokens, head width)
    return F.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2)


def _attend_from_first(attention: Any, x: Tensor, bias: Tensor | None) -> Tensor:
    """With one query, no token needs a key or a value of its own.

    q·(Kx) is (Kᵀq)·x, and Σ p Vx is V Σ p x. The key's bias shifts all scores alike and drops out.
    """
    heads = (attention.num_attention_heads, -1)
    query = attention.query(x[:, 0]).unflatten(-1, heads)  # (batch, heads, head width)
    keys, values = (d.weight.unflatten(0, heads) for d in (attention.key, attention.value))
    folded = torch.einsum("bhd,hdw->bhw", query * query.shape[-1] ** -0.5, keys)
    scores = folded @ x.mT  # (batch, heads, tokens)
    if bias is not None:
        scores = scores + bias[:, 0]
    context = torch.einsum("bhw,hdw->bhd", scores.softmax(-1) @ x, values)
    return (context.flatten(1) + attention.value.bias)[:, None]


def _linear(dense: nn.Linear, x: Tensor, gelu: bool = False, plus: Tensor | None = None) -> Tensor:
    """A dense layer, then GELU or a residual. oneDNN does both in one pass, but has no gradient."""
    plain = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    if _ONEDNN and x.is_cpu and x.shape[1] > 1 and not plain:
        fused = torch.ops.mkldnn._linear_pointwise
        if plus is not None:
            return fused.binary(x, plus, dense.weight, dense.bias, "add")
        return fused(x, dense.weight, dense.bias, "gelu" if gelu else "none", [], "none")
    y = dense(x)
    return F.gelu(y) if gelu else y if plus is None else y + plus
