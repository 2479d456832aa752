"""The row-by-row work of a chunk ensemble. What it decides once a chunk is in chunk_ensembles.py."""

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import FORGOTTEN, PREDICT, kept_labels
from goowe.learners.rivals.committee import (
    HUGE,
    Members,
    add_votes,
    choose,
    count_label,
    first_maximum,
    next_answer,
    report_weights,
    score_row,
    vote,
)
from goowe.learners.trees.tree import learn, reset_tree, score
from goowe.learners.weighting.weight_log import report_is_due
from goowe.learners.weighting.weights import (
    Window,
    add_row,
    kept_scores,
    project_onto_simplex,
    rebuild,
    solve,
)
from goowe.native.simd import LANES, exp2, load, store
from goowe.native.structs import Floats, Ints, Struct, entry, flat, inlined, inner
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Field, Saved, Stateful

# The voting rules whose weights change with every label.
FIXED, PUNISHED, OPTIMUM, LEAST_OPTIMUM, GREATEST_OPTIMUM = range(5)


class Chunk(Struct, Stateful):
    """Labelled row i is kept at i % size, here, in the window and in the forest's slots."""

    members: Members
    most_members: int
    size: int
    live_rule: int
    keeps_window: int  # Whether a rule needs GOOWE's least squares.
    keeps_mistakes: int  # Whether one needs to know who was wrong.
    window: Window
    log2_beta: float

    labels: Ints
    losses: Floats  # (width): the sum of (1 - the true class's probability)^2 over the chunk
    # (2, width): mistakes on the chunk's rows that the ensemble got right, and on those that it got wrong
    mistakes: Floats
    punishments: Floats  # (width): mistakes in a member's life, above those of the best member
    past_errors: (
        Floats  # (2, width): a weighted sum of a member's errors on past chunks, and the weights' sum
    )
    missed: Ints  # (size): whether the ensemble got the row wrong

    def parts(self) -> dict[str, Stateful]:
        return {"": self.members, "window": self.window}

    def _fields(self) -> dict[str, Field]:
        width = self.members.width
        return {
            "labels": kept_labels(self.size),
            "missed": Field((self.size,), 0, 1, np.int64),
            **dict.fromkeys(["losses", "punishments"], Field((width,), 0, HUGE)),
            **dict.fromkeys(["mistakes", "past_errors"], Field((2, width), 0, HUGE)),
        }

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        members = self.members
        saved.require(members.count == min(members.learned // self.size, self.most_members), "count")
        expected = (members.learned, members.count) if self.keeps_window else (0, 0)
        saved.require((self.window.rows, self.window.members) == expected, "window.rows")


@entry()
def collect(
    chunk: Chunk,
    x: NDArray[np.float64],
    serial: NDArray[np.int64],
    row: NDArray[np.int32],
    label: NDArray[np.int32],
    begin: int,
    end: int,
    report_every: int,
    probabilities: NDArray[np.float64],
) -> int:
    """Take steps until the chunk is full, and return the next step; or to the end, and return -1."""
    members, forest = chunk.members, chunk.members.forest
    members.served = -1
    for step in range(begin, end):
        slot = forest.slots - 1 if label[step] == PREDICT else members.learned % chunk.size
        score_row(members, slot, flat(x)[row[step] * forest.features :], serial[row[step]])
        if label[step] == PREDICT:
            out = next_answer(members, flat(probabilities))
            if chunk.live_rule == OPTIMUM and members.count:
                add_votes(members, out)
                project_onto_simplex(out, forest.classes)
            else:
                vote(members, out)
            continue
        _judge(chunk, slot, label[step])
        if slot + 1 == chunk.size:
            if chunk.keeps_window and members.count:
                solve(chunk.window)
            return step + 1
        if chunk.live_rule != FIXED and members.count:
            _reweigh(chunk)
        if report_is_due(members.learned, report_every, False):
            report_weights(members)
    return -1


@inlined()
def _judge(chunk: Chunk, slot: int, label: int) -> None:
    members = chunk.members
    chunk.labels[slot] = label
    for first in range(0, members.count, LANES):
        miss = 1.0 - load(members.scores, label * members.width + first)
        store(chunk.losses, first, load(chunk.losses, first) + miss * miss)
    if chunk.keeps_mistakes and members.count:
        add_votes(members, members.tally)
        chunk.missed[slot] = first_maximum(members.tally, members.forest.classes) != label
        choose(members)
        for member in range(members.count):
            wrong = members.choices[member] != label
            chunk.mistakes[chunk.missed[slot] * members.width + member] += wrong
            chunk.punishments[member] += wrong
    if chunk.keeps_window:
        add_row(chunk.window, members.scores, label)
    count_label(members, label)


@inner()
def _reweigh(chunk: Chunk) -> None:
    members = chunk.members
    if chunk.live_rule == PUNISHED:
        fewest = chunk.punishments[0]
        for member in range(members.count):
            fewest = min(fewest, chunk.punishments[member])
        for first in range(0, members.count, LANES):
            store(members.weights, first, exp2((load(chunk.punishments, first) - fewest) * chunk.log2_beta))
        for member in range(members.count, members.width):
            members.weights[member] = 0.0
        return
    solve(chunk.window)
    for member in range(members.count):
        members.weights[member] = chunk.window.weights[member] * (
            -1 if chunk.live_rule == LEAST_OPTIMUM else 1
        )
    if chunk.live_rule != OPTIMUM:
        chosen = first_maximum(members.weights, members.count)
        for member in range(members.count):
            members.weights[member] = member == chosen


@entry()
def begin_chunk(chunk: Chunk, report: bool) -> None:
    """Bring the weights up to date with the members as they now are."""
    if chunk.keeps_window:
        chunk.window.members = chunk.members.count
        rebuild(chunk.window, chunk.size)
    if chunk.live_rule != FIXED:
        _reweigh(chunk)
    if report:
        report_weights(chunk.members)


@entry()
def teach(chunk: Chunk, member: int, anew: bool, tested_from: int, tested_every: int) -> None:
    """Teach a member the chunk, then add its losses and mistakes on some of the rows.

    Unless all rows are tested, those that are stay out of the lesson. A new member scores each row for the
    window before it learns it, as in GOOWE.
    """
    members, forest = chunk.members, chunk.members.forest
    if anew:
        reset_tree(forest, member)
    held_out = tested_from if tested_every > 1 else -1
    for slot in range(chunk.size):
        if slot == held_out:
            held_out += tested_every
            continue
        if chunk.labels[slot] == FORGOTTEN:
            continue
        if anew and chunk.keeps_window and member < members.count:
            score(forest, member, slot, members.tally)
            for label in range(forest.classes):
                kept_scores(chunk.window, slot)[label * members.width + member] = members.tally[label]
        learn(forest, member, slot, chunk.labels[slot], 1.0)
    for slot in range(tested_from, chunk.size, tested_every):
        if chunk.labels[slot] == FORGOTTEN:
            continue
        score(forest, member, slot, members.tally)
        chunk.losses[member] += (1.0 - members.tally[chunk.labels[slot]]) ** 2
        wrong = first_maximum(members.tally, forest.classes) != chunk.labels[slot]
        chunk.mistakes[chunk.missed[slot] * members.width + member] += wrong
