"""Writes a source as ARFF, CSV, JSON Lines or Parquet."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe_replay.errors import SourceError
from goowe_replay.names import UniqueNames
from goowe_replay.rows import NOMINAL, Rows, Source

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
    def of(cls, source: Source) -> "_Survey":
        fields: dict[str, pa.Field] = {}
        values: dict[str, dict[str, None] | None] = {"": dict.fromkeys(source.classes)}
        count = 0
        for rows in source.batches():
            count += len(rows)
            fields |= {field.name: field for field in rows.features.schema}
            nominal = {
                field.name: rows.features[field.name].dictionary
                for field in rows.features.schema
                if field.type == NOMINAL
            }
            for name, some in (nominal | {"": rows.labels.unique().drop_null()}).items():
                if (known := values.setdefault(name, {})) is not None:
                    known.update(dict.fromkeys(some.to_pylist()))
                    values[name] = known if len(known) <= _MAX_DECLARED_VALUES else None
        label = next(name for name in ("label", "class", "target", "label_") if name not in fields)
        values[label] = values.pop("")
        return cls(pa.schema(fields.values()), label, values, count)

    def batch(self, rows: Rows, with_keys_and_times: bool) -> pa.RecordBatch:
        features = rows.widened(self.schema).features
        unique = UniqueNames()
        columns = dict(zip(map(unique.claim, features.schema.names), features.columns, strict=True))
        if with_keys_and_times and rows.keys is not None:
            columns[unique.claim("key")] = rows.keys.dictionary_encode()
        if with_keys_and_times and rows.times is not None:
            columns[unique.claim("time")] = pa.array(rows.times, pa.timestamp("ms", "UTC"))
        return pa.record_batch(columns | {self.label: rows.labels.dictionary_encode()})


def _lines(batch: pa.RecordBatch, quote: Callable[[str], str], missing: str) -> pa.Buffer:
    """Comma-separated rows. Only dictionaries pass through Python, so `quote` runs once for each value."""

    def as_text(column: pa.Array) -> pa.Array:
        if column.type == NOMINAL:
            return pa.array(map(quote, column.dictionary.to_pylist()), pa.string()).take(column.indices)
        text = column.cast(pa.string())
        # Java reads no shorter spelling.
        is_infinite = column.type == pa.float64() and pc.is_inf(column).true_count
        return pc.replace_substring(text, "inf", "Infinity") if is_infinite else text

    lines = pc.binary_join_element_wise(
        *map(as_text, batch.columns), ",", null_handling="replace", null_replacement=missing
    )
    return pc.binary_join(pa.ListArray.from_arrays(np.array([0, len(lines)], np.int32), lines), "\n")[
        0
    ].as_buffer()


def _arff_word(value: str) -> str:
    return value if _ARFF_BARE.fullmatch(value) else f"'{value.translate(_ARFF_ESCAPES)}'"


def _csv_cell(value: str) -> str:
    # A spreadsheet would run this as a formula.
    if _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        value = f"'{value}"
    return '"{}"'.format(value.replace('"', '""')) if re.search(r'[",;|\t\r\n]', value) else value


def _write_arff(name: str, survey: _Survey, batches: Iterable[pa.RecordBatch], out: IO[bytes]) -> None:
    header = [f"@relation {_arff_word(name)}", ""]
    for column in [*survey.schema.names, survey.label]:
        kind = "numeric"
        if column in survey.values:
            values = survey.values[column]
            kind = "string" if values is None else f"{{{','.join(map(_arff_word, values))}}}"
        header.append(f"@attribute {column} {kind}")
    out.write("\n".join([*header, "", "@data", ""]).encode())
    for batch in batches:
        out.write(_lines(batch, _arff_word, "?"))
        out.write(b"\n")


def _write_csv(name: str, survey: _Survey, batches: Iterable[pa.RecordBatch], out: IO[bytes]) -> None:
    for number, batch in enumerate(batches):
        if not number:
            out.write(f"{','.join(batch.schema.names)}\n".encode())
        out.write(_lines(batch, _csv_cell, ""))
        out.write(b"\n")


def _write_json_lines(name: str, survey: _Survey, batches: Iterable[pa.RecordBatch], out: IO[bytes]) -> None:
    import orjson

    for batch in batches:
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
