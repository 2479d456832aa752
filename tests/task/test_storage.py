import random

import pytest

from goowe.errors import GooweError
from goowe.model.model import Model
from goowe.task.join.spill import Budget, SpillingTable
from tests.task.driver import Driver, label, row


def test_any_changed_or_missing_byte_of_a_model_file_is_refused(tmp_path):
    path, chance = tmp_path / "model", random.Random(1)
    Driver().send(row("a"), label("a", "yes")).task.model.save(path)
    whole = path.read_bytes()
    assert Model.load(path).classes == ["yes"]
    for at in [*range(45), *chance.sample(range(len(whole)), 30)]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(GooweError, match=r"damaged|format version"):
                Model.load(path)


def test_rows_past_the_memory_budget_are_mapped_and_give_the_same_results(tmp_path):
    rows = [row(i, x=i % 7, y=i % 3) for i in range(6000)]
    labels = [label(i, i % 7 > 3) for i in range(6000)]
    folder = tmp_path / "state"
    mapped, plain = Driver(table=SpillingTable({}, Budget(0, folder))), Driver()
    for driver in (mapped, plain):
        driver.send(*rows[:3000]).send(*rows[3000:]).send(*labels[::-1], row("last", x=6, y=0))
    assert folder.is_dir()
    assert not list(folder.iterdir())
    assert mapped.predictions[-1][1] == "true"
    assert (mapped.predictions, mapped.weights) == (plain.predictions, plain.weights)


def test_each_pending_row_is_stored_once_however_many_snapshots_find_it():
    driver = Driver()
    for start in range(0, 1000, 10):
        driver.send(*(row(i) for i in range(start, start + 10)))
        if start % 100 == 90:
            driver.state()
    assert sum(map(len, driver.stored.values())) == 1000
    assert len(driver.stored) == 10


def test_rows_of_many_small_steps_lie_in_few_segments_and_meet_their_labels_in_any_order():
    rows = [row(i, x=i % 7) for i in range(600)]
    labels = [label(i, i % 7 > 3) for i in [*range(100), *range(599, 99, -2), *range(100, 600, 2)]]
    stepwise, whole = Driver(), Driver().send(*rows, *labels, row("last", x=6))
    for start in range(0, 600, 3):
        stepwise.send(*rows[start : start + 3])
        assert len(stepwise.table) <= 12
    for start in range(0, 600, 20):
        stepwise.send(*labels[start : start + 20])
    assert not stepwise.table
    assert stepwise.send(row("last", x=6)).predictions == whole.predictions
