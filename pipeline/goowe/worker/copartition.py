"""Finds out inputs in which a row and its label would lie in different partitions, and so never meet."""

import zlib
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

import pyarrow as pa
from aiokafka.partitioner import murmur2
from confluent_kafka.admin import AdminClient

from goowe.errors import GooweError
from goowe.kafka.ranges import read_range
from goowe.kafka.topics import end_offsets, partition_counts, partitions_of, start_offsets
from goowe.worker.options import WorkerOptions

if TYPE_CHECKING:
    from goowe.worker.context import Context

_SAMPLE = 64
_PARTITIONS_SAMPLED = 3
_COINCIDENCE = 1e-6
_WAY_OUT = (
    "Start the workers with --repartition N, which copies both inputs into N partitions that do match "
    "(--repartition 1 gives one model)."
)


def _fnv1a(key: bytes) -> int:
    value = 0x811C9DC5
    for byte in key:
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return min(value, (1 << 32) - value)


_HASHES: dict[str, Callable[[bytes], int]] = {
    "murmur2, Java's default": lambda key: murmur2(key) & 0x7FFFFFFF,
    "CRC32, librdkafka's default": zlib.crc32,
    "FNV-1a, Sarama's default": _fnv1a,
}


class Placement:
    """Works out, from a sample of keys, which hash put each input's records where they are."""

    def __init__(self, options: WorkerOptions, partitions: int, advice: str = "") -> None:
        self._options, self._partitions, self._advice = options, partitions, advice
        self._seen: tuple[dict[bytes, int], ...] = ({}, {})
        self._fitting = [set(_HASHES), set(_HASHES)]

    def check(self, partition: int, *keys: pa.BinaryArray, sample: int = _SAMPLE) -> None:
        """Take in some keys of the features and of the labels; raise if the two cannot be joined."""
        if self._partitions == 1 or self._options.repartition:
            return
        for seen, fitting, some in zip(self._seen, self._fitting, keys, strict=True):
            for key in filter(None, some[: max(0, sample - len(seen))].to_pylist()):
                seen[key] = partition
                fitting -= {name for name in fitting if _HASHES[name](key) % self._partitions != partition}
        features, labels = self._seen
        certain = any(
            fitting and self._partitions ** -len(seen) < _COINCIDENCE
            for seen, fitting in zip(self._seen, self._fitting, strict=True)
        )
        apart = any(labels.get(key, place) != place for key, place in features.items())
        if apart or (certain and not set.intersection(*self._fitting)):
            ways = [min(fitting, default="some other rule") for fitting in self._fitting]
            raise GooweError(
                f"{self._options.inputs[0]} is partitioned by {ways[0]}, and {self._options.inputs[1]} by "
                f"{ways[1]}, so rows and their labels would not meet. {_WAY_OUT}{self._advice}"
            )


def check_inputs(options: WorkerOptions, admin: AdminClient, counts: dict[str, int]) -> None:
    """Before anything is written: stop if the inputs are not co-partitioned by the join key."""
    (features, count), (labels, label_count) = counts.items()
    if count != label_count:
        raise GooweError(
            f"{features} has {count} partition(s) and {labels} has {label_count}, so rows and their labels "
            f"would not meet. {_WAY_OUT}"
        )
    if count == 1:
        return
    if options.records.key_field or options.records.label_key_field:
        raise GooweError(f"The inputs' {count} partitions follow the Kafka key, not a field. {_WAY_OUT}")
    places = partitions_of(counts)
    starts, ends = start_offsets(admin, places), end_offsets(admin, places, committed=True)
    placement, none = Placement(options, count), pa.array([], pa.binary())
    for side, topic in enumerate(counts):
        filled = [place for place in places if place[0] == topic and starts[place] < ends[place]]
        for place in filled[:_PARTITIONS_SAMPLED]:
            # The latest records, as what an earlier producer did no longer matters.
            start = max(starts[place], ends[place] - _SAMPLE)
            with closing(read_range(options.cluster, *place, start, ends[place])) as batches:
                keys = pa.array([key for raw in batches for key in raw.keys], pa.binary())
            placement.check(
                place[1], *((none, keys) if side else (keys, none)), sample=_SAMPLE * _PARTITIONS_SAMPLED
            )


def check_counts_unchanged(context: "Context") -> None:
    for topic, count in partition_counts(context.admin, context.input_counts).items():
        if count != context.input_counts[topic] and not context.options.repartition:
            raise GooweError(
                f"{topic} grew from {context.input_counts[topic]} to {count} partitions, so keys have "
                "moved away from their pending rows. Save the model with `goowe export`, and start workers "
                "from it with --warm-start under another --name. With --repartition N the inputs may grow."
            )
