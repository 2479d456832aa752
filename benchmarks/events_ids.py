"""A worker's memory, rate and restart with ten million distinct ids, beside one with few. Linux only."""

import argparse
import json
import re
import signal
import tempfile
import time
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.recovery import Worker, clear_backlog, first_rows, live_traffic, longest_pause
from goowe.kafka.settings import Cluster
from goowe.operations.replay import Replay
from goowe.sandbox.broker import LocalBroker
from goowe_replay import open_source
from goowe_replay.schedule import schedule

COLUMNS = 5
_LIVE_ROWS = 100_000


def stream(rows: int, values: int) -> pa.Table:
    """Each of the id columns goes through so many values, in a shuffled order."""
    random = np.random.default_rng(1)
    amount = random.lognormal(3, 1, rows).round(2)
    ids = {f"id{column}": random.permutation(rows) % values * 7 + 10**9 for column in range(COLUMNS)}
    label = random.logistic(size=rows) < np.log(amount) - 6 + ids["id0"] % 3
    return pa.table(ids | {"amount": amount, "label": label.astype(np.int64)})


def peak_mb(worker: Worker) -> int:
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) // 1024


def measure(address: str, folder: Path, rows: int, values: int) -> dict[str, float]:
    pq.write_table(stream(rows + _LIVE_ROWS, values), path := folder / f"{values}.parquet")
    cluster = Cluster(address, f"ids-{values}-{time.time_ns()}")
    replay, rounds = Replay(cluster), schedule(open_source(path).batches(), label_delay=1000)
    replay.send(first_rows(rounds, rows))
    with closing(Worker(cluster, "goowe-plus")) as first:
        rate = clear_backlog(cluster, first)
        peak = peak_mb(first)
        # Killed at once, it leaves as long a journal as a busy worker does.
        first.close(signal.SIGKILL)
    killed = time.monotonic()
    with closing(Worker(cluster, "goowe-plus")) as second, live_traffic(cluster, replay, rounds) as arrivals:
        restart = longest_pause(arrivals, killed)
        peak = max(peak, peak_mb(second))
    return {
        "distinct_ids": COLUMNS * values,
        "rows_per_second": round(rate),
        "peak_mb": peak,
        "restart_seconds": restart,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ids", type=int, default=10_000_000)
    parser.add_argument("--broker", help="By default one is started.")
    options = parser.parse_args()
    rows = options.ids // COLUMNS
    with (
        tempfile.TemporaryDirectory() as folder,
        nullcontext() if options.broker else LocalBroker(optimise=True) as broker,
    ):
        for values in rows, 1000:
            address = broker.address if broker else options.broker
            print(json.dumps(measure(address, Path(folder), rows, values)), flush=True)


if __name__ == "__main__":
    main()
