"""What each column holds, which of them are ids, and a row's own values as codes and terms."""

import numpy as np

from goowe.learners.plus.arithmetic import TINY
from goowe.learners.plus.events.row import (
    CHANGES,
    COPIES,
    FIRST_PLACE_CODE,
    FIRST_PLACE_TERM,
    HOUR,
    KEYS,
    PLACE_CODES,
    PLACES,
    WEEKDAY,
    Bytes,
    Row,
    as_code,
    as_term,
    mix,
    rate_code,
    rough_log2,
    signed_log,
)
from goowe.learners.raw import ABSENT, CATEGORY, ID, NO_TIME, NUMBER, QUANTITY, TAG, TEXT, TIME
from goowe.limits import MAX_FEATURES
from goowe.native.structs import Floats, Ints, Singles, Struct, inlined, linked
from goowe.storage.arrays import MOST_ROWS, Field, Stateful, counter

NONE = -1  # In place of a column, a place or an entry.
MEASURES = 2

_CELLS = 256  # Of the sketch that counts a column's distinct values.
_MANY_CATEGORIES, _MANY_NUMBERS = 12, 64
_FOUND_IDS = 8  # Keys that go to columns for their many values alone. The rest must prove useful.
_MEMORY = 8192.0
_LARGEST = 1e30
_RATES = 1 << 16
_RECENT = 1 << 12
_HOUR, _DAY = 3_600_000, 86_400_000


class Fields(Struct, Stateful):
    """A column keeps its place here for life, wherever it moves among the learner's columns."""

    places: int
    column: Ints  # (PLACES): NONE for a free place
    kind: Ints  # That of its last value.
    count: Floats  # Values seen, up to _MEMORY.
    fractions: Floats  # The share that are not whole.
    sketch: Bytes  # (PLACES, _CELLS)
    distinct: Ints
    mean: Floats
    deviation: Floats
    centre: Floats  # The mean and deviation that codes are made with. They move seldom, so codes keep their
    scale: Floats  # meaning.
    wordiness: Floats  # The mean count of words in a value.
    rates: Singles  # (_RATES, 2): a category's labels, and its hits
    recent: Ints  # (_RECENT): a row's digest, with its count in the low byte

    key_count: int
    keys_made: int
    key_places: Ints  # (KEYS, 2)
    salts: Ints  # (KEYS): 0 for a free key
    measures: Ints  # (MEASURES): the places of the amounts that an id's history follows
    watched: Ints  # (CHANGES): the places whose changes it follows

    tokens: Ints  # (PLACES), of the row in hand, like the next two
    numbers: Floats
    kinds: Ints

    def _fields(self) -> dict[str, Field]:
        far = Field((PLACES,), -1e3 * _LARGEST, 1e3 * _LARGEST)
        return {
            "column": Field((PLACES,), NONE, MAX_FEATURES, np.int64, NONE),
            "kind": Field((PLACES,), 0, TAG, np.int64),
            "sketch": Field((PLACES, _CELLS), 0, 1, np.uint8),
            "distinct": Field((PLACES,), 0, _CELLS, np.int64),
            **dict.fromkeys(("count", "fractions", "mean", "deviation", "centre", "scale", "wordiness"), far),
            "rates": Field((_RATES, 2), 0, dtype=np.float32),
            "recent": Field((_RECENT,), -(2**63), 2**63, np.int64),
            "key_count": counter(KEYS, 1, 1),
            "keys_made": counter(),
            "key_places": Field((KEYS, 2), NONE, PLACES - 1, np.int64, NONE),
            "salts": Field((KEYS,), 0, MOST_ROWS, np.int64),
            "measures": Field((MEASURES,), NONE, PLACES - 1, np.int64, NONE),
            "watched": Field((CHANGES,), NONE, PLACES - 1, np.int64, NONE),
        }

    def _prepare(self) -> None:
        self.numbers = np.zeros(PLACES)
        self.tokens, self.kinds = np.zeros((2, PLACES), np.int64)

    def free(self, place: int) -> None:
        """Forget a column that has gone, and end the histories that rest on it."""
        for name, field in self._fields().items():
            if field.axes[:1] == (PLACES,):
                getattr(self, name)[place] = field.start
        self.key_places[(self.key_places == place).any(axis=1)] = NONE
        self.measures[self.measures == place] = self.watched[self.watched == place] = NONE


def reads_as_text(fields: Fields, place: int, kind: int) -> bool:
    varied = fields.distinct[place] >= min(fields.count[place] / 4, 48.0)
    return bool(kind == TEXT or (kind in (CATEGORY, TAG) and varied and fields.wordiness[place] >= 1.5))


_reads_as_text = inlined()(reads_as_text)


@inlined()
def is_text(fields: Fields, place: int) -> bool:
    """Of the value in hand."""
    return _reads_as_text(fields, place, fields.kinds[place])


@inlined()
def is_discrete(fields: Fields, place: int) -> bool:
    """Whether its values name things, or may."""
    kind = fields.kind[place]
    if kind == NUMBER:
        return fields.fractions[place] < 0.02
    return kind == ID or (kind == CATEGORY and fields.wordiness[place] < 6)


@inlined()
def _rate_of(fields: Fields, term: int) -> Singles:
    return fields.rates[2 * (term & _RATES - 1) :]


@inlined()
def _copies(fields: Fields, row: Row) -> int:
    recent = fields.recent[row.digest >> 20 & _RECENT - 1]
    return recent & 255 if recent >> 8 == row.digest >> 8 else 0


@linked
def read_fields(fields: Fields, row: Row, time: int, base_rate: float) -> None:
    """From the values in hand, fill in the row's own codes and terms, and its keys. It changes no state."""
    row.time, row.places, row.key_count = row.number * 1000, fields.places, fields.key_count
    if time != NO_TIME:
        row.time, weekday = time, (time // _DAY + 3) % 7
        row.codes[HOUR], row.codes[WEEKDAY] = 1 + time % _DAY * 255 // _DAY, 20 + 32 * weekday
        row.terms[HOUR] = as_term(mix(-1, time % _DAY // _HOUR))
        row.terms[WEEKDAY] = as_term(mix(-2, weekday))
    row.digest = 0
    for place in range(fields.places):
        if fields.column[place] == NONE:
            continue
        number, token, kind = fields.numbers[place], fields.tokens[place], fields.kinds[place]
        row.digest += token * (2 * place + 1)
        codes, fields.numbers[place] = row.codes[FIRST_PLACE_CODE + PLACE_CODES * place :], np.nan
        kind = fields.kind[place] if kind == ABSENT else kind
        term = as_term(mix(place, token))
        if kind in (CATEGORY, ID, TAG):
            rate = _rate_of(fields, term)
            codes[0] = rate_code(rate[1] + 4 * base_rate, rate[0] - rate[1] + 4 * (1 - base_rate))
            codes[1] = 1 + (term >> 16) % 255 if fields.distinct[place] < _MANY_NUMBERS else 0
        elif kind != TEXT and abs(number) <= _LARGEST:
            if kind == TIME and time != NO_TIME:
                number = (time - number) / _HOUR
            fields.numbers[place], scale = number, fields.scale[place]
            score = min(max((number - fields.centre[place]) / scale, -1e3), 1e3) if scale > 0.0 else 0.0
            codes[0] = as_code(128.0 + 40.0 * signed_log(0.7 * score))
            codes[1] = as_code(64.0 + 9.0 * signed_log(2.0 * number))
            if not is_discrete(fields, place):
                term = as_term(mix(place, codes[0] >> 3))
        row.terms[FIRST_PLACE_TERM + place] = term
    row.keys[0], row.codes[COPIES] = 1, as_code(1.5 + 30.0 * rough_log2(1.0 + _copies(fields, row)))
    for key in range(1, fields.key_count):
        one, other = fields.key_places[2 * key], fields.key_places[2 * key + 1]
        first = fields.tokens[one] if one != NONE else 0
        second = fields.tokens[other] if other >= 0 else 1
        row.keys[key] = mix(mix(fields.salts[key], first), second) if first and second else 0


@linked
def find_key(fields: Fields, one: int, other: int) -> int:
    """The key of these places, or 0."""
    for key in range(1, fields.key_count):
        if fields.key_places[2 * key] == one and fields.key_places[2 * key + 1] == other:
            return key
    return 0


@linked
def add_key(fields: Fields, one: int, other: int) -> None:
    """Start a history, if it is new and there is room."""
    key = find_key(fields, NONE, NONE) or fields.key_count
    if key < KEYS and not find_key(fields, one, other):
        fields.keys_made += 1
        fields.key_places[2 * key], fields.key_places[2 * key + 1] = one, other
        fields.salts[key], fields.key_count = fields.keys_made, max(fields.key_count, key + 1)


@inlined()
def _enlist(places: Ints, room: int, place: int) -> None:
    for at in range(room):
        if places[at] == place:
            return
    for at in range(room):
        if places[at] == NONE:
            places[at] = place
            return


@inlined()
def _follow_scale(fields: Fields, place: int, number: float, rate: float) -> None:
    deviation, distance = fields.deviation[place], number - fields.mean[place]
    if deviation > 1e-100 and rate < 0.05:
        distance = min(max(distance, -30.0 * deviation), 30.0 * deviation)
    fields.fractions[place] += rate * ((number != np.floor(number)) + TINY - fields.fractions[place])
    fields.mean[place] += rate * distance
    if rate < 1.0:
        fields.deviation[place] = deviation = max(deviation + rate * (abs(distance) - deviation), 1e-200)
    scale = fields.scale[place]
    if abs(fields.mean[place] - fields.centre[place]) > 1.5 * scale or not scale / 2 < deviation < 2 * scale:
        fields.centre[place], fields.scale[place] = fields.mean[place], deviation


@linked
def note_fields(fields: Fields, row: Row) -> None:
    """Take the row in hand into the columns' profiles, and start the histories that they call for."""
    fields.recent[row.digest >> 20 & _RECENT - 1] = row.digest & ~255 | min(_copies(fields, row) + 1, 255)
    for place in range(fields.places):
        token, number, kind = fields.tokens[place], fields.numbers[place], fields.kinds[place]
        if not token:
            continue
        fields.kind[place] = kind
        fields.count[place] = count = min(fields.count[place] + 1.0, _MEMORY)
        if number == number:
            _follow_scale(fields, place, number, 1.0 / count)
        cell = place * _CELLS + (mix(0, token) & _CELLS - 1)
        if fields.sketch[cell] and mix(place, token) & 255:  # Now and then, as room may have come free.
            continue
        fields.distinct[place] = distinct = min(fields.distinct[place] + 1 - fields.sketch[cell], _CELLS)
        fields.sketch[cell] = 1
        if kind == ID:
            add_key(fields, place, NONE)
        elif not is_discrete(fields, place):
            if distinct >= _MANY_CATEGORIES and kind in (NUMBER, QUANTITY):
                _enlist(fields.measures, MEASURES, place)
        elif distinct >= (_MANY_NUMBERS if kind == NUMBER else _MANY_CATEGORIES):
            if fields.key_count <= _FOUND_IDS or 0 < find_key(fields, NONE, NONE) <= _FOUND_IDS:
                add_key(fields, place, NONE)
            _enlist(fields.watched, CHANGES, place)
            # It may be an amount in cents. Amounts with fractions have had the first chance.
            if kind == NUMBER and count > 1024 and fields.deviation[place] > 0.6 * abs(fields.mean[place]):
                _enlist(fields.measures, MEASURES, place)


@linked
def learn_rates(fields: Fields, row: Row, hit: int) -> None:
    for place in range(min(row.places, fields.places)):
        if fields.kind[place] in (CATEGORY, ID, TAG):
            rate = _rate_of(fields, row.terms[FIRST_PLACE_TERM + place])
            kept = 1.0 if rate[0] < 2000.0 else 0.999
            rate[0], rate[1] = rate[0] * kept + 1.0, rate[1] * kept + hit + TINY
