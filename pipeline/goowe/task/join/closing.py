"""When a row or a label stops waiting, and what becomes of it."""

from typing import Any

import numpy as np

from goowe.native.structs import inlined, inner
from goowe.task.join import feed
from goowe.task.join.classes import place_of
from goowe.task.join.clock import UNSET, follow, median_time, slack
from goowe.task.join.index import (
    FIRST,
    NONE,
    SIZE,
    TIMERS,
    Index,
    append,
    bring_forward,
    find,
    remove,
    schedule,
)
from goowe.task.join.state import (
    LATE,
    LEARN,
    LEARN_HELD,
    RECENT_KEYS,
    RELEASE_ROW,
    ROWLESS,
    Log,
    Rules,
    State,
    emit,
)

EXPIRED = -2  # In place of a label, for a recent key whose row left the window.


@inlined()
def advance(state: State, rules: Rules, log: Log, time: Any) -> None:
    """Take a record's time, and close what the clock has passed."""
    clock, scalars, rows = state.clock[0], state.scalars[0], state.rows
    before, median = clock["now"], median_time(clock, time)
    if rules.as_version_1:
        clock["now"] = median
    else:
        follow(clock, median, rules.window, rows.head[SIZE] - rows.head[TIMERS], rows.head[TIMERS])
        if clock["now"] == before:
            return
        if clock["now"] < before:
            bring_forward(rows, clock["now"] + rules.window)
            bring_forward(state.labels, clock["now"] + rules.window)
        elif clock["now"] - before > rules.window and scalars["carried_start"] == UNSET:
            # History and live records are far apart, and labels of the time between may never come.
            scalars["carried_start"] = clock["now"]
            state.feed[0]["lost_below"] = max(state.feed[0]["lost_below"], scalars["carried_below"])
    for side in range(2):
        while True:
            at = _next_to_close(state, rules, state.labels if side else rows, side == 0)
            if at == NONE:
                break
            if side:
                give_up_label(state, log, at, ROWLESS)
            else:
                _close_row(state, rules, log, at)


@inlined()
def _start(state: State, node: Any, is_row: Any) -> Any:
    carried = is_row and node["serial"] < state.scalars[0]["carried_below"]
    return max(node["time"], state.scalars[0]["carried_start"]) if carried else node["time"]


@inlined()
def _next_to_close(state: State, rules: Rules, index: Index, is_row: Any) -> Any:
    """Of the entries whose time has come, the one for which it came first; or NONE."""
    now, window = state.clock[0]["now"], rules.window
    if rules.as_version_1:
        return _first_if_due_in_version_1(index, now, window)
    while True:
        first, closes = index.head[FIRST], now
        if first != NONE:
            start = _start(state, index.nodes[first], is_row)
            if start > now + slack(window):  # It must not hold up those behind it.
                schedule(index, first, now + window, np.int64(0))
                continue
            closes = min(start + window, now)
        timer = index.timers[0]
        if not index.head[TIMERS] or timer["time"] >= closes:
            return first if closes < now else NONE
        at = np.int64(timer["node"])
        start = _start(state, index.nodes[at], is_row)
        if timer["is_due"] and (index.nodes[at]["label"] != NONE or rules.default_label != NONE):
            return at
        # One that is still far ahead of the stream, a window after it was noticed, has a wrong time.
        if start + window < now or start > max(now, state.clock[0]["latest"]) + window:
            return at
        schedule(index, at, min(start, now) + window, np.int64(0))


@inner()
def _first_if_due_in_version_1(index: Index, now: Any, window: Any) -> Any:
    at = index.head[FIRST]
    for seen in range(64):
        if at == NONE:
            break
        time = index.nodes[at]["time"]
        if time < now - window:
            return index.head[FIRST]
        if seen >= 2 and time <= now:
            break
        at = index.nodes[at]["after"]
    return NONE


@inlined()
def _close_row(state: State, rules: Rules, log: Log, at: Any) -> None:
    row, counts = state.rows.nodes[at], state.counts[0]
    label, held = np.int64(row["label"]), row["label"] != NONE
    if not held:
        remember(state.recent, row, EXPIRED)
    elif not unhold(state, label):
        counts["labels_joined"] -= 1
        counts["labels_skipped"] += 1
        counts["rows_skipped"] += 1
        drop_row(state, log, at)
        return
    if rules.default_label == NONE:
        counts["rows_expired"] += not held
    elif not rules.as_version_1 and not feed.was_heard_for(state.feed[0], row["serial"]):
        # Labelled rows go too, or only their classes would be learned.
        counts["rows_in_silence"] += 1
        label = np.int64(NONE)
    elif not held:
        counts["rows_defaulted"] += 1
        label = rules.default_label
    if label == NONE:
        drop_row(state, log, at)
    else:
        learn_row(state, rules, log, at, label, LEARN_HELD if held else LEARN)


@inlined()
def unhold(state: State, label: Any) -> bool:
    """A row no longer waits with this label. Returns whether its class still has a place."""
    at = place_of(state.classes, label)
    if at != NONE:
        place = state.classes.places[at]
        place["held"], place["last"] = max(0, place["held"] - 1), state.classes.counts[0]["labels"]
    return at != NONE


@inlined()
def drop_row(state: State, log: Log, at: Any) -> None:
    emit(log, RELEASE_ROW, state.rows.nodes[at]["serial"], NONE)
    remove(state.rows, at)


@inlined()
def learn_row(state: State, rules: Rules, log: Log, at: Any, label: Any, kind: Any) -> None:
    emit(log, kind, state.rows.nodes[at]["serial"], label)
    remove(state.rows, at)
    state.counts[0]["learned"] += 1
    if state.counts[0]["learned"] % rules.report_every == 0:
        count_sizes(state)
        log.reports[log.cursor[1]] = state.counts[0]
        log.cursor[1] += 1


@inlined()
def count_sizes(state: State) -> None:
    state.counts[0]["rows_pending"] = state.rows.head[SIZE]
    state.counts[0]["labels_waiting"] = state.labels.head[SIZE]


@inlined()
def refuse(state: State, log: Log, cause: Any, serial: Any) -> None:
    state.counts[0]["labels_refused"] += 1
    state.counts[0]["labels_late"] += cause == LATE
    emit(log, cause, serial, NONE)


@inner()
def give_up_label(state: State, log: Log, at: Any, cause: Any) -> None:
    refuse(state, log, cause, state.labels.nodes[at]["serial"])
    remove(state.labels, at)


@inlined()
def remember(recent: Index, row: Any, label: Any) -> None:
    at = find(recent, row)
    if at != NONE:
        remove(recent, at)
    elif recent.head[SIZE] == RECENT_KEYS:
        remove(recent, recent.head[FIRST])
    recent.nodes[append(recent, row)]["label"] = label
