"""Pausing, and putting another model under pending rows, with no broker."""

import random
from itertools import pairwise

import numpy as np
import pytest

from goowe.errors import GooweError
from goowe.model.changes import changed, successor
from goowe.records.options import RecordOptions
from goowe.storage.formats import MODEL
from tests.task.driver import Driver, label, row

COLOURS = ["red", "green", "blue"]


def truth(number):
    return "hot" if COLOURS[number % 3] == "red" else "cold"


def rows(numbers):
    return [row(n, n, colour=COLOURS[n % 3], size=random.Random(n).random()) for n in numbers]


def labels(numbers, flipped=False):
    return [label(n, {"hot": "cold", "cold": "hot"}[truth(n)] if flipped else truth(n), n) for n in numbers]


def lessons(numbers, flipped=False):
    return [each for pair in zip(rows(numbers), labels(numbers, flipped), strict=True) for each in pair]


def saved(driver):
    return MODEL.read(MODEL.write(driver.task.model.to_arrays()))


def put_in(driver, arrays, family=""):
    task = driver.task
    model = successor(arrays, task.model.options, {}, task.model.rows, task.join.class_names.values())
    task.replace_model(model, family)
    return driver.restart()


def answers(driver, numbers):
    return driver.send(*rows(numbers)).predictions[-len(numbers) :]


@pytest.mark.parametrize("learner", ["goowe", "goowe-plus"])
def test_after_a_rollback_it_answers_as_the_version_did_and_learns_the_pending_rows(learner):
    good, spoilt = (Driver(learner).send(*lessons(range(1200))) for _ in range(2))
    version = saved(spoilt)
    spoilt.send(
        *lessons(range(1200, 2400), flipped=True), *rows(range(2400, 2500)), label(2499, "junk", 2499)
    )
    put_in(spoilt, version)
    assert answers(spoilt, range(3000, 3050)) == answers(good, range(3000, 3050))
    spoilt.send(*labels(range(2400, 2499)))
    assert (spoilt.task.model.learned, spoilt.task.model.classes) == (1299, ["hot", "cold"])
    assert (spoilt.counts["rows_pending"], spoilt.dead_letters) == (50, [])


def is_fraud(number):
    return random.Random(number * 7919 % 1500).random() < 0.3


def payments(numbers, flipped=False):
    """Only a card's past tells its class. Each label comes 50 rows late."""
    for n in numbers:
        yield row(n, n, card=f"card-{n * 7919 % 1500}", amount=random.Random(n).random())
        if n >= 50:
            yield label(n - 50, is_fraud(n - 50) != flipped, n)


def test_a_rollback_takes_back_the_ids_history_and_a_change_of_its_budget_keeps_the_model():
    good, spoilt = (
        Driver("goowe-plus", {"history_mb": 0}, options=RecordOptions(id=("card",))) for _ in range(2)
    )
    for driver in good, spoilt:
        driver.send(*payments(range(100)))
        driver.task.model = changed(driver.task.model, {"history_mb": 8})
        driver.send(*payments(range(100, 5000))).restart()
    version = saved(spoilt)
    put_in(spoilt.send(*payments(range(5000, 10_000), flipped=True)).restart(), version)
    coming = [record for record in payments(range(10_000, 10_200)) if record.side == 0]
    assert spoilt.send(*coming).predictions[-200:] == good.send(*coming).predictions[-200:]
    spoilt.send(*(record for record in payments(range(10_000, 10_250)) if record.side == 1))
    assert (spoilt.task.model.learned, spoilt.counts["rows_pending"]) == (4950 + 250, 0)
    assert sum((said == "true") == is_fraud(int(key)) for key, said, *_ in spoilt.predictions[-200:]) > 190
    for changes in {"history_mb": 0.05}, {"mute": "network"}, {"history_mb": 0, "mute": ""}:
        spoilt.task.model = changed(spoilt.task.model, changes)
        history = spoilt.restart().task.model.learner.history
        assert history is None or 0 < history.nbytes <= 0.05 * 2**20
    assert (history, spoilt.task.model.learned) == (None, 5200)


def foreign_model():
    """Its columns, categories and classes come in another order, and it knows only the colours' names."""
    other = Driver("naive-bayes")
    other.send(row("z", 0, zone=1), label("z", "COLD"), row("y", 0, colour="blue"), label("y", "COLD"))
    other.send(row("x", 0, colour="green"), label("x", "HOT"), row("w", 0, colour="red"), label("w", "COLD"))
    return saved(other)


def test_a_loaded_model_reads_pending_rows_by_name_and_takes_the_streams_spelling():
    driver = Driver("naive-bayes").send(*lessons(range(30)), *rows(range(30, 330)))
    put_in(driver, foreign_model(), "other").send(*labels(range(30, 330)))
    assert driver.task.model.classes == ["cold", "hot"]
    assert [said for _, said, *_ in answers(driver, range(330, 333))] == ["hot", "cold", "cold"]
    assert driver.task.summary().quality.recall_by_class["hot"] > 0.95  # Scored on what was served.


def test_a_model_that_comes_back_finds_its_pending_rows_whole():
    steady, driver = (Driver().send(*lessons(range(600)), *rows(range(600, 900))) for _ in range(2))
    own = saved(driver)
    put_in(put_in(driver, foreign_model(), "other"), own)
    for each in steady, driver:
        each.send(*labels(range(600, 900)))
    assert MODEL.write(saved(driver)) == MODEL.write(saved(steady))


def test_a_pause_scores_labels_and_learns_none_however_the_records_are_cut():
    records = [*lessons(range(900, 2100), flipped=True), *rows([5000]), label(5000, "junk", 5000)]
    runs = []
    for cuts in [0, len(records)], [0, 1, 150, 201, 2001, len(records)]:
        driver = Driver("goowe-plus").send(*lessons(range(900)))
        driver.task.pause(True)
        for start, stop in pairwise(cuts):
            driver.send(*records[start:stop]).restart()
        runs.append((driver.predictions, driver.metrics))
    summary = driver.task.summary()
    assert runs[0] == runs[1]
    assert (summary.learned, summary.control["unlearned"], summary.join.rows_pending) == (900, 1201, 0)
    assert (summary.recent.accuracy, driver.task.model.classes) == (0, ["hot", "cold"])
    assert {learned for *_, learned in driver.predictions[900:]} == {900}
    driver.task.pause(False)
    assert driver.send(*lessons(range(6000, 6010))).task.model.learned == 910


def test_a_flood_of_classes_in_a_pause_costs_the_model_none_of_its_own():
    driver = Driver("naive-bayes").send(*lessons(range(30)))
    driver.task.pause(True)
    for n in range(100, 7000, 300):
        driver.send(*rows(range(n, n + 300)), *(label(k, f"junk {k // 4}", k) for k in range(n, n + 300)))
    driver.task.pause(False)
    driver.restart().send(*lessons(range(8000, 8003)))
    assert (driver.task.model.classes, driver.task.model.learned) == (["hot", "cold"], 33)


def test_a_pause_before_the_first_label():
    driver = Driver()
    driver.task.pause(True)
    assert driver.send(*lessons(range(1100))).restart().task.summary().control["unlearned"] == 1100


@pytest.mark.parametrize(
    "changes",
    [
        {"drop": ["size"]},
        {"nominal": ["size"]},
        {"mute": "neighbours"},
        {"memory_mb": 0.01},
    ],
    ids=str,
)
def test_a_change_keeps_the_model_and_its_pending_rows(changes):
    driver = Driver("goowe-plus").send(*lessons(range(600)), *rows(range(600, 700)))
    driver.task.model = changed(driver.task.model, changes)
    driver.restart().send(*labels(range(600, 650)), *rows([700]), *labels(range(650, 700)))
    model = driver.task.model
    assert [said for _, said, *_ in answers(driver, range(702, 705))] == ["hot", "cold", "cold"]
    assert model.learned == 700
    assert ("size" in model.columns.names) == ("drop" not in changes)
    assert np.count_nonzero(model.columns.nominal) == 1 + ("nominal" in changes)
    assert changed(model, changes) is model


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"mute": "x"}, "no setting 'mute'"), ({"memory_mb": -1}, "above 0"), ({"keep": ["x"]}, "dropped")],
)
def test_a_wrong_change_names_its_cause(changes, cause):
    with pytest.raises(GooweError, match=cause):
        changed(Driver().task.model, changes)
