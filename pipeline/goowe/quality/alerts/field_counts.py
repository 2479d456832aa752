"""The kernel that profiles the fields. It keeps counts of hashed values, and never a value itself."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from goowe.features.counting import is_time
from goowe.native.structs import Floats, Ints, Singles, SmallInts, Struct, entry, inlined, inner
from goowe.quality.alerts.detectors import (
    GAUGE,
    LEVEL_WINDOWS,
    MOMENT,
    RIGHT_ANGLE,
    UNBOUNDED,
    WARM_WINDOWS,
    WINDOW,
    angle,
    is_steady,
    judge,
    record_type,
)
from goowe.records.cells import HASH, NAME_COLUMNS, SPAN_BITS, SPAN_MASK, bits_of
from goowe.values.kinds import BLANK, CATEGORY, MISSING, TEXT

# A field has three histograms side by side: of hashed values, of forms, and of half octaves of numbers.
FORMS, OCTAVES, BINS = 128, 160, 192
NEGATIVE, ZERO, POSITIVE, TIME, WORDS = range(FORMS, FORMS + 5)
SLOTS, NONE = 8192, -1
SUSPECTS = 12  # The fields that are tried in pairs for a swap.
GAUGES = ("presence", "swap", "size", "forms", "tokens")

# What the kernel returns, unless it is a cell.
DONE, CHANGED = -1, -2

_LEAST_VALUES, _LEAST_SIZED = WINDOW // 2, 30
# The least deviations: an angle; octaves; squared Hellinger distances; standard errors.
_PRESENCE, _SIZE, _STEPPING_SIZE, _FORMS, _TOKENS, _SWAP = 0.3, 0.5, 5.5, 0.09, 0.12, 2.0
_STEPPING = 0.02  # A field that changes in fewer of its rows than this steps, as a date or a price list does.
_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)

FIELD = record_type(
    "hash born judged_from seen present quiet longest_quiet values changes last_token sized references"
    " partner steps",
    "octaves change_rate misfit usual_misfit distinct usual_distinct words times novel commonest",
    **dict.fromkeys(GAUGES, GAUGE),
)
Bytes = Annotated[NDArray[np.uint8], np.dtype(np.uint8)]


class Profiles(Struct):
    size: int
    scatter: int
    now: Annotated[NDArray[Any], MOMENT]
    fields: Annotated[NDArray[Any], FIELD]
    slots: SmallInts  # An open-addressed index of the fields.
    counts: Annotated[NDArray[np.uint16], np.dtype(np.uint16)]  # The window in hand, BINS for each field.
    usual: Singles  # Likewise, each bin's usual share of the values.
    # Scratch: the suspects, and the square roots of their latest and usual shares. One more is on trial.
    suspects: Ints
    roots: Singles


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
    written: Bytes
    span: Ints
    text: Bytes
    kind: Bytes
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
            if _end_window(profiles):
                return CHANGED
    return DONE


@inlined()
def _count(profiles: Profiles, rows: Rows, field: int, cell: int) -> None:
    own, counts = profiles.fields[field], profiles.counts[field * BINS :]
    number, token, form = rows.number[cell], rows.token[cell], ZERO
    if is_time(rows.kind[cell]):
        token, form = 0, TIME
    elif number != number:
        form = WORDS
        if rows.written[cell] == TEXT or rows.written[cell] == CATEGORY:
            first, length = rows.text[rows.span[cell] >> SPAN_BITS], rows.span[cell] & SPAN_MASK
            shape = (0 if 48 <= first <= 57 else first) + 11 * (
                (length > 3) + 0 + (length > 15) + (length > 63)
            )
            form += shape % (OCTAVES - WORDS)
    if form <= TIME and number != 0:
        form = form if form == TIME else NEGATIVE if number < 0 else POSITIVE
        bits = bits_of(number) & 0x7FFFFFFFFFFFFFFF
        fraction = (bits & (1 << 52) - 1) / (1 << 52)
        own.octaves += (bits >> 52) - 1023 + fraction * (1.346 - 0.346 * fraction)  # log2, to within 0.008.
        own.sized += 1
        counts[OCTAVES + (bits >> 51 & BINS - OCTAVES - 1)] += 1
    counts[form] += 1
    counts[(token ^ token >> 29) * _GOLDEN >> 57 & FORMS - 1] += 1
    own.present += 1
    own.changes += token != own.last_token
    own.last_token = token


@inner()
def _end_window(profiles: Profiles) -> bool:
    changed, suspects = False, 0
    for field in range(profiles.size):
        own = profiles.fields[field]
        own.values += own.present
        changed |= _judge_presence(own, profiles.now[0])
        if own.values >= _LEAST_VALUES:
            changed |= _judge_values(profiles, field)
            suspects = _consider_suspect(profiles, field, suspects)
    for suspect in range(suspects):
        changed |= _judge_swap(profiles, suspect, suspects)
    for field in range(profiles.size):
        if profiles.fields[field].values >= _LEAST_VALUES:
            _remember(profiles, field)
    return changed


@inlined()
def _judge_presence(own: Any, now: Any) -> bool:
    gauge, share, age = own.presence, own.present / WINDOW, now.count - own.born
    own.longest_quiet = max(own.longest_quiet, own.quiet) if own.present else own.longest_quiet
    own.quiet = 0 if own.present else own.quiet + 1
    own.seen += own.present
    own.present = 0
    if now.count < own.judged_from:
        gauge.level = gauge.latest = share
        return False
    if own.quiet > 1 and own.seen < WINDOW and gauge.level < 0.02 and is_steady(gauge):
        return False
    deviation, silence = abs(angle(share) - angle(gauge.level)), own.quiet * WINDOW
    # A rare field is missed once it owes many values, and has never been away for nearly as long.
    owed = silence * own.seen / max(age - silence, 50 * WINDOW)
    if owed > 50 and own.quiet > 8 * own.longest_quiet and gauge.windows > own.quiet + 50:
        deviation = RIGHT_ANGLE
    return judge(gauge, share, deviation, _PRESENCE, RIGHT_ANGLE, now)


@inner(fastmath=True)
def _distance(roots: Any, start: int, stop: int) -> float:
    """The squared Hellinger distance between the latest and the usual shares in these bins."""
    total = np.float32(0)
    for at in range(start, stop):
        total += (roots[at] - roots[BINS + at]) ** 2
    return total / 2


@inlined()
def _judge_values(profiles: Profiles, field: int) -> bool:
    own, now, roots = profiles.fields[field], profiles.now[0], profiles.roots[2 * BINS * SUSPECTS :]
    counts, usual, each = profiles.counts[field * BINS :], profiles.usual[field * BINS :], 1 / own.values
    for at in range(BINS):
        roots[at], roots[BINS + at] = np.sqrt(np.float32(counts[at] * each)), np.sqrt(usual[at])
    filled = most = novel = 0
    for at in range(FORMS):
        filled += counts[at] > 0
        most = max(most, counts[at])
        novel += counts[at] if usual[at] < 1e-4 else 0
    own.distinct = min(-FORMS * math.log(1 - min(filled, FORMS - 1) / FORMS), own.values)
    own.commonest, own.novel, own.times = most * each, novel * each, counts[TIME] * each
    own.words = 1 - (counts[NEGATIVE] + counts[ZERO] + counts[POSITIVE] + counts[TIME]) * each

    tokens, forms = _distance(roots, 0, FORMS), _distance(roots, FORMS, OCTAVES)
    own.misfit = tokens + forms + _distance(roots, OCTAVES, BINS)
    stepping, changed = own.change_rate < _STEPPING, False
    if stepping and own.changes * each < _STEPPING and tokens > _TOKENS:
        own.steps += not (own.tokens.streak or own.tokens.open)
        if own.steps > 1 or own.words < 0.5:
            tokens = 0.0
            forms = 0.0 if own.steps > 1 and abs(own.words - _usual_words(usual)) < 0.5 else forms
    if own.references:
        changed |= judge(own.tokens, tokens, tokens, _TOKENS, 1.0, now)
        changed |= judge(own.forms, forms, forms, _FORMS, 1.0, now)
    if own.sized >= _LEAST_SIZED:
        size, least = own.octaves / own.sized, _STEPPING_SIZE if stepping else _SIZE
        changed |= judge(own.size, size, abs(size - own.size.level), least, UNBOUNDED, now)
        own.sized, own.octaves = 0, 0.0
    elif own.words > 0.5 and own.size.open:
        changed |= judge(own.size, own.size.level, 0.0, _SIZE, UNBOUNDED, now)
    return changed


@inlined()
def _usual_words(usual: Any) -> float:
    return 1 - (usual[NEGATIVE] + usual[ZERO] + usual[POSITIVE] + usual[TIME])


@inlined()
def _suspicion(own: Any) -> float:
    return own.misfit / (own.usual_misfit + 0.01) if is_steady(own.swap) else UNBOUNDED


@inlined()
def _consider_suspect(profiles: Profiles, field: int, count: int) -> int:
    """Keeps the fields that fit their past worst. Returns how many there are."""
    own, place = profiles.fields[field], count
    if own.references < WARM_WINDOWS and is_steady(own.swap):
        return count
    if count == SUSPECTS:
        least = _suspicion(own)
        for other in range(SUSPECTS):
            suspicion = _suspicion(profiles.fields[profiles.suspects[other]])
            if suspicion < least:
                place, least = other, suspicion
    if place < SUSPECTS:
        profiles.suspects[place] = field
        for at in range(2 * BINS):
            profiles.roots[2 * BINS * place + at] = profiles.roots[2 * BINS * SUSPECTS + at]
    return min(count + 1, SUSPECTS)


@inner(fastmath=True)
def _crossing(one: Any, other: Any) -> float:
    """By how many standard errors two fields differ the other way round than they usually do."""
    along = length = np.float32(0)
    for at in range(BINS):
        usual = one[BINS + at] - other[BINS + at]
        along += usual * (other[at] - one[at])
        length += usual * usual
    return along / np.sqrt(length) * math.sqrt(2 * WINDOW) if along > 0.3 * length > 0 else 0.0


@inlined()
def _judge_swap(profiles: Profiles, suspect: int, count: int) -> bool:
    own, best = profiles.fields[profiles.suspects[suspect]], 0.0
    for other in range(count):
        partner = profiles.fields[profiles.suspects[other]]
        is_free = is_steady(own.swap) or own.partner == partner.hash
        if other != suspect and is_free and max(own.change_rate, partner.change_rate) >= _STEPPING:
            crossing = _crossing(profiles.roots[2 * BINS * suspect :], profiles.roots[2 * BINS * other :])
            if crossing > best:
                best, own.partner = crossing, partner.hash
    own.swap.windows = max(own.swap.windows, own.references)
    return judge(own.swap, best, best, _SWAP, UNBOUNDED, profiles.now[0])


@inlined()
def _remember(profiles: Profiles, field: int) -> None:
    """The window becomes part of what is usual, unless it is in doubt."""
    own, counts, usual = (
        profiles.fields[field],
        profiles.counts[field * BINS :],
        profiles.usual[field * BINS :],
    )
    accepted = own.tokens.accepted | own.forms.accepted | own.swap.accepted | own.size.accepted
    steady = is_steady(own.tokens) and is_steady(own.forms) and is_steady(own.swap) and is_steady(own.size)
    if steady or accepted:
        own.references += 1
        weight = 1.0 if accepted else 1 / min(own.references, LEVEL_WINDOWS)
        kept, each = np.float32(1 - weight), np.float32(weight / own.values)
        for at in range(BINS):
            share = usual[at] * kept + counts[at] * each
            usual[at] = share if share > 1e-9 else 0  # Denormal numbers are slow.
        own.change_rate += weight * (own.changes / own.values - own.change_rate)
        own.usual_distinct += weight * (own.distinct - own.usual_distinct)
        own.usual_misfit += weight * ((own.misfit if weight < 1 else 0.0) - own.usual_misfit)
    for at in range(BINS):
        counts[at] = 0
    own.values = own.changes = 0
