"""The join's state: its indexes, the records that wait in it, and the classes that have a place."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.limits import MAX_CLASSES
from goowe.records.framing import DELETED
from goowe.storage.archive import Arrays, from_json_array, json_array, nest, under
from goowe.task.inputs import FEATURES, LABELS, DeadLetter, MergedBatch, SideRecords
from goowe.task.join import pairing, state
from goowe.task.join.classes import PROVEN
from goowe.task.join.clock import MOST_AHEAD_OF_KAFKA, UNSET
from goowe.task.join.fingerprints import digest_as_version_1, hash_keys
from goowe.task.join.index import (
    ENTRY,
    NONE,
    SIZE,
    TIMER,
    Index,
    entries_of,
    extend,
    new_index,
    reserve,
    timers_of,
)
from goowe.task.join.labels import LabelRecords
from goowe.task.join.lookup import find_rows
from goowe.task.join.segments import Segments, SegmentTable, fact_columns
from goowe.task.join.vocabulary import Vocabulary, truth_of
from goowe.task.settings import MATCHES, TaskSettings
from goowe.task.summary import JoinCounts, LabelFeed
from goowe.values import same_class

REPORT_EVERY = 1000

_NOT_ALLOWED = "the label is not one of --classes"


class Paired(NamedTuple):
    """What the join made of a step's records."""

    good: NDArray[np.int64]  # The places of the feature records that can be read.
    rows: NDArray[Any]  # Their entries.
    events: NDArray[Any]
    reports: NDArray[Any]  # The counts at every REPORT_EVERY labels learned.
    admitted: list[str]  # The name for each ADMIT_CLASS event.
    dead_letters: list[DeadLetter]
    refused_at: list[int]  # For each of those, the place in the step's order at which it was refused.


class Join:
    def __init__(self, table: SegmentTable, classes: Sequence[str] = ()) -> None:
        """`classes` are those that the model knows already."""
        self.rows = Segments("rows", table)
        self.labels = Segments("labels", table)
        self.class_names: dict[int, str] = {}  # By number, for the classes that have a place.
        self._vocabulary = Vocabulary(classes)
        self._state = state.new_state()
        self.give_places(classes)

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(JoinCounts._fields, self._state.counts.item(), strict=True))

    @property
    def label_feed(self) -> LabelFeed:
        feed = self._state.feed[0]
        return LabelFeed(bool(feed["silent"]), float(feed["rate"]))

    def give_places(self, names: Sequence[str]) -> None:
        """To the classes of a model that comes in. Where there is no room, other classes give theirs back."""
        cache, wanted = self._state.classes, set(names)
        if len(wanted | set(self.class_names.values())) > MAX_CLASSES:
            self.class_names = {n: name for n, name in self.class_names.items() if name in wanted}
            places = cache.places[: cache.counts["size"][0]]
            kept = places[np.isin(places["label"], list(self.class_names))]
            cache.places[: len(kept)], cache.counts["size"] = kept, len(kept)
        for name in names:
            self._give_place(name)

    def note_lost_labels(self) -> None:
        """Any row that waits now may have had one of them, so none is given the default label."""
        self._state.feed["lost_below"] = self._state.scalars["next_row"]

    def has_seen(self, entries: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of the rows, as `entries_of_rows` gives them, wait here or have lately left."""
        found = np.empty(len(entries), np.bool_)
        find_rows(self._state.rows, self._state.recent, entries, found)
        return found

    def _give_place(self, name: str, as_version_1: bool = False) -> int:
        """The number of a class that needs no label to get a place; NONE if there is no room."""
        if not as_version_1:
            name = same_class(name, self.class_names.values())
        number, cache = self._vocabulary.number(name, as_version_1), self._state.classes
        if number not in self.class_names:
            size, labels, *_ = cache.counts.item()
            if number < 0 or size == MAX_CLASSES:
                return NONE
            cache.places[size] = number, truth_of(name), PROVEN, labels, 0
            cache.counts["size"] += 1
            self.class_names[number] = name
        return number

    def pair(
        self,
        settings: TaskSettings,
        batch: MergedBatch,
        first_serial: int,
        x: NDArray[np.float64] | None = None,
        version: int = 2,
    ) -> Paired:
        """Join the records, whose sound rows get serials from `first_serial` on. Only `x` has the rows as
        version 1 knew them. The caller stores the rows that wait, and calls `follow_classes`.
        """
        as_version_1, features, scalars = version == 1, batch.features.decoded, self._state.scalars
        default = self._give_place(settings.default_label, as_version_1) if settings.default_label else NONE
        rows, labels = _entries(batch.features, as_version_1), _entries(batch.labels, as_version_1)
        good = np.arange(len(rows))
        if features.faults:
            good = np.delete(good, list(features.faults))
        sound = good if features.faults else slice(None)
        rows["label"] = state.BAD_ROW
        rows["label"][sound] = NONE
        rows["serial"][sound] = np.arange(first_serial, first_serial + len(good))
        rows["digest"] = features.row_hashes() >> 32 & 0xFFFFFFFF
        old_digests = np.zeros(len(rows), np.uint32)
        if x is not None and (as_version_1 or scalars["version_1_below"][0]):
            digest_as_version_1(x, x.view(np.uint64), old_digests)
            if as_version_1:
                rows["digest"], scalars["version_1_below"] = old_digests, first_serial + len(good)

        first_label = int(scalars["next_label"][0])
        scalars["next_label"] += len(labels)
        if len(labels):
            labels["serial"] = np.arange(first_label, first_label + len(labels))
            self._vocabulary.fill_in(labels, batch.labels.decoded.labels, settings.classes, as_version_1)
        for entries, side in ((rows, batch.features), (labels, batch.labels)):
            if deletes := side.decoded.deletes:
                entries["label"][deletes] = state.NO_RECORD

        due = np.zeros(len(rows), np.int64) if features.due is None else np.array(features.due, np.int64)
        match = MATCHES.index(settings.match)
        rules = state.Rules(
            settings.join_window, match, default, settings.max_pending, REPORT_EVERY, as_version_1
        )
        events, reports = self._run(rules, state.Arrivals(rows, labels, batch.order, due, old_digests))

        records = LabelRecords(self.labels, batch.labels, labels, first_label)
        admitted = [
            same_class(records.name(serial) or self._vocabulary.numbered[number], settings.classes)
            for serial, _, number, _ in events[events["kind"] == state.ADMIT_CLASS].tolist()
        ]
        letters = sorted(records.settle(events) + _unread(batch, labels), key=lambda pair: pair[0])
        refused_at, refused = [at for at, _ in letters], [letter for _, letter in letters]
        return Paired(good, rows[sound], events, reports, admitted, refused, refused_at)

    def _run(self, rules: state.Rules, arrivals: state.Arrivals) -> tuple[NDArray[Any], NDArray[Any]]:
        rows = reserve(self._state.rows, len(arrivals.rows))
        labels = reserve(self._state.labels, len(arrivals.labels))
        self._state = self._state._replace(rows=rows, labels=labels)
        # Room for everything to close at once; pages that are not written cost nothing.
        most = 6 * len(arrivals.order) + int(rows.head[SIZE] + labels.head[SIZE]) + MAX_CLASSES
        reports = np.empty(most // REPORT_EVERY + 1, state.COUNTS)
        log = state.Log(np.empty(most, state.EVENT), reports, np.zeros(3, np.int64))
        pairing.pair(self._state, rules, arrivals, log)
        return log.events[: log.cursor[0]], reports[: log.cursor[1]]

    def follow_classes(self, paired: Paired) -> Iterator[tuple[NDArray[Any], list[str]]]:
        """Yields runs of the events, each with the names of the classes that are given back after it.

        During each run, `class_names` has the labels of its events.
        """
        events, admitted, start = paired.events, iter(paired.admitted), 0
        kinds = events["kind"]
        for at in np.flatnonzero((kinds == state.ADMIT_CLASS) | (kinds == state.FORGET_CLASS)).tolist():
            if kinds[at] == state.ADMIT_CLASS:
                self.class_names[int(events["label"][at])] = next(admitted)
            elif at >= start:
                stop = at + 1
                while stop < len(kinds) and kinds[stop] == state.FORGET_CLASS:
                    stop += 1
                numbers = events["label"][at:stop].tolist()
                yield events[start:at], [self.class_names[number] for number in numbers]
                for number in numbers:
                    del self.class_names[number]
                start = stop
        yield events[start:], []

    def learned_classes(
        self, settings: TaskSettings, batch: MergedBatch, first_serial: int
    ) -> tuple[NDArray[np.int64], list[tuple[int, str]]]:
        """With no model: the places of the rows that got serials, and each learned row's serial and class."""
        paired, lessons = self.pair(settings, batch, first_serial), list[tuple[int, str]]()
        for events, _ in self.follow_classes(paired):
            learned = events[(events["kind"] == state.LEARN) | (events["kind"] == state.LEARN_HELD)]
            names = map(self.class_names.__getitem__, learned["label"].tolist())
            lessons += zip(learned["serial"].tolist(), names, strict=True)
        return paired.good, lessons

    def carry_over(self, next_row: int) -> None:
        """Go on from a saved model: its pending rows wait for live labels, and the counts start afresh."""
        counts, scalars = self._state.counts, self._state.scalars
        sizes = counts["rows_pending"][0], counts["labels_waiting"][0]
        counts[:] = 0
        counts["rows_pending"], counts["labels_waiting"] = sizes
        counts["labels"] = counts["labels_waiting"]
        scalars["carried_below"], scalars["carried_start"] = next_row, UNSET
        self.rows.mark_unsaved()
        self.labels.mark_unsaved()

    def seal(self) -> dict[str, pa.RecordBatch]:
        return self.rows.seal() | self.labels.seal()

    def _records(self) -> dict[str, NDArray[Any]]:
        own = self._state
        classes = own.classes.counts
        return {
            "counts": own.counts,
            "scalars": own.scalars,
            "clock": own.clock,
            "feed": own.feed,
            "classes": classes,
        }

    def to_arrays(self) -> Arrays:
        own = self._state
        places = own.classes.places[: own.classes.counts["size"][0]]
        about = {
            part: dict(zip(record.dtype.names or (), record.item(), strict=True))
            for part, record in self._records().items()
        }
        names = [self.class_names[number] for number in places["label"].tolist()]
        return {
            "about": json_array(about | {"numbered": self._vocabulary.numbered, "class_names": names}),
            **nest("places", fact_columns(places, ("label", "seen", "last", "held"))),
            **nest("candidates", fact_columns(own.classes.candidates, ("label", "seen"))),
            **nest("recent", fact_columns(entries_of(own.recent), ("key_high", "key_low", "label"))),
            **nest("rows", self.rows.to_arrays()),
            **nest("labels", self.labels.to_arrays()),
            **nest("row_timers", timers_of(own.rows)),
            **nest("label_timers", timers_of(own.labels)),
        }

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        own, about = self._state, from_json_array(arrays["about"])
        for part, record in self._records().items():
            record[0] = tuple(about[part][name] for name in record.dtype.names or ())
        self._vocabulary, names = Vocabulary(about["numbered"]), about["class_names"]
        self.class_names = dict(zip(arrays["places/label"].tolist(), names, strict=True))
        if not len(names) == len(self.class_names) == about["classes"]["size"] <= MAX_CLASSES:
            raise ValueError("the join's classes do not add up")
        places = own.classes.places[: len(names)]
        places["truth"] = list(map(truth_of, names))
        recent = np.zeros(len(arrays["recent/label"]), ENTRY)[: state.RECENT_KEYS]
        for part, records in {
            "places": places,
            "candidates": own.classes.candidates,
            "recent": recent,
        }.items():
            for fact, column in under(part, arrays).items():
                records[fact] = column
        extend(own.recent, recent, np.empty(0, TIMER), False)
        self._state = own._replace(
            rows=_restored(self.rows, arrays, "row_timers", about["counts"]["rows_pending"]),
            labels=_restored(self.labels, arrays, "label_timers", about["counts"]["labels_waiting"]),
        )


def segment_names(arrays: Mapping[str, NDArray[Any]]) -> set[str]:
    """The segments that a join's arrays refer to."""
    return under("rows", arrays).keys() | under("labels", arrays).keys()


def _unread(batch: MergedBatch, labels: NDArray[Any]) -> list[tuple[int, DeadLetter]]:
    """The records that never reached the join, each with its place in the step's order."""
    causes = {FEATURES: batch.features.decoded.faults, LABELS: dict(batch.labels.decoded.faults)}
    for place in np.flatnonzero(labels["label"] == state.BAD_LABEL).tolist():
        causes[LABELS].setdefault(place, _NOT_ALLOWED)
    letters = []
    for side, records in enumerate((batch.features, batch.labels)):
        arrivals = np.flatnonzero(batch.order == side if causes[side] else ())
        for place, cause in causes[side].items():
            if cause != DELETED:
                letters.append((int(arrivals[place]), records.dead_letter(side, place, cause)))
    return letters


def _entries(records: SideRecords, as_version_1: bool) -> NDArray[Any]:
    entries, times = np.zeros(len(records), ENTRY), records.decoded.times
    if records.raw is not None and times is not records.raw.times and not as_version_1:
        # A replay's times are the file's, whenever it is sent, so that it equals the backtest.
        live = (records.decoded.steps < 0) & (records.raw.times > 0)
        times = np.where(live, np.minimum(times, records.raw.times + MOST_AHEAD_OF_KAFKA), times)
    entries["time"] = np.minimum(times, -UNSET)
    hash_keys(records.decoded.keys, entries)
    return entries


def _restored(segments: Segments, arrays: Mapping[str, NDArray[Any]], timers_name: str, size: int) -> Index:
    index, saved = reserve(new_index(), size), under(timers_name, arrays)
    for entries in segments.restore(under(segments.side, arrays)):
        if not len(entries):
            continue
        serials = entries["serial"]
        part = slice(*np.searchsorted(saved["serial"], [serials[0], serials[-1] + 1]))
        timers = np.empty(len(saved["serial"][part]), TIMER)
        timers["time"], timers["is_due"] = saved["time"][part], saved["is_due"][part]
        timers["node"] = np.searchsorted(serials, saved["serial"][part])
        index = reserve(index, len(entries))
        extend(index, entries, timers, segments.side == "rows")
    return index
