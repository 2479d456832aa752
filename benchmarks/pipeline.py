"""Time whole pipelines, ours and the peers', in turn on one local broker and the same rows.

    python -m benchmarks.pipeline [PART ...] [--events flights.parquet]

Each pipeline reads a feature record and a label record for each row, and writes the same prediction record.
The rows are `hyperplane-fast` on one partition. The parts named events-* read a file of two classes with the
columns `time`, `label_time` and `label`, which a plain producer has sent as JSON to 12 partitions. All but
events-vowpal are exactly-once. Ours also saves its model and writes weights and metrics; the peers save
nothing. A PART may be a pattern, such as 'latency-*'. The median of the repeats counts. The accuracy over
each run's first predictions shows that it really learns. The Kafka Streams parts need a JDK and Maven.
"""

import argparse
import json
import os
import platform
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import chain, count, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from rich.console import Console
from rich.table import Table

from benchmarks import stopwatch
from benchmarks.contenders import BACKLOG, GOOWE, LATENCY, Contender, Job
from benchmarks.plain_producer import Stream
from goowe.kafka.messages import decoded
from goowe.kafka.reading import Reader
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import ensure_inputs, ensure_topics
from goowe.operations.replay import Replay
from goowe.records.write import Writer, load_schema, schema_of_features
from goowe.sandbox.broker import LocalBroker
from goowe.sandbox.children import Children
from goowe_replay import Rows, open_source
from goowe_replay.schedule import schedule

SOURCE = "hyperplane-fast"
PARTS = [*BACKLOG, "replay", *LATENCY]
# Ours, and the peers of which the best counts.
RATIOS = [
    ("goowe", ["streams-aue2"]),
    ("goowe-plus", ["streams-arf", "quix-arf"]),
    ("replay", ["goowe"]),
    ("events-goowe-plus", ["events-streams-arf"]),
    ("events-goowe-plus", ["events-vowpal"]),
    ("latency-goowe", [part for part in LATENCY if "streams" in part]),
]
COLUMNS = {"rows a second": ",.0f", "median ms": ".1f", "99th percentile ms": ".1f", "accuracy": ".1%"}
EVENT_PARTITIONS = 12
SCORED_ROWS = 10_000
LATENCY_BACKLOG = 50_000

Figures = dict[str, float]
_read = lru_cache(maxsize=1)(Stream.read)


class Backlog(NamedTuple):
    inputs: Cluster
    rows: int
    labels: list[str]  # Of the first rows at least, whose keys end in their numbers.
    json_fields: list[str]


class Bench:
    def __init__(
        self, broker: str, children: Children, options: argparse.Namespace, partitions: int = 1
    ) -> None:
        self._partitions = partitions  # Of each input.
        self._broker, self._children, self._options = broker, children, options
        self._numbers = count()
        self._backlogs: dict[str, Backlog] = {}
        self._timed_rows = round(1000 * options.seconds)
        self._untimed_rows = round(250 * options.warm_up)
        self._latency_backlog = min(LATENCY_BACKLOG, options.rows // 4)
        needed = self._latency_backlog + self._untimed_rows + self._timed_rows
        batches = list(open_source(SOURCE, limit=needed).batches())
        self._features = pa.concat_batches([rows.features for rows in batches])
        self._labels = pa.concat_arrays([rows.labels for rows in batches])
        self._schemas = {
            "features": schema_of_features(self._features.schema),
            "label": load_schema("label"),
            "prediction": load_schema("prediction"),
        }

    def run(self, part: str) -> Figures:
        cluster = Cluster(self._broker, f"{part}-{self._partitions}-{next(self._numbers)}")
        if part in BACKLOG:
            return self._clear_backlog(cluster, *BACKLOG[part])
        ensure_inputs(cluster, self._partitions)
        return self._replay(cluster) if part == "replay" else self._latency(cluster, LATENCY[part])

    def _clear_backlog(self, cluster: Cluster, kind: str, contender: Contender) -> Figures:
        if kind not in self._backlogs:
            inputs = Cluster(self._broker, f"backlog-{kind}-{self._partitions}")
            self._backlogs[kind] = self._replayed(inputs) if kind == "avro" else self._plain(inputs, kind)
        inputs, rows, labels, json_fields = self._backlogs[kind]
        cluster = replace(
            cluster, features_topic=inputs.topic("features"), labels_topic=inputs.topic("labels")
        )
        with self._running(contender(self._job(cluster, labels, json_fields))) as check:
            rate = self._rate(cluster, "predictions", rows, check)
        return {"rows a second": rate, "accuracy": self._accuracy(cluster, labels)}

    def _replay(self, cluster: Cluster) -> Figures:
        options = [f"--limit={self._options.rows}", f"--broker={cluster.broker}", f"--name={cluster.name}"]
        with self._running([*GOOWE, "replay", SOURCE, *options]) as check:
            return {"rows a second": self._rate(cluster, "features", self._options.rows, check)}

    def _latency(self, cluster: Cluster, contender: Contender) -> Figures:
        def values(kind: str, schema: str, batch: pa.RecordBatch) -> list[bytes]:
            return Writer(schema, "avro", Schemas(cluster).prefix(cluster.topic(kind), schema)).write(batch)

        features = values("features", self._schemas["features"], self._features)
        labels = values("labels", self._schemas["label"], pa.record_batch({"label": self._labels}))
        with self._running(contender(self._job(cluster, self._labels.to_pylist(), []))) as check:
            delays = stopwatch.latencies(
                cluster, features, labels, self._latency_backlog, self._untimed_rows, check
            )
        return {"median ms": float(np.median(delays)), "99th percentile ms": float(np.percentile(delays, 99))}

    def _rate(self, cluster: Cluster, kind: str, rows: int, check: stopwatch.Check) -> float:
        return stopwatch.rows_a_second(
            cluster, kind, rows, self._options.warm_up, self._options.seconds, check
        )

    def _replayed(self, inputs: Cluster) -> Backlog:
        count, labels = self._options.rows, []

        def timed() -> Iterator[Rows]:
            # A millisecond a row: the peers order records by time alone, and so get the order that we do.
            now = time.time_ns() // 1_000_000 - count
            for rows in open_source(SOURCE, limit=count).batches():
                yield replace(rows, times=now + np.arange(len(rows)))
                now += len(rows)
                labels.extend(rows.labels.to_pylist() if len(labels) < SCORED_ROWS else ())

        Replay(inputs, "avro", self._partitions).send(schedule(timed()))
        return Backlog(inputs, count, labels, [])

    def _plain(self, inputs: Cluster, kind: str) -> Backlog:
        stream = _read(self._options.events if kind == "events" else SOURCE, self._options.rows)
        stream.send(inputs, str(EVENT_PARTITIONS if kind == "events" else self._partitions))
        return Backlog(inputs, len(stream.keys), stream.labels, list(json.loads(stream.values[0])))

    def _job(self, cluster: Cluster, labels: list[str], json_fields: list[str]) -> Job:
        ensure_topics(cluster, ["predictions"], 1)
        Schemas(cluster).prefix(cluster.topic("predictions"), self._schemas["prediction"])
        return Job(cluster, self._children.folder(), self._schemas, sorted(set(labels)), json_fields)

    def _accuracy(self, cluster: Cluster, labels: list[str]) -> float:
        with Reader(cluster, [cluster.topic("predictions")]) as reader:
            records = list(islice(chain.from_iterable(reader.to_end()), SCORED_ROWS))
        rows = [int((record.key() or b"").rpartition(b"-")[2]) for record in records]
        said = zip(rows, decoded(records, Schemas(cluster)), strict=True)
        return float(np.mean([each["label"] == labels[row] for row, each in said]))

    @contextmanager
    def _running(self, command: list[str]) -> Iterator[stopwatch.Check]:
        log = self._children.folder() / "log"
        process = self._children.start(command, log, env=os.environ | {"TMPDIR": str(log.parent)})

        def check() -> None:
            if process.poll():
                sys.exit(f"{log.read_text()[-4000:]}\nThe pipeline that was being timed has stopped.")

        try:
            yield check
        finally:
            self._children.end(process)


def medians_of(runs: dict[str, list[Figures]]) -> dict[str, Figures]:
    return {part: {name: median(run[name] for run in runs[part]) for name in runs[part][0]} for part in runs}


def ratios_of(medians: dict[str, Figures]) -> list[tuple[str, Figures]]:
    """For each of `RATIOS` that was run, its name, and each of our figures over the rivals' best."""
    found = []
    for ours, rivals in RATIOS:
        if ours in medians and (rivals := [rival for rival in rivals if rival in medians]):
            ratios, names = {}, []
            for name in [name for name in medians[ours] if name != "accuracy"]:
                best = (max if name == "rows a second" else min)(rivals, key=lambda each: medians[each][name])
                ratios[name] = medians[ours][name] / medians[best][name]
                names.append(best)
            found.append((f"{ours} / {', '.join(dict.fromkeys(names))}", ratios))
    return found


def report(runs: dict[str, list[Figures]]) -> Table:
    medians = medians_of(runs)
    table = Table("", *COLUMNS, box=None)
    for part, figures in medians.items():
        table.add_row(
            part, *(format(figures[name], form) if name in figures else "" for name, form in COLUMNS.items())
        )
    for name, ratios in ratios_of(medians):
        cells = (f"{ratios[column]:.2f}x" if column in ratios else "" for column in COLUMNS)
        table.add_row(name, *cells)
    return table


def add_timing_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=1_500_000, help="of the backlog (%(default)s)")
    parser.add_argument("--warm-up", type=float, default=8, help="untimed seconds of each run (%(default)s)")
    parser.add_argument("--seconds", type=float, default=4, help="timed seconds of each run (%(default)s)")
    parser.add_argument("--repeats", type=int, default=3, help="(%(default)s)")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"by default all: {', '.join(PARTS)}")
    add_timing_options(parser)
    parser.add_argument("--events", help="the file of the parts events-*, which are left out without it")
    parser.add_argument("--json", type=Path, help="write every run's figures here")
    options = parser.parse_args()
    possible = [part for part in PARTS if options.events or not part.startswith("events")]
    parts = []
    for pattern in options.parts or ["*"]:
        if not (found := [part for part in possible if fnmatchcase(part, pattern)]):
            parser.error(f"{pattern} names none of {', '.join(possible)}")
        parts += found

    runs: dict[str, list[Figures]] = defaultdict(list)
    with LocalBroker(optimise=True) as broker, Children() as children:
        bench = Bench(broker.address, children, options)
        for _ in range(options.repeats):
            for part in parts:
                runs[part].append(figures := bench.run(part))
                print(
                    part,
                    *(f"{name} {figures[name]:{COLUMNS[name]}}" for name in figures),
                    sep="; ",
                    file=sys.stderr,
                )
                if options.json:
                    options.json.write_text(json.dumps(runs, indent=1))
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    Console(width=110).print(report(runs))


if __name__ == "__main__":
    main()
