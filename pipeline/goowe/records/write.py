"""Columns to Avro or JSON values."""

import re
import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import resources
from io import BytesIO
from itertools import repeat
from typing import Any

import fastavro
import numpy as np
import orjson
import pyarrow as pa
from pyarrow import types

from goowe.errors import GooweError
from goowe.records import avro_writer
from goowe.records.arrow import flat_column, flat_type, grid_of_columns, is_flat, plain_rows
from goowe.records.avro_writer import LONGEST_LONG, NOT_A_UNION
from goowe.records.cells import SPAN_MASK, TEXT, Bytes, Longs, binary_array
from goowe.records.options import STEP_FIELD
from goowe.records.read import read_value, read_values

__all__ = [
    "Writer",
    "load_schema",
    "read_value",
    "read_values",
    "schema_of_features",
]

_OWN_NAME = "goowe.name"
_AVRO_TYPES = {pa.float64(): "double", pa.int64(): "long", pa.large_binary(): "string"}


@cache
def load_schema(name: str) -> str:
    """The text of one of our own schemas, such as "prediction"."""
    return resources.files("goowe_schemas").joinpath(f"{name.removesuffix('.avsc')}.avsc").read_text("utf-8")


def schema_of_features(arrow_schema: pa.Schema, earlier: str | None = None) -> str:
    """The Avro schema of rows with these columns, any of which may be null, and then `_step`.

    A field keeps the types that it has in an `earlier` schema, so that a registry finds the two compatible.
    """
    record = _record("Features", [field for field in arrow_schema if field.name != STEP_FIELD])
    record["fields"].append({"name": STEP_FIELD, "type": ["null", "long"], "default": None})
    had = {field["name"]: field["type"] for field in orjson.loads(earlier)["fields"]} if earlier else {}
    for field in record["fields"]:
        kept = had.get(field["name"], [])
        field["type"] = kept + [branch for branch in field["type"] if branch not in kept]
    return orjson.dumps(record | {"namespace": "goowe"}).decode()


def _record(name: str, fields: Iterable[pa.Field]) -> dict[str, Any]:
    described = [
        {**_named(field.name), "type": _optional(field.type, f"{name}_{index}"), "default": None}
        for index, field in enumerate(fields)
    ]
    return {"type": "record", "name": name, "fields": described}


def _named(name: str) -> dict[str, str]:
    """A name that Avro refuses gets a stand-in, whose checksum keeps `a.b` and `a b` apart."""
    if name.isascii() and name.isidentifier():
        return {"name": name}
    legal = re.sub(r"^(?=\d|$)|\W", "_", name, flags=re.ASCII)
    return {"name": f"{legal}_{zlib.crc32(name.encode()):08x}", _OWN_NAME: name}


def _optional(kind: pa.DataType, name: str) -> list[Any]:
    if types.is_struct(kind):
        return ["null", _record(name, kind)]
    if types.is_map(kind):
        return ["null", {"type": "map", "values": _optional(kind.item_type, name)}]
    if types.is_nested(kind):
        return ["null", {"type": "array", "items": _optional(kind.value_type, name)}]
    return ["null", "boolean" if types.is_boolean(kind) else _AVRO_TYPES[flat_type(kind)]]


class Writer:
    """Writes records of one schema. `prefix` goes before each Avro value; JSON has none."""

    def __init__(self, schema_json: str, format: str = "avro", prefix: bytes = b"") -> None:
        if format not in ("avro", "json"):
            raise GooweError(f"There is no format {format!r}. Choose avro or json.")
        self.schema_json, self.format, self.prefix = schema_json, format, prefix
        schema = orjson.loads(schema_json)
        self.fields: list[dict[str, Any]] = schema["fields"]
        self._fields = {field.get(_OWN_NAME, field["name"]): field["type"] for field in self.fields}
        self._parsed = parsed = fastavro.parse_schema(schema)
        assert isinstance(parsed, dict)
        self._parsed_types = {field["name"]: field["type"] for field in parsed["fields"]}
        self._defaults: dict[str, bytes] = {}

    def avro_value(self, field: Mapping[str, Any], value: Any) -> bytes:
        """A value of one of `fields`. Its default, which most records have, is encoded only once."""
        name, is_default = field["name"], "default" in field and value == field["default"]
        if is_default and name in self._defaults:
            return self._defaults[name]
        out = BytesIO()
        fastavro.schemaless_writer(out, self._parsed_types[name], value)
        if is_default:
            self._defaults[name] = out.getvalue()
        return out.getvalue()

    def write(self, batch: pa.RecordBatch) -> list[bytes]:
        """A value for each row. Columns go by name; a field with no column is null, or left out of JSON."""
        if not is_flat(batch.schema):
            return self.write_dicts(plain_rows(batch))
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        if self.format == "json":
            rows = zip(*map(_python_column, columns.values()), strict=True) if columns else [()] * len(batch)
            return _json_values(map(dict, map(zip, repeat(list(columns)), rows)))
        ordered = [columns[name] if name in columns else pa.nulls(len(batch)) for name in self._fields]
        branches = list(map(_branches, self._fields.values(), ordered, strict=True))
        if None in branches:
            return self.write_dicts(plain_rows(batch))
        kind, value, text = grid_of_columns(ordered, len(batch), np.frombuffer(self.prefix, np.uint8))
        size = (LONGEST_LONG + 1) * kind.size + len(self.prefix) * len(batch)
        if len(text) > len(self.prefix):
            size += int((value[kind == TEXT] & SPAN_MASK).sum())
        out, offsets = np.empty(size, np.uint8), np.zeros(len(batch) + 1, np.int64)
        avro_writer.write_rows(
            kind, value, text, len(self.prefix), np.array(branches, np.int64), out, offsets[1:]
        )
        return split_values(offsets, out)

    def write_dicts(self, records: Iterable[Mapping[str, Any]]) -> list[bytes]:
        if self.format == "json":
            return _json_values(records)
        values = []
        for record in records:
            out = BytesIO()
            fastavro.schemaless_writer(out, self._parsed, record)
            values.append(self.prefix + out.getvalue())
        return values


def _branches(avro_type: Any, column: pa.Array) -> tuple[int, int] | None:
    """The field's branches for null and for a value; None if the kernel cannot write the column as it."""
    own = _AVRO_TYPES[flat_type(column.type)]
    if avro_type == own:
        return None if flat_column(column).null_count else (NOT_A_UNION, NOT_A_UNION)
    own = "null" if types.is_null(column.type) else own
    if isinstance(avro_type, list) and "null" in avro_type and own in avro_type:
        return avro_type.index("null"), avro_type.index(own)
    return None


def _python_column(column: pa.Array) -> list[Any]:
    if types.is_boolean(column.type):
        return column.to_pylist()
    flat = flat_column(column)
    if types.is_large_binary(flat.type):
        flat = flat.cast(pa.large_string())
    elif flat.null_count and types.is_integer(flat.type):  # NumPy would make doubles of them.
        return flat.to_pylist()
    return flat.to_numpy(zero_copy_only=False).tolist()


def _json_values(records: Iterable[Mapping[str, Any]]) -> list[bytes]:
    # Copied, as orjson leaves each value in a buffer of 4 kB.
    dumps, numpy = orjson.dumps, orjson.OPT_SERIALIZE_NUMPY
    return [bytes(memoryview(dumps(record, option=numpy))) for record in records]


def split_values(offsets: Longs, out: Bytes) -> list[bytes]:
    return binary_array(offsets, out).to_numpy(zero_copy_only=False).tolist()
