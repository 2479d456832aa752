"""Whether a worker makes its way. Lag is asked of the broker, as a stuck worker cannot be believed."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from confluent_kafka import KafkaException

from goowe.errors import GooweError
from goowe.kafka.groups import GroupOffsets
from goowe.kafka.topics import Partition, end_offsets, partition_counts, partitions_of

if TYPE_CHECKING:
    from goowe.worker.faust.app import Worker
    from goowe.worker.runner import Runner

log = logging.getLogger(__name__)

# Longer than a rebalance may take, and than another producer's open transaction holds up a partition.
STALL_SECONDS = 120
SILENCE_SECONDS = 10
POLL_SECONDS = 1.0


class GroupLag(NamedTuple):
    """A consumer group's place in some partitions."""

    committed: int  # The sum of the offsets.
    lag: int


class HealthCheck(NamedTuple):
    stalls: list[str]  # A restart may cure these.
    waits: list[str]  # It would not cure these.


class Progress:
    """The time since something last stood idle, committed, or came further than it had been since then."""

    def __init__(self, now: float) -> None:
        self.since = now
        self.state = "recovering"
        self.lag: int | None = None
        self._committed: int | None = None
        self._furthest = (0, 0)

    def update(self, now: float, state: str, group_lag: GroupLag | None, reached: tuple[int, int]) -> None:
        committed, self.lag = group_lag or (None, None)
        # A recovery that fails again and again at the same place reaches no further.
        if state == "idle" or committed != self._committed or reached > self._furthest:
            self.since, self._committed, self._furthest = now, committed, reached
        self.state = "stalled" if now - self.since > STALL_SECONDS else state


class Health:
    def __init__(self, worker: Worker, clock: Callable[[], float] = time.monotonic) -> None:
        self._worker, self._clock = worker, clock
        self.progress_by_model: dict[int, Progress] = {}
        self.copier: Progress | None = None  # The repartitioner's, in the worker that runs it.
        self._answered = self._in_group = clock()

    def poll_lag(self) -> None:
        context, cluster = self._worker.context, self._worker.context.options.cluster
        workers, copiers = cluster.groups
        try:
            with ExitStack() as readers:
                read = readers.enter_context(GroupOffsets(cluster, workers))
                repartitions = context.options.repartition
                copied = readers.enter_context(GroupOffsets(cluster, copiers)) if repartitions else None
                while not context.ending.wait(POLL_SECONDS):
                    try:
                        self.note(self._lags(read), self._copying(copied))
                    except (KafkaException, GooweError) as error:
                        log.debug("The lag is not known: %s", cluster.redact(str(error)))
        except Exception as error:
            context.fail(error)

    def _lags(self, group: GroupOffsets) -> dict[int, GroupLag]:
        context = self._worker.context
        # A worker with no model still has to know whether Kafka answers.
        layout = context.options.layout
        counts = partition_counts(context.admin, layout.inputs)
        if len(counts) < len(layout.inputs):
            return {}
        places = {n: layout.partitions(n, counts) for n in list(self._worker.runners) or [0]}
        committed = group.of(place for pair in places.values() for place in pair)
        ends = end_offsets(context.admin, committed, committed=True)
        known = {number: pair for number, pair in places.items() if committed.keys() >= set(pair)}
        return {number: _group_lag(pair, committed, ends) for number, pair in known.items()}

    def _copying(self, group: GroupOffsets | None) -> GroupLag | None:
        if group is None or 0 not in self._worker.runners:
            return None
        admin, topics = self._worker.context.admin, self._worker.context.input_counts
        committed = group.of(partitions_of(partition_counts(admin, topics)))
        ends = end_offsets(admin, committed, committed=True)
        return _group_lag(list(committed), committed, ends) if committed else None

    def note(self, lags: Mapping[int, GroupLag], copied: GroupLag | None) -> None:
        """Take what the broker has just said."""
        worker, now = self._worker, self._clock()
        outage = worker.context.schemas.waiting or now - self._answered > SILENCE_SECONDS
        self._answered, runners = now, dict(worker.runners)
        if worker.in_group or outage:
            self._in_group = now
        self.progress_by_model = {
            number: self.progress_by_model.get(number) or Progress(now) for number in sorted(runners)
        }
        copies = worker.context.options.repartition and 0 in runners
        self.copier = (self.copier or Progress(now)) if copies else None
        for progress in (*self.progress_by_model.values(), self.copier) if outage else ():
            if progress is not None:
                progress.since = now
        for number, progress in self.progress_by_model.items():
            runner, group_lag = runners[number], lags.get(number)
            progress.update(now, _state(runner, group_lag, now), group_lag, _reached(runner))
        if self.copier is not None:
            self.copier.update(now, "idle" if copied and not copied.lag else "working", copied, (0, 0))

    def standbys(self) -> dict[int, bool]:
        """The models that this worker follows, and whether it has each one loaded."""
        return {number: standby.is_warm for number, standby in sorted(dict(self._worker.standbys).items())}

    def check(self) -> HealthCheck:
        worker, now = self._worker, self._clock()
        if now - self._answered > SILENCE_SECONDS:
            return HealthCheck([], [f"Kafka has not answered for {now - self._answered:.0f} s."])
        if worker.context.schemas.waiting:
            return HealthCheck([], ["The source of schemas does not answer."])
        stalls, waits = [], []
        if not worker.in_group and now - self._in_group > STALL_SECONDS:
            stalls.append(f"The worker has been outside its group for {now - self._in_group:.0f} s.")
        elif not worker.in_group:
            waits.append("The worker is joining its group.")
        for number, runner in sorted(dict(worker.runners).items()):
            progress = self.progress_by_model.get(number)
            if progress and progress.state == "stalled":
                fault = "has not recovered" if runner.inbox is None else "is stuck, and has committed nothing"
                stalls.append(f"Model {number} {fault} in {now - progress.since:.0f} s.")
            elif runner.inbox is None:
                waits.append(f"Model {number} is recovering.")
        if (copier := self.copier) and copier.state == "stalled":
            stalls.append(f"The repartitioning has committed nothing in {now - copier.since:.0f} s.")
        return HealthCheck(stalls, waits)


def _group_lag(
    places: list[Partition], committed: Mapping[Partition, int], ends: Mapping[Partition, int]
) -> GroupLag:
    lag = sum(max(0, ends[place] - committed[place]) for place in places)
    return GroupLag(sum(committed[place] for place in places), lag)


def _state(runner: Runner, group_lag: GroupLag | None, now: float) -> str:
    if runner.inbox is None:
        return "recovering"
    resting = group_lag is not None and not group_lag.lag and now - runner.last_active < SILENCE_SECONDS
    return "idle" if resting else "working"


def _reached(runner: Runner) -> tuple[int, int]:
    """Rises while segments are restored, while the journal is taken again, and inside a long step."""
    state = runner.state
    return (0, len(runner.table)) if state is None else (state.task.model.rows + state.task.model.learned, 0)
