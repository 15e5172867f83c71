"""The files of a model that is on this machine, read without torch."""

import hashlib
from contextlib import suppress
from os.path import expanduser
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from nlbandit.config import Config

VOCABULARY = ["tokenizer.json", "vocab*", "*.model", "*.spm"]
TOKENIZER = [*VOCABULARY, "tokenizer_config.json", "*tokens*.json", "merges.txt", "bpe.codes"]


def folder_of(name: str) -> Path | None:
    """The folder of this name, or else the copy of a hub model, if one has been downloaded."""
    folder = Path(expanduser(name))  # noqa: PTH111  Path's own raises for an unknown user
    if folder.is_dir():
        return folder
    with suppress(ValueError):  # it is no name that the hub allows
        layout = try_to_load_from_cache(name, "config.json")
        if isinstance(layout, str):
            return Path(layout).parent
    return None


def files(name: str, *patterns: str) -> list[Path]:
    """Those of a model's files that match a pattern."""
    folder = folder_of(name)
    if folder is None:
        return []
    return sorted(path for pattern in patterns for path in folder.glob(pattern) if path.is_file())


def weights(name: str) -> list[Path]:
    """transformers reads the older format only where the newer is absent."""
    return files(name, "*.safetensors") or files(name, "pytorch_model*.bin")


def content(config: Config) -> str:
    """A hash of one encoder's weights, layout and tokenizer, wherever they lie."""
    model = weights(config.encoder) + files(config.encoder, "config.json")
    tokenizer = files(config.tokenizer or config.encoder, *TOKENIZER)
    whole = hashlib.sha256()
    for path in model + tokenizer:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
