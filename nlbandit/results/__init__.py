"""Runs, and what is drawn from them."""

from nlbandit.results.runs import FORMAT, PACKED, Run, record_path

__all__ = ["FORMAT", "PACKED", "Run", "record_path"]
