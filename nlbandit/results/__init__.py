"""Runs, and what is drawn from them."""

from nlbandit.results.report import write_report
from nlbandit.results.runs import (
    FORMAT,
    PACKED,
    REPORT,
    Run,
    load_runs,
    read_record,
    read_run,
    record_path,
    records,
)

__all__ = [
    "FORMAT",
    "PACKED",
    "REPORT",
    "Run",
    "load_runs",
    "read_record",
    "read_run",
    "record_path",
    "records",
    "write_report",
]
