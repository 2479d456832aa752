"""The rules of the join, record by record: which label goes with which row, and when each gives up."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.native.jit import kernel
from goowe.task.join.index import FIRST, NONE, SIZE, Index, append, find, remove, unkey

RECENT_KEYS = 65_536
CLOCK_RECORDS = 5
_DUPLICATE_SEARCH = 16
_WILD_RUN = 64
_EXPIRED = -2  # In place of a label, for a recent key whose row left the window.

COUNTS = (
    "rows",
    "rows_keyless",
    "rows_repeated",
    "rows_skipped",
    "rows_expired",
    "rows_defaulted",
    "rows_pending",
    "rows_refused",
    "labels",
    "labels_joined",
    "labels_repeated",
    "labels_skipped",
    "labels_late",
    "labels_waiting",
    "labels_refused",
    "learned",
)
(
    ROWS,
    ROWS_KEYLESS,
    ROWS_REPEATED,
    ROWS_SKIPPED,
    ROWS_EXPIRED,
    ROWS_DEFAULTED,
    ROWS_PENDING,
    ROWS_REFUSED,
    LABELS,
    LABELS_JOINED,
    LABELS_REPEATED,
    LABELS_SKIPPED,
    LABELS_LATE,
    LABELS_WAITING,
    LABELS_REFUSED,
    LEARNED,
) = range(len(COUNTS))

# In place of a label: a record that was refused before the join, and is only counted.
BAD_ROW, BAD_LABEL = -3, -4

# What becomes of a record. The serial of an event is the row's up to RELEASE_ROW, and the label's after.
PREDICT, LEARN, HOLD, RELEASE_ROW, RELEASE_LABEL = range(5)
KEYLESS, AMBIGUOUS, CONFLICTING, LATE, ROWLESS, CROWDED = range(5, 11)
EVENT = np.dtype([("serial", "i8"), ("arrival", "i4"), ("label", "i2"), ("kind", "i2")])

MATCH_ONE, MATCH_LATEST, MATCH_OLDEST = range(3)

# The places in State.scalars; the times of the latest records follow them.
_TICKS, _HALVINGS, _TIMES = range(3)


class Rules(NamedTuple):
    window: int
    match: int
    default_label: int
    max_pending: int
    report_every: int


class State(NamedTuple):
    rows: Index
    labels: Index
    recent: Index
    counts: NDArray[np.int64]
    scalars: NDArray[np.int64]


class Log(NamedTuple):
    events: NDArray[Any]
    reports: NDArray[np.int64]  # The counts at every `report_every` labels learned.
    cursor: NDArray[np.int64]  # Events written, reports written, and the arrival in hand.


def new_scalars() -> NDArray[np.int64]:
    return np.zeros(_TIMES + CLOCK_RECORDS, np.int64)


@kernel(_nrt=False)
def pair(
    state: State, rules: Rules, rows: NDArray[Any], labels: NDArray[Any], order: NDArray[np.bool_], log: Log
) -> None:
    """Join the records, a label next wherever `order` is true. Each one's time becomes its window's start."""
    rows_taken = 0
    for i in range(len(order)):
        is_row = not order[i]
        entry = rows[rows_taken] if is_row else labels[i - rows_taken]
        rows_taken += is_row
        log.cursor[2] = i
        state.counts[ROWS if is_row else LABELS] += 1
        if entry["label"] < NONE:
            state.counts[ROWS_REFUSED if is_row else LABELS_REFUSED] += 1
            continue
        clock = _tick(state.scalars, entry["time"])
        _expire(state, rules, log, clock)
        own_time = entry["time"]
        entry["time"] = max(own_time, clock)
        if is_row:
            _take_row(state, rules, log, entry)
        else:
            _take_label(state, rules, log, entry, own_time)
    _count_sizes(state)


@kernel(_nrt=False, forceinline=True)
def _tick(scalars: NDArray[np.int64], time: Any) -> Any:
    """The stream's time: the median of the latest records' times, which one or two wild ones cannot move."""
    scalars[_TIMES + scalars[_TICKS] % CLOCK_RECORDS] = time
    scalars[_TICKS] += 1
    a, b, c, d, e = (
        scalars[_TIMES],
        scalars[_TIMES + 1],
        scalars[_TIMES + 2],
        scalars[_TIMES + 3],
        scalars[-1],
    )
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), e))


@kernel(_nrt=False, forceinline=True)
def _emit(log: Log, kind: Any, serial: Any, label: Any) -> None:
    event = log.events[log.cursor[0]]
    event["kind"], event["serial"], event["label"], event["arrival"] = kind, serial, label, log.cursor[2]
    log.cursor[0] += 1


@kernel(_nrt=False, forceinline=True)
def _count_sizes(state: State) -> None:
    state.counts[ROWS_PENDING] = state.rows.head[SIZE]
    state.counts[LABELS_WAITING] = state.labels.head[SIZE]


@kernel(_nrt=False, forceinline=True)
def _first_is_due(index: Index, clock: Any, window: Any) -> bool:
    """Whether the first entry has left the window. One stamped in the future goes with those behind it."""
    at = index.head[FIRST]
    for seen in range(_WILD_RUN):
        if at == NONE:
            break
        time = index.nodes[at]["time"]
        if time < clock - window:
            return True
        if seen >= CLOCK_RECORDS // 2 and time <= clock:
            break
        at = index.nodes[at]["after"]
    return False


@kernel(_nrt=False, forceinline=True)
def _expire(state: State, rules: Rules, log: Log, clock: Any) -> None:
    while _first_is_due(state.rows, clock, rules.window):
        at = state.rows.head[FIRST]
        row = state.rows.nodes[at]
        if row["label"] == NONE:
            _remember(state.recent, row, np.int64(_EXPIRED))
            state.counts[ROWS_EXPIRED if rules.default_label == NONE else ROWS_DEFAULTED] += 1
            row["label"] = rules.default_label
        _finish_row(state, rules, log, at)
    while _first_is_due(state.labels, clock, rules.window):
        _give_up_first_label(state, log, np.int64(ROWLESS))


@kernel(_nrt=False, forceinline=True)
def _finish_row(state: State, rules: Rules, log: Log, at: Any) -> None:
    """Let a row go, and learn it if it has a label."""
    serial, label = state.rows.nodes[at]["serial"], np.int64(state.rows.nodes[at]["label"])
    remove(state.rows, at)
    _emit(log, np.int64(RELEASE_ROW if label == NONE else LEARN), serial, label)
    if label != NONE:
        state.counts[LEARNED] += 1
        if state.counts[LEARNED] % rules.report_every == 0:
            _count_sizes(state)
            for count in range(len(state.counts)):
                log.reports[log.cursor[1], count] = state.counts[count]
            log.cursor[1] += 1


@kernel(_nrt=False, forceinline=True)
def _refuse(state: State, log: Log, cause: Any, serial: Any) -> None:
    state.counts[LABELS_REFUSED] += 1
    if cause == LATE:
        state.counts[LABELS_LATE] += 1
    _emit(log, cause, serial, np.int64(NONE))


@kernel(_nrt=False)
def _give_up_first_label(state: State, log: Log, cause: Any) -> None:
    at = state.labels.head[FIRST]
    _refuse(state, log, cause, state.labels.nodes[at]["serial"])
    remove(state.labels, at)


@kernel(_nrt=False, forceinline=True)
def _remember(recent: Index, row: Any, label: Any) -> None:
    at = find(recent, row)
    if at != NONE:
        remove(recent, at)
    elif recent.head[SIZE] == RECENT_KEYS:
        remove(recent, recent.head[FIRST])
    recent.nodes[append(recent, row)]["label"] = label


@kernel(_nrt=False, forceinline=True)
def _join(state: State, rules: Rules, log: Log, at: Any, label: Any) -> None:
    row = state.rows.nodes[at]
    state.counts[LABELS_JOINED] += 1
    _remember(state.recent, row, label)
    row["label"] = label
    if rules.default_label == NONE:
        _finish_row(state, rules, log, at)
    else:
        # It waits as long as the unlabelled rows do, so that the classes keep their true shares.
        unkey(state.rows, at)
        _emit(log, np.int64(HOLD), row["serial"], label)


@kernel(_nrt=False, forceinline=True)
def _sampled(state: State, entry: Any) -> Any:
    return np.int64(entry["key_low"]) < (1 << 32) >> state.scalars[_HALVINGS]


@kernel(_nrt=False, forceinline=True)
def _adjust_sample(state: State, rules: Rules, log: Log) -> None:
    """Keep the pending rows under the limit, as a sample by key, which labels can be told to be outside."""
    rows = state.rows
    if state.scalars[_HALVINGS] > 0 and rows.head[SIZE] * 4 < rules.max_pending:
        state.scalars[_HALVINGS] -= 1
    while rows.head[SIZE] >= rules.max_pending:
        state.scalars[_HALVINGS] += 1
        at = rows.head[FIRST]
        while at != NONE:
            row, following = rows.nodes[at], np.int64(rows.nodes[at]["after"])
            if not _sampled(state, row):
                state.counts[ROWS_SKIPPED] += 1
                if row["label"] != NONE:
                    state.counts[LABELS_JOINED] -= 1
                    state.counts[LABELS_SKIPPED] += 1
                    row["label"] = NONE
                _finish_row(state, rules, log, at)
            at = following


@kernel(_nrt=False, forceinline=True)
def _is_pending_already(rows: Index, entry: Any) -> bool:
    latest = at = find(rows, entry)
    for _ in range(_DUPLICATE_SEARCH if latest != NONE else 0):
        if rows.nodes[at]["digest"] == entry["digest"]:
            return True
        at = np.int64(rows.nodes[at]["older"])
        if at == latest:
            break
    return False


@kernel(_nrt=False, forceinline=True)
def _take_row(state: State, rules: Rules, log: Log, entry: Any) -> None:
    _emit(log, np.int64(PREDICT), entry["serial"], np.int64(NONE))
    _adjust_sample(state, rules, log)
    waiting = find(state.labels, entry)
    if entry["key_high"] == 0:
        state.counts[ROWS_KEYLESS] += 1
    elif _is_pending_already(state.rows, entry):
        state.counts[ROWS_REPEATED] += 1
    elif waiting == NONE and not _sampled(state, entry):
        state.counts[ROWS_SKIPPED] += 1
    else:
        at = append(state.rows, entry)
        if waiting != NONE:
            label = state.labels.nodes[waiting]
            _emit(log, np.int64(RELEASE_LABEL), label["serial"], np.int64(NONE))
            remove(state.labels, waiting)
            _join(state, rules, log, at, np.int64(label["label"]))
        return
    _emit(log, np.int64(RELEASE_ROW), entry["serial"], np.int64(NONE))


@kernel(_nrt=False, forceinline=True)
def _take_label(state: State, rules: Rules, log: Log, entry: Any, own_time: Any) -> None:
    serial = entry["serial"]
    latest = find(state.rows, entry)
    if entry["key_high"] == 0:
        _refuse(state, log, np.int64(KEYLESS), serial)
    elif latest == NONE:
        _take_rowless_label(state, rules, log, entry)
    else:
        oldest = np.int64(state.rows.nodes[latest]["newer"])
        at = oldest if rules.match == MATCH_OLDEST else latest
        if oldest != latest and rules.match == MATCH_ONE:
            _refuse(state, log, np.int64(AMBIGUOUS), serial)
        elif state.rows.nodes[at]["time"] < own_time - rules.window:
            _refuse(state, log, np.int64(LATE), serial)
        else:
            _emit(log, np.int64(RELEASE_LABEL), serial, np.int64(NONE))
            _join(state, rules, log, at, np.int64(entry["label"]))


@kernel(_nrt=False)
def _take_rowless_label(state: State, rules: Rules, log: Log, entry: Any) -> None:
    earlier = np.int64(NONE)
    for index in (state.recent, state.labels):
        at = find(index, entry)
        if at != NONE:
            earlier = np.int64(index.nodes[at]["label"])
    if earlier == NONE and _sampled(state, entry):
        if state.labels.head[SIZE] >= rules.max_pending:
            _give_up_first_label(state, log, np.int64(CROWDED))
        append(state.labels, entry)
    elif earlier == NONE or earlier == entry["label"]:
        state.counts[LABELS_SKIPPED if earlier == NONE else LABELS_REPEATED] += 1
        _emit(log, np.int64(RELEASE_LABEL), entry["serial"], np.int64(NONE))
    else:
        _refuse(state, log, np.int64(LATE if earlier == _EXPIRED else CONFLICTING), entry["serial"])
