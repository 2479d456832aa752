"""How a record names its Avro schema: in a header, or in a prefix of its value."""

from functools import lru_cache
from typing import Protocol
from uuid import UUID

from goowe.records.raw import Headers
from goowe.records.registered import RegisteredSchema
from goowe.values import BadValue

SCHEMA_HEADER = "__value_schema_id"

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


def header_frame(headers: Headers | None) -> bytes | None:
    """The schema's id as the last header of that name has it, in the form of a prefix."""
    frame = None
    for name, value in headers or ():
        if name == SCHEMA_HEADER:
            frame = value
    return frame


def prefix_size(first: int, second: int) -> int:
    """The size of the prefix of a value that starts with these two bytes. No text starts as a prefix does."""
    if first == ID_MAGIC:
        return ID_SIZE
    if first == GUID_MAGIC:
        return GUID_SIZE
    return SINGLE_OBJECT_SIZE if first == 0xC3 and second == 0x01 else 0


def schema_of_frame(frame: bytes, lookup: SchemaLookup, kind: str | None = None) -> RegisteredSchema:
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
    return schema
