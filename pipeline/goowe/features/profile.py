"""What the fields have held, and where the latest rows do not fit the model, in words for people."""

from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.features.fields import Field
from goowe.features.known import OWN_CATEGORIES, Known
from goowe.limits import MAX_NAME_BYTES
from goowe.records.cells import HASH, LENGTH, Cells, dotted_name
from goowe.records.options import SELECTORS, RecordOptions
from goowe.values import Selector, kinds, quote
from goowe.values.selectors import near_match, suggestion, unmatched

# A field is usual once this many rows have had it, and it is absent after this many without it.
_USUAL, _ABSENT = 20, 200
_MOST_MISFITS, _MOST_NAMES = 5, 20_000


class ColumnProfile(NamedTuple):
    name: str
    kind: str  # "number", "category", "boolean", "time" or "duration".
    missing: float  # The share of all rows.
    values: int  # The count of different ones: exact for up to 991 categories, and else within a few percent.


def describe(known: Known, fields: list[Field]) -> list[ColumnProfile]:
    profiles = []
    for own, counts, sketch in zip(fields, known.fields, known.sketches, strict=True):
        read = int(counts["seen"] - counts["unread"])
        values = min(read, _distinct(sketch))
        if counts["nominal"]:
            kind = "category" if counts["non_booleans"] else "boolean"
            count = len(own.categories)
            values = count if count < OWN_CATEGORIES else max(count, values)
        else:
            kind = (
                "time"
                if counts["dated"]
                else "duration"
                if counts["last_kind"] == kinds.DURATION
                else "number"
            )
        profiles.append(ColumnProfile(own.name, kind, 1 - read / max(1, known.rows), values))
    return profiles


def _distinct(registers: NDArray[np.uint8]) -> int:
    """HyperLogLog's estimate, or linear counting's while many registers are empty."""
    size, empty = len(registers), np.count_nonzero(registers == 0)
    estimate = 0.7213 * size**2 / np.exp2(-registers.astype(np.float64)).sum()
    return round(size * np.log(size / empty) if empty and estimate < 2.5 * size else estimate)


def usual_fields(known: Known) -> NDArray[np.bool_]:
    """The fields that most rows had, for as long as they came."""
    counts = known.fields
    return (counts["seen"] >= _USUAL) & (2 * counts["seen"] > counts["last"] - counts["first"])


@lru_cache(maxsize=4 * _MOST_MISFITS)
def absence(name: str, others: tuple[str, ...]) -> str:
    """The end of a sentence about a field that is absent, given the names that have come in its place."""
    for other in others:
        if other.endswith(f".{name}"):
            return f"; it now seems to be inside {quote(other.removesuffix(f'.{name}'))}, as {quote(other)}."
    near = near_match(name, others)
    return f"; {quote(near)} may be its new name." if near else "."


def misfits(known: Known, fields: list[Field], options: RecordOptions) -> list[str]:
    counts, found = known.fields, []
    absent = (known.rows - counts["last"] > _ABSENT) & usual_fields(known)
    gone = [index for index in np.flatnonzero(absent).tolist() if options.is_feature(fields[index].name)]
    for index in gone[:_MOST_MISFITS]:
        newer = np.flatnonzero((counts["first"] > counts["last"][index] - _ABSENT) & ~absent).tolist()
        name = fields[index].name
        found.append(
            f"The field {quote(name)} has stopped coming{absence(name, tuple(fields[i].name for i in newer))}"
        )
    if len(gone) > _MOST_MISFITS:
        found.append(f"{len(gone) - _MOST_MISFITS} more fields have stopped coming.")
    resized = np.flatnonzero((counts["odd_windows"] > 1) & (counts["nominal"] == 0))
    found += [_resized(fields[index].name, counts[index]) for index in resized[:_MOST_MISFITS].tolist()]
    turned = [own for own in fields if len(own.columns) > 1 and own.turned - own.columns[1].born > _ABSENT]
    for own in turned[:_MOST_MISFITS]:
        now, before = ("text", "numbers") if own.columns[0].nominal else ("numbers", "categories")
        found.append(f"The field {quote(own.name)} held {before} and now holds {now}, so it is learned anew.")
    return found


def _resized(name: str, counts: Any) -> str:
    change = counts["odd_exponent"] - counts["usual_exponent"]
    side = "larger" if change > 0 else "smaller"
    factor = 10 ** round(abs(change) * np.log10(2))
    return (
        f"The numbers in the field {quote(name)} are about {factor:,.0f} times {side} "
        "than they were; its unit may have changed."
    )


class SelectorWatch:
    """Looks for the fields that the options name, among the first names that come."""

    def __init__(self, options: RecordOptions, matched: list[str] | None = None) -> None:
        parts = {part: option for option in SELECTORS for part in Selector(getattr(options, option)).parts}
        if matched is None:  # A file's reader has checked its own, and hands on no column that they drop.
            matched = list(parts) if options.target else []
        self._parts = parts
        self._waiting = [part for part in parts if part not in matched]
        self._names: dict[int, str] = {}
        self._rows = 0

    @property
    def matched(self) -> list[str]:
        return sorted(set(self._parts) - set(self._waiting))

    def see(self, cells: Cells) -> None:
        if not self._waiting:
            return
        self._rows += len(cells.starts) - 1
        table = cells.names[: max(0, _MOST_NAMES - len(self._names)), [HASH, LENGTH]].tolist()
        new = {
            name_hash: dotted_name(cells.names, cells.text, name)
            for name, (name_hash, length) in enumerate(table)
            if name and name_hash not in self._names and length <= MAX_NAME_BYTES
        }
        if new:
            self._names |= new
            self._waiting = unmatched(self._waiting, list(new.values()))

    def misfits(self) -> list[str]:
        found = []
        for part in self._waiting[:_MOST_MISFITS] if self._rows >= _ABSENT else ():
            hint = suggestion(part, tuple(islice(self._names.values(), 100)))
            found.append(f"--{self._parts[part]} {quote(part)} has matched no field.{hint}")
        return found
