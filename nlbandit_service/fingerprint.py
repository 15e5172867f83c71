"""The hash of the service's code, for the record of a run that uses it."""

from pathlib import Path

from nlbandit.study.code import code_hash

CODE = code_hash(Path(__file__).parent)
