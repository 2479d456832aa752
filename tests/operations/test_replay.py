import signal
import subprocess
import time
from dataclasses import replace

import pytest
from aiokafka.partitioner import murmur2
from confluent_kafka import KafkaError, KafkaException

from goowe.errors import GooweError
from goowe.kafka.messages import decoded
from goowe.kafka.schemas import Schemas
from goowe.kafka.topics import end_offsets, ensure_inputs, settled_ends, topic_config
from goowe.operations.replay import Replay
from goowe_replay import open_source
from goowe_replay.schedule import schedule
from tests.kafka.support import GOOWE, options, produce, records, run


def sent(cluster):
    """All input records by partition and step, as (partition, step, kind, key, timestamp, fields)."""
    found = []
    for kind in ("features", "labels"):
        messages = records(cluster, kind)
        for message, fields in zip(messages, decoded(messages, Schemas(cluster)), strict=True):
            step, time = fields.pop("_step"), message.timestamp()[1]
            found.append((message.partition(), step, kind, message.key().decode(), time, fields))
    return sorted(found, key=lambda record: record[:2])


@pytest.mark.parametrize("format", ["avro", "json"])
def test_each_partition_gets_its_keys_records_numbered_in_the_schedules_order(cluster, format):
    rows = next(open_source("sea", limit=300).batches())
    batches = [rows.slice(start, start + 70) for start in range(0, 300, 70)]
    Replay(cluster, format, partitions=3).send(schedule(batches, label_delay=100))

    features, labels = rows.features.to_pylist(), rows.labels.to_pylist()
    order = [(row, "features", row, features[row]) for row in range(300)]
    order += [(min(row + 100, 299), "labels", row, {"label": labels[row]}) for row in range(300)]
    found = sent(cluster)
    for partition in range(3):
        expected = [
            (kind, f"run0-{row}", fields)
            for _, kind, row, fields in sorted(order, key=lambda entry: entry[:3])
            if (murmur2(f"run0-{row}".encode()) & 0x7FFFFFFF) % 3 == partition
        ]
        _, steps, kinds, keys, times, fields = zip(*(r for r in found if r[0] == partition), strict=True)
        assert list(zip(kinds, keys, fields, strict=True)) == expected
        assert list(steps) == list(range(len(expected)))
        assert list(times) == sorted(times)


def test_a_second_replay_is_refused_unless_it_appends_with_new_keys_and_later_steps(cluster):
    assert "Sent 50 rows" in run(cluster, "replay", "sea", "--limit", 50).stdout
    refusal = run(cluster, "replay", "sea", "--limit", 50)
    assert refusal.exit_code == 1
    assert all(way in refusal.stderr for way in ("--name", "--append", "goowe reset"))

    first = sent(cluster)
    assert run(cluster, "replay", "sea", "--limit", 50, "--append").exit_code == 0
    both = sent(cluster)
    assert both[:100] == first
    assert len({record[3] for record in both}) == 100
    assert len({record[1] for record in both}) == 200


def test_all_is_readable_the_moment_that_sending_ends(cluster):
    replay, admin = Replay(cluster, "json", partitions=3), cluster.admin()
    inputs = [(cluster.topic(kind), partition) for kind in ("features", "labels") for partition in range(3)]
    for _ in range(20):
        replay.send(schedule(open_source("sea", limit=30).batches()))
        assert end_offsets(admin, inputs, committed=True) == end_offsets(admin, inputs, committed=False)


def test_a_replay_that_has_committed_all_does_not_fail_in_its_last_wait(cluster, monkeypatch):
    def unanswered(*_):
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))

    monkeypatch.setattr("goowe.kafka.topics.settled_ends", unanswered)
    assert "Sent 5 rows" in run(cluster, "replay", "sea", "--limit", 5).stdout


def test_a_skipped_class_has_no_labels(cluster):
    labels = next(open_source("sea", limit=50).batches()).labels.to_pylist()
    run(cluster, "replay", "sea", "--limit", 50, "--skip-label", labels[0])
    assert [r[5]["label"] for r in sent(cluster) if r[2] == "labels"] == [x for x in labels if x != labels[0]]


def test_keys_and_times_come_from_columns_and_old_rows_are_kept(cluster, tmp_path):
    file = tmp_path / "old.csv"
    file.write_text("id,at,x,y\na,1500000002,1,no\nb,1500000001,2,yes\nc,1500000003,3,no\n")
    result = run(cluster, "replay", file, "--key-column", "id", "--time-column", "at", "--label-delay", 1)
    assert result.exit_code == 0, result.stderr
    assert [(kind[0], key, time // 1000 % 10) for _, _, kind, key, time, _ in sent(cluster)] == [
        *[("f", "a", 2), ("f", "b", 2), ("l", "a", 2)],
        *[("f", "c", 3), ("l", "b", 3), ("l", "c", 3)],
    ]
    assert topic_config(cluster.admin(), cluster.topic("labels"))["retention.ms"] == "-1"


def test_a_time_in_the_future_is_refused_by_its_row(cluster, tmp_path):
    (tmp_path / "wild.csv").write_text("at,x,y\n2020-01-01,1,no\n2100-01-01,2,yes\n")
    assert "row 2" in run(cluster, "replay", tmp_path / "wild.csv", "--time-column", "at").stderr


def test_a_replay_stops_when_another_takes_over(cluster):
    first = Replay(cluster, "json")
    Replay(cluster, "json")
    with pytest.raises(GooweError, match=r"taken over|fenced"):
        first.send(schedule(open_source("sea", limit=10).batches()))
    assert sent(cluster) == []


def test_an_interrupt_inside_a_transaction_aborts_it(cluster):
    def features_then_interrupt(round):
        yield encode(round)[0]
        replay._producer.flush()
        raise KeyboardInterrupt

    replay = Replay(cluster, "json")
    encode, replay._encode = replay._encode, features_then_interrupt
    with pytest.raises(KeyboardInterrupt):
        replay.send(schedule(open_source("sea", limit=10).batches()))
    features = [(cluster.topic("features"), 0)]
    deadline = time.monotonic() + 10
    while end_offsets(cluster.admin(), features, committed=True)[features[0]] < 11:
        assert time.monotonic() < deadline
    assert sent(cluster) == []
    assert run(cluster, "replay", "sea", "--limit", 5).exit_code == 0


def test_ctrl_c_leaves_whole_rounds_and_says_how_many(cluster):
    command = [*GOOWE, "replay", "sea", "--rate", "500", "--format", "json", *options(cluster)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as replay:
        while not records(cluster, "labels"):
            assert replay.poll() is None
            time.sleep(0.2)
        replay.send_signal(signal.SIGINT)
        message = replay.communicate(timeout=30)[1]
    settled_ends(cluster.admin(), [(cluster.topic("features"), 0)])
    rows = len(records(cluster, "features"))
    assert f"Stopped after {rows:,} rows and {rows:,} labels" in message
    assert "Traceback" not in message


def test_a_challenger_finds_the_schemas_of_inputs_with_any_name(cluster):
    champion = replace(cluster, features_topic=f"payments-{cluster.name}")
    Replay(champion).send(schedule(open_source("sea", limit=5).batches()))
    challenger = replace(champion, name=f"other-{cluster.name}", labels_topic=champion.topic("labels"))
    assert len(sent(challenger)) == 10


def test_others_records_count_as_records(cluster):
    ensure_inputs(cluster)
    produce(cluster, "labels", b"yes")
    with pytest.raises(GooweError, match="already hold records"):
        Replay(cluster)
