import json
import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goowe.limits import MAX_FEATURES, MAX_FIELDS, MAX_NAME_BYTES, MAX_NESTING, MAX_RECORD_BYTES
from tests.records.support import features, flatten, rows

KEYS = st.text(st.characters(codec="utf-8", exclude_characters="."), max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63) + 1, 2**63 - 1) | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.dictionaries(KEYS, VALUES, max_size=4))
def test_json_is_read_as_python_reads_it(record):
    styles = [{}, {"ensure_ascii": False}, {"indent": "\t"}, {"separators": (",", ":")}]
    assert rows(features([json.dumps(record, **style).encode() for style in styles])) == [flatten(record)] * 4


def test_every_double_survives_json_bit_for_bit():
    rng = random.Random(0)
    numbers = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(5000)] + [
        5e-324,
        1.7976931348623157e308,
    ]
    assert rows(features([{"a": number} for number in numbers])) == [flatten({"a": n}) for n in numbers]


def test_numbers_out_of_range_are_missing_or_rounded():
    values = [b'{"a":1e999}', b'{"a":-1E-999}', b'{"a":%d}' % 10**30, b'{"a":%b}' % (b"9" * 100_000)]
    assert rows(features(values)) == [
        {},
        {"a": 0.0},
        {"a": str(10**30)},
        {"a": values[3][5:-1].decode().strip()},
    ]


def test_a_mangled_record_is_refused_exactly_when_python_refuses_it():
    rng = random.Random(1)
    sound = '{"aaa":[1, -2.5e+3,true,null],"bbb":{"c":"é\\n\\ud83d\\ude00€"}, "ddd":NaN,"fff":0.10}'.encode()
    values = []
    for _ in range(10_000):
        value = bytearray(sound)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(1, len(value))
            value[at : at + rng.randint(0, 2)] = rng.choices(
                b'{}[]",:\\u019e.-+ \n\xff\x80\xed', k=rng.randint(0, 1)
            )
        values.append(bytes(value))
    refused = 0
    for value, row in zip(values, rows(features(values)), strict=True):
        try:
            record = json.loads(value.decode())
            json.dumps(record, ensure_ascii=False).encode()  # Python alone lets half a surrogate pair in.
        except ValueError:
            refused += 1
            assert isinstance(row, str), value
        else:
            assert row == flatten(record), value
    assert 1000 < refused < 9000


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b'{"a": 1', "not valid JSON"),
        (b'{"a": 1}{"a": 2}', "not valid JSON"),
        (b"", "not valid JSON"),
        (b"[1, 2]", "not a JSON object"),
        (b"17", "not a JSON object"),
        (None, "tombstone"),
        (b'{"a": "\xe9"}', "UTF-8"),
        (b'{"a": 1, "a": 2}', "'a' appears twice"),
        ({"a.b": 1, "a": {"b": 2}}, "'a.b' appears twice"),
        (b'{"a":' + b"[" * 200_000, f"more than {MAX_NESTING} deep"),
        ({"a": "x" * MAX_RECORD_BYTES}, f"larger than {MAX_RECORD_BYTES}"),
        ({"a": [None] * MAX_FIELDS}, f"more than {MAX_FIELDS} fields"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_a_fault_that_names_its_cause_and_spares_its_neighbours(value, cause):
    before, fault, after = rows(features([{"a": 1}, value, {"a": 2}]))
    assert (before, after) == ({"a": 1}, {"a": 2})
    assert cause in fault


def test_records_at_the_limits_are_read():
    deep = 1
    for _ in range(MAX_NESTING):
        deep = {"a": deep}
    records = [deep, {"a" * MAX_NAME_BYTES: 1}, *({f"r{row}": [1] * MAX_FEATURES} for row in range(4))]
    assert rows(features(records)) == list(map(flatten, records))


def test_two_halves_of_a_record_do_not_join():
    assert list(features([b'{"a": ', b"1}"]).faults) == [0, 1]


def test_a_byte_order_mark_is_passed_over():
    assert rows(features([b'\xef\xbb\xbf{"a": 1}\r\n'])) == [{"a": 1}]
