"""POST /predict, on real workers, asked by programs that use nothing of ours and by our client."""

import json
import random
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection

import numpy as np
import pytest

from goowe.errors import GooweError
from goowe.kafka.client import Client
from goowe.kafka.ranges import read_range
from goowe.kafka.topics import ensure_inputs
from goowe.learners import DEFAULT_LEARNER
from goowe.model.model import Model
from goowe.records.decode import Decoder
from goowe.records.options import RecordOptions
from goowe.records.raw import RawRecords
from goowe.sandbox.children import free_ports
from goowe.task.inputs import MergedBatch, SideRecords
from goowe.task.settings import TaskSettings
from goowe.task.task import Task
from goowe.worker.copartition import partitioner_of
from goowe.worker.options import WorkerOptions
from tests.worker.harness import PATIENCE, Process, counts, goowe, read, records, send, wait_for

TOKEN = "a-token-of-some-length"


def payment(number):
    rng = random.Random(number)
    return {"card": f"c{rng.randrange(50)}", "amount": rng.randrange(500)}


def label(number):
    return {"label": "fraud" if payment(number)["amount"] > 400 else "fine"}


def post(port, body, method="POST", path="/predict", **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    body = json.dumps(body) if isinstance(body, dict | list) else body
    connection.request(method, path, body, {name.replace("_", "-"): text for name, text in headers.items()})
    response = connection.getresponse()
    said = json.loads(response.read())
    connection.close()
    return response.status, said


def client_of(port, token=None):
    return Client(predict_url=f"http://127.0.0.1:{port}", token=token)


def start(stack, cluster, port, *options):
    worker = stack.enter_context(Process("worker", cluster, "--predict-port", port, *options))
    wait_for(lambda: "has the models" in worker.log or worker.process.poll() is not None, "a worker")
    assert worker.process.poll() is None
    return worker


def test_answers_keys_and_refusals(cluster):
    ensure_inputs(cluster)
    send(cluster, "features", [(None, payment(n) | {"id": n}) for n in range(1500)])
    send(cluster, "labels", [(str(n), label(n)) for n in range(1500)])
    (port,) = free_ports(1)
    deciding = ["--alert-class", "fraud", "--alert-threshold", 0.5, "--explain", "alerts"]
    with ExitStack() as stack:
        worker, client = start(stack, cluster, port, "--key-field", "id", *deciding), client_of(port)
        wait_for(lambda: client.predict({}, timeout=PATIENCE).learned == 1500, "the backlog")
        large, small = {"card": "c1", "amount": 480}, {"card": "c1", "amount": 3}
        status, (flagged, passed) = post(port, [{"features": large}, {"features": small}])
        assert (status, flagged["label"], flagged["alert"], flagged["added"]) == (200, "fraud", True, None)
        assert (flagged["reasons"][0]["field"], flagged["reasons"][0]["value"]) == ("amount", 480)
        assert (passed["label"], passed["alert"], passed["reasons"]) == ("fine", False, [])
        assert post(port, {"features": large}) == (200, flagged) and post(port, []) == (200, [])

        # On a quiet stream the answer is the committed prediction, and a key's row is added once.
        assert client.predict(large, key="p", timeout=PATIENCE).added is True
        wait_for(lambda: counts(cluster)["rows"] == 1501, "the row")
        committed = read(cluster, "predictions")[-1]
        assert all(committed[name] == flagged[name] for name in ("probabilities", "alert", "reasons"))
        send(cluster, "labels", [("p", {"label": "fraud"})])
        wait_for(lambda: counts(cluster)["learned"] == 1501, "its label")
        again = client.predict([large, small, small, small], ["p", 7, "q", "q"])
        assert [answer.added for answer in again] == [False, False, True, False]

        description = post(port, None, "GET", "/openapi.json")[1]
        shapes = description["components"]["schemas"]
        assert flagged.keys() == shapes["Answer"]["properties"].keys()
        assert flagged["reasons"][0].keys() == shapes["Reason"]["properties"].keys()
        good, deep = {"features": small, "key": "never"}, json.loads('{"a":' * 20 + "1" + "}" * 20)
        for expected, cause, body, headers in [
            (400, "not JSON", b"{", {}),
            (400, "not JSON", b'{"features": {"a": "\\ud800"}}', {}),
            (400, "nested", b"[" * 100_000, {}),
            (400, '"features"', small, {}),
            (400, "'id'", {"features": small, "id": 1}, {}),
            (400, "key of row 1", [good, {"features": small, "key": ""}], {}),
            (403, "browser", good, {"Origin": "http://localhost"}),
            (413, "1000 rows", [good] * 1001, {}),
            (413, "bytes", None, {"Content_Length": str(2 << 20)}),
            (413, "bytes", iter([b" " * (1 << 19)] * 3), {}),
            (415, "uncompressed", good, {"Content_Encoding": "gzip"}),
            (422, "Row 1: The record is nested", [good, {"features": deep}], {}),
            (422, "'id' holds another", {"features": {"id": 1}, "key": 2}, {}),
        ]:
            status, said = post(port, body, **headers)
            assert (status, cause in said["error"]) == (expected, True), said
            assert str(status) in description["paths"]["/predict"]["post"]["responses"]
        assert (post(port, None, "GET")[0], post(port, good, path="/")[0]) == (405, 404)

        # Requests whose bodies never come fill the queue, and the next is told so.
        with ExitStack() as held:
            for _ in range(16):
                connection = held.enter_context(socket.create_connection(("127.0.0.1", port)))
                connection.sendall(b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 1048576\r\n\r\n")
            wait_for(lambda: post(port, {"features": small})[0] == 429, "a full queue", 4)
        assert client.predict(small).label == "fine"
        assert worker.end() == 0 and "Traceback" not in worker.log
    assert [key for _, _, key, *_ in records(cluster, "features")[1500:]] == [b"p", b"q"]


def test_another_address_than_loopback_needs_a_long_token(cluster):
    exposed = ["--predict-port", 0, "--predict-host", "0.0.0.0"]
    assert "GOOWE_PREDICT_TOKEN" in goowe("worker", cluster, *exposed, fails=True)
    assert "16" in goowe("worker", cluster, "--predict-port", 0, "--predict-token", "short", fails=True)


def predictions_without_requests(cluster, learned, options):
    """Of a task that takes the topics' records in the order that each prediction's `learned` shows."""
    ends = {kind: records(cluster, kind)[-1][1] + 1 for kind in ("features", "labels")}
    raws = [RawRecords.concatenate(list(read_range(cluster, cluster.topic(k), 0, 0, ends[k]))) for k in ends]
    decoder, labels = Decoder(options, None), raws[1][: learned[-1]]
    order = np.ones(len(learned) + len(labels), np.bool_)
    order[np.arange(len(learned)) + learned] = False
    rows = SideRecords(decoder.features(raws[0]), raws[0].offsets, raws[0])
    step = MergedBatch(rows, SideRecords(decoder.labels(labels), labels.offsets, labels), order)
    task = Task(Model(DEFAULT_LEARNER, options=options), TaskSettings(), {})
    made = task.step(step).predictions
    pairs = zip(made.probabilities.tolist(), made.known_classes, strict=True)
    return [dict(zip(task.model.classes[:known], shares, strict=False)) for shares, known in pairs]


def test_requests_through_kills_and_hand_overs_change_nothing_but_by_the_rows_that_they_add(cluster):
    ensure_inputs(cluster)
    ports, options = free_ports(3), ["--session-timeout", "3s", "--id", "card", "--explain", "all"]
    stop, acknowledged, added = threading.Event(), [], Counter()

    def stream():
        producer = cluster.producer()
        for number in range(20_000):
            producer.produce(cluster.topic("features"), json.dumps(payment(number)), f"s{number}")
            if number % 20 == 0:
                producer.flush()
                if stop.wait(0.1):
                    return
            if (old := number - 100) >= 0:
                producer.produce(cluster.topic("labels"), json.dumps(label(old)), f"s{old}")

    def ask(thread):
        """Each key until it is answered, at any worker, and then a retry of it and of an earlier one."""
        rng, clients, own = random.Random(thread), list(map(client_of, ports)), []
        client = clients[0]
        while not stop.wait(0.01):
            own.append(f"r{thread}-{len(own)}")
            for key in (own[-1], None, own[-1], rng.choice(own)):
                row, deadline = (
                    payment(key) | {"unseen": rng.random()} if key is None else payment(key),
                    PATIENCE,
                )
                deadline += time.monotonic()
                # Not each time, as a try at a worker that is down costs its whole timeout.
                client = rng.choice(clients) if rng.random() < 0.1 else client
                while time.monotonic() < deadline:
                    try:
                        added[key] += bool(client.predict(row, key, timeout=0.5).added)
                        break
                    except GooweError:
                        client = rng.choice([other for other in clients if other is not client])
            acknowledged.append(own[-1])

    def more_requests():
        before = len(acknowledged)
        wait_for(lambda: len(acknowledged) > before + 30, "answers")

    with ExitStack() as stack, ThreadPoolExecutor(5) as pool:
        stack.callback(stop.set)
        try:
            workers = [start(stack, cluster, port, *options) for port in ports[:2]]
            work = [pool.submit(stream), *(pool.submit(ask, thread) for thread in range(4))]
            more_requests()
            assert workers[0].end() == 0
            more_requests()
            workers.append(start(stack, cluster, ports[2], *options))
            more_requests()
            # A frozen worker wakes with requests in its sockets that another has since answered.
            workers[1].process.send_signal(signal.SIGSTOP)
            more_requests()
            workers[1].process.send_signal(signal.SIGCONT)
            wait_for(lambda: workers[1].log.count("has the models []") > 0, "the frozen worker's return")
            more_requests()
            workers[2].end(signal.SIGKILL)
            more_requests()
        finally:
            stop.set()
        for each in work:
            each.result()
        keys = Counter(key.decode() for _, _, key, *_ in records(cluster, "features"))
        wait_for(lambda: counts(cluster)["rows"] == keys.total(), "all rows")

    assert {key: count for key, count in keys.items() if key[0] == "r"} == dict.fromkeys(acknowledged, 1)
    assert max(added.values()) == 1
    committed = read(cluster, "predictions")
    assert [each["offset"] for each in committed] == list(range(keys.total()))
    learned = np.array([each["learned"] for each in committed])
    expected = predictions_without_requests(cluster, learned, RecordOptions(id=("card",)))
    assert learned[-1] > 200 and [each["probabilities"] for each in committed] == expected


def test_any_worker_answers_for_all_models_and_only_with_the_token(cluster):
    ports, options = free_ports(2), ["--models", 2, "--models-by", "card", "--predict-token", TOKEN]
    with ExitStack() as stack:
        workers = [start(stack, cluster, port, "--learner", "goowe", *options) for port in ports]
        wait_for(lambda: "Model" in workers[1].log, "the second worker's model")
        assert post(ports[0], {"features": {}})[0] == 401
        with pytest.raises(GooweError, match="Bearer"):
            client_of(ports[0], TOKEN + "?").predict({})
        rows, keys = [payment(n) for n in range(60)], [f"k{n}" for n in range(60)]
        first, second = (client_of(port, TOKEN).predict(rows, keys, PATIENCE) for port in ports)
        assert [each.key for each in first] == keys and not any(each.added for each in second)
        assert [each.model for each in first] == [each.model for each in second]
        wait_for(lambda: counts(cluster).get("rows") == 60, "the rows")
        assert TOKEN not in workers[0].log
    copies = records(cluster, "repartitioned-features")
    assert sorted((key.decode(), model) for model, _, key, *_ in copies) == sorted(
        (each.key, each.model) for each in first
    )
    assert {each.model for each in first} == {0, 1}


def test_rows_are_placed_by_the_hash_that_the_inputs_show(cluster):
    ensure_inputs(cluster, 4)
    options, partitions = WorkerOptions(cluster, models=2), dict.fromkeys(WorkerOptions(cluster).inputs, 4)
    assert partitioner_of(options, cluster.admin(), partitions) == "murmur2_random"
    send(cluster, "labels", [(f"k{n}", label(n)) for n in range(100)], partitioner="consistent_random")
    assert partitioner_of(options, cluster.admin(), partitions) == "consistent_random"
