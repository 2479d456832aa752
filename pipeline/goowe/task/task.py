"""One partition's work: join the records of a step, predict, learn and measure."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.learners.base import PREDICT, Steps
from goowe.model.model import Model
from goowe.quality.quality import Quality
from goowe.storage.archive import Arrays, from_json_array, json_array, nest, under
from goowe.storage.envelope import UnreadableError
from goowe.task.inputs import DeadLetter, MergedBatch, Output, Predictions
from goowe.task.join import pairing
from goowe.task.join.join import REPORT_EVERY, Join, bad_records, segment_names
from goowe.task.join.segments import SegmentTable
from goowe.task.served import LAST, MAJORITY, PREDICTED, ServedRows, new_baselines, note_guesses
from goowe.task.settings import TaskSettings

_MOST_RECORDS = 16_384
_MOST_CELLS = 1 << 20


class Snapshot(NamedTuple):
    arrays: Arrays
    new_segments: dict[str, pa.RecordBatch]


def segments_of(arrays: Mapping[str, NDArray[Any]]) -> set[str]:
    """The segments that must be in the table before a snapshot is restored."""
    return segment_names(under("join", arrays))


class _Fresh(NamedTuple):
    """The good feature records of the step in hand."""

    first_serial: int
    rows: ServedRows
    widths: NDArray[np.int32]


class Task:
    """Its outputs depend only on the records and their order, never on how they are cut into steps."""

    def __init__(self, model: Model, settings: TaskSettings, table: SegmentTable) -> None:
        self.model = model
        self.settings = settings
        self.join = Join(table)
        self.quality = Quality(REPORT_EVERY)
        self._baselines = new_baselines(model.learned)

    @property
    def step_size(self) -> int:
        """How many records of each side to give at once, so that a step's memory stays small."""
        width = len(self.model.columns.names) + len(self.model.classes)
        return min(_MOST_RECORDS, _MOST_CELLS // width) if width else 256

    def step(self, step: MergedBatch) -> Output:
        x, widths, faults = self.model.columns.encode(step.features.decoded)
        good = np.arange(len(x))
        if faults:
            good = np.delete(good, list(faults))
            x, widths = x[good], widths[good]
        self.join.default_id(self.settings)  # Named first, so that its id does not depend on the step's size.
        rows = self.join.row_entries(step.features, x, good, self.model.rows)
        labels = self.join.label_entries(step.labels)
        events, counts = self.join.pair(self.settings, rows, labels, step.order)

        actions = events[events["kind"] <= pairing.LEARN]
        codes = self._class_codes(actions["label"])
        shape = (len(x), len(self.model.classes))
        served = ServedRows(x, np.empty(shape, np.float32), np.empty((len(x), 3), np.int32))
        fresh = _Fresh(self.model.rows, served, widths)
        self.model.rows += len(x)
        known, learned = np.empty(len(x), np.int32), np.empty(len(x), np.int64)
        output = Output(
            Predictions(good, np.empty(shape), known, served.guesses[:, PREDICTED], learned), [], [], []
        )
        # A closing window can free millions of rows at once, so they are learned in pieces.
        piece = 4 * self.step_size
        for start in range(0, len(actions), piece):
            self._act(actions["serial"][start : start + piece], codes[start : start + piece], fresh, output)

        self._settle_rows(fresh, rows[good] if faults else rows, events)
        self._add_counts(output.metrics, counts)
        output.dead_letters.extend(self._dead_letters(step, faults, labels, events))
        return output

    def _class_codes(self, ids: NDArray[np.int16]) -> NDArray[np.int32]:
        """From the join's labels to the model's classes, which come into being in the order of learning."""
        names = self.join.label_names
        codes = np.array([*map(self.model.known_code, names), PREDICT], np.int32)
        if (codes[:-1] < 0).any():
            used, first_use = np.unique(ids[ids >= 0], return_index=True)
            for label in used[np.argsort(first_use)]:
                codes[label] = self.model.code_of(names[label])
        return codes[ids]

    def _act(
        self, serials: NDArray[np.int64], codes: NDArray[np.int32], fresh: _Fresh, output: Output
    ) -> None:
        """Predict or learn each of these rows, and score what was served for those learned."""
        x, widths, row = fresh.rows.x, fresh.widths, serials - fresh.first_serial
        pool_serials = np.arange(fresh.first_serial, fresh.first_serial + len(x))
        older = None
        if len(waited := np.sort(serials[row < 0])):
            older = ServedRows.from_segment(self.join.rows.take(waited), x.shape[1], len(self.model.classes))
            self.join.rows.release(waited)
            row = np.where(row < 0, len(x) + np.searchsorted(waited, serials), row)
            x, pool_serials = np.concatenate([x, older.x]), np.concatenate([pool_serials, waited])
            widths = np.concatenate([widths, np.zeros(len(waited), np.int32)])
        steps = Steps(x, pool_serials, row.astype(np.int32), codes)
        probabilities, known_classes, weights = self.model.run(steps, widths, self.settings.weights_every)
        output.weights.extend(log for log in weights if len(log.learned))

        learning = codes != PREDICT
        first = int(row[np.argmin(learning)]) if len(probabilities) else 0
        made = slice(first, first + len(probabilities))
        predictions = output.predictions
        predictions.probabilities[made] = fresh.rows.probabilities[made] = probabilities
        predictions.known_classes[made] = known_classes
        note_guesses(
            codes, probabilities, self._baselines, fresh.rows.guesses[made], predictions.learned[made]
        )

        if len(probabilities) < len(codes):
            said, guesses, taught = fresh.rows.probabilities, fresh.rows.guesses, row[learning]
            if older is not None:
                said, guesses = (
                    np.concatenate([said, older.probabilities]),
                    np.concatenate([guesses, older.guesses]),
                )
            predicted, majority, last = (
                guesses[:, source].take(taught) for source in (PREDICTED, MAJORITY, LAST)
            )
            said, classes = said.take(taught, axis=0), self.model.classes
            reports = self.quality.observe(codes[learning], said, predicted, majority, last, classes)
            output.metrics.extend(reports)

    def _settle_rows(self, fresh: _Fresh, entries: NDArray[Any], events: NDArray[Any]) -> None:
        """Store the step's rows that still wait, and let go of older ones that no longer do."""
        kinds, serials = events["kind"], events["serial"]
        dropped = kinds == pairing.RELEASE_ROW
        self.join.rows.release(np.sort(serials[dropped & (serials < fresh.first_serial)]))
        done = serials[dropped | (kinds == pairing.LEARN)]
        waiting = np.ones(len(entries), np.bool_)
        waiting[done[done >= fresh.first_serial] - fresh.first_serial] = False
        if len(places := np.flatnonzero(waiting)):
            self.join.rows.add(fresh.rows.take(places).to_segment(entries[places]))
        if len(held := events[kinds == pairing.HOLD]):
            held = held[~np.isin(held["serial"], done)]
            held = held[np.argsort(held["serial"])]
            self.join.rows.hold(held["serial"], held["label"])

    def _add_counts(self, reports: list[dict[str, Any]], counts: NDArray[np.int64]) -> None:
        each_report = iter(counts.tolist())
        for report in reports:
            periodic = report["event"] == "report"
            report["join"] = dict(zip(pairing.COUNTS, next(each_report), strict=True)) if periodic else {}
            report["learner"] = self.model.name
            report["learned"] += self.model.learned - self.join.counts["learned"]  # What a warm start knew.

    def _dead_letters(
        self, step: MergedBatch, faults: Mapping[int, str], labels: NDArray[Any], events: NDArray[Any]
    ) -> list[DeadLetter]:
        letters = bad_records(step, faults, labels)
        if refused := self.join.settle_labels(step.labels, labels, events):
            refusals = events[events["kind"] > pairing.RELEASE_LABEL]
            letters += [
                (arrival, refused[offset]) for offset, arrival in refusals[["serial", "arrival"]].tolist()
            ]
        return [letter for _, letter in sorted(letters, key=lambda pair: pair[0])]

    def summary(self) -> dict[str, Any]:
        return {
            "learner": self.model.name,
            "learned": self.model.learned,
            "labels_heard": len(self.join.label_names),
            "default_label": self.settings.default_label,
            "join": self.join.counts,
            "quality": self.quality.totals(self.model.classes),
        }

    def snapshot(self) -> Snapshot:
        """The state. Its arrays are views, to be packed before the next step."""
        new_segments = self.join.seal()
        arrays = {
            **self.model.to_arrays(),
            "settings": json_array(asdict(self.settings)),
            "baselines": self._baselines,
            **nest("join", self.join.to_arrays()),
            **nest("quality", self.quality.to_arrays()),
        }
        return Snapshot(arrays, new_segments)

    @classmethod
    def restore(cls, arrays: Mapping[str, NDArray[Any]], table: SegmentTable) -> "Task":
        model = Model.from_arrays(arrays)
        try:
            task = cls(model, TaskSettings(**from_json_array(arrays["settings"])), table)
            task._baselines[:] = arrays["baselines"]
            task.join.load_arrays(under("join", arrays))
            task.quality.load_arrays(under("quality", arrays))
        except (KeyError, TypeError, ValueError) as error:
            raise UnreadableError(f"does not hold a sound snapshot: {error!r}") from error
        return task
