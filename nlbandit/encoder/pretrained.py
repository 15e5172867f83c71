"""Load a pretrained model and its tokenizer, quietly, and refuse a pair that does not fit."""

import json
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from transformers import AutoModel, AutoTokenizer
from transformers.utils import cached_file, logging

from nlbandit.config import Config
from nlbandit.encoder.folder import files, weights
from nlbandit.errors import BanditError, quiet_hub

# While it loads, transformers patches torch for the whole process. So threads, such as a Dask
# worker's, must load one at a time.
LOADING = threading.Lock()
if hasattr(os, "register_at_fork"):
    # torch's threads do not survive a fork, and a child that shared work out would wait for ever.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def load_pretrained(config: Config) -> tuple[Any, Any]:
    """The model, with dropout off, and its tokenizer."""
    model = _load(config, "encoder", partial(_model, pooling=config.pooling))
    tokenizer_key = "tokenizer" if config.tokenizer else "encoder"
    tokenizer = _load(config, tokenizer_key, _tokenizer)
    if config.tokenizer and not _fits(tokenizer, model, config):
        raise BanditError(
            f"The vocabulary of tokenizer '{config.tokenizer}' is not that of encoder "
            f"'{config.encoder}'. Set tokenizer to null to use the encoder's own."
        )
    return model, tokenizer


def plain_states(model: Any, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """The last hidden states, (batch, tokens, width), as `transformers` computes them."""
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    return model(input_ids=ids, attention_mask=mask.long()).last_hidden_state


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def longest_input(model: Any, tokenizer: Any) -> int:
    """The most tokens that both the model and its tokenizer take."""
    n_positions = getattr(model.config, "max_position_embeddings", -1)  # -1 means no limit
    embeddings = getattr(model, "embeddings", None)
    position_table = getattr(embeddings, "position_embeddings", None)
    padding = getattr(position_table, "padding_idx", None)
    if padding is not None:
        n_positions -= padding + 1  # RoBERTa counts its positions from after the padding token's
    if n_positions <= 0:
        return int(tokenizer.model_max_length)
    return int(min(tokenizer.model_max_length, n_positions))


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
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present.append("mps")
    if torch.cuda.is_available():
        present += [f"cuda:{i}" for i in range(torch.cuda.device_count())]
        present.append("cuda")
    if name not in ("auto", *present):
        raise BanditError(f"device is '{name}', but this machine has only: {', '.join(present)}.")
    if name == "auto":  # never MPS, on which the project has not been run
        name = "cuda" if "cuda" in present else "cpu"
    return torch.device(name)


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
    name = os.path.expanduser(getattr(config, key))  # noqa: PTH111  Path would turn a/b into a\b
    with LOADING, quiet(), quiet_hub():
        # The cache comes first, so that a machine with no network never waits for one.
        with suppress(Exception):
            return loader(name, cached=True)
        try:
            return loader(name, cached=False)
        except Exception as error:  # transformers raises a dozen kinds for one bad folder
            cause = first_line(error)
    raise BanditError(f"Cannot load {key} '{name}': {_explain(cause, config, key, name)}")


def _explain(cause: str, config: Config, key: str, name: str) -> str:
    """Why a model did not load, and what to do about it."""
    if "custom code" in cause:
        return "it needs remote code, which is never run."
    for path in weights(name) + files(name, "*.json"):
        if _is_damaged(path):
            # In the hub's cache, the name is a link, and deleting only that would change nothing.
            return f"{path.name} is damaged. Delete {path.resolve()} and download it again."
    if Path(name).is_dir():
        return cause
    if Path(name).is_absolute() or name.startswith("."):
        return "there is no such folder."
    fix = f"run `hf download {name} --local-dir FOLDER` elsewhere and set {key}=FOLDER"
    if key == "tokenizer":
        fix = f"set tokenizer=null to use the encoder's own, or {fix}"
    elif config.tokenizer:
        fix += " and tokenizer=null"
    return f"{cause} If this machine is offline, {fix}."


def _is_damaged(path: Path) -> bool:
    """Whether a file cannot be opened as what it is, as after a download that was cut short."""
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".bin":
            torch.load(path, "meta", weights_only=True)
        else:
            safe_open(path, "pt")
    except Exception:  # each reader has errors of its own
        return True
    return False


def _model(name: str, cached: bool, pooling: str) -> Any:
    with torch.random.fork_rng(devices=[]):  # an absent pooler is filled from the global generator
        model, report = AutoModel.from_pretrained(
            name,
            local_files_only=cached,
            trust_remote_code=False,  # left unset, it would ask at the terminal
            dtype=torch.float32,
            output_loading_info=True,
        )
    missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
    if missing:
        raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}.")
    if any("distance_embedding" in key for key in report["unexpected_keys"]):
        raise ValueError("it has relative positions, which transformers 5 leaves out of BERT.")
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()  # or it stays mapped to its file, and changes with it
    _warn_of_unused_modules(name, cached, pooling)
    return model.eval()


def _warn_of_unused_modules(name: str, cached: bool, pooling: str) -> None:
    """A sentence-transformers model lists in `modules.json` what should follow its transformer."""

    def read(file: str) -> Any:
        path = cached_file(name, file, local_files_only=cached)
        return json.loads(Path(str(path)).read_bytes())

    differences = []
    with suppress(OSError):  # other models have no such file
        for module in read("modules.json"):
            kind = module["type"].rpartition(".")[2]
            if kind == "Pooling":
                mode = _pooling_mode(read(f"{module['path']}/config.json"))
                if mode not in (pooling, f"{pooling}_token", f"{pooling}_tokens"):
                    differences.append(
                        f"its own pooling is {mode}, but pooling is set to {pooling}"
                    )
            elif kind not in ("Transformer", "Normalize"):
                differences.append(f"its {kind} layer is not applied")
    if differences:
        message = f"Embeddings from '{name}' differ from sentence-transformers': "
        warnings.warn(f"{message}{'; '.join(differences)}.", stacklevel=1)


def _pooling_mode(settings: dict[str, Any]) -> str:
    """sentence-transformers either names the mode, or has a flag for each one."""
    if settings.get("pooling_mode"):
        return settings["pooling_mode"]
    flags = [key for key in settings if key.startswith("pooling_mode_") and settings[key]]
    return " and ".join(flag.removeprefix("pooling_mode_") for flag in flags)


def _tokenizer(name: str, cached: bool) -> Any:
    tokenizer = AutoTokenizer.from_pretrained(
        name, local_files_only=cached, trust_remote_code=False
    )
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
        return bool(len(tokenizer) == model.config.vocab_size)
    return bool(own.get_vocab() == tokenizer.get_vocab())
