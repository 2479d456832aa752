"""Uniform features, classified by a random decision tree (Domingos and Hulten, 2000)."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from goowe_replay.errors import SourceError
from goowe_replay.generators.base import MAX_COUNT, Block, Features, Generator, Random, numbered, option
from goowe_replay.limits import MAX_TREE_NODES


class _Node(NamedTuple):
    """Children are consecutive. A leaf is its own first child, with a threshold that nothing reaches."""

    first_child: int
    attribute: int = 0
    nominal: bool = False
    threshold: float = np.inf
    label: int = 0


@dataclass(kw_only=True)
class RandomTree(Generator):
    """The class at the leaf of a random tree over nominal and numeric features."""

    model_seed: int = option("r", 1)
    class_count: int = option("c", 2, 2, MAX_COUNT)
    nominals: int = option("o", 5, 0, MAX_COUNT)
    numerics: int = option("u", 5, 0, MAX_COUNT)
    values: int = option("v", 5, 2, MAX_COUNT)
    depth: int = option("d", 5, 0, 64)
    first_leaf_level: int = option("l", 3, 0, 64)
    leaf_fraction: float = option("f", 0.15, 0, 1)

    def __post_init__(self) -> None:
        if not self.nominals + self.numerics:
            raise SourceError("A random tree needs a nominal (-o) or a numeric (-u) attribute.")
        self.classes = numbered("class", self.class_count)

    def features(self) -> Features:
        values = numbered("value", self.values)
        return dict.fromkeys(numbered("nominal", self.nominals), values) | dict.fromkeys(
            numbered("numeric", self.numerics)
        )

    def _grow(self) -> list[_Node]:
        random = self.model_random(self.model_seed)
        width = self.nominals + self.numerics
        nodes: list[_Node] = []
        # Each node yet to be made: its level, the nominals tested above it, and the ranges left to numerics.
        waiting: deque[tuple[int, frozenset[int], dict[int, tuple[float, float]]]] = deque(
            [(0, frozenset(), {})]
        )
        while waiting:
            level, tested, ranges = waiting.popleft()
            first_child = len(nodes) + len(waiting) + 1
            if first_child > MAX_TREE_NODES:
                raise SourceError(f"The random tree has over {MAX_TREE_NODES:,} nodes; lower its depth (-d).")
            stops_early = level >= self.first_leaf_level and random.random() < self.leaf_fraction
            if level == self.depth or stops_early or len(tested) == width:
                nodes.append(_Node(len(nodes), label=int(random.integers(self.class_count))))
                continue
            while (attribute := int(random.integers(width))) in tested:
                pass
            if attribute < self.nominals:
                nodes.append(_Node(first_child, attribute, nominal=True))
                waiting.extend([(level + 1, tested | {attribute}, ranges)] * self.values)
            else:
                low, high = ranges.get(attribute, (0.0, 1.0))
                cut = random.uniform(low, high)
                nodes.append(_Node(first_child, attribute, threshold=cut))
                waiting.extend(
                    (level + 1, tested, ranges | {attribute: side}) for side in ((low, cut), (cut, high))
                )
        return nodes

    def blocks(self, random: Random, size: int) -> Iterator[Block]:
        first_child, attribute, nominal, threshold, label = map(np.array, zip(*self._grow(), strict=True))
        row = np.arange(size)
        while True:
            x = random.random((self.nominals + self.numerics, size))
            x[: self.nominals] = np.floor(x[: self.nominals] * self.values)
            node = np.zeros(size, np.intp)
            for _ in range(self.depth):
                value = x.take(attribute[node] * size + row)
                node = first_child[node] + np.where(
                    nominal[node], value.astype(np.intp), value >= threshold[node]
                )
            yield list(x), label[node]
