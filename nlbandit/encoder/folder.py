"""The files of a model that is on this machine, read without torch."""

import hashlib
from contextlib import suppress
from os.path import expanduser
from pathlib import Path

from huggingface_hub import file_exists, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError

from nlbandit.config import Config

VOCABULARY = ["tokenizer.json", "vocab*", "*.model", "*.spm"]
TOKENIZER = [*VOCABULARY, "tokenizer_config.json", "*tokens*.json", "merges.txt", "bpe.codes"]
# The files in which a sentence-transformers model says how it is to be used.
SETTINGS = ["modules.json", "1_Pooling/config.json", "config_sentence_transformers.json"]


def folder_of(name: str) -> Path:
    """The folder of this name, or else the copy of a hub model, if one has been downloaded."""
    folder = Path(expanduser(name))  # noqa: PTH111  Path's own raises for an unknown user
    if not folder.is_dir():
        with suppress(ValueError):  # it is no name that the hub allows
            layout = try_to_load_from_cache(name, "config.json")
            if isinstance(layout, str):
                return Path(layout).parent
    return folder


def files(name: str, *patterns: str) -> list[Path]:
    """Those of a model's files that match a pattern."""
    folder = folder_of(name)
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def weights(name: str) -> list[Path]:
    """transformers reads the older format only where the newer is absent."""
    return files(name, "*.safetensors") or files(name, "pytorch_model*.bin")


def download_settings(name: str) -> None:
    """transformers leaves these files on the hub. A note in its cache says that we have asked."""
    folder = folder_of(name)
    asked = folder / ".settings-asked"
    if folder.parent.name != "snapshots" or asked.exists():
        return
    with suppress(Exception):  # a model that is already downloaded must work without a network
        for file in SETTINGS:
            with suppress(HfHubHTTPError):  # how some mirrors say that there is no such file
                # Unlike a download, this gives up at once if there is no network.
                if file_exists(name, file):
                    hf_hub_download(name, file, revision=folder.name)
        asked.touch()


def content(config: Config) -> str:
    """A hash of one encoder's weights, layout, settings and tokenizer, wherever they lie."""
    model = weights(config.encoder) + files(config.encoder, "config.json", *SETTINGS)
    tokenizer = files(config.tokenizer or config.encoder, *TOKENIZER)
    whole = hashlib.sha256()
    for path in model + tokenizer:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
