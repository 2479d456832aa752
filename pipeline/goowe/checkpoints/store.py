"""The records of the checkpoint and pending topics: how they are written, and how they are read back."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from confluent_kafka.admin import AdminClient
from numpy.typing import NDArray

from goowe.checkpoints.layout import Layout, Position
from goowe.errors import GooweError
from goowe.kafka.ranges import BufferedReader, read_range
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import LARGEST_BATCH, end_offsets, partition_counts, start_offsets
from goowe.records.raw import NO_RECORDS, RawRecords
from goowe.storage.envelope import UnreadableError
from goowe.storage.formats import JOURNAL_ENTRY, SEGMENT
from goowe.task.inputs import MergedBatch

_JOURNAL, _SNAPSHOT = "journal", "snapshot"
_KEY_BYTES = 128

Record = tuple[bytes, bytes]


@dataclass(frozen=True)
class Entry:
    """One step in the journal: enough to take it again from the inputs, and to tell how things stood."""

    start: Position
    end: Position
    order: NDArray[np.bool_]  # True where the next record is a label.
    partitions: NDArray[np.int32]  # Of the features, then of the labels. Empty with one partition of each.
    unread: NDArray[np.bool_]  # Likewise, true for a record that could not be read. Empty if all could.
    digest: int
    summary: dict[str, Any]
    migrated: bool = False  # An earlier release took this step, and may have read or joined in another way.

    @classmethod
    def of(
        cls,
        start: Position,
        end: Position,
        summary: dict[str, Any],
        step: MergedBatch | None = None,
        digest: int = 0,
    ) -> Entry:
        order = unread = np.empty(0, np.bool_)
        partitions = NO_RECORDS.partitions
        if step is not None:
            features, labels, order = step.features, step.labels, step.order
            if max(map(len, end)) > 1:
                partitions = np.concatenate(
                    [(side.raw or NO_RECORDS).partitions for side in (features, labels)]
                )
            if faults := [*features.decoded.faults, *(len(features) + at for at in labels.decoded.faults)]:
                unread = np.zeros(len(order), np.bool_)
                unread[faults] = True
        return cls(start, end, order, partitions, unread, digest, summary)

    def to_records(self, size_limit: int = LARGEST_BATCH) -> list[Record]:
        fields = {
            "start": self.start,
            "end": self.end,
            "records": len(self.order),
            "order": _pack_bits(self.order),
            "unread": _pack_bits(self.unread),
            "partitions": _pack_partitions(self.partitions),
            "digest": self.digest,
            "summary": self.summary,
            "migrated": self.migrated,
        }
        return chunks(_JOURNAL, JOURNAL_ENTRY.write(fields), size_limit)

    @classmethod
    def from_value(cls, value: bytes) -> Entry:
        fields = JOURNAL_ENTRY.read(value)
        order, unread = (_unpack_bits(fields[name], fields["records"]) for name in ("order", "unread"))
        start, end = tuple(fields["start"]), tuple(fields["end"])
        partitions = _unpack_partitions(fields["partitions"], len(order))
        return cls(
            start, end, order, partitions, unread, fields["digest"], fields["summary"], fields["migrated"]
        )

    def layout(self, models: int) -> Layout:
        about = self.summary
        return Layout(tuple(about["sources"]), tuple(about["inputs"]), models, about["models_by"])


def _pack_bits(bits: NDArray[np.bool_]) -> str:
    return base64.b64encode(np.packbits(bits).tobytes()).decode()


def _unpack_bits(text: str, count: int) -> NDArray[np.bool_]:
    packed = np.frombuffer(base64.b64decode(text), np.uint8)
    return np.unpackbits(packed, count=count if text else 0).view(np.bool_)


def _pack_partitions(partitions: NDArray[np.int32]) -> str:
    narrow = partitions.astype(np.min_scalar_type(partitions.max(initial=0)).newbyteorder("<"))
    return base64.b64encode(narrow.tobytes()).decode()


def _unpack_partitions(text: str, records: int) -> NDArray[np.int32]:
    packed = base64.b64decode(text)
    return np.frombuffer(packed, f"<u{len(packed) // records if packed else 1}").astype(np.int32)


def chunks(name: str, sealed: bytes, size_limit: int) -> list[Record]:
    size = min(size_limit, LARGEST_BATCH) - _KEY_BYTES
    starts = range(0, len(sealed), size)
    return [
        (key, sealed[at : at + size]) for key, at in zip(chunk_keys(name, len(starts)), starts, strict=True)
    ]


def chunk_keys(name: str, count: int) -> list[bytes]:
    return [f"{name} {number}/{count}".encode() for number in range(1, count + 1)]


def snapshot_records(packed: bytes, size_limit: int = LARGEST_BATCH) -> list[Record]:
    return chunks(_SNAPSHOT, packed, size_limit)


def segment_records(name: str, segment: pa.RecordBatch, size_limit: int = LARGEST_BATCH) -> list[Record]:
    return chunks(name, SEGMENT.write(segment), size_limit)


class Stored(NamedTuple):
    """A journal entry, or the chunks of a snapshot or a segment put together."""

    name: str
    offset: int
    sealed: bytes


def assemble(records: Iterable[tuple[int, bytes | None, bytes | None]]) -> Iterator[Stored]:
    """What lacks a chunk comes out as it is, and fails its checksum if it is ever needed."""
    name, first, parts = "", 0, list[bytes]()
    for offset, key, value in records:
        next_name, _, place = (key or b"").decode(errors="replace").partition(" ")
        if parts and (next_name != name or not place or place.startswith("1/")):
            yield Stored(name, first, b"".join(parts))
            parts = []
        if not parts:
            name, first = next_name, offset
        parts.append(value or b"")
    if parts:
        yield Stored(name, first, b"".join(parts))


def _flat(batches: Iterable[RawRecords]) -> Iterator[tuple[int, bytes | None, bytes | None]]:
    for raw in batches:
        yield from zip(raw.offsets.tolist(), raw.keys, raw.values, strict=True)


def _is_later_chunk(record: tuple[int, bytes | None, bytes | None]) -> bool:
    place = (record[1] or b"").partition(b" ")[2]
    return bool(place) and not place.startswith(b"1/")


def skip_command(cluster: Cluster, *options: str) -> str:
    """What gets a stopped pipeline going again."""
    return f"`{' '.join(['goowe skip --broker', cluster.broker, '--name', cluster.name, *options])}`"


@contextmanager
def naming_checkpoint(cluster: Cluster, number: int) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        way_on = f" {skip_command(cluster)} goes on from the last snapshot that is whole."
        raise GooweError(
            f"The checkpoint in {cluster.topic('checkpoints')} [{number}] {error}. Nothing was overwritten."
            + (way_on if "damaged" in str(error) else "")
        ) from error


class Checkpoint(NamedTuple):
    snapshot: Stored
    journal: list[Entry]


def is_snapshot(stored: Stored) -> bool:
    return stored.name == _SNAPSHOT


def entry_of(stored: Stored) -> Entry:
    if stored.name != _JOURNAL:
        raise UnreadableError(f"is damaged: goowe did not write its record at offset {stored.offset}")
    try:
        return Entry.from_value(stored.sealed)
    except UnreadableError as error:
        raise UnreadableError(f"{error} (at offset {stored.offset})") from error


class Checkpoints:
    """One model's stored state."""

    def __init__(self, cluster: Cluster, admin: AdminClient, number: int) -> None:
        self.cluster, self.admin, self.number = cluster, admin, number
        self.fenced = False  # Set by its owner, who has ended all other writers and waits for their aborts.
        self._reader: BufferedReader | None = None
        self._read_up_to = 0

    def end(self, kind: str) -> int:
        place = (self.cluster.topic(kind), self.number)
        return end_offsets(self.admin, [place], committed=not self.fenced)[place]

    def _start(self, kind: str) -> int:
        place = (self.cluster.topic(kind), self.number)
        return start_offsets(self.admin, [place])[place]

    def read(self, kind: str, start: int, end: int) -> Iterator[Stored]:
        batches = read_range(self.cluster, self.cluster.topic(kind), self.number, start, end)
        return assemble(dropwhile(_is_later_chunk, _flat(batches)))

    def everything(self) -> Iterator[Stored]:
        return self.read("checkpoints", self._start("checkpoints"), self.end("checkpoints"))

    def latest(self) -> Checkpoint | None:
        """The last snapshot and the journal after it, or None where nothing was ever committed."""
        start, end = self._start("checkpoints"), self.end("checkpoints")
        snapshot, after = None, list[Stored]()
        for stored in self.read("checkpoints", start, end):
            if is_snapshot(stored):
                snapshot, after = stored, []
            else:
                after.append(stored)
        self.close()
        self._read_up_to = end
        if snapshot is None:
            if start or after:
                raise UnreadableError("is damaged: its snapshot is missing")
            return None
        if not after:
            raise UnreadableError("is damaged: its snapshot has no journal entry")
        return Checkpoint(snapshot, list(map(entry_of, after)))

    def news(self) -> list[Stored]:
        """What has been committed since `latest` or the last call. It needs `close`."""
        place, end = (self.cluster.topic("checkpoints"), self.number), self.end("checkpoints")
        self._reader = self._reader or BufferedReader(self.cluster, {place: self._read_up_to})
        return list(assemble(_flat(self._reader.read(place, end))))

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
            self._reader = None

    def last_entry(self) -> Entry | None:
        """The last journal entry, found without reading the snapshots before it."""
        return (stored := self.last("checkpoints", _JOURNAL)) and entry_of(stored)

    def last(self, kind: str, name: str) -> Stored | None:
        start, end = self._start(kind), self.end(kind)
        reach = 2
        while True:
            if found := [each for each in self.read(kind, max(start, end - reach), end) if each.name == name]:
                return found[-1]
            if end - reach <= start:
                return None
            reach *= 16

    def segments(self, firsts: Mapping[str, int]) -> Iterator[tuple[Stored, pa.RecordBatch]]:
        """Those named in `firsts`, each of which lies at or after its offset there."""
        if not (missing := set(firsts)):
            return
        start = max(min(firsts.values()), self._start("pending"))
        for stored in self.read("pending", start, self.end("pending")):
            if stored.name in missing and stored.offset >= firsts[stored.name]:
                missing.remove(stored.name)
                yield stored, SEGMENT.read(stored.sealed)
            if not missing:
                return
        topic = self.cluster.topic("pending")
        raise UnreadableError(f"is damaged: {topic} lacks {len(missing)} of its segments")


def last_entries(cluster: Cluster, admin: AdminClient) -> Iterator[Entry | None]:
    """Each model's; none if no worker has run under this name."""
    topic = cluster.topic("checkpoints")
    for number in range(partition_counts(admin, [topic]).get(topic, 0)):
        with naming_checkpoint(cluster, number):
            entry = Checkpoints(cluster, admin, number).last_entry()
        yield entry
