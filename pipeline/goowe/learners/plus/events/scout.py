"""Finds the columns and pairs whose history would have corrected the answers that were served."""

import numpy as np

from goowe.learners.plus.events.fields import NONE, Fields, add_key, find_key, is_discrete
from goowe.learners.plus.events.replay import ROOM, Replay
from goowe.learners.plus.events.row import FIRST_PLACE_TERM, KEYS, mix
from goowe.native.structs import Singles, Struct, linked
from goowe.storage.arrays import Field, Stateful, counter

_ROWS = 1 << 14  # The latest kept rows, on which a candidate is tried.
_CELLS = 1 << 15
_ROUND = 64  # Candidates, of which the best may get a key.
_SURE = 3.5  # In standard errors.
_FADING = 0.97


class Scout(Struct, Stateful):
    """The candidates take turns: (one, NONE) for each place, and then each pair."""

    places: int
    one: int
    other: int
    last_try: int  # The count of kept rows then.
    tried: int
    best_one: int
    best_other: int
    best: float
    sums: Singles  # (_CELLS + 1, 2): fading sums of errors and of their variances; the last is of all rows

    def _fields(self) -> dict[str, Field]:
        return {
            **dict.fromkeys(
                ("one", "other", "best_one", "best_other"), counter(max(self.places - 1, 0), NONE, NONE)
            ),
            "last_try": counter(),
            "tried": counter(_ROUND),
            "best": Field(),
        }

    def _prepare(self) -> None:
        self.sums = np.zeros((_CELLS + 1, 2), np.float32)


@linked
def _evidence(scout: Scout, replay: Replay, one: int, other: int) -> float:
    """How well a value's past errors foretold its next, beyond the stream's own, given the labels' lag."""
    for cell in range(2 * _CELLS + 2):
        scout.sums[cell] = 0.0
    rows, stream = min(replay.count, _ROWS), scout.sums[2 * _CELLS :]
    lag, agreement, spread = min(int(replay.lag), rows // 2), 0.0, 1e-9
    for index in range(replay.count - rows + lag, replay.count):
        for back in lag + 1, 0:
            at = max(index - back, 0) & ROOM - 1
            terms, miss = replay.terms[at * replay.term_width + FIRST_PLACE_TERM :], replay.errors[at]
            own = scout.sums[2 * (mix(terms[one], terms[other] if other != NONE else 0) & _CELLS - 1) :]
            error, variance = miss * replay.weights[at], abs(miss) * (1.0 - abs(miss)) * replay.weights[at]
            shared = stream[0] / (stream[1] + 2.0)
            if back:
                own[0], own[1] = own[0] * _FADING + error - variance * shared, own[1] * _FADING + variance
                stream[0], stream[1] = stream[0] * 0.99 + error, stream[1] * 0.99 + variance
            else:
                product = (error - variance * shared) * own[0] / (own[1] + 2.0)
                agreement, spread = agreement + product, spread + product * product
    return agreement / np.sqrt(spread)


@linked
def _is_candidate(fields: Fields, place: int) -> int:
    return int(fields.column[place] != NONE and fields.distinct[place] > 1 and is_discrete(fields, place))


@linked
def scout_keys(scout: Scout, replay: Replay, fields: Fields) -> None:
    """Try the next candidate, if one is due."""
    if replay.count < max(scout.last_try + min(replay.count // 256, 1024), 1000):
        return
    scout.last_try = replay.count
    if fields.key_count == KEYS and not find_key(fields, NONE, NONE):
        return
    one, other = scout.one, scout.other
    while True:
        one += 1
        if one >= fields.places:
            other += 1
            one = other + 1
        if one >= fields.places:
            one = other = NONE
            break
        usable = _is_candidate(fields, one) and (other == NONE or _is_candidate(fields, other))
        if usable and not find_key(fields, one, other):
            evidence = _evidence(scout, replay, one, other) * (1.0 if other == NONE else 0.8)
            if evidence > scout.best:
                scout.best, scout.best_one, scout.best_other = evidence, one, other
            break
    scout.one, scout.other, scout.tried = one, other, scout.tried + 1
    if one == NONE or scout.tried >= _ROUND:
        if scout.best > _SURE and scout.best_one != NONE and _is_candidate(fields, scout.best_one):
            add_key(fields, scout.best_one, scout.best_other)
        scout.best, scout.tried = 0.0, 0
