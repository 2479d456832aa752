import doctest
import importlib
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from goowe import GOOWE, Classifier, GOOWEPlus
from goowe.errors import GooweError
from goowe.estimators.checks import MisfitWarning
from goowe.evaluation.prequential import Evaluation
from goowe.limits import MAX_CLASSES
from goowe.model.model import Model
from goowe_replay.rows import Rows
from goowe_replay.schedule import schedule

TWICE = {"a.b": 1, "a": {"b": 2}}


@pytest.fixture(scope="module")
def stream():
    """Rows with a nominal column, missing values, and a column and a class that come late."""
    rng, rows, labels = np.random.default_rng(0), [], []
    for row in range(5000):
        size, colour = rng.random(), str(rng.choice(["red", "green", "blue"]))
        rows.append(
            {"size": size if row % 7 else None, "colour": colour, "late": row % 5 if row > 900 else None}
        )
        labels.append(0 if row > 1200 and colour == "red" else 10 if size > 0.5 else 2)
    return rows, labels


@pytest.fixture(scope="module")
def trained(stream):
    model = GOOWE()
    for x, y in zip(*stream, strict=True):
        model.predict_one(x | {"never learned": 1})
        model.learn_one(x, y)
    return model


def state(model):
    return model.__getstate__()


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pa.Table.from_pylist,
        pa.RecordBatch.from_pylist,
        lambda rows: pl.DataFrame(rows, infer_schema_length=None).cast({"colour": pl.Categorical}),
        lambda rows: pd.DataFrame(rows, index=[f"r{i}" for i in range(len(rows))]).astype(
            {"colour": "category"}
        ),
        lambda rows: {name: [row[name] for row in rows] for name in rows[0]},
    ],
    ids=["dicts", "table", "batch", "polars", "pandas", "columns"],
)
def test_every_kind_of_table_gives_the_model_that_one_row_at_a_time_gives(stream, trained, convert):
    rows, labels = stream
    model = GOOWE().partial_fit(convert(rows[:700]), pd.Series(labels[:700]))
    model.partial_fit(convert(rows[700:]), pa.array(labels[700:]))
    assert model.features == trained.features
    assert model.classes_.tolist() == [0, 2, 10]
    last = rows[-200:]
    expected = [[trained.predict_proba_one(x)[label] for label in (0, 2, 10)] for x in last]
    assert_array_equal(model.predict_proba(convert(last)), expected)
    assert model.predict(convert(last)).tolist() == [trained.predict_one(x) for x in last]
    assert np.mean(model.predict(convert(last)) == labels[-200:]) > 0.85


@pytest.mark.parametrize("learner", ["goowe", "goowe-plus"])
def test_one_row_at_a_time_gives_the_model_that_evaluate_gives(stream, learner, tmp_path):
    rows, labels = (part[:1500] for part in stream)
    ours, theirs = Classifier(learner), Model(learner)
    for row, (x, y) in enumerate(zip(rows, labels, strict=True)):
        if row % 100 < 50:
            ours.predict_one(x)
        ours.learn_one(x, y)
    batch = Rows(pa.RecordBatch.from_pylist(rows), pa.array(map(str, labels)))
    Evaluation(theirs).finish(schedule([batch]))
    ours.save(tmp_path / "model")
    np.testing.assert_equal(Model.load(tmp_path / "model").to_arrays(), theirs.to_arrays())


def test_an_arrays_columns_are_named_by_position():
    x = np.random.default_rng(0).integers(0, 4, (1200, 12))
    y, single = np.where(x[:, 11] % 2, "odd", "even"), GOOWE(nominal=[11], drop=[0])
    for row, label in zip(x, y, strict=True):
        single.learn_one(dict(enumerate(row)), label)
    model = GOOWE(nominal=[11], drop=[0]).fit(x[:5], ["forgotten"] * 5).fit(x, y)
    assert state(model) == state(single) and "0" not in model.features
    assert_array_equal(model.predict(x.tolist()), y)


def test_before_any_label_there_is_no_prediction():
    model = GOOWE()
    assert (model.predict_one({"a": 1}), model.predict_proba_one({"a": 1})) == (None, {})
    assert model.predict([[1], [2]]).tolist() == [None, None]


def test_labels_that_name_one_class_come_back_as_the_first_of_them():
    model = GOOWE()
    for label in (1, 1.0, "1", True):
        model.learn_one({"a": 1}, label)
    assert repr(model.predict_one({"a": 1})) == "1" and len(model.classes_) == 1


def test_a_declared_class_has_a_column_before_it_is_learned():
    model = GOOWE().partial_fit([[1.0]], ["b"], classes=["c", "a", "b"])
    assert model.predict_proba([[1.0]]).tolist() == [[0, 1, 0]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.partial_fit([{"new": "x"}, TWICE], ["new", 2]), "Row 1: The field 'a.b'"),
        (lambda m: m.partial_fit([{}], pd.DataFrame({"a": [1], "b": [2]})), "y must be one column"),
        (lambda m: m.partial_fit([{"new": 1}] * 2, ["new", None]), "Row 1: The label is missing"),
        (lambda m: m.partial_fit([{"new": 1}], [2, 2]), "1 rows, but y has 2"),
        (lambda m: m.partial_fit([{}] * MAX_CLASSES, range(100, 100 + MAX_CLASSES)), "probably an id"),
        (lambda m: m.learn_one(TWICE, 2), "'a.b' appears twice"),
        (lambda m: m.learn_one({"new": 1}, [2]), "not a single value"),
        (lambda m: m.predict(np.zeros((2, 3))), "none of the model's columns"),
        (lambda m: m.predict(np.zeros(3)), "2-D"),
        (lambda m: m.predict({"size": 1}), "predict_one"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause_and_changes_nothing(trained, call, cause):
    before = state(trained)
    with pytest.raises(ValueError, match=cause):
        call(trained)
    assert state(trained) == before


def test_a_saved_or_copied_model_goes_on_as_the_original_does(stream, trained, tmp_path):
    rows, labels = stream
    half = GOOWE().fit(rows[:2222], labels[:2222])
    half.save(tmp_path / "model")
    for copy in (GOOWE.load(tmp_path / "model"), pickle.loads(pickle.dumps(half))):
        assert state(copy.partial_fit(rows[2222:], labels[2222:])) == state(trained)
    with pytest.raises(GooweError, match="holds the learner goowe"):
        GOOWEPlus.load(tmp_path / "model")


def test_the_workers_model_and_the_classifier_open_each_others_files(stream, trained, tmp_path):
    trained.save(tmp_path / "ours")
    Model.load(tmp_path / "ours").save(tmp_path / "exported")
    exported, row = Classifier.load(tmp_path / "exported"), stream[0][-1]
    assert exported.predict_proba_one(row) == {str(k): v for k, v in trained.predict_proba_one(row).items()}


def test_the_classifiers_load_no_kafka_client_and_need_no_other_learning_library():
    code = """
import sys
sys.modules.update(river=None, sklearn=None)
import goowe
assert "numpy" not in sys.modules
from goowe import GOOWE
assert GOOWE().fit([[1.0]], ["a"]).predict_one({0: 1.0}) == "a"
assert not {"faust", "aiokafka", "confluent_kafka"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_value_of_an_unexpected_kind_costs_that_value_alone(trained):
    row = {"colour": "red", "late": 1}
    assert trained.predict_proba_one(row | {"size": "abc"}) == trained.predict_proba_one(row | {"size": None})
    assert trained.predict_proba_one(row | {"size": "0.7"}) == trained.predict_proba_one(row | {"size": 0.7})


def test_selectors_have_the_command_lines_syntax_and_must_match_a_column_of_a_table():
    frame = pd.DataFrame({"Leak": [1], "Soil1": [1], "card": [{"id": 1}], "unit price": [2]})
    model = GOOWE(drop=["leak", "soil*,card"]).fit(frame, ["a"])
    assert model.features == ["unit price"] and model.predict(frame).tolist() == ["a"]
    with pytest.raises(ValueError, match=r"drop names 'leek'.*Did you mean 'Leak'"):
        GOOWE(drop=["leek"]).fit(frame, ["a"])
    with pytest.warns(MisfitWarning, match="nominal 'zap' has matched no field"):
        GOOWE(nominal=["zap"]).fit([{"zip": 1}] * 300, ["a"] * 300)


def test_a_renamed_or_absent_column_is_named_and_a_narrow_array_is_refused():
    x, y = np.arange(1800).reshape(-1, 3), ["a", "b"] * 300
    model = GOOWE().fit(pd.DataFrame(x, columns=["amount", "age", "size"]), y)
    with pytest.warns(MisfitWarning, match="'amount' is absent; 'Amount' may be its new name"):
        model.predict(pd.DataFrame(x, columns=["Amount", "age", "size"]))
    with pytest.warns(MisfitWarning, match="'age' is absent"):
        model.predict_one({"amount": 1, "size": 2})
    with pytest.raises(ValueError, match="X has 2 columns, but the model has learned from 3"):
        GOOWE().fit(x, y).predict(x[:, :2])


def test_a_frame_of_labels_a_sparse_matrix_and_wide_integers_are_taken():
    x, y = np.eye(4)[np.arange(40) % 4], ["a", "b"] * 20
    assert state(GOOWE().fit(sparse.csr_matrix(x), pd.DataFrame({"y": y}))) == state(GOOWE().fit(x, y))
    ids = [2**64 - 1 - row % 3 for row in range(40)]
    frames = pl.DataFrame({"id": pl.Series(ids, dtype=pl.Int128)}), pd.DataFrame({"id": np.uint64(ids)})
    for frame in frames:
        assert GOOWE(nominal="id").fit(frame, y)._model.columns.categories(0) == list(map(str, ids[:3]))


@pytest.mark.parametrize("others", [[1, 2], [1, "x"]])
def test_a_pandas_category_of_integers_holds_categories(others):
    frame = pd.DataFrame({"shop": pd.Categorical([17, 4] * 200), "z": others * 200})
    assert GOOWE().fit(frame, ["a"] * 400)._model.columns.categories(0) == ["17", "4"]


@pytest.mark.parametrize(
    "module", ["estimators.classifier", "estimators.river", "estimators.sklearn", "values.selectors"]
)
def test_the_examples_in_the_docstrings_run(module):
    failed, attempted = doctest.testmod(importlib.import_module(f"goowe.{module}"))
    assert attempted and not failed


def test_the_examples_in_the_docs_run(tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert len(examples) >= 4
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples), {})
