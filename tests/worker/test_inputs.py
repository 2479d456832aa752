"""Input topics as other people's programs write them."""

import json
import time

from confluent_kafka.admin import NewTopic

from goowe.kafka.topics import ensure_inputs
from goowe.operations.status import status
from tests.faults.hostile import send_bad_header_name
from tests.worker.harness import (
    catch_up,
    dead_letters,
    read,
    records,
    send,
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
    large = b'{"x": "%s' % (b"y" * 2_400_000)
    send(cluster, "features", [(b"large", large), (b"k" * 1_000_000, {"x": 1})], compression_type="zstd")
    send_bad_header_name(cluster.broker, cluster.topic("features"), b"header", b'{"x": 1}')
    catch_up(cluster)

    predictions = read(cluster, "predictions")
    assert [each["learned"] for each in predictions[:400]] == list(range(400))
    keys = [each["key"] and each["key"][:6] for each in predictions[400:]]
    assert keys == [b"kept", b"kept", None, b"\xff", b"wild", b"kkkkkk", b"header"]
    *letters, cut = dead_letters(cluster)
    assert (cut["key"], large.startswith(cut["value"])) == (b"large", True)
    assert [(letter["key"], letter["value"]) for letter in letters] == bad
    assert all(
        letter["message"] and letter["topic"] == cluster.topic("features").encode() for letter in letters
    )
    assert status(cluster)["total"]["lag"] == 0


def test_in_a_large_backlog_on_unlike_partitions_no_label_overtakes_or_trails(cluster):
    create(cluster, "features", 12)
    create(cluster, "labels", 5)
    send(
        cluster,
        "features",
        [(key, value | {"pad": "p" * 200}, when) for key, value, when in rows(60_000)],
        partitioner="consistent_random",
    )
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
