"""Finds out inputs in which a row and its label would go to different models, and so never meet."""

import zlib
from collections.abc import Callable, Iterable, Mapping

from aiokafka.partitioner import murmur2
from confluent_kafka.admin import AdminClient

from goowe.checkpoints.layout import Layout
from goowe.errors import GooweError
from goowe.kafka.ranges import read_range
from goowe.kafka.topics import end_offsets, partitions_of, start_offsets
from goowe.records.raw import RawRecords
from goowe.task.inputs import MergedBatch
from goowe.worker.options import WorkerOptions

_SAMPLE = 64
_PARTITIONS_SAMPLED = 3
_COINCIDENCE = 1e-6
_BEFORE_THE_START = (
    "Leave out --models, as one model takes inputs of any layout. Or give --models-by FIELD or "
    "--repartition N, which copy both inputs into partitions that do match."
)
_LATER = (
    "Make the producers agree and start the workers again. Or save a model with `goowe export`, and start "
    "one model from it with --warm-start under another --name: one model takes inputs of any layout."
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

    def __init__(self, layout: Layout, counts: Mapping[str, int], advice: str = _LATER) -> None:
        self._layout, self._counts, self._advice = layout, counts, advice
        self._seen: tuple[dict[bytes, int], ...] = ({}, {})  # The model that each key went to.
        self._fitting = [set(_HASHES), set(_HASHES)]

    def check_step(self, step: MergedBatch) -> None:
        if self._layout.models > 1 and not self._layout.copied:
            self.check([[side.raw] if side.raw else [] for side in (step.features, step.labels)], _SAMPLE)

    def check(self, sides: Iterable[Iterable[RawRecords]], sample: int) -> None:
        """Take in some features and some labels; raise if the two cannot be joined."""
        inputs = self._layout.inputs
        for topic, seen, fitting, parts in zip(inputs, self._seen, self._fitting, sides, strict=True):
            for raw in (part[: max(0, sample - len(seen))] for part in parts):
                for key, partition in zip(raw.keys, raw.partitions.tolist(), strict=True):
                    if key:
                        seen[key] = partition % self._layout.models
                        fitting -= {n for n in fitting if _HASHES[n](key) % self._counts[topic] != partition}
        features, labels = self._seen
        certain = any(
            fitting and self._counts[topic] ** -len(seen) < _COINCIDENCE
            for topic, seen, fitting in zip(inputs, self._seen, self._fitting, strict=True)
        )
        apart = any(labels.get(key, model) != model for key, model in features.items())
        if apart or (certain and not set.intersection(*self._fitting)):
            ways = [min(fitting, default="some other rule") for fitting in self._fitting]
            raise GooweError(
                f"{inputs[0]} is partitioned by {ways[0]}, and {inputs[1]} by {ways[1]}, so rows and their "
                f"labels would go to different models. {self._advice}"
            )


def check_counts(layout: Layout, counts: Mapping[str, int], advice: str = "") -> None:
    """Stop unless a key goes to the same model in both inputs, given one hash."""
    if layout.copied:
        return
    (features, count), (labels, label_count) = counts.items()
    if count == label_count >= layout.models or not (count % layout.models or label_count % layout.models):
        return
    enough = max(count, label_count, layout.models)
    way_on = advice or (
        f"Give both {enough} partitions (`kafka-topics.sh --alter --partitions {enough} --topic ...`) and "
        "start the workers again: they keep their models and pending rows."
    )
    raise GooweError(
        f"{features} has {count} partition(s) and {labels} has {label_count}, which cannot be shared alike "
        f"among {layout.models} models. {way_on}"
    )


def check_inputs(options: WorkerOptions, admin: AdminClient, counts: Mapping[str, int], is_new: bool) -> None:
    """Before anything is written: stop if the inputs are not co-partitioned by the join key."""
    layout = options.layout
    if layout.models == 1 or layout.copied:
        return
    check_counts(layout, counts, _BEFORE_THE_START if is_new else "")
    if not is_new:
        return
    if options.records.key_field or options.records.label_key_field:
        raise GooweError(f"The inputs' partitions follow the Kafka key, not a field. {_BEFORE_THE_START}")
    places = partitions_of(counts)
    starts, ends = start_offsets(admin, places), end_offsets(admin, places, committed=True)
    filled = [[p for p in places if p[0] == topic and starts[p] < ends[p]] for topic in counts]
    # The latest records, as what an earlier producer did no longer matters.
    sides = [
        [
            raw
            for place in some[:_PARTITIONS_SAMPLED]
            for raw in read_range(
                options.cluster, *place, max(starts[place], ends[place] - _SAMPLE), ends[place]
            )
        ]
        for some in filled
    ]
    Placement(layout, counts, _BEFORE_THE_START).check(sides, _SAMPLE * _PARTITIONS_SAMPLED)
