"""Abrupt, gradual and recurring drift between streams."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe_replay.arrays import NOMINAL
from goowe_replay.errors import SourceError
from goowe_replay.names import UniqueNames
from goowe_replay.rows import Cursor, Derived, Rows, Source

_BLOCK = 16_384
# This many widths from its middle, the sigmoid is within 1e-17 of 0 or 1.
_REACH = 10


class Change(NamedTuple):
    """From about `row` on, rows come from the stream numbered `stream`. A width of 0 or 1 is abrupt."""

    row: int
    stream: int
    width: float = 0

    @property
    def reach(self) -> int:
        return int(_REACH * self.width) if self.width > 1 else 0

    def has_happened(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The sigmoid join: true with the chance 1 / (1 + exp(-4 (t - row) / width))."""
        if self.width <= 1:
            return rows >= self.row
        return random.random(len(rows)) < 0.5 + 0.5 * np.tanh(2 * (rows - self.row) / self.width)


class Switch(Source):
    """Takes each row from one of several streams that have the same columns, starting with the first.

    A stream moves on only when it is chosen, and loses its turns once it has run out. The changes are in the
    order of their rows; where they overlap, the later one wins.
    """

    def __init__(self, streams: Sequence[Source], changes: Sequence[Change], seed: Sequence[int]) -> None:
        self.streams, self.changes, self.seed = streams, changes, seed
        self.endless = streams[changes[-1].stream if changes else 0].endless
        if all(stream.classes for stream in streams):
            self.classes = list(dict.fromkeys(name for stream in streams for name in stream.classes))
        self.drifts = tuple(self._drifts())

    def _drifts(self) -> Iterator[int]:
        used = [0] * len(self.streams)
        turns = [Change(0, 0), *self.changes]
        for turn, end in zip(turns, [*(change.row for change in self.changes), 2**63], strict=True):
            if turn.row:
                yield turn.row
            first = used[turn.stream]
            used[turn.stream] += end - turn.row
            own = self.streams[turn.stream].drifts
            yield from (turn.row + row - first for row in own if first < row < used[turn.stream])

    def batches(self) -> Iterator[Rows]:
        random = np.random.default_rng([*self.seed, 3])
        last_turn = {change.stream: change for change in self.changes}
        widest = max((change.reach for change in self.changes), default=0)
        coming = deque(self.changes)
        cursors: dict[int, Cursor] = {}
        current = first = 0
        while True:
            while coming and coming[0].row + coming[0].reach <= first:
                change = coming.popleft()
                if current != change.stream and (
                    current not in last_turn or last_turn[current].row < change.row
                ):
                    cursors.pop(current, None)
                current = change.stream
            choice = np.full(_BLOCK, current)
            for change in coming:
                if change.row - widest >= first + _BLOCK:
                    break
                choice[change.has_happened(np.arange(first, first + _BLOCK), random)] = change.stream
            first += _BLOCK
            if rows := self._gather(choice, cursors):
                yield rows
            elif coming:
                first = max(first, coming[0].row - coming[0].reach)
            else:
                return

    def _gather(self, choice: np.ndarray, cursors: dict[int, Cursor]) -> Rows | None:
        parts, places = [], []
        for stream in np.flatnonzero(np.bincount(choice)).tolist():
            if stream not in cursors:
                cursors[stream] = Cursor(self.streams[stream])
            turns = np.flatnonzero(choice == stream)
            if rows := cursors[stream].take(len(turns)):
                parts.append(rows)
                places.append(turns[: len(rows)])
        if len(parts) < 2:
            return parts[0] if parts else None
        return Rows.concatenate(parts).take(np.argsort(np.concatenate(places), kind="stable"))


class Relabelled(Derived):
    """A stream with other names for some of its classes."""

    def __init__(self, source: Source, names: dict[str, str]) -> None:
        super().__init__(source)
        self.names = names
        self.classes = [names.get(name, name) for name in source.classes]

    def batches(self) -> Iterator[Rows]:
        old, new = pa.array(self.names.keys(), pa.string()), pa.array(self.names.values(), pa.string())
        for rows in self.source.batches():
            yield replace(rows, labels=pc.coalesce(new.take(pc.index_in(rows.labels, old)), rows.labels))


class _Placed(Derived):
    """A stream whose columns take the given names among those of a wider schema."""

    def __init__(self, source: Source, names: list[str], schema: pa.Schema) -> None:
        super().__init__(source)
        self.names, self.schema = names, schema

    def batches(self) -> Iterator[Rows]:
        for rows in self.source.batches():
            if rows.features.num_columns != len(self.names):
                raise SourceError(
                    f"{self.name} gains columns as it goes, so it cannot be joined; "
                    "convert it with `goowe generate` first."
                )
            yield replace(rows, features=rows.features.rename_columns(self.names)).widened(self.schema)


def _kinds(source: Source) -> dict[str, pa.DataType]:
    schema = next(source.batches()).features.schema
    is_text = (NOMINAL, pa.string(), pa.bool_(), pa.binary())
    return {field.name: NOMINAL if field.type in is_text else pa.float64() for field in schema}


def alike(first: Source, second: Source, *, side_by_side: bool = False) -> list[Source]:
    """Two streams with the same columns, so that they can be joined.

    Columns are shared by position if the streams differ only in their names, and else by name and kind.
    `side_by_side` shares none. Declared classes with different names are shared by position, as in MOA.
    """
    if first.classes and second.classes and not set(first.classes) & set(second.classes):
        second = Relabelled(second, dict(zip(second.classes, first.classes, strict=False)))
    own, other = _kinds(first), _kinds(second)
    if not side_by_side and not own.keys() & other.keys() and list(own.values()) == list(other.values()):
        other = own
    unique = UniqueNames()
    own_names = [unique.claim(name) for name in own]
    other_names = [
        name if not side_by_side and own.get(name) == kind else unique.claim(name)
        for name, kind in other.items()
    ]
    schema = pa.schema(own | dict(zip(other_names, other.values(), strict=True)))
    return [_Placed(first, own_names, schema), _Placed(second, other_names, schema)]
