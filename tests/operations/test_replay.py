import json
import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from aiokafka.partitioner import murmur2
from click.testing import CliRunner
from confluent_kafka import KafkaError, KafkaException

from goowe.cli import main
from goowe.errors import GooweError
from goowe.kafka.messages import decoded
from goowe.kafka.schemas import Schemas
from goowe.kafka.topics import end_offsets, ensure_inputs, settled_ends, topic_config
from goowe.operations.replay import Replay
from goowe_replay import open_source
from goowe_replay.schedule import schedule
from tests.kafka.support import GOOWE, options, produce, records, run
from tests.worker.harness import catch_up, dead_letters, read


def sent(cluster):
    """All input records by step, as (partition, step, kind, key, timestamp, fields)."""
    found = []
    for kind in ("features", "labels"):
        messages = records(cluster, kind)
        for message, fields in zip(messages, decoded(messages, Schemas(cluster)), strict=True):
            step, time = fields.pop("_step"), message.timestamp()[1]
            found.append((message.partition(), step, kind, message.key().decode(), time, fields))
    return sorted(found, key=lambda record: record[1])


@pytest.mark.parametrize("format", ["avro", "json"])
def test_records_go_to_their_keys_partitions_numbered_in_the_schedules_order(cluster, format):
    rows = next(open_source("sea", limit=300).batches())
    batches = [rows.slice(start, start + 70) for start in range(0, 300, 70)]
    Replay(cluster, format, partitions=3).send(schedule(batches, label_delay=100))

    features, labels = rows.features.to_pylist(), rows.labels.to_pylist()
    order = [(row, "features", row, features[row]) for row in range(300)]
    order += [(min(row + 100, 299), "labels", row, {"label": labels[row]}) for row in range(300)]
    partitions, steps, kinds, keys, times, fields = zip(*sent(cluster), strict=True)
    assert list(zip(kinds, keys, fields, strict=True)) == [
        (kind, f"run0-{row}", fields) for _, kind, row, fields in sorted(order, key=lambda entry: entry[:3])
    ]
    assert list(partitions) == [(murmur2(key.encode()) & 0x7FFFFFFF) % 3 for key in keys]
    assert list(steps) == list(range(600))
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


def test_labels_carry_their_own_times_and_the_summary_says_what_was_read(cluster, tmp_path):
    (file := tmp_path / "stays.csv").write_text(
        "id,at,known,due,x,y\na,1500000001,1500000005,1500000008,1,no\nb,1500000002,1500000003,,2,yes\n"
        "c,1500000003,4102444800,,3,no\nd,1500000004,,1500000009,4,no\n"
    )
    columns = [
        "--key-column",
        "id",
        "--time-column",
        "at",
        "--label-time-column",
        "known",
        "--due-column",
        "due",
    ]
    result = run(cluster, "replay", file, *columns, "--json")
    summary, found = json.loads(result.stdout), sent(cluster)
    assert (summary["label_column"], summary["labels"], summary["rows"]) == ("y", {"no": 3, "yes": 1}, 4)
    assert [(column["name"], column["kind"]) for column in summary["columns"]] == [("x", "number")]
    assert [f"{kind[0]}{key}{time // 1000 % 10}" for _, _, kind, key, time, _ in found[:-1]] == (
        ["fa1", "fb2", "fc3", "lb3", "fd4", "la5", "ld9"]
    )
    assert found[0][5] == {"x": 1, "_time": 1_500_000_001_000, "_due": 1_500_000_008_000}
    assert found[-1][3] == "c"  # Dated in 2100, which Kafka would refuse.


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


def test_a_worker_predicts_a_replay_of_messy_rows_with_due_times_as_evaluate_does(cluster, tmp_path):
    random, hour = np.random.default_rng(1), 3_600_000
    for part in range(2):
        store, price = random.integers(0, 9, 300), random.random(300).round(2)
        at = 1_500_000_000_000 + hour * np.arange(300 * part, 300 * part + 300)
        due, gone = at + hour * random.integers(1, 20, 300), store % 2 + price > 1
        columns = {
            "store no.": pa.array(store).dictionary_encode(),
            "a.b": ["unknown", *map(str, price[1:])] if part else price,
            "a_b": pa.array(at - hour * random.integers(0, 9000, 300), pa.timestamp("ms")),
            "at": at,
            "known": np.where(gone, at + hour, due),
            "due": due,
            "gone": gone,
        }
        pyarrow.parquet.write_table(pa.table(columns), tmp_path / f"part-{part}.parquet")
    source = [tmp_path, "--time-column", "at", "--label-time-column", "known", "--due-column", "due"]
    scores = tmp_path / "_scores.jsonl"
    evaluate = ["evaluate", *source, "--learner", "naive-bayes", "--scores", scores]
    assert CliRunner().invoke(main, list(map(str, evaluate))).exit_code == 0
    expected = [json.loads(line)["p_true"] for line in scores.read_text().splitlines()]
    for format in ("avro", "json"):
        own = replace(cluster, name=f"{cluster.name}-{format}")
        assert run(own, "replay", *source, "--format", format, "--partitions", 2).exit_code == 0
        catch_up(own, "--learner", "naive-bayes")
        served = sorted(read(own, "predictions"), key=lambda prediction: prediction["time"])
        assert [prediction["probabilities"].get("true") for prediction in served] == expected
        assert dead_letters(own) == []
