"""Deals seeded faults to three brokers and three or four workers on six partitions, then checks."""

import random
import time
from collections import Counter
from contextlib import ExitStack

from goowe.kafka.settings import Cluster
from goowe.kafka.topics import ensure_inputs
from goowe.sandbox.broker import LocalCluster
from tests.faults.checks import check_against_unbroken_run, check_counts, check_journal
from tests.faults.faults import FAULTS, Site
from tests.faults.feeds import LiveFeed, Recorder, ReplayFeed
from tests.worker.harness import catch_up

PARTITIONS = 6


def plan(chance, count, only):
    """Shuffled decks, so that even a short run has one fault of every kind."""
    kinds, dealt = only or list(FAULTS), []
    deck = kinds
    while len(dealt) < count:
        dealt += chance.sample(deck, len(deck))
        deck = [kind for kind in kinds for _ in range(FAULTS[kind][1])]
    return dealt[:count]


def run(seed, faults, learner="goowe", inputs=None, only=None):
    chance, inputs = random.Random(seed), inputs or ["replay", "live"]
    dealt = plan(chance, faults, only)
    with LocalCluster(3) as brokers:
        for number, kind in enumerate(inputs):
            cluster = Cluster(brokers.address, f"faults-{kind}")
            _run_one(brokers, cluster, kind, learner, dealt[number :: len(inputs)], chance)
    print(f"{faults} faults with seed {seed} lost and repeated nothing: {dict(Counter(dealt))}")
    return Counter(dealt)


def _run_one(brokers, cluster, kind, learner, faults, chance):
    ensure_inputs(cluster, PARTITIONS)
    options = ["--learner", learner]
    catch_up(cluster, *options)
    with ExitStack() as running:
        recorder = running.enter_context(Recorder(cluster, PARTITIONS))
        site = running.enter_context(Site(brokers, cluster, options, recorder, chance))
        with (ReplayFeed if kind == "replay" else LiveFeed)(cluster, chance.randrange(1 << 30)):
            site.await_progress()
            for number, fault in enumerate(faults, 1):
                started = time.monotonic()
                FAULTS[fault][0](site)
                # Most faults strike a pipeline that has recovered; the others strike the recovery.
                if chance.random() < 0.7 or number == len(faults):
                    site.await_progress()
                time.sleep(chance.random())
                print(
                    f"{kind} {number}/{len(faults)}: {fault}, {time.monotonic() - started:.1f} s", flush=True
                )
        site.finish()
        catch_up(cluster)
        recorder.catch_up()
    print(kind, check_counts(cluster), f"{recorder.aborted_snapshots} snapshots were cut short.", flush=True)
    if kind == "replay":
        check_against_unbroken_run(cluster, options)
    check_journal(cluster, recorder.committed)
