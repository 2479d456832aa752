"""Deals seeded faults to three brokers and to pipelines of several shapes, then checks what they wrote."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from threading import Event
from typing import NamedTuple

from confluent_kafka.admin import NewTopic

from goowe.kafka.settings import Cluster
from goowe.kafka.topics import ensure_inputs
from goowe.sandbox.broker import LocalCluster
from tests.faults.checks import check_against_unbroken_run, check_counts, check_journal
from tests.faults.faults import FAULTS, Site
from tests.faults.feeds import HostileFeed, Recorder, ReplayFeed
from tests.worker.harness import catch_up

OWN_TIMES = ("--time-field", "at", "--label-time-field", "at")
DEFAULT_LABEL = ("--default-label", "false", "--join-window", "20s")
SMALL = {"max.message.bytes": "262144"}
KEEP_ALL = {"retention.ms": "-1", "retention.bytes": "-1"}
# Retention would delete a segment that holds only back-filled records, perhaps before it is read.
ANY_TIME = {"message.timestamp.after.max.ms": str(2**63 - 1), "retention.ms": "-1"}


class Setup(NamedTuple):
    feed: type
    partitions: tuple[int, int]  # Of the features, and of the labels.
    models: int
    workers: int
    options: tuple[str, ...] = ()
    small_topics: bool = False
    learner: str = "goowe"


SETUPS = {
    "one-model": Setup(HostileFeed, (12, 5), 1, 2, OWN_TIMES, small_topics=True, learner="goowe-plus"),
    "replay": Setup(ReplayFeed, (3, 3), 3, 2, ("--models", "3")),
    "by-partition": Setup(HostileFeed, (6, 6), 3, 3, ("--models", "3", *DEFAULT_LABEL)),
    "copied": Setup(HostileFeed, (4, 3), 2, 2, ("--repartition", "2", *OWN_TIMES)),
}


def plan(chance, count, only):
    """Shuffled decks, so that even a short run has one fault of every kind."""
    kinds, dealt = only or list(FAULTS), []
    deck = kinds
    while len(dealt) < count:
        dealt += chance.sample(deck, len(deck))
        deck = [kind for kind in kinds for _ in range(FAULTS[kind][1])]
    return dealt[:count]


def _hands(dealt, setups):
    """A replay is compared with an unbroken run, so it gets no orders if another setup can."""
    hands = {name: [] for name in setups}
    for fault in dealt:
        able = [
            name
            for name in setups
            if fault not in ("pause", "rollback") or SETUPS[name].feed is not ReplayFeed
        ]
        hands[min(able or setups, key=lambda name: len(hands[name]))].append(fault)
    return hands


def run(seed, faults, learner=None, setups=None, only=None, at_once=2):
    """Most of a fault is spent waiting, so setups run side by side."""
    setups, started, ending = setups or list(SETUPS), time.monotonic(), Event()
    dealt = plan(random.Random(seed), faults, only)
    with LocalCluster(3) as brokers, ThreadPoolExecutor(at_once) as pool:
        runs = [
            pool.submit(_run_one, brokers, name, learner, hand, seed, ending)
            for name, hand in _hands(dealt, setups).items()
        ]
        try:
            for each in as_completed(runs):
                each.result()
        finally:
            ending.set()
    seconds = time.monotonic() - started
    print(
        f"{faults} faults with seed {seed} lost and repeated nothing in {seconds:.0f} s:",
        dict(Counter(dealt)),
    )
    return Counter(dealt)


def _create_topics(cluster, setup):
    features, labels = setup.partitions
    topics = {"features": (features, ANY_TIME), "labels": (labels, ANY_TIME)}
    if setup.small_topics:
        topics |= dict.fromkeys(["predictions", "weights", "metrics"], (setup.models, SMALL))
        topics |= dict.fromkeys(["checkpoints", "pending"], (setup.models, SMALL | KEEP_ALL))
    admin = cluster.admin()
    new = [NewTopic(cluster.topic(kind), count, config=config) for kind, (count, config) in topics.items()]
    for answer in admin.create_topics(new).values():
        answer.result()
    ensure_inputs(cluster)


def _run_one(brokers, name, learner, faults, seed, ending):
    setup, cluster = SETUPS[name], Cluster(brokers.address, f"faults-{name}")
    chance, options = random.Random(f"{seed} {name}"), ["--learner", learner or setup.learner, *setup.options]
    if ending.is_set():
        return
    with Site.broker_lock:  # Three replicas need three brokers.
        _create_topics(cluster, setup)
        catch_up(cluster, *options)
    with ExitStack() as running:
        recorder = running.enter_context(Recorder(cluster, setup.models))
        site = running.enter_context(Site(brokers, cluster, options, recorder, chance, setup.workers))
        with setup.feed(cluster, chance.randrange(1 << 30)):
            site.await_progress()
            for number, fault in enumerate(faults, 1):
                if ending.is_set():
                    return
                started = time.monotonic()
                FAULTS[fault][0](site)
                # Most faults strike a pipeline that has recovered; the others strike the recovery.
                if chance.random() < 0.7 or number == len(faults):
                    site.await_progress()
                time.sleep(0.4 * chance.random())
                print(
                    f"{name} {number}/{len(faults)}: {fault}, {time.monotonic() - started:.1f} s", flush=True
                )
        running.enter_context(Site.broker_lock)  # The checks do not outlast a broker's outage.
        site.finish()
        catch_up(cluster, *options)
        recorder.catch_up()
        counts = check_counts(cluster, defaults="--default-label" in options)
        print(name, counts, f"{recorder.aborted_snapshots} snapshots were cut short.", flush=True)
        check_journal(cluster, recorder.committed, site.orders, site.versions)
        if setup.feed is ReplayFeed and not site.orders:
            check_against_unbroken_run(cluster, options)
