"""Finds out inputs in which a row and its label would go to different models, and so never meet."""

import logging
import re
import zlib
from collections.abc import Callable, Iterable, Mapping

from aiokafka.partitioner import murmur2
from confluent_kafka.admin import AdminClient

from goowe.checkpoints.layout import Layout
from goowe.errors import GooweError
from goowe.kafka.ranges import read_range
from goowe.kafka.topics import end_offsets, partitions_of, start_offsets
from goowe.records.framing import ID_MAGIC, ID_SIZE
from goowe.records.raw import RawRecords
from goowe.task.inputs import MergedBatch, SideRecords
from goowe.worker.options import WorkerOptions

log = logging.getLogger(__name__)

_SAMPLE = 64
_PARTITIONS_SAMPLED = 3
_COINCIDENCE = 1e-6
_JSON_START = re.compile(rb'^(?:\{[^:]*|")?')
_BEFORE_THE_START = (
    "Leave out --models, as one model takes inputs of any layout. Or give --models-by FIELD or "
    "--repartition N, which copy both inputs into partitions that do match."
)
_AT_THE_FIRST_RECORDS = f"Run `goowe reset`. {_BEFORE_THE_START}"


def _fnv1a(key: bytes) -> int:
    value = 0x811C9DC5
    for byte in key:
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return min(value, (1 << 32) - value)


# By the names of librdkafka's partitioners.
KEY_HASHES: dict[str, Callable[[bytes], int]] = {
    "murmur2_random": lambda key: murmur2(key) & 0x7FFFFFFF,
    "consistent_random": zlib.crc32,
    "fnv1a_random": _fnv1a,
}
_HASH_NAMES = {
    "murmur2_random": "murmur2, Java's default",
    "consistent_random": "CRC32, librdkafka's default",
    "fnv1a_random": "FNV-1a, Sarama's default",
}


def _key_encodings(records: SideRecords) -> set[bytes]:
    """What comes before the value in some of the keys: a schema's id, a field's name, or nothing."""
    sample = records[:_SAMPLE]
    pairs = zip(sample.raw.keys if sample.raw else (), sample.decoded.keys.to_pylist(), strict=False)
    return {
        b"" if key == value else key[:ID_SIZE] if key[0] == ID_MAGIC else _JSON_START.findall(key)[0]
        for key, value in pairs
        if key
    }


class Placement:
    """Works out, from a sample of keys, which hash put each input's records where they are."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._seen: tuple[dict[bytes, int], ...] = ({}, {})  # The model that each key went to.
        self._fitting = [set(KEY_HASHES), set(KEY_HASHES)]
        self._encodings: list[set[bytes]] = [set(), set()]
        self._warned = False

    @property
    def partitioner(self) -> str:
        """The first that fits all the keys seen, or else the first."""
        return max(KEY_HASHES, key=lambda name: all(name in fitting for fitting in self._fitting))

    def check_step(self, step: MergedBatch, counts: Mapping[str, int], is_new: bool) -> None:
        """A pipeline that has something to lose is only warned: the labels end as dead letters."""
        if self._layout.models == 1 or self._layout.copied or self._warned:
            return
        sides = [[side.raw] if side.raw else [] for side in (step.features, step.labels)]
        if (fault := self._unlike_encodings(step) or self.fault(sides, counts, _SAMPLE)) and is_new:
            raise GooweError(f"{fault} {_AT_THE_FIRST_RECORDS}")
        if fault:
            log.warning("%s Make their producers agree.", fault)
            self._warned = True

    def _unlike_encodings(self, step: MergedBatch) -> str | None:
        """Keys join by their value, but producers place them by their bytes."""
        sides = zip(self._encodings, (step.features, step.labels), strict=True)
        self._encodings = [known or _key_encodings(records) for known, records in sides]
        if not all(self._encodings) or set.intersection(*self._encodings):
            return None
        return (
            f"{' and '.join(self._layout.inputs)} encode their keys differently, so rows and their labels "
            "go to different models."
        )

    def fault(
        self, sides: Iterable[Iterable[RawRecords]], counts: Mapping[str, int], sample: int
    ) -> str | None:
        """Take in some features and some labels, and say why the two cannot be joined, if so."""
        inputs, models = self._layout.inputs, self._layout.models
        for topic, seen, fitting, parts in zip(inputs, self._seen, self._fitting, sides, strict=True):
            for raw in (part[: max(0, sample - len(seen))] for part in parts):
                for key, model in zip(raw.keys, (raw.partitions % models).tolist(), strict=True):
                    if key:
                        seen[key] = model
                        fitting -= {
                            n for n in fitting if KEY_HASHES[n](key) % counts[topic] % models != model
                        }
        features, labels = self._seen
        certain = any(
            fitting and models ** -len(seen) < _COINCIDENCE
            for seen, fitting in zip(self._seen, self._fitting, strict=True)
        )
        apart = any(labels.get(key, model) != model for key, model in features.items())
        if not apart and (not certain or set.intersection(*self._fitting)):
            return None
        ways = [
            min(map(_HASH_NAMES.__getitem__, fitting), default="some other rule") for fitting in self._fitting
        ]
        return (
            f"{inputs[0]} is partitioned by {ways[0]}, and {inputs[1]} by {ways[1]}, so rows and their "
            "labels go to different models."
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
    if fault := Placement(layout).fault(
        _samples(options, admin, counts), counts, _SAMPLE * _PARTITIONS_SAMPLED
    ):
        raise GooweError(f"{fault} {_BEFORE_THE_START}")


def partitioner_of(options: WorkerOptions, admin: AdminClient, counts: Mapping[str, int]) -> str:
    """How to place a row so that it goes to the model that its label will go to."""
    placement = Placement(layout := options.layout)
    if layout.models > 1 and not layout.copied:
        placement.fault(_samples(options, admin, counts), counts, _SAMPLE * _PARTITIONS_SAMPLED)
    return placement.partitioner


def _samples(options: WorkerOptions, admin: AdminClient, counts: Mapping[str, int]) -> list[list[RawRecords]]:
    places = partitions_of(counts)
    starts, ends = start_offsets(admin, places), end_offsets(admin, places, committed=True)
    filled = [[p for p in places if p[0] == topic and starts[p] < ends[p]] for topic in counts]
    # The latest records, as what an earlier producer did no longer matters.
    return [
        [
            raw
            for place in some[:_PARTITIONS_SAMPLED]
            for raw in read_range(
                options.cluster, *place, max(starts[place], ends[place] - _SAMPLE), ends[place]
            )
        ]
        for some in filled
    ]
