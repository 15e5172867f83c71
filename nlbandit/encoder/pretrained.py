"""Load a pretrained model and its tokenizer, quietly, and refuse a pair that does not fit."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils import find_adapter_config_file, logging

from nlbandit.config import Config
from nlbandit.encoder import own_settings
from nlbandit.errors import BanditError, quiet_hub

# While it loads, transformers patches torch for the whole process. So threads, such as a Dask
# worker's, must load one at a time.
LOADING = threading.Lock()
if hasattr(os, "register_at_fork"):
    # torch's threads do not survive a fork, and a child that shared work out would wait for ever.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def load_pretrained(config: Config) -> tuple[Any, Any]:
    """The model, with dropout off, and its tokenizer."""
    model = _load(config, "encoder", _model)
    # The settings are kept in the model's layout, so that a saved copy has them too.
    saved_settings = getattr(model.config, "own_settings", {})
    model.config.own_settings = own_settings.read(config.encoder) or saved_settings
    if not config.tokenizer:
        return model, _load(config, "encoder", _tokenizer)
    tokenizer = _load(config, "tokenizer", _tokenizer)
    if not _fits(tokenizer, model, config):
        raise BanditError(
            f"The vocabulary of tokenizer '{config.tokenizer}' is not that of encoder "
            f"'{config.encoder}'. Set tokenizer to null to use the encoder's own."
        )
    return model, tokenizer


def plain_states(model: Any, mask: torch.Tensor, **inputs: torch.Tensor) -> torch.Tensor:
    """The last hidden states, (batch, tokens, width), as `transformers` computes them."""
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    return model(attention_mask=mask.long(), **inputs).last_hidden_state


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def longest_input(model: Any, tokenizer: Any) -> int:
    """The most tokens that both the model and its tokenizer take."""
    n_positions = getattr(model.config, "max_position_embeddings", -1)  # -1 means no limit
    # RoBERTa counts its positions from after the padding token's. Other models have no such index.
    with suppress(AttributeError, TypeError):
        n_positions -= model.embeddings.position_embeddings.padding_idx + 1
    if n_positions <= 0:
        return tokenizer.model_max_length
    return min(tokenizer.model_max_length, n_positions)


def freeze_all_but_last(model: Any, n_trainable: int) -> None:
    """Let only the model's last layers train."""
    # Each family of models has its own name for its list of layers, so it is found by its length.
    lists = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]
    layers: Any = next((each for each in lists if len(each) == model.config.num_hidden_layers), [])
    if n_trainable > len(layers):
        raise BanditError(
            f"trainable_layers is {n_trainable}, but the encoder has {len(layers)} layers "
            "that can be trained separately."
        )
    model.requires_grad_(False)
    layers[-n_trainable:].requires_grad_()


def pick_device(name: str) -> torch.device:
    if name == "auto":  # never MPS, on which the project has not been run
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(1, device=name).device
    except Exception as error:  # each kind of device has an error of its own
        raise BanditError(
            f"device is '{name}', which this machine cannot use. Set device to auto or cpu."
        ) from error


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the bars and the report of unused weights, then restore the user's settings."""
    verbosity = logging.get_verbosity()
    showed_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if showed_bars:
            logging.enable_progress_bar()


def _load(config: Config, key: str, loader: Callable[..., Any]) -> Any:
    """What `loader` makes of the model that the config names under `key`."""
    name = os.path.expanduser(getattr(config, key))  # noqa: PTH111  Path makes a/b into a\b
    with LOADING, quiet(), quiet_hub():
        load = partial(loader, name, trust_remote_code=False)  # or it would ask at the terminal
        # The cache comes first, so that a machine with no network never waits for one.
        with suppress(Exception):
            return load(local_files_only=True)
        try:
            return load()
        except Exception as error:  # transformers raises a dozen kinds for one bad folder
            from nlbandit.encoder.diagnosis import explain

            reason = explain(first_line(error), key, name, config)
    raise BanditError(f"Cannot load {key} '{name}': {reason}")


def _model(name: str, **options: Any) -> Any:
    reach = {"local_files_only": options.get("local_files_only", False)}
    if find_adapter_config_file(name, **reach):
        raise ValueError("it holds an adapter")  # which would be ignored unless peft is installed
    with torch.random.fork_rng(devices=[]):  # an absent pooler is filled from the global generator
        # With peft installed, it looks for an adapter too, and must be told again how far to go.
        model, report = AutoModel.from_pretrained(
            name, adapter_kwargs=reach, dtype=torch.float32, output_loading_info=True, **options
        )
    missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
    if missing:
        raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}.")
    if any("distance_embedding" in key for key in report["unexpected_keys"]):
        raise ValueError("it is a BERT with relative positions, which transformers 5 cannot run.")
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()  # or it stays mapped to its file, and changes with it
    return model.eval()


def _tokenizer(name: str, **options: Any) -> Any:
    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    # Without its vocabulary file a tokenizer loads all the same, and reads every word as unknown.
    # T5's then has one token besides the special ones.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ValueError("it has no vocabulary, so set tokenizer to a model that has one.")
    return tokenizer


def _fits(tokenizer: Any, model: Any, config: Config) -> bool:
    """Whether a tokenizer that was named apart has the encoder's vocabulary."""
    try:
        own = _load(config, "encoder", _tokenizer)
    except BanditError:  # the encoder brings no vocabulary, so only the size can be compared
        return len(tokenizer) == model.config.vocab_size
    return own.get_vocab() == tokenizer.get_vocab()
