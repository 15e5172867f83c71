"""The keys of a run, their checks, and parameter files."""

from nlbandit.config.config import Config, generator
from nlbandit.config.keys import keys_of

__all__ = ["Config", "generator", "keys_of"]
