import csv
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goowe_replay import SourceError, open_source

CLEAN = """size,price,town,sold
3,1250.5,Lyon,yes
4,80.25,New York,no
5,,Zürich,yes
6,-7.5,Lyon,no
7,9.75,Lyon,no
8,3,Lyon,no
"""
ROWS = [
    ({"size": size, "price": price, "town": town}, sold)
    for size, price, town, sold in [
        (3, 1250.5, "Lyon", "yes"),
        (4, 80.25, "New York", "no"),
        (5, None, "Zürich", "yes"),
        (6, -7.5, "Lyon", "no"),
        (7, 9.75, "Lyon", "no"),
        (8, 3, "Lyon", "no"),
    ]
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = re.sub(r"(?m)(?:^|(?<=,))([^,\n]*)(?=[,\n])", r'"\1"', CLEAN)
AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250,5", "1.250,5"),
    "thousands spaces": EUROPEAN.replace("1250,5", "1\N{NO-BREAK SPACE}250,5"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "Excel's note": "sep=;\n" + EUROPEAN,
    "title": "Houses, 2024\n\n" + CLEAN,
    "padded title and notes": "Houses,,,\nRows,6,,\n,,,\n" + CLEAN,
    "group names": "house,house,place,\n" + CLEAN,
    "empty rows": CLEAN.replace("no\n", "no\n\n,,,\n   \n"),
    "totals": CLEAN + "Total,1336,,\n",
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "all quoted": QUOTED,
    "spaces": CLEAN.replace(",", ", "),
    "spaces before quotes": QUOTED.replace(",", ", "),
    "decomposed accent": CLEAN.replace("ü", "u\N{COMBINING DIAERESIS}"),
    "currency": re.sub(r"(?m)^(\d),(-?)(?=\d)", r"\1,\2$", CLEAN),
    "unit": re.sub(r"(?m)^(\d),", r"\1 rooms,", CLEAN),
    "n/a": CLEAN.replace("5,,", "5,n/a,"),
    "spreadsheet error": CLEAN.replace("5,,", "5,#DIV/0!,"),
    "an accountant's minus": CLEAN.replace("-7.5", "(7.50)"),
    "joined with cat": CLEAN.replace("7,9.75", "size,price,town,sold\n7,9.75"),
    "pandas' index": "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "psql": CLEAN.replace(",", " | ").replace("sold\n", "sold\n-----+-----+----+---\n") + "(6 rows)\n\n",
    "letter case of labels": CLEAN.replace("Zürich,yes", "Zürich,Yes"),
    "units under the header": CLEAN.replace("sold\n", "sold\nrooms,EUR,,\n"),
    "all at once": "\ufeffHouses;;;\r\n;;;\r\n" + EUROPEAN.replace("\n", "\r\n\r\n"),
}


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_gives_the_clean_files_rows(read, text):
    assert read(text) == ROWS


def test_another_encoding_is_refused_until_it_is_named(read):
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(SourceError, match="--encoding"):
            read(CLEAN.encode(encoding))
        assert read(CLEAN.encode(encoding), encoding=encoding) == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("a,b,label\n", "no rows"),
        ("day,sold\n01/02/2024,x\n03/02/2024,y\n", "'01/02/2024' may have the day or the month first"),
        (CLEAN + "9,1,Lyon,no,extra\n", "data row 7 has 5 values, not 4"),
        (CLEAN + '9,1,Lyon,"no\n', "never closes"),
        (CLEAN.replace("size,", ""), "header has 3 names"),
        ("a;b;sold\n1,250;1;x\n2,500;2;y\n", "--decimal"),
        ("a;b;sold\n1.250;1;x\n2.500;2;y\n", "--decimal"),
        ("label,a,b\nx,1,2\ny,3,4\n", "may be 'label' or the last column"),
        ("".join(f"x,{i},{i}.37\n" for i in range(0, 300, 7)), "measurements.*--target"),
        ("400,410,430,kind\n" + "1,5,3,a\n2,7,1,b\n" * 10, "--header or --no-header"),
        ("1,oops,3,a\n" + "1,5,3,a\n2,7,1,b\n" * 10, "--header or --no-header"),
        ("a\n1\n2\n", "no column but 'a'"),
        ("a,b\n1," + "x" * 3_000_000 + "\n", "longer than 1 MB"),
    ],
    ids=range(14),
)
def test_a_bad_or_ambiguous_file_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(SourceError, match=cause):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    thousand = "a;sold\n1,250;x\n2,500;y\n"
    assert read(thousand, decimal=",")[0] == ({"a": 1.25}, "x")
    assert read(thousand, decimal=".")[0] == ({"a": 1250}, "x")
    numbers = "400,410,kind\n" + "1,5,a\n2,7,b\n" * 10
    assert read(numbers, header=True)[0] == ({"400": 1, "410": 5}, "a")
    assert read(numbers, header=False)[0] == ({"column_1": 400, "column_2": 410}, "kind")


def test_one_columns_decimal_comma_settles_anothers(read):
    assert read("a;b;sold\n1.250;0,5;x\n2.500;1,5;y\n")[0] == ({"a": 1250, "b": 0.5}, "x")


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("1,7,a\n4,2,b\n5,1,a\n", ({"column_1": 1, "column_2": 7}, "a")),
        ("  1   7 a\n 14   2 b\n  5   1 a\n", ({"column_1": 1, "column_2": 7}, "a")),
        ("1,5;7,5;a\n4,5;2,5;b\n5,5;1,5;a\n", ({"column_1": 1.5, "column_2": 7.5}, "a")),
        ("x,v,a\nx,z,b\nw,v,a\n", ({"column_1": "x", "column_2": "v"}, "a")),
        ("p,q,r\nx,v,a\nx,z,b\n", ({"p": "x", "q": "v"}, "a")),
        ("0,1,2,target\n.5,.2,.1,3\n.4,.1,.9,2\n", ({"0": 0.5, "1": 0.2, "2": 0.1}, "3")),
        (",a,sold\n0,5,x\n1,6,y\n", ({"a": 5}, "x")),
    ],
)
def test_whether_there_is_a_header_is_worked_out(read, text, first):
    assert read(text)[0] == first


@pytest.mark.parametrize(("separator", "late"), [(",", "1.5"), (";", "1.5"), (";", "1,5")])
def test_a_column_of_integers_may_hold_a_fraction_after_100_000_rows(save, separator, late):
    text = f"a{separator}sold\n" + f"123456789{separator}yes\n" * 150_000 + f"{late}{separator}no\n"
    batches = list(open_source(save(text)).batches())
    assert sum(map(len, batches)) == 150_001
    assert batches[-1].features["a"][-1].as_py() == 1.5


@pytest.mark.parametrize("late", ["soon", "02134", "+4930", "100000000000000007"])
@pytest.mark.parametrize("rows_before", [0, 150_000])
def test_a_value_that_a_float_would_lose_is_handed_on_wherever_it_stands(save, late, rows_before):
    path = save("a,sold\n" + "123456789,yes\n" * rows_before + f"{late},no\n5,no\n")
    assert list(open_source(path, header=True).batches())[-1].features["a"].to_pylist()[-2:] == [late, "5"]


def test_a_column_that_starts_with_words_or_empty_may_go_on_with_local_numbers(save):
    path = save("a;note;late;sold\n" + "123456789;;unknown;yes\n" * 100_000 + "1;hello;2,5;no\n")
    last = list(open_source(path).batches())[-1]
    assert last.features.to_pylist()[-1] == {"a": 1, "note": "hello", "late": "2.5"}


@pytest.mark.parametrize(
    ("days", "layout"),
    [
        (["01/02/2024", "13/02/2024"], None),
        (["2/1/24 0:00", "2/13/24 12:00 AM"], None),
        (["01.02.2024", "13.02.2024"], None),
        (["01-02-2024", "2024-02-13"], "%d/%m/%Y"),
    ],
)
def test_the_order_of_day_and_month_is_settled_for_a_whole_column(read, days, layout):
    rows = read("day,x,sold\n" + "".join(f"{day},1,x\n" for day in [days[0], *days]), time_format=layout)
    assert [features["day"] // 86_400_000 for features, _ in rows] == [19754, 19754, 19766]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([f"2024-01-{day:02}" for day in range(1, 29)], "a date"),
        ([f"{day}/1/2024" for day in range(1, 29)], "a date"),
        ([f"0:{minute:02}:00" for minute in range(50)], "a date or a time"),
        (range(-15, 40), "measurements"),
        ([f"A-{i}" for i in range(50)], "another value in nearly every row"),
        ([i * i // 90 for i in range(120)], "measurements"),
    ],
)
def test_a_label_that_is_a_date_a_measurement_or_an_id_is_refused_by_name(read, labels, cause):
    text = "x,late\n" + "".join(f"1,{label}\n" for label in labels)
    for target in (None, "late"):
        with pytest.raises(SourceError, match=f"'late', (holds|has) {cause}.*--target"):
            read(text, target=target)
    assert len(read(text, nominal="late")) == len(labels)


def test_na_is_a_class_only_among_its_like(read):
    def labels(*words, **settings):
        return [label for _, label in read("x,y\n" + "".join(f"1,{word}\n" for word in words), **settings)]

    assert labels("NA", "yes", "no") == [None, "yes", "no"]
    assert labels("NA", "cat", "None") == [None, "cat", "None"]
    assert labels("NA", "EU") == ["NA", "EU"]
    assert labels("NA", "Europe", nominal="y") == ["NA", "Europe"]


def test_line_breaks_and_inch_signs_in_values_survive_the_ends_of_blocks(save):
    body = '1,"two\nlong lines, ""quoted""\n",a\n' * 60_000
    for extra in ("", '2,5" disk,b\n'):
        batches = list(open_source(save("n,text,kind\n" + extra + body)).batches())
        assert sum(map(len, batches)) == 60_000 + bool(extra)
        values = {value for rows in batches for value in rows.features["text"].unique().to_pylist()}
        assert values - {'5" disk'} == {'two\nlong lines, "quoted"\n'}


def test_spellings_of_one_class_are_one_class(read):
    labels = [label for _, label in read("a,sold\n1,1\n2,1.0\n3, 1\n4,NA\n5,\n6,0\n")]
    assert labels == ["1", "1", "1", None, None, "0"]
    assert {label for _, label in read("a;sold\n1,5;1,0\n2,5;1\n")} == {"1"}
    assert {label for _, label in read("a,sold\n1,TRUE\n2,True\n3,true\n")} == {"true"}


words = st.text('abé ,;"\n|', max_size=6).map(lambda text: f"w{text}w")
table = st.lists(
    st.tuples(st.floats(allow_nan=False, allow_infinity=False), words, st.sampled_from("xy")),
    min_size=3,
    max_size=12,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(table, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_what_pythons_csv_module_writes_is_read_back(read, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("n", "w", "kind"), *rows])
    assert read(text.getvalue(), decimal=".") == [({"n": n, "w": w}, kind) for n, w, kind in rows]
