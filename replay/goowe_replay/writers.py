"""Writes a source as ARFF, CSV, JSON Lines or Parquet."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe.values import is_blank, is_missing, kinds, read_text
from goowe_replay.arrays import INEXACT, NOMINAL, as_nominal, as_numbers, as_text
from goowe_replay.errors import SourceError
from goowe_replay.names import UniqueNames
from goowe_replay.rows import NO_TIME, Rows, Source, common_schema

_MAX_DECLARED_VALUES = 100_000
_ARFF_BARE = re.compile(r"[A-Za-z0-9_.+-]+")
_ARFF_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[-+]\d*\.?\d+(?:[eE][-+]?\d+)?")


@dataclass
class _Survey:
    """What a header must say, from a first pass over the rows."""

    schema: pa.Schema
    label: str
    # Each nominal column's values, unless there are too many to declare.
    values: dict[str, dict[str, None] | None]
    rows: int

    @classmethod
    def of(cls, source: Source) -> _Survey:
        schema = pa.schema([])
        values: dict[str, dict[str, None] | None] = {"": dict.fromkeys(source.classes)}
        count, with_numbers = 0, set()
        for rows in source.batches():
            count += len(rows)
            if rows.features.schema != schema:
                schema = common_schema([schema, rows.features.schema])
            with_numbers |= {field.name for field in rows.features.schema if field.type == pa.float64()}
            nominal = {
                name: column.dictionary if column.type == NOMINAL else column.unique().drop_null()
                for name, column in zip(rows.features.schema.names, rows.features.columns, strict=True)
                if column.type == NOMINAL or (column.type == pa.string() and values.get(name, {}) is not None)
            }
            for name, some in (nominal | {"": rows.labels.unique().drop_null()}).items():
                if (known := values.setdefault(name, {})) is not None:
                    known.update(dict.fromkeys(some.to_pylist()))
                    values[name] = known if len(known) <= _MAX_DECLARED_VALUES else None
        for name in with_numbers & values.keys():
            values[name] = None
        label = next(name for name in ("label", "class", "target", "label_") if name not in schema.names)
        values[label] = values.pop("")
        return cls(schema, label, values, count)

    def batch(self, rows: Rows, with_keys_and_times: bool) -> pa.RecordBatch:
        features = rows.widened(self.schema).features
        unique = UniqueNames()
        columns = dict(zip(map(unique.claim, features.schema.names), features.columns, strict=True))
        if with_keys_and_times and rows.keys is not None:
            columns[unique.claim("key")] = rows.keys
        for name, times in {"time": rows.times, "label_time": rows.label_times, "due": rows.due}.items():
            if with_keys_and_times and times is not None:
                columns[unique.claim(name)] = pa.array(
                    times, pa.timestamp("ms", "UTC"), mask=times == NO_TIME
                )
        return pa.record_batch(columns | {self.label: rows.labels.dictionary_encode()})


def _lines(batch: pa.RecordBatch, quote: Callable[[str], str], missing: str) -> pa.Buffer:
    """Comma-separated rows. Only dictionaries pass through Python, so `quote` runs once for each value."""

    def spelled(column: pa.Array) -> pa.Array:
        if column.type == pa.null():
            return column.cast(pa.string())
        if column.type != pa.float64():
            nominal = as_nominal(column)
            return pa.array(map(quote, nominal.dictionary.to_pylist()), pa.string()).take(nominal.indices)
        text = column.cast(pa.string())
        # Java reads no shorter spelling.
        is_infinite = pc.is_inf(column).true_count
        return pc.replace_substring(text, "inf", "Infinity") if is_infinite else text

    lines = pc.binary_join_element_wise(
        *map(spelled, batch.columns), ",", null_handling="replace", null_replacement=missing
    )
    return pc.binary_join(pa.ListArray.from_arrays(np.array([0, len(lines)], np.int32), lines), "\n")[
        0
    ].as_buffer()


def _converted(
    batch: pa.RecordBatch, convert: Callable[[pa.Array], pa.Array], which: Callable[[pa.Field], bool]
) -> pa.RecordBatch:
    columns = zip(batch.schema, batch.columns, strict=True)
    return pa.record_batch(
        {field.name: convert(column) if which(field) else column for field, column in columns}
    )


def _arff_word(value: str) -> str:
    return value if _ARFF_BARE.fullmatch(value) else f"'{value.translate(_ARFF_ESCAPES)}'"


def _csv_cell(value: str) -> str:
    # A spreadsheet would run this as a formula.
    if _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        value = f"'{value}"
    return '"{}"'.format(value.replace('"', '""')) if re.search(r'[",;|\t\r\n]', value) else value


def _arff_kind(kind: pa.DataType, values: Iterable[str] | None) -> str:
    """ARFF declares every column's kind, so text gets the one that all its values agree on."""
    values = ["false", "true"] if kind == pa.bool_() else values
    if values is None:
        return "string" if kind in (NOMINAL, pa.string(), pa.binary(), pa.int64()) else "numeric"
    if kind == pa.string():
        readings = [read_text(value) for value in values if not is_blank(value)]
        if not all(reading.kind in (kinds.TEXT, kinds.BOOLEAN) for reading in readings):
            is_numeric = all(
                r.kind not in (kinds.CODE, kinds.BOOLEAN) and abs(r.number) < INEXACT for r in readings
            )
            return "numeric" if is_numeric else "string"
        if any(map(is_missing, values)):
            return "string"
    return f"{{{','.join(map(_arff_word, values))}}}"


def _write_arff(name: str, survey: _Survey, batches: Iterable[pa.RecordBatch], out: IO[bytes]) -> None:
    header = [f"@relation {_arff_word(name)}", ""]
    numeric = set()
    for field in [*survey.schema, pa.field(survey.label, NOMINAL)]:
        kind = _arff_kind(field.type, survey.values.get(field.name))
        if kind == "numeric":
            numeric.add(field.name)
        header.append(f"@attribute {_arff_word(field.name)} {kind}")
    out.write("\n".join([*header, "", "@data", ""]).encode())
    for batch in batches:
        out.write(_lines(_converted(batch, as_numbers, lambda field: field.name in numeric), _arff_word, "?"))
        out.write(b"\n")


def _write_csv(name: str, survey: _Survey, batches: Iterable[pa.RecordBatch], out: IO[bytes]) -> None:
    for number, batch in enumerate(batches):
        if not number:
            out.write(f"{','.join(map(_csv_cell, batch.schema.names))}\n".encode())
        # As text, a negative duration would look like a formula.
        batch = _converted(batch, as_numbers, lambda field: pa.types.is_duration(field.type))
        out.write(_lines(batch, _csv_cell, ""))
        out.write(b"\n")


def _write_json_lines(name: str, survey: _Survey, batches: Iterable[pa.RecordBatch], out: IO[bytes]) -> None:
    import orjson

    for batch in batches:
        batch = _converted(
            batch, as_text, lambda field: pa.types.is_temporal(field.type) or field.type == pa.binary()
        )
        out.write(b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in batch.to_pylist()))


def _write_parquet(name: str, survey: _Survey, batches: Iterable[pa.RecordBatch], out: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    rest = iter(batches)
    first = next(rest)
    with ParquetWriter(out, first.schema, compression="zstd") as writer:
        writer.write_batch(first)
        for batch in rest:
            writer.write_batch(batch)


WRITERS = {"arff": _write_arff, "csv": _write_csv, "jsonl": _write_json_lines, "parquet": _write_parquet}


def write(
    source: Source, out: IO[bytes], file_format: str, progress: Callable[[int, int], object] | None = None
) -> int:
    """Write all rows, with the label last, and return their number.

    The source is read twice, first to find its columns and their values. `progress` is told the rows written
    and their total. ARFF gets no keys or times, which MOA would learn from.
    """
    survey = _Survey.of(source)
    if not survey.rows:
        raise SourceError(f"{source.name} has no rows.")

    def batches() -> Iterator[pa.RecordBatch]:
        done = 0
        for rows in source.batches():
            yield survey.batch(rows, with_keys_and_times=file_format != "arff")
            done += len(rows)
            if progress:
                progress(done, survey.rows)

    WRITERS[file_format](source.name, survey, batches(), out)
    return survey.rows
