"""The kinds of fault, and the workers and brokers that they strike."""

import shutil
import signal
import tempfile
import threading
import time
import uuid
from dataclasses import replace
from pathlib import Path

from confluent_kafka import KafkaException

from goowe.kafka.groups import describe_group, owners
from goowe.kafka.settings import INPUTS, STATE
from goowe.kafka.topics import ensure_topics
from tests.faults.orders import pause, rollback
from tests.worker.harness import Process, catch_up, send, state_ends, wait_for

SESSION_SECONDS = 2


class Site:
    """One pipeline's workers. Several sites share the brokers, of which only one may be down at a time."""

    broker_lock = threading.Lock()

    def __init__(self, brokers, cluster, options, recorder, chance, workers):
        self.size = workers
        self.brokers, self.cluster, self.recorder, self.chance = brokers, cluster, recorder, chance
        self.options = [*options, "--session-timeout", f"{SESSION_SECONDS}s", "--commit-interval", "200ms"]
        self.workers, self._all = [], []
        self.orders, self.versions = [], {}  # The kinds given, and the versions that were rolled back to.
        self._admin = cluster.admin()

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="goowe-faults-"))
        for _ in range(self.size):
            self.start_worker()
        return self

    def __exit__(self, kind, *_):
        for worker in self._all:
            running = worker.process.poll() is None
            worker.end(signal.SIGKILL)
            if kind is not None and (running or worker in self.workers):
                print(f"--- worker {worker.process.pid}\n{worker.log[-3000:]}")
        shutil.rmtree(self._folder)

    def start_worker(self, disk=None):
        disk = disk or self._folder / uuid.uuid4().hex
        worker = Process("worker", self.cluster, *self.options, "--state-dir", disk, "--pending-memory", 0)
        worker.disk = disk
        self.workers.append(worker)
        self._all.append(worker)

    def models_of(self, worker):
        """The models that it serves; None while the group rebalances or cannot be asked."""
        try:
            if members := owners(describe_group(self._admin, self.cluster.name)):
                return [
                    at
                    for at, member in members.items()
                    if member.client_id.endswith(f"-{worker.process.pid}")
                ]
        except KafkaException:
            self._admin = self.cluster.admin()
        return None

    def victim(self):
        """Takes out of service a worker, mostly one that serves a model, and else perhaps a stand-by."""
        self.check_workers()
        shuffled = self.chance.sample(self.workers, len(self.workers))
        worker = next(filter(self.models_of, shuffled if self.chance.random() < 0.8 else []), shuffled[0])
        self.workers.remove(worker)
        return worker

    def check_workers(self):
        for worker in self.workers:
            assert worker.process.poll() is None, f"A worker ended by itself:\n{worker.log[-3000:]}"

    def await_progress(self):
        before = [len(records) for records in self.recorder.committed]

        def all_commit():
            self.check_workers()
            return all(len(now) > then + 1 for now, then in zip(self.recorder.committed, before, strict=True))

        wait_for(all_commit, "every model to commit again")

    def finish(self):
        self.check_workers()
        for worker in self.workers:
            worker.process.terminate()
        for worker in self.workers:
            assert worker.end() in (0, -signal.SIGTERM), (worker.process.returncode, worker.log[-3000:])


def kill(site):
    worker = site.victim()
    worker.end(signal.SIGKILL)
    site.start_worker(worker.disk)


def kill_in_snapshot(site):
    worker = site.victim()
    site.recorder.snapshot_begun.clear()
    worker.process.terminate()
    site.recorder.snapshot_begun.wait(3)
    worker.end(signal.SIGKILL)
    site.start_worker(worker.disk)


def lose_disk(site):
    worker = site.victim()
    worker.end(signal.SIGKILL)
    shutil.rmtree(worker.disk, ignore_errors=True)
    site.start_worker()


def freeze(site):
    worker = site.victim()
    worker.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: site.models_of(worker) == [], "the frozen worker's models to move")
    site.await_progress()
    worker.process.send_signal(signal.SIGCONT)
    site.workers.append(worker)


def join_or_leave(site):
    if len(site.workers) > site.size:
        worker = site.victim()
        assert worker.end() in (0, -signal.SIGTERM), (worker.process.returncode, worker.log[-3000:])
    else:
        site.start_worker()
        worker = site.workers[-1]
        wait_for(lambda: "This worker has" in worker.log or worker.process.poll(), "the worker to join")


def restart_broker(site):
    node = site.chance.randrange(3)
    with site.broker_lock:
        site.brokers.stop(node)
        site.brokers.start(node)


def lose_broker(site):
    node = site.chance.randrange(3)
    with site.broker_lock:
        site.brokers.kill(node)
        time.sleep(1)
        site.await_progress()
        site.brokers.start(node)


def other_settings(site):
    """It joins the group and fences the owners before it finds out."""
    with Process("worker", site.cluster, *site.options, "--set", "seed=99") as worker:
        wait_for(lambda: worker.process.poll() is not None or "models []" in worker.log, "the refusal")
        assert "models []" in worker.log or "seed=" in worker.log, worker.log


def _spoil_a_copy(site, at, expected):
    """The pipeline could not go on after this, so it is done to a copy of one of its snapshots."""
    inputs = {f"{kind}_topic": site.cluster.topic(kind) for kind in INPUTS}
    copy = replace(site.cluster, name=f"spoilt-{uuid.uuid4().hex[:8]}", **inputs)
    history = [record[1:] for record in site.chance.choice(site.recorder.committed)]
    # A snapshot and the journal entry of its transaction, which the recorder has if it has seen a later one.
    entries = [i for i, (key, _) in enumerate(history) if key.startswith(b"journal 1/")]
    first = max(i for i, (key, _) in enumerate(history[: entries[-2]]) if key.startswith(b"snapshot 1/"))
    (key, value), *rest = history[first : [i for i in entries if i > first][1]]
    value = bytearray(value)
    value[at if at is not None else site.chance.randrange(8, len(value))] ^= 1 << site.chance.randrange(4, 8)
    with site.broker_lock:  # Three replicas need three brokers.
        ensure_topics(copy, STATE, 1)
        send(copy, "checkpoints", [(key, bytes(value)), *rest])
        assert expected in catch_up(copy, fails=True)
        assert sum(state_ends(copy).values()) == 1 + len(rest)


def damaged_checkpoint(site):
    _spoil_a_copy(site, None, "is damaged")


def newer_checkpoint(site):
    _spoil_a_copy(site, 6, "upgrade goowe")


# Each with how often it comes in a long run.
FAULTS = {
    fault.__name__.replace("_", "-"): (fault, share)
    for fault, share in [
        (kill, 8),
        (kill_in_snapshot, 6),
        (lose_disk, 3),
        (freeze, 14),
        (join_or_leave, 6),
        (pause, 3),
        (rollback, 4),
        (restart_broker, 2),
        (lose_broker, 2),
        (other_settings, 1),
        (damaged_checkpoint, 1),
        (newer_checkpoint, 1),
    ]
}
