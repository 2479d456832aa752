"""What all generators share: seeding, and turning arrays into batches."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from goowe_replay.rows import Rows, Source, batch_rows

Random = np.random.Generator
# One array a feature (floats, or the codes of a nominal feature), and the code of each row's class.
Block = tuple[Sequence[np.ndarray], np.ndarray]
# Each feature's name, with its values if it is nominal.
Features = dict[str, list[str] | None]


def numbered(prefix: str, count: int, first: int = 1) -> list[str]:
    return [f"{prefix}{number}" for number in range(first, first + count)]


@dataclass(kw_only=True)
class Generator(Source):
    """An endless stream, drawn in blocks whose size depends on nothing but its width."""

    seed: int = 1
    instance_seed: int = 1

    classes: ClassVar[Sequence[str]]

    @abstractmethod
    def features(self) -> Features: ...

    @abstractmethod
    def blocks(self, random: Random, size: int) -> Iterator[Block]: ...

    def batches(self) -> Iterator[Rows]:
        features = self.features()
        values = [names and pa.array(names) for names in features.values()]
        classes = pa.array(self.classes)
        random = np.random.default_rng([self.seed, self.instance_seed, 0])
        for columns, labels in self.blocks(random, batch_rows(len(features))):
            arrays = [
                pa.array(column, pa.float64())
                if names is None
                else pa.DictionaryArray.from_arrays(column.astype(np.int32), names, safe=False)
                for column, names in zip(columns, values, strict=True)
            ]
            yield Rows(pa.record_batch(arrays, names=list(features)), classes.take(labels.astype(np.int32)))
