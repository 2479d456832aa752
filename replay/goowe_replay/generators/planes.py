from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from goowe_replay.generators.base import Block, Features, Generator, Random, numbered


@dataclass(kw_only=True)
class SEA(Generator):
    function: int = 1
    noise: int = 10

    classes = ("groupA", "groupB")

    def features(self) -> Features:
        return dict.fromkeys(numbered("attrib", 3))

    def blocks(self, random: Random, size: int) -> Iterator[Block]:
        threshold = (8, 9, 7, 9.5)[self.function - 1]
        while True:
            x = 10 * random.random((3, size))
            yield list(x), (x[0] + x[1] > threshold) ^ (100 * random.random(size) < self.noise)


@dataclass(kw_only=True)
class Hyperplane(Generator):
    change: float = 0.0

    classes = ("class1", "class2")

    def features(self) -> Features:
        return dict.fromkeys(numbered("att", 10))

    def blocks(self, random: Random, size: int) -> Iterator[Block]:
        weights, directions = random.random((10, 1)), np.ones((10, 1))
        while True:
            x = random.random((10, size))
            directions = directions[:, -1:] * np.cumprod(
                np.where(random.random((10, size)) < 0.1, -1, 1), axis=1
            )
            weights = weights[:, -1:] + self.change * np.cumsum(directions, axis=1)
            yield list(x), (((x - 0.5) * weights).sum(axis=0) >= 0) ^ (random.random(size) < 0.05)
