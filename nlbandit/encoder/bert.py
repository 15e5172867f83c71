"""A shortcut through BERT: the outputs and gradients of `transformers`, with less work."""

import math
import os
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# oneDNN's product, which is twice as fast as torch's own on some CPUs. It is a private operator.
_ONEDNN: Any = getattr(torch.ops.mkldnn, "_linear_pointwise", None)
# On Intel's CPUs, torch's own product trains faster. An older torch does not name the CPU.
_CPU: Any = getattr(torch.cpu, "get_capabilities", dict)()
_IS_INTEL = "Intel" in _CPU.get("cpu_name", "")
# Token counts are rounded up to this, so that shapes repeat: oneDNN compiles a kernel for each.
TOKEN_STEP = 32
# oneDNN keeps its last 1,024 kernels, and so does torch. On a long stream that takes up to a
# gigabyte more than 64 do, and is no faster. Each reads its setting when it is first used.
for setting in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(setting, "64")


def has_shortcut(model: Any) -> bool:
    """For a model as it was loaded. The shortcut reads its weights, and skips its `forward`."""
    is_bert = type(model).__name__ == "BertModel"
    return is_bert and model.config.hidden_act == "gelu" and not model.config.is_decoder


def outline(model: nn.Module) -> list[Any]:
    """What changes if a model gets adapters, hooks, another `forward`, or dropout."""
    shared = nn.modules.module  # which has the hooks that are set for all modules at once
    found: list[Any] = [*shared._global_forward_hooks, *shared._global_forward_pre_hooks]
    for module in model.modules():
        forward_hooks = module._forward_hooks or module._forward_pre_hooks
        backward_hooks = module._backward_hooks or module._backward_pre_hooks
        is_altered = forward_hooks or backward_hooks or module.training or "forward" in vars(module)
        found.append(None if is_altered else type(module))
    return found


def inputs(model: Any, ids: Tensor) -> Tensor:
    """What enters the first layer, (batch, tokens, width)."""
    return add_positions(model.embeddings, model.embeddings.word_embeddings(ids))


def add_positions(tables: Any, words: Tensor) -> Tensor:
    """From word embeddings to what enters the first layer."""
    positions = tables.position_embeddings.weight[: words.shape[1]]
    first_segment = tables.token_type_embeddings.weight[0]
    return tables.LayerNorm(words + (positions + first_segment))


class Packing:
    """The tokens of a batch as one matrix, without the padding, which only attention needs."""

    def __init__(self, mask: Tensor) -> None:
        self.shape = mask.shape
        n_kept = math.ceil(int(mask.sum()) / TOKEN_STEP) * TOKEN_STEP
        # Outside training, a batch's texts are of like length, and there is little to gain.
        self.is_worthwhile = torch.is_grad_enabled() and n_kept < 0.9 * mask.numel()
        self.places = mask.flatten().argsort(descending=True, stable=True)[:n_kept]

    def pack(self, x: Tensor) -> Tensor:
        """From (batch, tokens, width) to (tokens, width)."""
        return x.flatten(0, 1).index_select(0, self.places) if self.is_worthwhile else x

    def pad(self, x: Tensor) -> Tensor:
        """Back again."""
        if not self.is_worthwhile:
            return x
        padded = x.new_zeros(self.shape.numel(), x.shape[1]).index_copy_(0, self.places, x)
        return padded.unflatten(0, self.shape)


def through(layers: Any, x: Tensor, mask: Tensor, first_only: bool = False) -> Tensor:
    """The hidden states after these layers, or those of `[CLS]` alone if `first_only`."""
    # Added to the attention scores: log 0 is −∞, so no token attends to padding.
    bias = None if mask.all() else mask[:, None, None, :].to(x.dtype).log()
    packing = Packing(mask)
    x = packing.pack(x)
    for layer in layers:
        if first_only and layer is layers[-1]:
            x = packing.pad(x)
            context = _attend_from_first(layer.attention.self, x, bias)
            return _after_attention(layer, x[:, :1], context)
        x = _after_attention(layer, x, _attend(layer.attention.self, x, bias, packing))
    return packing.pad(x)


def _after_attention(layer: Any, x: Tensor, context: Tensor) -> Tensor:
    """The rest of a layer: mix the heads, then the feed-forward block, each with a residual."""
    mixing = layer.attention.output
    x = mixing.LayerNorm(_linear(mixing.dense, context, plus=x))
    wide = _linear(layer.intermediate.dense, x, gelu=True)
    return layer.output.LayerNorm(_linear(layer.output.dense, wide, plus=x))


def _attend(attention: Any, x: Tensor, bias: Tensor | None, packing: Packing) -> Tensor:
    def by_head(dense: nn.Linear) -> Tensor:
        """(batch, heads, tokens, head width)."""
        projected = packing.pad(_linear(dense, x))
        return projected.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)

    query, key, value = map(by_head, [attention.query, attention.key, attention.value])
    context = F.scaled_dot_product_attention(query, key, value, bias)
    return packing.pack(context.transpose(1, 2).flatten(2))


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
    """A dense layer, then GELU or a residual. Without a gradient, oneDNN does both in one pass."""
    has_onednn = x.is_cpu and hasattr(_ONEDNN, "binary")
    if not has_onednn or x.shape[1] == 1 or torch.is_autocast_enabled("cpu"):
        y = dense(x)
    elif torch.is_grad_enabled():
        y = dense(x) if _IS_INTEL else _Dense.apply(x, dense.weight, dense.bias)
    elif plus is None:
        return _product(x, dense.weight, dense.bias, "gelu" if gelu else "none")
    else:
        return _ONEDNN.binary(x, plus, dense.weight, dense.bias, "add")
    if gelu:
        return F.gelu(y)
    return y if plus is None else y + plus


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none") -> Tensor:
    """x weightᵀ + bias, and then an activation."""
    return _ONEDNN(x, weight, bias, then, [], "none")


class _Dense(torch.autograd.Function):
    """A dense layer in oneDNN, whose operator has no gradient of its own."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(context: Any, of_output: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        x, weight = context.saved_tensors
        by_token = of_output.flatten(0, -2)
        is_trained = context.needs_input_grad[1]
        of_weight = _product(by_token.T, x.flatten(0, -2).T) if is_trained else None
        return _product(of_output, weight.T), of_weight, by_token.sum(0)
