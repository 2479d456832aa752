"""Time POST /predict while the worker learns, beside the round trip through Kafka.

    python -m benchmarks.predict [--source payments] [--requests 500] [--rows 5000]

One process sends rows as JSON at a steady rate, each label a second after its row, and times a row from its
sending to the reading of its committed prediction. Another sends requests at a steady rate, without waiting
for earlier answers: first without keys, and then with keys, which Kafka must take before the answer comes.
"""

import argparse
import json
import multiprocessing
import os
import platform
import select
import socket
import sys
import time
from contextlib import ExitStack
from multiprocessing.connection import Connection

import numpy as np
from confluent_kafka import TopicPartition

from benchmarks.contenders import GOOWE
from benchmarks.plain_producer import Stream
from goowe.errors import GooweError
from goowe.kafka.client import Client
from goowe.kafka.settings import Cluster
from goowe.sandbox.broker import LocalBroker
from goowe.sandbox.children import Children, free_ports

BACKLOG = 20_000  # Rows that are learned before anything is timed.
TICK_SECONDS = 0.01
PATIENCE_SECONDS = 600


def feed(cluster: Cluster, stream: Stream, rate: int, report: Connection) -> None:
    """Reports when each row after the backlog was sent, and when its prediction was read."""
    producer = cluster.producer(linger_ms=5, queue_buffering_max_messages=0)
    consumer = cluster.consumer()
    consumer.assign([TopicPartition(cluster.topic("predictions"), 0, 0)])
    features, labels, count = cluster.topic("features"), cluster.topic("labels"), len(stream.keys)
    spelled = {label: json.dumps({"label": label}) for label in set(stream.labels)}
    sent, read = np.zeros(count), np.zeros(count)

    def send(start: int, stop: int) -> None:
        sent[start:stop] = time.perf_counter()
        for row in range(start, stop):
            producer.produce(features, stream.values[row], stream.keys[row])
            if row >= rate:
                producer.produce(labels, spelled[stream.labels[row - rate]], stream.keys[row - rate])
        producer.poll(0)

    def listen() -> None:
        time.sleep(TICK_SECONDS)
        keys = [record.key() for record in consumer.consume(10_000, 0) if not record.error()]
        read[[int(key) for key in keys if key and key.isdigit()]] = time.perf_counter()

    def listen_until(row: int) -> None:
        deadline = time.perf_counter() + PATIENCE_SECONDS
        while not read[row] and time.perf_counter() < deadline:
            listen()

    send(0, done := BACKLOG)
    listen_until(done - 1)
    report.send(started := time.perf_counter())
    while done < count:
        listen()
        due = min(count, BACKLOG + int((time.perf_counter() - started) * rate))
        send(done, done := due)
    listen_until(count - 1)
    consumer.close()
    report.send((sent[BACKLOG:], read[BACKLOG:]))


def ask(port: int, bodies: list[bytes], rate: int) -> tuple[np.ndarray, list[dict]]:
    """Each request's seconds, and its answer. A request takes an idle connection, or else opens one."""
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b"
    requests = [head % (len(body), body) for body in bodies]
    idle: list[socket.socket] = []
    busy: dict[socket.socket, tuple[float, bytearray]] = {}
    seconds, answers, sent, started = [], [], 0, time.perf_counter()
    while len(answers) < len(requests):
        wait = started + sent / rate - time.perf_counter() if sent < len(requests) else PATIENCE_SECONDS
        for connection in select.select(list(busy), [], [], max(0, wait))[0]:
            since, response = busy[connection]
            response += connection.recv(1 << 16) or sys.exit("The worker has closed a connection.")
            headers, _, body = response.partition(b"\r\n\r\n")
            if b"Content-Length: %d\r\n" % len(body) in headers + b"\r\n":
                seconds.append(time.perf_counter() - since)
                answers.append(body)
                del busy[connection]
                idle.append(connection)
        if sent < len(requests) and (now := time.perf_counter()) >= started + sent / rate:
            connection = idle.pop() if idle else socket.create_connection(("127.0.0.1", port))
            busy[connection] = now, bytearray()
            connection.sendall(requests[sent])
            sent += 1
    for connection in idle:
        connection.close()
    return np.array(seconds), list(map(json.loads, answers))


def measure(cluster: Cluster, port: int, options: argparse.Namespace) -> None:
    timed, untimed = (round(options.requests * seconds) for seconds in (options.seconds, options.warm_up))
    rows = BACKLOG + round(options.rows * (options.warm_up + 2 * options.seconds + 1))
    stream = Stream.read(options.source, rows + untimed + 2 * timed)
    if len(stream.keys) < rows + untimed + 2 * timed:
        sys.exit(f"{options.source} has too few rows: give fewer --seconds.")
    asked = iter(enumerate(stream.values[rows:]))
    stream.keys, stream.values = stream.keys[:rows], stream.values[:rows]
    Client(predict_url=f"http://127.0.0.1:{port}").predict({}, timeout=PATIENCE_SECONDS)

    def bodies(count: int, keyed: bool) -> list[bytes]:
        some = (next(asked) for _ in range(count))
        return [b'{"key":%b,"features":%b}' % (b'"r%d"' % n if keyed else b"null", row) for n, row in some]

    phases = {"without keys": bodies(timed, False), "with keys": bodies(timed, True)}
    processes = multiprocessing.get_context("spawn")
    ours, theirs = processes.Pipe()
    processes.Process(target=feed, args=(cluster, stream, options.rows, theirs), daemon=True).start()
    theirs.close()
    ours.recv()
    ask(port, bodies(untimed, True), options.requests)
    results = {
        name: (time.perf_counter(), *ask(port, some, options.requests)) for name, some in phases.items()
    }
    sent, read = ours.recv()

    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(f"{options.source}, {options.requests} requests and {options.rows} rows a second")
    for name, (since, seconds, answers) in results.items():
        learned = [answer["learned"] for answer in answers if "error" not in answer]
        rate = (max(learned, default=0) - min(learned, default=0)) / options.seconds
        print(f"/predict {name}: {percentiles(seconds)}; {len(answers) - len(learned)} refused")
        trips = (read - sent)[(sent >= since) & (sent < since + options.seconds)]
        print(
            f"  meanwhile {rate:,.0f} labels learned a second; round trip through Kafka: {percentiles(trips)}"
        )


def percentiles(seconds: np.ndarray) -> str:
    median, tail = 1000 * np.percentile(seconds, [50, 99])
    return f"median {median:.2f} ms, 99th percentile {tail:.2f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--source", default="payments", help="a named stream or a file (%(default)s)")
    parser.add_argument("--requests", type=int, default=500, help="a second (%(default)s)")
    parser.add_argument("--rows", type=int, default=5000, help="learned a second (%(default)s)")
    parser.add_argument("--warm-up", type=float, default=10, help="untimed seconds (%(default)s)")
    parser.add_argument("--seconds", type=float, default=15, help="of each kind of request (%(default)s)")
    parser.add_argument("--broker", help="in place of a local one")
    parser.add_argument("worker", nargs="*", help="more options for the worker, after --")
    options = parser.parse_args()
    with ExitStack() as stack:
        broker = options.broker or stack.enter_context(LocalBroker(optimise=True)).address
        children, (port,) = stack.enter_context(Children()), free_ports(1)
        cluster, log = Cluster(broker, f"predict-{time.time_ns()}"), children.folder() / "log"
        where = [f"--broker={broker}", f"--name={cluster.name}", f"--predict-port={port}"]
        children.start([*GOOWE, "worker", *where, *options.worker], log)
        try:
            measure(cluster, port, options)
        except (GooweError, OSError) as error:
            sys.exit(f"{log.read_text()[-4000:]}\n{error}")


if __name__ == "__main__":
    main()
