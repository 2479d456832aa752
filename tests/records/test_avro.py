import datetime
import json
import random
import struct
import uuid
from decimal import Decimal

import avro.schema
import pytest

from goowe.records.framing import SCHEMA_HEADER, confluent_prefix, fingerprint, single_object_prefix
from goowe.records.read import read_values
from tests.records.support import Registry, avro_body, avro_record, features, flatten, labels, record_of, rows

PRIMITIVES = {
    "null": lambda rng: None,
    "boolean": lambda rng: rng.random() < 0.5,
    "int": lambda rng: rng.randint(-(2**31), 2**31 - 1),
    "long": lambda rng: rng.choice([-(2**63), 2**63 - 1, 0, rng.getrandbits(rng.randint(1, 63))]),
    "float": lambda rng: struct.unpack("f", rng.randbytes(4))[0],
    "double": lambda rng: struct.unpack("d", rng.randbytes(8))[0],
    "string": lambda rng: "".join(rng.choices("ab é€😀\0", k=rng.randint(0, 70))),
    "bytes": lambda rng: rng.randbytes(rng.randint(0, 4)),
}


def random_type(rng, depth, kinds=(*PRIMITIVES, "enum", "fixed", "union", "array", "map", "record")):
    """A schema, and a function that makes its values."""
    kind, name = rng.choice(kinds if depth < 4 else list(PRIMITIVES)), f"T{rng.getrandbits(40)}"
    if kind in PRIMITIVES:
        return kind, lambda: PRIMITIVES[kind](rng)
    if kind == "enum":
        return {"type": kind, "name": name, "symbols": ["A", "BB", "C"]}, lambda: rng.choice(["A", "BB", "C"])
    if kind == "fixed":
        return {"type": kind, "name": name, "size": 3}, lambda: rng.randbytes(3)
    if kind == "record":
        fields = {f"f{i}": random_type(rng, depth + 1) for i in range(rng.randint(0, 5))}
        schema = record_of(name, **{field: schema for field, (schema, _) in fields.items()})
        return schema, lambda: {field: make() for field, (_, make) in fields.items()}
    if kind == "union":
        inner, make = random_type(rng, min(depth, 3), ["double", "string", "record", "array", "enum"])
        return rng.sample(["null", inner], 2), lambda: rng.choice([None, make()])
    inner, make = random_type(rng, depth + 1)
    if kind == "array":
        return {"type": kind, "items": inner}, lambda: [make() for _ in range(rng.randint(0, 3))]
    return {"type": kind, "values": inner}, lambda: {f"k{i}": make() for i in range(rng.randint(0, 3))}


@pytest.fixture(scope="module")
def samples():
    """Records of 150 random schemas in a random order, and each one's value as Apache's writer encodes it."""
    rng, registry, pairs = random.Random(0), Registry(), []
    for _ in range(150):
        schema, make = random_type(rng, 0, ["record"])
        records = [make() for _ in range(4)]
        pairs += zip(records, registry.encode(schema, *records), strict=True)
    rng.shuffle(pairs)
    return registry, *zip(*pairs, strict=True)


def test_records_of_many_schemas_in_one_batch_are_read_as_they_were_written(samples):
    registry, records, values = samples
    assert rows(features(values, registry)) == list(map(flatten, records))


def test_a_record_that_is_cut_short_or_has_more_bytes_is_a_fault(samples):
    registry, _, values = samples
    cut = [value[:size] for value in values[:150] for size in range(5, len(value))]
    assert set(rows(features(cut, registry))) == {"The Avro record is truncated."}
    longer = [value + b"\0" for value in values]
    assert set(rows(features(longer, registry))) == {"The Avro record has trailing bytes."}


def test_a_mangled_record_is_a_fault_or_is_read_as_apache_reads_it(samples):
    registry, _, values = samples
    rng, mangled = random.Random(1), []
    for value in [value for value in values if len(value) > 5] * 6:
        at = rng.randrange(5, len(value))
        mangled.append(value[:at] + rng.choice([rng.randbytes(1), b"\xff" * 9 + b"\x01"]) + value[at + 1 :])
    decoded = features(mangled, registry)
    assert len(mangled) / 10 < len(decoded.faults) < len(mangled)
    for value, row in zip(mangled, rows(decoded), strict=True):
        if isinstance(row, dict):
            assert row == flatten(avro_record(registry.by_id(int.from_bytes(value[1:5])).text, value[5:]))


def doubling(depth):
    """A small schema of 2 ** depth empty records."""
    return record_of(f"D{depth}", a=doubling(depth - 1), b=f"D{depth - 1}") if depth else record_of("D0")


HUGE = avro_body("long", 2**60)


@pytest.mark.parametrize(
    ("field", "body"),
    [
        ({"type": "array", "items": "null"}, HUGE + b"\0"),
        ({"type": "array", "items": doubling(60)}, HUGE + b"\0"),
        ({"type": "array", "items": "double"}, HUGE),
        ({"type": "map", "values": "null"}, avro_body("long", -(2**60)) + b"\0\0"),
        ("string", HUGE),
        ("string", b"\x01"),
        ("long", b"\xff" * 100),
        ("R", b""),
        (["null", "R"], b"\x02" * 400_000 + b"\0"),
        (["null", "long"], b"\x04"),
        ({"type": "enum", "name": "E", "symbols": ["A"]}, b"\x02"),
        ({"type": "fixed", "name": "F", "size": 2**30}, b"abc"),
        ("nonsense", b""),
    ],
    ids=lambda _: "",
)
def test_a_hostile_record_is_a_fault_for_both_readers(field, body):
    registry = Registry()
    value = registry.add(record_of(a=field)) + body
    assert list(features([value, {"a": 1}], registry).faults) == [0]
    assert isinstance(read_values([value], [()], registry)[0], ValueError)


def test_blocks_with_sizes_and_types_named_across_namespaces_are_read():
    point = record_of("Point", x="int") | {"namespace": "geo"}
    schema = record_of(a=point, b={"type": "array", "items": "geo.Point"}, next=["null", "R"])
    registry = Registry()
    body = b"\x02" + b"\x03\x04\x04\x06" + b"\x02\x08\x00" + b"\x02" + b"\x0a\x00\x00"
    decoded = features([registry.add(schema | {"namespace": "shop"}) + body], registry)
    assert rows(decoded) == [{"a.x": 1, "b.0.x": 2, "b.1.x": 3, "b.2.x": 4, "next.a.x": 5}]


def test_logical_types_become_numbers_and_milliseconds():
    def logical(kind, name, /, **more):
        return {"type": kind, "logicalType": name, **more}

    schema = record_of(
        price=logical("bytes", "decimal", precision=9, scale=2),
        debt=logical("fixed", "decimal", name="D", size=16, precision=30, scale=3),
        day=logical("int", "date"),
        at=logical("long", "timestamp-micros"),
        id=logical("fixed", "uuid", name="U", size=16),
    )
    id, registry = uuid.UUID(int=2**100 + 7), Registry()
    record = {
        "price": Decimal("12.34"),
        "debt": Decimal("-0.007"),
        "day": datetime.date(1970, 1, 3),
        "at": datetime.datetime(1970, 1, 1, 0, 0, 2, 3500, datetime.UTC),
    }
    value = registry.add(schema) + avro_body(schema | {"fields": schema["fields"][:-1]}, record) + id.bytes
    expected = {"price": 12.34, "debt": -0.007, "day": 2 * 86_400_000, "at": 2003, "id": str(id)}
    assert rows(features([value], registry)) == [expected]


def test_every_framing_is_read_on_one_topic_and_the_header_comes_first():
    schema, registry = record_of(a="long", b="string"), Registry()
    prefix, body = registry.add(schema), avro_body(schema, {"a": 0, "b": "zero first"})
    guid = b"\x01" + bytes(16)
    values = [prefix + body, guid + body, single_object_prefix(json.dumps(schema)) + body, body, body]
    headers = [(), [("trace", b"x")], (), [(SCHEMA_HEADER, guid)], [("trace", None), (SCHEMA_HEADER, prefix)]]
    json_body = b'{"a": 0, "b": "zero first"}'
    values += [json_body, registry.add({"oneOf": [{"$ref": "#/row"}]}, "JSON") + json_body]
    headers += [(), ()]
    assert body[0] == 0
    assert rows(features(values, registry, headers=headers)) == [json.loads(json_body)] * 7
    assert read_values(values, headers, registry) == [json.loads(json_body)] * 7


def test_an_unknown_or_unusable_schema_is_a_fault_of_its_records_alone():
    registry = Registry()
    values = [confluent_prefix(9), b"\xc3\x01" + bytes(8), b"\0\0", {"a": 1}]
    unknown_id, unknown_print, short, sound = rows(features(values, registry))
    assert "id 9 is unknown" in unknown_id and "fingerprint 0000000000000000 is unknown" in unknown_print
    assert "cut short" in short and sound == {"a": 1}
    assert "not valid Avro" in features([registry.add('syntax = "proto3";')], registry).faults[0]


@pytest.mark.parametrize("error", [ConnectionError, ValueError, KeyError])
def test_a_registry_outage_reaches_the_caller_and_is_no_fault(error):
    class Down(Registry):
        def by_id(self, id, kind):
            raise error("down")

    for read in (features, labels, lambda values, lookup: read_values(values, [()], lookup)):
        with pytest.raises(error, match="down"):
            read([confluent_prefix(1)], Down())


def test_the_fingerprint_is_apaches():
    schema = json.dumps(record_of(a=["null", "double"]) | {"namespace": "x", "doc": "ignored"})
    assert fingerprint(schema) == avro.schema.parse(schema).fingerprint()
