"""The join's state: its indexes, the records that wait in it, and the labels that it has heard of."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.limits import MAX_CLASSES
from goowe.model.model import TOO_MANY_CLASSES
from goowe.storage.archive import Arrays, from_json_array, json_array, nest, under
from goowe.task.inputs import FEATURES, LABELS, DeadLetter, MergedBatch, SideRecords
from goowe.task.join import pairing
from goowe.task.join.fingerprints import digest_rows, hash_keys
from goowe.task.join.index import ENTRY, NONE, SIZE, Index, entries_of, extend, new_index, reserve
from goowe.task.join.segments import Segments, SegmentTable, fact_columns
from goowe.task.settings import MATCHES, TaskSettings

REPORT_EVERY = 1000

PAST_CLASS_LIMIT = f"there are {TOO_MANY_CLASSES}"
_CAUSES = {
    pairing.KEYLESS: "the label has no key, so it cannot be joined",
    pairing.AMBIGUOUS: "several different rows wait under the label's key; name a unique id with "
    "--key-field, or choose a row with --match latest or --match oldest",
    pairing.CONFLICTING: "another label, of a different class, already came for this key",
    pairing.LATE: "the label came after its row's join window had closed; see --join-window",
    pairing.ROWLESS: "no row with the label's key came within the join window; see --join-window",
    pairing.CROWDED: "too many labels are waiting for their rows; see --max-pending",
}
_HEADERS = pa.list_(pa.struct([("name", pa.string()), ("value", pa.binary())]))


class Join:
    def __init__(self, table: SegmentTable) -> None:
        self.rows = Segments("rows", table)
        self.labels = Segments("labels", table)
        self.label_names: list[str] = []  # Every label heard of, learned or not. Events refer to these.
        self._label_ids: dict[str, int] = {}
        counts = np.zeros(len(pairing.COUNTS), np.int64)
        recent = reserve(new_index(), pairing.RECENT_KEYS)
        self._state = pairing.State(new_index(), new_index(), recent, counts, pairing.new_scalars())

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(pairing.COUNTS, self._state.counts.tolist(), strict=True))

    def _label_id(self, name: str) -> int:
        if name not in self._label_ids:
            if len(self.label_names) >= MAX_CLASSES:
                return pairing.BAD_LABEL
            self._label_ids[name] = len(self.label_names)
            self.label_names.append(name)
        return self._label_ids[name]

    def row_entries(
        self, features: SideRecords, x: NDArray[np.float64], good: NDArray[np.int64], first_serial: int
    ) -> NDArray[Any]:
        """What the join must know of each feature record. `x` holds the rows of the `good` ones alone."""
        entries = _entries(features)
        entries["label"] = pairing.BAD_ROW
        chosen = entries if len(good) == len(entries) else entries[good]
        chosen["label"] = NONE
        chosen["serial"] = np.arange(first_serial, first_serial + len(good))
        digest_rows(x, x.view(np.uint64), chosen)
        if chosen is not entries:
            entries[good] = chosen
        return entries

    def label_entries(self, labels: SideRecords) -> NDArray[Any]:
        entries = _entries(labels)
        entries["serial"] = labels.offsets
        if len(labels):
            coded = labels.decoded.labels.dictionary_encode()
            ids = np.array([*map(self._label_id, coded.dictionary.to_pylist()), pairing.BAD_LABEL], np.int32)
            entries["label"] = ids[
                (coded.indices.fill_null(-1) if coded.null_count else coded.indices).to_numpy()
            ]
        return entries

    def default_id(self, settings: TaskSettings) -> int:
        return max(self._label_id(settings.default_label), NONE) if settings.default_label else NONE

    def pair(
        self, settings: TaskSettings, rows: NDArray[Any], labels: NDArray[Any], order: NDArray[np.bool_]
    ) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """The events of these records, and the counts at each report. Sets the entries' window times."""
        state = self._state = self._state._replace(
            rows=reserve(self._state.rows, len(rows)), labels=reserve(self._state.labels, len(labels))
        )
        # Room for everything to expire at once; pages that are not written cost nothing.
        most = 3 * len(order) + int(state.rows.head[SIZE] + state.labels.head[SIZE])
        reports = np.empty((most // REPORT_EVERY + 1, len(pairing.COUNTS)), np.int64)
        log = pairing.Log(np.empty(most, pairing.EVENT), reports, np.zeros(3, np.int64))
        match, default = MATCHES.index(settings.match), self.default_id(settings)
        rules = pairing.Rules(settings.join_window, match, default, settings.max_pending, REPORT_EVERY)
        pairing.pair(state, rules, rows, labels, order, log)
        return log.events[: log.cursor[0]], reports[: log.cursor[1]]

    def settle_labels(
        self, labels: SideRecords, entries: NDArray[Any], events: NDArray[Any]
    ) -> dict[int, DeadLetter]:
        """Store the labels that now wait, drop those that are done, and return the refused ones by offset."""
        first = labels.offsets[0] if len(labels) else np.iinfo(np.int64).max
        done = np.sort(events["serial"][events["kind"] >= pairing.RELEASE_LABEL])
        older = done[: np.searchsorted(done, first)]
        letters = self._refused(labels, first, events[events["kind"] > pairing.RELEASE_LABEL])
        self.labels.release(older)
        if len(done) - len(older) < len(labels):
            waiting = entries["label"] >= 0
            waiting[np.searchsorted(labels.offsets, done[len(older) :])] = False
            if len(places := np.flatnonzero(waiting)):
                self.labels.add(_label_segment(labels, entries, places))
        return letters

    def _refused(self, labels: SideRecords, first: int, refusals: NDArray[Any]) -> dict[int, DeadLetter]:
        if not len(refusals):
            return {}
        offsets = np.sort(refusals["serial"])
        older, newer = np.split(offsets, [np.searchsorted(offsets, first)])
        originals = [
            (row["key"], row["value"], tuple(tuple(header.values()) for header in row["headers"]))
            for row in (self.labels.take(older).to_pylist() if len(older) else [])
        ] + [labels.original(place) for place in np.searchsorted(labels.offsets, newer)]
        causes = dict(zip(refusals["serial"].tolist(), refusals["kind"].tolist(), strict=True))
        return {
            offset: DeadLetter(LABELS, offset, _CAUSES[causes[offset]], *original)
            for offset, original in zip(offsets.tolist(), originals, strict=True)
        }

    def seal(self) -> dict[str, pa.RecordBatch]:
        return self.rows.seal() | self.labels.seal()

    def to_arrays(self) -> Arrays:
        return {
            "label_names": json_array(self.label_names),
            "counts": self._state.counts,
            "scalars": self._state.scalars,
            **nest("recent", fact_columns(entries_of(self._state.recent), ("key_high", "key_low", "label"))),
            **nest("rows", self.rows.to_arrays()),
            **nest("labels", self.labels.to_arrays()),
        }

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name in from_json_array(arrays["label_names"]):
            self._label_id(name)
        state = self._state
        state.counts[:], state.scalars[:] = arrays["counts"], arrays["scalars"]
        recent = np.zeros(len(arrays["recent/label"]), ENTRY)[: pairing.RECENT_KEYS]
        for fact, column in under("recent", arrays).items():
            recent[fact] = column
        extend(state.recent, recent, False)
        self._state = state._replace(
            rows=_restored(self.rows, under("rows", arrays), int(state.counts[pairing.ROWS_PENDING])),
            labels=_restored(self.labels, under("labels", arrays), int(state.counts[pairing.LABELS_WAITING])),
        )


def segment_names(arrays: Mapping[str, NDArray[Any]]) -> set[str]:
    """The segments that a join's arrays refer to."""
    return under("rows", arrays).keys() | under("labels", arrays).keys()


def bad_records(
    step: MergedBatch, faults: Mapping[int, str], labels: NDArray[Any]
) -> list[tuple[int, DeadLetter]]:
    """The records that never reached the join, each with its place in the step's order."""
    causes = {FEATURES: dict(faults), LABELS: dict(step.labels.decoded.faults)}
    for place in np.flatnonzero(labels["label"] == pairing.BAD_LABEL).tolist():
        causes[LABELS].setdefault(place, PAST_CLASS_LIMIT)
    letters = []
    for side, inputs in enumerate((step.features, step.labels)):
        arrivals = np.flatnonzero(step.order == side if causes[side] else ())
        for place, cause in causes[side].items():
            letter = DeadLetter(side, int(inputs.offsets[place]), cause, *inputs.original(place))
            letters.append((int(arrivals[place]), letter))
    return letters


def _entries(inputs: SideRecords) -> NDArray[Any]:
    entries = np.zeros(len(inputs), ENTRY)
    entries["time"] = inputs.decoded.times
    hash_keys(inputs.decoded.keys, entries)
    return entries


def _restored(segments: Segments, arrays: Mapping[str, NDArray[Any]], size: int) -> Index:
    index = reserve(new_index(), size)
    for entries in segments.restore(arrays):
        index = reserve(index, len(entries))
        extend(index, entries, segments.side == "rows")
    return index


def _label_segment(labels: SideRecords, entries: NDArray[Any], places: NDArray[np.int64]) -> pa.RecordBatch:
    keys, values, headers = zip(*map(labels.original, places.tolist()), strict=True)
    originals = {
        "key": pa.array(keys, pa.binary()),
        "value": pa.array(values, pa.binary()),
        "headers": pa.array([list(pairs) for pairs in headers], _HEADERS),
    }
    return pa.record_batch(fact_columns(entries[places]) | originals)
