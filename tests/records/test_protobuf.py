"""Protobuf as Confluent's serialiser and Google's library write it."""

import json
import random
import subprocess
import sys
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from goowe.errors import GooweError
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import Cluster
from goowe.records.framing import DELETED, confluent_prefix
from goowe.records.protobuf.descriptors import pack_message
from goowe.records.read import read_value
from goowe.records.registered import RegisteredSchema
from tests.records.messages import compile_messages
from tests.records.support import Registry, features, flatten, labels, rows

CARD = """syntax = "proto3"; package bank;
message Card { string country = 1; bool present = 2; }"""
PAYMENT = """syntax = "proto3"; package shop;
import "card.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
message Payment {
  enum Channel { TILL = 0; WEB = 1; }
  message Verdict { string payment = 1; int32 label = 2; }
  int64 id = 1; double amount = 2; optional int32 age = 3; bank.Card card = 4; Channel channel = 5;
  repeated sint32 scores = 6; map<string, float> tags = 7; google.protobuf.Timestamp at = 8;
  google.protobuf.Int64Value limit = 9; oneof by { string phone = 10; fixed64 till = 11; }
  repeated bank.Card others = 300;
}
message Change { Payment before = 1; Payment after = 2; string op = 3; }
message Chain { Chain next = 1; int32 n = 2; }"""
ZEROS = {"id": 0, "amount": 0.0, "channel": "TILL"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("protos")


@pytest.fixture(scope="module")
def types(folder):
    return compile_messages(folder, {"card.proto": CARD, "payment.proto": PAYMENT})


@pytest.fixture(scope="module")
def source():
    """A registry that serves the schemas as text, with the id 0."""
    registry = Registry()
    registry.schemas.append(RegisteredSchema(PAYMENT, "PROTOBUF", (("card.proto", CARD),)))
    return registry


def framed(message, indexes=b"\0"):
    return confluent_prefix(0) + indexes + message.SerializeToString()


def random_payment(rng):
    def card():
        return {"country": rng.choice(["DE", "ÅL"]), "present": rng.random() < 0.5}

    fields = {
        "id": rng.choice([0, -1, 2**63 - 1, rng.getrandbits(40)]),
        "amount": rng.choice([0.0, rng.uniform(-9, 9)]),
        "age": rng.choice([0, -7, 99]),
        "card": card(),
        "channel": rng.choice(["TILL", "WEB"]),
        "scores": [rng.randint(-200, 200) for _ in range(rng.randrange(4))],
        "tags": {rng.choice("abc"): rng.choice([0.0, 0.25]) for _ in range(rng.randrange(3))},
        rng.choice(["phone", "till"]): None,
        "others": [card() for _ in range(rng.randrange(3))],
    }
    fields |= {"phone": "ring"} if "phone" in fields else {"till": rng.choice([0, 2**64 - 1])}
    return {name: value for name, value in fields.items() if rng.random() < 0.7}


def test_a_message_reads_as_its_json_would_with_zeros_where_proto3_leaves_them_out(types, source):
    rng = random.Random(1)
    payments = [random_payment(rng) for _ in range(300)]
    read = features([framed(types["shop.Payment"](**each)) for each in payments], source)
    assert rows(read) == [flatten(ZEROS | each) for each in payments]
    assert read.row_hashes().tolist() == features([ZEROS | each for each in payments]).row_hashes().tolist()


def test_confluents_serialiser_with_references_nested_messages_keys_and_headers(types, registry):
    client, schemas = SchemaRegistryClient({"url": registry}), Schemas(Cluster(name="pb", registry=registry))

    def write(message, topic, field=MessageField.VALUE):
        serialise = ProtobufSerializer(type(message), client, {"subject.name.strategy.type": "TOPIC"})
        return serialise(message, SerializationContext(topic, field))

    at = datetime(2024, 1, 31, 9, 30, tzinfo=UTC)
    payment = types["shop.Payment"](id=2**53 + 1, card={"country": "TR"}, at=at, limit={"value": 0})
    value = write(payment, "pb.features")
    key = write(types["shop.Chain"](n=17), "pb.features", MessageField.KEY)
    read = features([value], schemas, [key])
    own = {"id": 2**53 + 1, "card.country": "TR", "card.present": "false", "at": 1706693400000, "limit": 0}
    assert (rows(read), read.keys.to_pylist()) == ([ZEROS | own], [b"17"])
    assert read_value(value, None, schemas)["card"] == {"country": "TR", "present": False}

    verdicts = [write(types["shop.Payment.Verdict"](payment="p", label=n), "pb.labels") for n in (0, 1)]
    read = labels(verdicts, schemas, key_field="payment")
    assert (read.labels.to_pylist(), read.keys.to_pylist()) == (["0", "1"], [b"p", b"p"])

    # The local registry gives out no GUIDs, which is what headers hold.
    headers = [("__value_schema_id", SchemaId("PROTOBUF", None, str(uuid4()), [0]).guid_to_bytes())]
    bare, by_guid = payment.SerializeToString(), Registry()
    by_guid.by_guid = lambda _: schemas.by_id(int.from_bytes(value[1:5]))
    assert rows(features([bare], by_guid, headers=[headers])) == [ZEROS | own]


def test_formats_mix_and_a_mangled_record_is_read_as_google_reads_it_or_refused_alone(types, source):
    rng, payment = random.Random(2), types["shop.Payment"]
    bodies = [bytearray(payment(**random_payment(rng)).SerializeToString() + b"\x08\x01") for _ in range(500)]
    for body in bodies:
        body[rng.randrange(len(body))] = rng.randrange(256)
    values = [each for body in bodies for each in (confluent_prefix(0) + b"\0" + body, b'{"x": 1}')]
    read, refused = rows(features(values, source)), 0
    assert read[1::2] == [{"x": 1}] * len(bodies)
    for body, row in zip(bodies, read[::2], strict=True):
        try:
            message = payment.FromString(bytes(body))
        except Exception:
            refused += 1
            assert "not a valid Protobuf message 'shop.Payment'" in row
        else:
            assert (row["id"], row.get("age", 0)) == (message.id, message.age)
    assert 50 < refused < 450


def test_bad_indexes_deep_nesting_and_floods_of_zeros_are_refused(types, source):
    chain = link = types["shop.Chain"]()
    for _ in range(20):
        link = link.next
    link.n = 1
    empty = types["shop.Payment"]()
    values = [
        framed(empty, b""),
        framed(empty, b"\x04\x00"),
        framed(empty, b"\x02\x10"),
        framed(chain, b"\x02\x04"),
    ]
    causes = ["cut short", "cut short", "no message at", "nested more than"]
    *faults, sound = rows(features([*values, framed(empty)], source))
    assert all(cause in fault for cause, fault in zip(causes, faults, strict=True)) and sound == ZEROS

    fields = "".join(f"int32 f{n} = {n};" for n in range(1, 1001))
    wide = Registry()
    prefix = wide.add(
        f'syntax = "proto3"; message A {{ repeated B b = 1; }} message B {{ {fields} }}', "PROTOBUF"
    )
    *fitting, flood = rows(features([*[prefix + b"\x02\x02"] * 100, prefix + b"\0" + b"\n\0" * 50], wide))
    assert [len(row) for row in fitting] == [1000] * 100 and "left at zero" in flood


def test_a_change_event_in_protobuf_is_its_row(types, source):
    change = types["shop.Change"]
    events = [change(op="u", before={"id": 1}, after={"id": 2}), change(op="d", before={"id": 2})]
    assert rows(features([framed(each, b"\x02\x02") for each in events], source)) == [
        ZEROS | {"id": 2},
        DELETED,
    ]


def test_a_descriptor_file_or_a_source_reads_records_without_a_prefix(types, folder):
    by_source = pack_message(folder / "payment.proto", "Payment")
    values = [types["shop.Payment"](amount=2).SerializeToString(), b"", b'{"amount": 3}']
    for packed in (by_source, pack_message(folder / "all.desc", "shop.Payment")):
        assert rows(features(values, features_proto=packed)) == [ZEROS | {"amount": 2}, ZEROS, {"amount": 3}]
    verdict = pack_message(folder / "all.desc", "Verdict")
    assert labels([b"", b"\x10\x01"], labels_proto=verdict).labels.to_pylist() == ["0", "1"]

    with pytest.raises(GooweError, match=r"Name one of the messages.*shop\.Payment"):
        pack_message(folder / "all.desc", "")
    (folder / "other.json").write_text(json.dumps({"a": 1}))
    words = [sys.executable, "-m", "goowe", "worker", "--features-proto", f"{folder / 'other.json'}:A"]
    assert "--descriptor_set_out" in subprocess.run(words, capture_output=True, text=True).stderr
