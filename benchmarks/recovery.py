"""A worker's memory under a backlog, and its speed, memory and pauses with many rows pending. Linux only."""

import argparse
import itertools
import json
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from confluent_kafka import TopicPartition

from goowe.kafka.groups import GroupOffsets
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import end_offsets
from goowe.operations.replay import Replay
from goowe.sandbox.broker import LocalBroker
from goowe_replay import open_source
from goowe_replay.schedule import Round, schedule

STREAM = "hyperplane-fast"
PATIENCE = 1200


class Worker:
    """A worker with default settings, whose peak memory is watched."""

    def __init__(self, cluster: Cluster, learner: str) -> None:
        command = ["worker", "--broker", cluster.broker, "--name", cluster.name, "--learner", learner]
        self.process = subprocess.Popen([sys.executable, "-m", "goowe", *command], stderr=subprocess.PIPE)
        self.warm = threading.Event()
        threading.Thread(target=self._read_log, daemon=True).start()
        self.own_mb = 0.0  # Anonymous pages: all but the libraries and the mapped pending rows.
        threading.Thread(target=self._watch, daemon=True).start()

    def _read_log(self) -> None:
        for line in self.process.stderr or ():
            if b"is warm" in line:
                self.warm.set()

    def _watch(self) -> None:
        while self.process.poll() is None:
            try:
                status = Path(f"/proc/{self.process.pid}/status").read_text()
            except OSError:
                return
            if found := re.search(r"RssAnon:\s+(\d+)", status):
                self.own_mb = max(self.own_mb, int(found[1]) / 1024)
            time.sleep(0.05)

    def close(self, how: int = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        self.process.wait()


def clear_backlog(cluster: Cluster, worker: Worker) -> float:
    """Rows a second, from the worker's first commit of new rows to its last."""
    place = (cluster.topic("features"), 0)
    end = end_offsets(cluster.admin(), [place], committed=True)[place]
    seen: dict[int, float] = {}
    deadline = time.monotonic() + PATIENCE
    with GroupOffsets(cluster, cluster.name) as offsets:
        while (offset := offsets.of([place]).get(place, 0)) < end or not seen:
            if worker.process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit("The worker did not clear its backlog.")
            seen.setdefault(offset, time.monotonic())
            time.sleep(0.05)
    first, started = list(seen.items())[min(1, len(seen) - 1)]
    return (end - first) / (time.monotonic() - started)


def backlog(address: str, rows: int, learner: str) -> dict[str, float]:
    cluster = Cluster(address, f"backlog-{rows}")
    Replay(cluster).send(schedule(open_source(STREAM, limit=rows).batches()))
    with closing(Worker(cluster, learner)) as worker:
        rate = clear_backlog(cluster, worker)
    return {"backlog": rows, "rows_per_second": round(rate), "own_mb": round(worker.own_mb)}


def first_rows(rounds: Iterator[Round], count: int) -> Iterator[Round]:
    for part in rounds:
        yield part
        if (count := count - len(part.rows)) <= 0:
            return


@contextmanager
def live_traffic(cluster: Cluster, replay: Replay, rounds: Iterator[Round]) -> Iterator[list[float]]:
    """Sends 25 rows every 50 ms. Yields a list that gains the time of each prediction that is read."""
    arrivals: list[float] = []
    done = threading.Event()

    def send() -> None:
        # A round that is begun is finished, so that no step goes missing.
        for whole in rounds:
            start = 0
            while start < len(whole.rows):
                stop = len(whole.rows) if done.wait(0.05) else min(start + 25, len(whole.rows))
                replay.send([whole.slice(start, stop)])
                start = stop
            if done.is_set():
                return

    def read() -> None:
        with closing(cluster.consumer()) as consumer:
            consumer.assign([TopicPartition(cluster.topic("predictions"), 0, -1)])
            while not done.is_set():
                if consumer.poll(0.05) is not None:
                    arrivals.append(time.monotonic())

    threads = [threading.Thread(target=job, daemon=True) for job in (send, read)]
    for thread in threads:
        thread.start()
    try:
        yield arrivals
    finally:
        done.set()
        for thread in threads:
            thread.join()


def longest_pause(arrivals: list[float], since: float) -> float:
    """The longest wait for a prediction from `since` until they have flowed again for a while."""
    deadline = time.monotonic() + PATIENCE
    while sum(arrival > since + 1 for arrival in arrivals) < 2000 and time.monotonic() < deadline:
        time.sleep(0.2)
    times = [since, *(arrival for arrival in arrivals if arrival > since)]
    return round(max(later - earlier for earlier, later in itertools.pairwise(times)), 2)


def take_over(arrivals: list[float], active: Worker, standby: Worker, how: int) -> float:
    """The pause when a worker with a warm stand-by gets a signal."""
    if not standby.warm.wait(PATIENCE):
        raise SystemExit("The stand-by did not get warm.")
    longest_pause(arrivals, time.monotonic())
    stopped = time.monotonic()
    active.close(how)
    return longest_pause(arrivals, stopped)


def pending(address: str, rows: int, learner: str, more: int) -> dict[str, float]:
    cluster = Cluster(address, f"pending-{rows}")
    replay = Replay(cluster)
    rounds = schedule(open_source(STREAM, limit=2 * rows + 2 * more).batches(), label_delay=rows)
    replay.send(first_rows(rounds, rows))
    with closing(Worker(cluster, learner)) as first:
        clear_backlog(cluster, first)
        with live_traffic(cluster, replay, rounds) as arrivals:
            longest_pause(arrivals, time.monotonic())
            first.close(signal.SIGKILL)
            killed = time.monotonic()
            with closing(Worker(cluster, learner)) as second:
                restart = longest_pause(arrivals, killed)
                with closing(Worker(cluster, learner)) as third:
                    hand_over = take_over(arrivals, second, third, signal.SIGTERM)
                    with closing(Worker(cluster, learner)) as fourth:
                        fail_over = take_over(arrivals, third, fourth, signal.SIGKILL)
    replay.send(first_rows(rounds, more))
    with closing(Worker(cluster, learner)) as last:
        rate = clear_backlog(cluster, last)
    return {
        "pending": rows,
        "restart_seconds": restart,
        "stand_by_after_stop_seconds": hand_over,
        "stand_by_after_kill_seconds": fail_over,
        "rows_per_second": round(rate),
        "own_mb": round(max(worker.own_mb for worker in (first, second, third, fourth, last))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learner", default="goowe")
    parser.add_argument("--backlogs", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--pending", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--rows", type=int, default=1_000_000, help="How many rows the rate is taken over.")
    options = parser.parse_args()
    with LocalBroker(optimise=True) as broker:
        for rows in options.backlogs:
            print(json.dumps(backlog(broker.address, rows, options.learner)), flush=True)
        for rows in options.pending:
            print(json.dumps(pending(broker.address, rows, options.learner, options.rows)), flush=True)


if __name__ == "__main__":
    main()
