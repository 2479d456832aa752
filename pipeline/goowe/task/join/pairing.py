"""The rules of the join, record by record: which label goes with which row."""

from typing import Any

import numpy as np

from goowe.native.jit import kernel
from goowe.native.structs import inlined, inner
from goowe.task.join import classes, feed
from goowe.task.join import state as events
from goowe.task.join.clock import slack
from goowe.task.join.closing import (
    EXPIRED,
    advance,
    count_sizes,
    drop_row,
    give_up_label,
    learn_row,
    refuse,
    remember,
    unhold,
)
from goowe.task.join.index import (
    FIRST,
    NONE,
    SIZE,
    TIMERS,
    append,
    awaits_due_time,
    copy_facts,
    find,
    find_held,
    hold,
    remove,
    schedule,
)
from goowe.task.join.state import MATCH_OLDEST, MATCH_ONE, Arrivals, Log, Rules, State, emit

_DUPLICATE_SEARCH = 16
_FURTHEST_DUE = 3653 * 86_400_000  # Past ten years, a due time such as 9999-12-31 means "none".
_WILD_WINDOWS = 8  # A label so far ahead of the stream has a wrong time, and is not late.


@kernel(_nrt=False)
def pair(state: State, rules: Rules, arrivals: Arrivals, log: Log) -> None:
    """Join the records. Each one's time becomes its window's start."""
    counts, taken = state.counts[0], 0
    for i in range(len(arrivals.order)):
        is_row = not arrivals.order[i]
        entry = arrivals.rows[taken] if is_row else arrivals.labels[i - taken]
        taken += is_row
        if entry["label"] == events.NO_RECORD:
            continue
        log.cursor[2] = i
        counts["rows"] += is_row
        counts["labels"] += not is_row
        if entry["label"] < NONE:
            counts["rows_refused"] += is_row
            counts["labels_refused"] += not is_row
            continue
        own_time = entry["time"]
        advance(state, rules, log, own_time)
        entry["time"] = max(own_time, state.clock[0]["now"])
        if is_row:
            due = _due_time(rules, entry, own_time, arrivals.due[taken - 1])
            at, label = _take_row(state, rules, log, entry, due, arrivals.version_1_digests[taken - 1])
            if label != NONE:
                entry = state.early_label[0]
                copy_facts(state.labels.nodes[label], entry)
                remove(state.labels, label)
        else:
            at = _take_label(state, rules, log, entry, own_time)
        if at != NONE:
            _join(state, rules, log, at, entry)
    count_sizes(state)


@inlined()
def _due_time(rules: Rules, entry: Any, own_time: Any, due: Any) -> Any:
    """The row's due time, or 0. A back-filled row that is past it gets a whole window for its label."""
    start = entry["time"]
    if due <= 0 or due > start + _FURTHEST_DUE or (due < start and own_time < start - slack(rules.window)):
        return 0
    entry["time"] = max(start, due)
    return entry["time"]


@inlined()
def _join(state: State, rules: Rules, log: Log, at: Any, entry: Any) -> None:
    """A label meets a row, which may hold an earlier one."""
    row, counts = state.rows.nodes[at], state.counts[0]
    place = _class_place(state, rules, log, entry)
    if place == NONE:
        refuse(state, log, events.NO_PLACE, entry["serial"])
        if row["label"] == NONE and state.classes.counts[0]["refused_in_flood"] > classes.MOST_KEPT_IN_FLOOD:
            counts["rows_expired"] += 1
            drop_row(state, log, at)
        return
    emit(log, events.RELEASE_LABEL, entry["serial"], NONE)
    label, earlier = state.classes.places[place]["label"], row["label"]
    # A row from a saved model may hold a label that the live feed has yet to send.
    if earlier == NONE or row["serial"] < state.scalars[0]["carried_below"]:
        feed.note_joined(state.feed[0], row["serial"], state.rows.head[SIZE], state.scalars[0]["next_row"])
    if label == earlier:
        counts["labels_repeated"] += 1
        return
    remember(state.recent, entry, label)
    row["label"] = label
    if earlier != NONE:
        counts["labels_corrected"] += 1
        unhold(state, earlier)
    else:
        counts["labels_joined"] += 1
        if rules.default_label == NONE and not awaits_due_time(state.rows, at):
            learn_row(state, rules, log, at, label, events.LEARN)
            return
        # It waits as long as the rows of other classes do, so that the classes keep their true shares.
        hold(state.rows, at)
    state.classes.places[place]["held"] += 1
    emit(log, events.HOLD if earlier == NONE else events.CORRECT, row["serial"], label)


@inlined()
def _class_place(state: State, rules: Rules, log: Log, entry: Any) -> Any:
    cache, counts = state.classes, state.classes.counts[0]
    counts["labels"] += 1
    if counts["labels"] % classes.REVIEW_LABELS == 0 and not rules.as_version_1:
        full = counts["size"] == len(cache.places) and counts["labels"] < counts["flood_until"]
        _forget_spare_classes(state, rules, log, np.int64(full))
    at = classes.place_of(cache, np.int64(entry["label"]))
    if at == NONE:
        at = _new_class_place(state, rules, log, entry["serial"], entry["label"], entry["digest"])
    if at != NONE:
        cache.places[at]["seen"] += 1
        cache.places[at]["last"] = counts["labels"]
    return at


@inner()
def _new_class_place(state: State, rules: Rules, log: Log, serial: Any, label: Any, truth: Any) -> Any:
    cache, counts = state.classes, state.classes.counts[0]
    same = classes.known_as(cache, label, truth)
    if same != label and not rules.as_version_1:
        return classes.place_of(cache, same)
    if counts["labels"] >= counts["flood_until"] and (
        counts["size"] == len(cache.places) or (not rules.as_version_1 and classes.is_burst(cache))
    ):
        classes.note_flood(cache)
        _forget_spare_classes(state, rules, log, 1)
    at = classes.admit(cache, label, truth)
    if at != NONE:
        emit(log, events.ADMIT_CLASS, serial, label)
    return at


@inner()
def _forget_spare_classes(state: State, rules: Rules, log: Log, full: Any) -> None:
    cache, kept = state.classes, 0
    for at in range(cache.counts[0]["size"]):
        place = cache.places[at]
        if place["label"] != rules.default_label and classes.is_spare(cache, place, full):
            emit(log, events.FORGET_CLASS, NONE, place["label"])
        else:
            classes.copy_place(place, cache.places[kept])
            kept += 1
    cache.counts[0]["size"] = kept


@inlined()
def _sampled(state: State, entry: Any) -> Any:
    return np.int64(entry["key_low"]) < (1 << 32) >> state.scalars[0]["halvings"]


@inner()
def _halve_sample(state: State, log: Log) -> None:
    """Pending rows stay under the limit as a sample by key, which labels can be told to be outside."""
    rows, counts = state.rows, state.counts[0]
    state.scalars[0]["halvings"] += 1
    at, place = rows.head[FIRST], 0
    # To drop a timer moves others, so the timers are gone through until a pass drops none.
    dropped = False
    while at != NONE or place < rows.head[TIMERS]:
        queued = at != NONE
        node = at if queued else np.int64(rows.timers[place]["node"])
        row = rows.nodes[node]
        if queued:
            at = np.int64(row["after"])
        if _sampled(state, row):
            place += not queued
        else:
            counts["rows_skipped"] += 1
            if row["label"] != NONE:
                counts["labels_joined"] -= 1
                counts["labels_skipped"] += 1
                unhold(state, row["label"])
            drop_row(state, log, node)
            dropped = dropped or not queued
        if dropped and place >= rows.head[TIMERS]:
            place, dropped = 0, False


@inlined()
def _repeats_one_of(state: State, latest: Any, entry: Any, version_1_digest: Any) -> bool:
    at = latest
    for _ in range(_DUPLICATE_SEARCH if latest != NONE else 0):
        row = state.rows.nodes[at]
        old = row["serial"] < state.scalars[0]["version_1_below"]
        if row["digest"] == (version_1_digest if old else np.int64(entry["digest"])):
            return True
        at = np.int64(row["older"])
        if at == latest:
            break
    return False


@inlined()
def _take_row(state: State, rules: Rules, log: Log, entry: Any, due: Any, version_1_digest: Any) -> Any:
    """Returns the row's node and that of a label that waits for it, or NONE for both."""
    rows, counts, scalars, fate = state.rows, state.counts[0], state.scalars[0], events.RELEASE_ROW
    emit(log, events.PREDICT_ROW, entry["serial"], NONE)
    scalars["next_row"] = entry["serial"] + 1
    if scalars["halvings"] > 0 and rows.head[SIZE] * 4 < rules.max_pending:
        scalars["halvings"] -= 1
    while rows.head[SIZE] >= rules.max_pending:
        _halve_sample(state, log)
    waiting = find(state.labels, entry)
    may_be_held = not rules.as_version_1 and (rules.default_label != NONE or rows.head[TIMERS] > 0)
    if entry["key_high"] == 0:
        counts["rows_keyless"] += 1
    elif _repeats_one_of(state, find(rows, entry), entry, version_1_digest) or (
        may_be_held and _repeats_one_of(state, find_held(rows, entry), entry, version_1_digest)
    ):
        counts["rows_repeated"] += 1
        fate = events.REPEATED_ROW
    elif waiting == NONE and not _sampled(state, entry):
        counts["rows_skipped"] += 1
    else:
        feed.note_row(state.feed[0])
        at = append(rows, entry)
        if due:
            schedule(rows, at, due, np.int64(1))
        return (at if waiting != NONE else np.int64(NONE)), waiting
    emit(log, fate, entry["serial"], NONE)
    return np.int64(NONE), np.int64(NONE)


@inlined()
def _take_label(state: State, rules: Rules, log: Log, entry: Any, own_time: Any) -> Any:
    """Returns the node of the row that it meets, or NONE."""
    feed.note_label(state.feed[0])
    if entry["key_high"] == 0:
        refuse(state, log, events.KEYLESS, entry["serial"])
        return NONE
    latest = find(state.rows, entry)
    if latest == NONE:
        held = NONE if rules.as_version_1 else find_held(state.rows, entry)
        if held == NONE:
            _take_rowless_label(state, rules, log, entry)
        return held
    oldest = np.int64(state.rows.nodes[latest]["newer"])
    at = oldest if rules.match == MATCH_OLDEST else latest
    row = state.rows.nodes[at]
    wild = (
        own_time - max(state.clock[0]["now"], row["time"]) > _WILD_WINDOWS * rules.window
        and not rules.as_version_1
    )
    excused = wild or row["serial"] < state.scalars[0]["carried_below"]
    if oldest != latest and rules.match == MATCH_ONE:
        refuse(state, log, events.AMBIGUOUS, entry["serial"])
    elif row["time"] < own_time - rules.window and not excused:
        refuse(state, log, events.LATE, entry["serial"])
    else:
        return at
    return NONE


@inner()
def _take_rowless_label(state: State, rules: Rules, log: Log, entry: Any) -> None:
    labels, counts = state.labels, state.counts[0]
    label, earlier = np.int64(entry["label"]), np.int64(NONE)
    at = find(state.recent, entry)
    if at != NONE:
        earlier = np.int64(state.recent.nodes[at]["label"])
        if not rules.as_version_1:
            label = classes.known_as(state.classes, label, np.int64(entry["digest"]))
    waiting = find(labels, entry)
    if waiting != NONE:
        label, earlier = np.int64(entry["label"]), np.int64(labels.nodes[waiting]["label"])
    if waiting != NONE and earlier != label and not rules.as_version_1:
        counts["labels_corrected"] += 1
        emit(log, events.RELEASE_LABEL, labels.nodes[waiting]["serial"], NONE)
        remove(labels, waiting)
    elif earlier == NONE and _sampled(state, entry):
        if labels.head[SIZE] >= rules.max_pending:
            first = labels.head[FIRST] if labels.head[FIRST] != NONE else labels.timers[0]["node"]
            give_up_label(state, log, first, events.CROWDED)
    else:
        if earlier in (np.int64(NONE), label):
            counts["labels_skipped"] += earlier == NONE
            counts["labels_repeated"] += earlier != NONE
            emit(log, events.RELEASE_LABEL, entry["serial"], NONE)
        else:
            refuse(state, log, events.LATE if earlier == EXPIRED else events.CONFLICTING, entry["serial"])
        return
    append(labels, entry)
