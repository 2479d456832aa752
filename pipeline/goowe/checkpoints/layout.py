"""Which partitions each model of a pipeline reads."""

from collections.abc import Mapping
from dataclasses import dataclass

from goowe.kafka.topics import Partition

# The next offsets of a model's partitions: those of the features, and those of the labels.
Position = tuple[list[int], list[int]]


@dataclass(frozen=True)
class Layout:
    """Model m reads the partitions p of `inputs` for which `p % models == m`."""

    sources: tuple[str, ...]  # The user's feature and label topics.
    inputs: tuple[str, ...]  # The same, or their copies.
    models: int = 1
    by: str | None = None  # The field that chooses a row's partition in the copies, if not the join key.

    @property
    def copied(self) -> bool:
        return self.inputs != self.sources

    @property
    def uncopied(self) -> Layout:
        """As the copier reads: all partitions of the sources."""
        return Layout(self.sources, self.sources)

    def partitions(self, number: int, counts: Mapping[str, int]) -> list[Partition]:
        """A model's, given how many each topic has."""
        return [(topic, p) for topic in self.inputs for p in range(number, counts[topic], self.models)]

    def offsets(self, number: int, position: Position) -> dict[Partition, int]:
        return {
            (topic, number + lane * self.models): offset
            for topic, offsets in zip(self.inputs, position, strict=True)
            for lane, offset in enumerate(offsets)
        }

    def position(self, offsets: Mapping[Partition, int]) -> Position:
        """The reverse of `offsets`."""
        features, labels = (
            [offset for place, offset in sorted(offsets.items()) if place[0] == topic]
            for topic in self.inputs
        )
        return features, labels
