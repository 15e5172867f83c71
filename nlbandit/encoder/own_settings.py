"""A sentence-transformers model's own pooling, normalisation and prompt."""

import json
import re
from typing import Any

from nlbandit.config import Config, keys_of
from nlbandit.encoder.model_files import SETTINGS, download_settings, files, is_lower_cased
from nlbandit.errors import BanditError


def read(name: str) -> dict[str, Any]:
    """What a model's files say. Other kinds of model say nothing."""
    download_settings(name)
    found = {path.name: json.loads(path.read_bytes()) for path in files(name, *SETTINGS)}
    if "modules.json" not in found:
        return {}
    modules = [module["type"].rpartition(".")[2] for module in found["modules.json"]]
    other_layers = [kind for kind in modules if kind not in ("Transformer", "Pooling", "Normalize")]
    prompting = found.get("config_sentence_transformers.json", {})
    pooling = found.get("config.json", {})
    return {
        "pooling": " + ".join(_pooling_modes(pooling) + other_layers),
        "include_prompt": pooling.get("include_prompt", True),
        "do_lower_case": is_lower_cased(name),
        "normalize": "Normalize" in modules,
        "prefix": prompting.get("prompts", {}).get(prompting.get("default_prompt_name"), ""),
    }


def follow(own: dict[str, Any], config: Config) -> Config:
    """The config's encoder keys, with the model's own value wherever the config leaves one open."""
    pooling = "mean" if config.pooling == "own_or_mean" else "cls"
    values = {"pooling": pooling, "normalize": False, "prefix": ""} | own
    keys = config.filled_from(values).model_dump(include=keys_of("encoder"))
    if keys["pooling"] not in ("cls", "mean"):
        raise BanditError(
            f"The encoder '{config.encoder}' makes its embeddings with '{keys['pooling']}', which "
            "nlbandit cannot do. Choose another encoder, or set pooling to mean or cls to use "
            "only its transformer."
        )
    return Config(**keys)


def _pooling_modes(settings: dict[str, Any]) -> list[str]:
    """Newer models name a mode, or list some. Older ones have flags: pooling_mode_cls_token."""
    if "pooling_mode" in settings:
        modes = settings["pooling_mode"]
        return modes if isinstance(modes, list) else [modes]
    flags = [key for key in settings if key.startswith("pooling_mode_") and settings[key]]
    return [re.sub("pooling_mode_|_tokens?", "", flag) for flag in flags]
