import queue
import threading

import pytest
from confluent_kafka import KafkaException

from goowe.kafka import transactions
from goowe.kafka.groups import GroupMetadata
from goowe.kafka.transactions import Committer, Outgoing, Work


def test_a_transaction_that_never_returns_is_given_up(monkeypatch):
    released = threading.Event()

    class Hanging:
        def begin_transaction(self):
            released.wait(30)

    monkeypatch.setattr(transactions, "_SECONDS", 0.1)
    committer = Committer(Hanging(), threading.Event())
    committer.submit(Work([], {}, GroupMetadata("group", 1, "member")))
    with pytest.raises(KafkaException, match="no answer"):
        committer.flush()
    released.set()


class Recording:
    """A producer that notes its calls."""

    def __init__(self):
        self.calls = queue.SimpleQueue()

    def send_offsets_to_transaction(self, places, *_):
        self.calls.put([place.offset for place in places])

    def __getattr__(self, name):
        return lambda *_: self.calls.put(name.removesuffix("_transaction"))

    def next(self, count):
        return [self.calls.get(timeout=30) for _ in range(count)]


def test_offsets_go_ahead_of_their_work_and_are_never_committed_without_it(monkeypatch):
    monkeypatch.setattr(transactions, "_OPEN_SECONDS", 30)
    producer, group = Recording(), GroupMetadata("group", 1, "member")
    committer = Committer(producer, threading.Event())

    def expect(offset):
        committer.expect({("t", 0): offset}, group)
        assert producer.next(2) == ["begin", [offset]]

    def submit(offset):
        committer.submit(Work([Outgoing("out", 0, [b"key"], [b"value"])], {("t", 0): offset}, group))

    expect(5)
    submit(5)
    assert producer.next(2) == ["produce", "commit"]
    expect(9)
    submit(7)
    assert producer.next(5) == ["abort", "begin", [7], "produce", "commit"]
    expect(11)
    committer.close()
    assert producer.next(1) == ["abort"]
