"""Alerts about the records as they come: the labels' rate, their silence, and what is refused."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.native.structs import entry, inlined
from goowe.quality.alerts.alert import Alert, Change, Cleared, Raised, duration, percent, rounded
from goowe.quality.alerts.detectors import (
    GAUGE,
    LEVEL_WINDOWS,
    MOMENT,
    SURGE,
    UNBOUNDED,
    WINDOW,
    how_it_cleared,
    judge,
    pile_up,
    record_type,
    restored,
)
from goowe.storage.archive import Arrays

# Labels have stopped after this many of their longest gaps, but not before both of the least.
SILENT_GAPS, LEAST_SILENCE, _LEAST_SILENT_ROWS = 8, 10_000, 500
_KNOWN_FEED = 20  # Gaps with rows in them, before the longest means anything.
_GAP_MEMORY = 60 * 86_400_000
_RATE, _RATE_ROWS, _RATE_LABELS = 0.7, 2 * WINDOW, 60
# For each surge: the share that may be bad, the excess that opens it, and its hold.
_DEAD = 0.01, 10.0, 2000
_UNJOINED = 0.05, 100.0, 1000
_PROOF_ROWS, _PROOF_MILLISECONDS = 50, 60_000

_KINDS = ("labels_stopped", "label_rate", "labels_unjoined", "dead_letters")
STATE = record_type(
    "records latest second clock gaps heard heard_by_clock learned_when_heard quiet_rows silent"
    " window_rows window_labels window_start counted_to labels unjoined_rows unjoined_time unjoined_open",
    "longest_gap silence labels_per_ms",
    now=MOMENT,
    rate=GAUGE,
    unjoined=SURGE,
    dead=SURGE,
)
Longs = NDArray[np.int64]


@entry()
def _take(
    states: Any, is_label: Any, joined: Any, refused: Any, times: Longs, learned: Longs, start: int
) -> int:
    """Returns the arrival at which a detector opened or closed, or else the count of arrivals."""
    state = states[0]
    for at in range(start, len(is_label)):
        changed = pile_up(state.dead, refused[at] > 0, learned[at], *_DEAD)
        # The median of three, which one wild time cannot move.
        time, a, b = times[at], state.latest, state.second
        state.clock = max(min(a, b), min(max(a, b), time)) if state.records > 1 else time
        state.latest, state.second = time, a
        state.records += 1
        changed |= _follow_join(state, is_label[at], joined[at], learned[at])
        if is_label[at]:
            changed |= state.silent != 0
            _hear_label(state, time, learned[at])
        else:
            changed |= _hear_row(state, learned[at])
        if changed:
            return at
    return len(is_label)


@inlined()
def _follow_join(state: Any, is_label: bool, joined: int, learned: int) -> bool:
    """Labels that pile up may just be ahead of their rows, so the next rows must fail to claim them."""
    surge, was_open = state.unjoined, state.unjoined_open
    if is_label:
        state.labels += 1
        if pile_up(surge, joined == 0, learned, *_UNJOINED):
            state.unjoined_open, state.unjoined_rows, state.unjoined_time = 0, 0, state.clock
    elif joined:
        surge.sum = max(0.0, surge.sum - 1) if was_open or not surge.open else 0.0
        surge.open, surge.run_bad = was_open, surge.run_bad - 1
    else:
        state.unjoined_rows += 1
    if surge.open and not was_open:
        rows = max(_PROOF_ROWS, 10 * state.now.count / state.labels)
        state.unjoined_open = (
            state.unjoined_rows >= rows or state.clock - state.unjoined_time >= _PROOF_MILLISECONDS
        )
    return state.unjoined_open != was_open


@inlined()
def _hear_label(state: Any, time: int, learned: int) -> None:
    if state.gaps:
        gap = max(0, state.clock - state.heard_by_clock)
        state.longest_gap = max(gap, state.longest_gap * (1 - gap / _GAP_MEMORY))
    if state.silent or not state.gaps:
        state.window_rows = state.window_labels = 0
        state.window_start = state.clock
    state.gaps += state.quiet_rows > 0 or not state.gaps
    state.heard, state.heard_by_clock, state.learned_when_heard = max(time, state.clock), state.clock, learned
    state.quiet_rows = state.silent = 0
    state.silence, state.counted_to = 0.0, state.heard
    state.window_labels += 1


@inlined()
def _hear_row(state: Any, learned: int) -> bool:
    state.quiet_rows += 1
    state.now.count += 1
    if state.silent or not state.gaps:
        return False
    # A pause of the whole stream, such as a weekend, counts for no more than two gaps.
    state.silence += min(max(0, state.clock - state.counted_to), 2 * state.longest_gap)
    state.counted_to = max(state.counted_to, state.clock)
    if state.silence >= SILENT_GAPS * state.longest_gap and state.gaps >= _KNOWN_FEED:
        state.silent = state.clock - state.heard >= LEAST_SILENCE or state.quiet_rows >= _LEAST_SILENT_ROWS
        if state.silent:
            return True
    state.window_rows += 1
    if state.window_rows % _RATE_ROWS:
        return False
    expected = state.rate.level * state.window_rows
    if max(expected, state.window_labels / 2) < _RATE_LABELS:
        return False
    state.now.time, state.now.learned = state.clock, learned
    return _judge_rate(state, expected)


@inlined()
def _judge_rate(state: Any, expected: float) -> bool:
    gauge, labels, span = state.rate, state.window_labels, max(1, state.clock - state.window_start)
    deviation = abs(math.log2((labels + 1) / (expected + 1)))
    if not gauge.open:  # A burst of rows changes the labels for each row, but not the labels in an hour.
        deviation = min(deviation, abs(math.log2((labels + 1) / (state.labels_per_ms * span + 1))))
    changed = judge(gauge, labels / state.window_rows, deviation, _RATE, UNBOUNDED, state.now)
    if not (gauge.open or gauge.streak):
        state.labels_per_ms += (labels / span - state.labels_per_ms) / min(gauge.windows, LEVEL_WINDOWS)
    state.window_rows = state.window_labels = 0
    state.window_start = state.clock
    return changed


class FeedWatcher:
    def __init__(self) -> None:
        self._states = np.zeros(1, STATE)

    @property
    def longest_gap(self) -> float | None:
        """Between labels, in milliseconds; None while too few have come."""
        state = self._states[0]
        return float(state["longest_gap"]) if state["gaps"] >= _KNOWN_FEED else None

    def _open(self) -> tuple[int, ...]:
        state = self._states[0]
        return state["silent"], state["rate"]["open"], state["unjoined_open"], state["dead"]["open"]

    def observe(
        self,
        is_label: NDArray[np.bool_],
        joined: Longs,
        refused: Longs,
        times: Longs,
        learned: Longs,
        cause_at: Callable[[int], str],
    ) -> Iterator[Change]:
        """By arrival: the labels that it settled and the dead letters that it made, of which one's cause."""
        at, before = -1, self._open()
        while (at := _take(self._states, is_label, joined, refused, times, learned, at + 1)) < len(is_label):
            for kind, was_open, is_open in zip(_KINDS, before, before := self._open(), strict=True):
                if is_open > was_open:
                    yield Raised(at, self._alert(kind, cause_at(at) if kind == "dead_letters" else ""))
                elif is_open < was_open:
                    state = how_it_cleared(self._states["rate"]) if kind == "label_rate" else "ended"
                    yield Cleared(at, kind, [], state)

    def _alert(self, kind: str, cause: str) -> Alert:
        state = self._states[0]
        if kind == "labels_stopped":
            before, after = silence_figures(state["longest_gap"], state["clock"] - state["heard"])
            message = f"Labels have stopped: {after}, while rows keep coming. They came with {before}."
            return Alert(kind, [], message, before, after, int(state["learned_when_heard"]))
        if kind == "label_rate":
            gauge = state["rate"]
            before, after = (rounded(100 * gauge[part], 2) for part in ("level", "latest"))
            message = f"The labels' rate has changed: {before} came for every 100 rows, and now {after} do."
            return Alert(
                kind,
                [],
                message,
                f"{before} for 100 rows",
                f"{after} for 100 rows",
                int(gauge["learned_before"]),
            )
        surge = state["dead" if kind == "dead_letters" else "unjoined"]
        before, after = percent(surge["level_before"]), percent(max(0, surge["run_bad"]) / surge["run"])
        if kind == "dead_letters":
            message = f"Dead letters were {before} of the records, and are now {after}."
        else:
            message = (
                f"Labels do not join: {after} of the latest found no row, against {before} before. Their "
                "keys may not match the rows' keys, or they come after --join-window has closed."
            )
        message += f" The latest was refused with: {cause.rstrip('.')}." if cause else ""
        return Alert(kind, [], message, before, after, int(surge["learned_before"]))

    def to_arrays(self) -> Arrays:
        return {"state": self._states}

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._states = restored(arrays, "state", self._states, 1)


def silence_figures(longest_gap: float, silence: float) -> tuple[str, str]:
    return f"gaps of at most {duration(longest_gap)}", f"none for {duration(silence)}"
