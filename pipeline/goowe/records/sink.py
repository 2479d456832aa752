"""Where the readers put what they find. Naming, roles and limits are settled here, once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.limits import MAX_FIELDS
from goowe.native.jit import kernel
from goowe.records.cells import (
    HASH,
    HASH_PRIME,
    KEY,
    LAST_ROW,
    LENGTH,
    MISSING,
    PARENT,
    ROLE,
    SPAN_BITS,
    SPAN_MASK,
    Bytes,
    Longs,
    hash_digits,
    hash_span,
    leading_unit,
)

# Kinds of cell that last only until the batch is read: spans of a JSON number, and of a UUID's 16 bytes.
DIGITS, UUID_BYTES = 254, 255

# A name's ROLE has one bit for each special field that it is, one if it lies in a dropped field, and one if
# it is no feature for another reason. A row may have a due time, and a label the name of its model's target.
KEY_FIELD, TIME_FIELD, STEP, LABEL_FIELD, DUE, IS_DELETED = range(6)
TARGET = DUE
SPECIALS = 6
DROPPED, RESERVED = 1 << SPECIALS, 2 << SPECIALS

# Why a record is refused. A reader returns the negative of one in place of a position.
(
    SOUND,
    NAMES_FULL,
    TOO_LARGE,
    TOO_DEEP,
    TOO_WIDE,
    REPEATED,
    NOT_A_RECORD,
    BAD_JSON,
    BAD_TEXT,
    TRUNCATED,
    TRAILING,
    BAD_AVRO,
    TOO_SPARSE,
    DELETED,
) = range(14)
REPEATED_CAUSE = "The field {} appears twice."

# The entries of Sink.state.
CELLS, NAMES, ROW, ROWS, FIELDS, LAST_NAME, FAULT, CULPRIT, SCATTER, TEXT_END = range(10)

# The text buffer starts with these two words.
WORDS = b"falsetrue"
FALSE_SPAN, TRUE_SPAN = 5, 5 << SPAN_BITS | 4

DOT = ord(".")


class Sink(NamedTuple):
    """The first SPECIALS * rows cells hold the special fields, one run of rows for each; features follow."""

    text: Bytes
    name: NDArray[np.int32]
    kind: Bytes
    value: Longs
    names: Longs
    slots: NDArray[np.int32]  # An open-addressed index of `names` by hash, twice its size.
    rules: Longs  # Rows of a name's hash and its role.
    state: Longs


@kernel(_nrt=False)
def _role(rules: Longs, name_hash: int) -> int:
    role = 0
    for rule in range(len(rules)):
        if rules[rule, 0] == name_hash:
            role |= rules[rule, 1]
    return role


@kernel(_nrt=False)
def _add_name(sink: Sink, parent: int, key: int, before: int, name_hash: int) -> int:
    names, name = sink.names, sink.state[NAMES]
    sink.state[NAMES] += 1
    role = names[parent, ROLE] & DROPPED | _role(sink.rules, name_hash)
    size = 0
    if key < 0:
        unit = leading_unit(~key)
        while unit:
            size += 1
            unit //= 10
    else:
        size = key & SPAN_MASK
        for at in range(key >> SPAN_BITS, (key >> SPAN_BITS) + size):
            if sink.text[at] == DOT:  # A key with dots in it is as good as nesting.
                role |= _role(sink.rules, before) & DROPPED
            before = (before ^ sink.text[at]) * HASH_PRIME
    names[name, HASH] = name_hash
    names[name, PARENT] = parent
    names[name, KEY] = key
    names[name, LENGTH] = names[parent, LENGTH] + (parent > 0) + size
    names[name, ROLE] = role
    names[name, LAST_ROW] = -1
    return name


@kernel(_nrt=False, forceinline=True)
def child(sink: Sink, parent: int, key: int) -> int:
    """The name of the field `key` inside `parent`, or the negative of a fault."""
    sink.state[FIELDS] += 1
    if sink.state[FIELDS] > MAX_FIELDS:
        return -TOO_WIDE
    # Avro's fields come in the same order and with the same spans in each record, which spares the hashing.
    name = sink.state[LAST_NAME] + 1
    if name >= sink.state[NAMES] or sink.names[name, KEY] != key or sink.names[name, PARENT] != parent:
        name = _look_up(sink, parent, key)
    sink.state[LAST_NAME] = name
    return name


@kernel(_nrt=False, forceinline=True)
def _look_up(sink: Sink, parent: int, key: int) -> int:
    before = sink.names[parent, HASH]
    if parent:
        before = (before ^ DOT) * HASH_PRIME
    name_hash = hash_digits(~key, before) if key < 0 else hash_span(sink.text, key, before)
    mask = len(sink.slots) - 1
    slot = (name_hash * sink.state[SCATTER] >> 32) & mask
    while sink.slots[slot]:
        if sink.names[sink.slots[slot], HASH] == name_hash:
            return sink.slots[slot]
        slot = (slot + 1) & mask
    if sink.state[NAMES] == len(sink.names):
        return -NAMES_FULL
    sink.slots[slot] = _add_name(sink, parent, key, before, name_hash)
    return sink.slots[slot]


@kernel(_nrt=False, forceinline=True)
def emit(sink: Sink, name: int, kind: int, value: int) -> None:
    """Take one value. Reading goes on after a fault here, so that the record's step is still found."""
    state, role = sink.state, sink.names[name, ROLE]
    if kind == MISSING or role == DROPPED:
        return
    if sink.names[name, LAST_ROW] == state[ROW]:
        if not state[FAULT]:
            state[FAULT] = REPEATED
            state[CULPRIT] = name
    elif role:
        for special in range(SPECIALS):
            if role >> special & 1:
                cell = special * state[ROWS] + state[ROW]
                sink.name[cell] = name
                sink.kind[cell] = kind
                sink.value[cell] = value
    else:
        cell = state[CELLS]
        sink.name[cell] = name
        sink.kind[cell] = kind
        sink.value[cell] = value
        state[CELLS] = cell + 1
    sink.names[name, LAST_ROW] = state[ROW]


@kernel(_nrt=False)
def is_utf8(text: Bytes, at: int, end: int) -> bool:
    while at < end:
        first = text[at]
        at += 1
        if first < 0x80:
            continue
        more = 1 if first < 0xE0 else 2 if first < 0xF0 else 3
        if first < 0xC2 or first > 0xF4 or at + more > end:
            return False
        # The second byte's range shuts out overlong forms, surrogates and code points past U+10FFFF.
        low = 0xA0 if first == 0xE0 else 0x90 if first == 0xF0 else 0x80
        high = 0x9F if first == 0xED else 0x8F if first == 0xF4 else 0xBF
        for _ in range(more):
            if not low <= text[at] <= high:
                return False
            low, high = 0x80, 0xBF
            at += 1
    return True
