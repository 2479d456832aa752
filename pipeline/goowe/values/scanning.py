"""Small steps over `text[at:end]`, which is UTF-8.

This module, `times` and `spelling` keep to the Python that Numba compiles. So one copy of the rules serves
both as it stands, for one value, and inside kernels, for a batch.
"""

from collections.abc import Callable
from typing import Any

Text = Any  # bytes in Python, an array of uint8 in a kernel.

SPACE, PLUS, COMMA, MINUS, POINT, SLASH, COLON, APOSTROPHE, ZERO, NINE = b" +,-./:'09"
LOWER_CASE = 0x20
_LONGEST_WORD = 9

RULES: list[Callable[..., Any]] = []


def rule[Function: Callable[..., Any]](function: Function) -> Function:
    """Marks a function that kernels may call."""
    RULES.append(function)
    return function


def words(spellings: str) -> tuple[int, ...]:
    return tuple(word_at(word, 0, len(word)) for word in spellings.encode().split())


@rule
def peek(text: Text, at: int, end: int) -> int:
    return text[at] + 0 if at < end else -1


@rule
def word_at(text: Text, at: int, end: int) -> int:
    """A short ASCII word in lower case, packed into an integer; -1 for any other text."""
    if end - at > _LONGEST_WORD:
        return -1
    word = 0
    for place in range(at, end):
        byte = text[place] + 0
        if not 0 < byte < 0x80:
            return -1
        word = word << 7 | (byte | LOWER_CASE if 65 <= byte <= 90 else byte)
    return word


@rule
def letters(text: Text, start: int, end: int) -> tuple[int, int]:
    """The position after a run of letters, and their word."""
    at = start
    while at < end and 97 <= text[at] | LOWER_CASE <= 122:
        at += 1
    return at, word_at(text, start, at)


@rule
def digits(text: Text, at: int, end: int) -> tuple[int, int]:
    """The position after a run of digits, and their number, which is -1 past 63 bits."""
    number = 0
    while at < end and ZERO <= text[at] <= NINE:
        digit = text[at] - ZERO
        past = number >= 922337203685477580 and (number > 922337203685477580 or digit > 7)
        number = -1 if number < 0 or past else number * 10 + digit
        at += 1
    return at, number


@rule
def trimmed(text: Text, at: int, end: int) -> tuple[int, int]:
    while at < end and (text[at] == SPACE or 9 <= text[at] <= 13):
        at += 1
    while at < end and (text[end - 1] == SPACE or 9 <= text[end - 1] <= 13):
        end -= 1
    return at, end
