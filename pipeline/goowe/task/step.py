"""The second half of a step: predict and learn the rows in the order that the join gave, and score them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.features.columns import Encoded
from goowe.learners.base import PREDICT, Steps, WeightLog
from goowe.learners.raw import HEAR, LEARN, REPEAT
from goowe.model.model import Model, ModelOutput
from goowe.model.reasons import Explainer
from goowe.quality.baselines import PREDICTED
from goowe.quality.quality import Quality
from goowe.records.decode import Decoded
from goowe.storage.arrays import enlarged
from goowe.task.alerts import Alerts
from goowe.task.control import Control
from goowe.task.inherited import InheritedLayouts
from goowe.task.inputs import Predictions
from goowe.task.join import state
from goowe.task.join.join import Join, Paired
from goowe.task.served import ServedRows, concatenated, places_in

# What the model does at each of the join's events, from PREDICT_ROW to CORRECT.
_ACTIONS = np.array([0, HEAR | LEARN, LEARN, HEAR, HEAR], np.uint8)


class StepInHand:
    def __init__(
        self,
        model: Model,
        join: Join,
        layouts: InheritedLayouts,
        control: Control,
        quality: Quality,
        alerts: Alerts,
        features: Decoded,
        encoded: Encoded,
        paired: Paired,
        make_way: Callable[[], None],
    ) -> None:
        self._model, self._join, self._layouts, self._quality = model, join, layouts, quality
        self._alerts, self._control, self._make_way = alerts, control, make_way
        self._paired, self._first_serial, good = paired, model.rows, paired.good
        self._raw = model.raw_rows(features, encoded, good if encoded.faults else None)
        self._raw.newest, self._raw.inherited_below = model.rows - 1, layouts.inherited_below
        if encoded.faults:
            starts = [(int(np.searchsorted(good, row)), positions) for row, positions in encoded.layouts]
            encoded = replace(encoded, x=encoded.x[good], layouts=starts)
        self._encoded, self._class_ids = encoded, model.class_ids
        shares = np.zeros((len(good), len(model.classes)), np.float32)
        self._fresh = ServedRows(encoded.x, shares, np.full((len(good), 3), -1, np.int32))
        self._outputs: list[ModelOutput] = []
        self._predicted = 0
        self.class_runs: list[tuple[int, list[str]]] = []
        self.weights: list[WeightLog] = []
        self.metrics: list[dict[str, Any]] = []

    def run(self, piece: int, weights_every: int, explainer: Explainer | None = None) -> None:
        """A closing window can free millions of rows at once, so they are learned `piece` at a time."""
        model, paused = self._model, self._control.paused
        hears = model.learner.reads_raw and not paused
        self._explainer = explainer
        model.rows += len(self._paired.good)
        for events, forgotten in self._join.follow_classes(self._paired):
            kinds = events["kind"]
            taken = events[kinds <= (state.CORRECT if hears else state.LEARN_HELD)]
            actions = _ACTIONS[taken["kind"]]
            if len(repeated := events["serial"][kinds == state.REPEATED_ROW]):
                actions[np.isin(taken["serial"], repeated)] = REPEAT
            for start in range(0, len(taken), piece):
                self._act(taken[start : start + piece], actions[start : start + piece], weights_every)
            self.class_runs.append((self._predicted, model.classes.copy()))
            if forgotten and not paused:
                old = model.class_ids
                model.forget_classes(forgotten)
                self._quality.renumber(places_in(model.class_ids, old))
                self._follow_model_classes()
        self._make_way()
        self._settle_rows()
        self._make_way()

    def _follow_model_classes(self) -> None:
        if self._class_ids is not self._model.class_ids:
            self._fresh = self._fresh.with_classes(self._class_ids, self._model.class_ids)
            self._class_ids = self._model.class_ids

    def _class_codes(self, labels: NDArray[np.int32], learns: NDArray[np.bool_]) -> NDArray[np.int32]:
        """From the join's labels to the model's classes, which come into being in the order of learning."""
        names, model = self._join.class_names, self._model
        numbers = sorted(names)
        places = np.searchsorted(np.array([-1, *numbers], np.int32), labels)
        codes = np.array([PREDICT, *(model.known_code(names[number]) for number in numbers)], np.int32)
        if (codes[1:] < 0).any() and not self._control.paused:
            used, first_use = np.unique(places[learns], return_index=True)
            for place in used[np.argsort(first_use)]:
                codes[place] = model.code_of(names[numbers[place - 1]])
            self._follow_model_classes()
        return codes[places]

    def _act(self, events: NDArray[Any], actions: NDArray[np.uint8], weights_every: int) -> None:
        """Predict, hear of or learn each of these rows, and score what was served for those learned."""
        known, learning = len(self._model.classes), actions & LEARN > 0
        predicted_at = events["arrival"][events["kind"] == state.PREDICT_ROW]
        learned_at = events["arrival"][learning]
        codes, serials = self._class_codes(events["label"], learning), events["serial"]
        if (heard := actions == HEAR).any():  # A label is heard early only once its class has been learned.
            classes = np.maximum.accumulate(np.where(learning, codes + 1, 0)).clip(known)
            taken = ~heard | ((codes >= 0) & (codes < classes))
            codes, serials, actions, learning = codes[taken], serials[taken], actions[taken], learning[taken]
        fresh, row, raw = self._fresh, serials - self._first_serial, self._raw
        x, pool_serials = fresh.x, self._paired.rows["serial"].copy()
        older = []
        if (is_older := row < 0).any():
            self._make_way()
            waited = np.unique(serials[is_older])
            stored = self._join.rows.take(waited)
            older = [self._layouts.read(stored, waited, self._encoded.ids, self._class_ids)]
            waited_serials, memos = self._layouts.for_learner(stored, waited)
            raw.hold_memos(memos)
            self._join.rows.release(np.sort(serials[learning & is_older]))
            row = np.where(is_older, len(x) + waited.searchsorted(serials), row)
            x, pool_serials = np.concatenate([x, older[0].x]), np.concatenate([pool_serials, waited_serials])
        run = ~learning if self._control.paused else slice(None)
        steps, raw.action = Steps(x, pool_serials, row[run].astype(np.int32), codes[run]), actions[run]
        self._make_way()
        output = self._model.run(steps, self._encoded, raw, weights_every, self._explainer)
        self._make_way()
        self._outputs.append(output)
        self.weights.extend(log for log in output.weights if len(log.learned))

        made = slice(self._predicted, self._predicted + len(output.guesses))
        fresh.probabilities[made], fresh.guesses[made] = output.probabilities, output.guesses
        self._predicted = made.stop
        self._alerts.predicted(self._model, predicted_at, output.probabilities)
        if learning.any():
            said = concatenated([part._replace(x=part.x[:, :0]) for part in (fresh, *older)]).take(
                row[learning]
            )
            self._score(codes[learning], learned_at, said)

    def _score(self, codes: NDArray[np.int32], arrivals: NDArray[np.int32], said: ServedRows) -> None:
        scores, guesses = said.probabilities, np.ascontiguousarray(said.guesses.T)
        self._control.unlearned += len(codes) * self._control.paused
        if (known := codes >= 0).all():
            self._alerts.scored(self._model, arrivals, codes, scores)
        else:  # A paused model takes in no new class, so such a row counts as unscored.
            self._alerts.scored(self._model, arrivals[known], codes[known], scores[known])
            guesses[:, ~known], codes = -1, codes.clip(0)
            scores = enlarged(scores, (len(codes), max(1, scores.shape[1])))
        predicted, majority, last = guesses
        self.metrics += self._quality.observe(codes, scores, predicted, majority, last, self._model.classes)

    def predictions(self) -> Predictions:
        outputs, width = self._outputs, max(len(names) for _, names in self.class_runs)
        if len(outputs) == 1 and outputs[0].probabilities.shape[1] == width:
            probabilities, known, guesses, learned, _ = outputs[0]
        else:
            none = (
                np.empty((0, width)),
                np.empty(0, np.int32),
                np.empty((0, 3), np.int32),
                np.empty(0, np.int64),
            )
            parts = [(enlarged(each[0], (len(each[0]), width)), *each[1:4]) for each in outputs]
            probabilities, known, guesses, learned = map(np.concatenate, zip(none, *parts, strict=True))
        return Predictions(self._paired.good, probabilities, known, guesses[:, PREDICTED], learned, guesses)

    def _settle_rows(self) -> None:
        """Store the step's rows that still wait, and let go of older ones that no longer do."""
        events, entries, first, rows = (
            self._paired.events,
            self._paired.rows,
            self._first_serial,
            self._join.rows,
        )
        kinds, serials = events["kind"], events["serial"]
        dropped = (kinds == state.RELEASE_ROW) | (kinds == state.REPEATED_ROW)
        rows.release(np.sort(serials[dropped & (serials < first)]))
        done = serials[dropped | (kinds == state.LEARN) | (kinds == state.LEARN_HELD)]
        waiting = np.ones(len(entries), np.bool_)
        waiting[done[done >= first] - first] = False
        if len(places := np.flatnonzero(waiting)):
            self._layouts.note(first, self._encoded.ids, self._class_ids)
            memos = self._raw.memos_of(places) if len(self._raw.memos) else None
            rows.add(self._fresh.take(places).to_segment(entries[places], memos))
            if len(self._layouts) > 1:
                self._layouts.forget_before(rows.first_serial or 0)
        if len(held := events[(kinds == state.HOLD) | (kinds == state.CORRECT)]):
            held = held[~np.isin(held["serial"], done)][::-1]
            holders, latest = np.unique(held["serial"], return_index=True)
            rows.hold(holders, held["label"][latest])
