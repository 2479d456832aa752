"""Parquet files and Avro container files."""

from collections.abc import Iterator
from itertools import islice

import pyarrow as pa

from goowe_replay.errors import SourceError
from goowe_replay.files.input import Input
from goowe_replay.files.nested import batches_of, flattened
from goowe_replay.files.settings import FileSettings
from goowe_replay.files.table import Table
from goowe_replay.rows import batch_rows

_AVRO_RECORDS = 4096


class Parquet(Table):
    def __init__(self, file: Input, settings: FileSettings) -> None:
        from pyarrow.parquet import ParquetFile

        # Buffered, so that a row group of any size is read in flat memory.
        self._parquet = ParquetFile(file.seekable(), buffer_size=1 << 16, pre_buffer=False)
        self.rows = self._parquet.metadata.num_rows

    def batches(self) -> Iterator[pa.RecordBatch]:
        # pandas saves a frame's row numbers as a last column.
        names = [name for name in self._parquet.schema_arrow.names if not name.startswith("__index_level_")]
        size = batch_rows(self._parquet.metadata.num_columns)
        for batch in self._parquet.iter_batches(size, use_threads=False):
            yield from flattened(batch.select(names))


class Avro(Table):
    def __init__(self, file: Input, settings: FileSettings) -> None:
        self._file = file

    def batches(self) -> Iterator[pa.RecordBatch]:
        records = self._records()
        while some := list(islice(records, _AVRO_RECORDS)):
            if not all(isinstance(record, dict) for record in some):
                raise SourceError("its Avro values are not records.")
            for batch in batches_of(some):
                yield from flattened(batch)

    def _records(self) -> Iterator:
        import fastavro

        content = self._file.seekable()
        try:
            yield from fastavro.reader(content)
        except Exception as error:  # A damaged file raises whatever its codec or the decoder meets first.
            raise SourceError(f"it cannot be read as Avro: {error or 'it ends too soon'}.") from error
