"""The partition that Java's producer gives a key, for many keys at once."""

import numpy as np
import pyarrow as pa

from goowe.native.jit import kernel
from goowe.records.cells import Bytes, Longs, int64, offsets_and_bytes

_SEED, _MULTIPLIER, _WORD = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


def murmur2_partitions(keys: pa.Array, partitions: int) -> Longs:
    """`keys` are strings or bytes. A null counts as an empty key."""
    hashes = np.zeros(len(keys), np.int64)
    if partitions > 1 and len(keys):
        bounds, data = offsets_and_bytes(keys.cast(pa.large_binary()).fill_null(b""))
        _murmur2(data.copy(), bounds, hashes)  # Arrow's own may be read-only, which would be compiled apart.
    return (hashes & 0x7FFFFFFF) % partitions


@kernel(_nrt=False)
def _murmur2(data: Bytes, bounds: Longs, hashes: Longs) -> None:
    for index in range(len(hashes)):
        end = bounds[index + 1]
        state = _SEED ^ end - bounds[index]
        for at in range(bounds[index], end, 4):
            word = 0
            for byte in range(min(4, end - at)):
                word |= int64(data[at + byte]) << 8 * byte
            if at + 4 <= end:
                word = word * _MULTIPLIER & _WORD
                state = (state * _MULTIPLIER ^ (word ^ word >> 24) * _MULTIPLIER) & _WORD
            else:
                state = (state ^ word) * _MULTIPLIER & _WORD
        state = (state ^ state >> 13) * _MULTIPLIER & _WORD
        hashes[index] = state ^ state >> 15
