"""Named values to the learner's matrix. Columns are a cache: docs/records.md has the rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.features import encoding, places, profile
from goowe.features.categories import category_text, hidden, is_sentence
from goowe.features.encoding import REVIEW_ROWS, Batch, encode_rows
from goowe.features.fields import Column, Field, load_fields, save_fields
from goowe.features.known import OWN_CATEGORIES, Known
from goowe.limits import MAX_FEATURES, MAX_NAME_BYTES
from goowe.records.cells import HASH, LENGTH, Cells, dotted_name, span_text
from goowe.records.decode import Decoded
from goowe.records.meaning import Values
from goowe.records.options import DEFAULT_OPTIONS, RecordOptions
from goowe.storage.archive import Arrays
from goowe.values import kinds, read_text

_TIMES = (kinds.TIME, kinds.DAY_FIRST, kinds.MONTH_FIRST, kinds.EITHER_FIRST)
_WORDS = (kinds.TEXT, kinds.CATEGORY, kinds.BOOLEAN)


@dataclass
class Encoded:
    """`x` has a column for each that was in being at any of its rows. `ids` and `nominal` describe them."""

    x: NDArray[np.float64]  # NaN where a value is missing, and all through a faulty row.
    faults: dict[int, str]
    ids: NDArray[np.int64]  # They ascend, and none is ever used again.
    nominal: NDArray[np.bool_]
    # From just before each of these rows on, the learner's columns are these of x. The first row is 0.
    layouts: list[tuple[int, NDArray[np.int64]]]
    # For each of the rows' cells, from `cells.starts[0]` on: its column of x, or a negative number.
    column_of: NDArray[np.int32]
    names: list[str]


class Columns:
    """A kernel encodes the rows and keeps the counts. It comes back here when a column is to come or go."""

    def __init__(self, options: RecordOptions = DEFAULT_OPTIONS, hides: bool = False) -> None:
        """With `hides`, categories that are ids or free text are kept as their hashes alone."""
        self.options, self._hides = options, hides
        self.known = Known()
        self.known.quick_places = places.QUICK_PLACES
        self.fields: list[Field] = []
        self._places, self._next_id, self._crowded = places.PLACES, 0, False
        self._selectors = profile.SelectorWatch(options)
        self._misfits: tuple[int, list[str]] = (-1, [])
        self._list_columns()

    def __len__(self) -> int:
        return len(self.names)

    @property
    def left_out(self) -> int:
        """The count of rows that were taken without some of their fields, as those had no column."""
        return self.known.left_out

    def categories(self, column: int) -> list[str]:
        """A column's categories by code, long ones cut short. Codes past these are shared buckets."""
        return list(self._owners[column].categories) if self.nominal[column] else []

    def describe(self) -> list[profile.ColumnProfile]:
        return profile.describe(self.known, self.fields)

    def misfits(self) -> list[str]:
        """A sentence for each way in which the latest rows do not fit the model or its options."""
        if self._misfits[0] != (rows := self.known.rows):
            self._misfits = rows, profile.misfits(self.known, self.fields, self.options)
        return self._misfits[1] + self.unmatched_options()

    def unmatched_options(self) -> list[str]:
        return self._selectors.misfits()

    def encode(self, features: Decoded, grow: bool = True) -> Encoded:
        """Without `grow` nothing changes: unknown fields are ignored, and unknown categories are missing."""
        cells, values, rows = features.cells, features.values, len(features)
        assert cells is not None and values is not None, "These are labels, not features."
        batch = _batch(cells, values, features.faults, len(self), grow)
        ids, nominal, layouts = self.ids, self.nominal, [(0, np.arange(len(self)))]
        names = self.names
        if grow:
            self._selectors.see(cells)
        while True:
            reason = encode_rows(self.known, batch)
            self._note_categories(cells, values)
            if reason == encoding.DONE:
                break
            before = self.ids
            if reason == encoding.REVIEW:
                self._review()
                batch.settled = 1
            elif reason == encoding.NEW_FIELDS:
                self._admit(cells, values, batch)
                batch.settled = 2
            if self.ids is not before:
                new = self.ids > (ids[-1] if len(ids) else -1)
                ids, nominal = np.append(ids, self.ids[new]), np.append(nominal, self.nominal[new])
                names = names + [self.names[column] for column in np.flatnonzero(new)]
                if len(layouts) > 1 and layouts[-1][0] == batch.row:
                    layouts.pop()
                layouts.append((batch.row, np.searchsorted(ids, self.ids)))
                self._point_into(ids)
                _widen(batch, len(ids))
        if len(ids) > len(self):
            self._point_into(self.ids)
        x = np.ascontiguousarray(batch.x[:rows, : len(ids)])
        return Encoded(x, features.faults, ids, nominal, layouts, batch.column_of, names)

    def new_categories(self) -> list[list[int]]:
        """The cell, field and code of each category that the kernel has placed since the last call."""
        count, self.known.logged = self.known.logged, 0
        return self.known.log[:count].tolist()

    def name_category(self, field: int, code: int, text: str) -> None:
        own, options = self.fields[field], self.options
        if self._hides:
            if code == len(own.categories) == OWN_CATEGORIES - 1:  # So many values are ids.
                own.categories = list(map(hidden, own.categories))
            is_full = max(code + 1, len(own.categories)) == OWN_CATEGORIES
            if is_full or is_sentence(text) or options.is_id(own.name) or options.is_text(own.name):
                text = hidden(text)
        own.categories[code : code + 1] = [text]

    def _note_categories(self, cells: Cells, values: Values) -> None:
        for cell, field, code in self.new_categories():
            is_text = cells.kind[cell] in (kinds.TEXT, kinds.CATEGORY)
            text = span_text(cells.text, cells.value.item(cell)) if is_text else None
            if text and cells.kind[cell] == kinds.TEXT and values.kind[cell] == kinds.CATEGORY:
                text = read_text(text).text  # Without its apostrophe.
            self.name_category(
                field, code, category_text(text, values.number.item(cell), values.token.item(cell))
            )

    def _admit(self, cells: Cells, values: Values, batch: Batch) -> None:
        """Give columns to the fields that the kernel has chosen in this row, as far as there is room."""
        start, stop = cells.starts[batch.row : batch.row + 2] - batch.first_cell
        chosen = np.flatnonzero(batch.column_of[start:stop] == encoding.WANTED) + start + batch.first_cell
        is_first = not self.fields
        if not is_first:
            self.known.quick_places = max(0, self.known.quick_places - len(chosen))
        chosen = chosen[cells.names[cells.name[chosen], LENGTH] <= MAX_NAME_BYTES]
        wanted = {dotted_name(cells.names, cells.text, cells.name[cell]): cell for cell in chosen.tolist()}
        self._crowded |= len(self) + len(wanted) > MAX_FEATURES
        room = min(MAX_FEATURES - len(self), MAX_FEATURES if is_first else self._places)
        names = places.with_room(list(filter(self.options.is_feature, wanted)), self.fields, room)
        self._places -= 0 if is_first else len(names)
        if not names:
            return
        self.known.add_fields([cells.names[cells.name[wanted[name]], HASH] for name in names])
        for name in names:
            field, kind = len(self.fields), values.kind[wanted[name]]
            self.fields.append(Field(name))
            self.known.fields["dated"][field] = kind in _TIMES
            declared = self._declared_kind(field)
            self._take_as(field, kind in _WORDS if declared is None else declared)
        self._list_columns()

    def _declared_kind(self, field: int) -> bool | None:
        """Whether an option makes the field nominal or numeric, if any does. That fixes its kind."""
        name = self.fields[field].name
        nominal = True if self.options.is_nominal(name) else False if self.options.is_numeric(name) else None
        self.known.fields["fixed"][field] = nominal is not None
        return nominal

    def _take_as(self, field: int, nominal: bool) -> None:
        """The column of the other kind stays for a while, so a turn back finds all that was learned."""
        own, rows = self.fields[field], self.known.rows
        own.turned = rows
        if not any(column.nominal == nominal for column in own.columns):
            own.columns.append(Column(self._next_id, nominal, rows))
            self._next_id += 1
            if nominal:
                self.known.give_block(field)
        own.columns.sort(key=lambda column: column.nominal != nominal)
        self.known.fields["nominal"][field] = nominal

    def _review(self) -> None:
        known, changed = self.known, False
        if known.rows % REVIEW_ROWS == REVIEW_ROWS - 1:
            known.name_candidates[:] = 0
            self._places = min(places.PLACES, self._places + places.PLACES_PER_REVIEW)
            if known.rows // REVIEW_ROWS % places.REVIEWS_PER_QUICK_PLACE == 0:
                known.quick_places = min(places.QUICK_PLACES, known.quick_places + 1)
            changed = self._drop_idle()
        if known.turning:
            room = MAX_FEATURES - sum(len(field.columns) for field in self.fields)
            for field in np.flatnonzero(known.fields["turning"]).tolist():
                room -= (is_new := len(self.fields[field].columns) == 1)
                if room >= 0 or not is_new:
                    self._take_as(field, not known.fields["nominal"][field])
            known.fields["turning"] = known.turning = 0
            changed = True
        if changed:
            self._list_columns()

    def _drop_idle(self) -> bool:
        known, changed = self.known, False
        for field, own in enumerate(self.fields if len(self) > len(self.fields) else ()):
            if places.has_idle_column(own, known.rows):
                changed = True
                if own.columns.pop().nominal:
                    own.categories = []
                    known.take_block(field)
        idle = places.idle_fields(known.fields, known.rows, self._crowded)
        self._crowded = False
        if idle.any():
            self._keep_fields(~idle)
        return changed or bool(idle.any())

    def _keep_fields(self, kept: NDArray[np.bool_]) -> None:
        self.fields = [own for own, stays in zip(self.fields, kept.tolist(), strict=True) if stays]
        self.known.set_fields(self.known.fields[kept], self.known.sketches[kept])

    def remove_dropped(self) -> None:
        """Take back the columns of fields that were features under earlier options."""
        self._keep_fields(np.array([self.options.is_feature(own.name) for own in self.fields], np.bool_))
        self._list_columns()

    def _list_columns(self) -> None:
        columns = sorted(
            ((column, own) for own in self.fields for column in own.columns), key=lambda pair: pair[0]
        )
        self._owners = [own for _, own in columns]
        self.names = [own.name for own in self._owners]
        self.ids = np.array([column.id for column, _ in columns], np.int64)
        self.nominal = np.array([column.nominal for column, _ in columns], np.bool_)
        self._point_into(self.ids)

    def _point_into(self, ids: NDArray[np.int64]) -> None:
        self.known.fields["position"] = np.searchsorted(ids, [own.columns[0].id for own in self.fields])

    def to_arrays(self) -> Arrays:
        about = {"places": self._places, "next_id": self._next_id, "crowded": self._crowded}
        return save_fields(self.known, self.fields, about | {"matched": self._selectors.matched})

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        try:
            self.known, self.fields, about = load_fields(arrays)
            self._places, self._next_id, self._crowded = (
                int(about["places"]),
                int(about["next_id"]),
                about["crowded"],
            )
            self._selectors = profile.SelectorWatch(self.options, about["matched"])
            self._list_columns()
            if len(self) > MAX_FEATURES or (np.diff(self.ids, append=self._next_id) <= 0).any():
                raise ValueError("the columns' ids are not sound")
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise GooweError(f"The saved columns are damaged ({error!r}).") from None
        self._misfits = (-1, [])
        for field, counts in enumerate(self.known.fields):  # The options may be other than they were.
            if (declared := self._declared_kind(field)) is not None:
                counts["turning"] = declared != counts["nominal"]
        self.known.turning = int(self.known.fields["turning"].any())


def _batch(cells: Cells, values: Values, faults: Mapping[int, str], width: int, grow: bool) -> Batch:
    batch, rows = Batch(), len(cells.starts) - 1
    batch.rows, batch.width, batch.grow, batch.first_cell = rows, width, grow, cells.starts.item(0)
    batch.starts, batch.name, batch.names = cells.starts, cells.name, cells.names
    batch.kind, batch.number, batch.token = values
    batch.faulty, batch.x = np.zeros(rows, np.uint8), np.empty((rows, width))
    if faults:
        batch.faulty[list(faults)] = 1
    batch.column_of = np.full(cells.starts.item(-1) - batch.first_cell, encoding.NO_VALUE, np.int32)
    return batch


def _widen(batch: Batch, width: int) -> None:
    if width > batch.width:
        x = np.empty((batch.rows, max(width, min(2 * batch.width, batch.width + 256))))
        x[: batch.row, : batch.width] = batch.x[: batch.row]
        x[: batch.row, batch.width :] = np.nan
        batch.x, batch.width = x, x.shape[1]
