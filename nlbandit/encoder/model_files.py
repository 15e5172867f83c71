"""The files of a model that is on this machine, read without torch."""

import json
from contextlib import suppress
from os.path import expanduser
from pathlib import Path

from nlbandit.config import Config
from nlbandit.errors import BanditError, warn
from nlbandit.support.files import file_hash, sha256

VOCABULARY = ["tokenizer.json", "vocab*", "*.model", "*.spm"]
TOKENIZER = [*VOCABULARY, "tokenizer_config.json", "*tokens*.json", "merges.txt", "bpe.codes"]
# The files in which a sentence-transformers model says how it is to be used.
SETTINGS = ["modules.json", "1_Pooling/config.json", "config_sentence_transformers.json"]
CASING = "sentence_bert_config.json"  # it says whether texts are put in lower case


def folder_of(name: str) -> Path:
    """The folder of this name, or else the copy of a hub model, if one has been downloaded."""
    folder = Path(expanduser(name))  # noqa: PTH111  Path's own raises for an unknown user
    if not folder.is_dir():
        from huggingface_hub import try_to_load_from_cache  # a stored agent never waits for this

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


def is_downloaded(config: Config) -> bool:
    """Whether the weights and the vocabulary are here. If so, the model's settings are fetched."""
    if not (weights(config.encoder) and files(config.tokenizer or config.encoder, *VOCABULARY)):
        return False
    download_settings(config.encoder)
    return True


def download_settings(name: str) -> None:
    """transformers leaves these files on the hub. A note in its cache says that none is missing."""
    import huggingface_hub as hub

    folder = folder_of(name)
    note = folder / ".settings-checked"
    if folder.parent.name != "snapshots" or note.exists():
        return
    if hub.is_offline_mode():
        warn(f"The hub is not asked how '{name}' is pooled, so only its files here count.")
        return
    # Every model has a config.json. If that is not found, the whole repository is out of reach.
    for file in ["config.json", *SETTINGS, CASING]:
        try:
            # Unlike a download, this gives up at once if there is no network.
            hub.get_hf_file_metadata(hub.hf_hub_url(name, file))
            hub.hf_hub_download(name, file, revision=folder.name)
        except Exception as error:  # each kind of fault in a network has an error of its own
            is_absent = isinstance(error, hub.errors.HfHubHTTPError) and (
                error.response.status_code == 404
            )
            if file == "config.json" or not is_absent:
                raise BanditError(
                    f"Cannot ask the hub how '{name}' is pooled: {error!r:.200}. Try again. "
                    "To go by the files that are here already, set HF_HUB_OFFLINE=1."
                ) from None
    with suppress(OSError):
        note.touch()


def content(config: Config) -> str:
    """A hash of one encoder's weights, layout, settings and tokenizer, wherever they lie."""
    model = weights(config.encoder) + files(config.encoder, "config.json", *SETTINGS)
    tokenizer = files(config.tokenizer or config.encoder, *TOKENIZER)
    casing = files(config.encoder, CASING) if is_lower_cased(config.encoder) else []
    return sha256(bytes.fromhex("".join(map(file_hash, model + tokenizer + casing))))


def is_lower_cased(name: str) -> bool:
    return any(json.loads(path.read_bytes()).get("do_lower_case") for path in files(name, CASING))
