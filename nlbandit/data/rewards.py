"""A table of rewards has a row for each text. An arm that is absent from a row earns 0."""

from nlbandit.protocols import Rewards


def is_graded(table: list[Rewards]) -> bool:
    """Whether any reward is other than 0 and 1."""
    return any(value not in (0, 1) for row in table for value in row.values())
