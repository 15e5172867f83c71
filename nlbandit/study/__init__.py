"""The simulator, and the command that runs it over strategies and seeds."""

from nlbandit.plumbing.imports import on_first_use

# Imported on first use, so that the command's help does not wait for them.
_HOMES = {
    "MEMORY_PER_JOB": "study.strategies",
    "run_study": "study.strategies",
    "run_seeds": "study.sweep",
    "simulate": "study.simulation",
    "step_table": "study.simulation",
}
__getattr__ = on_first_use(__name__, _HOMES)
