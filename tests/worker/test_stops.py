"""What stops a worker, and the way on from it."""

import io
import json
import signal
import socket
import urllib.error
import urllib.request
from dataclasses import replace

import fastavro
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from goowe.checkpoints.skip import Skip
from goowe.checkpoints.store import Checkpoints
from goowe.kafka.topics import ensure_inputs, partition_counts
from goowe.operations.export import live_state
from tests.worker.harness import (
    Process,
    catch_up,
    counts,
    dead_letters,
    delete_records,
    goowe,
    read,
    send,
    state_ends,
    wait_for,
)
from tests.worker.test_inputs import NOW, create, labels, rows

WEEK = 7 * 86_400_000


def test_lost_inputs_and_a_damaged_checkpoint_are_skipped_with_the_model_and_its_pending_rows(cluster):
    ensure_inputs(cluster)
    send(cluster, "features", rows(10))
    send(cluster, "labels", labels(4))
    catch_up(cluster, "--learner", "goowe", "--drop", "y")
    before = state_ends(cluster)
    assert "members=10, not 3" in catch_up(cluster, "--set", "members=3", fails=True)
    assert "made without --key-field" in catch_up(cluster, "--key-field", "x", fails=True)
    send(cluster, "features", rows(10, 10))
    delete_records(cluster, "features", 15)
    error = catch_up(cluster, fails=True)
    assert f"offset 10 of {cluster.topic('features')} [0]" in error
    assert f"`goowe skip --broker {cluster.broker} --name {cluster.name}`" in error
    assert "from offset 10 below 15 are never read" in goowe("skip", cluster, fails=True)  # Nobody agrees.
    assert state_ends(cluster) == before

    send(cluster, "checkpoints", [(b"snapshot 1/1", b"GOOWE\0 but no snapshot")])
    goowe("skip", cluster, "--yes", "--to", f"{cluster.topic('features')}:0:17")
    admin = cluster.admin()
    admin.delete_topics([cluster.topic("labels")])[cluster.topic("labels")].result()
    wait_for(lambda: not partition_counts(admin, [cluster.topic("labels")]), "the deletion")
    create(cluster, "labels", 2)
    send(cluster, "labels", labels(6, 4))
    skip = Skip.plan(cluster, {})
    assert f"{cluster.topic('labels')} was replaced, and is read from its start." in skip.losses
    skip.carry_out()
    assert Skip.plan(cluster, {}).losses == []
    catch_up(cluster)
    assert [each["offset"] for each in read(cluster, "predictions")] == [*range(10), 17, 18, 19]
    assert counts(cluster)["learned"] == 10


def test_a_worker_restarted_without_its_registry_stops_and_overwrites_nothing(cluster, registry):
    schema = '{"type": "record", "name": "Row", "fields": [{"name": "x", "type": "int"}]}'
    with SchemaRegistryClient({"url": registry}) as client:
        prefix = b"\0" + client.register_schema(f"{cluster.name}-value", Schema(schema, "AVRO")).to_bytes(4)
    ensure_inputs(cluster)
    value = io.BytesIO()
    fastavro.schemaless_writer(value, fastavro.parse_schema(json.loads(schema)), {"x": 1})
    options = ["--learner", "goowe", "--output-format", "json", "--session-timeout", "3s"]
    with Process("worker", cluster, "--registry", registry, *options) as worker:
        send(cluster, "features", [(f"k{row}", prefix + value.getvalue()) for row in range(5)])
        wait_for(lambda: counts(cluster).get("rows_pending") == 5, "the rows")
        worker.end(signal.SIGKILL)
    before = state_ends(cluster)
    error = catch_up(cluster, *options, fails=True)
    assert f"offset 0 of {cluster.topic('features')} [0] does not read as it did" in error
    assert "--registry" in error.partition("does not read")[2]
    assert state_ends(cluster) == before
    send(cluster, "labels", labels(5))
    catch_up(cluster, "--registry", registry, *options)
    assert (counts(cluster)["learned"], dead_letters(cluster)) == (5, [])


def test_rows_older_than_the_retention_are_in_a_snapshot_at_once(cluster):
    ensure_inputs(cluster)
    store = Checkpoints(cluster, cluster.admin(), 0)
    with Process("worker", cluster, "--learner", "goowe"):
        wait_for(lambda: counts(cluster), "the first checkpoint")
        send(cluster, "features", [(key, value, NOW - WEEK - 86_400_000) for key, value, _ in rows(50)])
        wait_for(lambda: store.latest().journal[0].start == ([50], [0]), "a snapshot", 15)


def test_a_warm_start_inherits_the_spec_and_goes_on_from_an_export_of_the_same_inputs(cluster, tmp_path):
    ensure_inputs(cluster, 3)
    send(cluster, "features", [(key, value | {"ssn": 1}, at) for key, value, at in rows(60)])
    send(cluster, "labels", labels(40))
    catch_up(cluster, "--learner", "goowe", "--drop", "ssn")
    goowe("export", cluster, "-o", tmp_path / "model")
    send(cluster, "features", [(key, value | {"ssn": 1}, at) for key, value, at in rows(30, 60)])
    send(cluster, "labels", labels(50, 40))
    inputs = {"features_topic": cluster.topic("features"), "labels_topic": cluster.topic("labels")}
    heir = replace(cluster, name=f"{cluster.name}-heir", **inputs)
    catch_up(heir, "--warm-start", tmp_path / "model")
    model = live_state(heir).task.model
    assert (len(read(heir, "predictions")), model.learned, list(model.columns.names)) == (30, 90, ["x"])


def test_probes_answer_while_the_registry_is_down_at_the_start(cluster):
    def status_of(path):
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=30).status
        except urllib.error.HTTPError as refusal:
            return refusal.code

    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # Ours, and not listening.
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        registry = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with Process("worker", cluster, "--registry", registry, "--web-port", port) as worker:
            wait_for(lambda: "registry does not answer" in worker.log, "the wait")
            assert (status_of("/live"), status_of("/ready")) == (200, 503)
