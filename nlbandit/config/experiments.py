"""Whether two runs, or two agents, are the same experiment."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from nlbandit.config.keys import DEFAULTS
from nlbandit.config.paramfiles import CODE_KEYS

# These say where and how many, not what: runs that differ only in them are the same experiment.
BOOKKEEPING = frozenset({"out", "overwrite", "seed", "n_seeds", "cache_embeddings"})
DIGEST = re.compile(r"scrypt:[0-9a-f]{32}")


def experiment(parameters: Mapping[str, Any], parts: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that count, from the parameters and the records of the parts not stock.

    A key that is newer than a stored run or agent counts as having had its default.
    """
    every_key = {**DEFAULTS, **parameters}
    values = {key: every_key[key] for key in every_key if key not in BOOKKEEPING}
    for role in CODE_KEYS:  # it does not matter where a part's file lies
        values[role] = re.sub(r".*[/\\]", "", str(values[role]))
    for role, part in parts.items():
        values[role] = f"{part['name']} (code {str(part['sha256'])[:12]})"
        values[f"{role}_options"] = part["options"]
        for key, value in part.get("config", {}).items():
            if value != {}:  # as in a record that is older than the key
                values[f"{role}'s {key}"] = value
    return json.loads(json.dumps(values))  # as it is stored: a tuple equals its list


def ignoring_own_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as earlier versions took them, which never asked a model for its own."""
    return {
        **values,
        "pooling": (values["pooling"] or "cls").removeprefix("own_or_"),
        "normalize": bool(values["normalize"]),
        "prefix": values["prefix"] or "",
    }


def differences(was: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, str]:
    """Each key in which two experiments differ, and how, in words."""
    found = {}
    for key in {**was, **now}:
        before = was.get(key)
        after = now.get(key)
        if before != after and DIGEST.search(f"{before} {after}"):
            # An earlier release, or a config, holds in clear what the other holds as a digest.
            before = hide_strings(before or {})
            after = hide_strings(after or {})
        if before != after:
            found[key] = f"{key} was {before!r}, is {after!r}"
    return found


def hide_strings(options: Mapping[str, Any]) -> dict[str, Any]:
    """Strings may be secrets, such as a token. A digest still tells one from another."""
    return {
        name: _digest(value) if isinstance(value, str) else value for name, value in options.items()
    }


def _digest(text: str) -> str:
    if DIGEST.fullmatch(text):
        return text
    content = text.encode(errors="surrogatepass")
    slow_hash = hashlib.scrypt(content, salt=b"nlbandit", n=2**12, r=8, p=1, dklen=16)
    return f"scrypt:{slow_hash.hex()}"
