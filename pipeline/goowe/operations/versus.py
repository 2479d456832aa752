"""Two pipelines that read the same inputs, scored on exactly the rows that both predicted.

Their metrics topics will not do: they may have started at other offsets, refused other records, or learned in
another order. So each prediction is matched with its row's label by the row's partition and offset.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka.admin import AdminClient
from numpy.typing import DTypeLike, NDArray

from goowe.checkpoints.store import Checkpoints, Entry, naming_checkpoint
from goowe.errors import GooweError
from goowe.kafka.groups import topic_ids
from goowe.kafka.ranges import read_range
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition, end_offsets, partition_counts, partitions_of, start_offsets
from goowe.limits import MAX_CLASSES
from goowe.model.model import TOO_MANY_CLASSES, Model
from goowe.operations.labelled import JoinConfig, labelled_rows
from goowe.operations.status import task_count
from goowe.quality.quality import Quality
from goowe.records.framing import BadRecord
from goowe.records.raw import RawRecords
from goowe.records.read import read_values
from goowe.storage.archive import from_json_array
from goowe.storage.formats import SNAPSHOT
from goowe.task.settings import TaskSettings
from goowe.user_cache import cache_root

MEASURES: tuple[str, ...] = (
    "accuracy",
    "kappa",
    "g_mean",
    "log_loss",
    "roc_auc",
    "pr_auc",
    "recall_by_class",
)
MEASURES += ("rare_class", "rare_precision", "rare_recall")
_PIECE = 1 << 16
_NO_ANSWER = -2


class _Pipeline(NamedTuple):
    cluster: Cluster
    config: JoinConfig
    entries: list[Entry]  # Each task's last.

    @property
    def sources(self) -> list[str]:
        """The user's feature and label topics."""
        return list(self.entries[0].summary["sources"])

    def schemas(self) -> Schemas:
        """The inputs' schemas may be published under the name of the pipeline that wrote them."""
        features, labels = self.sources
        cluster = replace(self.cluster, features_topic=features, labels_topic=labels)
        return Schemas(cluster, keep_waiting=lambda: False)

    @property
    def warm_started(self) -> bool:
        return any(entry.summary["control"]["warm_started"] for entry in self.entries)


class _RowIndex:
    """A cell for each offset of the feature topic, in temporary files that are mapped into memory."""

    def __init__(self, starts: dict[Partition, int], ends: dict[Partition, int]) -> None:
        self._starts = np.array([starts[place] for place in sorted(starts)])
        self._sizes = np.array([ends[place] for place in sorted(starts)]) - self._starts
        self._firsts = np.cumsum(self._sizes) - self._sizes

    def column(self, dtype: DTypeLike, *width: int) -> NDArray[Any]:
        with tempfile.TemporaryFile(dir=cache_root()) as file:
            return np.memmap(file, dtype, "w+", shape=(max(1, int(self._sizes.sum())), *width))

    def find(self, partitions: Any, offsets: Any) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """Which of these rows are in the index, and the cells of those."""
        known = np.clip(partitions, 0, len(self._starts) - 1)
        places = offsets - self._starts[known]
        inside = (known == partitions) & (places >= 0) & (places < self._sizes[known])
        return inside, (self._firsts[known] + places)[inside]

    def partitions(self) -> list[list[slice]]:
        """Each partition's cells, in pieces."""
        return [
            [slice(at, min(at + _PIECE, stop)) for at in range(first, stop, _PIECE)]
            for first, stop in zip(self._firsts.tolist(), np.cumsum(self._sizes).tolist(), strict=True)
        ]


class _SentPredictions(NamedTuple):
    present: NDArray[np.bool_]
    predicted: NDArray[np.int32]  # `_NO_ANSWER` before the first label, and -1 for a class that no row has.
    probabilities: NDArray[np.float32]


def compare(cluster: Cluster, other_name: str, other_predictions: str | None = None) -> dict[str, Any]:
    """The rows get their classes by the join settings of `cluster`'s pipeline."""
    if other_name == cluster.name:
        raise GooweError(f"--against needs another pipeline's name than {cluster.name}.")
    other = replace(cluster, name=other_name, predictions_topic=other_predictions)
    if other.topic("predictions") == cluster.topic("predictions"):
        raise GooweError(
            f"Both pipelines' predictions are in {other.topic('predictions')}, with no way to tell whose."
        )
    admin = cluster.admin()
    with cluster.doing(f"compare {cluster.name} with {other_name}"):
        pair = ours, theirs = _pipeline(cluster, admin), _pipeline(other, admin)
        if ours.sources != theirs.sources:
            read = [f"{each.cluster.name} reads {' and '.join(each.sources)}" for each in pair]
            raise GooweError(f"The two do not read the same inputs: {read[0]}, and {read[1]}.")
        # A saved model may have learned any row that was there before its worker began.
        warm = [each.cluster for each in pair if each.warm_started]
        not_before = max((_first_prediction_time(each, admin) for each in warm), default=-1)
        index = _RowIndex(*_extent(admin, ours.sources[0]))
        truth, classes = _truth(ours, admin, ours.schemas(), index, not_before)
        served = [_sent_predictions(each.cluster, admin, each.schemas(), index, classes) for each in pair]
    spans = _score(index, truth, served, list(classes))
    if not spans["all"]["rows"]:
        why = f", and came after the warm start of {' and '.join(each.name for each in warm)}" if warm else ""
        raise GooweError(
            f"No row that has a label yet was predicted by both {cluster.name} and {other_name}{why}."
        )
    pipelines = [
        {"name": each.cluster.name, "learner": each.config.model.name, "warm_started": each.warm_started}
        for each in pair
    ]
    return {"pipelines": pipelines, **spans}


def _pipeline(cluster: Cluster, admin: AdminClient) -> _Pipeline:
    entries = []
    for partition in range(task_count(cluster, admin)):
        with naming_checkpoint(cluster, partition):
            entries.append(Checkpoints(cluster, admin, partition).last_entry())
    with naming_checkpoint(cluster, 0):
        checkpoint = Checkpoints(cluster, admin, 0).latest()
        if checkpoint is None or None in entries:
            raise GooweError(f"Not every partition of {cluster.name} has a checkpoint yet.")
        arrays = SNAPSHOT.read(checkpoint.snapshot.sealed)
        model = Model.from_arrays(arrays)
    place, settings = from_json_array(arrays["place"]), TaskSettings(**from_json_array(arrays["settings"]))
    inputs = dict(place["topic_ids"])
    if topic_ids(admin, inputs) != inputs:
        raise GooweError(f"An input of {cluster.name} was replaced after its checkpoint was written.")
    config = JoinConfig(model, settings, checkpoint.journal[-1].layout(len(entries)))
    return _Pipeline(cluster, config, list(filter(None, entries)))


def _extent(admin: AdminClient, topic: str) -> tuple[dict[Partition, int], dict[Partition, int]]:
    if not (places := partitions_of(partition_counts(admin, [topic]))):
        raise GooweError(
            f"There is no topic {topic}. See --predictions-topic and --against-predictions-topic."
        )
    return start_offsets(admin, places), end_offsets(admin, places, committed=True)


def _predictions(cluster: Cluster, admin: AdminClient) -> Iterator[Any]:
    """A reader for each partition."""
    starts, ends = _extent(admin, cluster.topic("predictions"))
    return (closing(read_range(cluster, *place, start, ends[place])) for place, start in starts.items())


def _first_prediction_time(cluster: Cluster, admin: AdminClient) -> int:
    firsts: list[RawRecords | None] = []
    for reader in _predictions(cluster, admin):
        with reader as batches:
            firsts.append(next(batches, None))
    return min((int(raw.times[0]) for raw in firsts if raw is not None), default=-1)


def _truth(
    pipeline: _Pipeline, admin: AdminClient, schemas: Schemas, index: _RowIndex, not_before: int
) -> tuple[NDArray[np.int32], dict[str, int]]:
    """Each row's class code plus 1, or 0 where it has none; and the codes."""
    truth, classes, config = index.column(np.int32), dict[str, int](), pipeline.config
    for partition, entry in enumerate(pipeline.entries):
        ends = config.layout.offsets(partition, entry.end)
        starts = start_offsets(admin, ends)
        for rows in labelled_rows(pipeline.cluster, schemas, config, starts, ends, not_before):
            used, places = np.unique(rows.codes, return_inverse=True)
            codes = np.array([classes.setdefault(rows.names[code], len(classes)) for code in used], np.int32)
            inside, cells = index.find(rows.partitions, rows.offsets)
            truth[cells] = 1 + codes[places[inside]]
    if len(classes) > MAX_CLASSES:
        raise GooweError(f"There are {TOO_MANY_CLASSES}.")
    return truth, classes


def _sent_predictions(
    cluster: Cluster, admin: AdminClient, schemas: Schemas, index: _RowIndex, classes: dict[str, int]
) -> _SentPredictions:
    served = _SentPredictions(
        index.column(np.bool_), index.column(np.int32), index.column(np.float32, len(classes) or 1)
    )
    codes: dict[str | None, int] = classes | {None: _NO_ANSWER}
    for reader in _predictions(cluster, admin) if classes else ():
        with reader as batches:
            for raw in batches:
                said = read_values(raw.values, raw.headers, schemas)
                try:
                    places = np.array([(each["partition"], each["offset"]) for each in said], np.int64)
                    predicted = np.array([codes.get(each["label"], -1) for each in said])
                    shares = np.array(
                        [[each["probabilities"].get(name, 0) for name in classes] for each in said]
                    )
                except TypeError, KeyError, ValueError, AttributeError:
                    topic, faults = (
                        cluster.topic("predictions"),
                        (x for x in said if isinstance(x, BadRecord)),
                    )
                    cause = str(next(faults, "It has other fields.")).rstrip(".")
                    raise GooweError(
                        f"A record of {topic} cannot be read as a prediction: {cause}."
                    ) from None
                inside, cells = index.find(*places.T)
                served.present[cells] = True
                served.predicted[cells], served.probabilities[cells] = predicted[inside], shares[inside]
    return served


class _PairedScores:
    def __init__(self, classes: list[str]) -> None:
        self._classes, self._qualities, self._alone_right = classes, (Quality(), Quality()), [0, 0]

    def add(self, cells: NDArray[np.int64], truth: NDArray[np.int32], served: list[_SentPredictions]) -> None:
        labels = np.array(truth[cells] - 1)
        guesses = [np.array(each.predicted[cells]) for each in served]
        answered = (guesses[0] != _NO_ANSWER) & (guesses[1] != _NO_ANSWER)
        cells, labels, guesses = cells[answered], labels[answered], [guess[answered] for guess in guesses]
        for side, (quality, guess) in enumerate(zip(self._qualities, guesses, strict=True)):
            # The labels stand in for the baselines, which are not reported.
            quality.add(labels, np.array(served[side].probabilities[cells]), guess, labels, labels)
            self._alone_right[side] += int(((guess == labels) & (guesses[1 - side] != labels)).sum())

    def result(self) -> dict[str, Any]:
        totals = [quality.total(self._classes) for quality in self._qualities]
        scores = [
            {name: getattr(each, name) for name in MEASURES} | {"alone_right": alone}
            for each, alone in zip(totals, self._alone_right, strict=True)
        ]
        return {"rows": totals[0].rows, "scores": scores}


def _score(
    index: _RowIndex, truth: NDArray[np.int32], served: list[_SentPredictions], classes: list[str]
) -> dict[str, Any]:
    """Over all the shared rows, and over the latest quarter of them in each partition."""

    def shared(piece: slice) -> NDArray[np.int64]:
        both = (truth[piece] > 0) & served[0].present[piece] & served[1].present[piece]
        return piece.start + np.flatnonzero(both)

    whole, latest = _PairedScores(classes), _PairedScores(classes)
    for pieces in index.partitions():
        earlier = sum(len(shared(piece)) for piece in pieces) * 3 // 4
        for cells in map(shared, pieces):
            whole.add(cells, truth, served)
            latest.add(cells[earlier:], truth, served)
            earlier = max(0, earlier - len(cells))
    return {"all": whole.result(), "latest_quarter": latest.result()}
