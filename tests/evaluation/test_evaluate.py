import csv
import json

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from goowe.cli import main
from goowe.model.model import Model

HOUR, START = 3_600_000, 1_700_000_000_000


def evaluate(*arguments, succeeds=True, learner="naive-bayes"):
    result = CliRunner().invoke(
        main, ["evaluate", *map(str, arguments), "--learner", learner], catch_exceptions=False
    )
    assert (result.exit_code == 0) == succeeds, result.output
    return result.stdout if succeeds else result.stderr


def summary(*arguments, **keywords):
    return json.loads(evaluate(*arguments, "--json", **keywords))


def written(folder, **columns):
    arrow_csv.write_csv(pa.table(columns), folder / "rows.csv")
    return folder / "rows.csv"


def payments(rows=3000, share=0.05):
    """A row an hour, whose amount says something of its label."""
    random = np.random.default_rng(0)
    fraud = random.random(rows) < share
    amount = (random.normal(size=rows) + 2.5 * fraud).round(3)
    return {"time": START + HOUR * np.arange(rows), "amount": amount, "fraud": fraud.astype(int)}


def read_scores(path):
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    if path.suffix == ".jsonl":
        return list(map(json.loads, path.read_text(encoding="utf-8").split("\n")[:-1]))
    with path.open(newline="", encoding="utf-8") as file:
        kinds = {"row": int, "key": str, "predicted": str}
        return [
            {name: kinds.get(name, float)(cell) if cell else None for name, cell in row.items()}
            for row in csv.DictReader(file)
        ]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
def test_scores_have_every_row_and_every_class_however_late(tmp_path, suffix):
    labels = ["ham", "spam", None] * 7000 + ['a "b", é', "ham", "last"]
    keys = [f"k{row}" for row in range(len(labels) - 1)] + ['q"\\,\nz']
    file, out = written(tmp_path, id=keys, x=np.arange(len(labels)) % 3, y=labels), tmp_path / f"s{suffix}"
    evaluate(
        file, "--key-column", "id", "--scores", out, "--predictions", tmp_path / "said", learner="majority"
    )
    rows = read_scores(out)
    assert list(rows[0]) == ["row", "key", "predicted", "p_ham", "p_spam", 'p_a "b", é', "p_last"]
    assert [(row["row"], row["key"]) for row in rows] == list(enumerate(keys))
    assert [row["predicted"] or "" for row in rows] == (tmp_path / "said").read_text().splitlines()
    shares = [list(row.values())[3:] for row in rows]
    assert shares[:3] == [[None] * 4, [1, None, None, None], [0.5, 0.5, None, None]]
    assert shares[-2] == pytest.approx([7000 / 14001, 7000 / 14001, 1 / 14001, None], abs=1e-12)
    assert not [path for path in tmp_path.iterdir() if "partial" in path.name]


def test_keys_and_classes_stay_text_in_a_spreadsheet(tmp_path):
    file = written(tmp_path, id=["=1+1", "-5", "@x", "a"], x=[1, 2, 3, 4], y=["=cmd()", "-1", "-1", "-1"])
    evaluate(file, "--key-column", "id", "--scores", tmp_path / "s.csv", learner="last-label")
    said = [(row["key"], row["predicted"]) for row in read_scores(tmp_path / "s.csv")]
    assert said == [("'=1+1", None), ("-5", "'=cmd()"), ("'@x", "-1"), ("a", "-1")]


@pytest.mark.parametrize(
    ("name", "cause"), [("s.xlsx", ".parquet"), ("rows.csv", "being read"), ("no/s.csv", "folder")]
)
def test_a_bad_place_for_the_scores_is_refused_at_the_start(tmp_path, name, cause):
    before = (file := written(tmp_path, **payments(50))).read_bytes()
    assert cause in evaluate(file, "--scores", tmp_path / name, succeeds=False)
    assert file.read_bytes() == before


def test_every_measure_is_over_the_labelled_rows_from_the_first_label_on(tmp_path):
    data, out = payments(), tmp_path / "s.parquet"
    options = ["--drop", "time", "--label-delay", 500, "--label-fraction", 0.5, "--scores", out]
    found = summary(written(tmp_path, **data), *options)
    scored = [
        (row, str(label))
        for row, label in zip(read_scores(out), data["fraud"], strict=True)
        if row["predicted"]
    ]
    assert found["unscored_rows"] == 3000 - len(scored) == 3000 - found["scored_rows"] > 500
    assert found["accuracy"] == pytest.approx(np.mean([row["predicted"] == label for row, label in scored]))
    losses = [-np.log(max(row[f"p_{label}"] or 0, 2**-23)) for row, label in scored]
    assert found["log_loss"] == pytest.approx(np.mean(losses), abs=1e-5)
    assert found["majority_accuracy"] == pytest.approx(
        np.mean([label == "0" for _, label in scored]), abs=0.002
    )


@pytest.mark.parametrize(("share", "first"), [(0.05, "Rarest class"), (0.45, "Accuracy")])
def test_a_rare_class_comes_first(tmp_path, share, first):
    lines = evaluate(written(tmp_path, **payments(share=share))).splitlines()
    assert lines[2].startswith(first) and sum("its PR-AUC" in line for line in lines) == 1


@pytest.mark.parametrize(
    "late", [["--label-delay", "7d"], ["--label-delay", 168], ["--label-time-column", "known"]]
)
def test_late_labels_are_not_lost_to_the_default_window(tmp_path, late):
    data = payments()
    file = written(tmp_path, known=data["time"] + 168 * HOUR, **data)
    options = [file, "--time-column", "time", *late, *["--drop", "known"] * ("known" not in late)]
    found = summary(*options)
    assert (found["learned"], found["unscored_rows"], found["features"]) == (3000, 169, 1)
    assert "--join-window 7d" in evaluate(*options)
    assert "--join-window 7d" in evaluate(*options, "--join-window", "1d", succeeds=False)


def test_labels_lost_under_a_default_label_are_a_refusal_and_nothing_is_saved(tmp_path):
    options = [
        written(tmp_path, **payments()),
        "--time-column",
        "time",
        "--default-label",
        0,
        "--label-delay",
        700,
    ]
    refusal = evaluate(*options, "--save", tmp_path / "model", succeeds=False)
    assert "window of 24h" in refusal and "--join-window 30d" in refusal and not (tmp_path / "model").exists()
    assert summary(*options, "--join-window", "30d")["late_labels"] == 0


def test_the_saved_model_carries_its_spec(tmp_path):
    data = payments(50)
    file = written(tmp_path, id=np.arange(50), ssn=np.arange(50), end=data["time"] + HOUR, **data)
    roles = ["--key-column", "id", "--time-column", "time", "--due-column", "end", "--drop", "ssn"]
    evaluate(file, *roles, "--save", tmp_path / "model")
    spec = Model.load(tmp_path / "model").options
    assert [name for name in ["id", "ssn", "end", *data] if spec.is_feature(name)] == ["amount"]


def test_columns_that_give_a_rare_label_away_are_named_and_no_others(tmp_path):
    data, random = payments(40_000, 0.002), np.random.default_rng(1)
    fraud = data["fraud"] == 1
    leaks = {
        "status": np.where(fraud, "disputed", random.choice(["paid", "sent"], len(fraud))),
        "refund": pa.array(data["amount"] + 9, mask=~fraud),
        "case": pa.array([f"case-{row}" for row in range(len(fraud))], mask=~fraud),
        "score": random.random(len(fraud)) + fraud,
    }
    file = written(tmp_path, id=[f"row-{row}" for row in range(len(fraud))], **leaks, **data)
    assert {leak["column"] for leak in summary(file, learner="majority")["leaks"]} == set(leaks)
    assert "Likely leak: '" in evaluate(file, learner="majority")


def test_labels_that_come_in_runs_make_no_leak(tmp_path):
    rows = np.arange(3000)
    file = written(
        tmp_path, id=[f"r{row}" for row in rows], same=0 * rows, y=np.where(rows // 500 % 2, "a", "b")
    )
    assert summary(file)["leaks"] == []


def test_what_was_read_is_shown(tmp_path):
    rows = np.arange(200)
    file = written(
        tmp_path,
        **{"unit price": pa.array(rows % 50 / 4, mask=rows % 4 == 0)},
        country=np.array(["DE", "FR", "NL"])[rows % 3],
        joined=[f"2024-01-{row % 28 + 1:02}" for row in rows],
        blank=pa.nulls(200, pa.string()),
        churn=np.where(rows % 7, "stays", "leaves"),
    )
    found, lines = summary(file), [line.split() for line in evaluate(file).splitlines()]
    assert (found["label_column"], found["labels"]) == ("churn", {"stays": 171, "leaves": 29})
    assert [(column["name"], column["kind"], column["missing"]) for column in found["columns"]] == [
        ("unit price", "number", 0.25),
        ("country", "category", 0),
        ("joined", "time", 0),
        ("blank", "empty", 1),
    ]
    assert ["country", "category", "0.0%", "3"] in lines and any(
        line[:3] == ["Label", "column", "churn"] for line in lines
    )


def test_a_wide_file_shows_each_kind_and_stays_short(tmp_path):
    numbers = {f"x{place}": np.random.default_rng(place).random(60) for place in range(300)}
    file = written(tmp_path, **numbers, stray=["a", "b", "c"] * 20, y=["p", "q"] * 30)
    text = evaluate(file)
    assert len(text.splitlines()) < 50 and "stray" in text and "290 more of the kind number" in text
    assert len(summary(file)["columns"]) == 301
