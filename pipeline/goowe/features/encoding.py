"""The kernel that turns rows of values into rows of the learner's matrix."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from goowe.features.counting import count_value, is_time
from goowe.features.known import (
    LOG_SIZE,
    NAME_CANDIDATES,
    NONE,
    OWN_CATEGORIES,
    Known,
    find_category,
    find_field,
    place_category,
    shared_code,
)
from goowe.limits import MAX_FEATURES
from goowe.native.structs import Floats, Ints, SmallInts, Struct, entry, inlined, inner
from goowe.records.cells import EMPTY_HASH, HASH, NAME_COLUMNS, hash_digits, int64
from goowe.records.meaning import mix
from goowe.values.kinds import (
    BLANK,
    BOOLEAN,
    CATEGORY,
    CODE,
    DAY_FIRST,
    EITHER_FIRST,
    INTEGER,
    MISSING,
    MONTH_FIRST,
    NUMBER,
)
from goowe.values.times import epoch_unit, time_of_number

REVIEW_ROWS = 1024
_SIGHTINGS = 8  # Between two reviews, for a field to get a column where none is to be had at first sight.

# What a cell has in place of its field.
UNKNOWN, NO_VALUE, WANTED = NONE, -2, -3
# Why the kernel returned.
DONE, REVIEW, NEW_FIELDS, LOG_FULL = range(4)

Flags = Annotated[NDArray[np.uint8], np.dtype(np.uint8)]


class Batch(Struct):
    """The rows to encode: `Cells` and `Values`, and the matrix to fill."""

    row: int
    rows: int
    width: int
    grow: int
    known_only: int  # Whether to return at any unknown field, before anything is counted.
    settled: int  # Whether Python has done its review, and then its new fields, for this row: 0, 1 or 2.
    first_cell: int
    starts: Ints
    name: SmallInts
    names: Ints
    kind: Flags
    number: Floats
    token: Ints
    faulty: Flags
    column_of: SmallInts  # By cell, from `first_cell` on. While a row is in hand it holds fields.
    x: Floats


@entry()
def encode_rows(known: Known, batch: Batch) -> int:
    """Goes on from `batch.row` until the end, or until a row needs Python before it is taken."""
    grow = batch.grow != 0
    while batch.row < batch.rows:
        row, at = batch.row, batch.row * batch.width
        for column in range(batch.width):
            batch.x[at + column] = np.nan
        if not batch.faulty[row]:
            if grow and batch.settled == 0 and (known.turning or known.rows % REVIEW_ROWS == REVIEW_ROWS - 1):
                return REVIEW
            if known.logged > LOG_SIZE - MAX_FEATURES:
                return LOG_FULL
            start, stop = batch.starts[row], batch.starts[row + 1]
            unknown = _find_fields(known, batch, start, stop)
            if unknown and grow:
                if batch.known_only or (
                    batch.settled < 2 and _choose_new_fields(known, batch, start, stop, unknown)
                ):
                    return NEW_FIELDS
                known.left_out += 1
            for cell in range(start, stop):
                field = batch.column_of[cell - batch.first_cell]
                if field >= 0:
                    position = known.fields[field].position
                    batch.x[at + position] = _encode_cell(known, batch, field, cell, grow)
                    batch.column_of[cell - batch.first_cell] = position
            known.rows += grow
        batch.row += 1
        batch.settled = 0
    return DONE


@inlined()
def _name_hash(batch: Batch, cell: int) -> int:
    return batch.names[batch.name[cell] * NAME_COLUMNS + HASH]


@inlined()
def _find_fields(known: Known, batch: Batch, start: int, stop: int) -> int:
    """Returns the count of values that have no field."""
    unknown = 0
    for cell in range(start, stop):
        kind = batch.kind[cell]
        field = NO_VALUE if kind == MISSING else find_field(known, _name_hash(batch, cell))
        field = NO_VALUE if field == UNKNOWN and kind == BLANK else field
        unknown += field == UNKNOWN
        batch.column_of[cell - batch.first_cell] = field
    return unknown


@inner()
def _choose_new_fields(known: Known, batch: Batch, start: int, stop: int, unknown: int) -> bool:
    """Marks the cells whose fields are to get columns: all at once, or else those that keep coming.

    Candidates share slots. Two passes, and the rule that the higher hash wins, keep the order of a record's
    fields out of the result.
    """
    at_once, wanted, now = known.width == 0 or unknown <= known.quick_places, False, known.rows
    for turn in range(2):
        for cell in range(start, stop):
            if batch.column_of[cell - batch.first_cell] != UNKNOWN:
                continue
            name_hash = _name_hash(batch, cell)
            candidate = known.name_candidates[mix(name_hash + now // REVIEW_ROWS) % NAME_CANDIDATES]
            is_own = candidate.token == name_hash
            if turn == 0 and is_own:
                candidate.seen += 1
            if turn == 0 and (at_once or (is_own and candidate.seen == _SIGHTINGS)):
                batch.column_of[cell - batch.first_cell], wanted = WANTED, True
            yields = candidate.seen == 0 or candidate.last < now or candidate.token < name_hash
            if turn == 1 and not is_own and candidate.seen <= 1 and yields:
                candidate.token, candidate.seen, candidate.last = name_hash, 1, now
    return wanted


@inlined()
def _encode_cell(known: Known, batch: Batch, field: int, cell: int, grow: bool) -> float:
    own, kind, number, token = known.fields[field], batch.kind[cell], batch.number[cell], batch.token[cell]
    is_word = number != number or kind == CATEGORY
    if own.dated or is_time(kind):
        number = _as_time(known, field, kind, number, token, grow)
    encoded = number
    if own.nominal:
        code = find_category(known, own.block, token)
        if code == NONE:
            code = _other_code(known, batch, field, cell, grow)
        if grow and 0 <= code < OWN_CATEGORIES:
            category = known.categories[own.block * OWN_CATEGORIES + code]
            category.seen += 1
            category.last = known.rows
        encoded = np.nan if code == NONE else float(code)
        is_word = is_word or kind == BOOLEAN or own.non_booleans == 0
    if grow:
        own.seen += 1
        own.last = known.rows
        own.unread += encoded != encoded
        if kind != BLANK:
            count_value(known, field, kind, number, token, is_word)
    return encoded


@inner()
def _as_time(known: Known, field: int, kind: int, number: float, token: int, grow: bool) -> float:
    """A value in a field of times, or a time in a field of numbers, in that field's unit."""
    own = known.fields[field]
    if not is_time(kind):
        return time_of_number(number) if kind in (INTEGER, NUMBER, CODE) else number
    if grow and kind in (DAY_FIRST, MONTH_FIRST):
        own.day_first = kind == DAY_FIRST
    time = float(token) if kind == EITHER_FIRST and own.day_first else number
    return time if own.dated else time / epoch_unit(own.last_number)


@inner()
def _other_code(known: Known, batch: Batch, field: int, cell: int, grow: bool) -> int:
    """The code of a value that is not among its field's categories, or NONE."""
    own, number, token = known.fields[field], batch.number[cell], batch.token[cell]
    is_boolean = number == 0 or number == 1
    if is_boolean and own.non_booleans == 0:  # Among other categories, `f` may be a letter and 0 a digit.
        code = own.true_code if number else own.false_code
        if code != NONE:
            return code
    code = place_category(known, field, token) if grow else NONE
    if code != NONE:
        if not is_boolean or own.non_booleans:
            own.non_booleans = 1
        elif number:
            own.true_code = code
        else:
            own.false_code = code
        at = 3 * known.logged
        known.log[at], known.log[at + 1], known.log[at + 2] = cell, field, code
        known.logged += 1
    elif own.categories == OWN_CATEGORIES:
        code = shared_code(hash_digits(token, int64(EMPTY_HASH)) if float(token) == number else token)
    return code
