"""What the rival ensembles share: trees or Naive Bayes models that vote with weights, and their saving."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from typing import Any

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
from goowe.storage.arrays import CLASSES, NO_FEATURES, Field, Saved, Stateful, counter

BASES = ("tree", "naive-bayes")
MAX_MEMBERS = 1024
MAX_ROWS = 100_000
VACANT = -1
HUGE = 1e18


class Members(Struct, Stateful):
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
        self.width = padded(forest.size)
        self.widen(NO_FEATURES, 0)

    def parts(self) -> dict[str, Stateful]:
        return {"forest": self.forest}

    def _fields(self) -> dict[str, Field]:
        return {
            "count": counter(self.forest.size),
            "learned": counter(),
            "recruits": counter(),
            "ids": Field((self.width,), VACANT, HUGE, np.int64, VACANT),
            "joined": Field((self.width,), 0, HUGE, np.int64),
            "weights": Field((self.width,), -HUGE, HUGE),
            "class_counts": Field((CLASSES,), 0, HUGE),
        }

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        saved.require(arrays["class_counts"].sum() <= arrays["learned"], "class_counts")
        saved.require(len(arrays["class_counts"]) or not arrays["learned"], "learned")
        saved.require(arrays["ids"][arrays["count"] :] == VACANT, "ids")

    def _prepare(self) -> None:
        self.scores, self.tally = np.zeros((self.classes, self.width)), np.zeros(self.classes)
        self.choices = np.zeros(self.width)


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

    member_kinds = BASES
    seed: int = 1

    def __post_init__(self) -> None:
        self.state: Any = self._new_state()
        self.widen(NO_FEATURES, 0)

    @abstractmethod
    def _new_state(self) -> Stateful: ...

    @abstractmethod
    def _most_changes(self, steps: int) -> int:
        """How often the members can change in this many steps."""

    @abstractmethod
    def _take(
        self, steps: Steps, begin: int, end: int, report_every: int, out: NDArray[np.float64]
    ) -> None: ...

    @property
    def settings(self) -> dict[str, int | float | str | bool]:
        return asdict(self)

    def run(self, steps: Steps, report_every: int = 100) -> Outcome:
        members, count = self.state.members, len(steps.label)
        probabilities = np.empty((np.count_nonzero(steps.label == PREDICT), len(members.tally)))
        if report_every:
            members.log.reserve(count // report_every + self._most_changes(count) + 2, members.width)
        members.answered = 0
        for begin, end in members.forest.stretches(steps):
            self._take(steps, begin, end, report_every, probabilities)
        return Outcome(probabilities, members.log.take())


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
    if not mass > 0:
        mass = 0.0
        for label in range(classes):
            out[label] = members.class_counts[label]
            mass += out[label]
    for label in range(classes):
        out[label] = out[label] / mass if mass > 0 else 1 / classes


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
