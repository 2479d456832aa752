"""Sends dead letters back to the partitions that they came from.

NAME.redriven gets a note of each in the transaction that sends it. A note names the refused record, not its
dead letter, so it also holds after `goowe reset`, when the same record is refused again.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson
from confluent_kafka import KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient

from goowe.errors import GooweError
from goowe.kafka.dead_letters import Refused
from goowe.kafka.groups import topic_ids
from goowe.kafka.ranges import read_range
from goowe.kafka.reading import Reader
from goowe.kafka.settings import INPUTS, Cluster
from goowe.kafka.topics import (
    Partition,
    end_offsets,
    ensure_topics,
    partition_counts,
    partitions_of,
    settled_ends,
    size_limit,
    start_offsets,
)
from goowe.kafka.transactions import fence

_SECONDS = 60
_OFFSETS_A_NOTE = 512  # So that a note fits the smallest topic.


class Choice(NamedTuple):
    """A dead letter is chosen if it meets every condition that is given."""

    causes: Sequence[str] = ()  # Any of these is in its cause, whatever the case.
    topics: Sequence[str] = ()
    since: int | None = None  # When it was refused, in milliseconds since 1970.
    until: int | None = None

    def takes(self, letter: Refused, time: int) -> bool:
        cause = letter.cause.casefold()
        return (
            (not self.causes or any(text.casefold() in cause for text in self.causes))
            and (not self.topics or letter.topic in self.topics)
            and (self.since is None or time >= self.since)
            and (self.until is None or time < self.until)
        )


@dataclass
class Outcome:
    sent: Counter[str] = field(default_factory=Counter)  # By topic.
    left: Counter[str] = field(default_factory=Counter)  # By the reason for leaving them.


class _Input(NamedTuple):
    id: str  # A topic that is made anew has the old offsets again.
    partitions: int
    limit: int


class Redrive:
    """It covers the dead letters that exist when it is made, so none that it causes itself."""

    def __init__(self, cluster: Cluster, choice: Choice) -> None:
        topics = [cluster.topic(topic) if topic in INPUTS else topic for topic in choice.topics]
        self._cluster, self._choice, self._admin = cluster, choice._replace(topics=topics), cluster.admin()
        self._inputs: dict[str, _Input | None] = {}
        topic = cluster.topic("dead-letters")
        with cluster.doing(f"read {topic}"):
            if not (places := partitions_of(partition_counts(self._admin, [topic]))):
                raise GooweError(f"There is no topic {topic}: check --name.")
            self._ends = settled_ends(self._admin, places)

    def plan(self) -> Outcome:
        """What `carry_out` would do now. It changes nothing."""
        outcome = Outcome()
        with self._cluster.doing(f"read the dead letters of {self._cluster.name}"):
            for _ in self._unsent(_notes(self._cluster, self._admin, fenced=False), outcome):
                pass
        return outcome

    def carry_out(self) -> Outcome:
        cluster, outcome = self._cluster, Outcome()
        ensure_topics(cluster, ["redriven"], 1)
        with cluster.doing(f"send back the dead letters of {cluster.name}"):
            limits = [size_limit(self._admin, cluster.topic("redriven"))]
            limits += [found.limit for found in self._inputs.values() if found]
            # From here on an earlier or a concurrent run can commit nothing more.
            producer = fence(cluster, f"{cluster.name}.redrive", min(limits))
            for letters in self._unsent(_notes(cluster, self._admin, fenced=True), outcome):
                self._send(producer, letters)
        return outcome

    def _unsent(self, done: dict[Partition, set[int]], outcome: Outcome) -> Iterator[list[Refused]]:
        with Reader(self._cluster, [self._cluster.topic("dead-letters")]) as reader:
            for messages in reader.to_end():
                letters = []
                for letter in self._chosen(messages):
                    if reason := self._obstacle(letter, done):
                        outcome.left[reason] += 1
                    else:
                        outcome.sent[letter.topic] += 1
                        letters.append(letter)
                if letters:
                    yield letters

    def _chosen(self, messages: list[Message]) -> Iterator[Refused]:
        for message in messages:
            if (message.offset() or 0) < self._ends.get((message.topic() or "", message.partition() or 0), 0):
                letter = Refused.from_message(message)
                if self._choice.takes(letter, message.timestamp()[1]):
                    yield letter

    def _obstacle(self, letter: Refused, done: dict[Partition, set[int]]) -> str | None:
        """Why it cannot be sent. Without one, it counts as done from now on."""
        source = self._input(letter.topic)
        if (
            not source
            or letter.offset is None
            or letter.partition is None
            or letter.partition >= source.partitions
        ):
            return "their topic or partition does not exist"
        if letter.cut:
            return "they were cut to fit, so their producer has to send them again"
        if letter.offset in (offsets := done[source.id, letter.partition]):
            return "they were sent back before"
        if letter.size > source.limit:
            return f"they are larger than max.message.bytes of {letter.topic}, unless they are compressed"
        offsets.add(letter.offset)
        return None

    def _input(self, topic: str) -> _Input | None:
        if topic not in self._inputs:
            admin, found = self._admin, None
            if topic and (counts := partition_counts(admin, [topic])):
                found = _Input(topic_ids(admin, [topic])[topic], counts[topic], size_limit(admin, topic))
            self._inputs[topic] = found
        return self._inputs[topic]

    def _send(self, producer: Producer, letters: list[Refused]) -> None:
        offsets = defaultdict(list)
        producer.begin_transaction()
        try:
            for key, value, headers, _, topic, partition, offset, _ in letters:
                source = self._inputs[topic]
                assert source is not None and partition is not None
                producer.produce(topic, value, key, partition, headers=list(headers))
                offsets[source.id, partition].append(offset)
            for place, sent in offsets.items():
                for start in range(0, len(sent), _OFFSETS_A_NOTE):
                    note = orjson.dumps([*place, sent[start : start + _OFFSETS_A_NOTE]])
                    producer.produce(self._cluster.topic("redriven"), note, partition=0)
            producer.commit_transaction(_SECONDS)
        except BaseException:
            # An open transaction would hold up the inputs' readers until it times out.
            with suppress(KafkaException):
                producer.abort_transaction(_SECONDS)
            raise


def _notes(cluster: Cluster, admin: AdminClient, fenced: bool) -> dict[Partition, set[int]]:
    """The offsets that were sent back, by topic id and partition."""
    done: dict[Partition, set[int]] = defaultdict(set)
    place = (cluster.topic("redriven"), 0)
    if partition_counts(admin, place[:1]):
        # Readers see a commit a moment after it is made, so the sender waits for all that was written.
        start, end = start_offsets(admin, [place])[place], end_offsets(admin, [place], not fenced)[place]
        for raw in read_range(cluster, *place, start, end):
            for value in raw.values:
                topic_id, partition, offsets = orjson.loads(value or b"")
                done[topic_id, partition].update(offsets)
    return done
