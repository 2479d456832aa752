"""Hashes of join keys and of rows. Checkpoints hold them, so they must never change."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.native.jit import kernel
from goowe.native.splitmix import GAMMA, mix


@kernel(_nrt=False)
def _hash_keys(offsets: NDArray[np.int32], data: NDArray[np.uint8], entries: NDArray[Any]) -> None:
    for i in range(len(entries)):
        start, stop = offsets[i], offsets[i + 1]
        high = low = np.uint64(0)
        for word_start in range(start, stop, 8):
            word = np.uint64(0)
            for at in range(word_start, min(word_start + 8, stop)):
                word = (word << np.uint64(8)) | np.uint64(data[at])
            high = mix(high ^ word) + GAMMA
            low = mix(low + word + np.uint64(0xD1B54A32D192ED03))
        length = np.uint64(stop - start)
        # The top bit is set for every key, so that 0 can mean "no key".
        entries[i]["key_high"] = (mix(high + length) | np.uint64(1 << 63)) if length else np.uint64(0)
        entries[i]["key_low"] = mix(low ^ length) >> np.uint64(32)


def hash_keys(keys: pa.BinaryArray, entries: NDArray[Any]) -> None:
    if not len(keys):
        return
    _, offsets, data = (keys.fill_null(b"") if keys.null_count else keys).buffers()
    start = 0 if keys.null_count else keys.offset
    _hash_keys(
        np.frombuffer(memoryview(offsets).toreadonly(), np.int32)[start:],
        np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8),
        entries,
    )


@kernel(_nrt=False)
def digest_as_version_1(
    x: NDArray[np.float64], bits: NDArray[np.uint64], digests: NDArray[np.uint32]
) -> None:
    """Rows that version 1 stored are known by a hash of `x`. `bits` is `x` viewed as integers."""
    for i in range(len(digests)):
        total = np.uint64(0)
        for column in range(x.shape[1]):
            if x[i, column] == x[i, column]:
                total += mix(bits[i, column] + np.uint64(column + 1) * GAMMA)
        digests[i] = total >> np.uint64(32)
