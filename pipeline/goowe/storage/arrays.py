"""Saving a learner's parts as named arrays, and checking them on the way back.

Kernels check no bounds, so whatever serves as an index must be checked here.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from goowe.errors import GooweError
from goowe.storage.archive import Arrays

LARGEST = float(np.finfo(np.float64).max)


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays of one part, under names that `Saved.part(prefix)` finds."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def enlarged(array: NDArray[Any], shape: tuple[int, ...], fill: float = 0) -> NDArray[Any]:
    """A new array of `shape` with `array` in its first corner."""
    result = np.full(shape, fill, array.dtype) if fill else np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


class Saved:
    """Arrays that are not yet trusted."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        self._arrays, self._prefix = arrays, prefix

    def part(self, prefix: str) -> "Saved":
        return Saved(self._arrays, f"{self._prefix}{prefix}.")

    def require(self, sound: Any, name: str) -> None:
        """Refuse the array `name` unless all of `sound` is true."""
        if not np.all(sound):
            raise GooweError(
                f"The saved model is damaged: its array {self._prefix}{name} is missing or unsound."
            )

    def take(
        self,
        name: str,
        dtype: DTypeLike,
        shape: tuple[int | None, ...],
        low: float = -LARGEST,
        high: float = LARGEST,
        missing: bool = False,
    ) -> NDArray[Any]:
        """A copy of an array with values from `low` to `high`, or NaN if `missing`. None is any length."""
        self.require(self._prefix + name in self._arrays, name)
        array = np.array(self._arrays[self._prefix + name], order="C")
        self.require(array.dtype == dtype and array.ndim == len(shape), name)
        self.require([wanted in (None, got) for wanted, got in zip(shape, array.shape, strict=True)], name)
        within = (array >= np.float64(low)) & (array <= np.float64(high))
        self.require(within | np.isnan(array) if missing else within, name)
        return array

    def count(self, name: str, low: int = 0, high: int = 2**62) -> int:
        """A whole number that was saved as `np.array(number, np.int64)`."""
        return int(self.take(name, np.int64, (), low, high))
