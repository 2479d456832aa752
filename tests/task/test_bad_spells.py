"""Wrong clocks, back-fills, silent feeds, floods of labels and due times, from JSON bytes."""

import json
import random

import pytest

from goowe.records.options import RecordOptions
from goowe.task.hints import hints
from goowe.task.join.classes import MOST_KEPT_IN_FLOOD
from goowe.task.settings import TaskSettings
from goowe.task.task import Task
from tests.task.driver import HOUR, NOW, Driver, Record, label, row

YEAR = 8766 * HOUR
MINUTE = 60_000


def in_pieces(driver, records, seed=1):
    chance, start = random.Random(seed), 0
    while start < len(records):
        driver.send(*records[start : (start := start + chance.choice([1, 7, 90, 700]))])
        if chance.random() < 0.2:
            driver.restart()
    return driver


def both_ways(records, **settings):
    """The result in one step, which must equal that in pieces with restarts."""
    whole = Driver("naive-bayes", **settings).send(*records)
    cut = in_pieces(Driver("naive-bayes", **settings), records)
    for part in ("predictions", "metrics", "dead_letters", "counts"):
        assert getattr(cut, part) == getattr(whole, part), part
    assert cut.task.summary() == whole.task.summary()
    return whole


@pytest.mark.parametrize("run", [3, 200])
def test_a_run_of_rows_stamped_a_year_ahead_expires_nothing(run):
    records = [row(i, i) for i in range(10)] + [row(f"wild {i}", YEAR + i) for i in range(run)]
    counts = both_ways(records + [label(i, "yes", HOUR) for i in range(10)]).counts
    assert (counts["learned"], counts["rows_expired"]) == (10, 0)


def test_the_clock_does_not_run_ahead_of_kafka_however_long_the_run():
    records = [row(i, i, at=NOW + i + (YEAR if i >= 10 else 0)) for i in range(6000)]
    driver = Driver(options=RecordOptions(time_field="at")).send(*records, label(0, "yes", HOUR))
    assert (driver.counts["learned"], driver.counts["rows_expired"]) == (1, 0)


@pytest.mark.parametrize("before", [0, 100])
def test_the_clock_comes_back_from_a_false_leap(before):
    wild = [row(None, YEAR + i) for i in range(600 if before else 10)]
    live = [row(i, i * 10 * MINUTE) for i in range(2000)]
    assert both_ways(live[:before] + wild + live[before:]).counts["rows_pending"] == 145 + 2


def test_a_back_fill_and_the_live_rows_around_it_all_get_their_labels():
    live = [row(i, i * 1000) for i in range(400)]
    old = [row(f"old {i}", -YEAR + i * HOUR) for i in range(3000)]
    labels = [label(record.key, "yes", record.time - NOW + HOUR) for record in old + live]
    driver = both_ways(live[:300] + old + live[300:] + labels)
    assert (driver.counts["learned"], driver.dead_letters) == (3400, [])


def booking(key, time, due):
    return row(key, time, x=1.0, _due=NOW + due)


def test_rows_are_learned_at_their_due_times_in_any_order_or_when_a_later_label_comes():
    dues = random.Random(1).sample(range(10, 1010), 1000)
    records = [booking(i, 0, due * HOUR) for i, due in enumerate(dues)]
    records += [label(i, i % 2, 1) for i, due in enumerate(dues) if due != 500]
    for hour in range(1, 1011):
        records += [row(None, hour * HOUR + 1)] * 4
        records += [label(dues.index(500), 0, hour * HOUR + 1)] * (hour == 510)
    learned = [count for *_, count in both_ways(records).predictions[1003::4]]
    assert learned == [min(max(0, hour - 9), 1000) - (500 <= hour <= 510) for hour in range(1, 1011)]


def test_with_a_default_label_the_window_closes_at_the_due_time():
    rows = [booking("soon", 0, HOUR), booking("late", 0, 30 * HOUR), row("plain")]
    driver = Driver(default_label="no").send(*rows)
    closed = [driver.send(*[row(None, hour * HOUR)] * 5).counts["rows_defaulted"] for hour in (1, 2, 25, 31)]
    assert closed == [0, 1, 2, 3]


def test_a_corrected_label_counts_while_its_row_waits_and_a_repeat_of_the_row_is_not_learned():
    records = [row("a"), label("a", "fraud"), row("a"), label("a", "reversed"), label("a", "reversed")]
    driver = Driver(default_label="fine").send(*records).restart().send(*[row(None, 25 * HOUR)] * 5)
    assert (driver.task.model.classes, driver.dead_letters) == (["reversed"], [])
    assert [driver.counts[name] for name in ("learned", "labels_corrected", "labels_repeated")] == [1, 1, 1]


def payments(count, share, sent):
    """Frauds are reported 100 rows later, or when `sent` says; None for never."""
    chance, timed = random.Random(1), []
    for i in range(count):
        fraud = chance.random() < share
        timed.append(row(i, i * MINUTE, x=chance.gauss(5 * fraud, 1)))
        if fraud and (at := sent(i + 100)) is not None:
            timed.append(label(i, "fraud", at * MINUTE))
    return sorted(timed, key=lambda record: record.time)


def test_a_dead_feed_teaches_nothing_and_says_so():
    driver = both_ways(payments(9000, 0.1, lambda at: at if at < 4000 else None), default_label="fine")
    # Labels take 100 rows, so the rows before 3,800 had outwaited theirs.
    assert 3700 < driver.counts["learned"] <= 3800
    assert driver.counts["learned"] + driver.counts["rows_in_silence"] + driver.counts["rows_pending"] == 9000
    assert any("quieter" in hint for hint in hints(driver.task.summary()))


def test_one_slow_label_keeps_rows_that_may_have_lost_theirs_from_being_learned():
    records = payments(9000, 0.1, lambda at: at if at < 4000 else None)
    records = sorted(
        [*records, row("slow", 0, x=5), label("slow", "fraud", 1300 * MINUTE)], key=lambda r: r.time
    )
    assert Driver(default_label="fine").send(*records).counts["learned"] < 4000 - 1300


@pytest.mark.parametrize(("backlog", "left_out"), [(True, range(1)), (False, range(700, 1700))])
def test_after_a_stall_no_fraud_is_learned_as_honest_and_learning_goes_on(backlog, left_out):
    records = payments(9000, 0.1, lambda at: (4700 if backlog else None) if 4000 <= at < 4700 else at)
    driver = both_ways(records, default_label="fine")
    assert driver.counts["rows_in_silence"] in left_out
    assert driver.task.summary().quality.precision_by_class["fraud"] > 0.95


def test_a_rare_class_on_a_quiet_feed_is_learned_as_ever():
    assert Driver(default_label="fine").send(*payments(20_000, 0.002, int)).counts["rows_in_silence"] == 0


def labelled(names, first=0):
    pairs = ((row(i, i, x=float(len(name))), label(i, name, i)) for i, name in enumerate(names, first))
    return [record for pair in pairs for record in pair]


def test_junk_labels_that_match_no_row_take_no_place():
    driver = Driver().send(*(label(f"none {i}", f"junk {i}") for i in range(300)), *labelled(["yes", "no"]))
    assert (driver.task.model.classes, driver.dead_letters) == (["yes", "no"], [])


def test_a_flood_of_new_labels_gives_its_places_back_and_real_classes_go_on():
    names = [["yes", "no"][i % 4 // 2] if i % 2 else f"id-{i}" for i in range(1500)] + ["maybe"] * 10
    waiting = row("waits", 100, x=3.0)
    records = labelled(names)
    driver = both_ways([*records[:200], waiting, *records[200:], label("waits", "yes", 2000)])
    assert sorted(driver.task.model.classes) == ["maybe", "no", "yes"]
    assert driver.predictions[-1][2].keys() == {"maybe", "no", "yes"}
    [(side, cause, count)] = driver.task.summary().dead_letters
    assert (side, "probably an id" in cause, count) == ("labels", True, 750 - 127 + 2)


def test_a_burst_of_new_labels_is_cut_short_but_a_long_tail_of_classes_is_not():
    driver = Driver("majority").send(*labelled(["a", "b"] * 100 + [f"id-{i}" for i in range(100)]))
    assert (driver.task.model.classes, driver.counts["labels_refused"]) == (["a", "b"], 52)
    names = random.Random(1).choices(range(250), [1 / rank for rank in range(1, 251)], k=3000)
    assert Driver("majority").send(*labelled([f"c{name}" for name in names])).counts["labels_refused"] == 0


def test_an_endless_flood_leaves_a_bounded_number_of_rows_waiting():
    driver = Driver("majority").send(*labelled([f"id-{i}" for i in range(MOST_KEPT_IN_FLOOD + 3000)]))
    counts = driver.restart().counts
    assert counts["rows_pending"] == MOST_KEPT_IN_FLOOD
    assert counts["rows_pending"] + counts["rows_expired"] == counts["labels_refused"]


def test_rows_whose_labels_may_have_been_skipped_do_not_get_the_default():
    driver = Driver(default_label="fine").send(row("a"), row("b"))
    driver.task.join.note_lost_labels()
    counts = driver.restart().send(row("c"), *[row(None, 25 * HOUR)] * 5).counts
    assert (counts["rows_in_silence"], counts["rows_defaulted"]) == (2, 1)


def test_a_stream_of_82_classes_loses_no_label():
    names = random.Random(1).choices(
        [f"topic {i}" for i in range(82)], [1 / i**1.5 for i in range(1, 83)], k=11_000
    )
    driver = Driver("majority").send(*labelled(names))
    assert (driver.counts["learned"], len(driver.task.model.classes)) == (11_000, len(set(names)))


def test_other_spellings_are_the_same_class_and_only_named_classes_are_taken():
    assert both_ways(labelled(["yes", "No", "true", "NO", "0"])).task.model.classes == ["yes", "No"]
    driver = Driver(classes=("ham", "spam")).send(*labelled(["Spam", "eggs", "ham"]))
    assert (driver.task.model.classes, len(driver.dead_letters)) == (["spam", "ham"], 1)


def test_pending_rows_keep_their_values_when_columns_come_and_go():
    chance, records = random.Random(1), []
    for i in range(4000):
        extra = {f"a{n}": 1 for n in range(40)} if i == 0 else {}
        records.append(row(i, i, **extra, x=chance.gauss(5 * (i % 2), 1)))
        records += [label(i - 700, i % 2, i)] * (i >= 700)
    driver = both_ways(records)
    assert len(driver.task.model.columns) < 41
    assert driver.metrics[-1]["window"]["accuracy"] > 0.98


def test_a_huge_key_and_a_huge_waiting_label_survive_a_snapshot():
    key, value = b"k" * 2**20, json.dumps({"label": "yes", "note": "n" * 400_000}).encode()
    assert Driver().send(Record(1, key, value, NOW)).restart().send(row(key)).counts["learned"] == 1


def test_rows_saved_with_a_model_get_their_labels_after_a_warm_start(tmp_path):
    history = Driver().send(*labelled(["yes"] * 5), *(row(f"open {i}", 10) for i in range(50)))
    history.task.save(tmp_path / "model")
    live = Driver()
    live.task = Task.warm_start(tmp_path / "model", None, TaskSettings(), live.table)
    live.send(*[row(None, YEAR)] * 500).restart().send(*(label(f"open {i}", "no", YEAR) for i in range(50)))
    assert (live.counts["learned"], live.task.model.learned, live.dead_letters) == (50, 55, [])
    assert live.task.model.baselines.counts[:2].tolist() == [5, 50]


def test_labels_that_a_saved_model_already_holds_show_that_the_live_feed_is_alive(tmp_path):
    records = payments(6000, 0.1, lambda at: at + 900)
    cut = NOW + 4000 * MINUTE
    known = [each for each in records if each.time < cut + (1000 * MINUTE if each.side else 0)]
    Driver(default_label="fine").send(*known).task.save(tmp_path / "model")
    live = Driver(default_label="fine")
    live.task = Task.warm_start(tmp_path / "model", None, live.task.settings, live.table)
    live.send(*(each for each in records if each.time >= cut))
    assert live.counts["labels_repeated"] > 50 and live.counts["rows_in_silence"] == 0
