"""An Avro schema as a table that `avro_reader` walks."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import orjson

from goowe.limits import MAX_NAME_BYTES
from goowe.records.cells import SPAN_BITS, Bytes, Longs
from goowe.records.framing import BadRecord
from goowe.records.registered import JSON, RegisteredSchema
from goowe.values.envelopes import SCALED_DECIMAL, TIME_TYPES, is_change
from goowe.values.kinds import TIME

# A row of the table is an operation and two arguments:
#   TIMESTAMP, TIME_OF_DAY: a multiplier and a divisor, which bring them to milliseconds.
#   BYTES, UUID: the size, or -1 if the record gives it.   DECIMAL: the same, and the scale.
#   OWN_SCALE, a decimal of Debezium's, whose scale comes first in each value: the same.
#   ARRAY, MAP: the row of the items' type.
#   RECORD, UNION, ENUM: the first and the count of their LINK rows.
#   LINK: the row of a field's or a branch's type, and the span of a field's or a symbol's name.
#   DELETE stands where a change event has no row.
NULL, BOOLEAN, FLOAT, DOUBLE, STRING, BYTES, UUID, DECIMAL, OWN_SCALE, LONG, TIMESTAMP, TIME_OF_DAY = range(
    12
)
ENUM, DELETE, UNION, LINK, RECORD, ARRAY, MAP = range(12, 19)

# A change event's row is NAMELESS, and its other fields have a name that the parser drops.
NAMELESS, ENVELOPE = -1, "\0envelope"

# Rows 0 and 1 of every table: a link to the schema's own type, and the one type that takes no bytes.
ROOT, NOTHING = 0, 1

_PLAIN = {"boolean": BOOLEAN, "float": FLOAT, "double": DOUBLE, "string": STRING}
_TIMES = {
    "date": (TIMESTAMP, 86_400_000, 1),
    "time-millis": (TIME_OF_DAY, 1, 1),
    "time-micros": (TIME_OF_DAY, 1, 1000),
    **{
        f"{zone}timestamp-{unit}": (TIMESTAMP, 1, 1000**power)
        for zone in ("", "local-")
        for power, unit in enumerate(("millis", "micros", "nanos"))
    },
}
_CONNECT_TIMES = {
    name: (TIMESTAMP if kind == TIME else TIME_OF_DAY, *factors)
    for name, (kind, *factors) in TIME_TYPES.items()
}


class Program(NamedTuple):
    table: Longs
    text: Bytes


@lru_cache(maxsize=256)
def compile_schema(registered: RegisteredSchema, unwraps: bool) -> Program | None:
    """None if the schema describes JSON. BadRecord if it is neither that nor Avro."""
    if registered.type == JSON:
        return None
    try:
        schema = orjson.loads(registered.text)
        compiler = _Compiler()
        compiler.rows[ROOT] = (LINK, compiler.add(schema, ""), 0)
        if unwraps:
            compiler.unwrap(compiler.rows[ROOT][1], schema)
        return Program(np.array(compiler.rows, np.int64), np.frombuffer(bytes(compiler.text), np.uint8))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{type(error).__name__}: {str(error)[:100]}"
        raise BadRecord(f"The record's schema is not valid Avro ({cause}).") from None


class _Compiler:
    """A named type is compiled once and shared, so the table is no larger than the schema, even a recursive
    one. Types that take no bytes become NOTHING, so that reading takes time in proportion to the bytes."""

    def __init__(self) -> None:
        self.rows: list[tuple[int, int, int]] = [(LINK, NOTHING, 0), (NULL, 0, 0)]
        self.text = bytearray()
        self.named: dict[str, int] = {}

    def add(self, schema: Any, namespace: str) -> int:
        if isinstance(schema, list):
            if any(isinstance(branch, list) for branch in schema):
                raise ValueError("a union holds a union")
            return self._row(UNION, *self._links([(self.add(branch, namespace), "") for branch in schema]))
        if isinstance(schema, str):
            schema = {"type": schema}
        kind = schema["type"]
        if not isinstance(kind, str):
            raise ValueError("a type is not a name")
        if kind == "null":
            return NOTHING
        if kind in _PLAIN:
            return self._row(_PLAIN[kind])
        if kind in ("int", "long"):
            plain = _CONNECT_TIMES.get(schema.get("connect.name", ""), (LONG, 1, 1))
            return self._row(*_TIMES.get(schema.get("logicalType", ""), plain))
        if kind == "bytes":
            return self._bytes(schema, -1)
        if kind == "array":
            return self._row(ARRAY, self.add(schema["items"], namespace))
        if kind == "map":
            return self._row(MAP, self.add(schema["values"], namespace))
        if kind in ("record", "error", "enum", "fixed"):
            return self._define(schema, namespace)
        return self.named[f"{namespace}.{kind}" if f"{namespace}.{kind}" in self.named else kind]

    def unwrap(self, row: int, schema: Any) -> None:
        """If the record in this row is a Debezium change event, make its `after` stand for it."""
        if self.rows[row][0] == UNION and len(records := [each for each in schema if each != "null"]) == 1:
            self.unwrap(self.rows[self.rows[row][1] + schema.index(records[0])][1], records[0])
        operation, first, count = self.rows[row]
        if operation != RECORD or not is_change(names := [field["name"] for field in schema["fields"]]):
            return
        types = [link[1] for link in self.rows[first : first + count]]
        after = names.index("after")
        if count != len(names) or self.rows[types[after]][0] != UNION:
            return
        _, first, count = self.rows[types[after]]
        branches = [link[1] for link in self.rows[first : first + count]]
        if all(branch == NOTHING or self.rows[branch][0] == RECORD for branch in branches):
            links = [(self._row(DELETE) if branch == NOTHING else branch, "") for branch in branches]
            types[after] = self._row(UNION, *self._links(links))
            self.rows[row] = (RECORD, *self._links([(each, ENVELOPE) for each in types]))
            self.rows[self.rows[row][1] + after] = (LINK, types[after], NAMELESS)

    def _define(self, schema: dict[str, Any], namespace: str) -> int:
        name, namespace = schema["name"], schema.get("namespace", namespace)
        name = name if "." in name or not namespace else f"{namespace}.{name}"
        if schema["type"] == "enum":
            row = self._row(ENUM, *self._links([(NOTHING, symbol) for symbol in schema["symbols"]]))
        elif schema["type"] == "fixed":
            if not 0 <= (size := int(schema["size"])) < 2**31:
                raise ValueError("a fixed type's size is out of range")
            row = self._bytes(schema, size) if size else NOTHING
        elif name == SCALED_DECIMAL and [field["type"] for field in schema["fields"]] == ["int", "bytes"]:
            row = self._row(OWN_SCALE, -1)
        else:
            row = self.named[name] = self._row(RECORD)
            inner = name.rpartition(".")[0]
            # Replay gives a field that Avro cannot name a stand-in, and its own name in an attribute.
            fields = [
                (self.add(field["type"], inner), field.get("goowe.name", field["name"]))
                for field in schema["fields"]
            ]
            fields = [field for field in fields if field[0] != NOTHING]
            self.rows[row] = (RECORD, *self._links(fields))
            row = row if fields else NOTHING
        self.named[name] = row
        return row

    def _bytes(self, schema: dict[str, Any], size: int) -> int:
        if schema.get("logicalType") == "decimal":
            return self._row(DECIMAL, size, int(schema.get("scale", 0)))
        return self._row(UUID if schema.get("logicalType") == "uuid" and size == 16 else BYTES, size)

    def _links(self, links: list[tuple[int, str]]) -> tuple[int, int]:
        first = len(self.rows)
        for row, name in links:
            raw = name.encode()
            if len(raw) > MAX_NAME_BYTES:
                raise ValueError(f"a name is longer than {MAX_NAME_BYTES} bytes")
            self._row(LINK, row, len(self.text) << SPAN_BITS | len(raw))
            self.text += raw
        return first, len(links)

    def _row(self, operation: int, first: int = 0, second: int = 0) -> int:
        self.rows.append((operation, first, second))
        return len(self.rows) - 1
