import random

import pytest

from goowe.task.merge import Merger, Side
from tests.task.driver import NOW, Record, decoder, label, raw, row

YEAR_2100 = 4_102_444_800_000 - NOW


class Feed:
    """A merger, with the two partitions that a broker would hold."""

    def __init__(self, records):
        self.left = [[record for record in records if record.side == side] for side in (0, 1)]
        self.merger = Merger(Side(decoder().features, 0), Side(decoder().labels, 0))
        self.order = []
        for side, left in zip(self.merger.sides, self.left, strict=True):
            side.end = len(left)

    def fetch(self, side, count=10**6):
        target = self.merger.sides[side]
        records, self.left[side] = self.left[side][:count], self.left[side][count:]
        target.add(raw(records, target.position), target.position + len(records))
        return self

    def merge(self, size=64):
        while len((step := self.merger.next_step(size)).order):
            keys = [iter(step.features.raw.keys), iter(step.labels.raw.keys)]
            self.order += [next(keys[side]).decode() for side in step.order.tolist()]
        return self.order


def stepped(side, key, step):
    return Record(side, key.encode(), b'{"label": 1, "_step": %d}' % step, NOW)


def test_the_earlier_record_goes_first_and_features_win_a_tie():
    feed = Feed([row("f1", 1), row("f3", 3), label("l1", 0, 1), label("l2", 0, 2), label("l4", 0, 4)])
    assert feed.fetch(0).fetch(1).merge() == ["f1", "l1", "l2", "f3", "l4"]


def test_a_side_waits_while_the_other_has_unread_records_and_not_after():
    feed = Feed([row("f1", 1), row("f5", 5), label("l2", 0, 2)])
    assert feed.fetch(0).merge() == []
    assert feed.fetch(1).merge() == ["f1", "l2", "f5"]


def test_an_idle_label_topic_holds_nothing_up():
    assert Feed([row("f1", 1), row("f2", 2)]).fetch(0).merge() == ["f1", "f2"]


@pytest.mark.parametrize("wild", [YEAR_2100, -NOW])
def test_one_wild_time_does_not_reorder_the_rest(wild):
    records = [
        each
        for i in range(6)
        for each in (row(f"f{i}", wild if i == 2 else 10 * i), label(f"l{i}", 0, 10 * i + 1))
    ]
    order = Feed(records).fetch(0).fetch(1).merge()
    assert [key for key in order if key != "f2"] == [r.key.decode() for r in records if r.key != b"f2"]


def test_a_record_with_a_step_waits_for_the_step_before_it():
    feed = Feed([stepped(0, "f0", 0), stepped(1, "l0", 1), stepped(0, "f1", 2)])
    feed.merger.sides[1].end = 0  # The transaction's marker has not reached the labels yet.
    assert feed.fetch(0).merge() == ["f0"]
    assert feed.fetch(1).merge() == ["f0", "l0", "f1"]


def test_a_step_that_is_known_to_be_missing_is_not_waited_for():
    feed = Feed([stepped(0, "f7", 7), stepped(0, "f9", 9)])
    assert feed.fetch(0).merge() == []
    feed.merger.sides[0].trusted_until = 2
    assert feed.merge() == ["f7", "f9"]


@pytest.mark.parametrize("seed", range(5))
def test_a_backlog_merges_alike_however_it_is_fetched(seed):
    chance = random.Random(seed)
    times = [YEAR_2100 if chance.random() < 0.02 else i + chance.randrange(5) for i in range(400)]
    records = [row(i, time) if chance.random() < 0.7 else label(i, 0, time) for i, time in enumerate(times)]
    feed = Feed(records)
    while any(feed.left):
        feed.fetch(chance.randrange(2), chance.choice([1, 2, 30])).merge(chance.choice([4, 64]))
    assert len(feed.order) == len(records)
    assert feed.order == Feed(records).fetch(0).fetch(1).merge(1000)
