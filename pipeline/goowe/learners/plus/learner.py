"""goowe-plus: GOOWE's least-squares weights over members of several kinds. See docs/goowe-plus.md."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.learners.base import PREDICT, Outcome, Steps
from goowe.learners.plus.ensemble import Ensemble
from goowe.learners.plus.events.gate import MEMBERS, Gate, is_watched, watch
from goowe.learners.plus.explaining.watched import WatchedRun
from goowe.learners.plus.members import KINDS, create_members
from goowe.learners.plus.steps import take_steps
from goowe.learners.plus.two_cores import BLOCK, take_steps_on_two_cores
from goowe.learners.raw import HEAR, LEARN, RawRows, learning_steps
from goowe.learners.watching import StoppingLearner, Watcher
from goowe.storage.arrays import NO_FEATURES

_REVIEW = 1024  # Labels between two chances for a member of the event tier to sleep or wake.


def _new_tier(history_mb: float, muted: set[str], seed: int) -> Any:
    from goowe.learners.plus.events.tier import Tier  # Importing compiles it.

    return Tier(history_mb, muted, seed)


class GoowePlus(StoppingLearner):
    """Neighbours, regressions, trees and label models, weighted by how they did when rows were served."""

    state: Ensemble

    def __init__(
        self,
        neighbours: int = 512,
        prototypes: int = 192,
        memory_mb: float = 16.0,
        mute: str = "",
        seed: int = 1,
        member_kinds: str = "+".join(KINDS),
        history_mb: float = 192.0,
        rescore: bool = True,
    ) -> None:
        """`memory_mb` is for the trees. Kinds are joined by "+"; scores of those in `mute` are ignored.

        `history_mb` is for the history of ids. With 0 there is no event tier.
        """
        if not 0 <= history_mb <= 65_536:
            raise GooweError(f"history_mb must be from 0 to 65536, not {history_mb}.")
        kinds = tuple(member_kinds.split("+"))
        self.member_kinds = kinds + (MEMBERS if history_mb else ())
        self._settings: dict[str, Any] = {
            "neighbours": neighbours,
            "prototypes": prototypes,
            "memory_mb": memory_mb,
            "mute": mute,
            "seed": seed,
            "member_kinds": member_kinds,
            "history_mb": history_mb,
            "rescore": rescore,
        }
        members = create_members(kinds, self._settings)
        muted = set(filter(None, mute.split("+")))
        mutable = [kind for kind in self.member_kinds if kind != MEMBERS[0]]
        if not muted <= set(mutable) or muted >= set(kinds):
            raise GooweError(f"mute must name some, not all, of {'+'.join(mutable)}. It is {mute!r}.")
        gate = Gate(partial(_new_tier, history_mb, muted, seed)) if history_mb else None
        self.reads_raw = gate is not None
        self.state = Ensemble(members, kinds, muted, seed, gate, rescore)
        self.widen(NO_FEATURES, 0)

    @property
    def settings(self) -> dict[str, int | float | str | bool]:
        return dict(self._settings)

    def needs_raw(self, serial: int) -> bool:
        return (gate := self.state.gate) is not None and bool(gate.tier or gate.late or is_watched(serial))

    @property
    def history(self) -> Any:
        return gate.tier.history if (gate := self.state.gate) and gate.tier else None

    def found(self) -> dict[int, str]:
        return gate.tier.found() if (gate := self.state.gate) and gate.tier else {}

    def sooner_class(self) -> int | None:
        return gate.sooner_class() if (gate := self.state.gate) else None

    def run(self, steps: Steps, report_every: int = 100) -> Outcome:
        """The first tier alone."""
        probabilities = self._begin(steps, report_every)
        self._run_first_tier(steps, report_every, probabilities)
        return Outcome(probabilities, self.state.log.take())

    def run_raw(
        self, steps: Steps, raw: RawRows, report_every: int = 100, watcher: Watcher | None = None
    ) -> Outcome:
        if not (gate := self.state.gate) and not watcher:
            return self.run(learning_steps(steps, raw.action), report_every)
        probabilities, count = self._begin(steps, report_every), len(steps.row)
        if not gate:
            self._run_part(steps, raw, 0, count, probabilities, report_every, watcher)
            return Outcome(probabilities, self.state.log.take())
        self.attach(steps, raw)
        self._run_gated(gate, steps, raw, probabilities, report_every, watcher)
        return Outcome(probabilities, self.state.log.take())

    def attach(self, steps: Steps, raw: RawRows) -> None:
        """Point `raw` at the steps' arrays, which may be filled anew for each `run_into`."""
        raw.x, raw.serial, raw.row, raw.label = steps
        raw.now, raw.is_early = np.zeros(len(steps.row), np.int64), np.zeros(len(steps.row), np.uint8)

    def run_into(self, answers: NDArray[np.float64], steps: Steps, raw: RawRows | None = None) -> None:
        """`run` or `run_raw` with nothing to set up and no reports, for a caller that keeps its arrays.

        `answers` has a row for each prediction. The steps are those attached to `raw`, or the first of them.
        """
        if answers.shape[1] != self.state.classes:
            raise ValueError("The answers do not have the shape that the learner was widened to.")
        if raw and (gate := self.state.gate):
            self._run_gated(gate, steps, raw, answers, 0, None)
        else:
            self._run_first_tier(steps, 0, answers)

    def _run_gated(
        self,
        gate: Gate,
        steps: Steps,
        raw: RawRows,
        probabilities: NDArray[np.float64],
        report_every: int,
        watcher: Watcher | None,
    ) -> None:
        """Cut the steps where the event tier opens, and at its reviews."""
        begin, answered, count = 0, 0, len(steps.row)
        while begin < count:
            tier, labels, end = gate.tier, gate.labels, count
            if tier and (due := _REVIEW - labels % _REVIEW) <= count - begin:
                end = min(begin + 8 * _REVIEW, count)
                if due <= len(lessons := np.flatnonzero(raw.action[begin:end] & LEARN)):
                    end = begin + int(lessons[due - 1]) + 1
            end, answers = watch(gate, raw, begin, end), probabilities
            if end - begin < count:
                answers = answers[answered : answered + np.count_nonzero(steps.label[begin:end] == PREDICT)]
            self._run_part(steps, raw, begin, end, answers, report_every, watcher)
            if tier:
                if gate.labels % _REVIEW == 0 and gate.labels > labels:
                    tier.review()
            elif gate.opened:
                gate.open(self.state.balance.learned)
            begin, answered = end, answered + len(answers)

    def _run_part(
        self,
        steps: Steps,
        raw: RawRows,
        begin: int,
        end: int,
        answers: NDArray[np.float64],
        report_every: int,
        watcher: Watcher | None,
    ) -> None:
        state, tier = self.state, self.state.gate.tier if self.state.gate else None
        part, action = steps, raw.action[begin:end]
        if end - begin < len(steps.row):
            part = Steps(steps.x, steps.serial, steps.row[begin:end], steps.label[begin:end])
        if HEAR in action.tobytes():
            part = learning_steps(part, action)
        if tier and (report_every or tier.state.report_every):
            tier.state.report_every = report_every
            tier.state.first_id = len(self.member_kinds) - len(MEMBERS)
        if watcher:
            stretches = self._stretches(part)
            WatchedRun(state, tier, steps, raw, report_every, watcher).take(begin, end, stretches, answers)
            return
        if not tier or tier.reads_first_tier:
            self._run_first_tier(part, 0 if tier else report_every, answers)
        if tier:
            tier.run(raw, begin, end, answers, state.log)

    def _begin(self, steps: Steps, report_every: int) -> NDArray[np.float64]:
        if report_every:
            self.state.log.reserve(len(steps.label) // report_every + 1, len(self.member_kinds))
        return np.empty((np.count_nonzero(steps.label == PREDICT), self.state.classes))

    def _run_first_tier(self, steps: Steps, report_every: int, probabilities: NDArray[np.float64]) -> None:
        state = self.state
        state.answered = 0
        for begin, end in self._stretches(steps):
            if self.cores > 1 and end - begin > 2 * BLOCK:
                take_steps_on_two_cores(state, steps, begin, end, report_every, probabilities)
            else:
                take_steps(state, *steps, begin, end, report_every, probabilities)

    def _stretches(self, steps: Steps) -> Iterable[tuple[int, int]]:
        """The forest checks the steps as it cuts them."""
        if self.state.forests:
            (forest,) = self.state.forests
            return forest.stretches(steps)
        sound = steps.x.shape == (len(steps.serial), self.state.features) and len(steps.row) == len(
            steps.label
        )
        for values, low, end in (steps.row, 0, len(steps.x)), (steps.label, PREDICT, self.classes):
            sound &= bool(((low <= values) & (values < end)).all())
        if not sound:
            raise ValueError("The steps do not have the shape that the learner was widened to.")
        return [(0, len(steps.row))]
