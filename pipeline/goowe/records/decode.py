"""Feature and label records, from Kafka, Arrow or Python, as the task takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe.limits import MAX_CLASSES
from goowe.records.arrow import flat_column
from goowe.records.batches import cells_of_batch, typed_cells
from goowe.records.cells import Cells, Longs, as_texts, span_text
from goowe.records.dicts import cells_of_dicts
from goowe.records.distinct import distinct_values
from goowe.records.framing import DELETED, SchemaLookup
from goowe.records.keys import KeyReader, are_encoded, key_texts
from goowe.records.meaning import Values, hash_rows, interpret, numbers_to_times
from goowe.records.options import (
    DEFAULT_OPTIONS,
    DUE_FIELD,
    EVENT_TIME_FIELD,
    SELECTORS,
    STEP_FIELD,
    RecordOptions,
)
from goowe.records.parse import TOMBSTONE, Parsed, Parser
from goowe.records.raw import RawRecords
from goowe.records.readers import Topic
from goowe.records.sink import DUE, KEY_FIELD, LABEL_FIELD, STEP, TARGET, TIME_FIELD
from goowe.values import BadValue, class_name, quote, time_of
from goowe.values.classes import NO_LABEL
from goowe.values.kinds import CATEGORY, EITHER_FIRST, INTEGER, MISSING, TEXT
from goowe.values.times import LAST_TIME

label_text = class_name
NO_DUE = NO_TIME = np.iinfo(np.int64).min

_NO_TIMES = np.empty(0, np.int64)
_NO_LABELS = pa.nulls(0, pa.string())
_class_of = lru_cache(maxsize=4 * MAX_CLASSES, typed=True)(class_name)
_NOT_A_TIME = {
    MISSING: "is missing",
    EITHER_FIRST: "may have the day or the month first: send it in ISO 8601",
}


@dataclass(slots=True)
class Decoded:
    """A row for each record, faulty or not. Features have `cells` and `values`, and labels `labels`."""

    keys: pa.BinaryArray  # Null or empty where a record has no join key.
    times: Longs
    steps: Longs  # -1 where a record has none.
    faults: dict[int, str]  # The cause, by row, in the order of the rows.
    cells: Cells | None = None
    labels: pa.StringArray = field(default_factory=lambda: _NO_LABELS)  # Null for a fault.
    due: Longs = field(default_factory=lambda: _NO_TIMES)  # NO_DUE where a record has none.
    event_times: Longs = field(default_factory=lambda: _NO_TIMES)  # NO_TIME unless the spec names a time.
    values: Values | None = None

    def __post_init__(self) -> None:
        if len(self.due) != len(self.times):
            self.due = np.full(len(self.times), NO_DUE)
        if len(self.event_times) != len(self.times):
            self.event_times = np.full(len(self.times), NO_TIME)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, part: slice) -> Decoded:
        start, stop, _ = part.indices(len(self))
        stop = max(start, stop)
        rows = self.faults if len(self.faults) < stop - start else range(start, stop)
        return Decoded(
            self.keys[start:stop],
            self.times[start:stop],
            self.steps[start:stop],
            {row - start: self.faults[row] for row in rows if start <= row < stop and row in self.faults},
            self.cells and self.cells.rows(start, stop),
            self.labels[start:stop] if self.cells is None else self.labels,
            self.due[start:stop],
            self.event_times[start:stop],
            self.values,
        )

    @property
    def deletes(self) -> list[int]:
        """Those of the faults that are no one's fault."""
        return [row for row, cause in self.faults.items() if cause == DELETED]

    def row_hashes(self) -> Longs:
        """Equal for feature records with the same names and values, in any format and any order."""
        assert self.cells is not None and self.values is not None, "These are labels, not features."
        hashes = np.empty(len(self), np.int64)
        hash_rows(self.cells, self.values, hashes)
        return hashes


class Order(NamedTuple):
    """The part of `Decoded` that a merge goes by, which is much quicker to read than the whole."""

    times: Longs
    steps: Longs
    faults: dict[int, str]


class Decoder:
    """Keeps nothing but compiled schemas, so no result depends on the records before."""

    def __init__(self, options: RecordOptions, lookup: SchemaLookup) -> None:
        self._options, self._lookup = options, lookup
        self._label_key_field = options.label_key_field or options.key_field
        self._only_class = None if options.label_as is None else class_name(options.label_as)
        # A row's time can be set against other times only if they too come from the records.
        self._rows_go_by_field = bool(
            options.time_field or options.label_time_field or options.label_time_column or options.due_field
        )
        row_fields = [
            (options.key_field or options.key_column, KEY_FIELD),
            (options.time_field or options.time_column, TIME_FIELD),
            (EVENT_TIME_FIELD, TIME_FIELD),
            (STEP_FIELD, STEP),
            (options.due_field, DUE),
            (DUE_FIELD, DUE),
        ]
        label_fields = [
            (self._label_key_field or options.key_column, KEY_FIELD),
            (options.label_time_field or options.label_time_column, TIME_FIELD),
            (STEP_FIELD, STEP),
            (options.label_field or "label", LABEL_FIELD),
            (None if options.label_field else options.target, TARGET),
        ]
        selected = (name for option in SELECTORS for name in getattr(options, option))
        rows = Topic("features", options.features_proto, options.unwraps(*dict(row_fields), *selected))
        labels = Topic("labels", options.labels_proto, options.unwraps(*dict(label_fields)))
        self._features = Parser(rows, row_fields, options)
        self._row_specials = Parser(rows, row_fields, None)
        self._labels = Parser(labels, label_fields, None, bare=True)
        self._feature_keys, self._label_keys = KeyReader("features", lookup), KeyReader("labels", lookup)

    def features(self, raw: RawRecords) -> Decoded:
        options = self._options
        parsed = self._parse(self._features, raw)
        keys = _keys(parsed) if options.key_field else self._kafka_keys(parsed, raw, self._feature_keys)
        times, own_times = self._row_times(parsed, raw)
        return Decoded(
            keys,
            times,
            _steps(parsed),
            _in_order(parsed.faults),
            parsed.cells,
            due=_times(parsed, DUE, np.full(len(raw), NO_DUE), None),
            event_times=own_times
            if len(own_times)
            else _times(parsed, TIME_FIELD, np.full(len(raw), NO_TIME), None),
            values=parsed.values,
        )

    def _row_times(self, parsed: Parsed, raw: RawRecords) -> tuple[Longs, Longs]:
        """Those that the rows are joined by, and those of their time field if they have one."""
        if not (self._options.time_field or self._options.time_column):
            return raw.times, _NO_TIMES
        own_times = _times(parsed, TIME_FIELD, raw.times, self._options.time_field)
        return own_times if self._rows_go_by_field else raw.times, own_times

    def feature_order(self, raw: RawRecords) -> Order:
        parsed = self._row_specials.parse(raw.values, raw.headers, self._lookup)
        return Order(self._row_times(parsed, raw)[0], _steps(parsed), parsed.faults)

    def label_order(self, raw: RawRecords) -> Order:
        parsed = self._labels.parse(raw.values, raw.headers, self._lookup)
        times = _times(parsed, TIME_FIELD, raw.times, self._options.label_time_field)
        return Order(times, _steps(parsed), parsed.faults)

    def labels(self, raw: RawRecords) -> Decoded:
        options = self._options
        parsed = self._parse(self._labels, raw)
        keys = _keys(parsed) if self._label_key_field else None
        if keys is None or pc.min(pc.binary_length(keys)).as_py() == 0:
            others = self._kafka_keys(parsed, raw, self._label_keys)
            keys = others if keys is None else _first_of(keys, others)
        times = _times(parsed, TIME_FIELD, raw.times, options.label_time_field)
        faults = parsed.faults
        if self._only_class is None:
            names = dict.fromkeys([options.label_field or "label", options.label_field or options.target])
            where = " or ".join(quote(name) for name in names if name)
            texts = _texts(parsed, LABEL_FIELD)
            texts = _first_of(texts, _texts(parsed, TARGET)) if options.target else texts
            labels = _classes(
                texts, faults, f"The record has no label in the field {where}. See --label-field."
            )
        else:
            if not self._label_key_field and not options.label_time_field:  # No field is needed.
                faults = {row: cause for row, cause in faults.items() if cause in (TOMBSTONE, DELETED)}
            labels = _without(pa.repeat(self._only_class, len(raw)), faults)
        return Decoded(keys, times, _steps(parsed), _in_order(faults), labels=labels)

    def _parse(self, parser: Parser, raw: RawRecords) -> Parsed:
        parsed = parser.parse(raw.values, raw.headers, self._lookup)
        # Debezium follows each delete with a tombstone, whose key is a record. Any other may be a bug.
        if parser.unwraps and (rows := [row for row, cause in parsed.faults.items() if cause == TOMBSTONE]):
            places = np.array(rows)
            deletes = places[are_encoded(raw.keys[places], [raw.headers[row] for row in rows])]
            parsed.faults.update(dict.fromkeys(deletes.tolist(), DELETED))
        return parsed

    def _kafka_keys(self, parsed: Parsed, raw: RawRecords, reader: KeyReader) -> pa.BinaryArray:
        as_bytes = self._options.key_format == "bytes"
        keys = pa.array(raw.keys, pa.binary()) if as_bytes else reader.read(raw.keys, raw.headers)
        lacks_some = self._options.key_column and raw.keys.sizes.min(initial=1) <= 0
        return _first_of(keys, _keys(parsed)) if lacks_some else keys


def features_from_arrow(
    batch: pa.RecordBatch,
    keys: pa.Array,
    times: Longs,
    steps: Longs,
    options: RecordOptions = DEFAULT_OPTIONS,
    due: Longs | None = None,
) -> Decoded:
    """What `Decoder.features` gives for these rows, but with the given keys, times and steps."""
    cells, faults = cells_of_batch(batch, options)
    cells, values = interpret(cells)
    own_times = times if options.time_field or options.time_column else _NO_TIMES
    due = _NO_TIMES if due is None else due
    return Decoded(
        join_keys(keys), times, steps, _in_order(faults), cells, _NO_LABELS, due, own_times, values
    )


def features_from_dicts(records: Sequence[Mapping[Any, Any]], options: RecordOptions) -> Decoded:
    cells, faults = cells_of_dicts(records, options)
    cells, values = interpret(cells)
    none = np.full(len(records), -1)
    return Decoded(pa.nulls(len(records), pa.binary()), none, none, faults, cells, values=values)


def labels_from_arrow(labels: pa.Array, keys: pa.Array, times: Longs, steps: Longs) -> Decoded:
    faults: dict[int, str] = {}
    classes = _classes(flat_column(labels), faults, NO_LABEL)
    return Decoded(join_keys(keys), times, steps, _in_order(faults), labels=classes)


def join_keys(keys: pa.Array) -> pa.BinaryArray:
    """A column of keys as a key field would give them. Binary keys stay as they are, like Kafka's."""
    if not isinstance(keys, pa.Array):
        return pa.array(keys, pa.binary())
    if keys.type in (pa.binary(), pa.large_binary(), pa.null()):
        return keys.cast(pa.binary())
    kind, value, text = typed_cells(
        keys.dictionary_decode() if pa.types.is_dictionary(keys.type) else keys, 0
    )
    kind = np.broadcast_to(kind, len(keys)).astype(np.uint8)
    unnamed = np.empty(0, np.int32), kind, value.astype(np.int64), np.empty((0, 0), np.int64), text.copy()
    return key_texts(*interpret(Cells(_NO_TIMES, *unnamed)), slice(None))


def _in_order(faults: dict[int, str]) -> dict[int, str]:
    return dict(sorted(faults.items()))


def _first_of(texts: pa.BinaryArray, others: pa.BinaryArray) -> pa.BinaryArray:
    return pc.if_else(pc.equal(texts, b"").fill_null(True), others, texts)


def _texts(parsed: Parsed, special: int) -> pa.BinaryArray:
    cells, part = parsed.cells, parsed.special(special)
    return as_texts(cells.kind[part], cells.value[part], cells.text)


def _keys(parsed: Parsed) -> pa.BinaryArray:
    return key_texts(parsed.cells, parsed.values, parsed.special(KEY_FIELD))


def _steps(parsed: Parsed) -> Longs:
    part = parsed.special(STEP)
    steps = parsed.cells.value[part]
    return np.where((parsed.cells.kind[part] == INTEGER) & (steps >= 0), steps, -1)


def _times(parsed: Parsed, special: int, otherwise: Longs, required: str | None) -> Longs:
    """The times in a special field. If it is `required`, by that name, a record without one is a fault."""
    part = parsed.special(special)
    kind = parsed.values.kind[part]
    if not required and not kind.any():
        return otherwise
    times = np.empty(len(kind))
    numbers_to_times(kind, parsed.values.number[part], times)
    sound = np.abs(times) < LAST_TIME
    for row in np.flatnonzero(~sound & ((kind == TEXT) | (kind == CATEGORY))).tolist():
        if (time := time_of(span_text(parsed.cells.text, parsed.cells.value[part][row]))) is not None:
            times[row], sound[row] = time, True
    for row in np.flatnonzero(~sound).tolist() if required else ():
        problem = _NOT_A_TIME.get(kind[row], "is neither a time since 1970 nor a date such as ISO 8601's")
        parsed.faults.setdefault(row, f"The time field {quote(required or '')} {problem}.")
    return np.where(sound, times, otherwise).astype(np.int64)


def _classes(labels: pa.Array, faults: dict[int, str], absent: str) -> pa.StringArray:
    """Each label's class, worked out once for each distinct value. Adds to `faults`."""
    distinct, codes = distinct_values(labels)
    if labels.null_count:
        distinct, codes = [*distinct, None], np.where(codes < 0, len(distinct), codes)
    classes: list[str | None] = []
    causes = {}
    for index, label in enumerate(distinct):
        try:
            classes.append(_class_of(label))
        except BadValue as fault:
            classes.append(None)
            causes[index] = str(fault) if label else absent
    if causes:
        for row, index in enumerate(codes.tolist()):
            if index in causes:
                faults.setdefault(row, causes[index])
    elif labels.type == pa.binary() and distinct == [name.encode() for name in classes if name]:
        return _without(labels.view(pa.string()), faults)
    return _without(pa.array(classes, pa.string()).take(codes), faults)


def _without(labels: pa.StringArray, faults: dict[int, str]) -> pa.StringArray:
    if not faults:
        return labels
    faulty = np.zeros(len(labels), np.bool_)
    faulty[list(faults)] = True
    return pc.if_else(faulty, pa.scalar(None, pa.string()), labels)
