"""A row as it was served: what the members read, and what waits with the row for its label, as a memo.

The positions of the codes and terms, and the hashes, are stored format.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from goowe.learners.plus.events.gate import MEMBERS
from goowe.learners.raw import Bytes
from goowe.limits import MAX_CLASSES
from goowe.native import splitmix
from goowe.native.structs import Floats, Ints, SmallInts, Struct, inlined, linked

Shorts = Annotated[NDArray[np.uint16], np.dtype(np.uint16)]

FIRST_TIER, NETWORK, BOOSTED, LINEAR, PAIRS, WORDS, LETTERS = range(len(MEMBERS))
MEMBER_COUNT = len(MEMBERS)

KEYS = 14  # Ids and pairs that have a history. Key 0 is the stream itself.
PLACES = 128  # Columns that this tier reads.

# A code is a number from 1 to 255, or 0 where it is missing.
HOUR, WEEKDAY, COPIES = range(3)  # The last counts recent rows with the very same values.
FIRST_CHANGE, CHANGES, CHANGING_KEYS = 4, 6, 2
FIRST_KEY_CODE, KEY_CODES = 16, 16
FIRST_PLACE_CODE, PLACE_CODES = FIRST_KEY_CODE + KEYS * KEY_CODES, 2
CODES = FIRST_PLACE_CODE + PLACES * PLACE_CODES

# A term is the hash of a category, a bin or a word, or 0 for none.
FIRST_KEY_TERM = 2
FIRST_PLACE_TERM = FIRST_KEY_TERM + KEYS
TERMS = FIRST_PLACE_TERM + PLACES
TERM_MASK = 2**30 - 1
MOST_TEXT_TERMS = 1024  # Of words, and of runs of letters.

HEADER = 11
_UNIT = 65536.0  # Of scores in a memo.


class Row(Struct):
    number: int  # Rows served before this one. A memo does not hold it.
    time: int  # In milliseconds. Without a time, rows are a second apart.
    learned: int  # Labels learned before it was served.
    chance: float  # That which it was given of a hit (see history.py), or -1.
    key_count: int
    places: int
    classes: int
    voters: int  # A bit for each member that scored it.
    word_count: int
    letter_count: int
    digest: int  # A hash of its values. A memo does not hold it.
    keys: Ints  # (KEYS): 0 where the id is missing
    codes: Bytes
    terms: SmallInts
    words: SmallInts
    letters: SmallInts
    scores: Floats  # (members, MAX_CLASSES): log-probabilities

    def __init__(self) -> None:
        self.keys, self.codes = np.zeros(KEYS, np.int64), np.zeros(CODES, np.uint8)
        self.terms = np.zeros(TERMS, np.int32)
        self.words, self.letters = np.zeros((2, MOST_TEXT_TERMS), np.int32)
        self.scores = np.zeros((MEMBER_COUNT, MAX_CLASSES))


@inlined()
def mix(one: int, other: int) -> int:
    """A 64-bit hash of two numbers."""
    return int(np.int64(splitmix.mix(np.uint64(one * 0x2545F4914F6CDD1D + other + 1))))


@inlined()
def uniform(one: int, other: int) -> float:
    return (mix(one, other) & TERM_MASK) / (TERM_MASK + 1)


@inlined()
def as_term(bits: int) -> int:
    return max(bits & TERM_MASK, 1)


@inlined()
def rough_log2(number: float) -> float:
    """Exact at powers of two, and straight between them."""
    return np.float64(number).view(np.int64) * 2.0**-52 - 1023.0


@inlined()
def signed_log(number: float) -> float:
    size = rough_log2(1.0 + abs(number))
    return size if number > 0.0 else -size


@inlined()
def as_code(number: float) -> int:
    return int(min(max(number, 1.0), 255.0))


@inlined()
def rate_code(hits: float, misses: float) -> int:
    return as_code(128.0 + 10.0 * (rough_log2(max(hits, 1e-9)) - rough_log2(max(misses, 1e-9))))


@inlined()
def _memo_size(keys: int, places: int, scores: int, text_terms: int) -> int:
    codes = FIRST_KEY_CODE + keys * KEY_CODES + (places * PLACE_CODES + 3)
    return HEADER + 2 * keys + codes // 4 + FIRST_PLACE_TERM + places + scores + text_terms


# The most words in a memo, but for its places, scores and text.
MEMO_BASE = HEADER + 2 * KEYS + FIRST_PLACE_CODE // 4 + 1 + FIRST_PLACE_TERM


@inlined()
def _voting(voters: int) -> int:
    count = 0
    for member in range(MEMBER_COUNT):
        count += voters >> member & 1
    return count


@inlined()
def _put_long(memo: SmallInts, at: int, number: int) -> None:
    memo[at], memo[at + 1] = number >> 32, number


@inlined()
def _long(memo: SmallInts, at: int) -> int:
    return np.int64(memo[at]) << 32 | np.int64(memo[at + 1]) & 0xFFFFFFFF  # type: ignore[return-value]


@inlined()
def _code_word(row: Row, word: int) -> int:
    """Where the codes of a memo's word belong: it leaves out those of unused keys."""
    gap = FIRST_KEY_CODE + row.key_count * KEY_CODES
    return 4 * word if 4 * word < gap else 4 * word - gap + FIRST_PLACE_CODE


@inlined()
def _code_words(row: Row) -> int:
    return (FIRST_KEY_CODE + row.key_count * KEY_CODES + row.places * PLACE_CODES + 3) // 4


@inlined()
def _copy(source: SmallInts, target: SmallInts, count: int) -> int:
    for at in range(count):
        target[at] = source[at]
    return count


@linked
def clear(row: Row) -> None:
    for at in range(CODES):
        row.codes[at] = 0
    for at in range(TERMS):
        row.terms[at] = 0
    row.voters = row.word_count = row.letter_count = 0


@linked
def write_memo(row: Row, memo: SmallInts) -> int:
    """Returns its length."""
    memo[0], memo[1], memo[2], memo[3] = row.key_count, row.places, row.classes, row.voters
    memo[4], memo[5], memo[6] = row.word_count, row.letter_count, int(row.chance * TERM_MASK)
    _put_long(memo, 7, row.time)
    _put_long(memo, 9, row.learned)
    at = HEADER
    for key in range(row.key_count):
        _put_long(memo, at, row.keys[key])
        at += 2
    for word in range(_code_words(row)):
        codes = row.codes[_code_word(row, word) :]
        memo[at] = codes[0] | codes[1] << 8 | codes[2] << 16 | codes[3] << 24
        at += 1
    for member in range(MEMBER_COUNT):
        for label in range(row.classes if row.voters >> member & 1 else 0):
            memo[at] = int(row.scores[member * MAX_CLASSES + label] * _UNIT)
            at += 1
    at += _copy(row.terms, memo[at:], FIRST_PLACE_TERM + row.places)
    at += _copy(row.words, memo[at:], row.word_count)
    return at + _copy(row.letters, memo[at:], row.letter_count)


@linked
def read_memo(row: Row, memo: SmallInts, length: int) -> int:
    """Returns 0, and reads nothing, unless the memo is whole: it may come from storage."""
    if length < HEADER:
        return 0
    keys, places, classes, voters, words, letters = memo[0], memo[1], memo[2], memo[3], memo[4], memo[5]
    if min(keys, places, classes, words, letters) < 0 or max(words, letters) > MOST_TEXT_TERMS:
        return 0
    size = _memo_size(keys, places, _voting(voters) * classes, words + letters)
    if keys > KEYS or places > PLACES or classes > MAX_CLASSES or size != length:
        return 0
    clear(row)
    row.key_count, row.places, row.classes, row.voters = keys, places, classes, voters
    row.word_count, row.letter_count, row.chance = words, letters, min(max(memo[6] / TERM_MASK, -1.0), 1.0)
    row.time, row.learned = _long(memo, 7), _long(memo, 9)
    at = HEADER
    for key in range(keys):
        row.keys[key] = _long(memo, at)
        at += 2
    for word in range(_code_words(row)):
        codes, bits = row.codes[_code_word(row, word) :], memo[at]
        codes[0], codes[1], codes[2], codes[3] = bits, bits >> 8, bits >> 16, bits >> 24
        at += 1
    for member in range(MEMBER_COUNT):
        for label in range(classes if voters >> member & 1 else 0):
            row.scores[member * MAX_CLASSES + label] = memo[at] / _UNIT
            at += 1
    at += _copy(memo[at:], row.terms, FIRST_PLACE_TERM + places)
    at += _copy(memo[at:], row.words, words)
    _copy(memo[at:], row.letters, letters)
    return 1


@linked
def normalise(logits: Floats, shares: Floats, classes: int) -> None:
    """Turn logits into log-probabilities, and write the probabilities to `shares`."""
    top, mass = logits[0], 0.0
    for label in range(1, classes):
        top = max(top, logits[label])
    for label in range(classes):
        logits[label] = max(logits[label] - top, -30.0)
        shares[label] = np.exp(np.float32(logits[label])) if logits[label] else 1.0
        mass += shares[label]
    shift = np.log(mass)
    for label in range(classes):
        logits[label] -= shift
        shares[label] /= mass
