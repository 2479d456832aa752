"""The error that users see as one line, with no traceback."""


class SourceError(Exception):
    """A file or a stream's name that cannot be read. The message names the cause and the way out."""


class BadRow(Exception):
    """A value that cannot be read, at `row` of its batch. Whoever knows the column makes it a SourceError."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row
