"""A shortcut through BERT: the outputs and gradients of `transformers`, with less work."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_ONEDNN = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def has_shortcut(model: Any) -> bool:
    is_bert = type(model).__name__ == "BertModel"
    return is_bert and model.config.hidden_act == "gelu" and not model.config.is_decoder


def inputs(model: Any, ids: Tensor) -> Tensor:
    """What enters the first layer, (batch, tokens, width)."""
    table = model.embeddings.word_embeddings
    # A sparse gradient spares each small batch a write to the whole vocabulary's rows.
    words = F.embedding(ids, table.weight, table.padding_idx, sparse=ids.is_cpu)
    return add_positions(model.embeddings, words)


def add_positions(tables: Any, words: Tensor) -> Tensor:
    """From word embeddings to what enters the first layer."""
    positions = tables.position_embeddings.weight[: words.shape[1]]
    first_segment = tables.token_type_embeddings.weight[0]
    return tables.LayerNorm(words + (positions + first_segment))


def through(layers: Any, x: Tensor, mask: Tensor, first_only: bool = False) -> Tensor:
    """The hidden states after these layers, or those of `[CLS]` alone if `first_only`."""
    # Added to the attention scores: log 0 is −∞, so no token attends to padding.
    bias = None if mask.all() else mask[:, None, None, :].to(x.dtype).log()
    for layer in layers:
        if first_only and layer is layers[-1]:
            context = _attend_from_first(layer.attention.self, x, bias)
            x = x[:, :1]
        else:
            context = _attend(layer.attention.self, x, bias)
        x = _after_attention(layer, x, context)
    return x


def _after_attention(layer: Any, x: Tensor, context: Tensor) -> Tensor:
    """The rest of a layer: mix the heads, then the feed-forward block, each with a residual."""
    mixing = layer.attention.output
    x = mixing.LayerNorm(_linear(mixing.dense, context, plus=x))
    wide = _linear(layer.intermediate.dense, x, gelu=True)
    return layer.output.LayerNorm(_linear(layer.output.dense, wide, plus=x))


def _attend(attention: Any, x: Tensor, bias: Tensor | None) -> Tensor:
    n_heads = attention.num_attention_heads
    query = _split_heads(_linear(attention.query, x), n_heads)
    key = _split_heads(_linear(attention.key, x), n_heads)
    value = _split_heads(_linear(attention.value, x), n_heads)
    context = F.scaled_dot_product_attention(query, key, value, bias)
    return context.transpose(1, 2).flatten(2)


def _split_heads(x: Tensor, n_heads: int) -> Tensor:
    """From (batch, tokens, width) to (batch, heads, tokens, head width)."""
    return x.unflatten(-1, (n_heads, -1)).transpose(1, 2)


def _attend_from_first(attention: Any, x: Tensor, bias: Tensor | None) -> Tensor:
    """With one query, no token needs a key or a value of its own.

    q·(Kx) is (Kᵀq)·x, and Σ p Vx is V Σ p x. The key's bias shifts all scores alike and drops out.
    """
    heads = (attention.num_attention_heads, -1)
    query = attention.query(x[:, 0]).unflatten(-1, heads)  # (batch, heads, head width)
    key_weights = attention.key.weight.unflatten(0, heads)  # (heads, head width, width)
    value_weights = attention.value.weight.unflatten(0, heads)

    scaled_query = query * query.shape[-1] ** -0.5
    query_through_keys = torch.einsum("bhd,hdw->bhw", scaled_query, key_weights)
    scores = query_through_keys @ x.mT  # (batch, heads, tokens)
    if bias is not None:
        scores = scores + bias[:, 0]

    attended = scores.softmax(-1) @ x  # (batch, heads, width)
    context = torch.einsum("bhw,hdw->bhd", attended, value_weights)
    return (context.flatten(1) + attention.value.bias)[:, None]


def _linear(dense: nn.Linear, x: Tensor, gelu: bool = False, plus: Tensor | None = None) -> Tensor:
    """A dense layer, then GELU or a residual. oneDNN does both in one pass, but has no gradient."""
    needs_torch = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    if _ONEDNN and x.is_cpu and x.shape[1] > 1 and not needs_torch:
        fused = torch.ops.mkldnn._linear_pointwise
        if plus is not None:
            return fused.binary(x, plus, dense.weight, dense.bias, "add")
        activation = "gelu" if gelu else "none"
        return fused(x, dense.weight, dense.bias, activation, [], "none")
    y = dense(x)
    if gelu:
        return F.gelu(y)
    if plus is not None:
        return y + plus
    return y
