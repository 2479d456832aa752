"""Every row's prediction, probabilities, alert and reasons, as CSV, Parquet or JSON Lines."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from goowe.errors import GooweError
from goowe.evaluation.prequential import Progress

Batches = Iterable[pa.RecordBatch]

_SPOOLED = pa.schema({"key": pa.string(), "predicted": pa.int32(), "probabilities": pa.list_(pa.float64())})
_REASON = pa.struct({"field": pa.string(), "value": pa.string(), "effect": pa.float64(), "text": pa.string()})
_BATCH_CELLS = 1 << 19
_FORMULA, _SIGNED_NUMBER = r"^(\s*[-=+@]|[\t\r])", r"^[-+]\d*\.?\d+([eE][-+]?\d+)?$"


class ScoreFile:
    """A header names all classes, and one may first come at the end. So rows wait in a temporary file."""

    def __init__(self, path: Path, with_alerts: bool = False, with_reasons: bool = False) -> None:
        if path.suffix.lower() not in _WRITERS:
            raise GooweError(
                f"The name of {path} must end in one of {', '.join(_WRITERS)}, to give its format."
            )
        self._path = path
        try:
            self._spool = tempfile.TemporaryFile(dir=path.absolute().parent)  # noqa: SIM115
        except OSError as error:
            raise GooweError(f"Cannot write {path}: {error.strerror}.") from error
        # Reasons wait as JSON.
        self._decisions = [("alert", pa.bool_())] * with_alerts + [("reasons", pa.string())] * with_reasons
        self._spooled = pa.schema([*_SPOOLED, *self._decisions])
        self._writer = pa.ipc.new_stream(self._spool, self._spooled)

    def add(self, progress: Progress) -> None:
        rows, width = progress.probabilities.shape
        keys = pa.nulls(rows, pa.string()) if progress.keys is None else progress.keys
        offsets = np.arange(rows + 1, dtype=np.int32) * width
        lists = pa.ListArray.from_arrays(offsets, progress.probabilities.ravel())
        columns = [keys, progress.predicted, lists]
        if "alert" in self._spooled.names:
            columns.append(progress.output.alerts)
        if "reasons" in self._spooled.names:
            texts = [b"[]"] * rows
            for row, reasons in (progress.output.reasons or {}).items():
                texts[row] = orjson.dumps(reasons)
            columns.append(pa.array(texts, pa.string()))
        self._writer.write_batch(pa.record_batch(columns, self._spooled))

    def finish(self, classes: Sequence[str]) -> None:
        """Write the file; a failure part-way leaves any earlier one whole."""
        fields = {"row": pa.int64(), "key": pa.string(), "predicted": pa.string()}
        schema = pa.schema(fields | {f"p_{name}": pa.float64() for name in classes} | dict(self._decisions))
        partial = Path(f"{self._path}.{os.getpid()}.partial")
        try:
            self._writer.close()
            self._spool.seek(0)
            with pa.OSFile(str(partial), "w") as out:
                _WRITERS[self._path.suffix.lower()](self._batches(classes, schema), schema, out)
            partial.replace(self._path)
        except OSError as error:
            raise GooweError(f"Cannot write {self._path}: {error.strerror or error}.") from error
        finally:
            self._spool.close()
            partial.unlink(missing_ok=True)

    def _batches(self, classes: Sequence[str], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        names, done, most = pa.array(classes, pa.string()), 0, _BATCH_CELLS // len(schema)
        for step in pa.ipc.open_stream(self._spool):
            for start in range(0, len(step), most):
                keys, predicted, lists, *decisions = step[start : start + most].columns
                shares = lists.flatten().to_numpy().reshape(len(keys), len(lists[0]))
                columns = [pa.array(column, mask=np.isnan(column)) for column in shares.T]
                columns += [pa.nulls(len(keys), pa.float64())] * (len(classes) - len(columns))
                said = names.take(pc.if_else(pc.less(predicted, 0), None, predicted))
                yield pa.record_batch(
                    [np.arange(done, done + len(keys)), keys, said, *columns, *decisions], schema
                )
                done += len(keys)


def spreadsheet_text(texts: pa.StringArray) -> pa.StringArray:
    """With an apostrophe before whatever a spreadsheet would run as a formula."""
    formula = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _SIGNED_NUMBER)
    )
    return pc.if_else(formula, pc.binary_join_element_wise("'", texts, ""), texts)


def _write_csv(batches: Batches, schema: pa.Schema, out: pa.NativeFile) -> None:
    from pyarrow import csv

    with csv.CSVWriter(out, schema) as writer:
        for batch in batches:
            columns = [spreadsheet_text(each) if each.type == pa.string() else each for each in batch.columns]
            writer.write_batch(pa.record_batch(columns, schema))


def _write_parquet(batches: Batches, schema: pa.Schema, out: pa.NativeFile) -> None:
    from pyarrow import parquet

    if (place := schema.get_field_index("reasons")) >= 0:
        schema = schema.set(place, pa.field("reasons", pa.list_(_REASON)))
        batches = (pa.record_batch([*each.columns[:place], _nested(each[place])], schema) for each in batches)
    with parquet.ParquetWriter(out, schema, use_dictionary=["predicted"]) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _nested(reasons: pa.StringArray) -> pa.ListArray:
    """A Parquet column has one type, so every value becomes text."""
    rows = [orjson.loads(text) for text in reasons.to_pylist()]
    for reason in (reason for row in rows for reason in row if reason["value"] is not None):
        reason["value"] = str(reason["value"])
    return pa.array(rows, pa.list_(_REASON))


def _write_json_lines(batches: Batches, schema: pa.Schema, out: pa.NativeFile) -> None:
    names = [
        f"{',' if place else '{'}{orjson.dumps(name).decode()}:" for place, name in enumerate(schema.names)
    ]
    for batch in batches:
        values = [batch[name] if name == "reasons" else _json_values(batch[name]) for name in schema.names]
        parts = [part for pair in zip(names, values, strict=True) for part in pair]
        lines = pc.binary_join_element_wise(*parts, "}\n", "")
        out.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def _json_values(column: pa.Array) -> pa.StringArray:
    if column.type != pa.string():
        return column.cast(pa.string()).fill_null("null")
    if pc.any(pc.match_substring_regex(column, r'["\\\x00-\x1f]')).as_py():
        return pa.array(map(orjson.dumps, column.to_pylist()), pa.string())
    return pc.binary_join_element_wise('"', column, '"', "").fill_null("null")


_WRITERS = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
