"""From a file's raw columns to rows: numbers, nominal values, labels, keys and times."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from goowe_replay.errors import BadValue, SourceError
from goowe_replay.files.input import excerpt
from goowe_replay.files.nominals import as_nominal, tidy_nominal, with_values
from goowe_replay.files.numbers import (
    Notation,
    NumberColumn,
    looks_like_number,
    looks_missing,
    sample_of,
    typed_as_numbers,
)
from goowe_replay.files.roles import Roles
from goowe_replay.files.settings import FileSettings
from goowe_replay.files.table import Table, Text
from goowe_replay.files.times import TimeColumn
from goowe_replay.limits import MAX_COLUMNS
from goowe_replay.names import UniqueNames, legal_name
from goowe_replay.rows import NOMINAL, WRITTEN_NAME, Rows

_MANY_FRACTIONS = 20


def _is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), NOMINAL)


def _are_codes(sample: pa.Array) -> bool:
    """Whether quoted digits name things, as "1" to "4" for the suits do, or "02134" for a town."""
    if not pc.all(pc.ascii_is_decimal(sample)).as_py():
        return False
    return 2 * len(sample.unique()) <= len(sample) or pc.match_substring_regex(sample, r"^0\d").true_count > 0


class Columns:
    """Turns the batches of one table into rows.

    A feature comes into being, with its kind, in the first batch in which it has a value.
    """

    def __init__(self, table: Table, first: pa.RecordBatch, settings: FileSettings) -> None:
        self._table = table
        self.roles = Roles(first.schema.names, table, settings)
        self._notation = Notation(settings.decimal, table.european)
        self._times = TimeColumn(settings.time_format)
        self._label_times = TimeColumn(settings.time_format, required=False)
        self._due = TimeColumn(settings.time_format, required=False)
        self._unique = UniqueNames()
        # By each feature's name in the file: how it goes on, and how to read it if it is numeric.
        self._fields: dict[str, pa.Field] = {}
        self._numbers: dict[str, NumberColumn] = {}
        self._rows_done = 0
        self._labels_are_numbers = False
        if self.roles.target is not None:
            self._check_target(
                self.roles.target, first[self.roles.target], chosen=settings.target is not None
            )

    def _check_target(self, name: str, column: pa.Array, chosen: bool) -> None:
        if name in self.roles.nominal:
            return
        what = f"the {'target' if chosen else 'last column'}, {excerpt(name)},"
        way_out = "name the label's column with --target, or this one in --nominal if its values are classes."
        if self._table.declared is not None and not _is_text(column):
            kind = "a date" if pa.types.is_temporal(column.type) else "numeric"
            raise SourceError(f"{what} is {kind}, so it is no class; {way_out}")
        values = sample_of(column.cast(pa.string())).to_pylist()
        distinct = set(values)
        numbers = [value for value in distinct if looks_like_number(value)]
        self._labels_are_numbers = self._table.text != Text.NOMINAL and 0 < len(numbers) == len(distinct)
        fractions = sum(1 for value in numbers if value.replace(",", ".").partition(".")[2].strip("0"))
        if not chosen and fractions > min(_MANY_FRACTIONS, max(2, len(values) / 2)):
            raise SourceError(
                f"{what} holds measurements such as {excerpt(values[0])}, not classes; "
                "name the label's column with --target, or a file of labels with --labels-file."
            )

    def __len__(self) -> int:
        return len(self._fields)

    def learn_kinds(self, batch: pa.RecordBatch) -> None:
        """Settle the kind of each feature that has its first values in this batch."""
        for position, name in enumerate(batch.schema.names):
            if name not in self._fields and self.roles.is_feature(name):
                self._learn_kind(name, batch.column(position))
        if len(self._fields) > MAX_COLUMNS:
            raise SourceError(
                f"it has over {MAX_COLUMNS:,} columns; if keys are named after ids, --drop them."
            )
        self._table.expect_numbers({name for name, reader in self._numbers.items() if reader.is_plain})

    def _learn_kind(self, name: str, column: pa.Array) -> None:
        if column.null_count == len(column) and self._table.declared is None:
            return
        reader = None
        if name in self.roles.nominal or column.type == pa.bool_():
            pass
        elif not _is_text(column):
            reader = NumberColumn(self._notation)
        elif self._table.text != Text.NOMINAL:
            sample = sample_of(column.cast(pa.string()))
            if not len(sample):
                return
            if self._table.text == Text.ANYTHING or not _are_codes(sample):
                reader = NumberColumn.fitting(sample, self._notation)
            # A JSON producer would send "12 kg" to the worker too, where it is a nominal value.
            if self._table.text == Text.QUOTED and reader and not reader.is_plain:
                reader = None
        if reader:
            self._numbers[name] = reader
        legal = self._unique.claim(legal_name(name))
        metadata = None if legal == name else {WRITTEN_NAME: name}
        self._fields[name] = pa.field(legal, pa.float64() if reader else NOMINAL, metadata=metadata)

    def rows(self, batch: pa.RecordBatch) -> Rows:
        raw = dict(zip(batch.schema.names, batch.columns, strict=True))

        def read(name: str, convert: Callable[[pa.Array], Any]) -> Any:
            try:
                return convert(raw[name] if name in raw else pa.nulls(len(batch), pa.string()))
            except BadValue as bad:
                raise SourceError(
                    f"data row {self._rows_done + bad.row + 1:,}, column {excerpt(name)}: {bad}"
                ) from None

        roles = self.roles
        features = [read(name, self._converter(name)) for name in self._fields]
        rows = Rows(
            pa.record_batch(features, schema=pa.schema(self._fields.values()))
            if features
            else batch.select([]),
            pa.nulls(len(batch), pa.string()) if roles.target is None else read(roles.target, self._labels),
            None if roles.key is None else read(roles.key, self._keys),
            None if roles.time is None else read(roles.time, self._times.read),
            None if roles.label_time is None else read(roles.label_time, self._label_times.read),
            None if roles.due is None else read(roles.due, self._due.read),
        )
        self._rows_done += len(batch)
        return rows

    def _converter(self, name: str) -> Callable[[pa.Array], pa.Array]:
        reader = self._numbers.get(name)
        if reader is None:
            return self._nominal

        def numbers(column: pa.Array) -> pa.Array:
            if column.type == pa.float64():
                return column
            is_text = _is_text(column) or column.type == pa.bool_()
            return reader.read(column.cast(pa.string())) if is_text else typed_as_numbers(column)

        return numbers

    def _nominal(self, column: pa.Array) -> pa.DictionaryArray:
        nominal = as_nominal(column)
        return nominal if self._table.text == Text.NOMINAL else tidy_nominal(nominal)

    def _labels(self, column: pa.Array) -> pa.Array:
        labels = self._nominal(column)
        if self._labels_are_numbers:
            values = labels.dictionary.to_pylist()
            if any(map(looks_missing, values)):
                labels = with_values(labels, [None if looks_missing(value) else value for value in values])
        return labels.dictionary_decode()

    def _keys(self, column: pa.Array) -> pa.Array:
        keys = pc.utf8_trim_whitespace(column.cast(pa.string()))
        if (row := pc.index(pc.binary_length(keys).fill_null(0), 0).as_py()) >= 0:
            raise BadValue(row, "the key is missing, so the row could not meet its label.")
        return keys
