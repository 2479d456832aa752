"""What replay sends must read as the rows themselves do."""

import json
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from goowe.features.columns import Columns
from goowe.operations.replay_fields import fields_of
from goowe.records.decode import Decoder, features_from_arrow
from goowe.records.framing import single_object_prefix
from goowe.records.options import RecordOptions
from goowe.records.raw import RawRecords
from goowe.records.write import Writer, schema_of_features
from goowe_replay import Rows
from tests.records.support import Registry

COLUMNS = {
    "a.b": [1.5, None, 3.0, 4.0],
    "a b": [2**53 + 1, 2**53, 5, None],
    "a_b": ["x", "71.25", "n/a", "x"],
    "价": pa.array(["1", "NA", "'tis", "z"]).dictionary_encode(),
    "1st": pa.array(["10", "2", None, "2024-01-31"]).dictionary_encode(),
    "at": pa.array(
        [datetime(1969, 1, 1), datetime(9999, 12, 31), None, datetime(2024, 1, 31)], "timestamp[ms]"
    ),
    "for": pa.array([timedelta(days=9000), timedelta(seconds=-1.5), None, timedelta(0)], "duration[ms]"),
    "new": [True, False, None, True],
}


@pytest.mark.parametrize("format", ["avro", "json"])
def test_names_kinds_and_due_times_survive_the_wire(format):
    first = pa.record_batch(COLUMNS)
    second = first.set_column(0, "a.b", pa.array(["2.5", "unknown", None, "7"]))
    options, numbers, schema, registry = RecordOptions(), np.arange(4), None, Registry()
    offline, live, due = Columns(options), Columns(options), numbers + 1_700_000_000_000
    for features in (first, second):
        fields = fields_of(Rows(features, pa.nulls(4, pa.string()), due=due))
        schema = schema_of_features(fields.schema, schema)
        registry.add(json.loads(schema))
        values = Writer(schema, format, single_object_prefix(schema)).write(
            fields.append_column("_step", pa.array(numbers))
        )
        keys = [b"k"] * 4
        decoded = Decoder(options, registry).features(RawRecords(keys, values, [()] * 4, numbers, numbers))
        expected = offline.encode(features_from_arrow(features, pa.array(keys), numbers, numbers, options))
        np.testing.assert_array_equal(live.encode(decoded).x, expected.x)
        np.testing.assert_array_equal(decoded.due, due)
    assert list(live.names) == list(offline.names) and set(live.names) == set(COLUMNS)
    assert live.describe() == offline.describe()
    assert {column.name: column.kind for column in live.describe()}["1st"] == "category"
    assert json.loads(schema)["fields"][0]["type"] == ["null", "double", "string"]
