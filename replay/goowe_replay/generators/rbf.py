"""Points around weighted centroids that may move (Bifet, Holmes, Pfahringer, Kirkby and Gavaldà, 2009)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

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


def _lengths(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


def _bounced(position: np.ndarray) -> np.ndarray:
    """Where a point that went this far in a straight line is, if the walls at 0 and 1 reflect it."""
    return np.abs(position - 2 * np.rint(position / 2))


@dataclass(kw_only=True)
class RandomRBF(Generator):
    """A Gaussian step from a centroid, which gives the class. Centroids move, and bounce off the unit cube.

    A blip is an outlier: a uniform point of a random class.
    """

    model_seed: int = option("r", 1)
    class_count: int = option("c", 2, 2, MAX_COUNT)
    attributes: int = option("a", 10, 1, MAX_COUNT)
    centroids: int = option("n", 50, 1, MAX_COUNT)
    speed: float = option("s", 0.0, 0, 1)
    moving_centroids: int = option("k", 50, 0, MAX_COUNT)
    blip_percent: float = option("o", 0.0, 0, 100)

    def __post_init__(self) -> None:
        self.classes = numbered("class", self.class_count)

    def features(self) -> Features:
        return dict.fromkeys(numbered("att", self.attributes))

    def blocks(self, random: Random, size: int) -> Iterator[Block]:
        model = self.model_random(self.model_seed)
        centres, headings = model.random((2, self.attributes, self.centroids))
        spreads, weights = model.random((2, self.centroids))
        classes = model.integers(self.class_count, size=self.centroids)
        velocities = (
            headings / _lengths(headings) * self.speed * (np.arange(self.centroids) < self.moving_centroids)
        )
        for first in count(0, size):
            chosen = random.choice(self.centroids, size, p=weights / weights.sum())
            x = random.random((self.attributes, size))
            x -= 0.5
            x *= random.standard_normal(size) * spreads[chosen] / _lengths(x)
            elapsed = np.arange(first, first + size, dtype=np.float64)
            for values, centre, velocity in zip(x, centres, velocities, strict=True):
                values += (
                    _bounced(centre[chosen] + elapsed * velocity[chosen]) if self.speed else centre[chosen]
                )
            labels = classes[chosen]
            blips = np.flatnonzero(percent_of(random, size, self.blip_percent))
            x[:, blips] = random.random((self.attributes, len(blips)))
            labels[blips] = random.integers(self.class_count, size=len(blips))
            yield list(x), labels
