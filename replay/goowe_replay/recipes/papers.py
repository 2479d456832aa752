"""The papers' streams that are made from the user's own files."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from goowe_replay.arrays import as_numbers
from goowe_replay.errors import SourceError
from goowe_replay.generators.base import option
from goowe_replay.recipes.drift import Change, Relabelled, Switch, alike
from goowe_replay.recipes.moa import Opener
from goowe_replay.recipes.words import read_options
from goowe_replay.rows import Rows, Source

_JOIN_WIDTH = 5000
_PRICES = ("open", "high", "low", "close", "volume")


def _numbered_classes(source: Source) -> Source:
    """Counts the rows, and names the classes 0, 1, 2 and so on in their declared or sorted order."""
    rows, labels = 0, set()
    for batch in source.batches():
        rows += len(batch)
        labels.update(batch.labels.unique().drop_null().to_pylist())
    names = {name: str(number) for number, name in enumerate(source.classes or sorted(labels))}
    numbered = Relabelled(source, names)
    numbered.rows, numbered.classes = rows, list(names.values())
    return numbered


def _followed_by(first: Source, second: Source, seed: int) -> Source:
    """All rows of both streams, with the sigmoid join where the first ends."""
    end = first.rows or 0
    # By chance the join leaves some dozens of the first stream's rows over. They get one more turn.
    tail = end + 2 * _JOIN_WIDTH
    changes = [Change(end, 1, _JOIN_WIDTH), Change(tail, 0), Change(tail + _JOIN_WIDTH, 1)]
    joined = Switch(alike(first, second, side_by_side=True), changes, [seed, end])
    joined.rows, joined.drifts = end + (second.rows or 0), (*first.drifts, end)
    return joined


def open_covpokelec(words: list[str], opener: Opener) -> Source:
    """CoverType, Poker and Electricity one after another, with their columns side by side."""
    if len(words) != 3:
        raise SourceError('CovPokElec is made from three files: "CovPokElec COVERTYPE POKER ELECTRICITY".')
    cover, poker, electricity = opener.file(words[0], nominal=["11-54"]), *map(opener.file, words[1:])
    cover, poker, electricity = map(_numbered_classes, (cover, poker, electricity))
    return _followed_by(_followed_by(cover, poker, opener.seed), electricity, opener.seed)


@dataclass
class _Period:
    first_day: str = option("f", "2000-01-02")
    last_day: str = option("t", "2016-02-16")

    def holds(self, days: np.ndarray) -> np.ndarray:
        try:
            first, last = (np.datetime64(date.fromisoformat(day)) for day in (self.first_day, self.last_day))
        except ValueError as error:
            raise SourceError(f"IBM-EOD takes days such as 2016-02-16 after -f and -t: {error}.") from error
        return (first <= days) & (days <= last)


class NextDayMove(Source):
    """A day's prices, volume and rate of change, labelled with the move of the next day's close."""

    classes = ("Down", "Up")

    def __init__(self, words: list[str], opener: Opener) -> None:
        if not words:
            raise SourceError('IBM-EOD is made from a file of daily prices: "IBM-EOD FILE".')
        period = _Period(**read_options("IBM-EOD", _Period, words[1:]))
        times, prices = self._read(opener.file(words[0], time_column="date", labelled=False))
        close = prices["close"]
        # The first day has no rate of change, and the last no label.
        days = 1 + np.flatnonzero(period.holds(times[1:-1].astype("datetime64[ms]").astype("datetime64[D]")))
        if not len(days):
            raise SourceError(
                f"{words[0]} has no days from {period.first_day} to {period.last_day}; "
                "give others with -f and -t."
            )
        features = {name: values[days] for name, values in prices.items()}
        features["rate_of_change"] = close[days] / close[days - 1] - 1
        labels = pa.array(self.classes).take((close[days + 1] > close[days]).astype(np.int8))
        self._rows = Rows(pa.record_batch(features), labels)
        self.rows = len(days)

    @staticmethod
    def _read(file: Source) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The days that have a close, oldest first."""
        rows = Rows.concatenate(list(file.batches()))
        assert rows.times is not None
        numbers = {name.lower(): as_numbers(rows.features[name]) for name in rows.features.schema.names}
        columns = {name: column for name, column in numbers.items() if column.null_count < len(column)}
        if absent := [name for name in _PRICES if name not in columns]:
            raise SourceError(
                f"{file.name} has no numeric column named {absent[0]}; "
                f"IBM-EOD needs date, {', '.join(_PRICES)}."
            )
        prices = {name: columns[name].to_numpy(zero_copy_only=False) for name in _PRICES}
        order = np.argsort(rows.times, kind="stable")
        order = order[prices["close"][order] > 0]
        return rows.times[order], {name: values[order] for name, values in prices.items()}

    def batches(self) -> Iterator[Rows]:
        yield self._rows


FROM_FILES = {
    "CovPokElec": (
        "COVERTYPE POKER ELECTRICITY",
        "The three files joined in turn, with 72 features",
        open_covpokelec,
    ),
    "IBM-EOD": ("FILE [-f DAY] [-t DAY]", "Daily prices, labelled with the next day's move", NextDayMove),
}
