import datetime
import json
from dataclasses import asdict
from decimal import Decimal

import click
import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

from goowe.cli.record_options import record_options
from goowe.features.columns import Columns
from goowe.records.decode import NO_DUE, features_from_arrow, join_keys, labels_from_arrow
from goowe.records.framing import single_object_prefix
from goowe.records.options import RecordOptions
from goowe.records.write import Writer, schema_of_features
from goowe.values import class_name
from tests.records.support import Registry, features, labels, record_of, rows


def test_one_and_one_point_zero_and_the_text_one_are_one_class():
    registry = Registry()
    values = [{"label": 1}, {"label": 1.0}, {"label": "1"}, {"label": "1.0"}, b"1", b"1.0", b'"1"', b" 1\n"]
    values += registry.encode(record_of(label="double"), {"label": 1.0}) + registry.encode("long", 1)
    assert labels(values, registry).labels.to_pylist() == ["1"] * 10
    assert {class_name(value) for value in (1, 1.0, "1", np.int8(1), np.float32(1), Decimal("1.00"))} == {"1"}


def test_other_labels_keep_their_text():
    values = [
        b"fraud",
        "not né\n".encode(),
        b"007",
        b"true",
        {"label": True},
        {"label": -0.5},
        b"%d" % 10**20,
    ]
    assert labels(values).labels.to_pylist() == [
        "fraud",
        "not né",
        "007",
        "true",
        "true",
        "-0.5",
        str(10**20),
    ]


def test_a_record_with_no_usable_label_is_a_fault():
    values = [
        {"class": "a"},
        {"label": None},
        b"null",
        b"",
        {"label": {"a": 1}},
        b'{"label',
        b"\xff\xfe",
        None,
    ]
    decoded = labels([*values, b"x" * 2000, b"a\x02b", b"a"])
    assert decoded.labels.to_pylist() == [None] * 10 + ["a"]
    assert list(decoded.faults) == list(range(10))
    assert "--label-field" in decoded.faults[0] and "tombstone" in decoded.faults[7]


def test_the_label_and_its_key_come_from_nested_fields_or_else_the_kafka_key():
    values = [{"payment": {"id": 17}, "case": {"result": "fraud"}}, {"case": {"result": "ok"}}]
    decoded = labels(values, key_field="id", label_key_field="payment.id", label_field="case.result")
    assert decoded.keys.to_pylist() == [b"17", b"k1"]
    assert decoded.labels.to_pylist() == ["fraud", "ok"]


def test_label_as_takes_any_record_but_a_tombstone_or_one_whose_key_cannot_be_read():
    values = [{"id": "a", "label": "other"}, b"{broken", b"", None]
    assert labels(values, label_as="1.0").labels.to_pylist() == ["1", "1", "1", None]
    assert labels(values, label_as="x", key_field="id").labels.to_pylist() == ["x", None, "x", None]


def test_keys_are_bytes_and_a_number_in_a_field_matches_its_text():
    keys = [None, b"", b"\xff"]
    assert features([{}, {}, {}], keys=keys).keys.to_pylist() == keys
    ids = [17, "17", 17.0, -(2**63) + 1, 2**64 + 1, 0.5, None]
    expected = [b"17", b"17", b"17", b"-9223372036854775807", b"18446744073709551617", b"0.5", b""]
    assert features([{"id": id} for id in ids], key_field="id").keys.to_pylist() == expected
    assert [features([{"id": id}], key_field="id").keys[0].as_py() for id in ids] == expected


def test_times_are_read_in_any_usual_unit_or_as_iso_8601():
    at = 1_700_000_000_123
    times = [
        at,
        at / 1000,
        at * 1000,
        at * 10**6,
        str(at),
        "2023-11-14T22:13:20.123Z",
        "2023-11-14 23:13:20.123+01",
    ]
    assert features([{"t": time} for time in times], time_field="t").times.tolist() == [at] * 7


def test_a_record_with_no_readable_time_is_a_fault_at_its_kafka_time():
    decoded = features([{}, {"t": "soon"}, {"t": 1e300}, {"t": 5}], time_field="t")
    assert decoded.times.tolist() == [7, 8, 9, 5]
    assert list(decoded.faults) == [0, 1, 2] and all("'t'" in cause for cause in decoded.faults.values())


def test_a_label_takes_its_time_only_from_its_own_option():
    assert labels([{"label": 1, "t": 99}], time_field="t").times.tolist() == [7]
    assert labels([{"label": 1, "t": 99}], label_time_field="t").times.tolist() == [99]


def test_keys_times_steps_and_dropped_fields_are_not_features():
    record = {"who": {"id": 1, "age": 2}, "who.name": "x", "whole": 3, "t": 4, "_step": 5, "big": [0] * 5000}
    decoded = features([record], key_field="who.id", time_field="t", drop=("who", "big"))
    assert rows(decoded) == [{"whole": 3}]
    assert (decoded.keys.to_pylist(), decoded.times.tolist(), decoded.steps.tolist()) == ([b"1"], [4], [5])


def test_a_refused_record_keeps_its_step_so_that_later_steps_do_not_wait():
    decoded = features([b'{"a": 1, "a": 2, "_step": 3}', {"_step": "x"}, {}])
    assert list(decoded.faults) == [0] and decoded.steps.tolist() == [3, -1, -1]
    assert labels([{"_step": 4}]).steps.tolist() == [4]


def test_a_slice_is_as_if_its_records_had_come_alone():
    values = [{"a": 1, "label": "x"}, None, {"a": 3, "label": "y"}, b"{", None, {"a": 6, "label": "z"}]
    for start in range(7):
        for stop in range(start, 7):
            assert rows(features(values)[start:stop]) == rows(features(values[start:stop]))
            part, alone = labels(values)[start:stop], labels(values[start:stop])
            assert (part.labels, part.faults, len(part)) == (alone.labels, alone.faults, stop - start)


FLAT = {
    "double": pa.array([9.0, 0.1, None, float("nan"), float("inf")]),
    "single": pa.array([9, 0.1, None, 2, 3], pa.float32()),
    "long": pa.array([9, 2**62 + 1, None, -3, 4]),
    "unsigned": pa.array([9, 2**64 - 1, 1, 2, 3], pa.uint64()),
    "text": pa.array(["skipped", "é", None, "", "b"]),
    "view": pa.array(["skipped", "x", None, "y", "x"], pa.string_view()),
    "coded": pa.array(["skipped", "b", None, "a", "b"]).dictionary_encode(),
    "coded_null": pa.array([9, 1.5, None, 2, 1.5]).dictionary_encode("encode"),
    "nothing": pa.nulls(5),
    "time": pa.array([9, 1_500_000, None, -1, 0], pa.timestamp("us", "UTC")),
    "day": pa.array([datetime.date(2020, 1, day) for day in range(1, 6)]),
    "price": pa.array([Decimal("9.99"), Decimal("0.07"), None, Decimal("-1.10"), Decimal(0)]),
}
NESTED = {
    "flag": pa.array([True, False, None, True, True]),
    "point": pa.array(
        [None, {"x": 1.5, "tags": ["a", None, "b"]}, None, {"x": None, "tags": []}, {"x": 2.0}]
    ),
    "counts": pa.array([[], [("a", 1)], None, [("b", 2), ("a", 3)], []], pa.map_(pa.string(), pa.int64())),
}


@pytest.mark.parametrize("format", ["avro", "json"])
@pytest.mark.parametrize("columns", [FLAT, FLAT | {"flag": NESTED["flag"]}, FLAT | NESTED], ids=len)
def test_arrow_gives_what_the_trip_through_kafka_gives(format, columns):
    batch, numbers = pa.record_batch(columns)[1:], np.arange(4)
    schema, registry = schema_of_features(batch.schema), Registry()
    registry.add(json.loads(schema))
    values = Writer(schema, format, single_object_prefix(schema)).write(batch)
    options = RecordOptions(drop=("single",), nominal=("long", "coded_null"))
    live, offline = Columns(options), Columns(options)
    expected = live.encode(features(values, registry, **asdict(options)))
    encoded = offline.encode(features_from_arrow(batch, pa.array(list("abcd")), numbers, numbers, options))
    assert not expected.faults and not encoded.faults and len(live) >= 9
    np.testing.assert_array_equal(encoded.x, expected.x)
    assert offline.names == live.names
    assert offline.categories(offline.names.index("long"))[0] == str(2**62 + 1)


def test_labels_from_arrow_are_the_classes_that_kafka_would_give():
    numbers = np.arange(3)
    for column in (pa.array([1.0, None, 2.5]), pa.array(["1.0", None, "2.5"]).dictionary_encode()):
        decoded = labels_from_arrow(column, pa.array(list("abc")), numbers, numbers)
        assert (decoded.labels.to_pylist(), list(decoded.faults)) == (["1", None, "2.5"], [1])


def test_the_command_line_options_arrive_as_one_value_that_survives_json():
    seen = []

    @click.command()
    @record_options
    def command(record_options):
        seen.append(record_options)

    CliRunner().invoke(
        command, ["--key-field", "id", "--drop", "b, a", "--drop", "c"], catch_exceptions=False
    )
    assert seen == [RecordOptions(key_field="id", drop=("a", "b", "c"))]
    assert RecordOptions(**json.loads(json.dumps(asdict(seen[0])))) == seen[0]


SPEC = {"target": "fraud", "key_column": "id", "time_column": "at"}
DAY = 86_400_000


def test_the_columns_of_a_models_file_are_no_features_and_live_records_may_lack_them():
    records = [{"id": 17.0, "at": "1970-01-02", "fraud": 1, "a": 1}, {"id": "x", "a": 1}, {"a": 1}]
    decoded = features(records, keys=[None, b"own", b"k"], **SPEC)
    assert rows(decoded) == [{"a": 1}] * 3 and decoded.keys.to_pylist() == [b"17", b"own", b"k"]
    assert (decoded.times.tolist(), decoded.event_times.tolist()) == ([7, 8, 9], [DAY, 8, 9])
    heard = labels([{"id": "17", "fraud": 1}, {"label": 0}, b"1"], keys=[None, b"own", b"k"], **SPEC)
    assert (heard.keys, heard.labels.to_pylist()) == (decoded.keys, ["1", "0", "1"])


def test_rows_go_by_their_own_times_where_the_file_had_times_for_its_labels_too():
    spec = SPEC | {"label_time_column": "known", "due_field": "due"}
    decoded = features(
        [{"at": "1970-01-02", "due": "1970-01-03", "known": 1}, {"_due": 5}, {"due": "soon"}], **spec
    )
    assert rows(decoded) == [{}] * 3
    assert (decoded.times.tolist(), decoded.due.tolist()) == ([DAY, 8, 9], [2 * DAY, 5, NO_DUE])
    assert labels([{"label": 1, "known": "1970-01-02"}, {"label": 1}], **spec).times.tolist() == [DAY, 8]


def test_a_rows_hash_depends_on_its_names_and_values_alone():
    records = [{"a": 1, "b": "x"}, {"b": " x", "a": "1.0", "c": None, "Drop1": 2}, {"a": "x", "b": 1}]
    same, again, other = features(records, drop=("drop*",)).row_hashes()
    assert same == again != other


def test_an_apostrophe_stays_in_a_label_and_a_key():
    decoded = labels([{"label": "'90s", "id": "'17"}], key_field="id")
    assert (decoded.labels.to_pylist(), decoded.keys.to_pylist()) == ([class_name("'90s")], [b"'17"])


def test_a_files_keys_are_what_a_key_field_gives():
    for keys in ([12345678901.0, None], ["12345678901.0 ", ""], pa.array([12345678901, None], pa.uint64())):
        assert join_keys(pa.array(keys)).to_pylist() == [b"12345678901", b""]
