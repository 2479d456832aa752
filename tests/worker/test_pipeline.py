"""The worker against a real broker: what users run."""

import io
import json
import signal
import subprocess
import sys
import time

import avro.io
import avro.schema
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from goowe.kafka.topics import ensure_inputs
from goowe.model.model import Model
from goowe.storage.formats import MODEL
from tests.worker.harness import Process, catch_up, counts, goowe, read, send, wait_for

STREAM = ["sea", "--limit", 3000]


def evaluated(*options):
    command = [sys.executable, "-m", "goowe", "evaluate", *map(str, options), "--predictions", "-", "--json"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[:-1]


def labels_of(cluster):
    return [prediction["label"] or "" for prediction in read(cluster, "predictions")]


def test_a_replay_gives_the_predictions_of_evaluate_and_again_after_a_reset(cluster, tmp_path):
    source = [*STREAM, "--label-delay", 700]
    goowe("replay", cluster, *source, "--partitions", 12)
    catch_up(cluster)
    expected = evaluated(*source, "--save", tmp_path / "offline")
    assert labels_of(cluster) == expected
    assert [report["learned"] for report in read(cluster, "metrics") if report["event"] == "report"] == [
        1000,
        2000,
        3000,
    ]
    assert {*range(100, 3001, 100)} <= {weights["learned"] for weights in read(cluster, "weights")}

    total = json.loads(goowe("status", cluster, "--json"))["total"]
    assert (total["lag"], total["learned"], total["pending"], total["workers"]) == (0, 3000, 0, 0)
    goowe("export", cluster, "-o", tmp_path / "live")
    live, offline = (MODEL.write(Model.load(tmp_path / name).to_arrays()) for name in ("live", "offline"))
    assert live == offline

    assert "goowe reset" in goowe("replay", cluster, "led", "--limit", 10, fails=True)
    goowe("reset", cluster, "--inputs", "--yes")
    goowe("replay", cluster, *source, "--format", "json")
    catch_up(cluster, "--output-format", "json")
    assert labels_of(cluster) == expected


def test_a_worker_started_first_and_killed_on_the_way_gives_the_same_predictions(cluster):
    source, options = [*STREAM, "--label-delay", 100], ["--learner", "goowe"]
    with Process("worker", cluster, *options, "--partitions", 5, "--session-timeout", "3s") as worker:
        wait_for(lambda: counts(cluster), "the first checkpoint")
        with Process("replay", cluster, *source, "--rate", 1000) as replay:
            wait_for(lambda: counts(cluster)["learned"] > 600, "some labels")
            worker.end(signal.SIGKILL)
            assert replay.process.wait(60) == 0
    catch_up(cluster)
    assert labels_of(cluster) == evaluated(*source, *options)


def test_a_plain_client_sends_json_and_reads_avro(cluster):
    ensure_inputs(cluster)
    producer, now = Producer({"bootstrap.servers": cluster.broker}), int(time.time() * 1000)
    for row in range(20):
        producer.produce(
            f"{cluster.name}.features", json.dumps({"x": row}), f"k{row}", timestamp=now + 2 * row
        )
        producer.produce(
            f"{cluster.name}.labels", json.dumps({"label": "up"}), f"k{row}", timestamp=now + 1 + 2 * row
        )
    producer.flush()
    catch_up(cluster)

    def values(topic):
        consumer = Consumer(
            {"bootstrap.servers": cluster.broker, "group.id": "plain", "enable.partition.eof": True}
        )
        consumer.assign([TopicPartition(f"{cluster.name}.{topic}", 0, 0)])
        while not (message := consumer.poll(30)).error():
            yield message.value()
        consumer.close()

    schemas = {schema.fingerprint(): schema for schema in map(avro.schema.parse, values("schemas"))}
    predictions = [
        avro.io.DatumReader(schemas[value[2:10]]).read(avro.io.BinaryDecoder(io.BytesIO(value[10:])))
        for value in values("predictions")
    ]
    assert [(each["label"], each["learned"]) for each in predictions] == [(None, 0)] + [
        ("up", n) for n in range(1, 20)
    ]
    assert (predictions[5]["probabilities"], predictions[5]["time"]) == ({"up": pytest.approx(1)}, now + 10)


def test_pending_rows_outlive_a_graceful_stop_and_a_warm_start_skips_history(cluster, tmp_path):
    evaluated(*STREAM, "--learner", "goowe", "--save", tmp_path / "model")
    ensure_inputs(cluster)
    send(cluster, "features", [("history", {"x": 0})])
    with Process("worker", cluster, "--start", "latest", "--warm-start", tmp_path / "model") as worker:
        wait_for(lambda: counts(cluster), "the first checkpoint")
        send(cluster, "features", [(f"k{row}", {"x": row}) for row in range(50)])
        wait_for(lambda: counts(cluster)["rows_pending"] == 50, "the predictions")
        assert worker.end() == 0
    send(cluster, "labels", [(f"k{row}", "new") for row in range(50)])
    catch_up(cluster)
    assert {(each["learned"], each["label"] is None) for each in read(cluster, "predictions")} == {
        (3000, False)
    }
    goowe("export", cluster, "-o", tmp_path / "live")
    assert (Model.load(tmp_path / "live").learned, counts(cluster)["rows"]) == (3050, 50)
