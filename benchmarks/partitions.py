"""What partitions and models cost, measured on a real worker and a local broker.

    python -m benchmarks.partitions quality FILE [--layouts 1 12 12/5] [--models 4] [--models-by FIELD ...]
    python -m benchmarks.partitions speed [--layouts 1 12 48] [--parts goowe-plus]

`quality` sends a file as JSON from a plain producer, and scores the predictions from 30% of the rows on. The
layout 12/5 has the features on 12 partitions by CRC32, and the labels on 5 by murmur2. Records are stamped
with the file's columns `time` and `label_time`; without those, each label follows its row.
`speed` runs parts of `benchmarks.pipeline` for each number of partitions: goowe-json reads a plain producer's
records, and goowe a replay's, whose order is known only once they are decoded.
"""

import argparse
import subprocess
from collections import defaultdict
from itertools import chain, count, product
from statistics import median

import numpy as np
import orjson

from benchmarks.contenders import BACKLOG, GOOWE, LATENCY
from benchmarks.pipeline import Bench, add_timing_options
from benchmarks.plain_producer import Stream
from goowe.kafka.reading import Reader
from goowe.kafka.settings import Cluster
from goowe.sandbox.broker import LocalBroker
from goowe.sandbox.children import Children

_TIMED = ["goowe-json", "goowe", "latency-goowe"]
_UNSCORED = 0.3
_LEAST_PROBABILITY = 1e-5


def score(cluster: Cluster, labels: list[str]) -> tuple[float, float]:
    """The accuracy in percent, and the log loss."""
    right, shares = np.full((2, len(labels)), np.nan)
    with Reader(cluster, [cluster.topic("predictions")]) as reader:
        for record in chain.from_iterable(reader.to_end()):
            row, said = int((record.key() or b"").partition(b"-")[0]), orjson.loads(record.value() or b"")
            right[row] = said["label"] == labels[row]
            shares[row] = said["probabilities"].get(labels[row], 0)
    scored = slice(int(_UNSCORED * len(right)), None)
    return 100 * right[scored].mean(), -np.log(shares[scored].clip(_LEAST_PROBABILITY)).mean()


def quality(broker: str, options: argparse.Namespace) -> None:
    stream, numbers = Stream.read(options.file, options.limit, options.burst, options.random_keys), count()
    ways = [[], *(["--models-by", field] for field in options.models_by)]
    common = ["--join-window", options.join_window, *(["--time-field", "time"] if stream.timed else [])]
    runs = [(layout, []) for layout in options.layouts]
    runs += [(str(models), ["--models", str(models), *by]) for models in options.models for by in ways]
    print("| Partitions | Options | Accuracy, % | Log loss |", "| --- " * 4 + "|", sep="\n")
    for layout, words in runs:
        cluster = Cluster(broker, f"quality-{next(numbers)}")
        stream.send(cluster, layout)
        place = ["--broker", broker, "--name", cluster.name, *common]
        worker = [*GOOWE, "worker", *place, "--until-caught-up", "--output-format", "json", *words]
        if (done := subprocess.run(worker, capture_output=True, text=True)).returncode:
            raise SystemExit(done.stderr)
        accuracy, log_loss = score(cluster, stream.labels)
        print(f"| {layout} | {' '.join(words)} | {accuracy:.2f} | {log_loss:.4f} |", flush=True)


def speed(broker: str, options: argparse.Namespace) -> None:
    runs: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    with Children() as children:
        benches = {layout: Bench(broker, children, options, int(layout)) for layout in options.layouts}
        for _, part, layout in product(range(options.repeats), options.parts, options.layouts):
            for name, figure in benches[layout].run(part).items():
                runs[part, name, layout].append(figure)
    print(f"| Partitions | {' | '.join(options.layouts)} |", "| --- " * (len(benches) + 1) + "|", sep="\n")
    for part, name in dict.fromkeys(key[:2] for key in runs if key[1] != "accuracy"):
        figures = [median(runs[part, name, layout]) for layout in options.layouts]
        cells = (f"{figure:,.1f} ({figure / figures[0]:.2f}x)" for figure in figures)
        print(f"| {part}: {name} | {' | '.join(cells)} |")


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
    scoring.add_argument("--models-by", nargs="*", default=[])
    scoring.set_defaults(run=quality)
    timing = parts.add_parser("speed")
    timing.add_argument("--layouts", nargs="+", default=["1", "12", "48"])
    timing.add_argument("--parts", nargs="+", choices=[*BACKLOG, *LATENCY], default=_TIMED)
    add_timing_options(timing)
    timing.set_defaults(run=speed)
    options = parser.parse_args()
    with LocalBroker(optimise=True) as broker:
        options.run(broker.address, options)


if __name__ == "__main__":
    main()
