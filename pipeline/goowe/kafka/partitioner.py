"""The partition that Java's producer gives a key, for many keys at once."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_SEED = np.uint32(0x9747B28C)
_MULTIPLIER = np.uint32(0x5BD1E995)


def murmur2_partitions(keys: pa.Array, partitions: int) -> NDArray[np.int64]:
    """`keys` are strings or bytes. A null counts as an empty key."""
    if partitions == 1 or not len(keys):
        return np.zeros(len(keys), np.int64)
    keys = keys.cast(pa.large_binary()).fill_null(b"")
    _, offsets, data = keys.buffers()
    bounds = np.frombuffer(offsets, np.int64)[keys.offset : keys.offset + len(keys) + 1]
    starts, lengths = bounds[:-1], np.diff(bounds)
    padded = data.to_pybytes() + bytes(4)
    word_at = np.ndarray(len(padded) - 3, "<u4", padded, strides=(1,))

    hashes = _SEED ^ lengths.astype(np.uint32)
    unfinished, done = np.arange(len(keys)), 0
    while len(unfinished := unfinished[lengths[unfinished] >= done + 4]):
        word = word_at[starts[unfinished] + done] * _MULTIPLIER
        hashes[unfinished] = hashes[unfinished] * _MULTIPLIER ^ (word ^ word >> 24) * _MULTIPLIER
        done += 4
    left = lengths % 4
    tail = word_at[bounds[1:] - left] & ((1 << 8 * left) - 1).astype(np.uint32)
    hashes = np.where(left > 0, (hashes ^ tail) * _MULTIPLIER, hashes)
    hashes = (hashes ^ hashes >> 13) * _MULTIPLIER
    return ((hashes ^ hashes >> 15) & 0x7FFFFFFF).astype(np.int64) % partitions
