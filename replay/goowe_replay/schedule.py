"""When each label is sent: the one order of a stream's feature records and label records."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from goowe.values import class_name, is_missing, same_class
from goowe_replay.errors import SourceError
from goowe_replay.rows import NO_TIME, Integers, Rows
from goowe_replay.waiting import WaitingLabels

_log = logging.getLogger(__name__)

# Keeps the choice of labels apart from the draws of a generator with the same seed.
_LABEL_DRAWS = 0x1ABE1
_LAST_LABELS = 65_536
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Round:
    """Some rows, and the labels that are sent among them.

    Steps number all records of the stream from 0 in sending order; a round holds a contiguous range of them.
    In that order times never go back. A label follows the row `label_after`. Only the last rounds may have
    no rows.
    """

    rows: Rows
    row_numbers: Integers
    feature_steps: Integers
    labels: pa.StringArray
    label_row_numbers: Integers
    label_steps: Integers
    label_keys: pa.StringArray | None
    label_times: Integers | None
    label_after: Integers

    def slice(self, start: int, stop: int) -> Round:
        """The rows from `start` to `stop` of this round, and the labels that follow them."""
        first, last = np.searchsorted(
            self.label_after, self.row_numbers[0] + np.array([start, stop])
        ).tolist()
        return Round(
            self.rows.slice(start, stop),
            self.row_numbers[start:stop],
            self.feature_steps[start:stop],
            self.labels[first:last],
            self.label_row_numbers[first:last],
            self.label_steps[first:last],
            None if self.label_keys is None else self.label_keys[first:last],
            None if self.label_times is None else self.label_times[first:last],
            self.label_after[first:last],
        )


@dataclass(frozen=True)
class LabelDelay:
    """A number of rows, or a length of time. It prints as it is typed: `100` or `7d`."""

    amount: int = 0
    is_time: bool = False  # Then `amount` is in milliseconds.

    @classmethod
    def of(cls, delay: int | timedelta | LabelDelay) -> LabelDelay:
        if isinstance(delay, timedelta):
            return cls(delay // timedelta(milliseconds=1), True)
        return delay if isinstance(delay, LabelDelay) else cls(delay)

    def __str__(self) -> str:
        units = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
        if not self.is_time:
            return str(self.amount)
        return next(f"{self.amount // size}{unit}" for unit, size in units.items() if not self.amount % size)


class _Scheduler:
    """A label's place is a row's number, or a time: it goes after all rows that are not beyond its place."""

    def __init__(self, first: Rows, delay: LabelDelay) -> None:
        self._delay = delay
        self.by_time = (
            delay.is_time or first.label_times is not None or (first.due is not None and not delay.amount)
        )
        if first.times is None and (self.by_time or first.due is not None):
            raise SourceError("To send labels by time, name the rows' own times with --time-column.")
        if first.label_times is not None and delay.amount:
            raise SourceError("--label-time-column and --label-delay both say when labels come; give one.")
        self._waiting = WaitingLabels()
        self._rows_sent = self._labels_sent = self._early = 0
        self._latest_time = NO_TIME

    def round(self, rows: Rows, sent: NDArray[np.bool_], following: Rows | None) -> Round:
        numbers = np.arange(self._rows_sent, self._rows_sent + len(rows))
        own_times = rows.times
        if own_times is not None:
            clock = np.maximum.accumulate(np.maximum(own_times, self._latest_time))
            rows, self._latest_time = replace(rows, times=clock), int(clock[-1])
        if self.by_time and own_times is not None:
            label_times = self._label_times(rows, own_times, sent)
            self._count_early(sent & (label_times < clock), numbers)
            self._waiting.add(np.maximum(label_times, clock), numbers, rows, sent)
            next_time = NO_TIME if following is None or following.times is None else int(following.times[0])
            labels = self._waiting.take_before(max(next_time, self._latest_time))
            after = numbers[0] + np.searchsorted(clock, labels["place"].to_numpy(), "right") - 1
        else:
            self._waiting.add(numbers + self._delay.amount, numbers, rows, sent)
            labels = self._waiting.take_before(numbers[-1] + 1)
            after = labels["place"].to_numpy()
        self._rows_sent += len(rows)
        return self._numbered(rows, numbers, labels, after)

    def last_rounds(self, no_rows: Rows) -> Iterator[Round]:
        rest = self._waiting.take_before(_NEVER)
        for start in range(0, len(rest), _LAST_LABELS):
            labels = rest[start : start + _LAST_LABELS]
            yield self._numbered(no_rows, np.arange(0), labels, np.full(len(labels), self._rows_sent - 1))

    def _label_times(self, rows: Rows, own_times: Integers, sent: NDArray[np.bool_]) -> Integers:
        if self._delay.is_time and rows.label_times is None:
            return own_times + self._delay.amount
        times = np.full(len(rows), NO_TIME)
        for given in (rows.due, rows.label_times):
            times = times if given is None else np.where(given == NO_TIME, times, given)
        if len(unknown := np.flatnonzero(sent & (times == NO_TIME))):
            raise SourceError(
                f"Row {self._rows_sent + unknown[0] + 1:,} has a label, but no time for it. Fill that in, "
                "or name a class whose labels never come with --default-label (in a replay, --skip-label)."
            )
        return times

    def _count_early(self, early: NDArray[np.bool_], numbers: Integers) -> None:
        """Labels dated before the stream reaches their rows come at once, which flatters a backtest."""
        if not early.any():
            return
        counts = self._early + np.cumsum(early)
        if len(past := np.flatnonzero(counts > 100 + numbers // 5)):
            raise SourceError(
                f"Of the first {numbers[past[0]] + 1:,} rows, {counts[past[0]]:,} have a label that is dated "
                "before their own time or an earlier row's. Sort the rows by time, and check the columns."
            )
        if not self._early:
            _log.warning(
                "The label of row %s is dated before that row or an earlier one. Such labels come at once.",
                f"{numbers[early.argmax()] + 1:,}",
            )
        self._early = int(counts[-1])

    def _numbered(self, rows: Rows, numbers: Integers, labels: pa.RecordBatch, after: Integers) -> Round:
        before, times = self._labels_sent, None
        self._labels_sent += len(labels)
        if self.by_time:
            times = labels["place"].to_numpy()
        elif rows.times is not None:
            times = rows.times[after - numbers[0]] if len(rows) else np.full(len(labels), self._latest_time)
        # A record's step is the count of feature records before it plus the count of labels before it.
        followed = np.bincount(after - numbers[0] + 1, minlength=len(rows) + 1) if len(rows) else numbers
        return Round(
            rows=rows,
            row_numbers=numbers,
            feature_steps=numbers + before + np.cumsum(followed[: len(rows)]),
            labels=labels["label"],
            label_row_numbers=labels["row"].to_numpy(),
            label_steps=after + np.arange(before + 1, self._labels_sent + 1),
            label_keys=None if rows.keys is None else labels["key"],
            label_times=times,
            label_after=after,
        )


def schedule(
    batches: Iterable[Rows],
    *,
    label_delay: int | timedelta | LabelDelay = 0,
    label_fraction: float = 1.0,
    seed: int = 1,
    skip_label: str | None = None,
) -> Iterator[Round]:
    """Put each label among the rows, and send those that are left at the end.

    With a number for `label_delay`, the label of row i follows row i + `label_delay`, and has that row's
    time. A label that has a time of its own follows all rows whose time is at or before it. That time is the
    row's label time, or its time plus a `label_delay` that is a length of time, or else its due time.

    A seeded `label_fraction` of the labels is sent, and none of the class `skip_label`. The order does not
    depend on the sizes of the batches.
    """
    delay = LabelDelay.of(label_delay)
    if delay.amount < 0 or not 0 <= label_fraction <= 1:
        raise SourceError("The label delay must be 0 or more, and the label fraction from 0 to 1.")
    random = np.random.default_rng([seed, _LABEL_DRAWS])
    rest = filter(len, batches)
    if (first := next(rest, None)) is None:
        return
    skipped = skip_label if skip_label is None or is_missing(skip_label) else class_name(skip_label)
    classes: dict[str, None] = {}
    scheduler = _Scheduler(first, delay)
    # Only the next batch's first time tells which labels follow this batch's last row.
    pairs = (
        pairwise(chain([first], rest, [None]))
        if scheduler.by_time
        else ((rows, None) for rows in chain([first], rest))
    )
    for rows, following in pairs:
        assert rows is not None
        known = rows.labels.is_valid()
        if skipped is not None:
            classes.update(dict.fromkeys(rows.labels.unique().drop_null().to_pylist()))
            known = pc.not_equal(rows.labels, same_class(skipped, classes))
        sent = known.fill_null(False).to_numpy(zero_copy_only=False)
        if label_fraction < 1:
            sent = sent & (random.random(len(rows)) < label_fraction)
        yield scheduler.round(rows, sent, following)
    yield from scheduler.last_rounds(first.slice(0, 0))
