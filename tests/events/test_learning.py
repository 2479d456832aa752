"""What goowe-plus finds in raw events without being told."""

import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from goowe.estimators.pipeline import Label, Pipeline, Row
from goowe.task.hints import hints
from tests.events.support import MINUTE, NOW, log_loss, pipeline, shop

HOUR = 60 * MINUTE


def _han(random, first, count):
    return "".join(map(chr, 0x4E00 + first + random.integers(50, size=count)))


def _date(time):
    return datetime.fromtimestamp(time / 1000, UTC)


# Each makes a row's fields for a class, which nothing but the named thing gives away.
SIGNS = {
    "whole-number ids": lambda random, y, _: {"id": hash((2 * int(random.integers(150)) + y, 1)) % 10**9},
    "text ids": lambda random, y, _: {"id": f"u{2 * random.integers(150) + y}x"},
    "pairs": lambda random, y, _: {
        "a": (a := int(random.integers(9))),
        "b": (a + y) % 2 + 2 * int(random.integers(5)),
    },
    "Chinese": lambda random, y, _: {"text": _han(random, 0, 9) + _han(random, 100 + 50 * y, 2)},
    "Greek": lambda random, y, _: {"text": f"το {random.integers(10**6)} είναι {('ΚΑΛΌ', 'κακό')[y]} σήμερα"},
    "tags": lambda random, y, _: {
        "tags": random.permutation([f"t{y}", *random.integers(99, size=5)]).tolist()
    },
    "dates": lambda random, y, time: {"joined": _date(time - int(random.integers(HOUR)) - 2 * y * HOUR)},
}


@pytest.mark.parametrize("sign", SIGNS)
def test_it_finds(sign):
    random, records = np.random.default_rng(0), []
    for number, y in enumerate(random.integers(2, size=3000).tolist()):
        time = NOW + number * 7 * HOUR
        records += Row(number, {"time": time} | SIGNS[sign](random, y, time), time), Label(number, y, time)
    assert log_loss(records, pipeline().run(records)) < 0.15


def test_it_beats_the_first_tier_alone():
    records = shop(3000)
    alone = log_loss(records, pipeline({"history_mb": 0}).run(records))
    assert log_loss(records, pipeline().run(records)) < 0.9 * alone


def test_a_label_counts_in_history_before_its_row_is_learned_and_a_repeated_row_counts_once():
    records, own = shop(3000), pipeline(default_label="ok")
    own.run(records)
    time = records[-1].time
    row = {"time": time, "card": 5, "shop": "shop-1", "amount": 9.5, "note": "red old book blue new"}
    own.run(Row(f"k{n}", row, time) for n in range(4))
    before, learned = own.score(row), own._task.model.learned
    own.predict("k0", row)
    assert own.score(row) == before
    own.run(Label(f"k{n}", "risk0") for n in range(4))
    assert own.score(row)["risk0"] > 2 * before["risk0"]
    assert own._task.model.learned == learned


def test_labels_that_come_sooner_for_one_class_do_little_harm_and_are_named():
    random, records = np.random.default_rng(0), []
    for number in range(12_000):
        time, y = NOW + number * MINUTE, int(random.random() < 0.3)
        wait = int(random.integers(1, 60) if y else random.integers(500, 2500)) * MINUTE
        records += Row(number, {"time": time, "x": random.normal(y / 2)}, time), Label(number, y, time + wait)
    records.sort(key=lambda record: record.time)
    own = Pipeline(time_field="time", join_window=timedelta(days=2))
    assert log_loss(records, own.run(records)) < 0.62  # A constant has 0.61.
    assert any("--due-field" in hint for hint in hints(own._task.summary()))


def test_plain_numbers_never_load_the_event_tier():
    code = (
        "import sys, goowe; goowe.GOOWEPlus().fit([[n / 7, n % 9] for n in range(999)], [0, 1, 2] * 333);"
        "print([name for name in sys.modules if '.plus.events.' in name])"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert loaded.strip() == "['goowe.learners.plus.events.gate']"


def test_the_example_in_the_docs_runs():
    page = (Path(__file__).parents[2] / "docs" / "events.md").read_text("utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {})
