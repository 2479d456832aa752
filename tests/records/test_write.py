import json
from dataclasses import fields

import numpy as np
import pyarrow as pa
import pytest

from goowe.kafka.client import Prediction
from goowe.learners.base import WeightLog
from goowe.records.framing import BadRecord, single_object_prefix
from goowe.records.predictions import Choices, write_predictions
from goowe.records.read import read_value
from goowe.records.weights import write_weights
from goowe.records.write import Writer, load_schema, schema_of_features
from tests.records.support import Registry, avro_record

pytestmark = pytest.mark.parametrize("format", ["avro", "json"])


def writer_of(schema, format):
    return Writer(schema, format, single_object_prefix(schema))


def read_back(writer, values):
    """As an outside client reads them, which our own reader must agree with."""
    if writer.format == "json":
        records = [json.loads(value) for value in values]
    else:
        records = [avro_record(writer.schema_json, value.removeprefix(writer.prefix)) for value in values]
    registry = Registry()
    registry.add(json.loads(writer.schema_json))
    assert [read_value(value, None, registry) for value in values] == records
    return records


def test_a_prediction_has_only_the_classes_known_at_its_row(format):
    classes = ['100%d "é"', "b" * 200, *map(str, range(98))]
    widths, predicted = np.array([0, 1, 2, 2, 100], np.int32), np.array([-1, 0, 1, 0, 99], np.int32)
    shares = np.random.default_rng(0).random((5, 100)) ** 40
    numbers = np.array([0, 1, 2**40, -(2**63), 2**63 - 1])
    writer = writer_of(load_schema("prediction"), format)
    values = write_predictions(
        writer,
        classes,
        shares,
        widths,
        predicted,
        learned=numbers,
        time=numbers[::-1],
        partition=3,
        offset=numbers,
    )
    assert read_back(writer, values) == [
        {
            "label": classes[predicted[row]] if row else None,
            "probabilities": dict(zip(classes[: widths[row]], shares[row], strict=False)),
            "learned": numbers[row],
            "time": numbers[4 - row],
            "partition": 3,
            "offset": numbers[row],
            "alert": False,
            "reasons": [],
        }
        for row in range(5)
    ]


def test_a_field_added_to_the_schema_is_written_with_its_values_or_its_default(format):
    schema = json.loads(load_schema("prediction"))
    assert [field.name for field in fields(Prediction)] == ["key", *(f["name"] for f in schema["fields"])]
    note = {"type": "record", "name": "Note", "fields": [{"name": "text", "type": "string"}]}
    schema["fields"] += [
        {"name": "flag", "type": ["null", "boolean"], "default": None},
        {"name": "notes", "type": {"type": "array", "items": note}, "default": []},
        {"name": "unsaid", "type": "string", "default": "5%"},
    ]
    writer, ones, notes = writer_of(json.dumps(schema), format), np.ones(3, np.int32), [{"text": "%" * 900}]
    given = dict.fromkeys(["learned", "time", "partition", "offset"], 7)
    given |= {
        "flag": Choices([False, True, None], np.arange(3)),
        "notes": Choices([[], notes], np.arange(3) % 2),
    }
    records = read_back(writer, write_predictions(writer, ["a"], np.ones((3, 1)), ones, ones - 1, **given))
    assert [(record["flag"], record["notes"], record["unsaid"]) for record in records] == [
        (False, [], "5%"),
        (True, notes, "5%"),
        (None, [], "5%"),
    ]


def test_each_report_of_weights_is_one_record(format):
    log = WeightLog(
        *map(np.array, ([100, 200], [0, 1, 3], [7, 7, 8], [0, 0, 1], [1, 101, 0], [1.0, 0.25, 0.75]))
    )
    writer = writer_of(load_schema("weights"), format)
    first, second = read_back(writer, write_weights(writer, log, ["tree", "bayes"], 2))
    assert first == {
        "partition": 2,
        "learned": 100,
        "members": [{"id": 7, "kind": "tree", "age": 1, "weight": 1}],
    }
    assert [(member["kind"], member["weight"]) for member in second["members"]] == [
        ("tree", 0.25),
        ("bayes", 0.75),
    ]


def test_rows_and_labels_are_written_as_they_are(format):
    words = pa.array(["x" * 300, None, "é"]).dictionary_encode()
    batch = pa.record_batch({"_step": [0, 2**40, None], "a": [0.1, None, -1e300], "b": words})
    writer = writer_of(schema_of_features(batch.schema), format)
    assert read_back(writer, writer.write(batch)) == batch.to_pylist()
    assert writer.write(batch[:0]) == []
    batch = pa.record_batch({"label": ["up", "down"], "_step": [1, 3]})
    writer = writer_of(load_schema("label"), format)
    assert read_back(writer, writer.write(batch)) == batch.to_pylist()


def test_a_value_with_more_bytes_than_its_record_is_not_read(format):
    writer, registry = writer_of(load_schema("label"), format), Registry()
    registry.add(json.loads(writer.schema_json))
    with pytest.raises(BadRecord):
        read_value(writer.write_dicts([{"label": "a"}])[0] + b"x", None, registry)
