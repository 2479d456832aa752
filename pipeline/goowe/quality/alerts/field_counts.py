"""The kernel that counts each row's values into their fields' profiles."""

from goowe.features.counting import is_time
from goowe.features.encoding import Flags
from goowe.native.structs import Floats, Ints, SmallInts, Struct, entry, inlined
from goowe.quality.alerts.detectors import WINDOW
from goowe.quality.alerts.field_state import (
    BINS,
    FORMS,
    FRACTION,
    NEGATIVE,
    NONE,
    OCTAVES,
    ROUND,
    SLOTS,
    TIME,
    WHOLE,
    WORDS,
    ZERO,
    Profiles,
)
from goowe.quality.alerts.field_windows import end_window
from goowe.records.cells import HASH, NAME_COLUMNS, SPAN_BITS, SPAN_MASK, bits_of
from goowe.values.kinds import BLANK, CATEGORY, MISSING, TEXT

# What the kernel returns, unless it is a cell.
DONE, CHANGED = -1, -2

_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)


class Rows(Struct):
    """`Cells` and `Values`, and for each row to be counted its place among them and among the arrivals."""

    next: int
    size: int
    first_cell: int
    places: Ints
    arrivals: Ints
    times: Ints
    learned: Ints
    starts: Ints
    name: SmallInts
    names: Ints
    written: Flags
    span: Ints
    text: Flags
    kind: Flags
    number: Floats
    token: Ints
    column_of: SmallInts


@inlined()
def _slot(profiles: Profiles, name_hash: int) -> int:
    slot = (name_hash * profiles.scatter >> 32) & SLOTS - 1
    while profiles.slots[slot] != NONE and profiles.fields[profiles.slots[slot]].hash != name_hash:
        slot = (slot + 1) & SLOTS - 1
    return slot


@entry()
def index_fields(profiles: Profiles, start: int) -> None:
    for field in range(start, profiles.size):
        profiles.slots[_slot(profiles, profiles.fields[field].hash)] = field


@entry()
def count_rows(profiles: Profiles, rows: Rows, cell: int) -> int:
    """Goes on from this cell of the next row. Stops at a cell whose field has a column but no profile."""
    now = profiles.now[0]
    while rows.next < rows.size:
        place = rows.places[rows.next]
        for at in range(max(cell, rows.starts[place]), rows.starts[place + 1]):
            if rows.kind[at] != MISSING and rows.kind[at] != BLANK:
                field = profiles.slots[_slot(profiles, rows.names[rows.name[at] * NAME_COLUMNS + HASH])]
                if field != NONE:
                    _count(profiles, rows, field, at)
                elif rows.column_of[at - rows.first_cell] >= 0:
                    return at
        arrival = rows.arrivals[rows.next]
        rows.next += 1
        now.count += 1
        if now.count % WINDOW == 0:
            now.time, now.learned = rows.times[arrival], rows.learned[arrival]
            if end_window(profiles):
                return CHANGED
    return DONE


@inlined()
def _count(profiles: Profiles, rows: Rows, field: int, cell: int) -> None:
    own, counts = profiles.fields[field], profiles.counts[field * BINS :]
    number, token, form = rows.number[cell], rows.token[cell], ZERO
    if number != number:
        form = _form_of_text(rows, cell)
    elif is_time(rows.kind[cell]):
        token, form = 0, TIME
    elif number != 0:
        form = FRACTION if float(token) != number else WHOLE + (ROUND - WHOLE) * (token % 5 == 0)
        form = NEGATIVE if number < 0 else form
        bits = bits_of(abs(number))
        fraction = (bits & (1 << 52) - 1) / (1 << 52)
        own.octaves += (bits >> 52) - 1023 + fraction * (1.346 - 0.346 * fraction)  # log2, to within 0.008.
        own.sized += 1
        counts[OCTAVES + (bits >> 51 & BINS - OCTAVES - 1)] += 1
    counts[form] += 1
    counts[(token ^ token >> 29) * _GOLDEN >> 57 & FORMS - 1] += 1
    own.present += 1
    own.changes += token != own.last_token
    own.last_token = token


@inlined()
def _form_of_text(rows: Rows, cell: int) -> int:
    if rows.written[cell] != TEXT and rows.written[cell] != CATEGORY:
        return WORDS
    first, length = rows.text[rows.span[cell] >> SPAN_BITS], rows.span[cell] & SPAN_MASK
    letter = 0 if 48 <= first <= 57 else first  # A serial number's first digit moves on by itself.
    return WORDS + (letter + 11 * (int(length > 3) + int(length > 15) + int(length > 63))) % (OCTAVES - WORDS)
