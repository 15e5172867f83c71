"""Why a model did not load, and what to do about it."""

import json
from pathlib import Path

import torch
from safetensors import safe_open

from nlbandit.config import Config
from nlbandit.encoder.model_files import SETTINGS, files, weights


def explain(cause: str, key: str, name: str, config: Config) -> str:
    """`key` is the config's key that names the model."""
    if "custom code" in cause:
        return "it needs remote code, which nlbandit never runs. Choose another model."
    if "an adapter" in cause:
        return (
            "it holds an adapter, in adapter_config.json. Merge that into its model with peft's "
            "`merge_and_unload`, and save the result in a new folder."
        )
    if "tiktoken" in cause and files(name, "*.model", "*.spm"):  # the last reader that was tried
        return "its tokenizer needs two more packages: pip install sentencepiece protobuf"
    for path in weights(name) + files(name, "*.json", *SETTINGS):
        if _is_damaged(path):
            # In the hub's cache, the name is a link, and deleting only that would change nothing.
            return f"{path.name} is damaged. Delete {path.resolve()} and download it again."
    if Path(name).is_dir() or weights(name):  # the files are here, so the network is not to blame
        return cause
    if Path(name).is_absolute() or name.startswith("."):
        return "there is no such folder."
    keys = "encoder=FOLDER and tokenizer=null" if key == "encoder" else "tokenizer=FOLDER"
    for view, its_keys in config.extra_encoders.items():
        if its_keys.get(key) == name:
            keys = f"`{key}: FOLDER` for '{view}' in extra_encoders"
    return (
        f"{cause} If the download was interrupted, try again. If this machine is offline, run "
        f"`hf download {name} --local-dir FOLDER` elsewhere, copy the folder here, and set {keys}."
    )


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
