"""Parquet files, Arrow (Feather) files and Avro container files."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from goowe_replay.arrays import as_nominal
from goowe_replay.errors import SourceError
from goowe_replay.files.input import Input
from goowe_replay.files.nested import batches_of, flattened
from goowe_replay.files.reader import FormatReader
from goowe_replay.files.settings import FileSettings
from goowe_replay.rows import batch_rows

_AVRO_RECORDS = 4096


class _Columnar(FormatReader):
    """What pandas has saved of a frame, beside its columns, says which are its index and its categories."""

    def __init__(self, schema: pa.Schema) -> None:
        self._index, self._categories = [], set()
        with suppress(ValueError, LookupError, TypeError):
            frame = schema.pandas_metadata
            self._index = frame["index_columns"]
            self._categories = {
                c["field_name"] for c in frame["columns"] if c["pandas_type"] == "categorical"
            }
        self.padding = [name for name in schema.names if name.startswith("__index_level_")]

    def _flat(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        for place, name in enumerate(batch.schema.names):
            if name in self._categories:
                batch = batch.set_column(place, name, batch.column(place).dictionary_encode())
        for flat in flattened(batch):
            self.candidates = self.candidates or [
                name for name in flat.schema.names if name not in self._index
            ]
            yield flat


class Parquet(_Columnar):
    def __init__(self, file: Input, settings: FileSettings) -> None:
        from pyarrow.parquet import ParquetFile

        # Buffered, so that a row group of any size is read in flat memory. In nanoseconds, Spark's INT96
        # times would wrap around after the year 2262.
        self._parquet = ParquetFile(
            file.seekable(), buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="ms"
        )
        self.rows = self._parquet.metadata.num_rows
        super().__init__(self._parquet.schema_arrow)

    def batches(self) -> Iterator[pa.RecordBatch]:
        size = batch_rows(self._parquet.metadata.num_columns)
        for batch in self._parquet.iter_batches(size, use_threads=False):
            yield from self._flat(batch)


class Feather(_Columnar):
    def __init__(self, file: Input, settings: FileSettings) -> None:
        if file.head.startswith(b"ARROW1"):
            reader = pa.ipc.open_file(file.seekable())
            self._batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            self._batches = reader = pa.ipc.open_stream(file.seekable())
        super().__init__(reader.schema)

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self._batches:
            batch.validate(full=True)  # Unlike Parquet, this format hands on the file's offsets unchecked.
            size = batch_rows(batch.num_columns)
            for start in range(0, len(batch), size):
                yield from self._flat(batch[start : start + size])


class Avro(FormatReader):
    def __init__(self, file: Input, settings: FileSettings) -> None:
        self._file = file

    def batches(self) -> Iterator[pa.RecordBatch]:
        records = self._records()
        while some := list(islice(records, _AVRO_RECORDS)):
            if not all(isinstance(record, dict) for record in some):
                raise SourceError("its Avro values are not records.")
            for flat in chain.from_iterable(map(flattened, batches_of(some))):
                columns = zip(flat.schema.names, flat.columns, strict=True)
                yield (
                    pa.record_batch(
                        {
                            name: as_nominal(column) if self._is_enum(name) else column
                            for name, column in columns
                        }
                    )
                    if flat.num_columns
                    else flat
                )

    def _records(self) -> Iterator:
        import fastavro

        content = self._file.seekable()
        try:
            reader = fastavro.reader(content)
            self._schema = fastavro.schema.expand_schema(reader.writer_schema)
            yield from reader
        except Exception as error:  # A damaged file raises whatever its codec or the decoder meets first.
            raise SourceError(f"it cannot be read as Avro: {error or 'it ends too soon'}.") from error

    def _is_enum(self, name: str) -> bool:
        return _leads_to_enum(self._schema, name.split("."))


def _leads_to_enum(schema: Any, path: list[str]) -> bool:
    if isinstance(schema, list):
        branches = [branch for branch in schema if branch != "null"]
        return len(branches) == 1 and _leads_to_enum(branches[0], path)
    if not isinstance(schema, dict) or not path:
        return isinstance(schema, dict) and schema["type"] == "enum"
    inner = next((field["type"] for field in schema.get("fields", ()) if field["name"] == path[0]), None)
    return _leads_to_enum(inner or schema.get("items") or schema.get("values"), path[1:])
