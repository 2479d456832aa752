"""Which fields matter overall: their shares of the effects, in the rows that were explained lately."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

_HALF_LIFE = 2000  # Explained rows.
_MOST_KEPT, _MOST_SHOWN = 256, 20


class Importance:
    def __init__(self, rows: int = 0, sums: Iterable[tuple[str, float]] = ()) -> None:
        self._rows, self._sums = rows, dict(sums)

    def add(self, sizes: Mapping[str, float]) -> None:
        sums = self._sums
        for name, size in sizes.items():
            sums[name] = sums.get(name, 0.0) + size
        self._rows += 1
        if self._rows % _HALF_LIFE == 0:
            self._sums = {name: size / 2 for name, size in Counter(sums).most_common(_MOST_KEPT)}

    def shares(self) -> dict[str, float]:
        total = sum(self._sums.values())
        return {name: size / total for name, size in Counter(self._sums).most_common(_MOST_SHOWN) if total}

    def to_list(self) -> list[Any]:
        """The constructor's arguments."""
        return [self._rows, list(self._sums.items())]
