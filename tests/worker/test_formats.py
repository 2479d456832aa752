"""Other teams' encodings, through real workers."""

import json

from goowe import Classifier
from goowe.kafka.topics import ensure_inputs
from tests.records.messages import compile_messages
from tests.worker.harness import catch_up, counts, dead_letters, goowe, read, send

ROW = 'syntax = "proto3"; message Row { int32 x = 1; MORE }'


def send_rows(cluster, message, numbers, **fields):
    rows = [(json.dumps({"id": n}), message(x=n % 3, **fields).SerializeToString()) for n in numbers]
    send(cluster, "features", rows)
    events = [{"op": "c", "before": None, "after": {"label": n % 3 == 0}} for n in numbers]
    keys = [json.dumps({"row_id": n}) for n in numbers]
    deletes = [(keys[0], {"op": "d", "before": {}, "after": None}), (keys[0], None)]
    send(cluster, "labels", [*zip(keys, events, strict=True), *deletes])


def test_keys_are_routed_by_value_and_a_stored_descriptor_can_be_replaced(cluster, tmp_path):
    ensure_inputs(cluster, 2)
    proto = ["--features-proto", tmp_path / "row.proto"]
    send_rows(cluster, compile_messages(tmp_path, {"row.proto": ROW.replace("MORE", "")})["Row"], range(100))
    catch_up(cluster, "--repartition", 2, *proto)
    wider = compile_messages(tmp_path, {"row.proto": ROW.replace("MORE", "double y = 2;")})["Row"]
    send_rows(cluster, wider, range(100, 200), y=0.5)
    catch_up(cluster, *proto)

    join = counts(cluster)
    assert (join["rows"], join["labels"], join["labels_joined"]) == (200, 200, 200)
    assert dead_letters(cluster) == []
    assert {json.loads(each["key"])["id"] for each in read(cluster, "predictions")} == set(range(200))
    goowe("export", cluster, "--partition", 0, "--output", tmp_path / "model.goowe")
    assert Classifier.load(tmp_path / "model.goowe").features == ["x", "y"]
