"""Input topics as other people's programs write them."""

import json
import time
from collections import Counter

from confluent_kafka.admin import NewPartitions, NewTopic

from goowe.kafka.topics import ensure_inputs
from goowe.operations.status import status
from tests.worker.harness import (
    Process,
    catch_up,
    counts,
    dead_letters,
    delete_records,
    goowe,
    read,
    records,
    send,
    state_ends,
    wait_for,
)

NOW = int(time.time() * 1000)


def rows(count, start=0):
    return [(f"k{row}", {"x": row % 10}, NOW + 2 * row) for row in range(start, start + count)]


def labels(count, start=0):
    return [(f"k{row}", {"label": row % 10 > 4}, NOW + 2 * row + 1) for row in range(start, start + count)]


def create(cluster, kind, partitions, **config):
    topic = NewTopic(
        cluster.topic(kind), partitions, config={k.replace("_", "."): v for k, v in config.items()}
    )
    admin = cluster.admin()
    admin.create_topics([topic])[topic.topic].result()


def test_odd_records_codecs_and_aborted_transactions_stall_nothing(cluster):
    create(cluster, "features", 1, message_timestamp_after_max_ms=str(2**62))
    ensure_inputs(cluster)
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        send(cluster, "features", rows(100, 100 * number), compression_type=codec, linger_ms=50)
    send(cluster, "labels", labels(400))
    producer = cluster.producer(transactional_id=f"{cluster.name}-theirs")
    producer.init_transactions()
    for key, end in [("aborted", producer.abort_transaction), ("kept", producer.commit_transaction)] * 2:
        producer.begin_transaction()
        producer.produce(cluster.topic("features"), b'{"x": 1}', key)
        producer.flush()
        end()
    bad = [
        (b"json", b'{"x": '),
        (b"tombstone", None),
        (b"id", b"\xc3\x01" + bytes(12)),
        (b"huge", b" " * 900_000),
    ]
    send(
        cluster,
        "features",
        [*bad, (None, {"x": 1}), (b"\xff", {"x": 1}), ("wild", {"x": 1}, 4_102_444_800_000)],
    )
    catch_up(cluster)

    predictions = read(cluster, "predictions")
    assert [each["learned"] for each in predictions[:400]] == list(range(400))
    assert [each["key"] for each in predictions[400:]] == [b"kept", b"kept", None, b"\xff", b"wild"]
    letters = dead_letters(cluster)
    assert [(letter["key"], letter["value"]) for letter in letters] == bad
    assert all(
        letter["message"] and letter["topic"] == cluster.topic("features").encode() for letter in letters
    )
    assert status(cluster)["total"]["lag"] == 0


def test_in_a_backlog_larger_than_the_buffers_no_label_overtakes_or_trails(cluster):
    ensure_inputs(cluster)
    send(cluster, "features", [(key, value | {"pad": "p" * 200}, when) for key, value, when in rows(60_000)])
    send(cluster, "labels", labels(60_000))
    catch_up(cluster, "--output-format", "json")
    assert [json.loads(value)["learned"] for *_, value, _ in records(cluster, "predictions")] == list(
        range(60_000)
    )


def test_a_compacted_input_with_emptied_transactions_is_read(cluster):
    eager = {"segment_ms": "100", "min_cleanable_dirty_ratio": "0", "delete_retention_ms": "0"}
    create(cluster, "features", 1, cleanup_policy="compact", **eager)
    ensure_inputs(cluster)
    producer = cluster.producer(transactional_id=f"{cluster.name}-theirs")
    producer.init_transactions()
    sent = 0

    def write_and_look():
        nonlocal sent
        for end in (producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            producer.produce(cluster.topic("features"), b'{"x": %d}' % sent, "same")
            producer.flush()
            end()
        sent += 1
        return len(records(cluster, "features")) < sent - 3

    wait_for(write_and_look, "compaction", 60)
    catch_up(cluster)
    offsets = [each["offset"] for each in read(cluster, "predictions")]
    assert offsets[-1] == records(cluster, "features")[-1][1]
    assert len(offsets) < sent


def test_inputs_hashed_differently_stop_the_worker_and_join_through_repartition(cluster):
    ensure_inputs(cluster, 6)
    send(cluster, "features", [*rows(600), (b"bad", b"{")], partitioner="consistent_random")
    send(cluster, "labels", labels(600))
    error = catch_up(cluster, fails=True)
    assert all(word in error for word in ("CRC32", "murmur2", "--repartition"))

    catch_up(cluster, "--repartition", 2)
    send(cluster, "labels", labels(100, 600))
    send(cluster, "features", rows(100, 600), partitioner="consistent_random")
    catch_up(cluster, "--repartition", 2)
    assert (counts(cluster)["learned"], counts(cluster)["labels"]) == (700, 700)
    origins = {(partition, offset): key for partition, offset, key, *_ in records(cluster, "features")}
    predictions = read(cluster, "predictions")
    [letter] = dead_letters(cluster)
    assert origins.pop((int(letter["partition"]), int(letter["offset"]))) == b"bad"
    assert Counter(((each["partition"], each["offset"]), each["key"]) for each in predictions) == Counter(
        origins.items()
    )
    assert Counter(each["learned"] for each in predictions).most_common(1)[0][1] == 2


def test_unequal_partition_counts_stop_the_worker(cluster):
    create(cluster, "features", 3)
    create(cluster, "labels", 2)
    assert "--repartition" in catch_up(cluster, fails=True)


def test_partitions_added_under_a_running_worker_stop_it(cluster):
    with Process("worker", cluster) as worker:
        wait_for(lambda: counts(cluster), "the first checkpoint")
        admin = cluster.admin()
        admin.create_partitions([NewPartitions(cluster.topic("features"), 2)])[
            cluster.topic("features")
        ].result()
        assert worker.process.wait(60) == 1
        assert "grew from 1 to 2 partitions" in worker.log


def test_inputs_deleted_behind_the_checkpoint_or_another_learner_stop_the_worker(cluster, tmp_path):
    ensure_inputs(cluster)
    send(cluster, "features", rows(10))
    catch_up(cluster, "--learner", "goowe")
    before = state_ends(cluster)
    assert "members=10, not 3" in catch_up(cluster, "--set", "members=3", fails=True)
    assert "without --drop" in catch_up(cluster, "--drop", "x", fails=True)
    send(cluster, "features", rows(10, 10))
    delete_records(cluster, "features", 15)
    error = catch_up(cluster, fails=True)
    assert "retention" in error
    assert "--at-snapshot" in error
    assert state_ends(cluster) == before
    goowe("export", cluster, "--at-snapshot", "-o", tmp_path / "model")
