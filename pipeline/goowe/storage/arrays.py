"""The one way to declare saved arrays. Widening, selecting, saving and checked loading follow from it.

Kernels check no bounds, so whatever serves as an index must be declared with its bounds.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from goowe.errors import GooweError
from goowe.storage.archive import Arrays

LARGEST = float(np.finfo(np.float64).max)
MOST_ROWS = 2**62
NO_FEATURES = np.zeros(0, np.bool_)

# For some axes by name, the places along them that stay.
Kept = dict[str, NDArray[np.int64]]
Interlude = Callable[[], None]


class Axis(NamedTuple):
    """A place for each item of `name`, after `before` others, rounded up to a multiple of `multiple`."""

    name: str
    before: int = 0
    multiple: int = 1

    def length(self, items: int) -> int:
        return -(-(self.before + items) // self.multiple) * self.multiple


# The learner's shape gives these their lengths. Any other axis has the length that the file gives it.
FEATURES, NUMERIC, NOMINAL, CLASSES = map(Axis, ("features", "numeric", "nominal", "classes"))


class Field(NamedTuple):
    """A saved array or, with no axes, a number. New places hold `start`.

    With `index_of`, the values are places along that axis. They are renumbered with it, and one whose
    place is dropped becomes `low`. With `missing`, a value may be NaN.
    """

    axes: tuple[Axis | int, ...] = ()
    low: float = -1e15
    high: float = 1e15
    dtype: DTypeLike = np.float64
    start: ArrayLike = 0
    index_of: Axis | None = None
    missing: bool = False

    def shape(self, counts: Mapping[str, int], otherwise: tuple[int, ...]) -> tuple[int, ...]:
        lengths = list(otherwise)
        for place, axis in enumerate(self.axes):
            if not isinstance(axis, Axis):
                lengths[place] = axis
            elif axis.name in counts:
                lengths[place] = axis.length(counts[axis.name])
        return tuple(lengths)

    def blank(self, counts: Mapping[str, int]) -> NDArray[Any]:
        return np.full(self.shape(counts, (0,) * len(self.axes)), self.start, self.dtype)

    def widened(self, array: NDArray[Any], counts: Mapping[str, int]) -> NDArray[Any]:
        shape = self.shape(counts, array.shape)
        return array if shape == array.shape else enlarged(array, shape, self.start)

    def selected(self, array: NDArray[Any], kept: Kept) -> NDArray[Any]:
        for dimension, axis in enumerate(self.axes):
            if isinstance(axis, Axis) and axis.name in kept:
                array = array.take(
                    np.append(np.arange(axis.before), axis.before + kept[axis.name]), dimension
                )
        if self.index_of and self.index_of.name in kept:
            places = kept[self.index_of.name]
            largest = max(int(array.max(initial=0)), int(places.max(initial=0)))
            # The spare last number is for values of -1.
            numbers = np.full(largest + 2, self.low, self.dtype)
            numbers[places] = np.arange(len(places))
            array = np.asarray(numbers[array])
        return self.widened(array, {name: len(places) for name, places in kept.items()})

    def admits(self, array: NDArray[Any], counts: dict[str, int]) -> bool:
        """Whether a stored array is sound. Axes that `counts` lacks are added to it."""
        if array.dtype != self.dtype or array.ndim != len(self.axes):
            return False
        for axis, length in zip(self.axes, array.shape, strict=True):
            if isinstance(axis, Axis):
                counts.setdefault(axis.name, length)
        high = max(counts[self.index_of.name] - 1, 0) if self.index_of else self.high
        within = (array >= np.float64(self.low)) & (array <= np.float64(high))
        if self.missing:
            within |= np.isnan(array)
        return array.shape == self.shape(counts, array.shape) and bool(within.all())


@cache
def counter(high: int = MOST_ROWS, low: int = 0, start: int = 0) -> Field:
    return Field((), low, high, np.int64, start)


def enlarged(array: NDArray[Any], shape: tuple[int, ...], fill: ArrayLike = 0) -> NDArray[Any]:
    """A new array of `shape` with `array` in its first corner."""
    result = np.full(shape, fill, array.dtype) if np.count_nonzero(fill) else np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def _dotted(prefix: str, name: str) -> str:
    return ".".join(filter(None, (prefix, name)))


class Saved:
    """Arrays that are not yet trusted."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        self._arrays, self._prefix = arrays, prefix

    def part(self, name: str) -> Saved:
        return Saved(self._arrays, _dotted(self._prefix, name))

    def require(self, sound: Any, name: str) -> None:
        """Refuse the array `name` unless all of `sound` is true."""
        if not np.all(sound):
            raise GooweError(
                f"The saved model is damaged: its array {_dotted(self._prefix, name)} is missing or unsound."
            )

    def read(self, fields: Mapping[str, Field], counts: Mapping[str, int]) -> Arrays:
        """Checked copies of the declared arrays."""
        arrays, known = {}, dict(counts)
        for name, field in fields.items():
            array = self._arrays.get(_dotted(self._prefix, name))
            self.require(array is not None and field.admits(array, known), name)
            arrays[name] = np.array(array, order="C")
        return arrays

    def take(
        self,
        name: str,
        dtype: DTypeLike,
        shape: tuple[int | None, ...],
        low: float = -LARGEST,
        high: float = LARGEST,
        missing: bool = False,
    ) -> NDArray[Any]:
        """As `read`, for one array outside a learner. None is any length."""
        axes = tuple(Axis(str(place)) if length is None else length for place, length in enumerate(shape))
        return self.read({name: Field(axes, low, high, dtype, missing=missing)}, {})[name]

    def count(self, name: str, low: int = 0, high: int = MOST_ROWS) -> int:
        return int(self.take(name, np.int64, (), low, high))


def _counts(nominal: NDArray[np.bool_], classes: int) -> dict[str, int]:
    features, nominals = len(nominal), int(np.count_nonzero(nominal))
    return {"features": features, "numeric": features - nominals, "nominal": nominals, "classes": classes}


class Stateful:
    """A part of a learner. It comes into being, with every field at its start, when it is first widened.

    A subclass declares its state in `_fields`, and makes all that is derived or scratch in `_prepare`.
    """

    nominal: NDArray[np.bool_]
    features: int
    classes: int

    def _fields(self) -> dict[str, Field]:
        return {}

    def _prepare(self) -> None:
        """It is called whenever the fields or the shape have been set, after the parts' own."""

    def parts(self) -> Mapping[str, Stateful]:
        """The parts within this one, by the prefix of their arrays' names."""
        return {}

    def _pack(self) -> Arrays:
        """The fields as they are declared. With `_unpack`, it is for state that lies otherwise in memory."""
        return {name: np.asarray(getattr(self, name), field.dtype) for name, field in self._fields().items()}

    def _unpack(self, arrays: Arrays) -> None:
        for name, array in arrays.items():
            setattr(self, name, array if array.ndim else array.item())

    def _keep(self, arrays: Arrays, kept: Kept) -> Arrays:
        """Select from the packed fields. A subclass may mend them, and add axes of its own to `kept`."""
        return {name: field.selected(arrays[name], kept) for name, field in self._fields().items()}

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        """Require of loaded fields what their declarations cannot say. The parts are already loaded."""

    def widen(self, nominal: NDArray[np.bool_], classes: int) -> None:
        for part in self.parts().values():
            part.widen(nominal, classes)
        counts, old = _counts(nominal, classes), self._pack() if hasattr(self, "nominal") else {}
        arrays = {
            name: field.widened(old[name], counts) if old else field.blank(counts)
            for name, field in self._fields().items()
        }
        self._become(arrays, nominal, classes)

    def select(self, features: NDArray[np.int64], classes: NDArray[np.int64]) -> None:
        for part in self.parts().values():
            part.select(features, classes)
        stays = np.isin(np.arange(self.features), features)
        kept = {
            "features": features,
            "numeric": np.flatnonzero(stays[~self.nominal]),
            "nominal": np.flatnonzero(stays[self.nominal]),
            "classes": classes,
        }
        self._become(self._keep(self._pack(), kept), self.nominal[features], len(classes))

    def to_arrays(self, make_way: Interlude = lambda: None) -> Arrays:
        """Copies. `make_way` is called after each, and may score rows outside the stream."""
        arrays = {}
        for name, array in self._pack().items():
            arrays[name] = np.array(array, order="C")
            make_way()
        for prefix, part in self.parts().items():
            arrays |= {_dotted(prefix, name): array for name, array in part.to_arrays(make_way).items()}
        return arrays

    def load(self, saved: Saved, nominal: NDArray[np.bool_], classes: int) -> None:
        for prefix, part in self.parts().items():
            part.load(saved.part(prefix), nominal, classes)
        arrays = saved.read(self._fields(), _counts(nominal, classes))
        self._check(arrays, saved)
        self._become(arrays, nominal, classes)

    @property
    def nbytes(self) -> int:
        own = sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))
        return own + sum(part.nbytes for part in self.parts().values())

    def _become(self, arrays: Arrays, nominal: NDArray[np.bool_], classes: int) -> None:
        self.nominal, self.features, self.classes = np.array(nominal, np.bool_), len(nominal), classes
        self._unpack(arrays)
        self._prepare()
