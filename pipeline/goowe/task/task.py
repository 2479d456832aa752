"""One model's work: join the records of a step, predict, learn and measure."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.model.model import Model, opened
from goowe.quality.quality import Quality
from goowe.records.decode import Decoded
from goowe.records.options import RecordOptions
from goowe.storage.archive import Arrays, from_json_array, json_array, nest, under
from goowe.storage.envelope import UnreadableError
from goowe.storage.formats import SEGMENT
from goowe.task.alerts import Alerts
from goowe.task.causes import Causes
from goowe.task.control import Control
from goowe.task.decisions.decisions import Answers, Decisions, most_rows
from goowe.task.history_pieces import HistoryPieces, piece_names
from goowe.task.inherited import InheritedLayouts
from goowe.task.inputs import MergedBatch, Output
from goowe.task.join.join import REPORT_EVERY, Join, segment_names
from goowe.task.join.segments import SegmentTable
from goowe.task.settings import TaskSettings
from goowe.task.step import StepInHand
from goowe.task.summary import JoinCounts, Summary

_MOST_RECORDS = 16_384
_MOST_CELLS = 1 << 20


class Snapshot(NamedTuple):
    arrays: Arrays
    new_segments: dict[str, pa.RecordBatch]


def segments_of(arrays: Mapping[str, NDArray[Any]]) -> set[str]:
    """The segments that must be in the table before a snapshot is restored."""
    return segment_names(under("join", arrays)) | set(piece_names(arrays))


class Task:
    """Its outputs depend only on the records and their order, never on how they are cut into steps."""

    def __init__(self, model: Model, settings: TaskSettings, table: SegmentTable) -> None:
        self.model = model
        self.settings = settings
        # Called now and then within a step or a snapshot, at points where it may `ask`.
        self.interlude: Callable[[], None] = lambda: None
        self.join = Join(table, model.classes)
        self.quality = Quality(REPORT_EVERY)
        self._table, self._layouts, self._causes = table, InheritedLayouts(), Causes()
        self._history, self.control = HistoryPieces(), Control()
        self.alerts = Alerts(model)
        self._decisions = Decisions()

    @property
    def decisions(self) -> Decisions:
        return self._decisions.following(self.settings, self.model.rows)

    def ask(self, features: Decoded) -> Answers:
        """What each of these rows would be answered, were it the next record. Nothing changes."""
        return self.decisions.ask(self.model, features)

    @property
    def step_size(self) -> int:
        """How many records of each side to give at once, so that a step's memory and time stay small."""
        width = len(self.model.columns.names) + len(self.model.classes)
        size = min(_MOST_RECORDS, _MOST_CELLS // width) if width else 256
        return min(size, most_rows(self.settings.explain, width) or size)

    def step(self, batch: MergedBatch, version: int = 2) -> Output:
        """With `version` 1 the join goes by that version's rules, as a journal that it wrote needs."""
        model = self.model
        encoded = model.columns.encode(batch.features.decoded)
        paired = self.join.pair(self.settings, batch, model.rows, encoded.x, version)
        self.make_way()
        self.alerts.begin(model, batch, encoded, paired, self.quality.learned, self.control.paused)
        step = StepInHand(
            model,
            self.join,
            self._layouts,
            self.control,
            self.quality,
            self.alerts,
            batch.features.decoded,
            encoded,
            paired,
            self.make_way,
        )
        decisions, scored = self.decisions, self.quality.learned
        explainer = decisions.begin(model, batch.features.decoded, encoded, paired)
        step.run(4 * self.step_size, self.settings.weights_every, explainer)
        output = Output(step.predictions(), step.weights, step.metrics, paired.dead_letters, step.class_runs)
        output = decisions.finish(output, explainer, paired, self.join.class_names, scored)
        counts = iter(paired.reports.tolist())
        for report in step.metrics:
            report["join"] = JoinCounts(*next(counts))._asdict() if report["event"] == "report" else {}
            report["learner"] = model.name
            # A warm start, a rollback and a pause each part the model's count from the join's.
            parted = model.learned - self.join.counts["learned"]
            report["learned"] = model.learned if self.control.paused else report["learned"] + parted
        if paired.dead_letters:
            self._causes.add(paired.dead_letters)
        return output._replace(metrics=self.alerts.finish(model, step.metrics))

    def make_way(self) -> None:
        if self.model.is_fully_widened:  # Else to score a row would tell the learner of a column too soon.
            self.interlude()

    def pause(self, paused: bool) -> None:
        self.control.paused = paused
        self.join.give_places(self.model.classes)  # A paused model keeps those that the join gives back.

    def replace_model(self, model: Model, family: str) -> None:
        """Between two steps. The pending rows stay, and so do the counts and the measures of quality."""
        old, control = self.model, self.control
        self._layouts.hand_over(old, control.family, model, family, self.join.rows.first_serial)
        self.quality.renumber(np.array(list(map(model.known_code, old.classes)), np.int32))
        self.join.give_places(model.classes)
        self.model, control.family = model, family

    def summary(self) -> Summary:
        model = self.model
        return Summary(
            learner=model.name,
            learned=model.learned,
            labels_heard=len(self.join.class_names),
            default_label=self.settings.default_label,
            join=JoinCounts(**self.join.counts),
            quality=self.quality.total(model.classes),
            dead_letters=self._causes.commonest(),
            unmatched_options=model.columns.unmatched_options() + self.decisions.misfits(model.classes),
            decisions=self.decisions.measures(),
            rows_with_fields_left_out=model.columns.left_out,
            label_feed=self.join.label_feed,
            sooner_class=None if (sooner := model.learner.sooner_class()) is None else model.classes[sooner],
            recent=self.quality.recent(model.classes),
            error_rises=self.quality.rises,
            error_recoveries=self.quality.recoveries,
            control=self.control.summary(),
            **self.alerts.summary(),
        )

    def _join_arrays(self) -> Arrays:
        return {
            "layouts": json_array(self._layouts.to_lists()),
            "inherited": json_array(self._layouts.terms_to_lists()),
            **nest("join", self.join.to_arrays()),
        }

    def _load_join(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._layouts = InheritedLayouts(
            *(from_json_array(arrays[name]) for name in ("layouts", "inherited"))
        )
        self.join.load_arrays(under("join", arrays))

    def snapshot(self) -> Snapshot:
        """The state. Its arrays are views, to be packed before the next step."""
        model, pieces = self._history.seal(self.model, self.make_way)
        self.make_way()
        new_segments = self.join.seal() | pieces
        self.make_way()
        arrays = {
            **model,
            **self._join_arrays(),
            "settings": json_array(asdict(self.settings)),
            "control": json_array(asdict(self.control)),
            "dead_letters": json_array(self._causes.commonest()),
            **nest("quality", self.quality.to_arrays()),
            **nest("alerts", self.alerts.to_arrays()),
            **nest("decisions", self.decisions.to_arrays()),
        }
        return Snapshot(arrays, new_segments)

    @classmethod
    def restore(cls, arrays: Mapping[str, NDArray[Any]], table: SegmentTable) -> Task:
        try:
            history = HistoryPieces(arrays)
            model = history.restore(arrays, table)
            settings = from_json_array(arrays["settings"])
            task = cls(model, TaskSettings(**settings | {"classes": tuple(settings["classes"])}), table)
            task._history, task.control = history, Control(**from_json_array(arrays["control"]))
            task._load_join(arrays)
            task._causes = Causes(from_json_array(arrays["dead_letters"]))
            task.quality.load_arrays(under("quality", arrays))
            task.alerts.load_arrays(under("alerts", arrays))
            task._decisions.load_arrays(under("decisions", arrays))
        except (KeyError, TypeError, ValueError) as error:
            raise UnreadableError(f"does not hold a sound snapshot: {error!r}") from error
        return task

    def save(self, path: str | os.PathLike[str], extra: Arrays | None = None) -> None:
        """Write the model with the records that wait, so that their labels join after a warm start."""
        arrays = self._join_arrays() | nest("decisions", self.decisions.to_arrays())
        for name in sorted(segments_of(arrays)):
            arrays[f"segments/{name}"] = np.frombuffer(SEGMENT.write(self._table[name]), np.uint8)
        self.model.save(path, arrays | self.alerts.profile_arrays() | (extra or {}))

    @classmethod
    def warm_start(
        cls,
        path: str | os.PathLike[str],
        options: RecordOptions | None,
        settings: TaskSettings,
        table: SegmentTable,
    ) -> Task:
        with opened(path) as arrays:
            task = cls(Model.from_arrays(arrays, options), settings, table)
            task.alerts.carry_over(arrays)
            if "join/about" in arrays:
                try:
                    for name, sealed in under("segments", arrays).items():
                        table[name] = SEGMENT.read(sealed.tobytes())
                    task._load_join(arrays)
                    task._decisions.carry_over(under("decisions", arrays), task.model.rows)
                except (KeyError, TypeError, ValueError) as error:
                    raise UnreadableError(f"does not hold sound pending rows: {error!r}") from error
                task.join.carry_over(task.model.rows)
        return task
