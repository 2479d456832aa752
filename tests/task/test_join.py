import random
from collections import Counter

import pytest

from goowe.storage.formats import MODEL
from goowe.task.hints import hints
from tests.task.driver import HOUR, NOW, Driver, Record, label, row

YEAR_2100 = 4_102_444_800_000 - NOW


def passing_time(time, count=5):
    return [row(None, time) for _ in range(count)]


def test_a_prediction_before_any_label_is_null():
    assert Driver().send(row("a")).predictions == [(b"a", None, {}, 0)]


def test_a_label_before_its_features_is_learned_after_the_prediction():
    driver = Driver().send(label("a", "yes")).send(row("a"), row("b"))
    assert [said for _, said, _, _ in driver.predictions] == [None, "yes"]
    assert (driver.counts["learned"], driver.counts["labels_waiting"]) == (1, 0)


@pytest.mark.parametrize("early", [0, 1, 2])
def test_a_label_sent_twice_is_learned_once(early):
    labels = [label("a", "yes")] * 2
    driver = Driver().send(*labels[:early], row("a"), *labels[early:])
    assert (driver.counts["learned"], driver.counts["labels_repeated"], driver.dead_letters) == (1, 1, [])


def test_a_second_label_of_another_class_is_a_dead_letter():
    [letter] = Driver().send(row("a"), label("a", "yes"), label("a", "no")).dead_letters
    assert "different class" in letter.cause
    assert letter.value == b'{"label": "no"}'


@pytest.mark.parametrize("others", [0, 5])
def test_a_label_after_the_window_is_a_dead_letter_that_says_so(others):
    driver = Driver().send(row("a"), *passing_time(25 * HOUR, others), label("a", "yes", 25 * HOUR))
    [letter] = driver.dead_letters
    assert "--join-window" in letter.cause
    assert (driver.counts["learned"], driver.counts["labels_late"]) == (0, 1)


def test_a_row_whose_label_never_comes_expires_and_is_counted():
    driver = Driver().send(row("a"), *passing_time(23 * HOUR))
    assert driver.counts["rows_pending"] == 1
    driver.send(*passing_time(25 * HOUR))
    assert (driver.counts["rows_pending"], driver.counts["rows_expired"], driver.table) == (0, 1, {})


def test_a_label_whose_row_never_comes_is_a_dead_letter_with_its_bytes_even_after_a_restart():
    driver = Driver().send(label("a", "yes")).restart().send(*passing_time(25 * HOUR))
    [letter] = driver.dead_letters
    assert (letter.side, letter.offset, letter.key, letter.value) == (1, 0, b"a", b'{"label": "yes"}')
    assert "no row" in letter.cause


def test_the_first_rows_after_a_long_silence_get_a_whole_window():
    late = 100 * HOUR
    driver = Driver().send(
        *passing_time(0), row("a", late), *passing_time(late + HOUR), label("a", "yes", late + HOUR)
    )
    assert driver.counts["learned"] == 1


def test_a_key_used_again_before_its_label_is_a_dead_letter_that_names_the_options():
    [letter] = Driver().send(row("c", x=1), row("c", x=2), label("c", "yes")).dead_letters
    assert "--key-field" in letter.cause
    assert "--match" in letter.cause


@pytest.mark.parametrize(("match", "left"), [("latest", 1.0), ("oldest", 2.0)])
def test_match_chooses_among_the_rows_of_a_key(match, left):
    driver = Driver(match=match).send(row("c", x=1), row("c", x=2), label("c", "yes"))
    [segment] = driver.table.values()
    assert (segment["x"].to_pylist(), driver.counts["learned"]) == ([[left]], 1)


def test_the_same_record_sent_twice_is_one_pending_row():
    driver = Driver().send(row("a", x=1)).send(row("b", y=2), row("a", x=1), label("a", "yes"))
    assert len(driver.predictions) == 3
    assert (driver.counts["learned"], driver.counts["rows_pending"], driver.dead_letters) == (1, 1, [])


def test_keyless_rows_are_predicted_but_not_kept_and_keys_are_bytes():
    odd = b"\xff\xfe\x00"
    driver = Driver().send(row(None), row(b""), row(odd), label(odd, "yes"), label(None, "no"))
    assert [key for key, *_ in driver.predictions] == [None, b"", odd]
    assert (driver.counts["rows_keyless"], driver.counts["rows_pending"], driver.counts["learned"]) == (
        2,
        0,
        1,
    )
    assert ["no key" in letter.cause for letter in driver.dead_letters] == [True]


def test_a_bad_record_is_a_dead_letter_and_its_neighbours_go_on():
    bad = [
        Record(0, b"b", b"{broken", NOW),
        Record(0, b"c", b"[", NOW),
        Record(0, b"d", None, NOW),
        Record(1, b"a", None, NOW),
    ]
    driver = Driver().send(row("a", x=1), *bad, row("e", x=2), label("e", "yes"))
    assert [key for key, *_ in driver.predictions] == [b"a", b"e"]
    assert [(letter.key, letter.value) for letter in driver.dead_letters] == [(r.key, r.value) for r in bad]
    assert (driver.counts["rows_refused"], driver.counts["labels_refused"], driver.counts["learned"]) == (
        3,
        1,
        1,
    )


def test_a_record_stamped_in_2100_neither_expires_the_window_nor_holds_it_open():
    driver = Driver().send(row("wild", YEAR_2100), row("a"), *passing_time(HOUR), row("b", YEAR_2100))
    driver.send(label("a", "yes", HOUR), row("c", HOUR))
    assert (driver.counts["learned"], driver.counts["rows_expired"]) == (1, 0)
    assert driver.send(*passing_time(26 * HOUR), *passing_time(52 * HOUR, 20)).counts["rows_pending"] == 0


def test_with_a_default_label_both_classes_are_learned_in_their_true_shares():
    records = []
    for i in range(3100):
        records.append(row(i, i, x=float(i % 10 == 0)))
        if i % 10 == 0:
            records.append(label(i, "fraud", i))
    driver = (
        Driver(default_label="fine", join_window=50).send(*records[:1500]).restart().send(*records[1500:])
    )
    reports = [report for report in driver.metrics if report["event"] == "report"]
    assert [report["window"]["majority_accuracy"] for report in reports[1:]] == [0.9, 0.9]
    assert reports[-1]["window"]["accuracy"] == 1
    assert hints(driver.task.summary()) == []


def test_few_labels_that_are_all_alike_bring_a_hint():
    driver = Driver().send(*(row(i) for i in range(1000)), label(1, "fraud"))
    assert ["--default-label" in hint for hint in hints(driver.task.summary())] == [True]


def test_past_max_pending_a_sample_is_kept_and_every_row_is_predicted():
    driver = Driver(max_pending=200).send(*(row(i) for i in range(2000)))
    kept = driver.counts["rows_pending"]
    assert 50 <= kept <= 200
    assert (len(driver.predictions), driver.counts["rows_skipped"]) == (2000, 2000 - kept)
    counts = driver.send(*(label(i, "yes") for i in range(2000))).counts
    assert (counts["learned"], counts["labels_skipped"], driver.dead_letters) == (kept, 2000 - kept, [])


def messy_stream(seed, rows=2500):
    """Early, late, repeated and absent labels, reused keys, bad records, late columns and classes."""
    chance, timed = random.Random(seed), []
    for i in range(rows):
        key = chance.randrange(20) if chance.random() < 0.1 else f"k{i}"
        fields = {"x": chance.random(), "colour": chance.choice("rgb" if i < 900 else "rgbcmy")}
        fields |= {"late": chance.random()} if i > 700 else {}
        timed.append(row(key, i, **fields | ({"x": "abc"} if i and chance.random() < 0.01 else {})))
        for _ in range(chance.choices([0, 1, 2], [1, 8, 1])[0]):
            truth = "c" if i > 1200 and fields["colour"] == "c" else "ab"[fields["x"] > 0.5]
            timed.append(label(key, truth, i + chance.choice([-20, 0, 1, 30, 150, 400])))
    return sorted(timed, key=lambda record: record.time)


@pytest.mark.parametrize(
    "settings",
    [{}, {"default_label": "a"}, {"match": "oldest", "max_pending": 64}, {"match": "latest"}],
    ids=str,
)
def test_outputs_and_model_do_not_depend_on_steps_or_restarts(settings):
    records, chance = messy_stream(1), random.Random(2)
    whole = Driver(join_window=200, **settings).send(*records)
    cut = Driver(join_window=200, **settings)
    while records:
        size = chance.choice([1, 3, 40, 300])
        cut.send(*records[:size])
        records = records[size:]
        if chance.random() < 0.2:
            cut.restart()
    assert whole.counts["learned"] > 600
    for part in ("predictions", "weights", "metrics", "dead_letters", "counts"):
        assert getattr(cut, part) == getattr(whole, part), part
    assert MODEL.write(cut.task.model.to_arrays()) == MODEL.write(whole.task.model.to_arrays())

    counts = whole.counts
    fates = ("joined", "corrected", "repeated", "skipped", "waiting", "refused")
    assert counts["labels"] == sum(counts[f"labels_{fate}"] for fate in fates)
    assert counts["rows"] == len(whole.predictions) + counts["rows_refused"]
    assert len(whole.dead_letters) == counts["rows_refused"] + counts["labels_refused"]


def plain_join(records, match):
    """The rules with no window or limit, on dicts: the labels learned before each prediction, and counts."""
    pending, waiting, joined, fates, learned = {}, {}, {}, Counter(), []
    for side, key, value, _ in records:
        rows = pending.setdefault(key, [])
        if side == 0:
            learned.append(fates["learned"])
            if value in rows:
                fates["rows_repeated"] += 1
            elif key in waiting:
                joined[key] = waiting.pop(key)
                fates["learned"] += 1
            else:
                rows.append(value)
        elif len(rows) > 1 and match == "one":
            fates["labels_refused"] += 1
        elif rows:
            rows.pop(0 if match == "oldest" else -1)
            joined[key] = value
            fates["learned"] += 1
        elif waiting.get(key, value) != value:
            waiting[key] = value
            fates["labels_corrected"] += 1
        elif key in waiting or key in joined:
            fates["labels_repeated" if (joined | waiting)[key] == value else "labels_refused"] += 1
        else:
            waiting[key] = value
    return learned, fates + Counter(rows_pending=sum(map(len, pending.values())), labels_waiting=len(waiting))


@pytest.mark.parametrize("match", ["one", "latest", "oldest"])
@pytest.mark.parametrize("keys", [5, 300, 3000])
def test_the_join_agrees_with_a_plain_one(match, keys):
    chance = random.Random(keys)
    records = [
        row(key, x=chance.randrange(6)) if chance.random() < 0.5 else label(key, chance.choice("ab"))
        for key in chance.choices(range(keys), k=3000)
    ]
    driver = Driver(match=match)
    for start in range(0, len(records), 250):
        driver.send(*records[start : start + 250])
    learned, fates = plain_join(records, match)
    assert [count for *_, count in driver.predictions] == learned
    assert {fate: driver.counts[fate] for fate in fates} == fates
