"""Takes goowe-plus's steps with both tiers abreast, so that either can be asked about the row just served."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import PREDICT, Steps
from goowe.learners.effects import Effects, Floats, contrast, effects_of_knowing, orders_for
from goowe.learners.plus.ensemble import Ensemble
from goowe.learners.plus.steps import take_steps
from goowe.learners.raw import HEAR, Bytes, RawRows
from goowe.learners.watching import Trigger, Watcher, fires
from goowe.native.structs import Struct, address_of, call, entry, flat

if TYPE_CHECKING:
    from goowe.learners.plus.events.tier import Tier

_LEAST_WEIGHT, _MINOR_WEIGHT = 0.03, 0.5  # Of the first tier, for it to be explained at all, and with care.


class _Run(Struct):
    ensemble: Ensemble
    raw: RawRows
    trigger: Trigger
    action: Bytes
    report_every: int
    with_first_tier: int
    tier_step: int  # The addresses of the event tier's kernel and its state, or 0.
    tier: int
    answered: int
    fired: int


class WatchedRun:
    def __init__(
        self,
        ensemble: Ensemble,
        tier: Tier | None,
        steps: Steps,
        raw: RawRows,
        report_every: int,
        watcher: Watcher,
    ) -> None:
        self._ensemble, self._tier, self._steps, self._raw = ensemble, tier, steps, raw
        self._watcher = watcher
        self._run = run = _Run()
        run.ensemble, run.raw, run.action, run.trigger = ensemble, raw, raw.action, self._watcher.trigger
        run.with_first_tier, run.report_every = not tier or tier.reads_first_tier, 0 if tier else report_every
        if tier:
            from goowe.learners.plus.explaining.tier import TierEffects, take_step

            run.tier_step, run.tier = address_of(take_step), address_of(tier.state)
            self._tier_effects = TierEffects(tier.state, raw)

    def take(self, begin: int, end: int, stretches: Iterable[tuple[int, int]], answers: Floats) -> None:
        """`stretches` are the first tier's, which does not count the steps that only hear a label."""
        run, tier = self._run, self._tier
        ends = np.append(begin + np.flatnonzero(run.action[begin:end] != HEAR), end)
        for _, stop in stretches if run.with_first_tier else [(0, -1)]:
            self._answers = answers
            run.answered = self._ensemble.answered = 0
            if tier:
                tier.run(self._raw, begin, int(ends[stop]), answers, self._ensemble.log, self._take)
            else:
                self._take(None, self._raw, begin, int(ends[stop]), 2**62)
            begin, answers = int(ends[stop]), answers[run.answered :]

    def _take(self, tier: object, raw: RawRows, begin: int, end: int, memo_room: int) -> int:
        run, steps = self._run, self._steps
        while True:
            begin = _take_until_fired(run, *steps, begin, end, memo_room, self._answers)
            if not run.fired:
                return begin
            self._explain(int(steps.row[begin - 1]), self._answers[run.answered - 1])

    def _explain(self, row: int, answer: Floats) -> None:
        if (label := self._watcher.label_to_explain(answer)) < 0:
            return
        weights, x = contrast(answer, label), self._steps.x[row]
        if self._tier and self._tier.state.learned:
            effects: Effects = self._tier_effects
            share = self._tier_effects.weigh(row, label, weights)
        else:
            effects, share = Effects(np.zeros(len(x) + 1)), 1.0
        if share >= _LEAST_WEIGHT and self._run.with_first_tier:
            orders = 2 if share < _MINOR_WEIGHT else min(orders_for(len(x)), 4)
            effects.values += share * effects_of_knowing(self._ask_first_tier, x, weights, orders)
        self._watcher.note(row, effects)

    def _ask_first_tier(self, steps: Steps) -> Floats:
        ensemble, answers = self._ensemble, np.empty((len(steps.row), self._ensemble.classes))
        answered, ensemble.answered = ensemble.answered, 0
        take_steps(ensemble, *steps, 0, len(answers), 0, answers)
        ensemble.answered = answered
        return answers


@entry()
def _take_until_fired(
    run: _Run,
    x: Floats,
    serial: NDArray[np.int64],
    row: NDArray[np.int32],
    label: NDArray[np.int32],
    begin: int,
    end: int,
    memo_room: int,
    answers: Floats,
) -> int:
    """Returns the next step: `end`, the one after the trigger fired, or one whose memo might not fit."""
    run.fired = 0
    for step in range(begin, end):
        if label[step] == PREDICT and run.raw.memo_end > memo_room:
            return step
        if run.with_first_tier and run.action[step] != HEAR:
            take_steps(run.ensemble, x, serial, row, label, step, step + 1, run.report_every, answers)
        if run.tier:
            call(run.tier_step, run.tier, run.raw, step)
        if label[step] == PREDICT:
            run.answered += 1
            if fires(run.trigger, flat(answers)[(run.answered - 1) * answers.shape[1] :]):
                run.fired = 1
                return step + 1
    return end
