"""When the probes fail, on a clock of our own."""

from types import SimpleNamespace

import pytest

from goowe.worker.web.health import STALL_SECONDS, GroupLag, Health

LONG = STALL_SECONDS + 5
WELL, WAITING, STALLED = "well", "waiting", "stalled"


class Rig:
    def __init__(self):
        self.now, self.committed, self.lag, self.copied, self.loops = 0, 0, 0, None, True
        self.model = SimpleNamespace(rows=0, learned=0)
        state = SimpleNamespace(task=SimpleNamespace(model=self.model))
        self.runner = SimpleNamespace(inbox=object(), state=state, table={}, last_active=0)
        options, schemas = SimpleNamespace(repartition=None), SimpleNamespace(waiting=False)
        self.context = SimpleNamespace(options=options, schemas=schemas)
        self.worker = SimpleNamespace(context=self.context, runners={0: self.runner}, in_group=True)
        self.health = Health(self.worker, lambda: self.now)

    def after(self, seconds, each_second=lambda: None):
        for _ in range(seconds):
            self.now += 1
            each_second()
            if self.loops:
                self.runner.last_active = self.now
            self.health.note({0: GroupLag(self.committed, self.lag)}, self.copied)
        stalls, waits = self.health.check()
        return STALLED if stalls else WAITING if waits else WELL


@pytest.fixture
def rig():
    return Rig()


def test_an_idle_worker_and_one_without_partitions_are_well(rig):
    assert rig.after(LONG) == WELL
    rig.lag = 5
    assert rig.after(3) == WELL
    rig.worker.runners.clear()
    assert rig.after(LONG) == WELL


def test_work_without_a_commit_is_a_stall_until_a_commit_comes(rig):
    rig.lag = 1000
    assert rig.after(LONG, lambda: setattr(rig, "committed", rig.now)) == WELL
    assert rig.after(LONG) == STALLED
    rig.committed += 1
    assert rig.after(1) == WELL


def test_a_stuck_thread_is_a_stall_even_with_no_lag_but_a_long_step_is_not(rig):
    rig.loops = False
    assert rig.after(2 * LONG, lambda: setattr(rig.model, "learned", rig.now)) == WELL
    assert rig.after(LONG) == STALLED


def test_a_long_recovery_waits_and_one_that_keeps_failing_stalls(rig):
    life, rig.runner.state, rig.runner.inbox = rig.runner.state, None, None
    assert rig.after(LONG, lambda: rig.runner.table.update({rig.now: "a segment"})) == WAITING
    rig.runner.state = life
    assert rig.after(LONG, lambda: setattr(rig.model, "rows", rig.now)) == WAITING
    assert rig.after(LONG, lambda: setattr(rig.model, "rows", rig.now % 10)) == STALLED
    assert "has not recovered" in rig.health.check().stalls[0]


def test_recoveries_that_never_lead_to_a_commit_are_a_stall(rig):
    rig.lag = 10
    assert rig.after(LONG, lambda: setattr(rig.runner, "inbox", rig.now % 2 or None)) == STALLED


def test_an_outage_of_the_registry_or_of_kafka_is_no_stall_even_just_after_it(rig):
    rig.lag, rig.loops, rig.context.schemas.waiting = 10, False, True
    assert rig.after(LONG) == WAITING
    rig.context.schemas.waiting = False
    assert rig.after(2) == WELL
    rig.now += LONG
    assert rig.after(0) == WAITING
    assert rig.after(2) == WELL
    assert rig.after(LONG) == STALLED


def test_a_rebalance_waits_and_one_that_never_ends_stalls(rig):
    rig.worker.in_group = False
    assert rig.after(60) == WAITING
    assert rig.after(LONG) == STALLED


def test_a_repartitioning_that_copies_nothing_is_a_stall(rig):
    rig.context.options.repartition, rig.copied = 2, GroupLag(7, 0)
    assert rig.after(LONG) == WELL
    rig.copied = GroupLag(7, 3)
    assert rig.after(LONG) == STALLED
