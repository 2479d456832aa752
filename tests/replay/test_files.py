import bz2
import gzip
import io
import json
import lzma
import os
import threading
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goowe_replay import SourceError, open_source
from goowe_replay.rows import NO_TIME, ColumnRoles

RECORDS = [
    {"amount": 2.5, "card": {"country": "FR", "new": True}, "scores": [1, 2], "fraud": 1},
    {"amount": None, "card": {"country": "7", "new": False}, "scores": [3], "fraud": 0},
]
FLAT = [
    ({"amount": 2.5, "card.country": "FR", "card.new": True, "scores.0": 1, "scores.1": 2}, "1"),
    ({"amount": None, "card.country": 7, "card.new": False, "scores.0": 3, "scores.1": None}, "0"),
]
CSV = "id,when,Soil 1,Soil 2,x,kind\na,2024-01-31,1,0,0.5,p\nb,2024-02-01 00:00:01.5,0,1,1.5,q\n"
JANUARY_31 = 1_706_659_200_000


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def parquet(records):
    out = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), out)
    return out.getvalue()


def feather(records):
    out = io.BytesIO()
    pyarrow.feather.write_feather(pa.Table.from_pylist(records), out)
    return out.getvalue()


def avro(records):
    def record(name, **types):
        return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in types.items()]}

    card = record("card", country="string", new="boolean")
    scores = {"type": "array", "items": "long"}
    out = io.BytesIO()
    fastavro.writer(
        out, record("r", amount=["null", "double"], card=card, scores=scores, fraud="int"), records, "deflate"
    )
    return out.getvalue()


def zipped(content, name="data"):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return out.getvalue()


PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
@pytest.mark.parametrize("encode", [json_lines, parquet, feather, avro])
def test_format_and_compression_are_known_by_content_in_a_file_or_a_pipe(
    read, rows_of, monkeypatch, encode, pack
):
    content = pack(encode(RECORDS))
    assert read(content, "data") == FLAT
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
    assert rows_of("-") == FLAT


def test_a_named_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[CSV], daemon=True).start()
    source = open_source(pipe)
    assert sum(map(len, source.batches())) == 2
    with pytest.raises(SourceError, match="only once"):
        list(source.batches())


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(CSV.encode() * 99),
        lzma.compress(CSV.encode()),
        zipped(CSV),
        parquet(RECORDS),
        avro(RECORDS),
    ],
    ids=range(5),
)
def test_a_file_cut_short_is_refused(read, content):
    with pytest.raises(SourceError, match="cannot be read"):
        read(content[:-20], "data")


def test_a_workbook_and_an_empty_folder_are_refused(read, tmp_path):
    with pytest.raises(SourceError, match="save the sheet as CSV"):
        read(zipped("", "[Content_Types].xml"), "data.xlsx")
    with pytest.raises(SourceError, match="directory"):
        open_source(tmp_path)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(
        [
            CSV.encode(),
            json_lines(RECORDS),
            b"@relation r\n@attribute a real\n@attribute k {p,'q'}\n@data\n1,p\n{0 2}\n",
        ]
    ),
    st.lists(
        st.tuples(st.integers(0, 150), st.integers(0, 9), st.text(",;\"'{}[]\n\r %?1a\\", max_size=3)),
        max_size=4,
    ),
)
def test_a_damaged_text_file_gives_rows_or_a_one_line_error(read, content, edits):
    for start, length, text in edits:
        content = content[:start] + text.encode() + content[start + length :]
    try:
        assert read(content, "data")
    except SourceError as error:
        assert str(error).isprintable()


def test_parquets_own_types_keep_their_meaning(read):
    record = {
        "day": date(1970, 1, 2),
        "at": datetime.fromtimestamp(1.5, UTC),
        "cost": Decimal("1.25"),
        "nan": float("nan"),
        "raw": b"\xff",
        "kind": 1.0,
        "__index_level_0__": 7,
    }
    assert read(parquet([record]), "data") == [
        ({"day": 86_400_000, "at": 1500, "cost": 1.25, "nan": None, "raw": "\udcff"}, "1")
    ]


def test_an_avro_files_own_types_keep_their_meaning(save, rows_of):
    suit = {"type": "enum", "name": "Suit", "symbols": ["NA", "t"]}
    types = {
        "suit": ["null", suit],
        "others": {"type": "array", "items": "Suit"},
        "raw": "bytes",
        "clock": {"type": "int", "logicalType": "time-millis"},
        "cost": {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2},
        "next": ["null", "R"],
        "y": "string",
    }
    schema = {"type": "record", "name": "R", "fields": [{"name": n, "type": t} for n, t in types.items()]}
    record = dict(zip(types, ["t", ["t"], b"DE", 1500, Decimal("1.25"), None, "a"], strict=True))
    fastavro.writer(out := io.BytesIO(), schema, [record])
    expected = {"suit": "t", "others.0": "t", "raw": "DE", "clock": 1500, "cost": 1.25, "next": None}
    assert rows_of(save(out.getvalue(), "data")) == [(expected, "a")]


def test_json_values_are_missing_or_numbers_however_they_are_spelled(read):
    values = ["1", "null", "{}", "NaN", '"0.3"', '"n/a"']
    text = "".join(
        f'{{"x": {value}, "label": {label}}}\n'
        for value, label in zip(values, ["1", "1.0", '"1"'] * 2, strict=True)
    )
    assert read(text + '{"label": null}', "data.jsonl") == [
        *(({"x": x}, "1") for x in [1, None, None, None, 0.3, None]),
        ({"x": None}, None),
    ]


def test_json_lines_may_gain_keys_and_change_types_late(save):
    early = json_lines([{"label": "a", "n": 1, "suit": "2", "day": "2024-01-31", "pad": "x" * 200}]) * 15_000
    late = json_lines([{"n": 1.5, "suit": 3, "new": {"deep": 7}, "label": "b"}])
    batches = list(open_source(save(early + late, "data.jsonl"), drop=["pad"]).batches())
    assert sum(map(len, batches)) == 15_001
    assert batches[1].features.to_pylist()[0] == {"n": 1, "suit": "2", "day": "2024-01-31"}
    assert batches[-1].features.to_pylist()[-1] == {"day": None, "n": 1.5, "suit": "3", "new.deep": 7}


def test_a_key_that_the_first_record_lacks_is_not_the_label(save):
    path = save(json_lines([{"x": 1, "y": "a"}, {"x": 2, "city": "Lyon", "y": "b"}]), "data.jsonl")
    assert open_source(path).roles.target == "y"


def test_json_keeps_long_ids_and_fields_that_are_nested_only_at_times(save, rows_of):
    early = json_lines([{"id": 0.5, "a": 1, "label": "x" * 100}]) * 12_000
    for late in ({"id": 2**53 + 1, "a": 1}, {"id": 2**62 + 1, "a": {"b": 2}}):
        features, _ = rows_of(save(early + json_lines([late]), "data.jsonl"))[-1]
        assert features == {"id": late["id"]} | ({"a": 1} if late["a"] == 1 else {"a": None, "a.b": 2})


@pytest.mark.parametrize("good_rows", [1, 40_000])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"x": 1,', "is not one JSON object"),
        ("null", "is not a JSON object"),
        ('{"y":' * 20 + "1" + "}" * 20, "nested over 16"),
        ('{"x":' + "[" * 20_000 + "]" * 20_000 + "}", "nested over 16"),
        ('{"x":' + "[" * 500_000, "nested over 16"),
        (json.dumps({"y": [0] * 20_000}), "over 16,384 columns"),
    ],
    ids=range(6),
)
def test_a_bad_json_line_is_refused_with_its_cause(save, good_rows, line, cause):
    good = '{"x": 1, "label": "a rather long class name, to fill the first block"}\n'
    with pytest.raises(SourceError, match=cause):
        list(open_source(save(good * (good_rows + 2) + line, "data.jsonl")).batches())


def test_columns_are_chosen_by_name_number_range_or_pattern(read):
    expected = [
        ({"Soil 1": "1", "Soil 2": "0", "kind": "p"}, "a"),
        ({"Soil 1": "0", "Soil 2": "1", "kind": "q"}, "b"),
    ]
    assert read(CSV, target="id", nominal=["Soil 1", "soil_2"], drop=["when,x"]) == expected
    assert read(CSV, target="1", nominal=["3-4"], drop=["2", "5"]) == expected
    assert read(CSV, target="ID", nominal=["soil*"], drop=["when", "x"]) == expected
    with pytest.raises(SourceError, match="--drop 'size' is not one of the 6 columns: 'id', 'when'"):
        read(CSV, drop=["size"])


def test_columns_keep_their_own_names_and_stay_apart(read):
    [(features, _)] = read("a.b,a_b,a b,a b,_step,été,kind\n1,2,3,4,5,6,x\n")
    assert list(features) == ["a.b", "a_b", "a b", "a b_2", "_step_2", "été"]


def test_a_source_tells_what_it_took_its_columns_for(save):
    text = "id,at,known,due,zip,n,ssn,y\n7.0,2024-01-31,,1706659200,02134,x,1,a\n"
    columns = {"key_column": "ID", "time_column": "2", "label_time_column": "known", "due_column": "due"}
    source = open_source(save(text), **columns, nominal="zip,y", numeric="n", drop="7")
    assert source.roles == ColumnRoles("y", "id", "at", "known", "due", ("ssn",), ("zip",), ("n",))
    [rows] = source.batches()
    assert rows.features.to_pylist() == [{"zip": "02134", "n": None}]
    assert (rows.keys[0].as_py(), *rows.times, *rows.label_times, *rows.due) == (
        "7",
        JANUARY_31,
        NO_TIME,
        JANUARY_31,
    )


def test_what_pandas_and_spark_save_beside_the_columns_is_heeded(tmp_path):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"store": pandas.Categorical([12, 7]), "day": [3.5, 4], "y": ["a", "b"]})
    frame.insert(0, "until", np.array(["9999-12-31", "2024-01-31"], "datetime64[ms]"))
    frame.set_index("day").to_parquet(tmp_path / "frame", use_deprecated_int96_timestamps=True)
    source = open_source(tmp_path / "frame")
    assert (source.roles.target, source.roles.nominal) == ("y", ("store",))
    first = next(source.batches()).features.to_pylist()[0]
    assert first == {"until": datetime(9999, 12, 31), "store": "12", "day": 3.5}


def test_the_parts_of_a_folder_or_a_pattern_are_read_in_order_of_name(rows_of, tmp_path):
    (folder := tmp_path / "shop=a%20b").mkdir()
    for number in (10, 2, 1):
        (folder / f"part-{number}.csv").write_text(f"x,y\n{number},a\n")
    for name, text in {"_SUCCESS": "", ".part-1.crc": "junk", "part-3.csv": "x,y\n"}.items():
        (folder / name).write_text(text)
    for source in (folder, f"{folder}/part-*", list(folder.iterdir())):
        assert rows_of(source) == [({"x": number}, "a") for number in (1, 2, 10)]
    assert rows_of(tmp_path)[0] == ({"shop": "a b", "x": 1}, "a")
    (folder / "part-4.csv").write_text("p,q\n1,a\n")
    with pytest.raises(SourceError, match=r"part-4.csv: it lacks the column 'y'"):
        rows_of(folder)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0 1:5.2 3:2\n1 2:0.7\n", "LIBSVM"),
        ('{"x":{"0":1,"1":2},"y":{"0":"a","1":"b"}}', "whole table"),
        ('{"columns":["x","y"],"data":[[1,"a"]]}', "whole table"),
        (b"SQLite format 3\0", "SQLite"),
    ],
)
def test_a_format_that_is_not_read_is_refused_by_its_name(read, content, cause):
    with pytest.raises(SourceError, match=cause):
        read(content, "data")


def test_the_same_rows_as_other_programs_save_them_read_alike(shared, rows_of):
    forms = shared / "data" / "forms"
    clean = rows_of(forms / "clean.csv")
    for name in [
        "pandas-index.csv",
        "repeated-header.csv",
        "psql.csv",
        "clean.feather",
        "label-case.csv",
    ]:
        assert [(row, label.lower()) for row, label in rows_of(forms / name)] == clean, name
    labels = [label for _, label in clean]
    for name in ["spark", "pandas-named-index.parquet", "repeated-header-nominal.csv", "accounting.csv"]:
        assert [label for _, label in rows_of(forms / name)] == labels, name
    assert {label for _, label in rows_of(forms / "r-NA.csv")} == {"yes", "no", None}
    assert rows_of(forms / "signup-date.csv") == rows_of(forms / "signup-date.parquet")
    assert len({features["card"] for features, _ in rows_of(forms / "long-ids.csv")}) == 30


def test_keys_and_times_come_from_columns_and_are_no_features(save):
    [rows] = open_source(save(CSV), key_column="id", time_column="when").batches()
    assert rows.features.schema.names == ["Soil 1", "Soil 2", "x"]
    assert rows.keys.to_pylist() == ["a", "b"]
    assert rows.times.tolist() == [JANUARY_31, JANUARY_31 + 86_401_500]
    with pytest.raises(SourceError, match="data row 2, column 'id': the key is missing"):
        open_source(save(CSV.replace("\nb,", "\n,")), key_column="id")


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        *(
            (text, None)
            for text in ["2024-01-31T01:00:00+01:00", "2024-01-31T00:00Z", "31/01/2024", "1/31/2024 12:00 AM"]
        ),
        *(
            (text, None)
            for text in ["31.01.2024 00:00", "31 Jan 2024", "2024/01/31", "1706659200", "1706659200000"]
        ),
        ("45322", "excel"),
        ("20240131", "%Y%m%d"),
    ],
)
def test_times_are_read_in_their_usual_spellings(save, text, layout):
    [rows] = open_source(save(f"t,x,kind\n{text},1,a\n"), time_column="t", time_format=layout).batches()
    assert rows.times.tolist() == [JANUARY_31]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2024", "day or the month first"),
        ("45322", "unit .* is unclear"),
        ("", "missing"),
        ("soon", "not a time"),
    ],
)
def test_an_ambiguous_or_bad_time_is_refused(read, text, cause):
    with pytest.raises(SourceError, match=cause):
        read(f"t,x,kind\n{text},1,a\n", time_column="t")


def test_labels_come_from_a_second_file_of_the_same_length(read, save):
    data = "1.5,7\n2.5,3\n0.5,4\n"
    for labels in ("1\n0\n1\n", "class\n1\n0\n1\n"):
        rows = read(data, labels_file=save(labels))
        assert rows[0] == ({"column_1": 1.5, "column_2": 7}, "1")
        assert [label for _, label in rows] == ["1", "0", "1"]
    for labels, cause in (("1\n0\n", "more rows"), ("1\n0\n1\n0\n", "fewer rows")):
        with pytest.raises(SourceError, match=cause):
            read(data, labels_file=save(labels))


@pytest.mark.parametrize(
    ("file", "labels", "rows", "features", "classes"),
    [
        ("kddcup.data_10_percent.gz", None, 494_021, 41, 23),
        ("outdoorStream.csv.gz", None, 4_000, 21, 40),
        ("SEA_training_data.csv.gz", "SEA_training_class.csv", 50_000, 3, 2),
        ("powersupply.arff.gz", None, 29_928, 2, 24),
        ("email_data.arff.gz", None, 1_500, 913, 2),
    ],
)
def test_published_data_sets_are_read_whole(shared, file, labels, rows, features, classes):
    source = open_source(shared / "data" / file, labels_file=labels and str(shared / "data" / labels))
    batches = [(batch.features.num_columns, batch.labels) for batch in source.batches()]
    read_labels = pa.chunked_array([labels for _, labels in batches])
    assert ({width for width, _ in batches}, len(read_labels), len(read_labels.unique())) == (
        {features},
        rows,
        classes,
    )
