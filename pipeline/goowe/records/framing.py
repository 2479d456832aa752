"""How a record names its schema: in a header, or in a prefix of its value."""

from functools import lru_cache
from typing import NamedTuple, Protocol
from uuid import UUID

from goowe.limits import MAX_NESTING
from goowe.records.raw import Headers
from goowe.records.registered import PROTOBUF, RegisteredSchema
from goowe.values import BadValue

SCHEMA_HEADER, KEY_SCHEMA_HEADER = "__value_schema_id", "__key_schema_id"
KEYS = ":keys"  # After the kind of a topic, where a schema is wanted for its keys.

ID_MAGIC, ID_SIZE = 0, 5
GUID_MAGIC, GUID_SIZE = 1, 17
SINGLE_OBJECT_MAGIC, SINGLE_OBJECT_SIZE = b"\xc3\x01", 10


class SchemaLookup(Protocol):
    """Gives a schema, or None if there is no such schema. What it raises reaches the caller."""

    def by_fingerprint(self, fp: bytes) -> RegisteredSchema | None: ...

    def by_id(self, id: int, kind: str | None = None) -> RegisteredSchema | None:
        """`kind` says which of the pipeline's topics the record is from, such as "labels"."""

    def by_guid(self, guid: bytes) -> RegisteredSchema | None: ...


BadRecord = BadValue
DELETED = "The record is a delete."  # The one fault that makes no dead letter.


class Frame(NamedTuple):
    id: bytes  # In the form of a prefix.
    indexes: bytes | None = None  # What follows the id in a header. After a prefix, they start the body.


@lru_cache(maxsize=64)
def fingerprint(schema_json: str) -> bytes:
    """The CRC-64-AVRO of the schema's canonical form, little-endian."""
    from fastavro.schema import fingerprint, to_parsing_canonical_form
    from orjson import loads

    return bytes.fromhex(fingerprint(to_parsing_canonical_form(loads(schema_json)), "CRC-64-AVRO"))


def single_object_prefix(schema_json: str) -> bytes:
    return SINGLE_OBJECT_MAGIC + fingerprint(schema_json)


def confluent_prefix(id: int) -> bytes:
    return bytes([ID_MAGIC]) + id.to_bytes(4, "big")


def header_frame(headers: Headers | None, header: str = SCHEMA_HEADER) -> Frame | None:
    """The frame in the last header of that name."""
    frame = None
    for name, value in headers or ():
        if name == header:
            frame = value
    return _split(frame) if frame else None


@lru_cache(maxsize=64)
def _split(frame: bytes) -> Frame:
    size = prefix_size(frame[0], frame[1]) if len(frame) > 1 else 0
    return Frame(frame[:size], frame[size:]) if size else Frame(frame, b"")


def indexes_size(body: bytes | memoryview) -> int:
    """How many bytes the message indexes take at the start of a Protobuf body: a count, and so many."""
    left = body[0] >> 1 if body else 0
    for size in range(1, min(len(body), 3 * MAX_NESTING)):
        if not left:
            return size
        left -= body[size] < 0x80
    return min(len(body), 3 * MAX_NESTING)


def message_indexes(raw: bytes) -> tuple[int, ...]:
    """The path to a message in its schema's file. The count 0 stands for the first message."""
    numbers, number, shift = [], 0, 0
    for byte in raw[: 3 * MAX_NESTING]:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number >> 1 ^ -(number & 1))
            number = shift = 0
    if shift or not numbers or numbers[0] != len(numbers) - 1:
        raise BadRecord("The Protobuf record's message indexes are cut short or malformed.")
    return tuple(numbers[1:]) or (0,)


def prefix_size(first: int, second: int) -> int:
    """The size of the prefix of a value that starts with these two bytes. No text starts as a prefix does."""
    if first == ID_MAGIC:
        return ID_SIZE
    if first == GUID_MAGIC:
        return GUID_SIZE
    return SINGLE_OBJECT_SIZE if first == 0xC3 and second == 0x01 else 0


def schema_of_frame(whole: Frame, lookup: SchemaLookup, kind: str | None = None) -> RegisteredSchema:
    frame = whole.id
    if len(frame) < 2 or len(frame) != prefix_size(frame[0], frame[1]):
        raise BadRecord(f"The schema id {frame[:GUID_SIZE].hex()} is cut short or malformed.")
    if frame[0] == ID_MAGIC:
        number = int.from_bytes(frame[1:], "big")
        schema, name = lookup.by_id(number, kind), f"id {number}"
    elif frame[0] == GUID_MAGIC:
        schema, name = lookup.by_guid(frame[1:]), f"GUID {UUID(bytes=frame[1:])}"
    else:
        schema, name = lookup.by_fingerprint(frame[2:]), f"fingerprint {frame[2:].hex()}"
    if schema is None:
        raise BadRecord(f"The schema {name} is unknown.")
    if whole.indexes and schema.type != PROTOBUF:
        raise BadRecord(f"The schema id {(frame + whole.indexes)[: 2 * GUID_SIZE].hex()} is malformed.")
    return schema
