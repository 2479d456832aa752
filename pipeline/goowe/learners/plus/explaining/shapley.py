"""The event tier's effects: the row is put together, field by field, from recent rows of other classes.

A field brings its own value and all that the history says through it. Each of those is an aspect.
"""

import numpy as np
from numpy.typing import NDArray

from goowe.learners.plus.events.fields import MEASURES, NONE, Fields, find_key
from goowe.learners.plus.events.replay import ROOM
from goowe.learners.plus.events.row import (
    CHANGES,
    CHANGING_KEYS,
    CODES,
    FIRST_CHANGE,
    FIRST_KEY_CODE,
    FIRST_KEY_TERM,
    FIRST_PLACE_CODE,
    FIRST_PLACE_TERM,
    HOUR,
    KEY_CODES,
    KEYS,
    PLACE_CODES,
    PLACES,
    TERMS,
    WEEKDAY,
    Row,
    mix,
)
from goowe.learners.plus.events.steps import TierState, score_row
from goowe.limits import MAX_CLASSES
from goowe.native.structs import Floats, Ints, Struct, entry, inlined, linked

TIME = PLACES  # The row's time counts as one more place.
# An aspect is a key times ASPECTS, plus one of these. A field's own value is VALUE of key 0.
VALUE, LABELS, ACTIVITY, AMOUNT, RECENT_AMOUNTS, CHANGE = range(6)
ASPECTS = 6
ROWS_CODE, GAP_CODE, FIRST_AMOUNT_CODE, RECENT_CODE = 0, 1, 4, 6  # Among a key's codes.

_ORDERS = 4
_CANDIDATES, _REACH = 8, 512  # For a row to compare with, and how many of the latest it is drawn from.
_FIRST_TERM, _FIRST_KEY = CODES, CODES + TERMS  # An input is a code, a term or a key.
_INPUTS = _FIRST_KEY + KEYS
_ALL = -1


class Shapley(Struct):
    slot: int  # Of the class that is explained.
    weights: Floats  # (MAX_CLASSES): from the logits, by slot, to its log-odds

    count: int  # Of the inputs that a field owns.
    inputs: Ints
    owners: Ints
    aspects: Ints
    served: Ints
    firsts: Ints  # (PLACES + 1): each place's inputs form a chain, which ends in NONE
    nexts: Ints
    order: Ints
    answer: Floats

    def __init__(self) -> None:
        self.weights, self.answer = np.zeros((2, MAX_CLASSES))
        self.inputs, self.owners, self.aspects, self.served, self.nexts = np.zeros((5, _INPUTS), np.int64)
        self.firsts, self.order = np.zeros((2, PLACES + 1), np.int64)


@linked
def _own(shapley: Shapley, tier: TierState, number: int, place: int, aspect: int) -> None:
    if place == NONE:
        return
    at, row, shapley.count = shapley.count, tier.row, shapley.count + 1
    shapley.inputs[at], shapley.owners[at], shapley.aspects[at] = number, place, aspect
    shapley.nexts[at], shapley.firsts[place] = shapley.firsts[place], at
    if number < _FIRST_TERM:
        shapley.served[at] = row.codes[number]
    else:
        is_term = number < _FIRST_KEY
        shapley.served[at] = row.terms[number - _FIRST_TERM] if is_term else row.keys[number - _FIRST_KEY]


@inlined()
def _place_of_key(fields: Fields, row: Row, key: int) -> int:
    """Of a pair, the field with fewer values, if it tells some of the other's rows from the rest."""
    one, other = fields.key_places[2 * key], fields.key_places[2 * key + 1]
    if min(one, other) < 0:
        return one
    finer, coarser = (one, other) if fields.distinct[other] < fields.distinct[one] else (other, one)
    alone, rows = find_key(fields, finer, NONE), row.codes[FIRST_KEY_CODE + ROWS_CODE :]
    return finer if alone and rows[alone * KEY_CODES] == rows[key * KEY_CODES] else coarser


@linked
def _share_out(shapley: Shapley, tier: TierState) -> None:
    """Give each input to a field. The history of the stream as a whole belongs to none."""
    fields, row, shapley.count = tier.fields, tier.row, 0
    for place in range(PLACES + 1):
        shapley.firsts[place] = NONE
    for part in HOUR, WEEKDAY:
        _own(shapley, tier, part, TIME if row.codes[part] else NONE, VALUE)
        _own(shapley, tier, _FIRST_TERM + part, TIME if row.codes[part] else NONE, VALUE)
    for place in range(row.places):
        owner, key = NONE if fields.column[place] == NONE else place, find_key(fields, place, NONE)
        aspect = key * ASPECTS + LABELS if 0 < key < row.key_count else VALUE  # An id's value tells no more.
        for code in range(PLACE_CODES):
            _own(shapley, tier, FIRST_PLACE_CODE + place * PLACE_CODES + code, owner, aspect)
        _own(shapley, tier, _FIRST_TERM + FIRST_PLACE_TERM + place, owner, aspect)
    for key in range(row.key_count):
        place, first = _place_of_key(fields, row, key) if key else NONE, key * ASPECTS
        for code in range(KEY_CODES):
            owner, aspect = place, first + (ACTIVITY if code < FIRST_AMOUNT_CODE else LABELS)
            if FIRST_AMOUNT_CODE <= code < FIRST_AMOUNT_CODE + MEASURES:
                owner, aspect = fields.measures[code - FIRST_AMOUNT_CODE], first + AMOUNT if key else VALUE
            elif code == RECENT_CODE:
                aspect = first + RECENT_AMOUNTS
            _own(shapley, tier, FIRST_KEY_CODE + key * KEY_CODES + code, owner, aspect)
        _own(shapley, tier, _FIRST_TERM + FIRST_KEY_TERM + key, place, first + LABELS)
        _own(shapley, tier, _FIRST_KEY + key, place, first + LABELS)
        for watch in range(CHANGES if 0 < key <= CHANGING_KEYS else 0):
            number = FIRST_CHANGE + (key - 1) * CHANGES + watch
            _own(shapley, tier, number, fields.watched[watch], first + CHANGE)


@linked
def _other_row(shapley: Shapley, tier: TierState, draw: int) -> int:
    """A recent row of another class, by preference one that stands for many; NONE if none is found."""
    replay, best = tier.replay, NONE
    for candidate in range(_CANDIDATES if replay.count else 0):
        back = (mix(draw, candidate) & 0xFFFF) % min(replay.count, _REACH)
        at = (replay.count - 1 - back) % ROOM
        if replay.labels[at] != shapley.slot and (best == NONE or replay.weights[at] > replay.weights[best]):
            best = at
    return best


@linked
def _set(shapley: Shapley, tier: TierState, place: int, other: int, own_aspect: int) -> None:
    """Give a field the inputs of the row `other`, but for one aspect or _ALL, which are as served."""
    row, replay, at = tier.row, tier.replay, shapley.firsts[place]
    while at != NONE:
        number, is_own = shapley.inputs[at], own_aspect == _ALL or own_aspect == shapley.aspects[at]
        if number >= _FIRST_KEY:
            row.keys[number - _FIRST_KEY] = shapley.served[at] * is_own
        elif number >= _FIRST_TERM:
            row.terms[number - _FIRST_TERM] = shapley.served[at] * is_own
        elif is_own or other == NONE:
            row.codes[number] = shapley.served[at] * is_own
        else:
            row.codes[number] = replay.codes[other * replay.width + number]
        at = shapley.nexts[at]


@linked
def _log_odds(shapley: Shapley, tier: TierState) -> float:
    """With the first tier's answer held still, and no text: both add to the log-odds by themselves."""
    row, total = tier.row, 0.0
    words, letters, row.word_count, row.letter_count = row.word_count, row.letter_count, 0, 0
    for label in range(tier.classes):
        shapley.answer[label] = 1.0
    score_row(tier, shapley.answer)
    row.word_count, row.letter_count = words, letters
    for slot in range(tier.slots):
        total += shapley.weights[slot] * tier.blend.logits[slot]
    return total


@entry()
def weigh_fields(shapley: Shapley, tier: TierState, effects: NDArray[np.float64]) -> None:
    """Add to the effects, by column, those for the row that was served last. Its scores are lost."""
    _share_out(shapley, tier)
    order, count, whole = shapley.order, 0, _log_odds(shapley, tier)
    for place in range(PLACES + 1):
        order[count] = place
        count += shapley.firsts[place] != NONE
    for draw in range(_ORDERS):
        other = _other_row(shapley, tier, draw)
        for at in range(count):
            _set(shapley, tier, order[at], other, KEYS * ASPECTS)
        for at in range(0 if draw & 1 else count):  # An odd draw takes the order before it backwards.
            swap = (mix(draw, at) & 0xFFFF) % (at + 1)
            order[at], order[swap] = order[swap], order[at]
        before = _log_odds(shapley, tier)
        for at in range(count):
            place = order[count - 1 - at if draw & 1 else at]
            _set(shapley, tier, place, other, _ALL)
            after = whole if at == count - 1 else _log_odds(shapley, tier)
            effects[tier.features if place == TIME else tier.fields.column[place]] += (
                after - before
            ) / _ORDERS
            before = after


@entry()
def leading_aspect(shapley: Shapley, tier: TierState, place: int, sign: float) -> int:
    """After `weigh_fields`: the aspect that, alone of the field's, moves the log-odds furthest this way."""
    best, most, tried, at = VALUE, -np.inf, shapley.order, shapley.firsts[place]
    count, other = 0, _other_row(shapley, tier, 0)
    while at != NONE:
        aspect, is_new = shapley.aspects[at], shapley.served[at] != 0
        for earlier in range(count):
            is_new &= tried[earlier] != aspect
        if is_new:
            tried[count], count = aspect, count + 1
            _set(shapley, tier, place, other, aspect)
            moved = sign * _log_odds(shapley, tier)
            if moved > most:
                best, most = aspect, moved
        at = shapley.nexts[at]
    _set(shapley, tier, place, other, _ALL)
    return best
