"""Text in any script, and tags, as sets of hashes: of words and pairs of words, and of runs of letters."""

import functools
import unicodedata

import numpy as np
from numpy.typing import NDArray

from goowe.learners.plus.events.row import MOST_TEXT_TERMS, Bytes, Row, as_term, mix
from goowe.native.structs import Ints, SmallInts, Struct, inlined, linked

_SPACE, _LETTER, _DIGIT, _ALONE, _PUNCTUATION = range(5)
_KIND = 24  # A character's entry is its kind, above its lower case.
_PLANE = 0x10000
_WITHOUT_SPACES = (0x0E00, 0x109F), (0x1780, 0x17FF), (0x3040, 0x30FF), (0x3400, 0x9FFF), (0xF900, 0xFAFF)
LONGEST = 8192  # Bytes of a value that are read.
_MOST_LETTERS = 200  # Of a value, for its runs of letters.
_LEADING = 12  # The first words of a value count twice.


@functools.cache
def characters() -> NDArray[np.int32]:
    kinds = {"L": _LETTER, "M": _LETTER, "N": _DIGIT, "S": _ALONE, "P": _PUNCTUATION}
    table = np.array(
        [
            kinds.get(unicodedata.category(c)[0], _SPACE) << _KIND | ord(c.lower()[0])
            for c in map(chr, range(_PLANE))
        ],
        np.int32,
    )
    for first, last in _WITHOUT_SPACES:
        table[first : last + 1] = _ALONE << _KIND | np.arange(first, last + 1)
    return table


class Tokeniser(Struct):
    """It gathers terms in two small hash sets, so a memo has them once each, and not in the text's order."""

    characters: SmallInts
    sets: SmallInts  # (2, 2 * MOST_TEXT_TERMS)
    counts: Ints  # (2)
    mask: int

    def __init__(self) -> None:
        self.characters = np.zeros(0, np.int32)  # Call `characters` before the first text.
        self.sets, self.counts = np.zeros((2, 2 * MOST_TEXT_TERMS), np.int32), np.zeros(2, np.int64)


@linked
def _add(tokeniser: Tokeniser, channel: int, bits: int, weight: int) -> None:
    """A term's low three bits add up its weights. Pairs of words have the weight 0."""
    if 2 * tokeniser.counts[channel] < tokeniser.mask:
        term, terms = max(as_term(bits) >> 3, 1), tokeniser.sets[channel * 2 * MOST_TEXT_TERMS :]
        at = term & tokeniser.mask
        while terms[at] and terms[at] >> 3 != term:
            at = at + 1 & tokeniser.mask
        tokeniser.counts[channel] += not terms[at]
        terms[at] = term << 3 | min((terms[at] & 7) + weight, 7)


@inlined()
def begin_text(tokeniser: Tokeniser, size: int) -> None:
    """Make room for `size` bytes."""
    tokeniser.mask = 63
    while tokeniser.mask < min(8 * size, 2 * MOST_TEXT_TERMS - 1):
        tokeniser.mask = 2 * tokeniser.mask + 1


@linked
def count_words(text: Bytes, length: int) -> int:
    """Roughly: runs of two or more letters with no digit, of which a hash has few; and wide characters."""
    words = run = 0
    for at in range(min(length, 64) + 1):
        byte = text[at] if at < length else 32
        if byte >= 0xE0:
            words += 1
        elif byte >= 0xC0 or 97 <= byte | 32 <= 122:
            run += 1
        elif 48 <= byte <= 57:
            run = -64
        elif byte < 0x80:
            words, run = words + (run > 1), 0
    return words


@linked
def add_tag(tokeniser: Tokeniser, token: int) -> None:
    _add(tokeniser, 0, mix(2, token), 1)


@linked
def add_text(tokeniser: Tokeniser, text: Bytes, length: int) -> None:
    at = word = shape = before = window = letters = words = 0
    length, digits = min(length, LONGEST), False
    while at <= length:
        point = np.int64(text[at]) if at < length else 32
        at += 1
        if point >= 0xC0:
            point &= 0x1F if point < 0xE0 else 0x0F
            while at < length and text[at] & 0xC0 == 0x80:
                point, at = (point << 6 | text[at] & 0x3F) & 0x1FFFFF, at + 1
        entry = tokeniser.characters[point] if point < _PLANE else _ALONE << _KIND | point
        kind, point = entry >> _KIND, entry & 2**_KIND - 1
        plain = 48 if kind == _DIGIT else 32 if kind == _SPACE else point
        if kind in (_LETTER, _DIGIT):
            word, shape = word * 0x100000001B3 + point, shape * 0x100000001B3 + plain
            digits |= kind == _DIGIT
        else:
            for ended in word, int(np.int64(point if kind == _ALONE else 0)):
                if ended:
                    weight = 2 if words < _LEADING else 1
                    _add(tokeniser, 0, mix(0, ended), weight)
                    if digits:
                        _add(tokeniser, 0, mix(1, shape), 1)
                        ended = shape
                    if before:
                        _add(tokeniser, 0, mix(before, ended), 0)
                    before, words, digits = ended, words + 1, False
            word = shape = 0
        if letters < _MOST_LETTERS and (plain != 32 or window & 0xFFF != 32):
            window, letters = (window or 32) << 12 & 2**60 - 1 | (plain ^ plain >> 12) & 0xFFF, letters + 1
            for run in range(2, 5):
                _add(tokeniser, 1, mix(run, window & (1 << 12 * run) - 1), 1)


@inlined()
def _drain(tokeniser: Tokeniser, channel: int, out: SmallInts) -> int:
    terms, count = tokeniser.sets[channel * 2 * MOST_TEXT_TERMS :], 0
    at = 0
    while count < tokeniser.counts[channel]:
        out[count] = terms[at]
        count, terms[at], at = count + (terms[at] != 0), 0, at + 1
    tokeniser.counts[channel] = 0
    return count


@linked
def end_text(tokeniser: Tokeniser, row: Row) -> None:
    row.word_count, row.letter_count = _drain(tokeniser, 0, row.words), _drain(tokeniser, 1, row.letters)
