"""Generators whose class is a short rule over uniform features: SEA, Sine, STAGGER and Hyperplane."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from goowe_replay.errors import SourceError
from goowe_replay.generators.base import (
    MAX_COUNT,
    Block,
    Features,
    Generator,
    Random,
    numbered,
    option,
    percent_of,
)


@dataclass(kw_only=True)
class SEA(Generator):
    """Three features from 0 to 10; the class says whether the first two sum past a threshold.

    Street and Kim, 2001.
    """

    function: int = option("f", 1, 1, 4)
    noise_percent: float = option("p", 10.0, 0, 100)

    classes = ("groupA", "groupB")

    def features(self) -> Features:
        return dict.fromkeys(numbered("attrib", 3))

    def blocks(self, random: Random, size: int) -> Iterator[Block]:
        threshold = (8, 9, 7, 9.5)[self.function - 1]
        while True:
            x = 10 * random.random((3, size))
            yield list(x), (x[0] + x[1] > threshold) ^ percent_of(random, size, self.noise_percent)


@dataclass(kw_only=True)
class Sine(Generator):
    """Whether a point lies under a sine curve. Functions 2 and 4 reverse the classes of 1 and 3.

    Gama, Medas, Castillo and Rodrigues, 2004.
    """

    function: int = option("f", 1, 1, 4)
    only_relevant: bool = option("s", False)

    classes = ("positive", "negative")

    def features(self) -> Features:
        return dict.fromkeys(numbered("att", 2 if self.only_relevant else 4))

    def blocks(self, random: Random, size: int) -> Iterator[Block]:
        while True:
            x = random.random((len(self.features()), size))
            curve = np.sin(x[0]) if self.function <= 2 else 0.5 + 0.3 * np.sin(3 * np.pi * x[0])
            yield list(x), (x[1] >= curve) ^ (self.function % 2 == 0)


@dataclass(kw_only=True)
class STAGGER(Generator):
    """Small and red; green or a circle; not small.

    Schlimmer and Granger, 1986.
    """

    function: int = option("f", 1, 1, 3)

    classes = ("false", "true")

    def features(self) -> Features:
        return {
            "size": ["small", "medium", "large"],
            "color": ["red", "blue", "green"],
            "shape": ["circle", "square", "triangle"],
        }

    def blocks(self, random: Random, size: int) -> Iterator[Block]:
        while True:
            x = random.integers(3, size=(3, size), dtype=np.int32)
            small, red, green, circle = x[0] == 0, x[1] == 0, x[1] == 2, x[2] == 0
            yield list(x), (small & red, green | circle, ~small)[self.function - 1]


@dataclass(kw_only=True)
class Hyperplane(Generator):
    """The side of a plane through the middle of the unit cube, whose weights take a random walk.

    Hulten, Spencer and Domingos, 2001.
    """

    class_count: int = option("c", 2, 2, 2)
    attributes: int = option("a", 10, 1, MAX_COUNT)
    drifting_attributes: int = option("k", 2, 0, MAX_COUNT)
    change: float = option("t", 0.0, 0, 1)
    noise_percent: float = option("n", 5.0, 0, 100)
    reversal_percent: float = option("s", 10.0, 0, 100)

    classes = ("class1", "class2")

    def __post_init__(self) -> None:
        if self.change and self.drifting_attributes > self.attributes:
            raise SourceError(
                f"A hyperplane of {self.attributes} attributes (-a) "
                f"cannot have {self.drifting_attributes} that drift (-k)."
            )

    def features(self) -> Features:
        return dict.fromkeys(numbered("att", self.attributes))

    def blocks(self, random: Random, size: int) -> Iterator[Block]:
        drifting = self.drifting_attributes if self.change else 0
        weights = random.random(self.attributes)
        falling = np.zeros((drifting, 1), bool)
        while True:
            x = random.random((self.attributes, size))
            reversals = percent_of(random, (drifting, size), self.reversal_percent)
            falling = falling[:, -1:] ^ np.logical_xor.accumulate(reversals, axis=1)
            side = np.zeros(size)
            for attribute, weight in enumerate(weights):
                if attribute < drifting:
                    weight = weight + self.change * np.cumsum(1 - 2 * falling[attribute].view(np.int8))
                    weights[attribute] = weight[-1]
                side += weight * (x[attribute] - 0.5)
            yield list(x), (side >= 0) ^ percent_of(random, size, self.noise_percent)
