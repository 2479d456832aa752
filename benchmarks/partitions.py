"""What partitions and models cost, measured on a real worker and a local broker.

    python -m benchmarks.partitions quality FILE [--layouts 1 12 48 12/5] [--models 4 16] [--models-by FIELD]
    python -m benchmarks.partitions speed [--layouts 1 12 48]

`quality` sends a file as JSON from a plain producer, and scores the predictions from 30% of the rows on. The
layout 12/5 has the features on 12 partitions by CRC32, and the labels on 5 by murmur2. Records are stamped
with the file's columns `time` and `label_time`; without those, each label follows its row.
`speed` gives the rate and the latency of `benchmarks.pipeline` for each number of partitions.
"""

import argparse
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, count

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from benchmarks.contenders import GOOWE
from benchmarks.pipeline import Bench, Figures, add_timing_options, medians_of
from goowe.kafka.reading import Reader
from goowe.kafka.settings import Cluster
from goowe.sandbox.broker import LocalBroker
from goowe.sandbox.children import Children
from goowe_replay import open_source

_UNSCORED = 0.3
_LEAST_PROBABILITY = 1e-5


@dataclass
class Stream:
    keys: list[bytes]
    values: list[bytes]
    labels: list[str]
    times: np.ndarray  # The rows', and then the labels'.

    @classmethod
    def read(cls, path: str, limit: int | None, burst: int, random_keys: bool) -> "Stream":
        if path.endswith(".parquet") and "label_time" in pq.read_schema(path).names:
            table = pq.read_table(path).slice(0, limit)
            clocks = [
                table[name].cast(pa.timestamp("ms"), safe=False).cast(pa.int64())
                for name in ("time", "label_time")
            ]
            labels, times = table["label"], np.concatenate(clocks)
            table = table.drop_columns(list({"label", "time", "label_time", "due"} & set(table.column_names)))
        else:
            batches = list(open_source(path, limit=limit).batches())
            table = pa.Table.from_batches([rows.features for rows in batches])
            labels = pa.chunked_array([rows.labels for rows in batches])
            times = np.tile(np.arange(len(table)) // burst, 2)
        values = [orjson.dumps(row) for batch in table.to_batches(10_000) for row in batch.to_pylist()]
        tails = np.random.default_rng(0).integers(1 << 32, size=len(values)).tolist()
        keys = [b"%d-%08x" % pair if random_keys else b"%d" % pair[0] for pair in enumerate(tails)]
        return cls(
            keys,
            values,
            labels.cast(pa.string()).to_pylist(),
            times - times.max() + time.time_ns() // 1_000_000,
        )

    def send(self, cluster: Cluster, layout: str) -> None:
        counts = [int(part) for part in layout.split("/")]
        topics, admin = [cluster.topic("features"), cluster.topic("labels")], cluster.admin()
        new = [
            NewTopic(t, n, config={"retention.ms": "-1"})
            for t, n in zip(topics, (counts[0], counts[-1]), strict=True)
        ]
        for answer in admin.create_topics(new).values():
            answer.result()
        settings = {
            "bootstrap.servers": cluster.broker,
            "queue.buffering.max.messages": 0,
            "enable.idempotence": True,
        }
        hashes = ["consistent_random", "murmur2_random" if "/" in layout else "consistent_random"]
        values = [self.values, [orjson.dumps({"label": label}) for label in self.labels]]
        for topic, partitioner, side, times in zip(
            topics, hashes, values, self.times.reshape(2, -1), strict=True
        ):
            producer = Producer(settings | {"partitioner": partitioner})
            for row in times.argsort(kind="stable").tolist():
                producer.produce(topic, side[row], self.keys[row], timestamp=int(times[row]))
            if producer.flush(120):
                raise SystemExit(f"{topic} did not take all records.")

    def score(self, cluster: Cluster) -> tuple[float, float]:
        """The accuracy in percent, and the log loss."""
        right, shares = np.full((2, len(self.labels)), np.nan)
        with Reader(cluster, [cluster.topic("predictions")]) as reader:
            for record in chain.from_iterable(reader.to_end()):
                row, said = int((record.key() or b"").partition(b"-")[0]), orjson.loads(record.value() or b"")
                right[row] = said["label"] == self.labels[row]
                shares[row] = said["probabilities"].get(self.labels[row], 0)
        scored = slice(int(_UNSCORED * len(right)), None)
        return 100 * right[scored].mean(), -np.log(shares[scored].clip(_LEAST_PROBABILITY)).mean()


def quality(broker: str, options: argparse.Namespace) -> None:
    stream, numbers = Stream.read(options.file, options.limit, options.burst, options.random_keys), count()
    by = ["--models-by", options.models_by] if options.models_by else []
    runs = [(layout, []) for layout in options.layouts]
    runs += [(str(models), ["--models", str(models), *by]) for models in options.models]
    print("| Partitions | Options | Accuracy, % | Log loss |", "| --- " * 4 + "|", sep="\n")
    for layout, words in runs:
        cluster = Cluster(broker, f"quality-{next(numbers)}")
        stream.send(cluster, layout)
        place = ["--broker", broker, "--name", cluster.name, "--join-window", options.join_window]
        worker = [*GOOWE, "worker", *place, "--until-caught-up", "--output-format", "json", *words]
        subprocess.run(worker, check=True, stderr=subprocess.DEVNULL)
        accuracy, log_loss = stream.score(cluster)
        print(f"| {layout} | {' '.join(words)} | {accuracy:.2f} | {log_loss:.4f} |", flush=True)


def speed(broker: str, options: argparse.Namespace) -> None:
    runs: dict[str, list[Figures]] = defaultdict(list)
    with Children() as children:
        benches = {layout: Bench(broker, children, options, int(layout)) for layout in options.layouts}
        for _ in range(options.repeats):
            for layout, bench in benches.items():
                runs[layout].append(bench.run(options.learner) | bench.run("latency-goowe"))
    medians, names = medians_of(runs), ["rows a second", "median ms", "99th percentile ms"]
    first = medians[options.layouts[0]]
    print(f"| Partitions | {' | '.join(names)} |", "| --- " * 4 + "|", sep="\n")
    for layout, figures in medians.items():
        cells = (f"{figures[name]:,.1f} ({figures[name] / first[name]:.2f}x)" for name in names)
        print(f"| {layout} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = parser.add_subparsers(required=True)
    scoring = parts.add_parser("quality")
    scoring.add_argument("file")
    scoring.add_argument("--limit", type=int)
    scoring.add_argument(
        "--burst", type=int, default=1, help="rows to a millisecond, in a file without times"
    )
    scoring.add_argument("--random-keys", action="store_true", help="in place of serial numbers")
    scoring.add_argument("--join-window", default="30d")
    scoring.add_argument("--layouts", nargs="*", default=["1", "12", "48", "12/5"])
    scoring.add_argument("--models", type=int, nargs="*", default=[])
    scoring.add_argument("--models-by")
    scoring.set_defaults(run=quality)
    timing = parts.add_parser("speed")
    timing.add_argument("--layouts", nargs="+", default=["1", "12", "48"])
    timing.add_argument("--learner", choices=["goowe", "goowe-plus"], default="goowe", help="for the rate")
    add_timing_options(timing)
    timing.set_defaults(run=speed)
    options = parser.parse_args()
    with LocalBroker(optimise=True) as broker:
        options.run(broker.address, options)


if __name__ == "__main__":
    main()
