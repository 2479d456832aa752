"""Whether a caller's rows fit the model. A wrong name would otherwise read as a missing value."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from goowe.estimators.tables import InputError
from goowe.features.columns import Columns
from goowe.features.profile import absence, usual_fields
from goowe.records.cells import Cells, dotted_name
from goowe.records.options import SELECTORS
from goowe.values import quote
from goowe.values.selectors import suggestion, unmatched

_MOST_KEPT, _MOST_CHECKED, _MOST_NAMED = 1024, 64, 3
_ALWAYS = 500  # The rows after which a field that all have had is taken to be required.


class MisfitWarning(UserWarning):
    """The rows are not like those that the model learned from."""


class FitChecker:
    """Each warning comes once."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._said: set[str] = set()
        self._checked: set[tuple[Any, ...]] = set()

    def require_selected(self, cells: Cells) -> None:
        """Refuse the first table if the options name a column that it lacks."""
        if self._columns.known.rows:
            return
        names = [dotted_name(cells.names, cells.text, name) for name in range(1, len(cells.names))]
        for option in SELECTORS:
            for part in unmatched(getattr(self._columns.options, option), names):
                hint = suggestion(part, tuple(names))
                raise InputError(f"{option} names {quote(part)}, which is no column of X.{hint}")

    def require_width(self, given: list[str]) -> None:
        """An array's columns go by position, so with one too few the others may all be misplaced."""
        known = self._columns.names
        is_array = given == list(map(str, range(len(given)))) and all(map(str.isdecimal, known))
        if is_array and len(given) < (needed := max(map(int, known), default=-1) + 1):
            raise InputError(f"X has {len(given)} columns, but the model has learned from {needed}.")

    def check_table(self, given: list[str]) -> None:
        self.require_width(given)
        known = self._columns.names
        if known and _roots(known).isdisjoint(_roots(given)):
            raise InputError(f"X has none of the model's columns, such as {known[0]!r}. Columns go by name.")
        self._warn_of_absent(given, in_table=True)

    def check_row(self, record: Mapping[Any, Any]) -> None:
        if (keys := tuple(record)) not in self._checked and len(self._checked) < _MOST_CHECKED:
            self._checked.add(keys)
            self._warn_of_absent(list(map(str, keys)), in_table=False)

    def check_stream(self) -> None:
        self._checked.clear()
        for misfit in self._columns.misfits():
            self._warn(misfit.removeprefix("--"))

    def _warn_of_absent(self, given: list[str], in_table: bool) -> None:
        """A dict may omit a field that has been missing before."""
        columns, outer = self._columns, set(given)
        counts, known = columns.known.fields, _roots(columns.names) | set(columns.names)
        unknown = [name for name in given if name not in known and columns.options.is_feature(name)]
        expected = usual_fields(columns.known)
        if not in_table and not unknown:
            expected &= counts["seen"] >= max(_ALWAYS, columns.known.rows)
        names = (
            field.name for field, is_expected in zip(columns.fields, expected, strict=True) if is_expected
        )
        absent = [
            name for name in names if outer.isdisjoint(_prefixes(name)) and columns.options.is_feature(name)
        ]
        for name in absent[:_MOST_NAMED]:
            self._warn(f"The model's column {quote(name)} is absent{absence(name, tuple(unknown))}")

    def _warn(self, message: str) -> None:
        if message not in self._said and len(self._said) < _MOST_KEPT:
            self._said.add(message)
            warnings.warn(message, MisfitWarning, stacklevel=5)


def _roots(names: Iterable[str]) -> set[str]:
    return {name.partition(".")[0] for name in names}


def _prefixes(name: str) -> list[str]:
    return [name, *(name[:at] for at, letter in enumerate(name) if letter == ".")]
