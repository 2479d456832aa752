"""What it costs in accuracy to spread a stream over partitions, each of which has its own model."""

import argparse
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from goowe.evaluation.prequential import Evaluation
from goowe.kafka.partitioner import murmur2_partitions
from goowe.learners import DEFAULT_LEARNER
from goowe.model.model import Model
from goowe_replay import open_source
from goowe_replay.rows import Rows
from goowe_replay.schedule import schedule


def share(batches: list[Rows], partition: int, partitions: int) -> Iterator[Rows]:
    first = 0
    for rows in batches:
        keys = pa.array(np.arange(first, first + len(rows))).cast(pa.string())
        ours = murmur2_partitions(keys, partitions) == partition
        yield Rows(rows.features.filter(ours), rows.labels.filter(ours))
        first += len(rows)


def accuracy(batches: list[Rows], learner: str, partitions: int) -> float:
    correct = labelled = 0
    for partition in range(partitions):
        evaluation = Evaluation(Model(learner))
        evaluation.finish(schedule(share(batches, partition, partitions)))
        correct, labelled = correct + evaluation.correct, labelled + evaluation.labelled
    return correct / labelled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--learner", default=DEFAULT_LEARNER)
    parser.add_argument("--partitions", type=int, nargs="+", default=[1, 4, 16])
    options = parser.parse_args()
    print("| Stream | " + " | ".join(map(str, options.partitions)) + " |")
    for source in map(open_source, options.sources):
        batches = list(source.batches())
        shares = (f"{100 * accuracy(batches, options.learner, count):.1f}" for count in options.partitions)
        print(f"| {source.name} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
