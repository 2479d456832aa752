"""Counts from which every measure of quality follows, in a fixed number of integers.

A served row is first reduced to an entry. Sums are in fixed point, so an entry that leaves the window is
taken out exactly, and no rounding depends on how rows were cut into calls.
"""

import math

import numpy as np
from numpy.typing import NDArray

from goowe.limits import MAX_CLASSES
from goowe.native.jit import kernel

Codes = NDArray[np.int32]
Counts = NDArray[np.int64]

MEASURES = (
    "accuracy",
    "kappa",
    "temporal_kappa",
    "precision",
    "recall",
    "f_measure",
    "g_mean",
    "log_loss",
    "calibration_error",
    "roc_auc",
    "pr_auc",
    "majority_accuracy",
    "last_label_accuracy",
)

_ONE = 1 << 24
_LEAST_PROBABILITY = 2.0**-23  # The precision of a served probability; one row's loss is at most 15.9.
_CONFIDENCE_BINS = 10
_SCORE_BINS = 4096

# An entry.
LABEL, PREDICTED, _MAJORITY_HIT, _LAST_HIT, _LOSS, _CONFIDENCE, SCORE_BIN = range(7)
ENTRY_SIZE = 7

# A tally.
ROWS, _MAJORITY_HITS, _LAST_HITS, _LOSSES, _OVERCONFIDENCE = range(5)
ACTUAL = _OVERCONFIDENCE + _CONFIDENCE_BINS
_CALLED = ACTUAL + MAX_CLASSES
HITS = _CALLED + MAX_CLASSES
_SCORES = HITS + MAX_CLASSES
TALLY_SIZE = _SCORES + 2 * _SCORE_BINS

WINDOW, TOTAL = 0, 1


def entries_are_sound(entries: Codes) -> bool:
    """Whether stored entries index only the inside of a tally."""
    least = [0, -1, 0, 0, 0, 0, 0]
    most = [MAX_CLASSES - 1, MAX_CLASSES - 1, 1, 1, 16 * _ONE, _ONE, _SCORE_BINS - 1]
    return bool(((entries >= least) & (entries <= most)).all())


@kernel()
def _score_bin(first: float, second: float) -> int:
    """Bins of the log-odds: 1/256 wide at even odds, 1/64 at 1:3,000, and wider without end beyond."""
    log_odds = math.log((second + 1e-46) / (first + 1e-46))
    return int((1.0 + log_odds / (abs(log_odds) + 8.0)) * (_SCORE_BINS // 2))


@kernel(inline="always")
def _count(tallies: Counts, span: int, entries: Codes, at: int, sign: int) -> None:
    label, predicted, confidence = entries[at, LABEL], entries[at, PREDICTED], entries[at, _CONFIDENCE]
    hit = int(label == predicted)
    tallies[span, ROWS] += sign
    tallies[span, _MAJORITY_HITS] += sign * entries[at, _MAJORITY_HIT]
    tallies[span, _LAST_HITS] += sign * entries[at, _LAST_HIT]
    tallies[span, _LOSSES] += sign * entries[at, _LOSS]
    confidence_bin = min(confidence * _CONFIDENCE_BINS // _ONE, _CONFIDENCE_BINS - 1)
    tallies[span, _OVERCONFIDENCE + confidence_bin] += sign * (confidence - hit * _ONE)
    tallies[span, ACTUAL + label] += sign
    tallies[span, HITS + label] += sign * hit
    if predicted >= 0:
        tallies[span, _CALLED + predicted] += sign
    if label < 2:
        tallies[span, _SCORES + 2 * entries[at, SCORE_BIN] + label] += sign


@kernel()
def add_rows(
    tallies: Counts,
    entries: Codes,
    served: tuple[Codes, NDArray[np.float32], Codes, Codes, Codes],
    start: int,
    stop: int,
) -> int:
    """Count the rows in the total and in the window, a ring of entries. Returns the classes they span."""
    labels, probabilities, predicted, majority, last = served
    at, classes = tallies[TOTAL, ROWS] % len(entries), 0
    for row in range(start, stop):
        if tallies[WINDOW, ROWS] == len(entries):
            _count(tallies, WINDOW, entries, at, -1)
        label, called = labels[row], predicted[row]
        classes = max(classes, label + 1, called + 1)
        likelihood = min(max(float(probabilities[row, label]), _LEAST_PROBABILITY), 1.0)
        confidence = min(np.float64(probabilities[row, called]), 1.0) if called >= 0 else 0.0
        second = np.float64(probabilities[row, 1]) if probabilities.shape[1] > 1 else 0.0
        entries[at, LABEL] = label
        entries[at, PREDICTED] = called
        entries[at, _MAJORITY_HIT] = majority[row] == label
        entries[at, _LAST_HIT] = last[row] == label
        entries[at, _LOSS] = int(0.5 - math.log(likelihood) * _ONE)
        entries[at, _CONFIDENCE] = int(0.5 + confidence * _ONE)
        entries[at, SCORE_BIN] = _score_bin(np.float64(probabilities[row, 0]), second) if label < 2 else 0
        _count(tallies, WINDOW, entries, at, 1)
        _count(tallies, TOTAL, entries, at, 1)
        at = at + 1 if at + 1 < len(entries) else 0
    return classes


@kernel()
def _areas(tally: Counts, positive: int) -> tuple[float, float]:
    """ROC-AUC and average precision. Scores in one bin count as tied."""
    positives, negatives = float(tally[ACTUAL + positive]), float(tally[ACTUAL + 1 - positive])
    if positives == 0 or negatives == 0:
        return math.nan, math.nan
    found = false_alarms = misranked = precisions = 0.0
    for rank in range(_SCORE_BINS):
        at = _SCORES + 2 * (_SCORE_BINS - 1 - rank if positive else rank)
        here, others = tally[at + positive], tally[at + 1 - positive]
        if here:
            found += here
            misranked += here * (false_alarms + 0.5 * others)
            precisions += here * found / (found + false_alarms + others)
        false_alarms += others
    return 1.0 - misranked / (positives * negatives), precisions / positives


@kernel()
def measure(tally: Counts, classes: int, positive: int) -> tuple[float, ...]:
    """The MEASURES, with NaN for those that are undefined. Macro averages are over the classes with rows."""
    rows = float(tally[ROWS])
    present = hits = chance = precision = recall = f_measure = log_recall = miscalibration = 0.0
    for code in range(classes):
        actual, called, hit = float(tally[ACTUAL + code]), tally[_CALLED + code], tally[HITS + code]
        if actual:
            present += 1
            hits += hit
            chance += actual * called / (rows * rows)
            precision += hit / max(called, 1)
            recall += hit / actual
            f_measure += 2 * hit / (actual + called)
            log_recall += math.log(hit / actual) if hit else -math.inf
    for confidence_bin in range(_CONFIDENCE_BINS):
        miscalibration += abs(tally[_OVERCONFIDENCE + confidence_bin])
    accuracy, last_label = hits / rows, tally[_LAST_HITS] / rows
    roc_auc, pr_auc = _areas(tally, positive) if classes == 2 else (math.nan, math.nan)
    return (
        accuracy,
        (accuracy - chance) / (1.0 - chance) if chance < 1.0 else math.nan,
        (accuracy - last_label) / (1.0 - last_label) if last_label < 1.0 else math.nan,
        precision / present,
        recall / present,
        f_measure / present,
        math.exp(log_recall / present),
        tally[_LOSSES] / (rows * _ONE),
        miscalibration / (rows * _ONE),
        roc_auc,
        pr_auc,
        tally[_MAJORITY_HITS] / rows,
        last_label,
    )
