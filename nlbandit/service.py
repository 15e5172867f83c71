"""The one place where nlbandit knows of `nlbandit_service`, the optional routing service.

The study needs none of these names. Each is imported when it is first asked for.
"""

from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from nlbandit.errors import BanditError

PACKAGE = "nlbandit_service"
FOR_USERS = {
    "NeuralLinear": "agent.neural_linear:NeuralLinear",
    "evaluate": "judging.evaluation:evaluate",
    "health": "judging.health:health",
    "load_history": "agent.frames:load_history",
}
PARTS = {
    "adaptive": "heads.adaptive:AdaptiveHead",
    "blend": "heads.blend:BlendHead",
    "int8": "int8.int8_encoder:Int8Encoder",
    "extra_encoders": "text.views:ViewsEncoder",
}
SUPPLIES = {
    **FOR_USERS,
    **PARTS,
    "extra_encoders' configs": "text.extras:transformer_configs",
    "text cleaning": "text.cleaning:CleaningEncoder",
    "the live player": "agent.live_player:LivePlayer",
    "this config": "fingerprint:CODE",  # the hash of the service's code, for a run's record
}


def is_installed() -> bool:
    spec = find_spec(PACKAGE)
    return bool(spec and spec.origin)  # a folder with only caches left in it has no origin


def find(name: str) -> Any:
    """What the service supplies under this name."""
    if not is_installed():
        raise BanditError(
            f"Using {name} needs the package {PACKAGE}, which is missing. It comes with "
            "nlbandit, so restore its folder, or install nlbandit again."
        )
    return resolve_name(f"{PACKAGE}.{SUPPLIES[name]}")
