from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goowe_replay import SourceError, open_source

HEADER = """% A comment
@RELATION r
@attribute 'a b' REAL
@attribute c {1,'x, y',
    z}
@attribute kind {p,q}
@data
"""
ROWS = [({"a b": 1.5, "c": "x, y"}, "q"), ({"a b": 0, "c": "1"}, "p"), ({"a b": None, "c": None}, None)]
FORMS = {
    "plain": "1.5,'x, y',q\n0,1,p\n?,?,?\n",
    "as MOA writes": "\n1.5,'x, y',q,\n0.0,1,p,\n?,?,?,\n",
    "a stray comma": "1.5,'x, y',q\n0,1,p,\n?,?,?",
    "spaces": "1.5 , 'x, y' , q\n0, 1, p\n? , ?, ?\n",
    "tabs": "1.5\t'x, y'\tq\n0\t1\tp\n?\t?\t?\n",
    "both quotes": "1.5,\"x, y\",'q'\r\n0,'1',p\r\n?,?,?\r\n",
    "comments": "% one\n1.5,'x, y',q % two\n0,1,p\n%\n?,?,?\n",
    "sparse": "{0 1.5, 1 'x, y', 2 \"q\"}\n{}\n{0 ?,1 ?,2 ?}\n",
    "weights": "1.5,'x, y',q,{2}\n{},{0.5}\n?,?,?\n",
}


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_every_form_of_the_same_rows_reads_alike(read, data):
    assert read(HEADER + data, "data.arff") == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER, "no rows"),
        (HEADER + "1,z,p\n1,w,p\n", "data row 2 has 'w' for 'c', which is not one of its declared values"),
        (HEADER + "one,z,p\n", "'one' for 'a b', which is not a number"),
        (HEADER + "1,z\n", "2 values for 3 attributes"),
        (HEADER + "1,z,p,\n1,z,p,q\n", "4 values for 3 attributes"),
        (HEADER + "{3 p}\n", "index"),
        (HEADER.replace("@data", ""), "no @data"),
        (HEADER.replace("REAL", "relational"), "relational"),
        (HEADER.replace("REAL", "float"), "unknown type"),
        (HEADER.replace("{p,q}", "numeric") + "1,z,2\n", "'kind', is numeric"),
    ],
    ids=range(10),
)
def test_bad_arff_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(SourceError, match=cause):
        read(text, "data.arff")


def test_a_numeric_target_is_read_once_it_is_called_nominal(read):
    text = HEADER.replace("{p,q}", "integer") + "1,z,2\n"
    assert read(text, "data.arff", nominal=["kind"])[0][1] == "2"


@pytest.mark.parametrize("comment", ["", " % read row by row"])
def test_dates_are_times_and_a_quoted_question_mark_is_text(save, comment):
    header = (
        "@relation r\n@attribute d date 'dd.MM.yyyy HH:mm'\n@attribute s string\n@attribute k {a}\n@data\n"
    )
    [rows] = open_source(save(f"{header}'02.01.1970 00:01','?',a{comment}\n?,?,a\n", "data.arff")).batches()
    assert rows.features.to_pydict() == {"d": [datetime(1970, 1, 2, 0, 1), None], "s": ["?", None]}


texts = st.text("ab ,'\"%{}?\\\té", max_size=5)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.floats(allow_nan=False), texts, texts), min_size=1, max_size=4),
    st.sampled_from(["'", '"']),
    st.sampled_from([",", ", ", " ,"]),
    st.booleans(),
)
def test_quoted_values_are_read_back_exactly(save, rows, quote, comma, sparse):
    def quoted(text):
        return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote

    declared = ",".join(quoted(label) for _, _, label in rows)
    lines = [f"@relation r\n@attribute n real\n@attribute s string\n@attribute k {{{declared}}}\n@data"]
    for number, text, label in rows:
        cells = [repr(number), quoted(text), quoted(label)]
        lines.append(
            "{" + comma.join(f"{i} {cell}" for i, cell in enumerate(cells)) + "}"
            if sparse
            else comma.join(cells)
        )
    [found] = open_source(save("\n".join(lines), "data.arff"), labelled=False).batches()
    assert found.features.to_pylist() == [dict(zip("nsk", row, strict=True)) for row in rows]


REFUSED = {
    "farff-many_types": "a date",
    "liac-issue69": "numeric",
    "moa-small_classification": "numeric",
    "scipy-nodata": "no rows",
    "scipy-test7": "a date",
    "scipy-test9": "relational",
    "weights-simple_weight": "numeric",
    "weka-FilterTest": "a date",
    "weka-airline": "a date",
}


def test_other_projects_arff_samples_are_read_whole_or_refused_with_the_cause(shared, rows_of):
    files = sorted((shared / "data" / "arff-forms").glob("*.arff"))
    assert files
    for file in files:
        options = {}
        if file.stem in REFUSED:
            with pytest.raises(SourceError, match=REFUSED[file.stem]):
                open_source(file)
            if REFUSED[file.stem] in ("no rows", "relational"):
                continue
            options = {"target": "1", "nominal": ["1"]}
        data = file.read_bytes().lower().partition(b"\n@data")[2].splitlines()
        assert len(rows_of(file, **options)) == sum(line.strip()[:1] not in (b"", b"%") for line in data), (
            file
        )
