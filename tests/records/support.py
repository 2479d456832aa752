"""Plain ways to make records, and a slow, obvious reading of them to compare ours with."""

import io
import json
import math

import avro.io
import avro.schema
import numpy as np

from goowe.features.columns import Columns
from goowe.records.decode import Decoder
from goowe.records.framing import confluent_prefix, fingerprint
from goowe.records.options import RecordOptions
from goowe.records.raw import RawRecords
from goowe.records.registered import RegisteredSchema
from goowe.values.reading import normal


class Registry:
    def __init__(self):
        self.schemas = []

    def add(self, schema, type="AVRO"):
        """The new schema's prefix."""
        text = schema if isinstance(schema, str) and " " in schema else json.dumps(schema)
        self.schemas.append(RegisteredSchema(text, type))
        return confluent_prefix(len(self.schemas) - 1)

    def encode(self, schema, *records):
        prefix = self.add(schema)
        return [prefix + avro_body(schema, record) for record in records]

    def by_id(self, id, kind=None):
        return self.schemas[id] if id < len(self.schemas) else None

    def by_guid(self, guid):
        return self.by_id(int.from_bytes(guid))

    def by_fingerprint(self, fp):
        return next((schema for schema in self.schemas if fingerprint(schema.text) == fp), None)


def record_of(name="R", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def avro_body(schema, record):
    out = io.BytesIO()
    avro.io.DatumWriter(avro.schema.parse(json.dumps(schema))).write(record, avro.io.BinaryEncoder(out))
    return out.getvalue()


def avro_record(schema_json, body):
    stream = io.BytesIO(body)
    record = avro.io.DatumReader(avro.schema.parse(schema_json)).read(avro.io.BinaryDecoder(stream))
    assert stream.read() == b""
    return record


def raw(values, keys=None, headers=None):
    """Dicts are sent as JSON."""
    values = [json.dumps(value).encode() if isinstance(value, dict) else value for value in values]
    rows = np.arange(len(values))
    return RawRecords(
        keys or [b"k%d" % row for row in rows], values, headers or [()] * len(rows), rows, rows + 7
    )


def features(values, registry=None, keys=None, headers=None, **options):
    return Decoder(RecordOptions(**options), registry or Registry()).features(raw(values, keys, headers))


def labels(values, registry=None, keys=None, **options):
    return Decoder(RecordOptions(**options), registry or Registry()).labels(raw(values, keys))


def encode(values, **options):
    columns = Columns(RecordOptions(**options))
    return columns, columns.encode(features(values, **options))


def rows(decoded):
    """Each row's values that are not missing, or its fault."""
    return [decoded.faults.get(row) or flatten(decoded.cells.row(row)) for row in range(len(decoded))]


def flatten(value, name=None):
    if isinstance(value, dict | list):
        flat = {}
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            flat |= flatten(item, str(key) if name is None else f"{name}.{key}")
        return flat
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return {}
    if type(value) is int and abs(value) >= 2**63:
        return {name: str(value)}
    if isinstance(value, bytes | str):
        text = value if isinstance(value, str) else value.decode(errors="surrogateescape")
        return {name: normal(text).strip(" \t\n\v\f\r")}
    return {name: json.dumps(value) if isinstance(value, bool) else value}


def state(columns):
    return {name: array.tolist() for name, array in columns.to_arrays().items()}
