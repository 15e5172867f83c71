"""Load a pretrained model and its tokenizer, quietly, and refuse a pair that does not fit."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from nlbandit.config import Config
from nlbandit.errors import BanditError, quiet_hub

# While it loads, transformers patches torch for the whole process. A Dask worker has threads.
_LOADING = threading.Lock()


def load_pretrained(config: Config) -> tuple[Any, Any]:
    """The model, with dropout off, and its tokenizer."""
    model = _load(config, "encoder", _model)
    tokenizer = _load(config, "tokenizer" if config.tokenizer else "encoder", _tokenizer)
    if config.tokenizer and not _fits(tokenizer, model, config):
        raise BanditError(
            f"The vocabulary of tokenizer '{config.tokenizer}' is not that of encoder "
            f"'{config.encoder}'. Set tokenizer to null to use the encoder's own."
        )
    positions = getattr(model.config, "max_position_embeddings", config.max_length)
    limit = min(tokenizer.model_max_length, positions)
    if config.max_length > limit:
        raise BanditError(
            f"max_length is {config.max_length}, but '{config.encoder}' reads {limit} tokens."
        )
    return model, tokenizer


def pick_device(name: str) -> torch.device:
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present.append("mps")
    if torch.cuda.is_available():
        present += [*(f"cuda:{i}" for i in range(torch.cuda.device_count())), "cuda"]
    if name not in ("auto", *present):
        raise BanditError(f"device is '{name}', but this machine has only: {', '.join(present)}.")
    return torch.device(present[-1] if name == "auto" else name)


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the bars and the report of unused weights, then restore the user's settings."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _load(config: Config, key: str, loader: Callable[[str, bool], Any]) -> Any:
    name = os.path.expanduser(getattr(config, key))  # noqa: PTH111  Path would turn a/b into a\b
    with _LOADING, quiet(), quiet_hub():
        # The cache comes first, so that a machine with no network never waits for one.
        with suppress(Exception):
            return loader(name, True)
        try:
            return loader(name, False)
        except Exception as error:  # transformers raises a dozen kinds for one bad folder
            cause = str(error).strip().partition("\n")[0]
    if Path(name).is_dir():
        raise BanditError(f"Cannot load {key} '{name}': {cause}")
    if Path(name).is_absolute() or name.startswith("."):
        raise BanditError(f"Cannot load {key} '{name}': there is no such folder.")
    fix = f"run `hf download {name} --local-dir FOLDER` elsewhere and set {key}=FOLDER"
    if key == "tokenizer":
        fix = f"set tokenizer=null to use the encoder's own, or {fix}"
    elif config.tokenizer:
        fix += " and tokenizer=null"
    raise BanditError(f"Cannot load {key} '{name}': {cause} If this machine is offline, {fix}.")


def _model(name: str, cached: bool) -> Any:
    with torch.random.fork_rng(devices=[]):  # an absent pooler is filled from the global generator
        model, report = AutoModel.from_pretrained(
            name, local_files_only=cached, dtype=torch.float32, output_loading_info=True
        )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}.")
    return model.eval()


def _tokenizer(name: str, cached: bool) -> Any:
    tokenizer = AutoTokenizer.from_pretrained(name, local_files_only=cached)
    # Without its vocabulary file a tokenizer loads all the same, and reads every word as unknown.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError("it has no vocabulary, so set tokenizer to a model that has one.")
    return tokenizer


def _fits(tokenizer: Any, model: Any, config: Config) -> bool:
    try:
        return bool(_load(config, "encoder", _tokenizer).get_vocab() == tokenizer.get_vocab())
    except BanditError:  # the encoder brings no vocabulary, so only the size can be compared
        return bool(len(tokenizer) == model.config.vocab_size)
