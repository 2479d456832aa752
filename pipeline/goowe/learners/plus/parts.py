"""What the parts of goowe-plus have in common: state that widens, saves and loads by one description."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from goowe.native.simd import LANES, exp2, load, maximum, splat, store, total
from goowe.native.structs import Floats, Struct, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Saved, enlarged

Singles = Annotated[NDArray[np.float32], np.dtype(np.float32)]

# One row's scores are an array (classes, COLUMNS): a column for each member, then one for each vote.
COLUMNS = 16
# Added to whatever only decays, which would otherwise end as a slow subnormal number.
TINY = 1e-12
MOST_ROWS = 2**62


class Field(NamedTuple):
    """A piece of state: an array or, with no shape, a number. Kernels rely on its bounds."""

    shape: tuple[int, ...] = ()
    low: float = -1e15
    high: float = 1e15
    dtype: DTypeLike = np.float64
    start: float = 0


def counter(high: int = MOST_ROWS, low: int = 0, start: int = 0) -> Field:
    return Field((), low, high, np.int64, start)


class Part(Struct):
    """A subclass describes its state in `_fields`, and makes all that is derived or scratch in `_prepare`."""

    def _fields(self, features: int, classes: int) -> dict[str, Field]:
        raise NotImplementedError

    def _prepare(self, nominal: NDArray[np.bool_], classes: int) -> None:
        raise NotImplementedError

    def widen(self, nominal: NDArray[np.bool_], classes: int) -> None:
        known = vars(self).get("described", {})
        self.described = self._fields(len(nominal), classes)
        for name, field in self.described.items():
            if name not in known:
                self._set(name, np.full(field.shape, field.start, field.dtype))
            elif field.shape != known[name].shape:
                self._set(name, enlarged(getattr(self, name), field.shape, field.start))
        self._prepare(nominal, classes)

    def to_arrays(self) -> Arrays:
        return {name: np.array(getattr(self, name), field.dtype) for name, field in self.described.items()}

    def load(self, saved: Saved, nominal: NDArray[np.bool_], classes: int) -> None:
        self.described = self._fields(len(nominal), classes)
        for name, field in self.described.items():
            self._set(name, saved.take(name, field.dtype, field.shape, field.low, field.high))
        self._prepare(nominal, classes)

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))

    def _set(self, name: str, array: NDArray[Any]) -> None:
        setattr(self, name, array if array.ndim else array.item())


@linked
def softmax(logits: Floats, count: int) -> None:
    """Turn logits to base 2 into probabilities. What follows them, up to a whole vector, becomes 0."""
    top = logits[0]
    for at in range(1, count):
        top = max(top, logits[at])
    for at in range(count, (count + LANES - 1) // LANES * LANES):
        logits[at] = -np.inf
    mass = splat(0.0)
    for at in range(0, count, LANES):
        odds = exp2(maximum(load(logits, at) - top, -200.0))
        store(logits, at, odds)
        mass += odds
    scale = 1.0 / total(mass)
    for at in range(0, count, LANES):
        store(logits, at, load(logits, at) * scale)


@inlined()
def write_column(column: Floats, probabilities: Floats, classes: int) -> None:
    for label in range(classes):
        column[label * COLUMNS] = probabilities[label]


@inlined()
def scramble(number: int) -> int:
    """31 well-mixed bits (the output step of SplitMix64), so that chance needs no generator to be saved."""
    bits = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits >> np.uint64(33)))
