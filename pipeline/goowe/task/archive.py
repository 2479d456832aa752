"""The stored form of models, snapshots and journal entries: versioned, checksummed, and never pickled."""

import hashlib
import io
import json
import struct
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.learners.base import Arrays

FORMAT_VERSION = 1

_MAGIC = b"GOOWE\0"
_ENVELOPE = struct.Struct("<6sH32s")


class UnreadableError(GooweError):
    """Stored state that this release must not use. The message reads on from the name of what was read."""


def seal(payload: bytes | memoryview) -> bytes:
    return _ENVELOPE.pack(_MAGIC, FORMAT_VERSION, hashlib.sha256(payload).digest()) + payload


def unseal(sealed: bytes) -> memoryview:
    if len(sealed) < _ENVELOPE.size or not sealed.startswith(_MAGIC):
        raise UnreadableError("is damaged, or was not written by goowe")
    _, version, checksum = _ENVELOPE.unpack_from(sealed)
    if version == 0:
        raise UnreadableError("is damaged: it has no format version")
    if version > FORMAT_VERSION:
        raise UnreadableError(
            f"has format version {version}, and this release reads up to {FORMAT_VERSION}: upgrade goowe"
        )
    payload = memoryview(sealed)[_ENVELOPE.size :]
    if hashlib.sha256(payload).digest() != checksum:
        raise UnreadableError("is damaged: its checksum does not match")
    return payload


def pack(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Named arrays as a sealed, zstd-compressed NumPy archive."""
    plain = io.BytesIO()
    np.savez(plain, allow_pickle=False, **arrays)
    compressed = pa.BufferOutputStream()
    with pa.CompressedOutputStream(compressed, "zstd") as stream:
        stream.write(plain.getbuffer())
    return seal(memoryview(compressed.getvalue()))


def unpack(sealed: bytes) -> Arrays:
    payload = unseal(sealed)
    try:
        plain = pa.input_stream(payload, compression="zstd").read()
        with np.load(io.BytesIO(plain), allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UnreadableError(f"is damaged: {error}") from error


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
