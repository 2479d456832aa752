"""The error that users see as one line, with no traceback."""


class GooweError(Exception):
    """Something that the user can mend. The message names the cause and the way out."""
