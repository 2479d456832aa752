"""Alerts about classes: the scores that the model gives them, and the labels that it is told."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.native.structs import entry
from goowe.quality.alerts.alert import Alert, Change, ClassProfile, Cleared, Raised, percent
from goowe.quality.alerts.detectors import (
    GAUGE,
    MOMENT,
    RIGHT_ANGLE,
    SURGE,
    UNBOUNDED,
    WINDOW,
    angle,
    close,
    how_it_cleared,
    judge,
    pile_up,
    record_type,
    restored,
)
from goowe.storage.archive import Arrays, from_json_array, json_array
from goowe.values import quote

_SETTLED = 1000  # The labels before which a model's scores are expected to move.
_SCORE = 0.25  # The least deviation, as an angle: from 1% to 12%, or from 50% to 74%.
_SHARE = 1.25  # In octaves.
_EXPECTED = 30  # A class's window is long enough to expect this many of its labels.
_CONFIDENT, _TRUSTED = 0.7, 0.35
# A model fits flipped labels within a few hundred, so there is little more evidence than this to be had.
_EXCESS, _HOLD = 36.0, 5000
_MOST_SHOWN = 10

CLASS = record_type("labels trials", "scores", score=GAUGE, share=GAUGE)
STATE = record_type(
    "scores_open shares_open contradicts_open confident_at",
    "top_scores",
    rows=MOMENT,
    labels=MOMENT,
    confidence=GAUGE,
    contradictions=SURGE,
)
Longs = NDArray[np.int64]


@entry()
def _take_scores(
    states: Any, classes: Any, scores: Any, arrivals: Any, times: Longs, learned: Longs, start: int
) -> int:
    """Returns the row at which a gauge opened or closed, or else the count of rows."""
    state = states[0]
    now = state.rows
    for row in range(start, len(arrivals)):
        if learned[arrivals[row]] < _SETTLED:
            continue
        top = 0.0
        for code in range(len(classes)):
            classes[code].scores += scores[row, code]
            top = max(top, scores[row, code])
        state.top_scores += top
        now.count += 1
        if now.count % WINDOW == 0:
            now.time, now.learned = times[arrivals[row]], learned[arrivals[row]]
            is_open = False
            for code in range(len(classes) + 1):
                gauge = classes[code].score if code < len(classes) else state.confidence
                mean = (classes[code].scores if code < len(classes) else state.top_scores) / WINDOW
                if mean or gauge.windows:
                    change = angle(gauge.level) - angle(mean)  # For confidence to rise is no trouble.
                    deviation = abs(change) if code < len(classes) else max(0.0, change)
                    judge(gauge, mean, deviation, _SCORE, RIGHT_ANGLE, now)
                is_open |= gauge.open != 0
            for code in range(len(classes)):
                classes[code].scores = 0.0
            state.top_scores = 0.0
            if is_open != state.scores_open:
                return row
    return len(arrivals)


@entry()
def _take_labels(
    states: Any,
    classes: Any,
    codes: Any,
    scores: Any,
    arrivals: Any,
    times: Longs,
    learned: Longs,
    start: int,
) -> int:
    """As `_take_scores`, for labels and the scores that their rows were given."""
    state = states[0]
    now, surge = state.labels, state.contradictions
    for row in range(start, len(codes)):
        classes[codes[row]].labels += 1
        now.count += 1
        for code in range(len(classes)):
            if scores[row, code] >= _CONFIDENT:
                # Nothing piles up against a model that has no record of being right when it is confident.
                is_proven = surge.count >= 2 * WINDOW and surge.level_before < _TRUSTED
                slack = min(0.15 + 3 * surge.level_before, 0.5) if is_proven else 1.0
                pile_up(surge, code != codes[row], learned[arrivals[row]], slack, _EXCESS, _HOLD)
                state.confident_at = now.count
                break
        if surge.open and now.count - state.confident_at > _HOLD:
            surge.open, surge.sum = 0, 0.0
        is_open = state.shares_open != 0
        if now.count % WINDOW == 0:
            now.time, now.learned, is_open = times[arrivals[row]], learned[arrivals[row]], False
            for code in range(len(classes)):
                own, gauge = classes[code], classes[code].share
                own.trials += WINDOW if own.labels or own.trials or gauge.windows else 0
                if own.labels >= 2 * _EXPECTED or gauge.level * own.trials >= _EXPECTED:
                    deviation = abs(math.log2((own.labels + 1) / (gauge.level * own.trials + 1)))
                    judge(gauge, own.labels / own.trials, deviation, _SHARE, UNBOUNDED, now)
                    own.labels = own.trials = 0
                is_open |= gauge.open != 0
        if is_open != state.shares_open or surge.open != state.contradicts_open:
            state.shares_open = is_open
            return row
    return len(codes)


class ClassWatcher:
    def __init__(self) -> None:
        self._states, self._classes = np.zeros(1, STATE), np.zeros(0, CLASS)
        self._keys: list[tuple[int, str]] = []
        self._shown: tuple[object, list[ClassProfile]] = (None, [])

    def follow(self, ids: Longs, names: Sequence[str]) -> None:
        """The model's classes are now these."""
        if (keys := list(zip(ids.tolist(), names, strict=True))) != self._keys:
            known, classes = dict(zip(self._keys, self._classes, strict=True)), np.zeros(len(keys), CLASS)
            for code, key in enumerate(keys):
                if key in known:
                    classes[code] = known[key]
            self._keys, self._classes = keys, classes

    def observe_scores(
        self, scores: NDArray[np.float64], arrivals: Longs, times: Longs, learned: Longs
    ) -> Iterator[Change]:
        """`times` and `learned` go by arrival."""
        state, row = self._states[0], -1
        given = self._states, self._classes, scores, arrivals, times, learned
        while (row := _take_scores(*given, row + 1)) < len(arrivals):
            state["scores_open"] ^= 1
            if state["scores_open"]:
                yield Raised(arrivals.item(row), self._scores_alert())
            else:
                gauges = np.append(self._classes["score"], state["confidence"])
                yield Cleared(arrivals.item(row), "scores", [], how_it_cleared(gauges))
                self._classes["score"]["accepted"] = state["confidence"]["accepted"] = 0

    def observe_labels(
        self,
        codes: NDArray[np.int32],
        scores: NDArray[np.float32],
        arrivals: Longs,
        times: Longs,
        learned: Longs,
    ) -> Iterator[Change]:
        state, row = self._states[0], -1
        given, shares_open = (
            (self._states, self._classes, codes, scores, arrivals, times, learned),
            state["shares_open"],
        )
        while (row := _take_labels(*given, row + 1)) < len(codes):
            at, surge = arrivals.item(row), state["contradictions"]
            if surge["open"] != state["contradicts_open"]:
                state["contradicts_open"] = surge["open"]
                yield (
                    Raised(at, _contradicted(surge))
                    if surge["open"]
                    else Cleared(at, "labels_contradict", [])
                )
            if state["shares_open"] > shares_open:
                yield Raised(at, self._shares_alert())
            elif state["shares_open"] < shares_open:
                yield Cleared(at, "class_shares", [], how_it_cleared(self._classes["share"]))
                self._classes["share"]["accepted"] = 0
            shares_open = state["shares_open"]

    def _shares_alert(self) -> Alert:
        alert = _shifted("class_shares", *self._furthest("share", "The share of labels that are"))
        gauges = self._classes["share"]
        before, now = gauges["level"].max(), gauges["latest"][gauges["level"].argmax()]
        if len(gauges) == 2 and before > 0.65 and abs(now - (1 - before)) < 0.1:
            return alert._replace(message=f"{alert.message} The two classes seem to be flipped.")
        return alert

    def _scores_alert(self) -> Alert:
        if self._classes["score"]["open"].any():
            return _shifted("scores", *self._furthest("score", "The mean score of the class"))
        return _shifted("scores", "The mean score of the predicted class", self._states["confidence"][0])

    def _furthest(self, part: str, subject: str) -> tuple[str, Any]:
        """The open gauge that has moved by the largest factor."""
        gauges = self._classes[part]
        moves = np.abs(np.log((gauges["latest"] + 1e-3) / (gauges["level"] + 1e-3)))
        code = np.where(gauges["open"], moves, -1).argmax()
        return f"{subject} {quote(self._keys[code][1])}", gauges[code]

    def profiles(self) -> list[ClassProfile]:
        """Of the commonest classes. Every commit asks, and they change once a window."""
        state = self._states[0]
        key = state["rows"]["count"] // WINDOW, state["labels"]["count"] // WINDOW, self._keys
        if key != self._shown[0]:
            self._shown = key, self._describe()
        return self._shown[1]

    def _describe(self) -> list[ClassProfile]:
        scores, shares = (
            self._classes[part][["windows", "latest", "level"]].tolist() for part in ("score", "share")
        )
        profiles = [
            ClassProfile._make(
                [name, *(round(x, 5) if gauge[0] else None for gauge in gauges for x in gauge[1:])]
            )
            for (_, name), *gauges in zip(self._keys, scores, shares, strict=True)
        ]
        return sorted(profiles, key=lambda profile: -(profile.usual_share or 0))[:_MOST_SHOWN]

    def carry_over(self) -> None:
        states = self._states
        states["scores_open"] = states["shares_open"] = states["contradicts_open"] = 0
        for part in (
            states["confidence"],
            states["contradictions"],
            self._classes["score"],
            self._classes["share"],
        ):
            close(part)

    def to_arrays(self) -> Arrays:
        return {"keys": json_array(self._keys), "state": self._states, "classes": self._classes}

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._keys = [(number, name) for number, name in from_json_array(arrays["keys"])]
        self._states = restored(arrays, "state", self._states, 1)
        self._classes = restored(arrays, "classes", self._classes, len(self._keys))


def _shifted(kind: str, subject: str, gauge: Any) -> Alert:
    before, after = percent(gauge["level"]), percent(gauge["latest"])
    return Alert(
        kind, [], f"{subject} was {before}, and is now {after}.", before, after, int(gauge["learned_before"])
    )


def _contradicted(surge: Any) -> Alert:
    before, after = percent(surge["level_before"]), percent(surge["run_bad"] / surge["run"])
    message = (
        f"Labels contradict {after} of the model's confident predictions, where they used to contradict "
        f"{before}. The labels may be flipped or wrong, or a field or the concept has changed."
    )
    return Alert("labels_contradict", [], message, before, after, int(surge["learned_before"]))
