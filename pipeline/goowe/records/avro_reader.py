"""One Avro record to cells. No length or count in it is trusted."""

import numpy as np

from goowe.limits import MAX_NESTING, MAX_RECORD_BYTES
from goowe.native.jit import kernel
from goowe.records import avro_program as op
from goowe.records.cells import INTEGER, MISSING, NUMBER, SPAN_BITS, TEXT, Bytes, Longs, bits_of, int64
from goowe.records.sink import (
    BAD_AVRO,
    BAD_TEXT,
    DELETED,
    FALSE_SPAN,
    NOT_A_RECORD,
    TOO_DEEP,
    TRAILING,
    TRUE_SPAN,
    TRUNCATED,
    UUID_BYTES,
    Sink,
    child,
    emit,
    is_utf8,
)
from goowe.values.kinds import CATEGORY, DURATION, TIME

# The columns of the stack: for each open record, array or map, its row in the table, its name, the count of
# items read, and of those left in the block.
NODE, NAME, DONE, LEFT = range(4)


@kernel(_nrt=False)
def _long(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The position after a zig-zag integer, and its value."""
    bits = shift = 0
    while at < end:
        byte = int64(text[at])
        at += 1
        if shift == 63 and byte > 1:
            return -BAD_AVRO, 0
        bits |= (byte & 0x7F) << shift
        if byte < 0x80:
            return at, (bits >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(bits & 1)
        shift += 7
    return -TRUNCATED, 0


@kernel(_nrt=False)
def _span(text: Bytes, at: int, end: int, size: int, operation: int) -> tuple[int, int]:
    if size < 0:
        at, size = _long(text, at, end)
    if at < 0 or size < 0:
        return at if at < 0 else -BAD_AVRO, 0
    if size > end - at:
        return -TRUNCATED, 0
    if operation == op.STRING and not is_utf8(text, at, at + size):
        return -BAD_TEXT, 0
    return at + size, at << SPAN_BITS | size


@kernel(_nrt=False)
def read_decimal(text: Bytes, at: int, end: int, scale: int) -> tuple[int, int]:
    whole = -1 if at < end and text[at] >= 0x80 else 0
    while at < end and abs(whole) < 1 << 55:
        whole = whole << 8 | text[at]
        at += 1
    if at == end and scale == 0:
        return INTEGER, whole
    number = float(whole)
    for rest in range(at, end):
        number = number * 256 + text[rest]
    return NUMBER, bits_of(number / 10.0 ** float(scale))


@kernel(_nrt=False, forceinline=True)
def _scalar(text: Bytes, at: int, end: int, table: Longs, node: int, words: int) -> tuple[int, int, int]:
    """The position after a value, and its cell's kind and bits."""
    operation, first, second = table[node, 0], table[node, 1], table[node, 2]
    if operation == op.DOUBLE or operation == op.FLOAT:
        if end - at < (8 if operation == op.DOUBLE else 4):
            return -TRUNCATED, MISSING, 0
        bits = 0
        for i in range(4):
            bits |= int64(text[np.uint64(at + i)]) << 8 * i
        if operation == op.FLOAT:
            return at + 4, NUMBER, bits_of(float(np.int32(bits).view(np.float32)))
        for i in range(4, 8):
            bits |= int64(text[np.uint64(at + i)]) << 8 * i
        return at + 8, NUMBER, bits
    if operation == op.NULL:
        return at, MISSING, 0
    if operation == op.BOOLEAN:
        if at == end or text[at] > 1:
            return -TRUNCATED if at == end else -BAD_AVRO, MISSING, 0
        return at + 1, TEXT, TRUE_SPAN if text[at] else FALSE_SPAN
    if operation >= op.LONG:
        at, number = _long(text, at, end)
        if operation != op.ENUM:
            kind = INTEGER if operation == op.LONG else TIME if operation == op.TIMESTAMP else DURATION
            return at, kind, number * first if second == 1 else number // second
        if not 0 <= number < second:
            return -BAD_AVRO, MISSING, 0
        return at, CATEGORY, table[first + number, 2] + words
    if operation == op.OWN_SCALE:
        at, second = _long(text, at, end)
        if at < 0:
            return at, MISSING, 0
    at, span = _span(text, at, end, -1 if operation == op.STRING else first, operation)
    if operation >= op.DECIMAL and at >= 0:
        kind, bits = read_decimal(text, span >> SPAN_BITS, at, second)
        return at, kind, bits
    return at, UUID_BYTES if operation == op.UUID else TEXT, span


@kernel(_nrt=False)
def read_avro(sink: Sink, at: int, end: int, table: Longs, words: int, stack: Longs, bare: bool) -> int:
    """Returns a fault, or 0. `words` moves the table's spans to where its text lies in the sink's."""
    text = sink.text
    node = table[op.ROOT, 1]
    name = depth = empty_items = int64(0)
    while True:
        if table[node, 0] == op.UNION:
            at, branch = _long(text, at, end)
            if at < 0 or not 0 <= branch < table[node, 2]:
                return -at if at < 0 else BAD_AVRO
            node = table[table[node, 1] + branch, 1]
        operation = table[node, 0]
        if operation == op.DELETE:
            return DELETED
        if depth == 0 and (operation == op.ARRAY or (op.NULL < operation < op.RECORD and not bare)):
            return NOT_A_RECORD
        if operation >= op.RECORD:
            if depth == MAX_NESTING:
                return TOO_DEEP
            stack[depth, NODE] = node
            stack[depth, NAME] = name
            stack[depth, DONE] = 0
            stack[depth, LEFT] = table[node, 2] if operation == op.RECORD else 0
            depth += 1
        else:
            at, kind, value = _scalar(text, at, end, table, node, words)
            if at < 0:
                return -at
            emit(sink, name, kind, value)

        # Close what has ended, and open the next block of an array or a map.
        while depth and stack[depth - 1, LEFT] == 0:
            node, count = stack[depth - 1, NODE], 0
            if table[node, 0] != op.RECORD:
                at, count = _long(text, at, end)
                if count < 0:  # The block's size in bytes follows.
                    count = -count
                    at, _ = _long(text, at, end)
                if at < 0 or not 0 <= count <= MAX_RECORD_BYTES - empty_items:
                    return -at if at < 0 else BAD_AVRO
            if count == 0:
                depth -= 1
            elif table[node, 0] == op.ARRAY and table[node, 1] == op.NOTHING:
                empty_items += count
            else:
                stack[depth - 1, LEFT] = count
        if depth == 0:
            return 0 if at == end else TRAILING

        top = depth - 1
        outer, index = stack[top, NODE], stack[top, DONE]
        stack[top, DONE] += 1
        stack[top, LEFT] -= 1
        node, key = table[outer, 1], ~index
        if table[outer, 0] == op.RECORD:
            node, key = table[node + index, 1], table[node + index, 2]
            if key == op.NAMELESS:
                name = stack[top, NAME]
                continue
            key += words
        elif table[outer, 0] == op.MAP:
            at, key = _span(text, at, end, int64(-1), int64(op.STRING))
            if at < 0:
                return -at
        name = child(sink, stack[top, NAME], key)
        if name < 0:
            return -name
