"""One step of goowe-plus: `_predict` and `_learn`."""

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import PREDICT
from goowe.learners.plus.arithmetic import scramble
from goowe.learners.plus.balance import is_sampled, learn_balance, sampling_rate, scale_common
from goowe.learners.plus.ensemble import (
    AHEAD,
    ALONE,
    BEHIND,
    CALL_SIZE,
    COLUMN,
    LEARN,
    MOMENTARY,
    SCORE,
    STATE,
    Ensemble,
)
from goowe.learners.plus.scaler import learn_scale, read_row
from goowe.learners.plus.served import FOUND, LOST, NEVER_SERVED, NOT_KEPT, keep, note_served, recall
from goowe.learners.plus.stacker import (
    LEAST_PROBABILITY,
    REPORTED_SPAN,
    SPANS,
    calibrate,
    learn_calibration,
    learn_weights,
    vote,
)
from goowe.learners.weighting.weight_log import begin_report, report_is_due, report_member
from goowe.native.structs import Floats, call, entry, flat, inlined, linked

_VERY_LATE = 1000.0  # Rows between a row and its label.
# Past this, few served scores are kept, and they no longer offset how scoring again flatters recent labels.
_TOO_LATE_TO_RESCORE = 1500.0


@inlined()
def _relay(ensemble: Ensemble) -> None:
    row = ensemble.row
    for label in range(ensemble.classes):
        for index in range(ensemble.relayed_count):
            cell = label * row.width + ensemble.relayed[index]
            if ensemble.role == AHEAD:
                ensemble.relay[ensemble.relay_place] = row.scores[cell]
            else:
                row.scores[cell] = ensemble.relay[ensemble.relay_place]
            ensemble.relay_place += 1


@linked
def _score(ensemble: Ensemble, instance: Floats, in_stream: int) -> None:
    row, scores, balance = ensemble.row, ensemble.row.scores, ensemble.balance
    read_row(row.scaler, instance)
    row.in_stream = in_stream
    if ensemble.role == BEHIND:
        _relay(ensemble)
    for index in range(ensemble.call_count):
        member = ensemble.calls[index * CALL_SIZE :]
        call(member[SCORE], member[STATE], row, scores[member[COLUMN] :])
    if ensemble.role == AHEAD:
        _relay(ensemble)
        return
    if balance.rate != 1.0:
        for index in range(ensemble.unsampled_count):
            scale_common(balance, scores[ensemble.unsampled[index] :], row.width, balance.rate)
    for index in range(ensemble.muted_count):
        for label in range(ensemble.classes):
            scores[label * row.width + ensemble.muted[index]] = 0.0
    vote(ensemble.stacker, scores)


@inlined()
def _calibrate(ensemble: Ensemble, scores: Floats) -> None:
    # A rare class gives few rows to weigh the members by, so the steadiest one gets a head start.
    favour = 0.5 * (1.0 - ensemble.balance.rate) if ensemble.steadiest >= 0 else 0.0
    calibrate(ensemble.stacker, scores, max(ensemble.steadiest, 0), favour)


@inlined()
def _is_previewed(ensemble: Ensemble, instance: Floats) -> bool:
    """One row at a time, each is predicted outside the stream, and joins it when its label is given."""
    same, given = ensemble.previewed > 0, ensemble.scaler.given
    for f in range(ensemble.features * same):
        same &= (given[f] == instance[f]) | (np.isnan(given[f]) & np.isnan(instance[f]))
    return same


@inlined()
def _join_stream(ensemble: Ensemble) -> None:
    """The scores stand, but the members that follow the stream must see the row go by."""
    ensemble.row.in_stream = 1
    for index in range(ensemble.call_count):
        member = ensemble.calls[index * CALL_SIZE :]
        if member[MOMENTARY]:
            call(member[SCORE], member[STATE], ensemble.row, ensemble.row.served_scores)


@inlined()
def _predict(ensemble: Ensemble, instance: Floats, serial: int) -> None:
    if serial >= 0:
        note_served(ensemble.served, serial)
    if ensemble.balance.learned:
        if serial >= 0 and _is_previewed(ensemble, instance):
            _join_stream(ensemble)
        else:
            _score(ensemble, instance, int(serial >= 0))
        ensemble.previewed = int(serial < 0 and ensemble.role == ALONE)
        if serial >= 0:
            keep(ensemble.served, serial, ensemble.row.scores)


@inlined()
def _answer(ensemble: Ensemble, out: Floats) -> None:
    classes = ensemble.classes
    answer = out[ensemble.answered * classes :]
    ensemble.answered += 1
    if not ensemble.balance.learned:
        for label in range(classes):
            answer[label] = 1 / classes
        return
    _calibrate(ensemble, ensemble.row.scores)
    for label in range(classes):
        answer[label] = ensemble.stacker.probabilities[label]
    scale_common(ensemble.balance, answer, 1, 1.0 / ensemble.balance.rate)
    for label in range(classes):
        answer[label] = answer[label] * (1 - classes * LEAST_PROBABILITY) + LEAST_PROBABILITY


@inlined()
def _lateness(ensemble: Ensemble) -> float:
    return ensemble.rescores * min(ensemble.served.delay / _VERY_LATE, 1.0)


@inlined()
def _is_rescored(ensemble: Ensemble, history: int) -> bool:
    """Served scores tell of the members as they were a delay ago. The later the labels, the more often the
    weights also learn what the members say now. At first there is nothing else to go by."""
    served = ensemble.served
    has_cause = (
        served.delay < _TOO_LATE_TO_RESCORE if history == FOUND else history == NOT_KEPT and not served.found
    )
    is_drawn = scramble(ensemble.balance.learned) < _lateness(ensemble) * 2**31
    return has_cause and is_drawn and ensemble.row.sampled > 0 and ensemble.balance.learned > 0


@inlined()
def _learn_rescored(ensemble: Ensemble, label: int) -> None:
    row = ensemble.row
    for other in range(ensemble.classes):
        for index in range(ensemble.momentary_count):
            cell = other * row.width + ensemble.momentary[index]
            row.scores[cell] = row.served_scores[cell] if row.has_served_scores else 0.0
    learn_weights(ensemble.stacker, row.scores, label, _lateness(ensemble))


@inlined()
def _train_stacker(ensemble: Ensemble, scores: Floats, label: int, just_calibrated: bool) -> None:
    if ensemble.role == AHEAD:
        return
    if not just_calibrated:
        _calibrate(ensemble, scores)
    weight, lateness = sampling_rate(ensemble.balance, label), _lateness(ensemble)
    learn_calibration(ensemble.stacker, label, weight, ensemble.served.delay, lateness)
    if ensemble.row.sampled:
        learn_weights(ensemble.stacker, scores, label, lateness)


@inlined()
def _learn(ensemble: Ensemble, instance: Floats, serial: int, label: int, just_scored: bool) -> None:
    row, ensemble.previewed = ensemble.row, 0
    row.sampled = is_sampled(ensemble.balance, label)
    history = recall(ensemble.served, serial, row.served_scores)
    is_unjudged, is_rescored = history in (NEVER_SERVED, LOST), _is_rescored(ensemble, history)
    if is_unjudged or is_rescored:
        _score(ensemble, instance, int(history == NEVER_SERVED))
    elif not just_scored:
        read_row(row.scaler, instance)
    if is_unjudged:
        for cell in range(ensemble.classes * row.width):
            row.served_scores[cell] = row.scores[cell]
    row.just_scored, row.has_served_scores = just_scored or is_unjudged or is_rescored, history != NOT_KEPT
    if row.has_served_scores:
        _train_stacker(ensemble, row.served_scores, label, just_scored and history == FOUND)
    if is_rescored and ensemble.role != AHEAD:
        _learn_rescored(ensemble, label)
    for index in range(ensemble.call_count):
        member = ensemble.calls[index * CALL_SIZE :]
        call(member[LEARN], member[STATE], row, label)
    learn_balance(ensemble.balance, label)
    learn_scale(row.scaler)


@inlined()
def _report_weights(ensemble: Ensemble) -> None:
    learned = ensemble.balance.learned
    begin_report(ensemble.log, learned)
    for member in range(ensemble.stacker.window.members):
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
        instance = flat(x)[row[step] * ensemble.features :]
        if label[step] == PREDICT:
            _predict(ensemble, instance, serial[row[step]])
            if ensemble.role != AHEAD:
                _answer(ensemble, flat(probabilities))
            scored = row[step] if ensemble.balance.learned else -1
            continue
        _learn(ensemble, instance, serial[row[step]], label[step], scored == row[step])
        scored = -1
        if ensemble.role != AHEAD and report_is_due(ensemble.balance.learned, report_every, False):
            _report_weights(ensemble)
