"""Quix Streams, exactly-once, with River's 10-tree ARF. The model and the pending rows are never saved.

Its one argument is a JSON file of settings. It runs in an environment of its own.
"""

import json
import sys
from io import BytesIO
from pathlib import Path

import fastavro
from quixstreams import Application, message_context
from river.forest import ARFClassifier

PREFIX = 10

settings = json.loads(Path(sys.argv[1]).read_text())
schemas = {name: fastavro.parse_schema(json.loads(text)) for name, text in settings["schemas"].items()}
prefix = bytes.fromhex(settings["prefix"])
model = ARFClassifier(n_models=10, seed=1)
pending: dict[bytes, dict[str, float]] = {}
early_labels: dict[bytes, str] = {}
learned = 0


def learn(row: dict[str, float], label: str) -> None:
    global learned
    model.learn_one(row, label)
    learned += 1


def on_features(value: bytes, key: bytes, time: int, _: object) -> bytes:
    row = fastavro.schemaless_reader(BytesIO(value[PREFIX:]), schemas["features"])
    del row["_step"]
    probabilities, origin, output = model.predict_proba_one(row), message_context(), BytesIO()
    prediction = {
        "label": max(probabilities, key=probabilities.get, default=None),
        "probabilities": probabilities,
        "learned": learned,
        "time": time,
        "partition": origin.partition,
        "offset": origin.offset,
    }
    fastavro.schemaless_writer(output, schemas["prediction"], prediction)
    if key in early_labels:
        learn(row, early_labels.pop(key))
    else:
        pending[key] = row
    return prefix + output.getvalue()


def on_label(value: bytes, key: bytes, *_: object) -> None:
    label = fastavro.schemaless_reader(BytesIO(value[PREFIX:]), schemas["label"])["label"]
    if key in pending:
        learn(pending.pop(key), label)
    else:
        early_labels[key] = label


app = Application(
    settings["broker"],
    consumer_group=settings["name"],
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=1.0,  # Its default, 5 s, is longer than a timed run.
    state_dir=settings["folder"],
    loglevel="WARNING",
)
features, labels, predictions = (
    app.topic(settings[kind], value_deserializer="bytes", value_serializer="bytes")
    for kind in ("features", "labels", "predictions")
)
predicted = app.dataframe(features).apply(on_features, metadata=True).to_topic(predictions)
# `concat` makes Quix read the two topics in the order of their times.
predicted.concat(app.dataframe(labels).update(on_label, metadata=True))
app.run()
