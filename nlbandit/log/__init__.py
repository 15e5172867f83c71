"""What the agent did and was told, in memory and on disk."""

from nlbandit.checks import Id
from nlbandit.log.files import cache_folder, lock, sha256, write_whole
from nlbandit.log.journal import Survivable
from nlbandit.log.ledger import Decision, Entry, Log, Phase, Sample, as_array, compact

__all__ = [
    "Decision",
    "Entry",
    "Id",
    "Log",
    "Phase",
    "Sample",
    "Survivable",
    "as_array",
    "cache_folder",
    "compact",
    "lock",
    "sha256",
    "write_whole",
]
