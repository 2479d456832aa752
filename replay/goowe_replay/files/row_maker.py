"""From a file's columns to rows: features, labels, keys and times."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from goowe.values import is_missing
from goowe_replay.arrays import as_nominal, as_numbers, as_text, with_values, without_nan
from goowe_replay.errors import BadRow, SourceError
from goowe_replay.files.input import excerpt
from goowe_replay.files.labels import Labels, check_target
from goowe_replay.files.numbers import Notation, WrittenNumbers
from goowe_replay.files.reader import FormatReader
from goowe_replay.files.roles import Roles
from goowe_replay.files.settings import FileSettings
from goowe_replay.files.times import DateOrder, TimeColumn, WrittenDates
from goowe_replay.limits import MAX_COLUMNS
from goowe_replay.rows import Rows


class _Feature:
    """Hands on one column as its file has it, but for local spellings and a kind that the user declares."""

    def __init__(self, name: str, roles: Roles, notation: Notation, order: DateOrder, is_local: bool) -> None:
        self.nominal, self._numeric = name in roles.nominal, name in roles.numeric
        if self.nominal and self._numeric:
            raise SourceError(f"{excerpt(name)} is named in both --nominal and --numeric.")
        self._is_local = is_local
        self.numbers, self._dates = WrittenNumbers(notation), WrittenDates(order)
        self.type = pa.null()

    def look_at(self, column: pa.Array) -> None:
        if column.type == pa.string() and not self.nominal:
            self._dates.look_at(column)
            if self._is_local:
                self.numbers.look_at(column)

    def read(self, column: pa.Array) -> pa.Array:
        if self._is_local and column.type == pa.float64():
            column = without_nan(column)
        elif column.type == pa.string() and not self.nominal:
            column = self.numbers.respelled(self._dates.respelled(column))
        if self.nominal:
            column = _as_categories(column)
        elif self._numeric:
            column = as_numbers(column)
        elif column.type == pa.null():
            column = pa.nulls(len(column), self.type)
        self.type = column.type
        return column


def _as_categories(column: pa.Array) -> pa.Array:
    """Text that nothing declared may hold words for "missing", which are no categories."""
    nominal = as_nominal(column)
    if column.type != pa.string():
        return nominal
    values = pc.utf8_trim_whitespace(nominal.dictionary)
    # The words for "missing" are short, and none has a digit from 1 to 9.
    short = values.filter(pc.match_substring_regex(values, "^[^1-9]{0,9}$"))
    missing = pa.array(filter(is_missing, short.to_pylist()), pa.string())
    return with_values(nominal, pc.if_else(pc.is_in(values, missing), None, values))


class RowMaker:
    """Turns the batches of one stream into rows. A feature that a batch lacks is missing in its rows."""

    def __init__(self, reader: FormatReader, first: pa.RecordBatch, settings: FileSettings) -> None:
        self.roles = roles = Roles(first.schema.names, reader, settings)
        self._european = reader.european
        order = DateOrder(settings.time_format)
        notation = Notation(settings.decimal, reader.european)
        self._new_feature = partial(
            _Feature, roles=roles, notation=notation, order=order, is_local=reader.is_local
        )
        self._features: dict[str, _Feature] = {}
        self._times = [
            (name, TimeColumn(order, required=name == roles.time))
            for name in (roles.time, roles.label_time, roles.due)
        ]
        self._labels = Labels(
            roles.target or "", declared=roles.target is not None and roles.target in roles.nominal
        )
        if roles.target is not None and roles.target not in roles.nominal:
            check_target(
                roles.target, first[roles.target], settings.target is not None, reader.declared is not None
            )

    def __len__(self) -> int:
        return len(self._features)

    def needs_text(self, name: str) -> bool:
        feature = self._features.get(name)
        return feature is None or feature.type != pa.float64() or not feature.numbers.is_plain

    def look_at(self, batch: pa.RecordBatch) -> None:
        """Note the batch's new columns, and what they show of how the file writes numbers and dates."""
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if name not in self._features and self.roles.is_feature(name):
                self._features[name] = self._new_feature(name)
            if name in self._features:
                self._features[name].look_at(column)
        if len(self._features) > MAX_COLUMNS:
            raise SourceError(
                f"it has over {MAX_COLUMNS:,} columns; if keys are named after ids, --drop them."
            )
        for name, times in self._times:
            if name in batch.schema.names and batch[name].type == pa.string():
                times.dates.look_at(batch[name])

    def rows(self, batch: pa.RecordBatch, rows_before: int) -> Rows:
        raw = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name in raw if self._european else ():
            if name in (self.roles.target, self.roles.key) or name in self.roles.nominal:
                # A spreadsheet writes the class or the code 1 as 1,0.
                raw[name] = pc.replace_substring_regex(as_text(raw[name]), r"^(-?\d+),00?$", r"\1")

        def read(name: str | None, convert: Callable[[pa.Array], Any]) -> Any:
            try:
                return None if name is None else convert(raw[name] if name in raw else pa.nulls(len(batch)))
            except BadRow as bad:
                raise SourceError(
                    f"data row {rows_before + bad.row + 1:,}, column {excerpt(name)}: {bad}"
                ) from None

        features = {name: read(name, feature.read) for name, feature in self._features.items()}
        labels = read(self.roles.target, self._labels.read)
        return Rows(
            pa.record_batch(features) if features else batch.select([]),
            pa.nulls(len(batch), pa.string()) if labels is None else labels,
            read(self.roles.key, _keys),
            *(read(name, times.read) for name, times in self._times),
        )


def _keys(column: pa.Array) -> pa.Array:
    keys = pc.utf8_trim_whitespace(as_text(column))
    if (row := pc.index(pc.binary_length(keys).fill_null(0), 0).as_py()) >= 0:
        raise BadRow(row, "the key is missing, so the row could not meet its label.")
    # pandas writes a column of ids as 17.0 once one of them has been missing.
    return (
        pc.replace_substring_regex(keys, r"^(\d+)\.0$", r"\1")
        if pc.ends_with(keys, ".0").true_count
        else keys
    )
