"""One Protobuf record to cells, once `MessageType.normalise` has checked it and put it in order."""

import numpy as np

from goowe.limits import MAX_NESTING
from goowe.native.jit import kernel
from goowe.records import sink as codes
from goowe.records.avro_reader import read_decimal
from goowe.records.cells import SPAN_BITS, Bytes, Longs, bits_of, int64
from goowe.records.sink import FALSE_SPAN, TEXT_END, TRUE_SPAN, Sink, child, emit
from goowe.values import kinds
from goowe.values.kinds import CATEGORY, INTEGER, MISSING, NUMBER, TEXT, TIME

# A row of the table is an operation and two arguments:
#   PROTOBUF, which is row 0: the row of the record's type.
#   ENUM: the first and the count of its symbols' rows, each a number, 0 and the span of a name.
#   ENTRY: the rows of a map's key and value types.
#   MESSAGE, WRAPPER: the first and the count of its fields' rows, each a number and mode, the row of a type
#   and the span of a name. A WRAPPER stands for what it holds, so its fields are NAMELESS.
SIGNED, UNSIGNED, ZIGZAG, BOOLEAN, ENUM, NULL, FIXED_32, SIGNED_32, FLOAT, FIXED_64, SIGNED_64, DOUBLE = (
    range(12)
)
STRING, TIMESTAMP, DURATION, DATE, TIME_OF_DAY, DECIMAL, MESSAGE, WRAPPER, ENTRY = range(12, 21)
PROTOBUF = -1
NAMELESS = -1

# A field that is absent is zero if IMPLICIT and missing if OPTIONAL. Without its ROW a record is a delete.
IMPLICIT, OPTIONAL, ROW, REPEATED, MAP = range(5)
MODE_BITS = 3

VARINT, EIGHT_BYTES, DELIMITED, FOUR_BYTES = 0, 1, 2, 5

# The columns of the stack: for each open message, list or map, its row in the table (a list's or a map's
# is the complement of its field's), its name, the count of parts read, its end, the end of a run of packed
# items, and how deep it would lie in JSON.
NODE, NAME, DONE, END, PACKED_END, DEPTH = range(6)
STACK_SHAPE = (3 * MAX_NESTING + 3, 6)  # A Struct takes three rows a level.

# A number that is written as digits takes at most so many bytes for each byte that it had.
DIGITS_PER_BYTE = 3


@kernel(_nrt=False, forceinline=True)
def varint(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The position after an integer, and its bits, which are 0 if there is none."""
    bits = shift = 0
    while at < end and shift < 64:
        byte = int64(text[np.uint64(at)])
        at += 1
        bits |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
        shift += 7
    return at, bits


@kernel(_nrt=False)
def _raw(text: Bytes, at: int, end: int, wire: int) -> tuple[int, int]:
    """The position after a value, and its bits or, if it is delimited, its start."""
    if wire in (VARINT, DELIMITED):
        at, bits = varint(text, at, end)
        return (at, bits) if wire == VARINT else (at + max(0, min(bits, end - at)), at)
    bits, size = 0, min(8 if wire == EIGHT_BYTES else 4, end - at)
    for i in range(size):
        bits |= int64(text[np.uint64(at + i)]) << 8 * i
    return at + size, bits


@kernel(_nrt=False)
def _digits(sink: Sink, bits: int, signed: bool) -> int:
    """Write a number into the spare room after the text, and give its span."""
    text, start = sink.text, sink.state[TEXT_END]
    negative, ten = signed and bits < 0, np.uint64(10)
    number = rest = np.uint64(-bits if negative else bits)
    text[start] = ord("-")
    stop = start + negative
    while rest:
        stop, rest = stop + 1, rest // ten
    for at in range(stop - 1, start + negative - 1, -1):
        text[at], number = np.uint64(48) + number % ten, number // ten
    sink.state[TEXT_END] = stop
    return start << SPAN_BITS | stop - start


@kernel(_nrt=False)
def _single_value(text: Bytes, at: int, end: int, operation: int) -> tuple[int, int]:
    """The kind and bits of a message that is one time or number."""
    first = second = third = fourth = first_end = 0
    while at < end:
        at, tag = varint(text, at, end)
        at, bits = _raw(text, at, end, tag & 7)
        if tag >> 3 == 1:
            first, first_end = bits, at if tag & 7 == DELIMITED else bits
        second = bits if tag >> 3 == 2 else second
        third = bits if tag >> 3 == 3 else third
        fourth = bits if tag >> 3 == 4 else fourth
    if operation == DECIMAL:
        return read_decimal(text, first, first_end, third)
    if operation == TIME_OF_DAY:
        return kinds.DURATION, ((first * 60 + second) * 60 + third) * 1000 + fourth // 1_000_000
    if operation == DATE:
        year, month = first - (second < 3), (second + 9) % 12  # The year starts in March.
        days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + third - 719_469
        return TIME if first and second and third else MISSING, days * 86_400_000
    return TIME if operation == TIMESTAMP else kinds.DURATION, first * 1000 + second // 1_000_000


@kernel(_nrt=False)
def _symbol(table: Longs, node: int, number: int, words: int) -> tuple[int, int]:
    low, high = table[node, 1], table[node, 1] + table[node, 2] - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table[middle, 0] < number else (low, middle)
    return (CATEGORY, table[low, 2] + words) if table[low, 0] == number else (INTEGER, number)


@kernel(_nrt=False, forceinline=True)
def _scalar(sink: Sink, at: int, end: int, table: Longs, node: int, words: int) -> tuple[int, int, int]:
    """The position after a value, and its cell's kind and bits. With no bytes it is the type's zero."""
    operation = table[node, 0]
    wire = VARINT if operation < FIXED_32 else FOUR_BYTES if operation < FIXED_64 else EIGHT_BYTES
    at, bits = _raw(sink.text, at, end, int64(wire if operation < STRING else DELIMITED))
    kind = INTEGER
    if operation == DOUBLE:
        kind = NUMBER
    elif operation == STRING:
        kind, bits = TEXT, bits << SPAN_BITS | at - bits
    elif operation > STRING:
        kind, bits = _single_value(sink.text, bits, at, operation)
    elif operation == FLOAT:
        kind, bits = NUMBER, bits_of(float(np.int32(bits).view(np.float32)))
    elif operation == BOOLEAN:
        kind, bits = TEXT, TRUE_SPAN if bits else FALSE_SPAN
    elif operation == ENUM:
        kind, bits = _symbol(table, node, bits, words)
    elif operation == ZIGZAG:
        bits = (bits >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(bits & 1)
    elif operation == SIGNED_32:
        bits = int64(np.int32(bits))
    elif operation == NULL:
        kind = MISSING
    elif operation in (UNSIGNED, FIXED_64) and bits < 0:  # As text it keeps every digit, as in JSON.
        kind, bits = TEXT, _digits(sink, bits, bits >= 0)
    return at, kind, bits


@kernel(_nrt=False, forceinline=True)
def _seek(text: Bytes, at: int, end: int, number: int) -> tuple[int, int]:
    """The position after a field's tag, and its wire type; or where it would be, and -1."""
    while at < end:
        after, tag = varint(text, at, end)
        if tag >> 3 >= number:
            return (after, tag & 7) if tag >> 3 == number else (at, -1)
        at, _ = _raw(text, after, end, tag & 7)
    return at, -1


@kernel(_nrt=False, forceinline=True)
def _push(stack: Longs, top: int, node: int, name: int, end: int, nests: bool) -> bool:
    depth = (stack[top - 1, DEPTH] if top else 0) + nests
    if top == len(stack) or depth > MAX_NESTING:
        return False
    stack[top, NODE], stack[top, NAME], stack[top, END], stack[top, DEPTH] = node, name, end, depth
    stack[top, DONE] = stack[top, PACKED_END] = 0
    return True


@kernel(_nrt=False)
def read_protobuf(sink: Sink, at: int, end: int, table: Longs, words: int, stack: Longs, bare: bool) -> int:
    """Returns a fault, or 0. `words` moves the table's spans to where its text lies in the sink's."""
    text, root, top = sink.text, table[0, 1], int64(0)
    if table[root, 0] < MESSAGE:
        return codes.NOT_A_RECORD
    _push(stack, top, root, int64(0), end, table[root, 0] == MESSAGE)
    while top >= 0:
        outer, name, index, end = stack[top, NODE], stack[top, NAME], stack[top, DONE], stack[top, END]
        field = table[outer, 1] + index if outer >= 0 else ~outer
        if outer >= 0 and index == table[outer, 2]:
            at, top = end, top - 1
            continue
        number, mode = table[field, 0] >> MODE_BITS, table[field, 0] & (1 << MODE_BITS) - 1
        node, key, wire = table[field, 1], ~index, VARINT
        stack[top, DONE] += 1

        if outer >= 0:  # The next field of a message.
            key = table[field, 2] + words
            after, wire = _seek(text, at, end, number)
            at = at if mode >= REPEATED else after
        elif at >= stack[top, PACKED_END]:  # The next item of a list or a map.
            at, wire = _seek(text, at, end, number)
            if wire < 0:
                top -= 1
                continue
            if wire == DELIMITED and table[node, 0] < STRING:
                stack[top, PACKED_END], at = _raw(text, at, end, wire)
            elif mode == MAP:
                end, at = _raw(text, at, end, wire)
                at, wire = _seek(text, at, end, int64(1))
                at, kind, key = _scalar(sink, at, at if wire < 0 else end, table, table[node, 1], words)
                if kind == INTEGER:
                    key = ~key if key >= 0 else _digits(sink, key, key < 0)
                at, wire = _seek(text, at, end, int64(2))
                node = table[node, 2]
        if outer < 0 or table[outer, 0] == MESSAGE:
            name = child(sink, name, key)
            if name < 0:
                return -name

        if wire < 0 and outer >= 0 and mode != IMPLICIT:
            if mode == ROW:
                return codes.DELETED
        elif outer >= 0 and mode >= REPEATED:
            top += 1
            if name == 0 and mode == REPEATED:
                return codes.NOT_A_RECORD
            if not _push(stack, top, ~field, name, end, mode >= REPEATED):
                return codes.TOO_DEEP
        elif table[node, 0] >= MESSAGE:
            top += 1
            end, at = _raw(text, at, at if wire < 0 else end, int64(DELIMITED))
            if not _push(stack, top, node, name, end, table[node, 0] == MESSAGE):
                return codes.TOO_DEEP
        elif name == 0 and not bare:
            return codes.NOT_A_RECORD
        else:
            at, kind, value = _scalar(sink, at, at if wire < 0 else end, table, node, words)
            emit(sink, name, kind, value)
    return 0
