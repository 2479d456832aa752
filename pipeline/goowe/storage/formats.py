"""The kinds of stored payload. Each has its own version, and is read through the migrations since then."""

import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
import pyarrow as pa

from goowe.storage.archive import Arrays, read_arrays, read_batch, write_arrays, write_batch
from goowe.storage.envelope import UnreadableError, seal, unseal
from goowe.storage.version_2 import checkpoint, columns, learner, quality, task


@dataclass(frozen=True)
class Format[Payload]:
    """`migrations[0]` are the functions that lead, in turn, from version 1 to version 2, and so on."""

    encode: Callable[[Payload], bytes | memoryview]
    decode: Callable[[memoryview], Payload]
    migrations: Sequence[Sequence[Callable[[Payload], Payload]]]

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def write(self, payload: Payload) -> bytes:
        return seal(self.encode(payload), self.version)

    def read(self, sealed: bytes) -> Payload:
        """The payload in the newest version, whichever it was written in."""
        encoded, version = unseal(sealed, self.version)
        try:
            payload = self.decode(encoded)
            for migrations in self.migrations[version - 1 :]:
                for migrate in migrations:
                    payload = migrate(payload)
        except (OSError, EOFError, zipfile.BadZipFile, LookupError, TypeError, ValueError) as error:
            raise UnreadableError(f"is damaged: {error}") from error
        return payload


def _write_segment(segment: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    write_batch(segment, sink, "lz4")
    return memoryview(sink.getvalue())


def _write_entry(entry: dict[str, Any]) -> bytes:
    return orjson.dumps(entry, option=orjson.OPT_SERIALIZE_NUMPY)


_MODEL_TO_2 = learner.migrate_model, columns.migrate_model, task.migrate_model

MODEL = Format[Arrays](write_arrays, read_arrays, [_MODEL_TO_2])
# A snapshot holds a model, so each new version of the model is one of the snapshot too.
SNAPSHOT = Format[Arrays](
    write_arrays,
    read_arrays,
    [(*_MODEL_TO_2, task.migrate_snapshot, quality.migrate_snapshot, checkpoint.migrate_snapshot)],
)
ORDER = Format[dict[str, Any]](_write_entry, orjson.loads, [])
CATALOGUE = Format[dict[str, Any]](_write_entry, orjson.loads, [])
SEGMENT = Format[pa.RecordBatch](_write_segment, read_batch, [(task.migrate_segment,)])
JOURNAL_ENTRY = Format[dict[str, Any]](
    _write_entry, orjson.loads, [(task.migrate_entry, quality.migrate_entry, checkpoint.migrate_entry)]
)
