"""Named arrays and Arrow batches as bytes. Nothing is ever pickled."""

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def write_arrays(arrays: Mapping[str, NDArray[Any]]) -> memoryview:
    """A zstd-compressed NumPy archive."""
    compressed = pa.BufferOutputStream()
    with pa.CompressedOutputStream(compressed, "zstd") as stream:
        np.savez(stream, allow_pickle=False, **arrays)
    return memoryview(compressed.getvalue())


def read_arrays(payload: memoryview) -> Arrays:
    plain = pa.input_stream(payload, compression="zstd").read()
    with np.load(io.BytesIO(plain), allow_pickle=False) as archive:
        return dict(archive)


def write_batch(batch: pa.RecordBatch, sink: pa.NativeFile, compression: str | None = None) -> None:
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)


def read_batch(source: pa.NativeFile | memoryview) -> pa.RecordBatch:
    return pa.ipc.open_stream(source, options=pa.ipc.IpcReadOptions(use_threads=False)).read_next_batch()


def json_array(value: Any) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value, sort_keys=True).encode(), np.uint8)


def from_json_array(array: NDArray[np.uint8]) -> Any:
    return json.loads(array.tobytes())


def nest(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """The reverse of `nest`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
