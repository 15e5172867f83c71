"""Runs, and what is drawn from them."""

from nlbandit.results.runs import FORMAT, Run, record_path

__all__ = ["FORMAT", "Run", "record_path"]
