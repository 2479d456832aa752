"""What all generators share: options, seeding, and turning arrays into batches."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from goowe_replay.rows import Rows, Source, batch_rows

Random = np.random.Generator
# One array a feature (floats, or the codes of a nominal feature), and the code of each row's class.
Block = tuple[Sequence[np.ndarray], np.ndarray]
# Each feature's name, with its values if it is nominal.
Features = dict[str, list[str] | None]

MAX_SEED = 2**63
MAX_COUNT = 4096


def option(letter: str, default: Any, low: float = 0, high: float = MAX_SEED) -> Any:
    """A field that MOA's option strings set with `-letter`. A number must lie from `low` to `high`."""
    return field(default=default, metadata={"letter": letter, "low": low, "high": high})


def numbered(prefix: str, count: int, first: int = 1) -> list[str]:
    return [f"{prefix}{number}" for number in range(first, first + count)]


def percent_of(random: Random, shape: int | tuple[int, int], percent: float) -> np.ndarray:
    """A mask that is true with that chance."""
    return random.random(shape, dtype=np.float32) < percent / 100


@dataclass(kw_only=True)
class Generator(Source):
    """An endless stream, drawn in blocks whose size depends on nothing but its width.

    `seed` is the run's. It is mixed with the generator's own seeds, so that one number changes the concept
    and the rows of every generator in a recipe, while they stay different from each other.
    """

    seed: int = 1
    instance_seed: int = option("i", 1)

    endless = True

    @abstractmethod
    def features(self) -> Features: ...

    @abstractmethod
    def blocks(self, random: Random, size: int) -> Iterator[Block]: ...

    def model_random(self, model_seed: int) -> Random:
        return np.random.default_rng([self.seed, model_seed, 1])

    def batches(self) -> Iterator[Rows]:
        features = self.features()
        values = [names and pa.array(names) for names in features.values()]
        classes = pa.array(self.classes)
        random = np.random.default_rng([self.seed, self.instance_seed, 2])
        for columns, labels in self.blocks(random, batch_rows(len(features))):
            arrays = [
                pa.array(np.ascontiguousarray(column, np.float64))
                if names is None
                else pa.DictionaryArray.from_arrays(column.astype(np.int32), names, safe=False)
                for column, names in zip(columns, values, strict=True)
            ]
            yield Rows(pa.record_batch(arrays, names=list(features)), classes.take(labels.astype(np.int32)))
