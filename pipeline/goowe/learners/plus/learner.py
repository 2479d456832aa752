"""goowe-plus: GOOWE's least-squares weights over members of several kinds. See docs/goowe-plus.md."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from goowe.errors import GooweError
from goowe.learners.base import PREDICT, Learner, Outcome, Steps
from goowe.learners.plus.ensemble import Ensemble
from goowe.learners.plus.members import KINDS, create_members
from goowe.learners.plus.steps import take_steps
from goowe.learners.plus.two_cores import BLOCK, take_steps_on_two_cores
from goowe.storage.arrays import NO_FEATURES


class GoowePlus(Learner):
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
    ) -> None:
        """`memory_mb` is for the trees. Kinds are joined by "+"; scores of those in `mute` are ignored."""
        self.member_kinds = kinds = tuple(member_kinds.split("+"))
        self._settings: dict[str, Any] = {
            "neighbours": neighbours,
            "prototypes": prototypes,
            "memory_mb": memory_mb,
            "mute": mute,
            "seed": seed,
            "member_kinds": member_kinds,
        }
        members = create_members(kinds, self._settings)
        muted = set(filter(None, mute.split("+")))
        if not muted < set(kinds):
            raise GooweError(f"mute must name some, not all, of {'+'.join(kinds)}. It is {mute!r}.")
        self.state = Ensemble(members, kinds, muted, seed)
        self.widen(NO_FEATURES, 0)

    @property
    def settings(self) -> dict[str, int | float | str | bool]:
        return dict(self._settings)

    def run(self, steps: Steps, report_every: int = 100) -> Outcome:
        state = self.state
        probabilities = np.empty((np.count_nonzero(steps.label == PREDICT), state.classes))
        if report_every:
            state.log.reserve(len(steps.label) // report_every + 1, len(self.member_kinds))
        state.answered = 0
        for begin, end in self._stretches(steps):
            if self.cores > 1 and end - begin > 2 * BLOCK:
                take_steps_on_two_cores(state, steps, begin, end, report_every, probabilities)
            else:
                take_steps(state, *steps, begin, end, report_every, probabilities)
        return Outcome(probabilities, state.log.take())

    def _stretches(self, steps: Steps) -> Iterable[tuple[int, int]]:
        """A forest checks the steps as it cuts them. All forests learn the same codes, so they cut alike."""
        if self.state.forests:
            return (
                cuts[0]
                for cuts in zip(*(forest.stretches(steps) for forest in self.state.forests), strict=True)
            )
        sound = steps.x.shape == (len(steps.serial), self.state.features) and len(steps.row) == len(
            steps.label
        )
        for values, low, end in (steps.row, 0, len(steps.x)), (steps.label, PREDICT, self.classes):
            sound &= bool(((low <= values) & (values < end)).all())
        if not sound:
            raise ValueError("The steps do not have the shape that the learner was widened to.")
        return [(0, len(steps.row))]
