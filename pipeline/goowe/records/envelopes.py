"""Finds the row inside the JSON envelopes of Kafka Connect and Debezium, without reading the rest."""

import numpy as np

from goowe.limits import MAX_RECORD_BYTES
from goowe.native.jit import kernel
from goowe.records.cells import EMPTY_HASH, HASH_PRIME, SPAN_BITS, SPAN_MASK, Bytes, Longs, hash_span, int64
from goowe.records.json_reader import (
    BACKSLASH,
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    SPACE,
    peek,
    skip_space,
)
from goowe.values.envelopes import CHANGE_FIELDS, OPERATIONS, SCHEMA_FIELDS, SCHEMA_TYPES, WRAPPER_FIELDS

DELETED = -1  # In place of a body's start.


def _hashes(*texts: str) -> Longs:
    """`hash_span` of each text in quotes, worked out without a kernel so that importing compiles nothing."""
    hashes = []
    for text in texts:
        state = EMPTY_HASH
        for byte in f'"{text}"'.encode():
            state = (state ^ byte) * HASH_PRIME % 2**64
        hashes.append(state)
    return np.array(hashes, np.uint64).view(np.int64)


# Each known word has a place in this list, and a set of them is a mask with those bits.
_WORDS = (*WRAPPER_FIELDS, *CHANGE_FIELDS, *SCHEMA_FIELDS, *SCHEMA_TYPES, *OPERATIONS)
_HASHES = _hashes(*_WORDS)
_LONGEST = max(map(len, _WORDS)) + 2
_WRAPPER, _CHANGE, _SCHEMA, _TYPES, _OPERATIONS, _SIDES, _SCHEMA_SIGNS = (
    sum(1 << _WORDS.index(word) for word in words)
    for words in (
        *(WRAPPER_FIELDS, CHANGE_FIELDS, SCHEMA_FIELDS, SCHEMA_TYPES, OPERATIONS),
        *(("before", "after"), ("optional", "fields")),
    )
)
SCHEMA, PAYLOAD, BEFORE, AFTER, OP, SOURCE, TYPE, DELETE, TRUNCATE = map(
    _WORDS.index, ("schema", "payload", "before", "after", "op", "source", "type", "d", "t")
)
WORD_COUNT = len(_WORDS)
_UNKNOWN = WORD_COUNT
_NULL = int.from_bytes(b"null")


@kernel(_nrt=False)
def _word(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Which known word is quoted at `at`, and the position after it."""
    for close in range(at + 1, min(end, at + _LONGEST)):
        if text[close] == QUOTE:
            found = hash_span(text, at << SPAN_BITS | close + 1 - at, int64(EMPTY_HASH))
            for word in range(WORD_COUNT):
                if _HASHES[word] == found:
                    return word, close + 1
            break
    return _UNKNOWN, at


@kernel(_nrt=False)
def _skip_value(text: Bytes, at: int, end: int) -> int:
    depth = 0
    while at < end:
        byte = text[np.uint64(at)]
        if depth == 0 and (byte <= SPACE or byte in (COMMA, CLOSE_OBJECT)):
            break
        if byte == QUOTE:
            at += 1
            while at < end and text[np.uint64(at)] != QUOTE:
                at += 2 if text[np.uint64(at)] == BACKSLASH else 1
        depth += (byte in (OPEN_OBJECT, OPEN_ARRAY)) - (byte in (CLOSE_OBJECT, CLOSE_ARRAY))
        at += 1
    return min(at, end)


@kernel(_nrt=False)
def _repeats(text: Bytes, span: int, at: int, end: int) -> bool:
    start, size = span >> SPAN_BITS, span & SPAN_MASK
    if not 0 < size <= end - at:
        return False
    differing = np.uint8(0)
    for i in range(size):
        differing |= text[np.uint64(start + i)] ^ text[np.uint64(at + i)]
    return differing == 0


@kernel(_nrt=False)
def _members(text: Bytes, at: int, end: int, allowed: int, spans: Longs, last_schema: int) -> int:
    """The keys of an object, whose values' spans go into `spans`; or 0 at the first that is not allowed."""
    found, opener = 0, OPEN_OBJECT
    while True:
        at = skip_space(text, at, end)
        if peek(text, at, end) != opener:
            return (
                found if peek(text, at, end) == CLOSE_OBJECT and skip_space(text, at + 1, end) == end else 0
            )
        word, at = _word(text, skip_space(text, at + 1, end), end)
        at = skip_space(text, at, end)
        if not (allowed & ~found) >> word & 1 or peek(text, at, end) != COLON:
            return 0
        start = skip_space(text, at + 1, end)
        # Connect repeats its schema in every record, and to compare it is quicker than to scan it.
        if word == SCHEMA and _repeats(text, last_schema, start, end):
            at, spans[word] = start + (last_schema & SPAN_MASK), last_schema
        else:
            at = _skip_value(text, start, end)
            spans[word] = start << SPAN_BITS | at - start
        found, opener = found | 1 << word, COMMA


@kernel(_nrt=False, forceinline=True)
def _bounds(span: int) -> tuple[int, int]:
    return span >> SPAN_BITS, (span >> SPAN_BITS) + (span & SPAN_MASK)


@kernel(_nrt=False)
def _is_null(text: Bytes, span: int) -> bool:
    letters, at = 0, span >> SPAN_BITS
    for i in range(4 if span & SPAN_MASK == 4 else 0):
        letters = letters << 8 | text[at + i]
    return letters == _NULL


@kernel(_nrt=False)
def _is_schema(text: Bytes, span: int, spans: Longs) -> bool:
    at, end = _bounds(span)
    found = _members(text, at, end, int64(_SCHEMA), spans, int64(0))
    if not found >> TYPE & 1 or not found & _SCHEMA_SIGNS:
        return False
    return _TYPES >> _word(text, spans[TYPE] >> SPAN_BITS, end)[0] & 1 == 1


@kernel(_nrt=False)
def _row_of_change(text: Bytes, found: int, spans: Longs, at: int, end: int) -> tuple[int, int]:
    """Where the row is, if the members that were found are those of a change event."""
    if found & ~_CHANGE or not found >> OP & 1:
        return at, end
    operation = _word(text, spans[OP] >> SPAN_BITS, end)[0]
    if not _OPERATIONS >> operation & 1 or not found & (1 << SOURCE if operation == TRUNCATE else _SIDES):
        return at, end
    for side in (BEFORE, AFTER):
        span = spans[side]
        if found >> side & 1 and text[span >> SPAN_BITS] != OPEN_OBJECT and not _is_null(text, span):
            return at, end
    if operation == DELETE or not found >> AFTER & 1 or _is_null(text, spans[AFTER]):
        return DELETED, end
    return _bounds(spans[AFTER])


@kernel(_nrt=False)
def unwrap(text: Bytes, starts: Longs, ends: Longs, is_json: Bytes, schemas: Longs, spans: Longs) -> int:
    """Narrows `starts` and `ends` to the rows, and returns the count of records that had an envelope.

    `schemas` gets the span of each record's Connect schema, or its complement if that is of a change event.
    """
    count = last_schema = int64(0)
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        if not is_json[row] or end - at > MAX_RECORD_BYTES:
            continue
        found = _members(text, at, end, int64(_WRAPPER | _CHANGE), spans, last_schema)
        if not found:
            continue
        schema = 0
        if found == _WRAPPER:
            if not _is_null(text, spans[SCHEMA]):
                if spans[SCHEMA] != last_schema and not _is_schema(text, spans[SCHEMA], spans):
                    continue
                schema = last_schema = spans[SCHEMA]
            at, end = _bounds(spans[PAYLOAD])
            found = _members(text, at, end, int64(_CHANGE), spans, last_schema)
            at = DELETED if _is_null(text, spans[PAYLOAD]) else at
        inner, end = _row_of_change(text, found, spans, at, end)
        schemas[row] = ~schema if schema and inner != at else schema
        count += inner != starts[row]
        starts[row], ends[row] = inner, end
    return count
