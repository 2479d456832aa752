"""Whether a worker makes its way. Lag is asked of the broker, as a stuck worker cannot be believed."""

import logging
import time
from collections import deque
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
LOOK_SECONDS = 1.0
_LAG_POINTS = 600


class Standing(NamedTuple):
    """A consumer group's place in some partitions."""

    committed: int  # The sum of the offsets.
    lag: int


class Verdict(NamedTuple):
    stalls: list[str]  # A restart may cure these.
    waits: list[str]  # It would not cure these.


class Pulse:
    """The time since something last stood idle, committed, or came further than it had been since then."""

    def __init__(self, now: float) -> None:
        self.since = now
        self.state = "recovering"
        self.lag: int | None = None
        self.lags: deque[tuple[float, int]] = deque(maxlen=_LAG_POINTS)
        self._committed: int | None = None
        self._furthest = (0, 0)

    def feel(self, now: float, state: str, standing: Standing | None, reached: tuple[int, int]) -> None:
        committed, self.lag = standing or (None, None)
        # A recovery that fails again and again at the same place reaches no further.
        if state == "idle" or committed != self._committed or reached > self._furthest:
            self.since, self._committed, self._furthest = now, committed, reached
        self.state = "stalled" if now - self.since > STALL_SECONDS else state
        if self.lag is not None:
            self.lags.append((time.time(), self.lag))


class Health:
    def __init__(self, worker: "Worker", clock: Callable[[], float] = time.monotonic) -> None:
        self._worker, self._clock = worker, clock
        self.pulses: dict[int, Pulse] = {}
        self.copier: Pulse | None = None  # The repartitioner's, in the worker that runs it.
        self._answered = self._in_group = clock()

    def keep_looking(self) -> None:
        context, cluster = self._worker.context, self._worker.context.options.cluster
        workers, copiers = cluster.groups
        try:
            with ExitStack() as readers:
                read = readers.enter_context(GroupOffsets(cluster, workers))
                repartitions = context.options.repartition
                copied = readers.enter_context(GroupOffsets(cluster, copiers)) if repartitions else None
                while not context.ending.wait(LOOK_SECONDS):
                    try:
                        self.note(self._standings(read), self._copying(copied))
                    except (KafkaException, GooweError) as error:
                        log.debug("The lag is not known: %s", cluster.redact(str(error)))
        except Exception as error:
            context.fail(error)

    def _standings(self, group: GroupOffsets) -> dict[int, Standing]:
        context = self._worker.context
        # A worker with no partitions still has to know whether Kafka answers.
        places = {
            n: [(topic, n) for topic in context.options.inputs] for n in list(self._worker.runners) or [0]
        }
        committed = group.of(place for pair in places.values() for place in pair)
        ends = end_offsets(context.admin, committed, committed=True)
        known = {number: pair for number, pair in places.items() if committed.keys() >= set(pair)}
        return {number: _standing(pair, committed, ends) for number, pair in known.items()}

    def _copying(self, group: GroupOffsets | None) -> Standing | None:
        if group is None or 0 not in self._worker.runners:
            return None
        admin, topics = self._worker.context.admin, self._worker.context.input_counts
        committed = group.of(partitions_of(partition_counts(admin, topics)))
        ends = end_offsets(admin, committed, committed=True)
        return _standing(list(committed), committed, ends) if committed else None

    def note(self, standings: Mapping[int, Standing], copied: Standing | None) -> None:
        """Take what the broker has just said."""
        worker, now = self._worker, self._clock()
        excused = worker.context.schemas.waiting or now - self._answered > SILENCE_SECONDS
        self._answered, runners = now, dict(worker.runners)
        if worker.in_group or excused:
            self._in_group = now
        self.pulses = {number: self.pulses.get(number) or Pulse(now) for number in sorted(runners)}
        copies = worker.context.options.repartition and 0 in runners
        self.copier = (self.copier or Pulse(now)) if copies else None
        for pulse in (*self.pulses.values(), self.copier) if excused else ():
            if pulse is not None:
                pulse.since = now
        for number, pulse in self.pulses.items():
            runner, standing = runners[number], standings.get(number)
            pulse.feel(now, _state(runner, standing, now), standing, _reached(runner))
        if self.copier is not None:
            self.copier.feel(now, "idle" if copied and not copied.lag else "working", copied, (0, 0))

    def verdict(self) -> Verdict:
        worker, now = self._worker, self._clock()
        if now - self._answered > SILENCE_SECONDS:
            return Verdict([], [f"Kafka has not answered for {now - self._answered:.0f} s."])
        if worker.context.schemas.waiting:
            return Verdict([], ["The source of schemas does not answer."])
        stalls, waits = [], []
        if not worker.in_group and now - self._in_group > STALL_SECONDS:
            stalls.append(f"The worker has been outside its group for {now - self._in_group:.0f} s.")
        elif not worker.in_group:
            waits.append("The worker is joining its group.")
        for number, runner in sorted(dict(worker.runners).items()):
            pulse = self.pulses.get(number)
            if pulse and pulse.state == "stalled":
                fault = "has not recovered" if runner.inbox is None else "is stuck, and has committed nothing"
                stalls.append(f"Partition {number} {fault} in {now - pulse.since:.0f} s.")
            elif runner.inbox is None:
                waits.append(f"Partition {number} is recovering.")
        if (copier := self.copier) and copier.state == "stalled":
            stalls.append(f"The repartitioning has committed nothing in {now - copier.since:.0f} s.")
        return Verdict(stalls, waits)


def _standing(
    places: list[Partition], committed: Mapping[Partition, int], ends: Mapping[Partition, int]
) -> Standing:
    lag = sum(max(0, ends[place] - committed[place]) for place in places)
    return Standing(sum(committed[place] for place in places), lag)


def _state(runner: "Runner", standing: Standing | None, now: float) -> str:
    if runner.inbox is None:
        return "recovering"
    resting = standing is not None and not standing.lag and now - runner.last_active < SILENCE_SECONDS
    return "idle" if resting else "working"


def _reached(runner: "Runner") -> tuple[int, int]:
    """Rises while segments are restored, while the journal is taken again, and inside a long step."""
    life = runner.life
    return (0, len(runner.table)) if life is None else (life.task.model.rows + life.task.model.learned, 0)
