"""Time whole pipelines, ours and the peers', in turn on one local broker and the same rows.

    python -m benchmarks.pipeline [PART ...]

Every pipeline is exactly-once, reads a feature record and a label record for each row of `hyperplane-fast`
from one partition each, and writes the same prediction record. Ours also saves its model and writes weights
and metrics; the peers save nothing. The median of the repeats counts. The accuracy over each run's first
rows shows that it really learns. The Kafka Streams parts need a JDK and Maven.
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
from itertools import chain, count, islice
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
from rich.console import Console
from rich.table import Table

from benchmarks import stopwatch
from benchmarks.contenders import BACKLOG, GOOWE, LATENCY, Contender, Job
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
    ("latency-goowe", ["latency-streams"]),
    ("latency-goowe", ["latency-streams-10ms"]),
]
COLUMNS = {"rows a second": ",.0f", "median ms": ".1f", "99th percentile ms": ".1f", "accuracy": ".1%"}
SCORED_ROWS = 10_000
LATENCY_BACKLOG = 50_000

Figures = dict[str, float]


class Bench:
    def __init__(
        self, broker: str, children: Children, options: argparse.Namespace, partitions: int = 1
    ) -> None:
        self._partitions = partitions  # Of each input.
        self._broker, self._children, self._options = broker, children, options
        self._numbers = count()
        self._backlogs: dict[str, Cluster] = {}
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

    def _clear_backlog(self, cluster: Cluster, format: str, contender: Contender) -> Figures:
        inputs = self._backlog(format)
        cluster = replace(
            cluster, features_topic=inputs.topic("features"), labels_topic=inputs.topic("labels")
        )
        with self._running(contender(self._job(cluster))) as check:
            rate = self._rate(cluster, "predictions", check)
        return {"rows a second": rate, "accuracy": self._accuracy(cluster)}

    def _replay(self, cluster: Cluster) -> Figures:
        options = [f"--limit={self._options.rows}", f"--broker={cluster.broker}", f"--name={cluster.name}"]
        with self._running([*GOOWE, "replay", SOURCE, *options]) as check:
            return {"rows a second": self._rate(cluster, "features", check)}

    def _latency(self, cluster: Cluster, contender: Contender) -> Figures:
        def values(kind: str, schema: str, batch: pa.RecordBatch) -> list[bytes]:
            return Writer(schema, "avro", Schemas(cluster).prefix(cluster.topic(kind), schema)).write(batch)

        features = values("features", self._schemas["features"], self._features)
        labels = values("labels", self._schemas["label"], pa.record_batch({"label": self._labels}))
        with self._running(contender(self._job(cluster))) as check:
            delays = stopwatch.latencies(
                cluster, features, labels, self._latency_backlog, self._untimed_rows, check
            )
        return {"median ms": float(np.median(delays)), "99th percentile ms": float(np.percentile(delays, 99))}

    def _rate(self, cluster: Cluster, kind: str, check: stopwatch.Check) -> float:
        options = self._options
        return stopwatch.rows_a_second(cluster, kind, options.rows, options.warm_up, options.seconds, check)

    def _backlog(self, format: str) -> Cluster:
        def timed() -> Iterator[Rows]:
            # A millisecond a row: the peers order records by time alone, and so get the order that we do.
            now = time.time_ns() // 1_000_000 - self._options.rows
            for rows in open_source(SOURCE, limit=self._options.rows).batches():
                yield replace(rows, times=now + np.arange(len(rows)))
                now += len(rows)

        if format not in self._backlogs:
            self._backlogs[format] = Cluster(self._broker, f"backlog-{format}-{self._partitions}")
            Replay(self._backlogs[format], format, self._partitions).send(schedule(timed()))
        return self._backlogs[format]

    def _job(self, cluster: Cluster) -> Job:
        ensure_topics(cluster, ["predictions"], 1)
        Schemas(cluster).prefix(cluster.topic("predictions"), self._schemas["prediction"])
        return Job(cluster, self._children.folder(), self._schemas, sorted(self._labels.unique().to_pylist()))

    def _accuracy(self, cluster: Cluster) -> float:
        truth = self._labels[:SCORED_ROWS].to_pylist()
        with Reader(cluster, [cluster.topic("predictions")]) as reader:
            records = list(islice(chain.from_iterable(reader.to_end()), len(truth)))
        predicted = [prediction["label"] for prediction in decoded(records, Schemas(cluster))]
        return float(np.mean([label == true for label, true in zip(predicted, truth, strict=False)]))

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
    """For each of `RATIOS` that was run, its name, and our speeds over those of the fastest rival."""
    found = []
    for ours, rivals in RATIOS:
        if ours in medians and (rivals := [rival for rival in rivals if rival in medians]):
            best = max(rivals, key=lambda rival: medians[rival].get("rows a second", 0))
            speeds = medians[ours].keys() - {"accuracy"}
            found.append(
                (f"{ours} / {best}", {name: medians[ours][name] / medians[best][name] for name in speeds})
            )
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
    parser.add_argument("--json", type=Path, help="write every run's figures here")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")

    runs: dict[str, list[Figures]] = defaultdict(list)
    with LocalBroker(optimise=True) as broker, Children() as children:
        bench = Bench(broker.address, children, options)
        for _ in range(options.repeats):
            for part in options.parts or PARTS:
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
