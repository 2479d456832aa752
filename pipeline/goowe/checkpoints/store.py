"""The records of the checkpoint and pending topics: how they are written, and how they are read back."""

import base64
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from confluent_kafka.admin import AdminClient
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.kafka.ranges import read_range
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import end_offsets, start_offsets
from goowe.storage.envelope import UnreadableError
from goowe.storage.formats import JOURNAL_ENTRY, SEGMENT

_CHUNK_BYTES = 900_000
_JOURNAL, _SNAPSHOT = b"journal", "snapshot"

Position = tuple[int, int]  # The next offsets of the feature and the label partition.
Record = tuple[bytes, bytes]


@dataclass(frozen=True)
class Entry:
    """One step in the journal: enough to take it again from the inputs, and to tell how things stood."""

    start: Position
    end: Position
    order: NDArray[np.bool_]
    digest: int
    summary: dict[str, Any]

    def to_record(self) -> Record:
        fields = {
            "start": self.start,
            "end": self.end,
            "records": len(self.order),
            "order": base64.b64encode(np.packbits(self.order).tobytes()).decode(),
            "digest": self.digest,
            "summary": self.summary,
        }
        return _JOURNAL, JOURNAL_ENTRY.write(fields)

    @classmethod
    def from_value(cls, value: bytes) -> "Entry":
        fields = JOURNAL_ENTRY.read(value)
        bits = np.frombuffer(base64.b64decode(fields["order"]), np.uint8)
        order = np.unpackbits(bits, count=fields["records"]).view(np.bool_)
        return cls(tuple(fields["start"]), tuple(fields["end"]), order, fields["digest"], fields["summary"])


def _chunks(name: str, sealed: bytes) -> list[Record]:
    starts = range(0, len(sealed), _CHUNK_BYTES)
    return [
        (f"{name} {number}/{len(starts)}".encode(), sealed[start : start + _CHUNK_BYTES])
        for number, start in enumerate(starts, 1)
    ]


def snapshot_records(packed: bytes) -> list[Record]:
    return _chunks(_SNAPSHOT, packed)


def segment_records(name: str, segment: pa.RecordBatch) -> list[Record]:
    return _chunks(name, SEGMENT.write(segment))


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


@contextmanager
def naming_checkpoint(cluster: Cluster, partition: int) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise GooweError(
            f"The checkpoint in {cluster.topic('checkpoints')} [{partition}] {error}. Nothing was "
            "overwritten; `goowe reset` or another --name starts afresh."
        ) from error


class Checkpoint(NamedTuple):
    snapshot: Stored
    journal: list[Entry]


class Checkpoints:
    """One partition's stored state. Its owner, who has fenced all others, waits for aborts to finish."""

    def __init__(self, cluster: Cluster, admin: AdminClient, partition: int, owner: bool = False) -> None:
        self._cluster, self._admin, self._partition, self._owner = cluster, admin, partition, owner

    def _range(self, kind: str) -> tuple[int, int]:
        place = (self._cluster.topic(kind), self._partition)
        end = end_offsets(self._admin, [place], committed=not self._owner)[place]
        return start_offsets(self._admin, [place])[place], end

    def _read(self, kind: str, start: int, end: int) -> Iterator[Stored]:
        batches = read_range(self._cluster, self._cluster.topic(kind), self._partition, start, end, 64)
        return assemble(
            record
            for raw in batches
            for record in zip(raw.offsets.tolist(), raw.keys, raw.values, strict=True)
        )

    def latest(self) -> Checkpoint | None:
        """The last snapshot and the journal after it, or None where nothing was ever committed."""
        start, end = self._range("checkpoints")
        snapshot, after = None, list[Stored]()
        for stored in self._read("checkpoints", start, end):
            if stored.name == _SNAPSHOT:
                snapshot, after = stored, []
            else:
                after.append(stored)
        if snapshot is None:
            if start or after:
                raise UnreadableError("is damaged: its snapshot is missing")
            return None
        if any(stored.name != _JOURNAL.decode() for stored in after):
            raise UnreadableError("is damaged: it holds a record that this release of goowe did not write")
        return Checkpoint(snapshot, [Entry.from_value(stored.sealed) for stored in after])

    def last_entry(self) -> Entry | None:
        """The last journal entry, found without reading the snapshots before it."""
        start, end = self._range("checkpoints")
        reach = 2
        while True:
            found = [
                s for s in self._read("checkpoints", max(start, end - reach), end) if s.name == "journal"
            ]
            if found:
                return Entry.from_value(found[-1].sealed)
            if end - reach <= start:
                return None
            reach *= 16

    def segments(self, names: Collection[str]) -> Iterator[tuple[Stored, pa.RecordBatch]]:
        missing = set(names)
        for stored in self._read("pending", *self._range("pending")) if missing else ():
            if stored.name in missing:
                missing.remove(stored.name)
                yield stored, SEGMENT.read(stored.sealed)
        if missing:
            topic = self._cluster.topic("pending")
            raise UnreadableError(f"is damaged: {topic} lacks {len(missing)} segment(s) of its pending rows")
