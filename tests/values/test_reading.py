import datetime
import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goowe.errors import GooweError
from goowe.records.meaning import value_of_text
from goowe.records.options import RecordOptions
from goowe.values import (
    BadValue,
    Selector,
    class_name,
    find_column,
    kinds,
    read_text,
    resolve,
    same_class,
    time_of,
)
from tests.records.support import features

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
MILLISECOND = datetime.timedelta(milliseconds=1)
LAYOUTS = [
    *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S UTC", "%Y/%m/%d %H:%M:%S", "%d.%m.%Y %H:%M:%S"),
    *("%a, %d %b %Y %H:%M:%S GMT", "%B %d, %Y %I:%M:%S %p", "%d-%b-%Y %H:%M:%S", "%Y%m%dT%H%M%S"),
]


def test_times_are_read_as_python_writes_them():
    rng = random.Random(0)
    for _ in range(500):
        time = EPOCH + rng.randrange(-(10**13), 10**13) * MILLISECOND
        at, zone = (
            (time - EPOCH) // MILLISECOND,
            datetime.timezone(datetime.timedelta(minutes=rng.randrange(-700, 700))),
        )
        assert time_of(time.astimezone(zone).isoformat()) == time_of(time) == at
        assert {time_of(time.strftime(layout)) for layout in LAYOUTS} == {at // 1000 * 1000}
        length = rng.randrange(-(10**9), 10**9)
        assert read_text(str(length * MILLISECOND))[:2] == (kinds.DURATION, length)


@pytest.mark.parametrize(
    "value", [946684800, "946684800", 946684800e3, 946684800 * 10**9, 20000101, "200001010000"]
)
def test_a_numbers_size_gives_its_unit_as_a_time(value):
    assert time_of(value) == features([{"t": value}], time_field="t").times[0] == 946684800_000


@pytest.mark.parametrize(
    "text",
    [
        "2023-02-29",
        "2024-13-01",
        "1.2.3",
        "10.0.0.1",
        "555-12-1234",
        "2024-01-31T25:00",
        "2:1",
        "P1",
        "1,5",
        "1_0",
    ],
)
def test_what_only_looks_like_a_time_or_a_number_is_text(text):
    assert read_text(text).kind == kinds.TEXT


def test_a_date_that_may_have_either_order_is_no_rows_time():
    assert time_of("01/02/2024") is None and time_of("13/02/2024") == time_of("02/13/2024") == time_of(
        "2024-02-13"
    )
    assert "day or the month" in features([{"t": "01/02/2024"}], time_field="t").faults[0]


PIECES = [
    *"019-+.,:/eETZPHD' \t",
    "12",
    "2024",
    "-01-",
    "Jan",
    " PM",
    "9" * 18,
    "e999",
    "nan",
    "true",
    "\xa0",
    "e\u0301",
]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.floats().map(repr), max_size=20)
)
def test_a_batch_one_value_and_plain_python_read_any_text_alike(texts):
    decoded = features([{"a": text} for text in texts])
    batch = zip(*(part[decoded.cells.starts[0] :].tolist() for part in decoded.values), strict=True)
    for text, value in zip(texts, batch, strict=True):
        np.testing.assert_equal(value, value_of_text(text))
        kind, number, _ = read_text(text)
        if kind != kinds.CATEGORY:
            np.testing.assert_equal(value[1], float(number) if math.isfinite(number) else math.nan)


def test_a_class_has_one_name():
    assert list(map(class_name, [" 1.0", "TRUE", True, "e\u0301 ", "007", "NA"])) == [
        "1",
        "true",
        "true",
        "é",
        "007",
        "NA",
    ]
    with pytest.raises(BadValue, match="missing"):
        class_name("n/a")
    assert [same_class(name, ["true", "false"]) for name in ("t", "1", "Yes", "0", "F")] == 3 * [
        "true"
    ] + 2 * ["false"]
    assert [same_class(name, ["1", "A", "fraud"]) for name in ("T", "a", "Fraud")] == ["T", "a", "fraud"]


def test_selectors_take_names_patterns_and_in_a_table_positions():
    names = ["id", "Card.country", "Soil1", "Soil2", "a,b", "a", "x[0]", "unit price"]

    def chosen(*items):
        return list(filter(Selector(resolve("--drop", items, names)).__contains__, names))

    assert chosen("card, soil*") == chosen("2-4") == names[1:4]
    assert chosen("a,b", "x[0]", "unit_price") == ["a,b", "x[0]", "unit price"]
    assert find_column("--target", "ID", names) == find_column("--target", "1", names) == "id"
    with pytest.raises(GooweError, match=r"--drop 'Soyl1' is not one of.*Did you mean 'Soil1'"):
        chosen("Soyl1")


def test_given_options_go_over_a_stored_spec_and_say_what_they_change():
    stored = RecordOptions(drop=("ssn",), nominal=("zip",), key_column="id", label_field="y")
    given = RecordOptions(drop=("name",), numeric=("zip",), key_field="id", label_as="1")
    assert RecordOptions().over(stored) == stored and not stored.differences(stored)
    assert given.over(stored) == RecordOptions(
        drop=("name", "ssn"), numeric=("zip",), key_field="id", key_column="id", label_as="1"
    )
    assert "The model was made with --drop ssn, and is now given name." in given.differences(stored)
    assert not any("--key-field" in sentence for sentence in given.differences(stored))


def test_a_label_that_is_an_id_has_the_name_that_reading_it_in_full_gives():
    """A space in front takes it past the short cut."""
    chance = random.Random(1)
    parts = [*"019eEPTDaxn-+.:/' #", "2024-01-31", "nan", "inf", "true", "#div/0!"]
    for text in ("".join(chance.choices(parts, k=chance.randint(1, 6))) for _ in range(5000)):
        if read_text(text).kind != kinds.MISSING:
            assert class_name(text) == class_name(f" {text}")
