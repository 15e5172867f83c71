"""The one error that users are meant to read."""


class BanditError(ValueError):
    """Something the user can put right. The message names the cause and needs no traceback."""
