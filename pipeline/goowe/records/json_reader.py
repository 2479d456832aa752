"""One JSON record to cells. It is RFC 8259, plus NaN and Infinity as Python writes them."""

import numpy as np

from goowe.limits import MAX_NESTING
from goowe.native.jit import kernel
from goowe.records.cells import INTEGER, MISSING, NUMBER, SPAN_BITS, TEXT, Bytes, Longs, bits_of, int64
from goowe.records.sink import (
    BAD_JSON,
    BAD_TEXT,
    DIGITS,
    FALSE_SPAN,
    NOT_A_RECORD,
    TOO_DEEP,
    TRUE_SPAN,
    Sink,
    child,
    emit,
    is_utf8,
)

QUOTE, BACKSLASH, COMMA, COLON, MINUS, PLUS, POINT, ZERO, NINE, SPACE = b'"\\,:-+.09 '
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY, LETTER_E, LETTER_U = b"{}[]eu"
_EXACT_DIGITS = 15  # So many fit a double.
LOWER_CASE = 0x20
TRUE, FALSE, NULL, NAN, INFINITY = (int.from_bytes(w, "big") for w in b"true false null NaN Infinity".split())

_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')

# The columns of the stack: for each open object or array, the byte that closes it, its name and its count.
CLOSER, NAME, DONE = range(3)


@kernel(_nrt=False, forceinline=True)
def peek(text: Bytes, at: int, end: int) -> int:
    return int64(text[np.uint64(at)]) if at < end else -1


@kernel(_nrt=False)
def skip_space(text: Bytes, at: int, end: int) -> int:
    while at < end:
        byte = text[np.uint64(at)]
        if byte > SPACE or not (byte == SPACE or byte == 9 or byte == 10 or byte == 13):
            break
        at += 1
    return at


@kernel(_nrt=False)
def _skip_digits(text: Bytes, at: int, end: int) -> int:
    while at < end and ZERO <= text[np.uint64(at)] <= NINE:
        at += 1
    return at


@kernel(_nrt=False)
def _code_unit(text: Bytes, at: int, end: int) -> int:
    """The value of the \\uXXXX at `at`, or -1."""
    if at + 6 > end or text[at] != BACKSLASH or text[at + 1] != LETTER_U:
        return -1
    unit = 0
    for i in range(at + 2, at + 6):
        if ZERO <= text[i] <= NINE:
            unit = unit << 4 | text[i] - ZERO
        elif 97 <= text[i] | LOWER_CASE <= 102:
            unit = unit << 4 | (text[i] | LOWER_CASE) - 87
        else:
            return -1
    return unit


@kernel(_nrt=False)
def _unescape(text: Bytes, at: int, end: int, to: int) -> tuple[int, int]:
    """Write the escape at `at` as UTF-8 at `to`, which is never ahead of it. Returns both, moved on."""
    if at + 1 < end and _ESCAPES[text[at + 1]]:
        text[to] = _ESCAPES[text[at + 1]]
        return at + 2, to + 1
    point = _code_unit(text, at, end)
    if 0xD800 <= point < 0xDC00 and 0xDC00 <= _code_unit(text, at + 6, end) < 0xE000:
        at += 6
        point = 0x10000 + (point - 0xD800 << 10) + _code_unit(text, at, end) - 0xDC00
    if point < 0 or 0xD800 <= point < 0xE000:
        return -BAD_JSON, to
    more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    text[to] = point >> 6 * more | (0xFF80 >> more & 0xFF if more else 0)
    for i in range(1, more + 1):
        text[to + i] = 0x80 | point >> 6 * (more - i) & 0x3F
    return at + 6, to + more + 1


@kernel(_nrt=False)
def _string(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The position after the string that opens at `at`, and its span. Escapes are undone in place."""
    if peek(text, at, end) != QUOTE:
        return -BAD_JSON, 0
    at += 1
    start = to = at
    high_bits = 0
    while at >= 0:
        byte = peek(text, at, end)
        if byte == QUOTE:
            if high_bits >= 0x80 and not is_utf8(text, start, to):
                return -BAD_TEXT, 0
            return at + 1, start << SPAN_BITS | to - start
        if byte < SPACE:
            break
        if byte == BACKSLASH:
            at, to = _unescape(text, at, end, to)
        else:
            high_bits |= byte
            text[np.uint64(to)] = byte
            at += 1
            to += 1
    return -BAD_JSON, 0


@kernel(_nrt=False)
def _number_or_word(text: Bytes, start: int, end: int) -> tuple[int, int, int]:
    """The position after the value, and its cell's kind and bits."""
    negative = peek(text, start, end) == MINUS
    first = start + negative
    at = _skip_digits(text, first, end)
    if at == first:
        word = 0
        while at < first + 8 and 97 <= peek(text, at, end) | LOWER_CASE <= 122:
            word = word << 8 | text[at]
            at += 1
        if word == INFINITY or (not negative and (word in (NULL, NAN))):
            return at, MISSING, 0
        if not negative and word in (TRUE, FALSE):
            return at, TEXT, TRUE_SPAN if word == TRUE else FALSE_SPAN
        return -BAD_JSON, MISSING, 0
    whole_end = at
    sound = text[first] != ZERO or at == first + 1
    if peek(text, at, end) == POINT:
        at = _skip_digits(text, at + 1, end)
        sound &= at > whole_end + 1
    fraction_end = at
    if peek(text, at, end) | LOWER_CASE == LETTER_E:
        sign = peek(text, at + 1, end)
        exponent = at + 1 + (sign in (PLUS, MINUS))
        at = _skip_digits(text, exponent, end)
        sound &= at > exponent
    if not sound:
        return -BAD_JSON, MISSING, 0
    if at == fraction_end and whole_end < at <= first + _EXACT_DIGITS + 1:
        # Both numbers are exact doubles, so their quotient is rounded as a parser of decimals rounds it.
        digits, scale = 0, 1
        for i in range(first, at):
            if i != whole_end:
                digits, scale = digits * 10 + int64(text[i]) - ZERO, scale * (10 if i > whole_end else 1)
        return at, NUMBER, bits_of(-(digits / scale) if negative else digits / scale)
    if at > whole_end:
        return at, DIGITS, start << SPAN_BITS | at - start
    number = 0
    for i in range(first, at):
        digit = int64(text[i]) - ZERO
        if i - first >= 18 and number > (0x7FFFFFFFFFFFFFFF - digit) // 10:
            return at, TEXT, start << SPAN_BITS | at - start  # As text it keeps every digit.
        number = number * 10 + digit
    return at, INTEGER, -number if negative else number


@kernel(_nrt=False)
def _plain_text(text: Bytes, start: int, end: int) -> tuple[int, int, int]:
    """A bare value with no quotes. Whether it spells a number is settled with the class's name."""
    at, kind, value = _number_or_word(text, start, end)
    if at >= 0 and skip_space(text, at, end) == end:
        return at, kind, value
    while end > start and skip_space(text, end - 1, end) == end:
        end -= 1
    for at in range(start, end):
        if text[at] < SPACE:
            return -BAD_TEXT, MISSING, 0
    return end if is_utf8(text, start, end) else -BAD_TEXT, TEXT, start << SPAN_BITS | end - start


@kernel(_nrt=False)
def read_json(sink: Sink, at: int, end: int, stack: Longs, bare: bool) -> int:
    """Returns a fault, or 0. With `bare`, a single value or plain text may stand for the object."""
    text = sink.text
    if end - at >= 3 and text[at] == 0xEF and text[at + 1] == 0xBB and text[at + 2] == 0xBF:
        at += 3
    name = depth = int64(0)
    is_record = True
    while True:
        at = skip_space(text, at, end)
        byte = peek(text, at, end)
        if depth == 0 and byte != OPEN_OBJECT:
            if byte == OPEN_ARRAY:
                return NOT_A_RECORD
            is_record = bare
        if byte in (OPEN_OBJECT, OPEN_ARRAY):
            if depth == MAX_NESTING:
                return TOO_DEEP
            stack[depth, CLOSER] = CLOSE_OBJECT if byte == OPEN_OBJECT else CLOSE_ARRAY
            stack[depth, NAME] = name
            stack[depth, DONE] = 0
            depth += 1
            at += 1
        else:
            if byte == QUOTE:
                kind = TEXT
                at, value = _string(text, at, end)
            elif depth == 0 and bare:
                at, kind, value = _plain_text(text, at, end)
            else:
                at, kind, value = _number_or_word(text, at, end)
            if at < 0 or not is_record:
                return -at if at < 0 else NOT_A_RECORD
            emit(sink, name, kind, value)

        at = skip_space(text, at, end)
        while depth and peek(text, at, end) == stack[depth - 1, CLOSER]:
            depth -= 1
            at = skip_space(text, at + 1, end)
        if depth == 0:
            return 0 if at == end else BAD_JSON

        top = depth - 1
        if stack[top, DONE]:
            if peek(text, at, end) != COMMA:
                return BAD_JSON
            at = skip_space(text, at + 1, end)
        key = ~stack[top, DONE]
        stack[top, DONE] += 1
        if stack[top, CLOSER] == CLOSE_OBJECT:
            at, key = _string(text, at, end)
            if at < 0:
                return -at
            at = skip_space(text, at, end)
            if peek(text, at, end) != COLON:
                return BAD_JSON
            at += 1
        name = child(sink, stack[top, NAME], key)
        if name < 0:
            return -name
