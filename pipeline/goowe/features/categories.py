"""A category's text, which is what a model stores and shows of it."""

import math

from goowe.records.cells import hash_text
from goowe.records.meaning import value_of_text

_LONGEST = 64
_YEAR = 2**35  # In milliseconds, with some to spare.


def category_text(text: str | None, number: float, token: int) -> str:
    """One text for a value, however it came. `text` is its trimmed text, if it had any.

    A long one is cut short, and ends in its hash.
    """
    if text is not None and hash_text(text) == token:
        return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}...{token % 2**64:016x}"
    if text is not None and text.lower() in ("true", "false"):
        return text.lower()
    # A whole number's token is itself, or for 01/02/2024 its other reading.
    return str(token) if number.is_integer() and abs(token - number) < _YEAR else repr(number)


def category_value(text: str) -> tuple[float, int]:
    """The number and the token of the value that has this text."""
    if len(text) == _LONGEST + 19 and text[_LONGEST:].startswith("..."):
        return math.nan, int.from_bytes(bytes.fromhex(text[-16:]), signed=True)
    return value_of_text(text, True)[1:]
