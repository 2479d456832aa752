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

from goowe import GOOWE, Classifier, GOOWEPlus
from goowe.errors import GooweError
from goowe.evaluation.prequential import Evaluation
from goowe.limits import MAX_CLASSES
from goowe.model.model import Model
from goowe_replay.rows import Rows
from goowe_replay.schedule import schedule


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
    assert state(model) == state(trained)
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
    assert repr(model.predict_one({"a": 1})) == "1" and len(model.classes_) == 2


def test_a_declared_class_has_a_column_before_it_is_learned():
    model = GOOWE().partial_fit([[1.0]], ["b"], classes=["c", "a", "b"])
    assert model.predict_proba([[1.0]]).tolist() == [[0, 1, 0]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.partial_fit([{"new": "x"}, {"size": "abc"}], ["new", 2]), "Row 1: The field 'size'"),
        (lambda m: m.partial_fit(pd.DataFrame({"size": [1, "abc"]}), [2, 2]), "Row 1: The field 'size'"),
        (lambda m: m.partial_fit([{"new": 1}] * 2, ["new", None]), "Row 1: The label is missing"),
        (lambda m: m.partial_fit([{"new": 1}], [2, 2]), "1 rows, but y has 2"),
        (lambda m: m.partial_fit([{}] * MAX_CLASSES, range(100, 100 + MAX_CLASSES)), "probably an id"),
        (lambda m: m.learn_one({"new": 1, "size": "abc"}, 2), "'size' is numeric"),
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


def test_the_examples_in_the_docs_run(tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert len(examples) >= 4
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples), {})
