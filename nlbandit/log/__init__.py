"""What the agent did and was told, in memory and on disk."""

from nlbandit.log.files import cache_folder, lock, sha256, write_whole
from nlbandit.log.ledger import Decision, Id, Ledger, as_ids

__all__ = ["Decision", "Id", "Ledger", "as_ids", "cache_folder", "lock", "sha256", "write_whole"]
