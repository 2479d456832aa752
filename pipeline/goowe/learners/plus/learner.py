"""goowe-plus: GOOWE's least-squares weights over members of several kinds. See docs/goowe-plus.md."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe import limits
from goowe.errors import GooweError
from goowe.learners.base import PREDICT, Learner, Outcome, Steps
from goowe.learners.plus.balance import Balance
from goowe.learners.plus.inputs import Inputs
from goowe.learners.plus.lanes import BLOCK, take_steps_on_two_cores
from goowe.learners.plus.members.additive import Additive
from goowe.learners.plus.members.kalman import Kalman
from goowe.learners.plus.members.labels import Labels
from goowe.learners.plus.members.neighbours import (
    CANDIDATES,
    MOST_POINTS,
    new_prototypes,
    new_window,
)
from goowe.learners.plus.members.trees import Trees
from goowe.learners.plus.parts import COLUMNS
from goowe.learners.plus.served import Served
from goowe.learners.plus.stacker import (
    Stacker,
)
from goowe.learners.plus.steps import MEMBERS, Ensemble, take_steps
from goowe.learners.weighting.weight_log import WeightRecorder
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Saved, prefixed


class GoowePlus(Learner):
    """Neighbours, regressions, trees and label models, weighted by how they did when rows were served."""

    member_kinds = MEMBERS

    def __init__(
        self,
        neighbours: int = 512,
        prototypes: int = 192,
        memory_mb: float = 16.0,
        mute: str = "",
        seed: int = 1,
    ) -> None:
        """`memory_mb` is for the trees. `mute` names members, joined by "+", whose scores are ignored."""
        for name, size in ("neighbours", neighbours), ("prototypes", prototypes):
            if not CANDIDATES <= size <= MOST_POINTS or size % CANDIDATES:
                raise GooweError(
                    f"{name} must be a multiple of {CANDIDATES} up to {MOST_POINTS}, not {size}."
                )
        muted = set(filter(None, mute.split("+")))
        if not muted < set(MEMBERS):
            raise GooweError(f"mute must name some, not all, of {'+'.join(MEMBERS)}. It is {mute!r}.")
        self._settings: dict[str, Any] = {
            "neighbours": neighbours,
            "prototypes": prototypes,
            "memory_mb": memory_mb,
            "mute": mute,
            "seed": seed,
        }
        self._state = state = Ensemble()
        state.inputs, state.labels, state.trees = Inputs(), Labels(), Trees(memory_mb, seed)
        state.neighbours, state.prototypes = new_window(neighbours), new_prototypes(prototypes)
        state.slow, state.fast = Additive(rate=0.15), Additive(rate=1.0)
        state.linear = Kalman(most_slots=31, averages=0, wander=3e-5, flips=0.07)
        state.trend = Kalman(most_slots=10, averages=3, wander=5e-5, flips=0.05)
        state.balance = Balance(seed)
        state.served, state.stacker, state.log = Served(), Stacker(len(MEMBERS)), WeightRecorder()
        state.muted, state.muted_count = np.flatnonzero([name in muted for name in MEMBERS]), len(muted)
        self.widen(np.zeros(0, np.bool_), 0)

    @property
    def settings(self) -> dict[str, int | float | str | bool]:
        return dict(self._settings)

    def widen(self, nominal: NDArray[np.bool_], classes: int) -> None:
        for part in self._state.parts().values():
            part.widen(nominal, classes)
        self._make_scratch(classes)

    def run(self, steps: Steps, report_every: int = 100) -> Outcome:
        state = self._state
        probabilities = np.empty((np.count_nonzero(steps.label == PREDICT), len(state.scores)))
        if report_every:
            state.log.reserve(len(steps.label) // report_every + 1, len(MEMBERS))
        state.answered = 0
        for begin, end in state.trees.forest.stretches(steps):
            if self.cores > 1 and end - begin > 2 * BLOCK:
                take_steps_on_two_cores(state, steps, begin, end, report_every, probabilities)
            else:
                take_steps(state, *steps, begin, end, report_every, probabilities)
        return Outcome(probabilities, state.log.take())

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {}
        for name, part in self._state.parts().items():
            arrays |= prefixed(name, part.to_arrays())
        return arrays

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        saved, state = Saved(arrays), GoowePlus(**self._settings)._state
        nominal = saved.take("trees.forest.nominal", np.bool_, (None,))
        saved.require(len(nominal) <= limits.MAX_FEATURES, "trees.forest.nominal")
        classes = saved.count("trees.forest.classes", high=limits.MAX_CLASSES)
        for name, part in state.parts().items():
            part.load(saved.part(name), nominal, classes)
        self._state = state
        self._make_scratch(classes)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self._state.parts().values())

    def _make_scratch(self, classes: int) -> None:
        self._state.scores, self._state.served_scores = np.zeros((2, classes, COLUMNS))
