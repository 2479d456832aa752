"""One step of goowe-plus: `_predict` and `_learn`."""

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import PREDICT
from goowe.learners.plus.balance import Balance, is_sampled, learn_balance, sampling_rate, scale_common
from goowe.learners.plus.inputs import Inputs, learn_scale, read_row
from goowe.learners.plus.members.additive import Additive, learn_additive, score_additive
from goowe.learners.plus.members.kalman import Kalman, learn_kalman, pass_over, score_kalman
from goowe.learners.plus.members.labels import Labels, learn_labels, score_labels
from goowe.learners.plus.members.neighbours import (
    Memory,
    learn_attention,
    merge_row,
    remember_row,
    score_memory,
    search,
)
from goowe.learners.plus.members.trees import Trees, learn_forest, score_forest
from goowe.learners.plus.parts import COLUMNS, Part
from goowe.learners.plus.served import FOUND, LOST, NEVER_SERVED, Served, keep, note_served, recall
from goowe.learners.plus.stacker import (
    LEAST_PROBABILITY,
    REPORTED_SPAN,
    SPANS,
    Stacker,
    calibrate,
    learn_calibration,
    learn_weights,
    vote,
)
from goowe.learners.weighting.weight_log import WeightRecorder, begin_report, report_is_due, report_member
from goowe.native.structs import Floats, Ints, Struct, entry, flat, inlined, linked

# A member's place here is its id, and its column in the scores.
MEMBERS = (
    "neighbours",
    "prototypes",
    "additive-slow",
    "additive-fast",
    "linear",
    "trend",
    "trees-veteran",
    "trees-concept",
    "last-label",
    "recent-labels",
    "class-shares",
)
_NEIGHBOURS, _PROTOTYPES, _SLOW, _FAST, _LINEAR, _TREND, _TREES, _LABELS = 0, 1, 2, 3, 4, 5, 6, 8
# The members that learn every row, however rare a class is.
_UNSAMPLED = _PROTOTYPES, _SLOW, _FAST, _LABELS, _LABELS + 1, _LABELS + 2
# A metric is dear to train, and after this many rows some of them are enough.
_SETTLED = 1000

# On two cores the neighbours and the trees go AHEAD, and relay their scores to the other members BEHIND.
ALONE, AHEAD, BEHIND = range(3)
RELAYED = _NEIGHBOURS, _TREES, _TREES + 1


class Ensemble(Struct):
    inputs: Inputs
    neighbours: Memory
    prototypes: Memory
    slow: Additive
    fast: Additive
    linear: Kalman
    trend: Kalman
    trees: Trees
    labels: Labels
    balance: Balance
    served: Served
    stacker: Stacker

    log: WeightRecorder
    answered: int  # Predictions written in this call.
    scores: Floats  # (classes, COLUMNS), of the row that was scored last
    served_scores: Floats  # The same, of the row whose label has come.
    muted: Ints
    muted_count: int
    lane: int
    relay: Floats  # (scorings, classes, RELAYED)
    relayed: int  # Scores written or read so far.

    def parts(self) -> dict[str, Part]:
        return {name: part for name, part in sorted(vars(self).items()) if isinstance(part, Part)}


@inlined()
def _read(ensemble: Ensemble, instance: Floats) -> None:
    """The scoring that learning any row needs."""
    read_row(ensemble.inputs, instance)
    if ensemble.lane != AHEAD:
        search(ensemble.prototypes, ensemble.inputs)
        score_additive(ensemble.slow, ensemble.inputs, ensemble.scores[_SLOW:])
        score_additive(ensemble.fast, ensemble.inputs, ensemble.scores[_FAST:])


@inlined()
def _relay(ensemble: Ensemble) -> None:
    for label in range(ensemble.balance.classes):
        for member in RELAYED:
            if ensemble.lane == AHEAD:
                ensemble.relay[ensemble.relayed] = ensemble.scores[label * COLUMNS + member]
            else:
                ensemble.scores[label * COLUMNS + member] = ensemble.relay[ensemble.relayed]
            ensemble.relayed += 1


@linked
def _score(ensemble: Ensemble, instance: Floats, in_stream: int) -> None:
    inputs, scores = ensemble.inputs, ensemble.scores
    _read(ensemble, instance)
    if ensemble.lane != BEHIND:
        score_forest(ensemble.trees, instance, scores[_TREES:])
        search(ensemble.neighbours, inputs)
        score_memory(ensemble.neighbours, scores[_NEIGHBOURS:])
    if ensemble.lane != ALONE:
        _relay(ensemble)
    if ensemble.lane == AHEAD:
        return
    score_memory(ensemble.prototypes, scores[_PROTOTYPES:])
    score_kalman(ensemble.linear, inputs, scores[_LINEAR:], in_stream)
    score_kalman(ensemble.trend, inputs, scores[_TREND:], in_stream)
    score_labels(ensemble.labels, scores[_LABELS:])
    for member in _UNSAMPLED:
        scale_common(ensemble.balance, scores[member:], COLUMNS, ensemble.balance.rate)
    for index in range(ensemble.muted_count):
        for label in range(ensemble.labels.classes):
            scores[label * COLUMNS + ensemble.muted[index]] = 0.0
    vote(ensemble.stacker, scores)


@inlined()
def _calibrate(ensemble: Ensemble, scores: Floats) -> None:
    # A rare class gives few rows to weigh the members by, so the steadiest one gets a head start.
    calibrate(ensemble.stacker, scores, _SLOW, 0.5 * (1.0 - ensemble.balance.rate))


@inlined()
def _predict(ensemble: Ensemble, instance: Floats, serial: int) -> None:
    if serial >= 0:
        note_served(ensemble.served, serial)
    if ensemble.balance.learned:
        _score(ensemble, instance, int(serial >= 0))
        if serial >= 0:
            keep(ensemble.served, serial, ensemble.scores)


@inlined()
def _answer(ensemble: Ensemble, out: Floats) -> None:
    classes = ensemble.labels.classes
    answer = out[ensemble.answered * classes :]
    ensemble.answered += 1
    if not ensemble.labels.learned:
        for label in range(classes):
            answer[label] = 1 / classes
        return
    _calibrate(ensemble, ensemble.scores)
    for label in range(classes):
        answer[label] = ensemble.stacker.probabilities[label]
    scale_common(ensemble.balance, answer, 1, 1.0 / ensemble.balance.rate)
    for label in range(classes):
        answer[label] = answer[label] * (1 - classes * LEAST_PROBABILITY) + LEAST_PROBABILITY


@inlined()
def _train_stacker(ensemble: Ensemble, scores: Floats, label: int, just_calibrated: bool) -> None:
    if ensemble.lane == AHEAD:
        return
    if not just_calibrated:
        _calibrate(ensemble, scores)
    learn_calibration(ensemble.stacker, label, sampling_rate(ensemble.balance, label), ensemble.served.delay)
    if is_sampled(ensemble.balance, label):
        learn_weights(ensemble.stacker, scores, label)


@inlined()
def _train_neighbours_and_trees(ensemble: Ensemble, instance: Floats, label: int, just_scored: bool) -> None:
    inputs, neighbours = ensemble.inputs, ensemble.neighbours
    if neighbours.learned % 2 == 0 or neighbours.learned < _SETTLED:
        if not just_scored:
            search(neighbours, inputs)
        learn_attention(neighbours, inputs, label)
    remember_row(neighbours, inputs, label)
    if not just_scored:
        score_forest(ensemble.trees, instance, ensemble.scores[_TREES:])
    learn_forest(ensemble.trees, label, neighbours.log_weights)


@inlined()
def _train_the_others(ensemble: Ensemble, label: int) -> None:
    inputs, prototypes = ensemble.inputs, ensemble.prototypes
    if is_sampled(ensemble.balance, label):
        learn_kalman(ensemble.linear, inputs, label)
        learn_kalman(ensemble.trend, inputs, label)
    else:
        pass_over(ensemble.trend, inputs)
    if prototypes.learned % 4 == 1 or prototypes.learned < _SETTLED:
        learn_attention(prototypes, inputs, label)
    merge_row(prototypes, inputs, label)
    learn_additive(ensemble.slow, label)
    learn_additive(ensemble.fast, label)
    learn_labels(ensemble.labels, label)


@inlined()
def _learn(ensemble: Ensemble, instance: Floats, serial: int, label: int, just_scored: bool) -> None:
    history = recall(ensemble.served, serial, ensemble.served_scores)
    if history in (NEVER_SERVED, LOST):
        _score(ensemble, instance, int(history == NEVER_SERVED))
        _train_stacker(ensemble, ensemble.scores, label, False)
        just_scored = True
    elif history == FOUND:
        _train_stacker(ensemble, ensemble.served_scores, label, just_scored)
    if not just_scored:
        _read(ensemble, instance)

    if ensemble.lane != BEHIND and is_sampled(ensemble.balance, label):
        _train_neighbours_and_trees(ensemble, instance, label, just_scored)
    if ensemble.lane != AHEAD:
        _train_the_others(ensemble, label)
    learn_balance(ensemble.balance, label)
    learn_scale(ensemble.inputs)


@inlined()
def _report_weights(ensemble: Ensemble) -> None:
    learned = ensemble.labels.learned
    begin_report(ensemble.log, learned)
    for member in range(len(MEMBERS)):
        weight = ensemble.stacker.weights[member * len(SPANS) + REPORTED_SPAN]
        report_member(ensemble.log, member, member, learned, weight)


@entry()
def take_steps(
    ensemble: Ensemble,
    x: NDArray[np.float64],
    serial: NDArray[np.int64],
    row: NDArray[np.int32],
    label: NDArray[np.int32],
    begin: int,
    end: int,
    report_every: int,
    probabilities: NDArray[np.float64],
) -> None:
    scored = -1  # The row that the members' scratch is about, which saves scoring it again for its label.
    for step in range(begin, end):
        instance = flat(x)[row[step] * ensemble.inputs.features :]
        if label[step] == PREDICT:
            _predict(ensemble, instance, serial[row[step]])
            if ensemble.lane != AHEAD:
                _answer(ensemble, flat(probabilities))
            scored = row[step] if ensemble.balance.learned else -1
            continue
        _learn(ensemble, instance, serial[row[step]], label[step], scored == row[step])
        scored = -1
        if ensemble.lane != AHEAD and report_is_due(ensemble.labels.learned, report_every, False):
            _report_weights(ensemble)
