"""Labels that came sooner than the other classes', held back until those have caught up.

Rows are counted in cohorts, by when they were served. Of a cohort's early labels, the same share is learned
as has come of its other labels, so the members see every cohort's classes in their true proportions.
"""

import numpy as np

from goowe.learners.plus.events.row import uniform
from goowe.native.structs import Ints, SmallInts, Struct, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import MOST_ROWS, Axis, Field, Saved, Stateful, counter

NOTHING = -1
ROOM = 1 << 24  # Words.
# A record's first words; its memo follows. BACK is the distance to the cohort's record before it.
LENGTH, SLOT, _COHORT, _BACK, MEMO = range(5)
_NUMBER, _EARLY, _RELEASED, _OTHERS, _LATEST, _COUNTS = range(6)
_COHORTS, _BITS = 1 << 14, 8  # A cohort has 2**_BITS rows.
_LONGEST_RECORD = 8192
_RELEASED_SLOT = -1


class Waiting(Struct, Stateful):
    first: int  # The records lie from here to `end`, at places modulo ROOM.
    end: int
    words: SmallInts
    cohorts: Ints  # (_COHORTS, _COUNTS)
    longest: float  # The fading maximum of the other labels' delays, in rows.
    closed: int  # Cohorts below this expect no more labels.
    coverage: float  # The share of their rows that got one.

    def _fields(self) -> dict[str, Field]:
        return {
            **dict.fromkeys(("first", "end", "closed"), counter()),
            "words": Field((Axis("words"),), dtype=np.int32),
            "cohorts": Field((Axis("cohorts"), _COUNTS), 0, MOST_ROWS, np.int64),
            "longest": Field(low=0, high=MOST_ROWS),
            "coverage": Field(low=0, high=2, start=1),
        }

    def _pack(self) -> Arrays:
        start, size = self.first % ROOM, self.end - self.first
        words = np.append(self.words[start : start + size], self.words[: max(start + size - ROOM, 0)])
        return super()._pack() | {"words": words}

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        saved.require(len(arrays["words"]) == arrays["end"] - arrays["first"] <= ROOM, "words")
        saved.require(len(arrays["cohorts"]) == _COHORTS, "cohorts")

    def _prepare(self) -> None:
        held, self.words = self.words, np.zeros(ROOM, np.int32)
        self.words[np.arange(self.first, self.end) % ROOM] = held
        if not len(self.cohorts):
            self.cohorts = np.zeros((_COHORTS, _COUNTS), np.int64)

    @property
    def nbytes(self) -> int:
        return 4 * (self.end - self.first) + self.cohorts.nbytes


@inlined()
def _cohort(waiting: Waiting, number: int) -> Ints:
    cohort = waiting.cohorts[number % _COHORTS * _COUNTS :]
    if cohort[_NUMBER] != number:
        cohort[_NUMBER] = number
        cohort[_EARLY] = cohort[_RELEASED] = cohort[_OTHERS] = cohort[_LATEST] = 0
    return cohort


@inlined()
def record_at(waiting: Waiting, place: int) -> SmallInts:
    return waiting.words[place % ROOM :]


@inlined()
def _is_sound(waiting: Waiting, place: int) -> bool:
    """Places and lengths may come from storage."""
    if not waiting.first <= place < waiting.end or place % ROOM > ROOM - MEMO:
        return False
    return 0 <= record_at(waiting, place)[LENGTH] <= ROOM - MEMO - place % ROOM


@linked
def has_room(waiting: Waiting) -> int:
    return int(waiting.end - waiting.first < ROOM - 2 * _LONGEST_RECORD)


@linked
def hold(waiting: Waiting, serial: int, slot: int, memo: SmallInts, length: int) -> None:
    left = ROOM - waiting.end % ROOM
    if left < 2 * MEMO + length:  # No record runs over the end.
        filler = record_at(waiting, waiting.end)
        for at in range(left):
            filler[at] = left - MEMO if at == LENGTH else _RELEASED_SLOT
        waiting.end += left
    record, cohort = record_at(waiting, waiting.end), _cohort(waiting, serial >> _BITS)
    record[LENGTH], record[SLOT], record[_COHORT] = length, slot, min(serial >> _BITS, 2**31 - 1)
    record[_BACK] = min(waiting.end + 1 - cohort[_LATEST], ROOM + 1)
    for at in range(length):
        record[MEMO + at] = memo[at]
    cohort[_EARLY], cohort[_LATEST] = cohort[_EARLY] + 1, waiting.end + 1
    waiting.end += MEMO + length


@inlined()
def _first_open(waiting: Waiting, newest: int) -> int:
    return (newest - int(1.25 * waiting.longest) >> _BITS) - 1


@linked
def note_other(waiting: Waiting, serial: int, newest: int) -> None:
    """Count a label that is not held back."""
    _cohort(waiting, serial >> _BITS)[_OTHERS] += 1
    waiting.longest = max(waiting.longest * 0.9999, newest - serial, 1.0)
    if waiting.closed < _first_open(waiting, newest):
        cohort = _cohort(waiting, waiting.closed)
        share = min((cohort[_EARLY] + cohort[_OTHERS]) / 2**_BITS, 1.0)
        waiting.coverage += (share - waiting.coverage) / 16 if share else 0.0
        waiting.closed = max(waiting.closed + 1, _first_open(waiting, newest) - _COHORTS // 2)


@linked
def next_of_cohort(waiting: Waiting, serial: int) -> int:
    """The place of a record of this row's cohort that is now due, or NOTHING. Call `release` for it."""
    cohort = _cohort(waiting, serial >> _BITS)
    place, expected = cohort[_LATEST] - 1, max(waiting.coverage * 2**_BITS - cohort[_EARLY], 1.0)
    due = cohort[_EARLY] * cohort[_OTHERS] / expected
    if cohort[_RELEASED] + uniform(0, serial >> _BITS) >= due or not _is_sound(waiting, place):
        return NOTHING
    cohort[_LATEST] = max(place + 1 - max(record_at(waiting, place)[_BACK], 1), 0)
    cohort[_RELEASED] += 1
    return place


@linked
def next_overdue(waiting: Waiting, newest: int) -> int:
    """The oldest record's place, if it has nothing more to wait for or room is short; else NOTHING."""
    while waiting.first < waiting.end:
        place = waiting.first
        if not _is_sound(waiting, place):
            waiting.first = waiting.end
            break
        record = record_at(waiting, place)
        is_held = record[SLOT] != _RELEASED_SLOT
        is_open = not waiting.longest or record[_COHORT] >= _first_open(waiting, newest)
        if is_held and is_open and has_room(waiting):
            break
        waiting.first = min(place + MEMO + record[LENGTH], waiting.end)
        if is_held:
            return place
    return NOTHING


@inlined()
def release(waiting: Waiting, place: int) -> int:
    """Returns its class's slot."""
    record = record_at(waiting, place)
    slot, record[SLOT] = record[SLOT], _RELEASED_SLOT
    return slot
