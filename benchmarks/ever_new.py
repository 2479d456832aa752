"""Rate and memory under ever-new names, from JSON bytes through the worker's own task, with no broker.

    python -m benchmarks.ever_new

Every row has a field name and a category that no other has, and every second label is a new class. The usual
rate is that of the same rows with two names, two categories and their true labels.
"""

import argparse
import random
import resource
import time
from collections.abc import Iterator

import numpy as np
import orjson

from benchmarks.bad_spells import NOW, payment
from goowe.model.model import Model
from goowe.records.decode import Decoder
from goowe.records.options import RecordOptions
from goowe.records.raw import RawRecords
from goowe.task.inputs import MergedBatch, SideRecords
from goowe.task.settings import TaskSettings
from goowe.task.task import Task

PAYMENTS = 100_003
CAP_MB = 1500


def run(learner: str, rows: int, is_new: bool) -> Iterator[tuple[int, float]]:
    """After each step: the rows so far, and the CPU seconds spent on decoding them and taking them."""
    chance, decoder = random.Random(1), Decoder(RecordOptions(), None)
    drawn = [payment(chance) for _ in range(min(rows, PAYMENTS))]
    starts = [orjson.dumps(fields)[:-1] for fields, _ in drawn]
    truths = [orjson.dumps({"label": name}) for _, name in drawn]
    task, done, seconds = Task(Model(learner), TaskSettings(), {}), 0, 0.0
    while done < rows:
        numbers = range(done, min(rows, done + task.step_size))
        keys, offsets = [b"row-%d" % i for i in numbers], np.array(numbers)
        tags = numbers if is_new else (offsets % 2).tolist()
        values = [
            b'%s,"name-%d":1,"tag":"tag-%d"}' % (starts[i % PAYMENTS], tag, tag)
            for i, tag in zip(numbers, tags, strict=True)
        ]
        labels = [b'{"label":"id-%d"}' % i if is_new and i % 2 else truths[i % PAYMENTS] for i in numbers]
        raws = [RawRecords(keys, each, [()] * len(keys), offsets, NOW + offsets) for each in (values, labels)]
        started = time.process_time()
        sides = zip((decoder.features, decoder.labels), raws, strict=True)
        features, labelled = (SideRecords(read(raw), raw.offsets, raw) for read, raw in sides)
        task.step(MergedBatch(features, labelled, np.tile([False, True], len(keys))))
        done, seconds = numbers.stop, seconds + time.process_time() - started
        yield done, seconds


def peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--learner", default="goowe-plus")
    parser.add_argument("--rows", type=int, default=10_000_000, help="default: %(default)s")
    options, tenths = parser.parse_args(), 0
    list(run(options.learner, 5000, True))  # Loads the kernels.
    *_, (usual_rows, usual_seconds) = run(options.learner, min(options.rows, 300_000), False)
    for done, seconds in run(options.learner, options.rows, True):
        if done * 10 // options.rows > tenths:
            tenths = done * 10 // options.rows
            print(
                f"{done:,} rows: {done / seconds:,.0f} a CPU second, peak memory {peak_mb()} MB", flush=True
            )
        if peak_mb() > CAP_MB:
            raise SystemExit(f"Memory has passed {CAP_MB} MB.")
    rate, usual = done / seconds, usual_rows / usual_seconds
    print(f"{options.learner}: {rate:,.0f} rows a CPU second, {rate / usual:.2f} of the usual {usual:,.0f}")


if __name__ == "__main__":
    main()
