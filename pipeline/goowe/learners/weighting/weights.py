"""GOOWE's optimum weights: least squares between the members' scores and the true classes, over a window.

One row's `scores` are a C-contiguous array (classes, window.width) with a column for each member, of any
kind. The columns past `window.members` are ignored, but must be finite.
"""

import numpy as np

from goowe.learners.base import FORGOTTEN, kept_labels
from goowe.native.simd import (
    LANES,
    WIDE_LANES,
    load,
    load_wide,
    maximum,
    multiply_add,
    padded,
    store,
    total,
)
from goowe.native.structs import Floats, Ints, Struct, flat, inlined, inner, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import CLASSES, NO_FEATURES, Axis, Field, Kept, Saved, Stateful, counter, enlarged

# Against a diagonal of some hundreds, this changes only weights that the rows leave undecided.
TINY_RIDGE = 1e-6


class Window(Struct, Stateful, short_loops=True):
    """The latest rows' scores and classes, with A and d (Equations 6 and 7) over the last `length` of them.

    The weights solve (A + ridge I) w = d + ridge / members: the ridge draws them toward equal weights.
    """

    length: int
    history: int  # Rows kept, at least `length`. Row number i is kept at i % history.
    members: int  # The members in use, which are the first columns. After raising it, `rebuild`.
    width: int  # The most members, rounded up to whole vectors.
    rows: int  # Rows added so far.
    ridge: float
    scores: Floats  # (history, classes, width)
    labels: Ints  # A FORGOTTEN row has scores of 0.
    sums: Floats  # (width + 1, width): the lower triangle of A, then d
    systems: Floats  # (width + 1, width, WIDE_LANES): copies of `sums` that wait to be solved together
    scaled: Floats  # (width, WIDE_LANES), scratch
    solutions: Floats  # (width, WIDE_LANES)
    weights: Floats  # (width), as `solve` left them; they are not saved

    def __init__(self, length: int, members: int, ridge: float = TINY_RIDGE, history: int = 0) -> None:
        self.length, self.history, self.ridge = length, max(length, history), max(ridge, TINY_RIDGE)
        self._most_members, self.width = members, padded(members)
        self.systems = np.zeros((self.width + 1, self.width, WIDE_LANES))
        self.scaled = np.zeros((self.width, WIDE_LANES))
        self.solutions = np.zeros((self.width, WIDE_LANES))
        self.weights = np.zeros(self.width)
        self.widen(NO_FEATURES, 0)

    def _fields(self) -> dict[str, Field]:
        rows, members = Axis("rows"), Axis("members")
        return {
            "rows": counter(),
            "members": counter(self._most_members, start=self._most_members),
            "scores": Field((rows, CLASSES, members), -1e6, 1e6),
            "labels": kept_labels(rows),
            "a": Field((members, members), -1e20, 1e20),
            "d": Field((members,), -1e20, 1e20),
        }

    def _pack(self) -> Arrays:
        return {
            "rows": np.array(self.rows, np.int64),
            "members": np.array(self.members, np.int64),
            "scores": self.scores[: self.rows, :, : self.members],
            "labels": self.labels[: self.rows],
            "a": self.sums[: self.members, : self.members],
            "d": self.sums[-1, : self.members],
        }

    def _unpack(self, arrays: Arrays) -> None:
        self.rows, self.members = int(arrays["rows"]), int(arrays["members"])
        self.scores = enlarged(arrays["scores"], (self.history, self.classes, self.width))
        self.labels = enlarged(arrays["labels"], (self.history,))
        self.sums = enlarged(arrays["a"], (self.width + 1, self.width))
        self.sums[-1, : len(arrays["d"])] = arrays["d"]

    def _keep(self, arrays: Arrays, kept: Kept) -> Arrays:
        arrays = super()._keep(arrays, kept)
        if len(kept["classes"]) < self.classes:
            scores, labels = arrays["scores"], arrays["labels"]
            scores[labels == FORGOTTEN] = 0
            latest = np.arange(max(self.rows - self.length, 0), self.rows) % self.history
            arrays["a"] = np.einsum("rcm,rcn->mn", scores[latest], scores[latest])
            arrays["d"] = scores[latest, labels[latest]].sum(axis=0)
        return arrays

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        rows, classes, members = arrays["scores"].shape
        saved.require(rows == min(int(arrays["rows"]), self.history) and (classes or not rows), "rows")
        saved.require(members == arrays["members"], "members")


@inlined()
def kept_scores(window: Window, place: int) -> Floats:
    """The scores of the row kept at `place`, as a span: a member's score is at `class * width + member`."""
    return window.scores[place * window.classes * window.width :]


@inlined()
def _add_terms(window: Window, one: Floats, label: int, other_place: int, other_sign: float) -> None:
    """Equations 10 and 11 for a row, and for a kept row times a sign, in blocks of 4 by 4 members."""
    width, members, end, sums = window.width, window.members, window.classes * window.width, window.sums
    other, other_label = kept_scores(window, other_place), max(window.labels[other_place], 0)
    q = 0
    while q < members:
        j = 0
        while j <= q:
            a = sums[q * width + j :]
            a0, a1, a2, a3 = load(a, 0), load(a, width), load(a, 2 * width), load(a, 3 * width)
            k = 0
            while k < end:
                ones, others = load(one, k + j), load(other, k + j) * other_sign
                a0 = multiply_add(ones, one[k + q], multiply_add(others, other[k + q], a0))
                a1 = multiply_add(ones, one[k + q + 1], multiply_add(others, other[k + q + 1], a1))
                a2 = multiply_add(ones, one[k + q + 2], multiply_add(others, other[k + q + 2], a2))
                a3 = multiply_add(ones, one[k + q + 3], multiply_add(others, other[k + q + 3], a3))
                k += width
            store(a, 0, a0)
            store(a, width, a1)
            store(a, 2 * width, a2)
            store(a, 3 * width, a3)
            j += LANES
        change = multiply_add(load(other, other_label * width + q), other_sign, load(one, label * width + q))
        store(sums, width * width + q, load(sums, width * width + q) + change)
        q += LANES


@linked
def _add_row(window: Window, scores: Floats, label: int) -> None:
    place = window.rows % window.history
    oldest = place - window.length + (window.history if place < window.length else 0)
    _add_terms(window, scores, label, oldest, -1.0 if window.rows >= window.length else 0.0)
    kept = kept_scores(window, place)
    for at in range(0, window.classes * window.width, LANES):
        store(kept, at, load(scores, at))
    window.labels[place] = label
    window.rows += 1


@inlined()
def add_row(window: Window, scores: Floats, label: int) -> None:
    """Take a labelled row into the window, and drop the oldest."""
    _add_row(window, flat(scores), label)


@linked
def rebuild(window: Window, length: int) -> None:
    """Sum A and d afresh over the latest `length` rows: after kept scores change, and to shed rounding."""
    for at in range((window.width + 1) * window.width):
        window.sums[at] = 0.0
    for row in range(max(window.rows - length, 0), window.rows, 2):
        place, sign = row % window.history, 1.0 if row + 1 < window.rows else 0.0
        label = max(window.labels[place], 0)
        _add_terms(window, kept_scores(window, place), label, (row + 1) % window.history, sign)


@inlined()
def queue_system(window: Window, lane: int) -> None:
    """Set aside A and d as they are now, as one of the WIDE_LANES systems that `solve_queued` solves."""
    width, members, sums, systems = window.width, window.members, window.sums, window.systems[lane:]
    for q in range(members):
        for at in range(q * width, q * width + q + 1):
            systems[at * WIDE_LANES] = sums[at]
        systems[(members * width + q) * WIDE_LANES] = sums[width * width + q]


@linked
def solve_queued(window: Window) -> None:
    """Equation 8 for a system in each lane, by Cholesky's method without roots (A = L D L')."""
    members, ridge, step = window.members, window.ridge, window.width * WIDE_LANES
    systems, scaled, solutions = window.systems, window.scaled, window.solutions
    d = systems[members * step :]
    for j in range(members):
        store(d, j * WIDE_LANES, load_wide(d, j * WIDE_LANES) + ridge / members)
    # Column by column. With d as a last row, the same steps do the forward substitution.
    for j in range(members):
        pivot_row, column = systems[j * step :], j * WIDE_LANES
        pivot = load_wide(pivot_row, column) + ridge
        for k in range(0, column, WIDE_LANES):
            entry = load_wide(pivot_row, k)
            negated = entry * load_wide(solutions, k)
            store(scaled, k, negated)
            pivot = multiply_add(entry, negated, pivot)
        # No true pivot is below the ridge. Until the end, `solutions` holds -1 / D.
        store(solutions, column, -1.0 / maximum(pivot, ridge))
        for i in range(j + 1, members + 1):
            row = systems[i * step :]
            entry = load_wide(row, column)
            for k in range(0, column, WIDE_LANES):
                entry = multiply_add(load_wide(row, k), load_wide(scaled, k), entry)
            store(row, column, entry)
    for j in range(members - 1, -1, -1):
        column = j * WIDE_LANES
        excess = 0.0 - load_wide(d, column)
        for i in range(members - 1, j, -1):
            excess = multiply_add(
                load_wide(systems, i * step + column), load_wide(solutions, i * WIDE_LANES), excess
            )
        store(solutions, column, excess * load_wide(solutions, column))
    # Lanes that are not queued again must not be factored over and over, down to subnormal numbers.
    for i in range(members + 1):
        for k in range(0, min(i + 1, members) * WIDE_LANES, WIDE_LANES):
            store(systems, i * step + k, load_wide(solutions, 0) * 0.0)


@inlined()
def take_solution(window: Window, lane: int) -> None:
    for member in range(window.width):
        solved = window.solutions[member * WIDE_LANES + lane]
        window.weights[member] = solved if member < window.members else 0.0


@inner()
def solve(window: Window) -> None:
    """Set `window.weights` to the optimum over the window as it is now."""
    queue_system(window, 0)
    solve_queued(window)
    take_solution(window, 0)


@inlined()
def weighted_vote(window: Window, scores: Floats, vote: Floats) -> None:
    """`vote[class]` becomes the sum of the members' scores, each times its entry in `window.weights`."""
    for label in range(window.classes):
        row = flat(scores)[label * window.width :]
        partial = load(row, 0) * load(window.weights, 0)
        for member in range(LANES, window.width, LANES):
            partial = multiply_add(load(row, member), load(window.weights, member), partial)
        vote[label] = total(partial)


@inlined()
def project_onto_simplex(vote: Floats, classes: int) -> None:
    """Replace a vote by the nearest probabilities (Michelot, 1986). The order of the classes stays."""
    top = vote[0]
    for label in range(1, classes):
        top = max(top, vote[label])
    # Measured from the top, so that a huge vote loses no precision. Nothing under -1 can stay.
    level, above = -1.0, classes + 1
    while True:
        count, mass = 0, 0.0
        for label in range(classes):
            stays = vote[label] - top > level
            count += stays
            mass += (vote[label] - top) * stays
        if count >= above:
            break
        level, above = (mass - 1.0) / count, count
    for label in range(classes):
        vote[label] = max(vote[label] - top - level, 0.0)
