"""Feature and label records, from Kafka or from Arrow, as the task takes them."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe.limits import MAX_CLASSES
from goowe.records.arrow import cells_of_batch, flat_column
from goowe.records.cells import INTEGER, MISSING, NUMBER, TEXT, Cells, Longs, as_texts, span_text
from goowe.records.framing import BadRecord, SchemaLookup
from goowe.records.options import DEFAULT_OPTIONS, STEP_FIELD, RecordOptions
from goowe.records.parse import TOMBSTONE, Parsed, Parser
from goowe.records.raw import RawRecords
from goowe.records.sink import KEY_FIELD, LABEL_FIELD, STEP, TIME_FIELD
from goowe.records.values import label_text, quote, time_number

__all__ = ["Decoded", "Decoder", "features_from_arrow", "label_text", "labels_from_arrow"]

NO_DUE = NO_TIME = np.iinfo(np.int64).min

_NO_TIMES = np.empty(0, np.int64)
_NO_LABELS = pa.nulls(0, pa.string())
_class_of = lru_cache(maxsize=4 * MAX_CLASSES, typed=True)(label_text)
_LAST_TIME = 253_402_300_800_000  # The year 10000.


@dataclass(slots=True)
class Decoded:
    """A row for each record, faulty or not. Feature records have `cells`, and label records `labels`."""

    keys: pa.BinaryArray  # Null or empty where a record has no join key.
    times: Longs
    steps: Longs  # -1 where a record has none.
    faults: dict[int, str]  # The cause, by row, in the order of the rows.
    cells: Cells | None = None
    labels: pa.StringArray = field(default_factory=lambda: _NO_LABELS)  # Null for a fault.
    due: Longs = field(default_factory=lambda: _NO_TIMES)  # NO_DUE where a record has none.
    event_times: Longs = field(default_factory=lambda: _NO_TIMES)  # A row's own time, or NO_TIME.

    def __post_init__(self) -> None:
        if len(self.due) != len(self.times):
            self.due = np.full(len(self.times), NO_DUE)
        if len(self.event_times) != len(self.times):
            self.event_times = np.full(len(self.times), NO_TIME)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, part: slice) -> "Decoded":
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
        )


class Decoder:
    """Keeps nothing but compiled schemas, so no result depends on the records before."""

    def __init__(self, options: RecordOptions, lookup: SchemaLookup) -> None:
        self._options, self._lookup = options, lookup
        self._label_key_field = options.label_key_field or options.key_field
        self._label_field = options.label_field or "label"
        self._only_class = None if options.label_as is None else label_text(options.label_as)
        self._features = Parser([options.key_field, options.time_field, STEP_FIELD], options.drop, True)
        specials = [self._label_key_field, options.label_time_field, STEP_FIELD, self._label_field]
        self._labels = Parser(specials, (), False)

    def features(self, raw: RawRecords) -> Decoded:
        parsed = self._features.parse(raw.values, raw.headers, self._lookup)
        keys = _texts(parsed, KEY_FIELD) if self._options.key_field else pa.array(raw.keys, pa.binary())
        times = _times(parsed, raw.times, self._options.time_field)
        return Decoded(keys, times, _steps(parsed), _in_order(parsed.faults), parsed.features)

    def labels(self, raw: RawRecords) -> Decoded:
        parsed = self._labels.parse(raw.values, raw.headers, self._lookup)
        keys = pa.array(raw.keys, pa.binary())
        if self._label_key_field:
            own = _texts(parsed, KEY_FIELD)
            keys = pc.if_else(pc.equal(own, b""), keys, own)
        times = _times(parsed, raw.times, self._options.label_time_field)
        faults = parsed.faults
        if self._only_class is None:
            absent = f"The record has no label in the field {quote(self._label_field)}. See --label-field."
            labels = _classes(_texts(parsed, LABEL_FIELD), faults, absent)
        else:
            if not self._label_key_field and not self._options.label_time_field:  # No field matters.
                faults = {row: cause for row, cause in faults.items() if cause == TOMBSTONE}
            labels = _without(pa.repeat(self._only_class, len(raw)), faults)
        return Decoded(keys, times, _steps(parsed), _in_order(faults), labels=labels)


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
    return Decoded(
        _binary(keys), times, steps, _in_order(faults), cells, due=_NO_TIMES if due is None else due
    )


def labels_from_arrow(labels: pa.Array, keys: pa.Array, times: Longs, steps: Longs) -> Decoded:
    faults: dict[int, str] = {}
    classes = _classes(flat_column(labels), faults, "The label is missing.")
    return Decoded(_binary(keys), times, steps, _in_order(faults), labels=classes)


def _binary(keys: pa.Array) -> pa.BinaryArray:
    return keys.cast(pa.binary()) if isinstance(keys, pa.Array) else pa.array(keys, pa.binary())


def _in_order(faults: dict[int, str]) -> dict[int, str]:
    return dict(sorted(faults.items()))


def _texts(parsed: Parsed, special: int) -> pa.BinaryArray:
    return as_texts(parsed.special_kind[special], parsed.special_value[special], parsed.features.text)


def _steps(parsed: Parsed) -> Longs:
    steps = parsed.special_value[STEP]
    return np.where((parsed.special_kind[STEP] == INTEGER) & (steps >= 0), steps, -1)


def _times(parsed: Parsed, stamps: Longs, name: str | None) -> Longs:
    """The times in the field `name`. A record without one is a fault, and keeps its Kafka timestamp."""
    if not name:
        return stamps
    kind, value = parsed.special_kind[TIME_FIELD], parsed.special_value[TIME_FIELD]
    times = np.where(kind == INTEGER, value, np.where(kind == NUMBER, value.view(np.float64), np.nan))
    spans = value[kind == TEXT].tolist()
    times[kind == TEXT] = [time_number(span_text(parsed.features.text, span)) for span in spans]
    # Since 2001, counts of seconds, milli-, micro- and nanoseconds have had sizes that tell them apart.
    times[(times >= 1e9) & (times < 2**32)] *= 1000
    times = np.where(times >= 1e18, times / 1e6, np.where(times >= 1e15, times / 1e3, times))
    sound = np.abs(times) < _LAST_TIME
    for row in (~sound).nonzero()[0].tolist():
        problem = "is missing" if kind[row] == MISSING else "is neither a time since 1970 nor ISO 8601"
        parsed.faults.setdefault(row, f"The time field {quote(name)} {problem}.")
    return np.where(sound, np.rint(times), stamps).astype(np.int64)


def _classes(labels: pa.Array, faults: dict[int, str], absent: str) -> pa.StringArray:
    """Each label's class, worked out once for each distinct value. Adds to `faults`."""
    encoded = pc.dictionary_encode(labels, null_encoding="encode")
    classes: list[str | None] = []
    causes = {}
    for index, label in enumerate(encoded.dictionary.to_pylist()):
        try:
            classes.append(_class_of(label))
        except BadRecord as fault:
            classes.append(None)
            causes[index] = str(fault) if label else absent
    if causes:
        for row, index in enumerate(encoded.indices.to_pylist()):
            if index in causes:
                faults.setdefault(row, causes[index])
    return _without(pa.array(classes, pa.string()).take(encoded.indices), faults)


def _without(labels: pa.StringArray, faults: dict[int, str]) -> pa.StringArray:
    if not faults:
        return labels
    faulty = np.zeros(len(labels), np.bool_)
    faulty[list(faults)] = True
    return pc.if_else(faulty, pa.scalar(None, pa.string()), labels)
