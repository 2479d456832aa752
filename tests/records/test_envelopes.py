"""Records and keys as Kafka Connect and Debezium write them."""

import json
import random
from base64 import b64encode
from pathlib import Path
from uuid import UUID

import numpy as np
import pytest

from goowe.checkpoints.layout import Layout
from goowe.errors import GooweError
from goowe.model.model import Model
from goowe.records.decode import Decoder, features_from_arrow
from goowe.records.framing import DELETED, KEY_SCHEMA_HEADER
from goowe.records.parse import TOMBSTONE
from goowe.storage.archive import from_json_array, json_array, read_arrays, write_arrays
from goowe.storage.envelope import seal, unseal
from goowe.storage.formats import MODEL
from goowe.task.inputs import MergedBatch, SideRecords
from goowe.values import plain
from goowe.values.envelopes import unwrapped
from goowe.worker.copartition import Placement
from goowe_replay.files.input import Input
from goowe_replay.files.json_lines import JsonLines
from goowe_replay.files.settings import FileSettings
from tests.records.support import Registry, avro_body, features, flatten, labels, raw, record_of, rows

SOURCE = {"connector": "postgresql", "table": "payments", "lsn": 33}


def struct(**fields):
    return {"type": "struct", "optional": False, "fields": [t | {"field": n} for n, t in fields.items()]}


def change(op, after, before=None):
    return {"before": before, "after": after, "source": SOURCE, "op": op, "ts_ms": 1, "transaction": None}


def base_64(number):
    return b64encode(number.to_bytes(3, signed=True)).decode()


ROW_SCHEMA = struct(
    id={"type": "int64"},
    amount={"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
    rate=struct(scale={"type": "int32"}, value={"type": "bytes"})
    | {"name": "io.debezium.data.VariableScaleDecimal"},
    day={"type": "int32", "name": "io.debezium.time.Date"},
    at={"type": "int64", "name": "io.debezium.time.MicroTimestamp"},
    note={"type": "string"},
)
CHANGE_SCHEMA = struct(before=ROW_SCHEMA, after=ROW_SCHEMA, op={"type": "string"})
WRITTEN = {
    **{"id": 7, "amount": base_64(-1250), "rate": {"scale": 1, "value": base_64(15)}},
    **{"day": 19_753, "at": 1_706_693_400_000_000, "note": 'a "}" \\'},
}
ROW = WRITTEN | {"amount": -12.5, "rate": 1.5, "day": 19_753 * 86_400_000, "at": 1_706_693_400_000}
EVENTS = [
    ({"schema": ROW_SCHEMA, "payload": WRITTEN}, ROW),
    ({"payload": change("r", WRITTEN), "schema": CHANGE_SCHEMA}, ROW),
    ({"schema": CHANGE_SCHEMA, "payload": change("d", None, WRITTEN)}, DELETED),
    ({"schema": None, "payload": {"id": 1}}, {"id": 1}),
    ({"schema": None, "payload": None}, DELETED),
    (change("c", {"id": 1}), {"id": 1}),
    (change("u", {"id": 2}, {"id": 1}), {"id": 2}),
    (change("d", None, {"id": 1}), DELETED),
    ({"op": "t", "source": SOURCE}, DELETED),
    ({"id": 1, "__deleted": "false"}, {"id": 1}),
    ({"id": 1, "__deleted": "true"}, DELETED),
]
LOOKALIKES = [
    {"schema": "v2", "payload": {"id": 1}},
    {"schema": {"type": "loan"}, "payload": 3},
    {"before": 10, "after": 12, "op": "u"},
    {"before": {"a": 1}, "after": {"a": 2}, "op": "transfer"},
    change("c", {"id": 1}) | {"user": "u"},
]


@pytest.mark.parametrize("indent", [None, 2])
def test_envelopes_are_unwrapped_and_records_that_resemble_them_are_not(indent):
    records, expected = zip(*EVENTS, *((each, flatten(each)) for each in LOOKALIKES), strict=True)
    assert rows(features([json.dumps(each, indent=indent).encode() for each in records])) == list(expected)
    in_files = [flatten(plain(row)) if (row := unwrapped(each)) else DELETED for each in records]
    assert in_files == list(expected)


def test_a_mangled_envelope_harms_no_other_record():
    rng, sound = random.Random(3), json.dumps(EVENTS[1][0]).encode()
    values = []
    for _ in range(2000):
        at = rng.randrange(len(sound))
        values += [
            sound[:at] + rng.choice([b"", bytes([rng.choice(b'"{}[],:\\0')]) + sound[at + 1 :]]),
            sound,
        ]
    assert rows(features(values))[1::2] == [ROW] * 2000
    broken = {"schema": ROW_SCHEMA, "payload": WRITTEN | {"amount": "12.50"}}
    assert "'amount' is not valid Base64" in rows(features([broken]))[0]


def test_labels_keys_and_times_are_found_inside_envelopes():
    wrapped = {"schema": CHANGE_SCHEMA, "payload": change("c", WRITTEN | {"label": "fraud"})}
    read = labels([wrapped], key_field="id", label_time_field="day")
    assert (read.labels[0].as_py(), read.keys[0].as_py(), read.times[0]) == ("fraud", b"7", ROW["day"])
    bare = {"schema": {"type": "string", "optional": False}, "payload": "fine"}
    assert labels([bare]).labels.to_pylist() == ["fine"]


def test_a_delete_and_its_tombstone_are_no_label_even_where_any_record_is_one():
    values = [change("c", {"id": 1}), change("d", None, {"id": 1}), None, None]
    read = labels(values, keys=[b'{"id":1}'] * 3 + [b"1"], label_as="fraud")
    assert read.labels.to_pylist() == ["fraud", None, None, None]
    assert (read.deletes, read.faults[3]) == ([1, 2], TOMBSTONE)


def test_a_change_event_in_avro_is_its_row():
    scaled = record_of("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
    row = record_of(
        "Value", id="long", day={"type": "int", "connect.name": "io.debezium.time.Date"}, rate=scaled
    )
    source = record_of("Source", connector="string", table="string", lsn="long")
    schema = record_of(before=["null", row], after=["null", "Value"], source=source, op="string")
    old, new = ({"id": n, "day": 2, "rate": {"scale": 1, "value": b"\x0f"}} for n in (1, 2))
    events = [{name: each[name] for name in ("before", "after", "source", "op")} for each in (
        change("u", new, old), change("d", None, new)
    )]  # fmt: skip
    for root in (schema, ["null", schema]):
        registry = Registry()
        values = registry.encode(root, *events)
        assert rows(features(values, registry)) == [{"id": 2, "day": 2 * 86_400_000, "rate": 1.5}, DELETED]
        assert labels(values, registry, label_field="id").labels.to_pylist() == ["2", None]


def test_a_key_is_its_value_however_it_is_encoded():
    registry = Registry()
    registry.add("null")
    keys = [
        *(b"17", b'"17"', b'{"id": 17}', b'{"payment": {"id": "17"}}'),
        json.dumps({"schema": struct(id={"type": "int64"}), "payload": {"id": 17}}).encode(),
        *registry.encode("long", 17),
        *registry.encode("string", "17"),
        *registry.encode(record_of(payment_id="int"), {"payment_id": 17}),
        registry.add({"type": "integer"}, "JSON") + b"17",
    ]
    assert features([{"x": 1}] * len(keys), registry, keys).keys.to_pylist() == [b"17"] * len(keys)
    assert labels([b"a"] * len(keys), registry, keys).keys.to_pylist() == [b"17"] * len(keys)
    assert labels([b"a"] * len(keys), registry, keys, key_format="bytes").keys.to_pylist() == keys
    in_header = [[(KEY_SCHEMA_HEADER, registry.add("long"))]]
    assert features([{"x": 1}], registry, [avro_body("long", 17)], in_header).keys.to_pylist() == [b"17"]


def test_keys_of_several_fields_are_equal_only_if_all_of_them_are():
    registry = Registry()
    registry.add("null")
    same = [
        b'{"a": 1, "b": "x"}',
        b'{"b":"x","a":"1"}',
        *registry.encode(record_of(b="string", a="int"), {"a": 1, "b": "x"}),
    ]
    others = [b'{"a": "x", "b": 1}', b'{"a": 1, "c": "x"}', b'{"a": 1}']
    keys = labels([b"a"] * 6, registry, same + others).keys.to_pylist()
    assert len(set(keys[:3])) == 1 and len(set(keys)) == 4


def test_other_keys_stay_as_they_are_and_binary_ids_cost_no_look_up():
    class NoQuestions:
        def by_id(self, id, kind):
            pytest.fail("asked")

    keys = [None, b"", b"{}", b"{not json}", b'""', b"\xff\xfe", (42).to_bytes(8), UUID(int=1 << 112).bytes]
    assert features([{"x": 1}] * len(keys), NoQuestions(), keys).keys.to_pylist() == keys
    unknown = [(1_706_693_400_000).to_bytes(8)]
    assert features([{"x": 1}], keys=unknown).keys.to_pylist() == unknown


def test_models_that_share_partitions_refuse_keys_that_are_encoded_unlike():
    def check(row_key, label_key):
        decoded = features([{"x": 1}], keys=[row_key]), labels([b"a"], keys=[label_key])
        raws = raw([{"x": 1}], [row_key]), raw([b"a"], [label_key])
        sides = [SideRecords(each, own.offsets, own) for each, own in zip(decoded, raws, strict=True)]
        step = MergedBatch(*sides, np.array([False, True]))
        Placement(Layout(("f", "l"), ("f", "l"), 2)).check_step(step, {"f": 2, "l": 2}, is_new=True)

    check(b'{"id": 1}', b'{"id": 2}')
    for label_key in (b"2", b'"2"', b'{"row": 2}'):
        with pytest.raises(GooweError, match=r"encode their keys differently.*--repartition"):
            check(b'{"id": 1}', label_key)


def test_a_dump_of_a_topic_is_read_as_the_topic_is(tmp_path):
    events = [change(op, WRITTEN | {"label": op}) for op in "cdu"]
    lines = [json.dumps({"schema": CHANGE_SCHEMA, "payload": event}) for event in events]
    (path := tmp_path / "dump.jsonl").write_text("\n".join(lines))
    with path.open("rb") as file:
        (batch,) = JsonLines(Input(file, None, None), FileSettings()).batches()
    assert batch["label"].to_pylist() == ["c", "u"]
    assert (
        rows(features_from_arrow(batch.drop_columns("label"), [None] * 2, np.arange(2), np.arange(2)))
        == [ROW] * 2
    )


def test_envelopes_are_kept_where_options_name_fields_by_them():
    event, registry = change("c", {"id": 1, "ssn": "x"}), Registry()
    schema = record_of(before="null", after=["null", record_of("V", id="int", ssn="string")], op="string")
    schema["fields"][0]["type"] = ["null", "int"]
    for value in (event, *registry.encode(schema, {name: event[name] for name in ("before", "after", "op")})):
        kept = features([value], registry, key_field="after.id", drop=("after.ssn", "source", "ts_ms"))
        assert (rows(kept), kept.keys.to_pylist()) == ([{"op": "c"}], [b"1"])
        assert rows(features([value], registry, drop=("after.ssn",), envelopes="unwrap")) == [event["after"]]
        assert rows(features([value], registry, envelopes="keep"))[0]["after.id"] == 1
    wrapped = {"schema": None, "payload": {"label": "fraud"}}
    assert labels([wrapped], label_field="payload.label").labels.to_pylist() == ["fraud"]


def test_a_model_of_version_1_with_an_envelopes_columns_goes_on_reading_them():
    old = read_arrays(
        unseal((Path(__file__).parents[1] / "fixtures/version-1/goowe.model").read_bytes(), 1)[0]
    )
    assert Model.from_arrays(MODEL.read(seal(write_arrays(old), 1))).options.envelopes is None
    texts = from_json_array(old["columns/texts"])
    texts["names"], texts["aliases"] = [f"payload.{name}" for name in texts["names"]], {}
    model = Model.from_arrays(MODEL.read(seal(write_arrays(old | {"columns/texts": json_array(texts)}), 1)))
    record = {"schema": None, "payload": {texts["names"][0].removeprefix("payload."): 1}}
    assert rows(Decoder(model.options, None).features(raw([record]))) == [{texts["names"][0]: 1}]
