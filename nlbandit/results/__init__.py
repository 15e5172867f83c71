"""Runs, and what is drawn from them."""

from nlbandit.results.report import REPORT, export, write_report
from nlbandit.results.runs import (
    FORMAT,
    PACKED,
    WRITING,
    Run,
    changes,
    load_runs,
    others,
    read_record,
    read_run,
    record_path,
    records,
    remove,
)

__all__ = [
    "FORMAT",
    "PACKED",
    "REPORT",
    "WRITING",
    "Run",
    "changes",
    "export",
    "load_runs",
    "others",
    "read_record",
    "read_run",
    "record_path",
    "records",
    "remove",
    "write_report",
]
