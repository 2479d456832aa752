"""Time each feature at a usual size and at ten times it, to find what grows faster than its work.

    python -m benchmarks.scaling [WORDS] [--cpu]

With WORDS, only the cases whose name holds them. Each case runs once untimed, at the usual size. With --cpu
the seconds are of CPU, without the broker's.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks.contenders import GOOWE
from benchmarks.files import generated
from goowe.evaluation.prequential import Evaluation
from goowe.kafka.settings import Cluster
from goowe.learners import LEARNERS
from goowe.model.model import Model
from goowe.operations.replay import Replay
from goowe.sandbox.broker import LocalBroker
from goowe.storage.formats import SNAPSHOT
from goowe.task.task import Task
from goowe_replay import open_source
from goowe_replay.schedule import schedule

STREAM = "generators.AgrawalGenerator -f 7"  # Numbers and categories, and no learner was tuned on it.
OURS = ("goowe", "goowe-plus")

_cleanup = ExitStack()
_numbers = count()
_clock: Callable[[], float] = time.perf_counter


class Case(NamedTuple):
    name: str
    usual: int
    seconds: Callable[[int], float]
    tenfold: int | None = None  # Where it is not exactly ten times the usual size.
    warm_up: Callable[[], object] | None = None  # In place of the untimed run.


def timed(work: Callable[..., object], *arguments: object) -> float:
    started = _clock()
    work(*arguments)
    return _clock() - started


def command(*words: object) -> float:
    def call() -> None:
        if (done := subprocess.run([*GOOWE, *map(str, words)], capture_output=True, text=True)).returncode:
            raise SystemExit(done.stderr)

    return timed(call)


def scratch() -> Path:
    return Path(_cleanup.enter_context(tempfile.TemporaryDirectory()))


@cache
def broker() -> str:
    return _cleanup.enter_context(LocalBroker(optimise=True)).address


def new_cluster() -> Cluster:
    return Cluster(broker(), f"scaling-{next(_numbers)}")


def evaluate(learner: str, stream: str, rows: int) -> float:
    batches = list(open_source(stream, limit=rows).batches())
    return timed(Evaluation(Model(learner)).finish, schedule(batches))


def by_width(learner: str, features: int) -> float:
    return evaluate(learner, f"generators.HyperplaneGenerator -a {features} -k 10 -t 0.001", 30_000)


def by_classes(learner: str, classes: int) -> float:
    return evaluate(learner, f"generators.RandomRBFGenerator -c {classes} -n 300", 30_000)


def restore(pending: int) -> float:
    evaluation, table = Evaluation(Model("goowe-plus")), {}
    evaluation.finish(schedule(open_source(STREAM, limit=pending).batches(), label_fraction=0.02))
    snapshot = evaluation.task.snapshot()
    table.update(snapshot.new_segments)
    return timed(lambda sealed: Task.restore(SNAPSHOT.read(sealed), table), SNAPSHOT.write(snapshot.arrays))


def read(format: str, rows: int) -> float:
    file = generated(STREAM, rows, scratch() / f"rows.{format}")
    return timed(lambda: sum(map(len, open_source(file).batches())))


def compare(rows: int) -> float:
    return command("compare", STREAM, "led", "--limit", rows, "-o", scratch())


def worker(format: str, rows: int, partitions: int) -> float:
    cluster = new_cluster()
    Replay(cluster, format, partitions).send(schedule(open_source(STREAM, limit=rows).batches()))
    options = [f"--broker={cluster.broker}", f"--name={cluster.name}", f"--output-format={format}"]
    return command("worker", *options, "--learner=goowe", "--until-caught-up")


def cases() -> Iterator[Case]:
    for learner in LEARNERS:
        yield Case(f"Rows: `{learner}`", 100_000, partial(evaluate, learner, STREAM))
    for learner in OURS:
        yield Case(f"Features: `{learner}`, 30,000 rows", 50, partial(by_width, learner))
        yield Case(f"Classes: `{learner}`, 30,000 rows", 10, partial(by_classes, learner))
    for format in ("csv", "arff", "parquet"):
        yield Case(f"Rows: reading {format}", 100_000, partial(read, format))
    yield Case("Rows pending: restoring a snapshot", 100_000, restore)
    yield Case("Rows: `goowe compare`, 2 streams by 6 learners", 30_000, compare)
    for format in ("avro", "json"):
        yield Case(f"Rows: `goowe worker`, {format}", 100_000, partial(worker, format, partitions=1))
    yield Case("Partitions: `goowe worker`, a million rows", 6, partial(worker, "avro", 10**6), tenfold=64)


def _cpu_seconds() -> float:
    return time.process_time() + sum(os.times()[2:4])  # With the children that have ended.


def run(cases: Iterator[Case], description: str) -> None:
    global _clock
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="?", default="")
    parser.add_argument("--cpu", action="store_true")
    options = parser.parse_args()
    _clock = _cpu_seconds if options.cpu else time.perf_counter
    print("| What grows | From | Seconds | To | Seconds | Times as long |\n" + "| --- " * 6 + "|")
    with _cleanup:
        for name, usual, seconds, tenfold, warm_up in cases:
            if options.words.lower() in name.lower():
                (warm_up or partial(seconds, usual))()
                tenfold = tenfold or 10 * usual
                small, large = seconds(usual), seconds(tenfold)
                figures = f"{usual:,} | {small:.2f} | {tenfold:,} | {large:.2f} | {large / small:.1f}"
                print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    run(cases(), __doc__)
