"""Records of one partition as Kafka holds them, by column."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Headers = Sequence[tuple[str, bytes | None]]


@dataclass(frozen=True)
class RawRecords:
    keys: list[bytes | None]
    values: list[bytes | None]
    headers: list[Headers]
    offsets: NDArray[np.int64]
    times: NDArray[np.int64]  # Milliseconds since 1970.

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> "RawRecords":
        return RawRecords(
            self.keys[part], self.values[part], self.headers[part], self.offsets[part], self.times[part]
        )

    @staticmethod
    def concatenate(parts: Sequence["RawRecords"]) -> "RawRecords":
        keys: list[bytes | None] = []
        values: list[bytes | None] = []
        headers: list[Headers] = []
        for part in parts:
            keys += part.keys
            values += part.values
            headers += part.headers
        offsets = np.concatenate([part.offsets for part in parts])
        return RawRecords(keys, values, headers, offsets, np.concatenate([part.times for part in parts]))
