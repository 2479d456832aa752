import datetime
import json
import random
from itertools import pairwise

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from goowe.errors import GooweError
from goowe.features.columns import Columns
from goowe.features.known import OWN_CATEGORIES
from goowe.features.one_row import RowEncoder
from goowe.limits import MAX_CATEGORIES, MAX_FEATURES, MAX_NAME_BYTES, SHARED_CATEGORIES
from goowe.records.decode import features_from_dicts
from goowe.records.options import RecordOptions
from goowe.storage.archive import json_array, under
from goowe.storage.version_2.columns import migrate_model
from tests.records.support import encode, features, state

NOON = int(datetime.datetime(2024, 1, 31, 12, tzinfo=datetime.UTC).timestamp())


def column(values, **options):
    """The field's kind in the end, and what the learner gets for each value in the column then in use."""
    columns, encoded = encode([{"a": value} for value in values], **options)
    (profile,) = columns.describe()
    return profile.kind, encoded.x[:, list(encoded.ids).index(columns.fields[0].columns[0].id)]


def amounts(count):
    return np.random.default_rng(0).uniform(1, 100, count).round(2).tolist()


def test_columns_and_categories_come_into_being_at_their_row_in_order_of_name():
    columns, encoded = encode([{"z": 1, "late": None}, {"z": 2, "m": "x", "b": True}, {"m": "y", "late": 5}])
    assert columns.names == ["z", "b", "m", "late"]
    assert columns.nominal.tolist() == [False, True, True, False]
    assert (columns.categories(1), columns.categories(2)) == (["true"], ["x", "y"])
    assert [(row, len(positions)) for row, positions in encoded.layouts] == [(0, 0), (0, 1), (1, 3), (2, 4)]
    assert_array_equal(encoded.x, [[1, nan, nan, nan], [2, 0, 0, nan], [nan, nan, 1, 5]])
    assert encoded.x.flags.c_contiguous


@pytest.mark.parametrize(
    "missing", [None, {}, [], nan, float("inf"), "", "n/a", " NULL ", "?", "NA", "#DIV/0!"]
)
def test_a_missing_value_makes_no_column_and_is_nan_among_numbers(missing):
    kind, x = column([missing, 1e308, missing])
    assert kind == "number"
    assert_array_equal(x, [nan, 1e308, nan])


def test_a_word_among_numbers_costs_only_that_value():
    columns, encoded = encode([{"a": "71.25", "c": "x"}, {"a": "abc", "c": "y"}, {"a": True}, {"a": " 1e3"}])
    assert not encoded.faults and columns.nominal.tolist() == [False, True]
    assert_array_equal(encoded.x, [[71.25, 0], [nan, 1], [1, nan], [1000, nan]])


@pytest.mark.parametrize(
    "spellings",
    [
        ["DE", "DE ", "\tDE", "DE\N{NO-BREAK SPACE}", "'DE", "' DE"],
        ["é", "e\N{COMBINING ACUTE ACCENT}"],
        [12345678901, 12345678901.0, "12345678901.0", "1.2345678901e10", "'12345678901"],
        [2**64 - 1, str(2**64 - 1)],
        [0.5, "0.50", ".5"],
        [True, "True", "TRUE", 1, "1"],
    ],
    ids=lambda spellings: repr(spellings[0]),
)
def test_the_spellings_of_a_value_are_one_category(spellings):
    assert column(["other", *spellings], nominal="a")[1].tolist() == [0] + [1] * len(spellings)


def test_ids_that_differ_stay_apart():
    ids = ["007", 7, "+7", 2**53, 2**53 + 1, 2**64, 2**64 + 1, "12e3", 12000, "f", 0, "NA"]
    assert column(ids, nominal="a")[1].tolist() == list(range(len(ids)))


@pytest.mark.parametrize("first", [10**17, 1_234_567_890_123_456_789, 2**64])
def test_ids_too_long_for_a_double_become_categories(first):
    kind, x = column([first + row * 7 % 30 for row in range(300)])
    assert kind == "category" and len(set(x[-100:])) == 30


def test_booleans_are_the_same_two_values_however_spelled():
    pairs = [True, False, "t", "f", 1, 0, "Yes", "no", "T", "FALSE"] * 3 + [1, 0] * 200
    kind, x = column(pairs)
    assert (kind, x.tolist()) == ("boolean", [0, 1] * (len(pairs) // 2))
    assert column([1, 0, *pairs])[1].tolist() == [1, 0] * (len(pairs) // 2 + 1)


def test_times_are_one_whatever_their_spelling_or_unit():
    spellings = [
        "2024-01-31T12:00:00Z",
        "31.01.2024 12:00",
        NOON,
        NOON * 1000,
        str(NOON * 10**6),
        NOON * 10**9,
    ]
    kind, x = column(spellings)
    assert (kind, set(x)) == ("time", {NOON * 1000})
    assert column([NOON, "2024-01-31 12:00"])[1].tolist() == [NOON, NOON]
    day = 86_400_000
    assert np.diff(column(["31/01/2024", "01/02/2024", "02/03/2024"])[1]).tolist() == [day, 30 * day]
    assert np.diff(column(["01/31/2024", "02/01/2024"])[1]).tolist() == [day]
    assert column(["1:05:30"]) == ("duration", [3_930_000])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["unknown", *amounts(20)], "number"),
        ([True, *amounts(20)], "number"),
        (["'5", *amounts(20)], "number"),
        (["unknown" if row % 3 else amount for row, amount in enumerate(amounts(500))], "number"),
        ([10115, *[f"SW{row % 9}A" for row in range(20)]], "category"),
        ([f"SW{row % 9}A" if row % 2 else 10115 + row % 50 for row in range(500)], "category"),
        ([2, 3, 4, "5more"] * 100, "category"),
        (["'1", "'2"] * 10 + [1, 2, 3] * 200, "category"),
        (["'1", "'2"] * 10 + amounts(400), "number"),
        ([1, 2] * 200 + ["'1", "'2"] * 200 + [1, 2] * 200, "number"),
    ],
    ids=lambda value: value if isinstance(value, str) else repr(value[:2]),
)
def test_no_first_value_fixes_a_kind(values, kind):
    own, x = column(values)
    assert own == kind and np.isfinite(x[-6:]).any()


def test_options_fix_a_kind_and_may_change_it_in_a_stored_model():
    assert column(["a", "b"] * 100 + [3], numeric="A")[0] == "number"
    assert column(amounts(200), nominal="?")[0] == "category"
    columns = Columns(RecordOptions(nominal=("a",)))
    columns.load_arrays(encode([{"a": 1}])[0].to_arrays())
    assert_array_equal(columns.encode(features([{"a": 7}])).x, [[nan, 0]])


def test_after_a_spell_of_words_a_field_has_its_old_column_again():
    numbers = [{"a": amount} for amount in amounts(3000)]
    columns, encoded = encode(numbers + [{"a": f"junk{row}"} for row in range(1000)] + numbers)
    assert_array_equal(encoded.x[-2500:, 0], amounts(3000)[-2500:])
    assert columns.ids.tolist() == [0]


def test_an_id_column_shares_stable_buckets_and_its_state_stops_growing():
    columns, encoded = encode([{"id": f"{'x' * 500}{row}"} for row in range(2000)])
    assert encoded.x[:OWN_CATEGORIES, 0].tolist() == list(range(OWN_CATEGORIES))
    assert set(encoded.x[OWN_CATEGORIES:, 0]) == set(range(OWN_CATEGORIES, MAX_CATEGORIES))
    assert len(columns.to_arrays()["about"]) < 100 * OWN_CATEGORIES
    # FNV-1a of "a" is 0xaf63dc4c8601ec8c. Saved models rely on the bucket, so it must never change.
    bucket = OWN_CATEGORIES + (0xAF63DC4C ^ 0x8601EC8C) % SHARED_CATEGORIES
    assert columns.encode(features([{"id": "a"}])).x[0, 0] == bucket


def test_values_that_keep_coming_take_the_codes_of_one_off_values_but_not_of_each_other():
    _, x = column([f"once{row}" for row in range(1000)] + [f"real{row % 300}" for row in range(6000)])
    assert len(set(x[-300:])) == 300 and x[-300:].max() < OWN_CATEGORIES
    _, x = column([f"id{row % 1500}" for row in range(12_000)])
    assert_array_equal(x[-1500:], x[:1500])


@pytest.mark.parametrize("at", [0, 500])
@pytest.mark.parametrize("spell", [1, 300])
def test_a_large_array_leaves_room_for_real_fields_and_gives_its_places_back(at, spell):
    records = [{"a": row} | ({"new": 1} if row >= 600 else {}) for row in range(3100)]
    for record in records[at : at + spell]:
        record["junk"] = [1] * (MAX_FEATURES + 10)
    columns, encoded = encode(records)
    assert not encoded.faults and columns.left_out >= spell
    assert columns.names == ["a", "new"]
    assert encoded.x[620:, list(encoded.ids).index(columns.ids[1])].tolist() == [1] * 2480


def test_ever_new_names_take_few_places_and_a_real_field_still_gets_one():
    records = [{"a": 1, "by_id": {f"u{row}": 1}} | ({"new": 2} if row > 5000 else {}) for row in range(5100)]
    columns, encoded = encode(records)
    assert len(encoded.ids) < 80 and len(columns) < 12 and "new" in columns.names
    assert columns.left_out > 5000


def test_a_rare_field_and_fields_that_are_away_for_a_while_keep_their_columns():
    wide = {f"f{field}": 1 for field in range(20)}
    columns, _ = encode([wide | {"rare": 1}] + [wide] * 3000 + [{"other": 1}] * 2500)
    assert len(columns) == 22


def test_a_name_past_the_limit_costs_only_its_value():
    columns, encoded = encode([{"a" * (MAX_NAME_BYTES + 1): 1, "b": 2}])
    assert (columns.names, encoded.x.tolist(), columns.left_out) == (["b"], [[2]], 1)


def messy_records(count):
    rng = random.Random(0)
    values = [None, 1, 2, -7, 0.5, 2.0, 1e19, nan, True, "1", "0.5", "x", "y" * 70, "", "n/a", "é", "t", "NA"]
    values += ["2024-01-31", "01/02/2024", "13/02/2024", "007", "'3", 2**70]
    records = []
    for row in range(count):
        record = {f"f{row // 150 + rng.randrange(4)}": rng.choice(values) for _ in range(3)}
        record |= {f"once{row}.{item}": 1 for item in range(rng.choice([0] * 20 + [1, 40]))}
        record["turns"] = rng.random() if row // 400 % 2 else f"w{rng.randrange(9)}"
        record["id"] = rng.choice([row, str(row), rng.randrange(30) - 30 * (row // 1000)])
        records.append(record | {"in": {"list": [rng.random(), "a"]}})
    return records


def by_id(ids, row):
    return {id: value for id, value in zip(ids.tolist(), row.tolist(), strict=True) if value == value}


@pytest.mark.parametrize("grow", [True, False])
def test_batches_of_any_size_key_order_and_restores_give_what_one_dict_at_a_time_gives(grow):
    records, rng = messy_records(3300), random.Random(1)
    options = RecordOptions(nominal=("id",))
    single, batched = Columns(options), Columns(options)
    for columns in (single, batched):
        columns.encode(features(records[:200]))
    quick, quickly = RowEncoder(single), 0
    for start, stop in pairwise([200, *sorted(rng.choices(range(200, 3300), k=12)), 3300]):
        shuffled = [dict(rng.sample(list(record.items()), len(record))) for record in records[start:stop]]
        encoded = batched.encode(features(shuffled), grow)
        layouts = dict(encoded.layouts)
        for row, record in enumerate(records[start:stop]):
            quickly += (x := quick.encode(record, grow)) is not None
            if x is None:
                alone = single.encode(features_from_dicts([record], options), grow)
                x = alone.x[0, alone.layouts[-1][1]]
            assert by_id(encoded.ids, encoded.x[row]) == by_id(single.ids, x)
            if row in layouts:
                in_being = encoded.ids[layouts[row]]
            assert_array_equal(in_being, single.ids)
        assert state(batched) == state(single)
        arrays, batched = batched.to_arrays(), Columns(options)
        batched.load_arrays(arrays)
    assert quickly > 1500 and (not grow or single.ids[-1] > len(single) + 10)


def test_without_grow_nothing_changes_and_the_unknown_is_missing():
    columns, _ = encode([{"a": 1, "c": "x"}])
    before = state(columns)
    encoded = columns.encode(features([{"a": 2, "b": 3, "c": "y"}, {"c": "x"}]), grow=False)
    assert_array_equal(encoded.x, [[2, nan], [nan, 0]])
    assert state(columns) == before


def test_a_faulty_record_changes_nothing():
    columns, encoded = encode([{"t": 1, "a": 1}, {"b": "x"}], time_field="t")
    assert list(encoded.faults) == [1] and state(columns) == state(
        encode([{"t": 1, "a": 1}], time_field="t")[0]
    )


def test_damaged_state_is_refused():
    arrays = encode([{"c": "x"}])[0].to_arrays()
    no_names = {"about": np.frombuffer(json.dumps({}).encode(), np.uint8)}
    for damage in (no_names, {"categories": np.zeros((0, 3), np.int64)}, {"counts.seen": np.zeros(2)}):
        with pytest.raises(GooweError, match="damaged"):
            Columns().load_arrays(arrays | damage)


def test_a_version_1_model_keeps_the_codes_of_the_values_that_it_read_rightly():
    categories = [["DE ", "n/a", "DE", "0", "0.5", "true"], ["71.25"], ["1", "2"]]
    texts = {"names": ["a_b", "amount", "day"], "categories": categories, "aliases": {"a_b": "a b"}}
    model = json_array({"rows": 5000, "options": {"drop": [], "nominal": []}})
    old = {"model": model, "columns/texts": json_array(texts), "columns/nominal": np.ones(3, bool)}
    columns = Columns()
    columns.load_arrays(under("columns", migrate_model(old)))
    known = columns.encode(features([{"a b": value} for value in ("DE", "DE ", 0, 0.5, True)]), grow=False)
    assert known.x[:, 0].tolist() == [2, 2, 3, 4, 5]
    columns.encode(features([{"amount": str(amount), "day": 2} for amount in amounts(300)]))
    assert [profile.kind for profile in columns.describe()] == ["category", "number", "category"]


def test_each_field_is_described():
    records = [
        {"n": row / 2, "c": "abc"[row % 3], "few": row % 5 if row % 4 else None} for row in range(4000)
    ]
    category, number, few = encode(records)[0].describe()
    assert category == ("c", "category", 0, 3) and few == ("few", "number", 0.25, 5)
    assert number[:3] == ("n", "number", 0) and number.values == pytest.approx(4000, rel=0.1)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda row: row, None),
        (
            lambda row: {"Amount_EUR": row["amount"], "at": row["at"]},
            "'amount' has stopped coming; 'Amount_EUR' may",
        ),
        (lambda row: {"payload": row}, "'amount' has stopped coming; it now seems to be inside 'payload'"),
        (lambda row: row | {"at": row["at"] * 1000}, "'at' are about 1,000 times larger"),
        (lambda row: row | {"amount": f"{row['amount']} EUR"}, "'amount' held numbers and now holds text"),
    ],
)
def test_rows_that_do_not_fit_a_stored_model_are_reported_within_a_thousand(change, said):
    records = [{"amount": amount, "at": NOON + row} for row, amount in enumerate(amounts(1500))]
    columns = Columns()
    columns.load_arrays(encode(records)[0].to_arrays())
    columns.encode(features(list(map(change, records[:500]))))
    assert said in columns.misfits()[0] if said else not columns.misfits()


def test_a_selector_that_matches_nothing_is_reported_unless_it_has_matched_before():
    columns, _ = encode([{"ssn": 1, "Soil1": 2, "leaked": 3}] * 300, drop=("ssn", "soil*", "leak"))
    assert columns.misfits() == ["--drop 'leak' has matched no field. Did you mean 'leaked'?"]
    assert columns.names == ["leaked"]
    warm = Columns(columns.options)
    warm.load_arrays(columns.to_arrays())
    warm.encode(features([{"leaked": 3}] * 300))
    assert warm.misfits() == columns.misfits()
