"""Kernels that read Kafka's record batches, in the format of magic 2.

A field is a key, a value, or a header's name or value: a varint of its size (-1 for null) and its bytes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.native.jit import kernel

Bytes = NDArray[np.uint8]
Longs = NDArray[np.int64]
int64: Any = np.int64  # A constant made with it is no literal, for which Numba would compile again.

# Places in a batch's head. Its length counts from LENGTH_END on, and its checksum from ATTRIBUTES on.
LENGTH, LENGTH_END, MAGIC, ATTRIBUTES, LAST_DELTA, HEAD = 8, 12, 16, 21, 23, 61
_CRC, _FIRST_TIME, _LAST_TIME, _PRODUCER, _COUNT = 17, 27, 35, 43, 57
CODEC = 7
_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 8, 16, 32

# A cursor: where the batch in hand and its next record lie, how many records it has left, the next offset
# that is wanted, the first aborted transaction that has not ended, and the memory that the rows will take.
BATCH, RECORD, _LEFT, NEXT_OFFSET, _ABORTED, SIZE = range(6)
# The columns of a row. KEY, VALUE and HEADERS are the places of fields.
OFFSET, TIME, KEY, VALUE, HEADERS, HEADER_COUNT, PARTITION = range(7)
# Why a scan ends.
USED_UP, FULL, NOT_PLAIN, BAD_CHECKSUM, MALFORMED = range(5)

BYTES_A_RECORD, _BYTES_A_HEADER = 128, 200  # Of memory, beside their own.
_ENDED = -2  # In place of the producer of an aborted transaction.


def _crc_tables() -> Longs:
    """CRC-32C of each byte, followed by 0 to 7 zeros."""
    tables = np.empty((8, 256), np.int64)
    crc = np.arange(256)
    for table in tables:
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
        table[:] = crc
    return tables


_CRC_TABLES = _crc_tables().astype(np.uint32)


@kernel(_nrt=False)
def _checksum(data: Bytes, at: int, end: int) -> int:
    crc = 0xFFFFFFFF
    while at + 8 <= end:
        low, crc = crc, 0
        for i in range(8):
            crc ^= _CRC_TABLES[7 - i, np.uint8(data[np.uint64(at + i)] ^ low >> 8 * i)]
        at += 8
    for i in range(at, end):
        crc = crc >> 8 ^ _CRC_TABLES[0, np.uint8(data[i] ^ crc)]
    return crc ^ 0xFFFFFFFF


@kernel(_nrt=False)
def _big_endian(data: Bytes, at: int, size: int) -> int:
    number = 0
    for i in range(size):
        number = number << 8 | data[at + i]
    return number


@kernel(_nrt=False, forceinline=True)
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The place after it, which is past `end` if it is broken, and its value."""
    bits = shift = 0
    while at < end and shift < 64:
        byte = int64(data[np.uint64(at)])
        bits |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return at, (bits >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(bits & 1)
    return end + 1, 0


@kernel(_nrt=False, forceinline=True)
def _after_field(data: Bytes, at: int, end: int) -> int:
    at, size = _varint(data, at, end)
    return at + min(max(size, 0), end + 1)


@kernel(_nrt=False)
def _is_passed_over(data: Bytes, at: int, aborted: Longs, cursor: Longs) -> bool:
    """Whether a batch is a marker or was aborted. `aborted` has producers and first offsets, by offset."""
    is_marker = data[at + ATTRIBUTES + 1] & _CONTROL != 0
    if data[at + ATTRIBUTES + 1] & _TRANSACTIONAL:
        first, producer = _big_endian(data, at, int64(8)), _big_endian(data, at + _PRODUCER, int64(8))
        for index in range(cursor[_ABORTED], len(aborted)):
            if aborted[index, 1] > first:
                break
            if aborted[index, 0] == producer:
                if not is_marker:
                    return True
                aborted[index, 0] = _ENDED
            if aborted[index, 0] == _ENDED and index == cursor[_ABORTED]:
                cursor[_ABORTED] += 1
    return is_marker


@kernel(_nrt=False)
def scan(
    data: Bytes, cursor: Longs, aborted: Longs, room: int, rows: Longs, shift: int, check: bool
) -> tuple[int, int]:
    """Describe committed records in `rows`, until they take `room`. Returns why it ends, and their count.

    `shift` is added to each field's place. It ends at a batch that is compressed or of an older format.
    """
    count, four, eight = 0, int64(4), int64(8)
    while cursor[BATCH] + MAGIC < len(data):
        batch = cursor[BATCH]
        end = batch + LENGTH_END + _big_endian(data, batch + LENGTH, four)
        if end > len(data):  # A fetch may end in the middle of a batch.
            break
        if data[batch + MAGIC] < 2:
            return NOT_PLAIN, count
        if end < batch + HEAD:
            return MALFORMED, count
        attributes, first = data[batch + ATTRIBUTES + 1], _big_endian(data, batch, eight)
        if not cursor[RECORD]:
            if check and _checksum(data, batch + ATTRIBUTES, end) != _big_endian(data, batch + _CRC, four):
                return BAD_CHECKSUM, count
            if _is_passed_over(data, batch, aborted, cursor):
                cursor[RECORD] = end
            elif attributes & CODEC:
                return NOT_PLAIN, count
            else:
                cursor[RECORD], cursor[_LEFT] = batch + HEAD, _big_endian(data, batch + _COUNT, four)
        appended = attributes & _APPEND_TIME
        first_time = _big_endian(data, batch + (_LAST_TIME if appended else _FIRST_TIME), eight)
        while cursor[_LEFT]:
            if cursor[SIZE] >= room or count == len(rows):
                return FULL, count
            at, size = _varint(data, cursor[RECORD], end)
            if not 0 < size <= end - at:
                return MALFORMED, count
            stop = at + size
            at, time = _varint(data, at + 1, stop)
            key, offset = _varint(data, at, stop)
            value = _after_field(data, key, stop)
            headers, header_count = _varint(data, _after_field(data, value, stop), stop)
            at = headers
            for _ in range(2 * min(max(header_count, 0), size)):
                at = _after_field(data, at, stop)
            if at != stop or header_count < 0:
                return MALFORMED, count
            cursor[RECORD], cursor[_LEFT] = stop, cursor[_LEFT] - 1
            if first + offset >= cursor[NEXT_OFFSET]:
                rows[count, OFFSET] = first + offset
                rows[count, TIME] = first_time if appended else first_time + time
                rows[count, KEY], rows[count, VALUE] = key + shift, value + shift
                rows[count, HEADERS], rows[count, HEADER_COUNT] = headers + shift, header_count
                cursor[NEXT_OFFSET] = first + offset + 1
                cursor[SIZE] += size + BYTES_A_RECORD + _BYTES_A_HEADER * header_count
                count += 1
        if cursor[RECORD] != end:
            return MALFORMED, count
        last = first + _big_endian(data, batch + LAST_DELTA, four)
        cursor[BATCH], cursor[RECORD], cursor[NEXT_OFFSET] = end, 0, max(cursor[NEXT_OFFSET], last + 1)
    return USED_UP, count


@kernel(_nrt=False)
def find_headers(data: Bytes, rows: Longs, places: Longs) -> None:
    """The places of all the rows' headers: a name, its value, the next name, and so on."""
    count = 0
    for row in range(len(rows)):
        at = rows[row, HEADERS]
        for _ in range(2 * rows[row, HEADER_COUNT]):
            places[count] = at
            at, count = _after_field(data, at, len(data)), count + 1


@kernel(_nrt=False)
def measure_fields(data: Bytes, places: Longs, sizes: Longs) -> None:
    """Also moves `places` on to the fields' bytes."""
    for index in range(len(places)):
        places[index], size = _varint(data, places[index], len(data))
        sizes[index] = max(size, -1)
