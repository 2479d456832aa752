"""The error that users see as one line, with no traceback."""


class SourceError(Exception):
    """A file or a stream's name that cannot be read. The message names the cause and the way out."""
