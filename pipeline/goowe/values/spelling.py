"""What a piece of text spells."""

from goowe.values.kinds import BLANK, BOOLEAN, CODE, INTEGER, MISSING, NUMBER, TEXT
from goowe.values.scanning import (
    APOSTROPHE,
    LOWER_CASE,
    MINUS,
    NINE,
    PLUS,
    POINT,
    ZERO,
    Text,
    digits,
    peek,
    rule,
    word_at,
    words,
)
from goowe.values.times import read_date, read_duration

_MISSING = words(
    r"? n/a nan -nan nat null #n/a \n <na> inf -inf +inf infinity -infinity "
    "#div/0! #value! #ref! #num! #name? #null!"
)
# These are also North America, a fair answer, or a sign.
_BLANK = words("na none nil missing - -- .")
_TRUE, _FALSE = words("true t yes"), words("false f no")
_LETTER_E, _HASH_SIGN = b"e#"
_LONGEST_SPELLING = 64


@rule
def _read_word(word: int) -> tuple[int, int]:
    if word < 0:
        return TEXT, 0
    if word == 0 or word in _MISSING:
        return MISSING, 0
    if word in _TRUE or word in _FALSE:
        return BOOLEAN, 1 if word in _TRUE else 0
    return BLANK if word in _BLANK else TEXT, 0


@rule
def _read_number(text: Text, start: int, end: int) -> tuple[int, int]:
    sign = peek(text, start, end)
    first = start + (1 if sign in (PLUS, MINUS) else 0)
    whole_end, whole = digits(text, first, end)
    at, fraction, count = whole_end, 0, whole_end - first
    if peek(text, at, end) == POINT:
        at, fraction = digits(text, at + 1, end)
        count = at - first - 1
    has_point = at > whole_end
    if count and peek(text, at, end) | LOWER_CASE == _LETTER_E:
        is_signed = peek(text, at + 1, end) in (PLUS, MINUS)
        at += 2 if is_signed else 1
        stop, exponent = digits(text, at, end)
        if stop == at or stop < end or not 0 <= exponent < 400:
            return TEXT, 0
        return (NUMBER if has_point or is_signed else CODE), 0  # 12e34 may be an id in hexadecimal.
    if count == 0 or at < end:
        return TEXT, 0
    if not has_point and (whole < 0 or sign == PLUS or (text[first] == ZERO and count > 1)):
        return CODE, 0
    if fraction or whole < 0:
        return NUMBER, 0
    return INTEGER, -whole if sign == MINUS else whole


@rule
def spelled(text: Text, start: int, end: int) -> tuple[int, int, int]:
    """The kind of a trimmed text, and its value twice: the two differ only as `read_date` says.

    The value of a NUMBER or a CODE is left to a library's parser of decimals.
    """
    first_digit = start
    while first_digit < end and not ZERO <= text[first_digit] <= NINE:
        first_digit += 1
    if first_digit == end or text[start] == _HASH_SIGN:
        kind, truth = _read_word(word_at(text, start, end))
        return kind, truth, truth
    kind, value = _read_number(text, start, end)
    if kind != TEXT or end - start > _LONGEST_SPELLING:
        return kind, value, value
    kind, value, other = read_date(text, start, end) if end - start >= 8 else (TEXT, 0, 0)
    if kind == TEXT:
        kind, value = read_duration(text, start, end)
        return kind, value, value
    return kind, value, other


@rule
def is_marked(text: Text, start: int, end: int) -> bool:
    """Whether an apostrophe comes first, which declares the rest a category, as it does in a spreadsheet."""
    return end - start > 1 and text[start] == APOSTROPHE and text[end - 1] != APOSTROPHE
