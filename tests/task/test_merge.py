import random
from dataclasses import replace

import numpy as np
import pytest

from goowe.checkpoints.layout import Layout
from goowe.checkpoints.merged import Waits, position_of
from goowe.checkpoints.origins import new_merger
from goowe.records.options import RecordOptions
from goowe.records.raw import RawRecords
from tests.task.driver import HOUR, NOW, Record, label, raw, row

YEAR_2100 = 4_102_444_800_000 - NOW
LAYOUT = Layout(("f", "l"), ("f", "l"))


class Feed:
    """A merger, with the partitions that a broker would hold. Record i goes to partition `spread(i)`."""

    def __init__(self, records, counts=(1, 1), spread=lambda i: i, **options):
        self.left = {(side, lane): [] for side in (0, 1) for lane in range(counts[side])}
        for i, record in enumerate(records):
            self.left[record.side, spread(i) % counts[record.side]].append(record)
        self.merger = new_merger(RecordOptions(**options), None, LAYOUT, ([0] * counts[0], [0] * counts[1]))
        self.order = []
        for (side, lane), left in self.left.items():
            self.merger.sides[side].lanes["end"][lane] = len(left)

    def fetch(self, side, count=10**6, lanes=None):
        target, parts, fetched = self.merger.sides[side], [], {}
        for lane in range(len(target.lanes)) if lanes is None else lanes:
            left, start = self.left[side, lane], int(target.lanes["fetched"][lane])
            if records := left[:count]:
                parts.append(replace(raw(records, start), partitions=np.full(len(records), lane, np.int32)))
                self.left[side, lane], fetched[lane] = left[count:], start + len(records)
        target.add(RawRecords.concatenate(parts), fetched)
        return self

    def merge(self, size=64):
        while len((step := self.merger.next_step(size)).order):
            assert [side.decoded.keys.to_pylist() for side in step[:2]] == [
                side.raw.keys for side in step[:2]
            ]
            keys = [iter(step.features.raw.keys), iter(step.labels.raw.keys)]
            self.order += [next(keys[side]).decode() for side in step.order.tolist()]
        return self.order

    def fetch_at_random(self, chance):
        while places := [place for place, left in self.left.items() if left]:
            side, lane = chance.choice(places)
            self.fetch(side, chance.choice([1, 2, 30]), [lane]).merge(chance.choice([4, 64]))
        return self.order


def stepped(side, key, step):
    return Record(side, key.encode(), b'{"label": 1, "_step": %d}' % step, NOW)


def keys(records):
    return [record.key.decode() for record in records]


def test_the_earlier_record_goes_first_and_features_win_a_tie():
    feed = Feed([row("f1", 1), row("f3", 3), label("l1", 0, 1), label("l2", 0, 2), label("l4", 0, 4)])
    assert feed.fetch(0).fetch(1).merge() == ["f1", "l1", "l2", "f3", "l4"]


def test_keys_that_are_serial_numbers_break_a_tie():
    chance = random.Random(1)
    records = [row(f"order-{i}", 5) for i in range(120)] + [label(f"order-{i}", 0, 5) for i in range(120)]
    assert Feed(records, (5, 3), lambda _: chance.randrange(15)).fetch_at_random(chance) == keys(records)


def test_with_other_keys_the_partitions_take_turns_in_a_tie():
    records = [row(f"k{999 - i}", i // 30) for i in range(60)]
    assert Feed(records, (3, 1)).fetch(0).merge()[30:] == keys(records)[30:]
    assert len(Feed([row(None, 1), row("", 1)], (2, 1)).fetch(0).merger.next_step(4).order) == 2


def test_a_side_waits_while_the_other_has_unread_records_and_not_after():
    feed = Feed([row("f1", 1), row("f5", 5), label("l2", 0, 2)])
    assert feed.fetch(0).merge() == []
    assert feed.fetch(1).merge() == ["f1", "l2", "f5"]


def test_idle_partitions_hold_nothing_up():
    assert Feed([row("f1", 1), row("f2", 2)], (12, 5)).fetch(0).merge() == ["f1", "f2"]


def test_a_slow_partition_is_passed_after_a_while_but_only_by_a_part_of_the_window():
    records = [row(f"f{i}", i * HOUR) for i in range(6)] + [label("slow", 0, 1)]
    feed, now = Feed(records, (2, 1)).fetch(0), [0]
    waits = Waits(feed.merger, LAYOUT, 0, None, lambda: now[0])
    assert (feed.merge(), waits.end_if_vain(24 * HOUR)) == ([], False)
    for _ in range(3):
        now[0] += 10
        waits.end_if_vain(24 * HOUR)
        assert feed.merge() == ["f0", "f1", "f2"]
    assert position_of(feed.merger) == ([2, 1], [0])
    assert feed.fetch(1).merge()[3:] == ["slow", "f3", "f4", "f5"]


@pytest.mark.parametrize("wild", [YEAR_2100, -NOW])
def test_one_wild_time_does_not_reorder_the_rest(wild):
    records = [
        each
        for i in range(6)
        for each in (row(f"f{i}", wild if i == 2 else 10 * i), label(f"l{i}", 0, 10 * i + 1))
    ]
    order = Feed(records).fetch(0).fetch(1).merge()
    assert [key for key in order if key != "f2"] == [key for key in keys(records) if key != "f2"]


def test_a_run_of_time_fields_from_the_future_does_not_hold_up_its_partition():
    records = [row(i, i, at=NOW + (YEAR_2100 if 10 <= i < 30 else i)) for i in range(60)]
    assert Feed(records, (2, 1), time_field="at").fetch(0).merge() == keys(records)


@pytest.mark.parametrize("counts", [(1, 1), (2, 1)])
def test_in_a_back_fill_a_run_of_unreadable_records_does_not_hold_up_its_partition(counts):
    def sent(side, key, hours_ago):
        return Record(side, key, b'{"label": 1, "at": %d}' % (NOW - hours_ago * HOUR), NOW)

    good = [sent(side, b"%d-%d" % (i, side), 100 - i) for i in range(40) for side in (0, 1)]
    bad = [Record(0, b"bad", b"{", NOW)] * 10
    feed = Feed(good[:20] + bad + good[20:], counts, lambda i: i // 2, time_field="at", label_time_field="at")
    order = feed.fetch(0).fetch(1).merge()
    assert ([key for key in order if key != "bad"], order.count("bad")) == (keys(good), 10)


def test_a_label_between_deletes_keeps_its_own_time():
    def sent(side, number):
        return Record(side, b"%d-%d" % (number, side), b'{"label": 1, "at": %d}' % (NOW - HOUR + number), NOW)

    deletes = [Record(1, b"gone", b'{"op": "d", "before": {}}', NOW)] * 2
    records = [each for i in range(20) for each in (sent(0, i), sent(1, i), *deletes)]
    order = Feed(records, time_field="at", label_time_field="at").fetch(0).fetch(1).merge()
    assert [key for key in order if key != "gone"] == [key for key in keys(records) if key != "gone"]


def test_a_record_with_a_step_waits_for_the_step_before_it():
    feed = Feed([stepped(0, "f0", 0), stepped(1, "l0", 1), stepped(0, "f1", 2)])
    feed.merger.sides[1].lanes["end"] = 0  # The transaction's marker has not reached the labels yet.
    assert feed.fetch(0).merge() == ["f0"]
    assert feed.fetch(1).merge() == ["f0", "l0", "f1"]


def test_a_missing_step_is_waited_for_only_while_a_partition_may_hold_it():
    feed = Feed([stepped(0, "f7", 7), stepped(1, "l8", 8), stepped(0, "f11", 11)], (1, 2))
    assert (feed.fetch(0).merge(), feed.merger.waits_for_step) == ([], True)
    feed.merger.note_written([[2], [0, 1]])
    assert feed.merge() == []
    assert feed.fetch(1).merge() == ["f7", "l8", "f11"]


@pytest.mark.parametrize("counts", [(1, 1), (12, 5)])
@pytest.mark.parametrize("seed", range(3))
def test_a_backlog_merges_alike_however_it_is_fetched(seed, counts):
    chance = random.Random(seed)
    times = [YEAR_2100 if chance.random() < 0.02 else i // 3 + chance.randrange(5) for i in range(400)]
    records = [row(i, time) if chance.random() < 0.7 else label(i, 0, time) for i, time in enumerate(times)]
    order = Feed(records, counts).fetch_at_random(chance)
    assert len(order) == len(records)
    assert order == Feed(records, counts).fetch(0).fetch(1).merge(1000)


@pytest.mark.parametrize("by", ["timestamp", "field", "step"])
def test_records_come_out_as_they_were_sent_on_any_partitions(by):
    chance = random.Random(by)
    value = {
        "timestamp": "1",
        "field": '{{"at": {time}, "label": 1}}',
        "step": '{{"_step": {i}, "label": 1}}',
    }
    records = [
        Record(
            chance.randrange(2),
            b"%d" % i,
            value[by].format(time=NOW + i, i=i).encode(),
            NOW + (i if by == "timestamp" else 1000),
        )
        for i in range(600)
    ]
    options = {"time_field": "at", "label_time_field": "at"} if by == "field" else {}
    feed = Feed(records, (7, 3), lambda _: chance.randrange(21), **options)
    assert feed.fetch_at_random(chance) == keys(records)
