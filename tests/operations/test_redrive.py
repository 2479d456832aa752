import time
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goowe.errors import GooweError
from goowe.kafka import ranges
from goowe.kafka.dead_letters import Refused
from goowe.kafka.topics import ensure_inputs, ensure_topics
from goowe.operations import redrive
from goowe.operations.redrive import Choice, Redrive
from tests.kafka.support import records, run
from tests.worker.harness import wait_for

HOUR = 3_600_000


def bury(cluster, *letters, age=0):
    """Each is (kind, partition, offset, cause, value)."""
    ensure_inputs(cluster, 2)
    ensure_topics(cluster, ["dead-letters"], 1)
    producer = cluster.producer(linger_ms=0)
    for kind, partition, offset, cause, value in letters:
        letter = Refused(b"key", value, [("trace", b"7")], cause, cluster.topic(kind), partition, offset)
        key, value, headers = letter.to_record(20_000)
        when = int(1000 * time.time()) - age
        producer.produce(cluster.topic("dead-letters"), value, key, headers=list(headers), timestamp=when)
    assert producer.flush(30) == 0


def values(cluster, kind="features"):
    return sorted(record.value() for record in records(cluster, kind))


def test_chosen_letters_go_back_whole_and_once_and_cut_ones_never(cluster):
    bury(cluster, ("features", 1, 5, "The schema id 7 is unknown.", b"old"), age=3 * HOUR)
    bury(
        cluster,
        ("features", 1, 6, "The schema id 7 is unknown.", b"new"),
        ("features", 1, 6, "The schema id 7 is unknown.", b"new"),  # Refused again after a reset.
        ("features", 0, 6, "The value is not valid JSON.", b"junk"),
        ("features", 0, 7, "The schema id 8 is unknown.", bytes(30_000)),
        ("labels", 0, 6, "The schema id 9 is unknown.", b"label"),
    )
    assert run(cluster, "redrive", input="n\n").exit_code == 1
    assert "Would send 3 dead letter(s)" in run(cluster, "redrive", "--dry-run").output
    assert values(cluster) == []

    said = run(cluster, "redrive", "--cause", "SCHEMA", "--topic", "features", "--since", "1h", "-y").output
    assert "Sent 1 dead letter(s)" in said and "1 stay, as they were cut" in said
    [sent] = wait_for(lambda: records(cluster, "features"), "the commit")
    assert (sent.partition(), sent.key(), sent.value(), sent.headers()) == (
        1,
        b"key",
        b"new",
        [("trace", b"7")],
    )

    assert "No dead letter matches" in run(cluster, "redrive", "--until", "2020-01-01", "-y").output
    assert run(cluster, "redrive", input="y\n").exit_code == 0
    assert "Sent" not in run(cluster, "redrive", "-y").output
    assert (values(cluster), values(cluster, "labels")) == ([b"junk", b"new", b"old"], [b"label"])


def test_a_run_that_dies_or_is_overtaken_repeats_nothing(cluster, monkeypatch):
    bury(cluster, *(("features", number % 2, number, "Why.", b"%d" % number) for number in range(9)))
    monkeypatch.setattr(ranges, "_POLL_RECORDS", 1)
    fence = redrive.fence

    class Overtaken:
        """Its second transaction is written and left open, as by kill -9, while another run starts."""

        def __init__(self, *arguments):
            self.producer, self.commits = fence(*arguments), 0
            monkeypatch.setattr(redrive, "fence", fence)

        def __getattr__(self, name):
            return getattr(self.producer, name)

        def commit_transaction(self, seconds):
            self.commits += 1
            if self.commits == 2:
                self.producer.flush()
                assert 0 < Redrive(cluster, Choice()).carry_out().sent.total() < 9
            self.producer.commit_transaction(seconds)

    monkeypatch.setattr(redrive, "fence", Overtaken)
    with pytest.raises(GooweError, match="fenced"):
        Redrive(cluster, Choice()).carry_out()
    wait_for(lambda: len(values(cluster)) >= 9, "the commit")
    assert Counter(values(cluster)) == Counter(b"%d" % number for number in range(9))


blobs = st.none() | st.sampled_from([0, 5, 1025, 9000, 14_000, 40_000]).map(bytes)
names = st.sampled_from(["", "é", "\udcff", "n" * 20_000, "__goowe.errors.cut"])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    blobs, blobs, st.lists(st.tuples(names, blobs), max_size=3), st.sampled_from([1, 3000]), st.integers(0, 1)
)
def test_any_letter_fits_and_says_whether_it_is_whole(key, value, headers, repeats, long_cause):
    letter = Refused(key, value, headers * repeats, "é" * (1 + 50_000 * long_cause), "t" * 249, 2**31, 2**62)
    fitted = Refused(*letter.to_record(15_000), "", "", 0, 0)
    assert fitted.size <= 15_000
    cut = (dict(fitted.headers).get("__goowe.errors.cut") or b"").decode()
    own = [name for name, _ in letter.headers if not name.startswith("__goowe")]
    assert ("key" in cut, "value" in cut) == (fitted.key != key, fitted.value != value)
    assert ("headers" in cut) == (len(fitted.headers) - 4 - bool(cut) < len(own))
