"""No bytes make a reader or the encoder fail, or change the records beside them.

For a long run with bounds checked: GOOWE_CHECKED=1 GOOWE_FUZZ_BATCHES=20000 pytest tests/records/test_fuzz.py
"""

import json
import os
import random

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from goowe.features.columns import Columns
from goowe.records.options import RecordOptions
from tests.records.support import Registry, features, labels, record_of

BATCHES = int(os.environ.get("GOOWE_FUZZ_BATCHES", 60))
OPTIONS = {"key_column": "k", "time_column": "t", "due_field": "due", "drop": ("d*",), "nominal": ("n",)}
WORDS = ["2024-01-31T09:30:00.5+01:00", "Wed, 31 Jan 2024", "1/2/2024 9:30 PM", "P1DT2H", "-1 days +1:05:30"]
WORDS += ["-1.5e+300", "+007", "9" * 25, "'1", "e\u0301\xa0", "True", "#N/A", "20240131", "😀"]
SPLICES = [
    *(bytes([byte]) for byte in b"\"\\{}[]:,-+.e0 9'\0\x01\x02\x7f\x80\xc2\xcc\xff"),
    b"\\ud83d",
    b"\xff" * 9,
]

REGISTRY = Registry()
SCHEMA = record_of(
    k={"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"},
    t={"type": "int", "logicalType": "date"},
    due=["null", "double", "string"],
    n={"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
    label={"type": "enum", "name": "E", "symbols": ["A", "B"]},
    a={"type": "array", "items": {"type": "map", "values": ["null", "bytes", "long", "boolean", "R"]}},
)
AVRO = (
    REGISTRY.add(SCHEMA)
    + bytes(range(16))
    + b"\x08\x04\x0620e\x04\x01\x02\x02\x02\x04\x02p\x02\x04\xc3\xa9\x02q\x04\x09\0\0"
)
SEEDS = [AVRO] * 6 + [
    json.dumps(
        dict.fromkeys(["k", "t", "due", "n", "label", "dx"], word) | {"a": [word, {"b": -1.5e3}]},
        ensure_ascii=False,
    ).encode()
    for word in WORDS
]


def mangled(rng, extra):
    value = bytearray(rng.choice(SEEDS))
    for _ in range(rng.choice([0, 1, 1, 2, 5])):
        at, other = rng.randrange(len(value) + 1), rng.choice(SEEDS)
        start = rng.randrange(len(other))
        new = rng.choice(
            [b"", rng.choice(SPLICES), rng.choice(SPLICES), rng.choice(extra), other[start : start + 9]]
        )
        value[at : at + rng.choice([0, 1, 1, 4])] = new
    return bytes(value)


def test_the_seeds_are_sound():
    assert not features(SEEDS, REGISTRY, **OPTIONS).faults


@settings(derandomize=True, deadline=None, max_examples=BATCHES, suppress_health_check=list(HealthCheck))
@given(
    st.integers(),
    st.lists(st.binary(max_size=12) | st.text(max_size=4).map(str.encode), min_size=1, max_size=4),
)
def test_mangled_records_are_read_or_refused_each_on_its_own(seed, extra):
    rng = random.Random(seed)
    values = [mangled(rng, extra) for _ in range(60)] + extra
    decoded, backwards = (features(order, REGISTRY, **OPTIONS) for order in (values, values[::-1]))
    assert decoded.faults == {len(values) - 1 - row: cause for row, cause in backwards.faults.items()}
    assert decoded.row_hashes().tolist() == backwards.row_hashes()[::-1].tolist()
    assert decoded.due.tolist() == backwards.due[::-1].tolist()
    features(values, REGISTRY, key_field="k", time_field="t")
    heard = labels(values, REGISTRY, key_field="k", label_time_field="t")
    assert heard.labels.null_count == len(heard.faults)

    columns, restored = Columns(RecordOptions(**OPTIONS)), Columns(RecordOptions(**OPTIONS))
    assert not np.isinf(columns.encode(decoded).x).any()
    json.dumps([columns.describe(), columns.misfits()], ensure_ascii=False).encode()
    restored.load_arrays(columns.to_arrays())
    np.testing.assert_array_equal(restored.encode(decoded).x, columns.encode(decoded).x)
