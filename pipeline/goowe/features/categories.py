"""A category's text, which is what a model stores and shows of it."""

import math
import re

from goowe.records.cells import hash_text
from goowe.records.meaning import value_of_text
from goowe.values.kinds import CATEGORY, MISSING

_LONGEST = 64
_HIDDEN = re.compile("#[0-9a-f]{16}")
_SENTENCE = re.compile(r"(\S+\s+){4}\S|[^\0-\u0dff]{8}|.{41}")
_YEAR = 2**35  # In milliseconds, with some to spare.


def category_text(text: str | None, number: float, token: int) -> str:
    """One text for a value, however it came. `text` is its trimmed text, if it had any.

    A long one is cut short, and ends in its hash.
    """
    if text is not None and hash_text(text) == token:
        if _HIDDEN.fullmatch(text):
            return _hash_form(token)
        return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}...{token % 2**64:016x}"
    if text is not None and text.lower() in ("true", "false"):
        return text.lower()
    # A whole number's token is itself, or for 01/02/2024 its other reading.
    return str(token) if number.is_integer() and abs(token - number) < _YEAR else repr(number)


def is_sentence(text: str) -> bool:
    """Five words, a run of a script that has no spaces, or anything long."""
    return bool(_SENTENCE.search(text))


def hidden(text: str) -> str:
    """A stored category as its hash alone. A number is its own hash, and stays."""
    _, number, token = _value(text)
    return _hash_form(token) if math.isnan(number) else text


def _hash_form(token: int) -> str:
    return f"#{token % 2**64:016x}"


def category_values(texts: list[str]) -> list[tuple[float, int]]:
    """The number and the token of each stored category.

    A text that an earlier release stored may now be missing, or a longer spelling of another. It is renamed
    in `texts`, so that it keeps its code, idle, and stands for no value.
    """
    values, taken = [(math.nan, 0)] * len(texts), set()
    for code in sorted(range(len(texts)), key=lambda code: (len(texts[code]), not texts[code].islower())):
        kind, number, token = _value(texts[code])
        if kind == MISSING or token in taken:
            texts[code] = f"unused {code}: {texts[code][:40]!r}"
            kind, number, token = _value(texts[code])
        taken.add(token)
        values[code] = number, token
    return values


def _value(text: str) -> tuple[int, float, int]:
    if _HIDDEN.fullmatch(text) or (len(text) == _LONGEST + 19 and text[_LONGEST:].startswith("...")):
        return CATEGORY, math.nan, int.from_bytes(bytes.fromhex(text[-16:]), signed=True)
    return value_of_text(text, True)
