import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet
import pytest
from click.testing import CliRunner

from goowe.cli import main
from goowe_replay.recipes.moa import GENERATORS
from goowe_replay.recipes.named import STREAMS


def goowe(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.mark.parametrize("ending", ["arff", "csv", "jsonl", "parquet", "arff.gz"])
def test_a_generated_file_holds_the_streams_rows_exactly(rows_of, tmp_path, ending):
    file = tmp_path / f"loans.{ending}"
    assert goowe("generate", "agrawal", "--seed", 3, "--limit", 500, "-o", file).exit_code == 0
    nominal = [name for name, value in rows_of("agrawal", limit=1)[0][0].items() if isinstance(value, str)]
    assert rows_of(file, nominal=nominal) == rows_of("agrawal", seed=3, limit=500)


@pytest.mark.parametrize("ending", ["arff", "csv", "jsonl", "parquet"])
def test_converting_keeps_awkward_values(rows_of, save, tmp_path, ending):
    texts = ["it's", 'a "b", c', "50% {x}", "back\\slash", "two\nlines", "é", None]
    source = save(
        "".join(json.dumps({"n": 1e-7, "t": text, "label": text}) + "\n" for text in texts), "in.jsonl"
    )
    assert goowe("generate", source, "-o", tmp_path / f"out.{ending}").exit_code == 0
    assert rows_of(tmp_path / f"out.{ending}") == rows_of(source)


@pytest.mark.parametrize("ending", ["arff", "csv", "jsonl", "parquet"])
def test_converting_keeps_names_times_and_long_ids(rows_of, tmp_path, ending):
    columns = {
        "unit price, net": [1.5, None, 3.0],
        "id": [2**60 + 1, 2**60, 1],
        "at": pa.array([0, 1_706_659_200_123, None], pa.timestamp("ms")),
        "for": pa.array([-1500, 10**11, 0], pa.duration("ms")),
        "new": [True, None, False],
        "mixed": ["7", "x", "n/a"],
        "nothing": pa.nulls(3),
        "y": ["a", "b", "a"],
    }
    pyarrow.parquet.write_table(pa.table(columns), source := tmp_path / "in.parquet")
    assert goowe("generate", source, "-o", tmp_path / f"out.{ending}").exit_code == 0
    assert rows_of(tmp_path / f"out.{ending}", nominal="new") == rows_of(source, nominal="new")


def test_text_written_to_csv_is_no_formula_and_standard_input_converts():
    texts = ["=1+2", "@SUM(A1)", "+A1", "-2+3", "-1"]
    lines = "".join(json.dumps({"n": -4, "label": text}) + "\n" for text in texts)
    _, *rows = csv.reader(
        io.StringIO(goowe("generate", "-", input=io.BufferedReader(io.BytesIO(lines.encode()))).stdout)
    )
    assert rows == [["-4", cell] for cell in ["'=1+2", "'@SUM(A1)", "'+A1", "'-2+3", "-1"]]


def test_a_failed_conversion_leaves_the_old_file_as_it_was(save, tmp_path):
    (output := tmp_path / "out.csv").write_text("precious")
    result = goowe("generate", save("a,kind\n" + "123456789,x\n" * 200_000 + "1,y,bad\n"), "-o", output)
    assert result.exit_code == 1 and "has 3 values" in result.stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "precious")]


def test_an_output_that_cannot_be_written_is_refused(tmp_path):
    assert "--output-format" in goowe("generate", "sea", "-o", tmp_path / "sea.xlsx").stderr
    assert "cannot be written" in goowe("generate", "sea", "-o", tmp_path / "absent" / "sea.csv").stderr


def test_streams_lists_every_name():
    listing = goowe("streams").stdout
    assert all(
        name in listing for name in [*GENERATORS, "CovPokElec", *(stream.name for stream in STREAMS.values())]
    )
    assert [
        json.loads(line)["name"].lower() for line in goowe("streams", "--json").stdout.splitlines()
    ] == list(STREAMS)
