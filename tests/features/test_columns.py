import json
import random
from itertools import pairwise

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from goowe.errors import GooweError
from goowe.features.columns import Columns
from goowe.limits import MAX_CATEGORIES, MAX_FEATURES, SHARED_CATEGORIES
from goowe.records.framing import BadRecord
from goowe.records.options import RecordOptions
from tests.records.support import encode, features, state


def test_columns_and_categories_come_into_being_at_their_row_in_order_of_name():
    columns, encoded = encode([{"z": 1, "late": None}, {"z": 2, "m": "x", "b": True}, {"m": "y", "late": 5}])
    assert columns.names == ["z", "b", "m", "late"]
    assert columns.nominal.tolist() == [False, True, True, False]
    assert (columns.categories(1), columns.categories(2)) == (["true"], ["x", "y"])
    assert encoded.widths.tolist() == [1, 3, 4]
    assert_array_equal(encoded.x, [[1, nan, nan, nan], [2, 0, 0, nan], [nan, nan, 1, 5]])
    assert encoded.x.flags.c_contiguous


@pytest.mark.parametrize(
    "missing", [None, {}, [], nan, float("inf"), 10**400, "", "n/a", " NULL ", "?"], ids=type
)
def test_a_missing_value_fixes_no_kind_and_is_nan_in_a_numeric_field(missing):
    columns, encoded = encode([{"a": missing}, {}, {"a": 1e308}, {"a": missing}])
    assert columns.nominal.tolist() == [False] and not encoded.faults
    assert encoded.widths.tolist() == [0, 0, 1, 1]
    assert_array_equal(encoded.x[:, 0], [nan, nan, 1e308, nan])


def test_text_in_a_numeric_field_is_its_number_or_a_fault_that_changes_nothing():
    columns, encoded = encode([{"a": 1, "c": "x"}, {"a": "0.3"}, {"a": "abc", "b": 1, "c": "y"}, {"c": "z"}])
    assert encoded.faults == {2: "The field 'a' is numeric, but holds 'abc'."}
    assert_array_equal(encoded.x, [[1, 0], [0.3, nan], [nan, nan], [nan, 1]])
    assert columns.names == ["a", "c"] and columns.categories(1) == ["x", "z"]


def test_known_fractions_in_a_nominal_field_need_no_python(monkeypatch):
    columns, _ = encode([{"size": value} for value in (0.5, "1.50", "2.5", -0.5)], nominal=("size",))
    again = features([{"size": value} for value in (2.5, -0.5, 0.5)])
    assert_array_equal(columns.encode(features([{"size": 1.5}])).x, [[4]])
    monkeypatch.setattr(columns, "encode_one", None)
    assert_array_equal(columns.encode(again).x[:, 0], [2, 3, 0])


def test_a_number_in_a_nominal_field_is_the_category_of_its_text():
    values = [17, "17", 17.0, 0.5, "0.5", -3, "-3", "NA"]
    columns, encoded = encode([{"a": {"zip": value}} for value in values], nominal=("a",))
    assert encoded.x[:, 0].tolist() == [0, 0, 0, 1, 1, 2, 2, 3]
    assert columns.categories(0) == ["17", "0.5", "-3", "NA"]


def test_an_id_column_shares_stable_buckets_and_its_state_stops_growing():
    columns, encoded = encode([{"id": f"{'x' * 500}{row}"} for row in range(2000)])
    own = MAX_CATEGORIES - SHARED_CATEGORIES
    assert encoded.x[:own, 0].tolist() == list(range(own))
    assert set(encoded.x[own:, 0]) == set(range(own, MAX_CATEGORIES))
    before = state(columns)
    assert len(before["texts"]) < 100 * own
    # FNV-1a of "a" is 0xaf63dc4c8601ec8c. Saved models rely on the bucket, so it must never change.
    assert (
        columns.encode(features([{"id": "a"}])).x[0, 0] == own + (0xAF63DC4C ^ 0x8601EC8C) % SHARED_CATEGORIES
    )
    assert state(columns) == before


def test_a_row_that_would_pass_the_feature_limit_is_refused_whole():
    columns, encoded = encode([{"a": [1] * (MAX_FEATURES - 1)}, {"b": 1, "c": 1}, {"d": 1}])
    assert list(encoded.faults) == [1] and f"limit of {MAX_FEATURES} features" in encoded.faults[1]
    assert columns.names[-1] == "d" and len(columns) == MAX_FEATURES


def messy_records(count):
    rng = random.Random(0)
    values = [None, 1, 2, -7, 0.5, 2.0, 1e19, nan, True, "1", "0.5", "x", "y" * 70, "", "n/a", "é"]
    records = []
    for row in range(count):
        record = {f"f{rng.randrange(2 + row // 100)}": rng.choice(values) for _ in range(3)}
        records.append(record | {"id": rng.choice([row, str(row)]), "in": {"list": [rng.random(), "a"]}})
    return records


@pytest.mark.parametrize("grow", [True, False])
def test_batches_of_any_size_key_order_and_restores_give_what_one_dict_at_a_time_gives(grow):
    records, rng = messy_records(2500), random.Random(1)
    options = RecordOptions(nominal=("id",))
    single, batched = Columns(options), Columns(options)
    for columns in (single, batched):
        columns.encode(features(records[:200]))
    faults = 0
    for start, stop in pairwise([200, *sorted(rng.choices(range(200, 2500), k=20)), 2500]):
        shuffled = [dict(rng.sample(list(record.items()), len(record))) for record in records[start:stop]]
        encoded = batched.encode(features(shuffled), grow)
        for row, record in enumerate(records[start:stop]):
            try:
                expected = single.encode_one(record, grow)
            except BadRecord as fault:
                faults += 1
                assert encoded.faults[row] == str(fault)
            else:
                assert row not in encoded.faults and np.isnan(encoded.x[row, len(expected) :]).all()
                assert_array_equal(encoded.x[row, : len(expected)], expected)
            assert encoded.widths[row] == len(single)
        assert state(batched) == state(single)
        arrays, batched = batched.to_arrays(), Columns(options)
        batched.load_arrays(arrays)
    assert faults > 0


def test_without_grow_nothing_changes_and_the_unknown_is_missing():
    columns, _ = encode([{"a": 1, "c": "x"}])
    before = state(columns)
    encoded = columns.encode(features([{"a": 2, "b": 3, "c": "y"}, {"c": "x"}]), grow=False)
    assert_array_equal(encoded.x, [[2, nan], [nan, 0]])
    assert state(columns) == before


def test_a_dict_that_is_given_again_is_read_as_it_is_now():
    columns, record = Columns(), {"a": 1}
    assert columns.encode_list(record) == columns.encode_list(record) == [1]
    columns.encode(features([{"b": 2}]))
    assert_array_equal(columns.encode_one(record), [1, nan])
    record["a"] = True
    with pytest.raises(BadRecord, match="'a' is numeric"):
        columns.encode_one(record)


def test_a_failed_atomic_block_leaves_no_column_or_category():
    columns, _ = encode([{"c": "x"}])
    before = state(columns)
    with pytest.raises(KeyError), columns.atomically():
        columns.encode(features([{"c": "y", "d": 1}]))
        raise KeyError
    assert state(columns) == before
    assert_array_equal(columns.encode(features([{"c": "z"}, {"c": "y"}])).x, [[1], [2]])


def test_damaged_state_is_refused():
    arrays = encode([{"c": "x"}])[0].to_arrays()
    numeric = {"nominal": np.zeros(1, bool)}
    no_names = {"texts": np.frombuffer(json.dumps({}).encode(), np.uint8)}
    for damage in (numeric, no_names, {"hashes": np.zeros(0, np.int64)}):
        with pytest.raises(GooweError, match="damaged"):
            Columns().load_arrays(arrays | damage)
