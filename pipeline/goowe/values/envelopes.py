"""What the envelopes of Kafka Connect and Debezium look like, and what their logical types mean."""

from base64 import b64decode
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

from goowe.values.kinds import DURATION, TIME

# An envelope has no field but these, so that a record which merely has one of them is not taken for one.
WRAPPER_FIELDS = ("schema", "payload")
CHANGE_FIELDS = ("before", "after", "op", "source", "transaction", "ts_ms", "ts_us", "ts_ns")
SCHEMA_FIELDS = (
    *("type", "optional", "fields", "name", "version", "doc", "parameters", "default"),
    *("items", "keys", "values"),
)
SCHEMA_TYPES = (
    *("struct", "map", "array", "string", "bytes", "boolean", "float", "double"),
    *("int8", "int16", "int32", "int64"),
)
DELETED_FIELD = "__deleted"  # How Debezium marks a delete in a row that it has taken out of its envelope.
OPERATIONS = "crudt"  # Create, read in a snapshot, update, delete and truncate.

DECIMAL = "org.apache.kafka.connect.data.Decimal"
SCALED_DECIMAL = "io.debezium.data.VariableScaleDecimal"  # A struct of `scale` and `value`.
MAX_SCALE = 300

# The kind of value, and the multiplier and divisor that bring it to milliseconds.
TIME_TYPES = {
    "org.apache.kafka.connect.data.Date": (TIME, 86_400_000, 1),
    "org.apache.kafka.connect.data.Time": (DURATION, 1, 1),
    "org.apache.kafka.connect.data.Timestamp": (TIME, 1, 1),
    "io.debezium.time.Date": (TIME, 86_400_000, 1),
    **{
        f"io.debezium.time.{unit}{name}": (kind, 1, 1000**power)
        for power, unit in enumerate(("", "Micro", "Nano"))
        for name, kind in (("Timestamp", TIME), ("Time", DURATION), ("Duration", DURATION))
    },
}


def is_change(fields: Collection[str]) -> bool:
    """Whether a schema with these fields is that of a Debezium change event."""
    return {"before", "after", "op"} <= set(fields) <= set(CHANGE_FIELDS)


def inner_schema(schema: Any, key: str | int) -> dict[str, Any]:
    """The Connect schema of a field or an item; empty if there is none."""
    inner = schema.get("items") or schema.get("values")
    if isinstance(fields := schema.get("fields"), list):
        inner = next((each for each in fields if isinstance(each, dict) and each.get("field") == key), None)
    return inner if isinstance(inner, dict) else {}


def scale_of(schema: dict[str, Any]) -> int | None:
    """The scale of a Connect decimal, or None if the schema is not a sound one."""
    try:
        scale = int(schema["parameters"]["scale"])
    except LookupError, TypeError, ValueError:
        return None
    return scale if schema.get("name") == DECIMAL and abs(scale) <= MAX_SCALE else None


def unwrapped(record: dict[str, Any]) -> Any:
    """What a JSON record holds inside its envelopes: itself if it has none, and None if it is a delete.

    This is the plain form of `goowe.records.envelopes` and `goowe.records.logical`, for files.
    """
    inner: Any = record
    schema = record.get("schema")
    if record.keys() == set(WRAPPER_FIELDS) and (schema is None or _is_schema(schema)):
        inner = record["payload"]
    schema = schema or {} if inner is not record else {}
    if isinstance(inner, dict) and _is_change_event(inner):
        inner, schema = inner.get("after") if inner["op"] != "d" else None, inner_schema(schema, "after")
    if isinstance(inner, dict) and DELETED_FIELD in inner:
        inner = dict(inner)
        if inner.pop(DELETED_FIELD) in (True, "true"):
            return None
    return _typed(inner, schema)


def _is_schema(schema: Any) -> bool:
    return (
        isinstance(schema, dict)
        and schema.keys() <= set(SCHEMA_FIELDS)
        and schema.get("type") in SCHEMA_TYPES
        and ("optional" in schema or "fields" in schema)
    )


def _is_change_event(record: dict[str, Any]) -> bool:
    return (
        record.get("op") in tuple(OPERATIONS)
        and record.keys() <= set(CHANGE_FIELDS)
        and not record.keys().isdisjoint(("before", "after") if record["op"] != "t" else ("source",))
        and all(isinstance(record.get(side), dict | None) for side in ("before", "after"))
    )


def _typed(value: Any, schema: dict[str, Any]) -> Any:
    name, scale = str(schema.get("name")), scale_of(schema)
    if not schema:
        return value
    if name == SCALED_DECIMAL and isinstance(value, dict) and type(value.get("scale")) is int:
        value, scale = value.get("value"), value["scale"]
    if isinstance(value, dict):
        return {key: _typed(item, inner_schema(schema, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item, inner_schema(schema, 0)) for item in value]
    if type(value) is int and name in TIME_TYPES:
        kind, multiplier, divisor = TIME_TYPES[name]
        span = timedelta(milliseconds=value * multiplier // divisor)
        return datetime.fromtimestamp(0, UTC) + span if kind == TIME else span
    if isinstance(value, str) and scale is not None and abs(scale) <= MAX_SCALE:
        whole = int.from_bytes(b64decode(value, validate=True), signed=True)
        return whole / 10.0**scale if scale else whole
    return value
