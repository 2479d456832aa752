"""Pending rows that another model served, as the model that has taken its place must read them.

A row is stored once, in the columns and codes of the model that served it. Those are matched to the new
model's by name when it comes in. The old names are kept, so a model that comes back finds its rows whole.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.features.categories import category_values
from goowe.features.known import OWN_CATEGORIES
from goowe.limits import MAX_CATEGORIES
from goowe.model.model import Model
from goowe.task.served import Ids, Layouts, ServedRows, concatenated, places_in

_NONE = -1


class _Column(NamedTuple):
    id: int
    name: str
    categories: list[str] | None  # None for numbers.


class _Recoding(NamedTuple):
    """A stored column's place in the new model. Of its values only those `before` have one, unless None."""

    id: int
    before: list[float] | None = None
    after: list[float] | None = None

    def apply(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.before is None or self.after is None:
            return values
        before, after = np.array([*self.before, np.nan]), np.array([*self.after, np.nan])
        places = np.searchsorted(before, values)
        return np.where(before[places] == values, after[places], np.nan)


def _columns_of(model: Model) -> list[_Column]:
    columns = model.columns
    return [
        _Column(id, name, columns.categories(place) if columns.nominal[place] else None)
        for place, (id, name) in enumerate(zip(columns.ids.tolist(), columns.names, strict=True))
    ]


def _codes_by_number(categories: list[str]) -> dict[float, int]:
    numbers = (number for number, _ in category_values(list(categories)))
    return {number: code for code, number in enumerate(numbers) if number == number}


def _recoding(old: _Column, namesakes: list[_Column]) -> _Recoding:
    if not namesakes:
        return _Recoding(_NONE)
    new = max(namesakes, key=lambda new: (new.categories is None) == (old.categories is None))
    pairs: list[tuple[float, float]]
    if old.categories is None:
        if new.categories is None:
            return _Recoding(new.id)
        pairs = list(_codes_by_number(new.categories).items())
    elif new.categories is None:
        pairs = [(code, number) for number, code in _codes_by_number(old.categories).items()]
    else:
        codes = {text: code for code, text in enumerate(new.categories)}
        pairs = [(code, codes[text]) for code, text in enumerate(old.categories) if text in codes]
        if len(codes) == OWN_CATEGORIES:  # Both have shared buckets, which go by the value's hash.
            pairs += [(code, code) for code in range(OWN_CATEGORIES, MAX_CATEGORIES)]
    pairs.sort()
    return _Recoding(new.id, [before for before, _ in pairs], [after for _, after in pairs])


@dataclass
class _Term:
    """The rows that one model served: those below the serial `end`, and past the term before."""

    end: int
    family: str
    layouts: Layouts
    columns: list[_Column]
    classes: list[tuple[int, str]]
    recodings: list[_Recoding] = field(default_factory=list)
    new_class_ids: list[int] = field(default_factory=list)
    related: bool = False

    def match(self, model: Model, family: str) -> None:
        by_name: dict[str, list[_Column]] = {}
        for column in _columns_of(model):
            by_name.setdefault(column.name, []).append(column)
        self.recodings = [_recoding(column, by_name.get(column.name, [])) for column in self.columns]
        ids = dict(zip(model.classes, model.class_ids.tolist(), strict=True))
        self.new_class_ids = [ids.get(name, _NONE) for _, name in self.classes]
        self.related = family == self.family

    def read(self, batch: pa.RecordBatch, serials: Ids, columns: Ids, classes: Ids) -> ServedRows:
        own = (np.array([each[0] for each in part], np.int64) for part in (self.columns, self.classes))
        stored = self.layouts.read(batch, serials, *own)
        x = np.full((len(batch), len(columns)), np.nan)
        places = places_in(columns, np.array([recoding.id for recoding in self.recodings], np.int64))
        for old in np.flatnonzero(places >= 0).tolist():
            # A field that has changed its kind has two columns, of which a row fills one.
            x[:, places[old]] = np.fmax(x[:, places[old]], self.recodings[old].apply(stored.x[:, old]))
        codes = places_in(classes, np.array(self.new_class_ids, np.int64))
        probabilities = np.zeros((len(batch), len(classes)), np.float32)
        probabilities[:, codes[codes >= 0]] = stored.probabilities[:, codes >= 0]
        guesses = np.append(codes, np.int32(_NONE))[stored.guesses]
        return stored._replace(x=x, probabilities=probabilities, guesses=guesses)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> _Term:
        parts: dict[str, Any] = {
            "layouts": Layouts(record["layouts"]),
            "columns": list(map(_Column._make, record["columns"])),
            "recodings": list(map(_Recoding._make, record["recodings"])),
        }
        return cls(**record | parts)


class InheritedLayouts(Layouts):
    """The layouts of the present model's rows, after those of the models before it."""

    def __init__(self, stored: Any = (), terms: Any = ()) -> None:
        super().__init__(stored)
        self._terms = list(map(_Term.from_record, terms))

    def terms_to_lists(self) -> list[Any]:
        return [vars(term) | {"layouts": term.layouts.to_lists()} for term in self._terms]

    @property
    def inherited_below(self) -> int:
        return self._terms[-1].end if self._terms else 0

    def hand_over(self, old: Model, old_family: str, new: Model, new_family: str, oldest: int | None) -> None:
        """`oldest` is the serial of the oldest row that waits."""
        if self._layouts:
            classes = list(zip(old.class_ids.tolist(), old.classes, strict=True))
            self._terms.append(
                _Term(old.rows, old_family, Layouts(self.to_lists()), _columns_of(old), classes)
            )
        self._layouts = []
        self.forget_before(old.rows if oldest is None else oldest)
        for term in self._terms:
            term.match(new, new_family)

    def __len__(self) -> int:
        return super().__len__() + len(self._terms)

    def forget_before(self, serial: int) -> None:
        super().forget_before(serial)
        self._terms = [term for term in self._terms if term.end > serial]

    def read(self, batch: pa.RecordBatch, serials: Ids, columns: Ids, classes: Ids) -> ServedRows:
        if serials[0] >= self.inherited_below:
            return super().read(batch, serials, columns, classes)
        cuts = np.searchsorted(serials, [term.end for term in self._terms]).tolist()
        readers = [*(term.read for term in self._terms), super().read]
        return concatenated(
            [
                read(batch[start:stop], serials[start:stop], columns, classes)
                for read, (start, stop) in zip(readers, pairwise([0, *cuts, len(serials)]), strict=True)
                if start < stop
            ]
        )

    def for_learner(self, batch: pa.RecordBatch, serials: Ids) -> tuple[Ids, pa.ListArray]:
        """The rows' serials and memos. What an unrelated model served is as if it had never been served."""
        if serials[0] >= self.inherited_below:
            return serials, batch["memos"]
        terms = np.searchsorted([term.end for term in self._terms], serials, "right")
        related = np.array([*(term.related for term in self._terms), True])[terms]
        kept, sizes = batch["memos"].filter(related), np.zeros(len(serials) + 1, np.int32)
        sizes[1:][related] = np.diff(kept.offsets.to_numpy())
        memos = pa.ListArray.from_arrays(sizes.cumsum(dtype=np.int32), kept.flatten())
        return np.where(related, serials, _NONE), memos
