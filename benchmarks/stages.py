"""Where a worker's CPU time goes while it clears a backlog.

    python -m benchmarks.stages [LEARNER] [--partitions 12] [--events flights.parquet]

The worker runs in this process, with a clock round each stage that counts the CPU time of its thread alone.
The rows are `hyperplane-fast` as Avro, or a file of events as JSON.
"""

import argparse
import subprocess
import time
from collections import Counter
from typing import Any

from benchmarks.contenders import GOOWE
from benchmarks.plain_producer import Stream
from goowe.checkpoints.snapshots import Snapshots
from goowe.kafka import transactions
from goowe.kafka.settings import Cluster
from goowe.model.model import Model
from goowe.sandbox.broker import LocalBroker
from goowe.task.merge import Merger
from goowe.task.task import Task
from goowe.worker.faust.feeds import Feed
from goowe.worker.main import run_worker
from goowe.worker.options import WorkerOptions
from goowe.worker.outputs import Outputs

LEARNING, JOINING = "Predicting and learning", "Columns, the join and the measures"
STAGES = [
    ("Unpacking fetched records", Feed, "batch"),
    ("Decoding and merging", Merger, "next_step"),
    (JOINING, Task, "step"),
    (LEARNING, Model, "run"),
    ("Encoding the outputs", Outputs, "records"),
    ("Producing and committing", transactions, "_commit"),
    ("Snapshots", Snapshots, "take"),
]


def clock(owner: Any, method: str, stage: str, calls: list[tuple[str, float, float]]) -> None:
    """Have each call noted with its stage, its own CPU time, and the process's CPU time at its end."""
    untimed = getattr(owner, method)

    def timed(*arguments: Any, **keywords: Any) -> Any:
        started = time.thread_time()
        result = untimed(*arguments, **keywords)
        calls.append((stage, time.thread_time() - started, time.process_time()))
        return result

    setattr(owner, method, timed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("learner", nargs="?", default="goowe")
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--partitions", type=int, default=1)
    parser.add_argument("--events")
    options = parser.parse_args()
    calls: list[tuple[str, float, float]] = []
    for stage, owner, method in STAGES:
        clock(owner, method, stage, calls)
    with LocalBroker(optimise=True) as broker:
        cluster, rows = Cluster(broker.address), options.rows
        if options.events:
            stream = Stream.read(options.events, rows)
            stream.send(cluster, str(options.partitions))
            rows = len(stream.keys)
        else:
            words = [f"--limit={rows}", f"--broker={broker.address}", f"--partitions={options.partitions}"]
            subprocess.run([*GOOWE, "replay", "hyperplane-fast", *words], check=True)
        format = "json" if options.events else "avro"
        run_worker(WorkerOptions(cluster, options.learner, until_caught_up=True, output_format=format))

    # From the first fetch on, which leaves out the start.
    calls = calls[[stage for stage, *_ in calls].index(STAGES[0][0]) :]
    seconds, total = Counter(dict.fromkeys([stage for stage, *_ in STAGES], 0.0)), calls[-1][2] - calls[0][2]
    for stage, spent, _ in calls:
        seconds[stage] += spent
    seconds[JOINING] -= seconds[LEARNING]
    seconds["Sockets, Faust, librdkafka and freeing memory"] = total - seconds.total()
    print(*(f"| {stage} | {spent / total:.0%} |" for stage, spent in seconds.items()), sep="\n")
    print(f"| Microseconds of CPU a row | {1e6 * total / rows:.1f} |")


if __name__ == "__main__":
    main()
