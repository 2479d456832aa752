"""Chooses each record's reader by its prefix or header, and finds where its body lies."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from goowe.limits import MAX_RECORD_BYTES
from goowe.native.jit import kernel
from goowe.records import framing
from goowe.records.avro_program import Program, compile_schema
from goowe.records.cells import EMPTY_HASH, SPAN_BITS, Bytes, Longs, hash_span, int64
from goowe.records.framing import BadRecord, Frame, SchemaLookup
from goowe.records.protobuf.reader import DIGITS_PER_BYTE
from goowe.records.raw import Headers
from goowe.records.registered import PROTOBUF

if TYPE_CHECKING:
    from goowe.records.protobuf.messages import MessageType

# In place of the first row of a program.
JSON, UNREADABLE = -1, -2

_OPEN_OBJECT = ord("{")  # In Protobuf this would start a group, and those are not read.
_prefix_size = kernel(_nrt=False)(framing.prefix_size)


class Bodies(NamedTuple):
    starts: Longs
    ends: Longs
    group: Longs  # Each record's row of `readers`.
    readers: Longs  # Rows of a program's first row in `table`, and the place of its text.
    table: Longs


class Topic(NamedTuple):
    """What is being read: the values of a topic of this kind, or its keys."""

    kind: str
    proto: str | None = None  # The message of records that name no schema, as `pack_message` gives it.
    unwraps: bool = True
    header: str = framing.SCHEMA_HEADER


class Linker:
    """Puts the programs of a batch's schemas end to end. `texts` are the parts of the batch's text."""

    def __init__(self, text: Bytes, offsets: Longs, topic: Topic, lookup: SchemaLookup | None) -> None:
        self.texts, self.faults = [text], dict[int, str]()
        self.spare_text = 0  # How many bytes the readers may write after the text.
        self._topic, self._lookup, self._offsets = topic, lookup, offsets
        self._starts, self._ends = offsets[:-1].copy(), offsets[1:].copy()
        self._group = np.zeros(len(self._ends), np.int64)
        self._readers = [(JSON, 0), (UNREADABLE, 0)]
        self._tables = [np.empty((0, 3), np.int64)]
        self._text_size, self._table_size = len(text), 0

    def link(self, headers: Sequence[Headers]) -> Bodies:
        group, frames = self._find_frames(headers)
        if any(frames) or self._topic.proto:
            for frame, rows in zip(frames, _rows_by_group(group, len(frames)), strict=True):
                try:
                    self._link(frame, rows)
                except BadRecord as fault:
                    self._refuse(rows, str(fault))
        readers = np.array(self._readers, np.int64)
        return Bodies(self._starts, self._ends, self._group, readers, np.concatenate(self._tables))

    def _find_frames(self, headers: Sequence[Headers]) -> tuple[Longs, list[Frame | None]]:
        """Each record's index in the list of distinct frames. Moves the starts past the prefixes."""
        text, offsets, starts = self.texts[0], self._offsets, self._starts
        group = np.empty(len(starts), np.int64)
        if _hash_prefixes(text, offsets, starts, group) > 1:
            _, firsts, group = np.unique(group, return_index=True, return_inverse=True)
        else:
            group[:] = 0
            firsts = group[:1]
        prefixes = (text[offsets[row] : starts[row]].tobytes() for row in firsts.tolist())
        frames = [Frame(prefix) if prefix else None for prefix in prefixes]
        if not any(headers):
            return group, frames
        # A header comes first, and then what looks like a prefix is part of the body.
        in_headers = [framing.header_frame(pairs, self._topic.header) for pairs in headers]
        self._starts = np.where(list(map(bool, in_headers)), offsets[:-1], starts)
        distinct: dict[Frame | None, int] = {}
        chosen = (own or frames[index] for own, index in zip(in_headers, group.tolist(), strict=True))
        group = np.array([distinct.setdefault(frame, len(distinct)) for frame in chosen], np.int64)
        return group, list(distinct)

    def _link(self, frame: Frame | None, rows: Longs) -> None:
        if frame is None and self._topic.proto:
            from goowe.records.protobuf.messages import packed_type

            self._link_messages(packed_type(self._topic.proto), rows[self._first_bytes(rows) != _OPEN_OBJECT])
        if frame is None or self._lookup is None:
            return
        schema = framing.schema_of_frame(frame, self._lookup, self._topic.kind)
        if schema.type != PROTOBUF:
            if (program := compile_schema(schema, self._topic.unwraps)) is not None:
                self._add(program, rows)
            return
        from goowe.records.protobuf.messages import registered_type

        by_indexes = self._by_indexes(rows) if frame.indexes is None else {frame.indexes: rows}
        for indexes, some in by_indexes.items():
            try:
                self._link_messages(registered_type(schema, framing.message_indexes(indexes)), some)
            except BadRecord as fault:
                self._refuse(some, str(fault))

    def _first_bytes(self, rows: Longs) -> Longs:
        """-1 for an empty body."""
        starts = self._starts[rows]
        return np.where(starts < self._ends[rows], self.texts[0].take(starts, mode="clip"), np.int64(-1))

    def _by_indexes(self, rows: Longs) -> dict[bytes, Longs]:
        """Groups the records by the message indexes that follow their prefix, and moves past those."""
        is_first = self._first_bytes(rows) == 0
        self._starts[rows[is_first]] += 1
        found, text, others = dict[bytes, list[int]](), self.texts[0].data, rows[~is_first]
        for row, start, end in zip(*(each.tolist() for each in (others, *self._spans(others))), strict=True):
            found.setdefault(bytes(text[start : start + framing.indexes_size(text[start:end])]), []).append(
                row
            )
        for indexes, some in found.items():
            self._starts[some] += len(indexes)
        groups = {indexes: np.array(some) for indexes, some in found.items()}
        return groups | {b"\0": rows[is_first]} if is_first.any() else groups

    def _spans(self, rows: Longs) -> tuple[Longs, Longs]:
        return self._starts[rows], self._ends[rows]

    def _link_messages(self, message: MessageType, rows: Longs) -> None:
        self._add(message.program(self._topic.unwraps), rows)
        rows = rows[self._ends[rows] - self._starts[rows] <= MAX_RECORD_BYTES]  # The rest are refused later.
        text, starts, ends = message.normalise(self.texts[0], *self._spans(rows))
        self._refuse(rows[starts < 0], message.bad_record)
        self._starts[rows] = np.maximum(starts, 0) + self._text_size
        self._ends[rows] = ends + self._text_size
        self.texts.append(text)
        self._text_size += len(text)
        self.spare_text += DIGITS_PER_BYTE * len(text)

    def _add(self, program: Program, rows: Longs) -> None:
        self._group[rows] = len(self._readers)
        self._readers.append((self._table_size, self._text_size << SPAN_BITS))
        self._tables.append(program.table)
        self.texts.append(program.text)
        self._table_size += len(program.table)
        self._text_size += len(program.text)

    def _refuse(self, rows: Longs, cause: str) -> None:
        self._group[rows] = self._readers.index((UNREADABLE, 0))
        self.faults |= dict.fromkeys(rows.tolist(), cause)


def _rows_by_group(group: Longs, count: int) -> list[Longs]:
    if count <= 1:
        return [np.arange(len(group))] * count
    return np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])


@kernel(_nrt=False)
def _hash_prefixes(text: Bytes, offsets: Longs, starts: Longs, hashes: Longs) -> int:
    """Returns the count of runs of records with the same prefix."""
    runs = 0
    for row in range(len(starts)):
        at, size = offsets[row], offsets[row + 1] - offsets[row]
        if size:
            size = min(size, _prefix_size(text[at], text[at + min(size - 1, 1)]))
        starts[row] = at + size
        hashes[row] = hash_span(text, at << SPAN_BITS | size, int64(EMPTY_HASH))
        runs += row == 0 or hashes[row] != hashes[row - 1]
    return runs
