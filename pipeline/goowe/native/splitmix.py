"""SplitMix64 (Steele, Lea and Flood, 2014). Stored state rests on its values, so they must never change."""

import numpy as np

from goowe.native.jit import kernel

GAMMA = np.uint64(0x9E3779B97F4A7C15)


@kernel(_nrt=False, forceinline=True)
def mix(value: np.uint64) -> np.uint64:
    """The finaliser."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def top_bits(number: int, dropped: int) -> int:
    """The generator's output number `number`, less its `dropped` lowest bits: chance with no state."""
    return int(np.int64(mix(np.uint64(number) * GAMMA) >> np.uint64(dropped)))
