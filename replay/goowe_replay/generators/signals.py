"""Breiman, Friedman, Olshen and Stone's noisy signals (1984): LED and Waveform."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from goowe_replay.generators.base import Block, Features, Generator, Random, numbered, option, percent_of

# For each segment of the display, whether the digits 0 to 9 light it.
_SEGMENTS = {
    "top": "1011011111",
    "upper left": "1000111011",
    "upper right": "1111100111",
    "middle": "0011111011",
    "lower left": "1010001010",
    "lower right": "1101111111",
    "bottom": "1011011011",
}


@dataclass(kw_only=True)
class LED(Generator):
    """The digit on a seven-segment display whose segments fail at random, among 17 irrelevant bits.

    Drift swaps the first segments with irrelevant bits.
    """

    noise_percent: float = option("n", 10.0, 0, 100)
    only_relevant: bool = option("s", False)
    drifting_attributes: int = option("d", 0, 0, 7)

    classes = tuple("0123456789")

    def features(self) -> Features:
        return {name: ["0", "1"] for name in numbered("att", 7 if self.only_relevant else 24)}

    def blocks(self, random: Random, size: int) -> Iterator[Block]:
        lit = np.array([[digit == "1" for digit in digits] for digits in _SEGMENTS.values()])
        width = len(self.features())
        moved = 0 if self.only_relevant else self.drifting_attributes
        places = [segment + 7 * (segment < moved) for segment in range(7)]
        while True:
            digits = random.integers(10, size=size)
            x = random.integers(2, size=(width, size), dtype=bool)
            x[places] = lit[:, digits] ^ percent_of(random, (7, size), self.noise_percent)
            yield list(x), digits


@dataclass(kw_only=True)
class Waveform(Generator):
    """A random mixture of two of three triangular waves, at 21 points, with Gaussian noise.

    Drift swaps pairs of attributes.
    """

    noise_attributes: bool = option("n", False)
    drifting_attributes: int = option("d", 0, 0, 21)

    classes = ("class1", "class2", "class3")

    def features(self) -> Features:
        return dict.fromkeys(numbered("att", 40 if self.noise_attributes else 21))

    def blocks(self, random: Random, size: int) -> Iterator[Block]:
        width = len(self.features())
        waves = np.maximum(6.0 - np.abs(np.arange(21)[:, None] - np.array([6, 14, 10])), 0)
        first, second = waves[:, [0, 0, 1]], waves[:, [1, 2, 2]]
        order = np.arange(width)
        model = self.model_random(self.instance_seed)
        for _ in range(self.drifting_attributes):
            pair = model.choice(width, 2, replace=False)
            order[pair] = order[pair[::-1]]
        while True:
            labels = random.integers(3, size=size)
            share = random.random(size)
            x = random.standard_normal((width, size))
            for point in range(21):
                x[point] += second[point][labels] + share * (first[point] - second[point])[labels]
            yield [x[attribute] for attribute in order], labels
