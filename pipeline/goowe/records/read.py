"""Values as plain Python, for people and for clients."""

from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
from typing import Any

import fastavro
import orjson

from goowe.records import framing
from goowe.records.framing import BadRecord, SchemaLookup
from goowe.records.raw import Headers


def read_value(value: bytes | None, headers: Headers | None, lookup: SchemaLookup) -> Any:
    """One Avro or JSON value; None for a tombstone. Raises BadRecord if it is neither."""
    (record,) = read_values([value], [headers], lookup)
    if isinstance(record, BadRecord):
        raise record
    return record


def read_values(
    values: Sequence[bytes | None], headers: Sequence[Headers | None], lookup: SchemaLookup
) -> list[Any]:
    """As `read_value` for each, but a value that cannot be read gives its BadRecord in its place."""
    schemas: dict[bytes, Any] = {b"": None}
    records: list[Any] = []
    for value, own_headers in zip(values, headers, strict=True):
        if value is None:
            records.append(None)
            continue
        frame, size = framing.header_frame(own_headers) if own_headers else None, 0
        if not frame:
            size = framing.prefix_size(value[0], value[1]) if len(value) > 1 else 0
            frame = value[:size]
        try:
            if frame not in schemas:
                schemas[frame] = _parse(framing.schema_of_frame(frame, lookup))
            records.append(_read(value[size:], schemas[frame]))
        except BadRecord as fault:
            records.append(fault)
    return records


@lru_cache(maxsize=64)
def _parse(schema_json: str) -> Any:
    try:
        schema = orjson.loads(schema_json)
        return None if framing.is_json_schema(schema) else fastavro.parse_schema(schema)
    except Exception as error:  # fastavro has no one class for a bad schema, nor for a bad record.
        raise BadRecord(f"The record's schema is not valid Avro ({error!r:.100}).") from None


def _read(body: bytes, schema: Any) -> Any:
    try:
        if schema is None:
            return orjson.loads(body)
        stream = BytesIO(body)
        record = fastavro.schemaless_reader(stream, schema)
    except Exception as error:
        raise BadRecord(
            f"The value is not valid {'JSON' if schema is None else 'Avro'} ({error!r:.100})."
        ) from None
    if stream.tell() < len(body):
        raise BadRecord("The Avro record has trailing bytes.")
    return record
