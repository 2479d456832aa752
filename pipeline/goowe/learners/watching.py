"""Stops a learner at the rows that are to be explained, while it is still the one that served them."""

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np

from goowe.learners.base import PREDICT, Learner, Outcome, Steps, WeightLog
from goowe.learners.effects import Effects, Floats, contrast, effects_of_knowing, orders_for
from goowe.learners.raw import RawRows, learning_steps
from goowe.native import structs
from goowe.native.structs import Ints, Struct, call, entry, flat, inlined


class Trigger(Struct):
    """Tells, inside a kernel, whether a prediction is to be explained."""

    kernel: int  # The address of a linked `(state, score, verdict)` that hears of every prediction, or 0.
    state: int
    always: int
    label: int  # The class whose probability is the score; -1 while it is unknown.
    verdict: Ints  # (1): whether the latest prediction is an alert

    def __init__(self, always: bool, kernel: int = 0, state: int = 0) -> None:
        self.always, self.kernel, self.state, self.verdict = always, kernel, state, np.zeros(1, np.int64)


@inlined()
def fires(trigger: Trigger, answer: structs.Floats) -> bool:
    if trigger.kernel:
        score = answer[trigger.label] if trigger.label >= 0 else np.nan
        call(trigger.kernel, trigger.state, score, trigger.verdict)
    return bool(trigger.always or trigger.verdict[0])


@entry()
def _next_fired(trigger: Trigger, answers: Floats, start: int) -> int:
    for row in range(start, len(answers)):
        if fires(trigger, flat(answers)[row * answers.shape[1] :]):
            return row
    return len(answers)


class Watcher(ABC):
    trigger: Trigger

    @abstractmethod
    def label_to_explain(self, answer: Floats) -> int:
        """Of a prediction at which the trigger has fired; -1 for none."""

    @abstractmethod
    def note(self, row: int, effects: Effects) -> None:
        """Take the effects for a row of the steps in hand. They hold only until the learner goes on."""


class StoppingLearner(Learner):
    """One that stops inside its own loop, which costs far less than a call for every few steps."""

    @abstractmethod
    def run_raw(
        self, steps: Steps, raw: RawRows, report_every: int = 100, watcher: Watcher | None = None
    ) -> Outcome: ...


def run_watched(learner: Learner, steps: Steps, raw: RawRows, report_every: int, watcher: Watcher) -> Outcome:
    """As `run_raw`. A learner that cannot stop itself is given one run of predictions at a time."""
    if isinstance(learner, StoppingLearner):
        return learner.run_raw(steps, raw, report_every, watcher)
    steps = learning_steps(steps, raw.action)
    predicts = steps.label == PREDICT
    cuts = (np.flatnonzero(predicts[:-1] & ~predicts[1:]) + 1).tolist()
    answers, logs = [], list[WeightLog]()
    for start, stop in pairwise([0, *cuts, len(predicts)]):
        part = Steps(steps.x, steps.serial, steps.row[start:stop], steps.label[start:stop])
        made, log = learner.run(part, report_every)
        answers.append(made)
        if len(log.learned) or not logs:
            logs.append(log)
        at = -1
        while (at := _next_fired(watcher.trigger, made, at + 1)) < len(made):
            if (label := watcher.label_to_explain(made[at])) >= 0:
                row = int(part.row[at - len(made)])
                watcher.note(row, _effects(learner, steps.x[row], contrast(made[at], label)))
    return Outcome(np.concatenate(answers), _joined(logs))


def _effects(learner: Learner, x: Floats, weights: Floats) -> Effects:
    def predict(steps: Steps) -> Floats:
        return learner.run(steps, 0).probabilities

    return Effects(effects_of_knowing(predict, x, weights, orders_for(len(x))))


def _joined(logs: list[WeightLog]) -> WeightLog:
    whole = WeightLog._make(map(np.concatenate, zip(*logs, strict=True)))
    return whole._replace(starts=np.concatenate([[0], *(np.diff(log.starts) for log in logs)]).cumsum())
