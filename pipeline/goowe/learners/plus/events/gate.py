"""Tells when a stream needs the event tier, so that one of plain numbers neither runs nor compiles it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import PREDICT
from goowe.learners.raw import ID, LEARN, NO_TIME, SPAN_BITS, TAG, TEXT, Bytes, RawRows, text_span
from goowe.native.structs import Floats, Ints, Struct, entry, inlined
from goowe.storage.arrays import CLASSES, FEATURES, MOST_ROWS, Field, Saved, Stateful, counter
from goowe.values import kinds

MEMBERS = ("first-tier", "network", "boosted-trees", "sparse-linear", "pairs", "words", "letters")
# Why the tier was opened. For the last, the first tier starts with all the weight.
CLOSED, FOR_EVENTS, ON_TRIAL = range(3)

_LONG_TEXT, _MANY_CODES, _LARGE, _STREAK = 24, 32, 100, 64
_NARROW = 48  # Columns. In a wider row, whole numbers are taken for measurements and not for ids.
_ALL_ROWS, _EVERY = 256, 251  # After the first rows, it looks at few.
_ENOUGH_LABELS, _LONG_WAIT, _FADING = 20, 200.0, 1 - 5e-5
_SETTLED, _LONGEST_LEAD = 1 << 20, 50_000


class Gate(Struct, Stateful):
    """It also follows how long each class's labels take, in rows."""

    opened: int
    labels: int  # Counted from the tier's opening on.
    late: int  # Whether any label has come after a later row.
    settled: int  # Labels for which the join still counts as holding rows to their due times.
    features: int
    classes: int
    is_nominal: Bytes
    streaks: Ints  # (features): whole numbers in a row
    counts: Floats  # (classes): fading counts of labels
    delays: Floats  # (classes)
    early: Ints  # (classes): whether far shorter than the others'
    lead: Ints  # (classes): its labels that were early, less those that were not

    def __init__(self, new_tier: Callable[[], Any]) -> None:
        self._new_tier = new_tier
        self.tier: Any = None

    def _fields(self) -> dict[str, Field]:
        return {
            "opened": counter(ON_TRIAL),
            "labels": counter(),
            "late": counter(1),
            "settled": counter(_SETTLED),
            "streaks": Field((FEATURES,), 0, MOST_ROWS, np.int64),
            "counts": Field((CLASSES,), 0),
            "lead": Field((CLASSES,), -_LONGEST_LEAD, _LONGEST_LEAD, np.int64),
            "delays": Field((CLASSES,), 0, MOST_ROWS),
            "early": Field((CLASSES,), 0, 1, np.int64),
        }

    def parts(self) -> dict[str, Stateful]:
        return {"tier": self.tier} if self.tier else {}

    def _prepare(self) -> None:
        self.is_nominal = self.nominal.astype(np.uint8)

    def load(self, saved: Saved, nominal: NDArray[np.bool_], classes: int) -> None:
        self.tier = self._new_tier() if saved.count("opened", high=ON_TRIAL) else None
        super().load(saved, nominal, classes)

    def open(self, labels: int) -> None:
        self.tier = self._new_tier()
        self.tier.widen(self.nominal, self.classes)
        self.tier.start(on_trial=self.opened == ON_TRIAL, labels=labels)

    def sooner_class(self) -> int | None:
        """The class whose labels come soonest, if far sooner than the others'."""
        usually_early = np.flatnonzero(self.lead >= _ENOUGH_LABELS).tolist() if not self.settled else []
        return min(usually_early, key=self.delays.__getitem__, default=None)


def is_watched(serial: int) -> bool:
    return serial < _ALL_ROWS or serial % _EVERY == 0


_is_watched = inlined()(is_watched)


@inlined()
def _why_row(gate: Gate, raw: RawRows, row: int) -> int:
    source, x, why = raw.source[row], raw.x[row * gate.features :], CLOSED
    if raw.times[source] != NO_TIME:
        return FOR_EVENTS
    for cell in range(raw.cells[2 * source], raw.cells[2 * source + 1]):
        own = raw.column_of[cell - raw.first_cell]
        if own < 0 or raw.position[own] < 0:
            continue
        column, role, kind = raw.position[own], raw.roles[2 * own], raw.kind[cell]
        is_long = text_span(raw, cell) & 2**SPAN_BITS - 1 >= _LONG_TEXT
        if role in (ID, TEXT) or (role == TAG and text_span(raw, cell)) or kind == kinds.TIME or is_long:
            return FOR_EVENTS
        gate.streaks[column] = gate.streaks[column] + 1 if kind == kinds.INTEGER else 0
        if gate.is_nominal[column]:
            why = ON_TRIAL if x[column] >= _MANY_CODES else why
        elif gate.streaks[column] >= _STREAK and abs(x[column]) >= _LARGE and gate.features <= _NARROW:
            why = ON_TRIAL
    return why


@inlined()
def _note_delay(gate: Gate, label: int, delay: int) -> bool:
    """Returns whether there are enough labels to go by. A class whose labels alone have come is early."""
    others = delays = 0.0
    for other in range(
        gate.classes
    ):  # All fade alike, so a change in the traffic is no difference between them.
        gate.counts[other] = gate.counts[other] * _FADING + 1e-12
        others += gate.counts[other] * (other != label)
        delays += gate.counts[other] * (other != label) * gate.delays[other]
    gate.counts[label] = count = gate.counts[label] + 1.0
    gate.delays[label] += (delay + 1e-9 - gate.delays[label]) / count
    is_sure = min(count, others) >= _ENOUGH_LABELS
    ratio = 1.2 if is_sure and gate.early[label] else 1.4
    gate.early[label] = others < 1e-3 or delays / others > ratio * gate.delays[label] + _LONG_WAIT
    if is_sure:
        gate.lead[label] = min(
            max(gate.lead[label] + 2 * gate.early[label] - 1, -_LONGEST_LEAD), _LONGEST_LEAD
        )
    return is_sure


@entry()
def watch(gate: Gate, raw: RawRows, begin: int, end: int) -> int:
    """Follow the steps. Returns `end`, or the count of steps after which the tier opens."""
    for step in range(begin, end):
        row, label, why = raw.row[step], raw.label[step], CLOSED
        if raw.serial[row] < 0:
            continue
        if label == PREDICT:
            if not gate.opened and _is_watched(raw.serial[row]):
                why = _why_row(gate, raw, row)
            raw.newest = raw.serial[row]
        elif raw.action[step] & LEARN:
            delay = max(raw.newest - raw.serial[row], 0)
            gate.labels += gate.opened != CLOSED
            gate.late |= delay > 0
            raw.now[step] = raw.newest
            # Until then a label leaves no trace, so that most rows of a plain stream need not come here.
            if gate.late:
                is_sure = _note_delay(gate, label, delay)
                gate.settled = _SETTLED if raw.action[step] == LEARN else max(gate.settled - 1, 0)
                raw.is_early[step] = gate.early[label] and not gate.settled
                why = ON_TRIAL if raw.is_early[step] and is_sure else CLOSED
        if why and not gate.opened:
            gate.opened = why
            return step + 1
    return end
