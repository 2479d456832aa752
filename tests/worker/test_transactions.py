import threading

import pytest
from confluent_kafka import KafkaException

from goowe.kafka import transactions
from goowe.kafka.groups import GroupMetadata
from goowe.kafka.transactions import Committer, Work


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
