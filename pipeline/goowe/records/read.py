"""Values as plain Python, for people and for clients."""

from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
from typing import Any

import fastavro
import orjson

from goowe.limits import MAX_FIELDS
from goowe.records import framing
from goowe.records.framing import BadRecord, Frame, SchemaLookup
from goowe.records.raw import Headers
from goowe.records.registered import JSON, PROTOBUF, RegisteredSchema

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")


def read_value(value: bytes | None, headers: Headers | None, lookup: SchemaLookup) -> Any:
    """One value, in any format; None for a tombstone. Raises BadRecord if it cannot be read."""
    (record,) = read_values([value], [headers], lookup)
    if isinstance(record, BadRecord):
        raise record
    return record


def read_values(
    values: Sequence[bytes | None],
    headers: Sequence[Headers | None],
    lookup: SchemaLookup,
    kind: str | None = None,
) -> list[Any]:
    """As `read_value` for each, but a value that cannot be read gives its BadRecord in its place."""
    schemas: dict[Frame, Any] = {Frame(b""): None}
    records: list[Any] = []
    for value, own_headers in zip(values, headers, strict=True):
        if value is None:
            records.append(None)
            continue
        frame, size = framing.header_frame(own_headers) if own_headers else None, 0
        if not frame:
            size = framing.prefix_size(value[0], value[1]) if len(value) > 1 else 0
            frame = Frame(value[:size])
        try:
            if frame not in schemas:
                schemas[frame] = _parse(framing.schema_of_frame(frame, lookup, kind))
            schema, body = schemas[frame], value[size:]
            is_protobuf = isinstance(schema, RegisteredSchema)
            records.append(_read_message(body, schema, frame.indexes) if is_protobuf else _read(body, schema))
        except BadRecord as fault:
            records.append(fault)
    return records


@lru_cache(maxsize=64)
def _parse(schema: RegisteredSchema) -> Any:
    if schema.type == JSON:
        return None
    if schema.type == PROTOBUF:
        return schema
    try:
        parsed = fastavro.parse_schema(orjson.loads(schema.text))
        _require_bounded(parsed, {})
    except Exception as error:  # fastavro has no one class for a bad schema, nor for a bad record.
        raise BadRecord(f"The record's schema cannot be used ({error!r:.100}).") from None
    return parsed


def _require_bounded(schema: Any, named: dict[str, tuple[int, bool]]) -> tuple[int, bool]:
    """Refuse the types with which a few bytes could keep fastavro busy for ever.

    Returns the count of the type's parts, and whether its values take any bytes.
    """
    if isinstance(schema, list):
        return max(_require_bounded(branch, named)[0] for branch in schema), True
    kind = schema if isinstance(schema, str) else schema["type"]
    if kind in _PRIMITIVES:
        return 1, kind != "null"
    if isinstance(schema, str):
        if schema not in named:
            raise ValueError(f"the type {schema} holds itself")
        return named[schema]
    if kind in ("array", "map"):
        size, takes_bytes = _require_bounded(schema["items" if kind == "array" else "values"], named)
        if kind == "array" and not takes_bytes:
            raise ValueError("an array's items are always empty")
        return size + 1, True
    parts = [_require_bounded(field["type"], named) for field in schema.get("fields", ())]
    size = 1 + sum(size for size, _ in parts)
    if size > MAX_FIELDS:
        raise ValueError(f"it has more than {MAX_FIELDS} fields")
    takes_bytes = kind == "enum" or schema.get("size", 0) > 0 or any(some for _, some in parts)
    return named.setdefault(schema["name"], (size, takes_bytes))


def _read_message(body: bytes, schema: RegisteredSchema, indexes: bytes | None) -> Any:
    from goowe.records.protobuf.messages import registered_type

    size = framing.indexes_size(body) if indexes is None else 0
    return registered_type(schema, framing.message_indexes(indexes or body[:size])).to_python(body[size:])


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
