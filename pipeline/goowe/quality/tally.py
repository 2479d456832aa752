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

# An entry's columns, each with its least and greatest value. A class is -1 once it has been given back, and
# a score's bin is -1 unless the label is one of the first two classes.
ENTRY_COLUMNS = {
    "scored": (0, 1),
    "label": (-1, MAX_CLASSES - 1),
    "predicted": (-1, MAX_CLASSES - 1),
    "hit": (0, 1),
    "majority_hit": (0, 1),
    "last_label_hit": (0, 1),
    "loss": (0, 16 * _ONE),
    "confidence": (0, _ONE),
    "score_bin": (-1, _SCORE_BINS - 1),
}
_SCORED, _LABEL, _PREDICTED, _HIT, _MAJORITY_HIT, _LAST_HIT, _LOSS, _CONFIDENCE, _SCORE_BIN = range(9)

# A tally.
ROWS, UNSCORED, _ALL_HITS, _MAJORITY_HITS, _LAST_HITS, _LOSSES, _OVERCONFIDENCE = range(7)
ACTUAL = _OVERCONFIDENCE + _CONFIDENCE_BINS
CALLED = ACTUAL + MAX_CLASSES
HITS = CALLED + MAX_CLASSES
_SCORES = HITS + MAX_CLASSES
TALLY_SIZE = _SCORES + 2 * _SCORE_BINS

WINDOW, TOTAL = 0, 1


def named_counts(tally: Counts) -> dict[str, Counts]:
    """Views of a tally's parts. Those whose names end in `by_class` have a place for every class."""
    sums = ("rows", "unscored_rows", "hits", "majority_hits", "last_label_hits", "loss")
    return {
        **{name: tally[place : place + 1] for place, name in enumerate(sums)},
        "overconfidence": tally[_OVERCONFIDENCE:ACTUAL],
        "rows_by_class": tally[ACTUAL:CALLED],
        "predictions_by_class": tally[CALLED:HITS],
        "hits_by_class": tally[HITS:_SCORES],
        "scores": tally[_SCORES:].reshape(_SCORE_BINS, 2),
    }


def renumbered_codes(codes: Codes, new_codes: Codes) -> Codes:
    """Each code as `new_codes` has it. -1 stays -1."""
    table = np.full(MAX_CLASSES + 1, -1, np.int32)
    table[: len(new_codes)] = new_codes
    return table[codes]


def renumbered_counts(by_class: Counts, new_codes: Codes) -> Counts:
    moved, kept = np.zeros_like(by_class), np.flatnonzero(new_codes >= 0)
    moved[new_codes[kept]] = by_class[kept]
    return moved


def renumber(tallies: Counts, entries: Codes, new_codes: Codes) -> None:
    """A forgotten class's rows stay in the sums, and leave the counts by class."""
    first_two = new_codes[:2].tolist()
    kept, swapped = first_two in ([0], [0, 1]), first_two == [1, 0]
    for tally in tallies:
        for name, counts in named_counts(tally).items():
            if name.endswith("by_class"):
                counts[:] = renumbered_counts(counts, new_codes)
            elif name == "scores" and not kept:
                counts[:] = counts[::-1, ::-1] if swapped else 0
    for column in (_LABEL, _PREDICTED):
        entries[:, column] = renumbered_codes(entries[:, column], new_codes)
    if not kept:
        bins = entries[:, _SCORE_BIN]
        bins[:] = np.where(swapped & (bins >= 0), _SCORE_BINS - 1 - bins, -1)


@kernel()
def _score_bin(first: float, second: float) -> int:
    """Bins of the log-odds: 1/256 wide at even odds, 1/64 at 1:3,000, and wider without end beyond."""
    log_odds = math.log((second + 1e-46) / (first + 1e-46))
    return int((1.0 + log_odds / (abs(log_odds) + 8.0)) * (_SCORE_BINS // 2))


@kernel(inline="always")
def _count(tallies: Counts, span: int, entries: Codes, at: int, sign: int) -> None:
    if not entries[at, _SCORED]:
        tallies[span, UNSCORED] += sign
        return
    label, predicted, confidence = entries[at, _LABEL], entries[at, _PREDICTED], entries[at, _CONFIDENCE]
    hit = entries[at, _HIT]
    tallies[span, ROWS] += sign
    tallies[span, _ALL_HITS] += sign * hit
    tallies[span, _MAJORITY_HITS] += sign * entries[at, _MAJORITY_HIT]
    tallies[span, _LAST_HITS] += sign * entries[at, _LAST_HIT]
    tallies[span, _LOSSES] += sign * entries[at, _LOSS]
    confidence_bin = min(confidence * _CONFIDENCE_BINS // _ONE, _CONFIDENCE_BINS - 1)
    tallies[span, _OVERCONFIDENCE + confidence_bin] += sign * (confidence - hit * _ONE)
    if label >= 0:
        tallies[span, ACTUAL + label] += sign
        tallies[span, HITS + label] += sign * hit
    if predicted >= 0:
        tallies[span, CALLED + predicted] += sign
    if 0 <= label < 2 and entries[at, _SCORE_BIN] >= 0:
        tallies[span, _SCORES + 2 * entries[at, _SCORE_BIN] + label] += sign


@kernel()
def count_window(tallies: Counts, entries: Codes) -> None:
    for at in range(len(entries)):
        _count(tallies, WINDOW, entries, at, 1)


@kernel()
def add_rows(
    tallies: Counts,
    entries: Codes,
    served: tuple[Codes, NDArray[np.float32], Codes, Codes, Codes, NDArray[np.bool_]],
    start: int,
    stop: int,
) -> None:
    """Count the rows in the total and in the window, a ring of entries."""
    labels, probabilities, predicted, majority, last, scored = served
    at = (tallies[TOTAL, ROWS] + tallies[TOTAL, UNSCORED]) % len(entries)
    for row in range(start, stop):
        if tallies[WINDOW, ROWS] + tallies[WINDOW, UNSCORED] == len(entries):
            _count(tallies, WINDOW, entries, at, -1)
        label, called = labels[row], predicted[row]
        likelihood = min(max(float(probabilities[row, label]), _LEAST_PROBABILITY), 1.0)
        confidence = min(np.float64(probabilities[row, called]), 1.0) if called >= 0 else 0.0
        second = np.float64(probabilities[row, 1]) if probabilities.shape[1] > 1 else 0.0
        entries[at, _SCORED] = scored[row]
        entries[at, _LABEL] = label
        entries[at, _PREDICTED] = called
        entries[at, _HIT] = called == label
        entries[at, _MAJORITY_HIT] = majority[row] == label
        entries[at, _LAST_HIT] = last[row] == label
        entries[at, _LOSS] = int(0.5 - math.log(likelihood) * _ONE)
        entries[at, _CONFIDENCE] = int(0.5 + confidence * _ONE)
        entries[at, _SCORE_BIN] = _score_bin(np.float64(probabilities[row, 0]), second) if label < 2 else -1
        _count(tallies, WINDOW, entries, at, 1)
        _count(tallies, TOTAL, entries, at, 1)
        at = at + 1 if at + 1 < len(entries) else 0


@kernel()
def classes_spanned(tally: Counts) -> int:
    classes = MAX_CLASSES
    while classes and not (tally[ACTUAL + classes - 1] or tally[CALLED + classes - 1]):
        classes -= 1
    return classes


@kernel()
def _areas(tally: Counts, positive: int) -> tuple[float, float]:
    """ROC-AUC and average precision. Scores in one bin count as tied."""
    found = false_alarms = misranked = precisions = 0.0
    for rank in range(_SCORE_BINS):
        at = _SCORES + 2 * (_SCORE_BINS - 1 - rank if positive else rank)
        here, others = tally[at + positive], tally[at + 1 - positive]
        if here:
            found += here
            misranked += here * (false_alarms + 0.5 * others)
            precisions += here * found / (found + false_alarms + others)
        false_alarms += others
    if found == 0 or false_alarms == 0:
        return math.nan, math.nan
    return 1.0 - misranked / (found * false_alarms), precisions / found


@kernel()
def measure(tally: Counts, classes: int, positive: int) -> tuple[float, ...]:
    """The MEASURES, with NaN for those that are undefined. Macro averages are over the classes with rows."""
    rows = float(tally[ROWS])
    present = chance = precision = recall = f_measure = log_recall = miscalibration = 0.0
    for code in range(classes):
        actual, called, hit = float(tally[ACTUAL + code]), tally[CALLED + code], tally[HITS + code]
        if actual:
            present += 1
            chance += actual * called / (rows * rows)
            precision += hit / max(called, 1)
            recall += hit / actual
            f_measure += 2 * hit / (actual + called)
            log_recall += math.log(hit / actual) if hit else -math.inf
    for confidence_bin in range(_CONFIDENCE_BINS):
        miscalibration += abs(tally[_OVERCONFIDENCE + confidence_bin])
    accuracy, last_label = tally[_ALL_HITS] / rows, tally[_LAST_HITS] / rows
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
