"""A model saved from half of a history goes on, from JSON bytes, as if the backtest had never stopped."""

import json
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

from goowe.records.options import RecordOptions
from goowe.task.inputs import MergedBatch, SideRecords
from goowe.task.settings import TaskSettings
from goowe.task.task import Task
from tests.evaluation.test_evaluate import evaluate
from tests.task.driver import Record, decoder, raw

ROWS, HALF = 1600, 800
LIVE = 1_750_000_000_000  # Kafka stamps the records after their own times.
ROLES = ["--target", "label", "--key-column", "id", "--time-column", "time", "--drop", "ssn"]
LATE = ["--label-time-column", "known", "--due-column", "due", "--join-window", "30d"]


def bookings():
    """Cancellations are known before the departure, and stays only then."""
    random = np.random.default_rng(0)
    for row in range(ROWS):
        time, lead = datetime(2024, 1, 1) + timedelta(hours=row // 2), int(random.integers(1, 99))
        cancelled = random.random() < lead / 150
        yield {
            "id": f"b{row}",
            "time": time,
            "ssn": row,
            "lead time": lead,
            "price": None if row % 9 == 0 else round(random.random() * 200, 2),
            "meal": str(random.choice(["BB", "HB", "FB"])),
            "member": bool(row % 3),
            "joined": time - timedelta(days=int(random.integers(400))),
            "due": time + timedelta(hours=lead),
            "known": time + timedelta(hours=lead // 2 if cancelled else lead),
            "label": int(cancelled),
        }


def live_step(task, rows, cut):
    """What a plain producer sends from `cut` on. A label follows all rows of its time."""
    features = [
        (row["time"], 0, {k: row[k] for k in row if k not in ("known", "label")}) for row in rows[HALF:]
    ]
    labels = [
        (row["known"], 1, {k: row[k] for k in ("id", "known", "label")})
        for row in rows
        if row["known"] >= cut
    ]
    records = [
        Record(
            side, value["id"].encode(), json.dumps(value, default=datetime.isoformat).encode(), LIVE + place
        )
        for place, (_, side, value) in enumerate(sorted(features + labels, key=lambda each: each[:2]))
    ]
    decode, sides = decoder(task.model.options), []
    for side, read in enumerate((decode.features, decode.labels)):
        own = raw([record for record in records if record.side == side])
        sides.append(SideRecords(read(own), own.offsets, own))
    return MergedBatch(*sides, np.array([record.side == 1 for record in records]))


@pytest.mark.parametrize("write", [parquet.write_table, csv.write_csv])
def test_a_warm_start_with_labels_pending_equals_one_unbroken_backtest(tmp_path, write):
    rows = list(bookings())
    cut = rows[HALF]["time"]
    history = [row | {"known": None, "label": None} if row["known"] >= cut else row for row in rows[:HALF]]
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "whole")
    write(pa.Table.from_pylist(history), tmp_path / "half")
    evaluate(tmp_path / "whole", *ROLES, *LATE, "--scores", tmp_path / "s.parquet", learner="goowe-plus")
    evaluate(tmp_path / "half", *ROLES, *LATE, "--save", tmp_path / "model", learner="goowe-plus")

    settings = TaskSettings(join_window=30 * 86_400_000)
    task = Task.warm_start(tmp_path / "model", RecordOptions(), settings, {})
    output = task.step(live_step(task, rows, cut))
    assert not output.dead_letters
    expected = parquet.read_table(tmp_path / "s.parquet")[HALF:]
    for name, served in zip(task.model.classes, output.predictions.probabilities.T, strict=True):
        assert served.tolist() == expected[f"p_{name}"].to_pylist()
    assert task.quality.total(task.model.classes).rows > ROWS - HALF  # The rows that waited count too.
