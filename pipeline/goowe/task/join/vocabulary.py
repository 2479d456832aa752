"""Labels as the numbers by which the join's kernels know them."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.limits import MAX_CLASSES
from goowe.records.distinct import distinct_values
from goowe.task.join.state import BAD_LABEL
from goowe.values import same_class

_HASHES = (1 << 31) - MAX_CLASSES
_LONGEST_BOOLEAN = len("false")


class Vocabulary:
    """A label's number is a hash of its name, so ever-new labels leave nothing behind.

    The names that a warm start or version 1 brought are `numbered`, as two of them may differ only in case.
    """

    def __init__(self, numbered: Sequence[str] = ()) -> None:
        self.numbered: list[str] = []
        self._exact: dict[str, int] = {}
        self._folded: dict[str, int] = {}
        for name in numbered:
            self._number_in_turn(name)

    def _number_in_turn(self, name: str) -> int:
        if name not in self._exact and len(self.numbered) < MAX_CLASSES:
            self._exact[name] = len(self.numbered)
            self._folded.setdefault(_folded(name), len(self.numbered))
            self.numbered.append(name)
        return self._exact.get(name, BAD_LABEL)

    def number(self, name: str, as_version_1: bool = False) -> int:
        if as_version_1 or name in self._exact:
            return self._number_in_turn(name)
        folded = _folded(name)
        return self._folded.get(folded, MAX_CLASSES + zlib.crc32(folded.encode(errors="replace")) % _HASHES)

    def fill_in(
        self, entries: NDArray[Any], labels: pa.StringArray, allowed: Sequence[str], as_version_1: bool
    ) -> None:
        """Give each entry its label's number, and its truth as the digest."""
        names, codes = distinct_values(labels)
        if allowed:
            names = [same_class(name, allowed) for name in names]
        numbers = [
            self.number(name, as_version_1) if not allowed or name in allowed else BAD_LABEL for name in names
        ]
        entries["label"] = np.array([*numbers, BAD_LABEL], np.int32)[codes]
        entries["digest"] = np.array([*map(truth_of, names), 0], np.uint32)[codes]


def _folded(name: str) -> str:
    return name.casefold() if len(name) > 1 else name


def truth_of(name: str) -> int:
    """1 for a spelling of false, 2 for one of true, and else 0."""
    return _truth_of_short(name) if len(name) <= _LONGEST_BOOLEAN else 0


@lru_cache(maxsize=4 * MAX_CLASSES)
def _truth_of_short(name: str) -> int:
    return {"false": 1, "true": 2}.get(same_class(name, ("false", "true")), 0)
