"""What the rival ensembles share: trees or Naive Bayes models that vote with weights, and their saving."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.learners.base import PREDICT, Learner, Outcome, Steps
from goowe.learners.trees.forest import Forest
from goowe.learners.trees.tree import score_trees, stage
from goowe.learners.weighting.weight_log import WeightRecorder, begin_report, report_member
from goowe.native.simd import LANES, load, maximum, multiply_add, padded, splat, store, total, where
from goowe.native.structs import Floats, Ints, Struct, inlined, inner
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Saved, enlarged, prefixed

BASES = ("tree", "naive-bayes")
MAX_MEMBERS = 1024
MAX_ROWS = 100_000
VACANT = -1
HUGE = 1e18

Bounds = dict[str, tuple[float, float]]


class Members(Struct):
    """Member i is the forest's tree i. The forest's last slot holds the row that was predicted last."""

    forest: Forest
    log: WeightRecorder
    kind: int  # An index into BASES.
    hard: int  # Whether a member gives its whole vote to one class.
    width: int  # The forest's size, rounded up to whole vectors.
    count: int  # No member lies past this.
    learned: int
    recruits: int  # Members made so far.
    ids: Ints  # VACANT where there is no member.
    joined: Ints
    weights: Floats
    class_counts: Floats  # They predict while no member has a weight.

    served: int  # The serial of the row that `scores` are for, or -1.
    scores: Floats  # (classes, width)
    choices: Floats  # Each member's most likely class, as `choose` left it.
    tally: Floats  # (classes), scratch
    answered: int  # Predictions written in this call.

    def __init__(self, forest: Forest, kind: int, hard: bool) -> None:
        self.forest, self.log, self.kind, self.hard = forest, WeightRecorder(), kind, hard
        self.width = width = padded(forest.size)
        self.ids, self.joined = np.full(width, VACANT, np.int64), np.zeros(width, np.int64)
        self.weights, self.choices, self.class_counts = np.zeros(width), np.zeros(width), np.zeros(0)

    def fit_classes(self) -> None:
        classes = self.forest.classes
        self.class_counts = enlarged(self.class_counts, (classes,))
        self.scores, self.tally = np.zeros((classes, self.width)), np.zeros(classes)


@dataclass(kw_only=True, eq=False)
class BaseModel:
    """The settings of the members. Those of a tree do not matter to Naive Bayes."""

    base: str = "tree"
    grace_period: int = 100
    confidence: float = 0.01
    tie_threshold: float = 0.05
    memory_mb: float = 32.0

    def new_members(self, size: int, kept_slots: int = 0, hard: bool = False) -> Members:
        require_choice("base", self.base, BASES)
        is_tree = self.base == "tree"
        forest = Forest(
            size,
            kept_slots + 1,
            kept_slots,
            grace_period=self.grace_period if is_tree else np.inf,
            confidence=self.confidence,
            tie_threshold=self.tie_threshold,
            adaptive=is_tree,
            memory_mb=self.memory_mb,
        )
        return Members(forest, BASES.index(self.base), hard)


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise GooweError(f"{name} must be from {low} to {high}, not {value}.")


def require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise GooweError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


@dataclass(kw_only=True, eq=False)
class Committee(Learner):
    """A subclass's fields are its settings. Its state is a Struct with `members`, and arrays of its own."""

    member_kinds: ClassVar[tuple[str, ...]] = BASES
    seed: int = 1

    def __post_init__(self) -> None:
        self._state: Any = self._new_state()
        self._fit_classes()

    @abstractmethod
    def _new_state(self) -> Struct: ...

    @abstractmethod
    def _bounds(self) -> Bounds:
        """The arrays of the state to save, each with its least and greatest sound value."""

    @abstractmethod
    def _most_changes(self, steps: int) -> int:
        """How often the members can change in this many steps."""

    @abstractmethod
    def _take(
        self, steps: Steps, begin: int, end: int, report_every: int, out: NDArray[np.float64]
    ) -> None: ...

    def _fit_classes(self) -> None:
        self._state.members.fit_classes()

    def _load_rest(self, saved: Saved) -> None:
        """Load and check whatever `_bounds` does not cover."""

    @property
    def settings(self) -> dict[str, int | float | str | bool]:
        return asdict(self)

    def widen(self, nominal: NDArray[np.bool_], classes: int) -> None:
        self._state.members.forest.widen(nominal, classes)
        self._fit_classes()

    def run(self, steps: Steps, report_every: int = 100) -> Outcome:
        members, count = self._state.members, len(steps.label)
        probabilities = np.empty((np.count_nonzero(steps.label == PREDICT), len(members.tally)))
        if report_every:
            members.log.reserve(count // report_every + self._most_changes(count) + 2, members.width)
        members.answered = 0
        for begin, end in members.forest.stretches(steps):
            self._take(steps, begin, end, report_every, probabilities)
        return Outcome(probabilities, members.log.take())

    def _saved_parts(self) -> list[tuple[Struct, Bounds]]:
        members = self._state.members
        common: Bounds = {
            "count": (0, members.forest.size),
            "learned": (0, HUGE),
            "recruits": (0, HUGE),
            "ids": (VACANT, HUGE),
            "joined": (0, HUGE),
            "weights": (-HUGE, HUGE),
            "class_counts": (0, HUGE),
        }
        return [(members, common), (self._state, self._bounds())]

    def to_arrays(self) -> Arrays:
        arrays = {
            name: np.array(getattr(part, name)) for part, names in self._saved_parts() for name in names
        }
        return arrays | prefixed("forest", self._state.members.forest.to_arrays())

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        saved, loaded = Saved(arrays), replace(self)
        members = loaded._state.members
        members.forest.load(saved.part("forest"))
        saved.require(members.forest.size == self._state.members.forest.size, "forest.nodes")
        loaded._fit_classes()
        for part, names in loaded._saved_parts():
            for name, bounds in names.items():
                like = np.asarray(getattr(part, name))
                array = saved.take(name, like.dtype, like.shape, *bounds)
                setattr(part, name, array if array.ndim else array.item())
        saved.require(members.class_counts.sum() == members.learned, "class_counts")
        saved.require(members.ids[members.count :] == VACANT, "ids")
        loaded._load_rest(saved)
        self._state = loaded._state

    @property
    def nbytes(self) -> int:
        own = [np.asarray(getattr(part, name)) for part, names in self._saved_parts() for name in names]
        return int(self._state.members.forest.nbytes) + sum(array.nbytes for array in own)


@inner()
def score_row(members: Members, slot: int, instance: Floats, serial: int) -> None:
    """Put a row in a slot and set `scores`, which are already right if it was predicted just before."""
    forest, last = members.forest, members.forest.slots - 1
    if serial < 0 or serial != members.served:
        stage(forest, slot, instance)
        if members.count and forest.classes:
            score_trees(forest, slot, members.count, members.scores, members.width)
    elif slot != last:
        stage(forest, slot, instance)
        for member in range(members.count):
            forest.reached[slot * forest.size + member] = forest.reached[last * forest.size + member]
            forest.verdicts[slot * forest.size + member] = forest.verdicts[last * forest.size + member]
    members.served = serial


@inlined()
def count_label(members: Members, label: int) -> None:
    members.learned += 1
    members.class_counts[label] += 1
    members.served = -1


@inlined()
def choose(members: Members) -> None:
    for first in range(0, members.count, LANES):
        top, choice = load(members.scores, first), splat(0.0)
        for label in range(1, members.forest.classes):
            column = load(members.scores, label * members.width + first)
            choice, top = where(column > top, label, choice), maximum(column, top)
        store(members.choices, first, choice)


@inner()
def add_votes(members: Members, out: Floats) -> float:
    """Write the weighted sum of the members' votes for each class. Returns the sum over the classes."""
    if members.hard and members.forest.classes:
        choose(members)
    mass = 0.0
    for label in range(members.forest.classes):
        votes = splat(0.0)
        for first in range(0, members.count, LANES):
            if members.hard:
                votes += where(load(members.choices, first) == label, load(members.weights, first), 0.0)
            else:
                scores = load(members.scores, label * members.width + first)
                votes = multiply_add(scores, load(members.weights, first), votes)
        out[label] = total(votes)
        mass += out[label]
    return mass


@inner()
def vote(members: Members, out: Floats) -> None:
    """Write each class's share of the votes. No weight may be negative."""
    mass, classes = add_votes(members, out), members.forest.classes
    for label in range(classes):
        if mass > 0:
            out[label] /= mass
        else:
            out[label] = members.class_counts[label] / members.learned if members.learned else 1 / classes


@inlined()
def next_answer(members: Members, out: Floats) -> Floats:
    members.answered += 1
    return out[(members.answered - 1) * members.forest.classes :]


@inlined()
def first_maximum(values: Floats, count: int) -> int:
    best = 0
    for index in range(1, count):
        if values[index] > values[best]:
            best = index
    return best


@inner()
def report_weights(members: Members) -> None:
    begin_report(members.log, members.learned)
    for member in range(members.count):
        if members.ids[member] != VACANT:
            age = members.learned - members.joined[member]
            report_member(members.log, members.ids[member], members.kind, age, members.weights[member])
