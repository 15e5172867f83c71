"""The keys of a run, parameter files and presets, and the parts that a config names."""

from nlbandit.config.keys import Config, generator, keys_of

__all__ = ["Config", "generator", "keys_of"]
