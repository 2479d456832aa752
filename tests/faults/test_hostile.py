"""The hostile producer's traffic through the real task, with no broker."""

import random

import pytest

from tests.faults import hostile
from tests.task.driver import NOW, Driver, Record


def traffic(monkeypatch, seed):
    sent = []

    class Recording:
        def __init__(self, _):
            self.flush = self.poll = lambda _: 0

        def produce(self, topic, value, key, timestamp=0, headers=()):
            value = value.encode() if isinstance(value, str) else value
            if topic != "t.schemas" and not (value or b"").startswith(b"\xc3\x01"):
                sent.append(Record(int(topic == "t.labels"), key, value, timestamp or hostile._now()))

    monkeypatch.setattr(hostile, "Producer", Recording)
    monkeypatch.setattr(hostile, "send_bad_header_name", lambda *_: None)
    monkeypatch.setattr(hostile, "_now", lambda: NOW + len(sent))
    producer = hostile.HostileProducer(None, "t", seed)
    for _ in range(150 * len(hostile.SPELLS) + 3000):
        producer.tick()
    producer.finish()
    return sent


@pytest.mark.parametrize(("learner", "seed"), [("goowe", 1), ("goowe-plus", 2)])
def test_sound_rows_are_served_and_no_cut_or_restart_changes_anything(monkeypatch, learner, seed):
    records, drivers = traffic(monkeypatch, seed), (Driver(learner), Driver(learner))
    chance = random.Random(seed)
    for driver, sizes in zip(drivers, ([1000], [1, 30, 400]), strict=True):
        at = 0
        while at < len(records):
            driver.send(*records[at : (at := at + chance.choice(sizes))])
            if len(sizes) > 1 and chance.random() < 0.05:
                driver.restart()
    even, uneven = drivers
    assert not [each for each in even.dead_letters if (each.key or b"").startswith(hostile.SOUND)]
    assert (even.counts, even.dead_letters) == (uneven.counts, uneven.dead_letters)
    differing = [
        one[0] for one, other in zip(even.predictions, uneven.predictions, strict=True) if one != other
    ]
    assert not differing[:5]
