"""At the end of each window of rows: how far every field is from its past."""

import math
from typing import Any

import numpy as np

from goowe.native.structs import inlined, inner
from goowe.quality.alerts.detectors import (
    LEVEL_WINDOWS,
    RIGHT_ANGLE,
    UNBOUNDED,
    WARM_WINDOWS,
    WINDOW,
    angle,
    is_steady,
    judge,
)
from goowe.quality.alerts.field_state import (
    BINS,
    FORMS,
    FRACTION,
    NEGATIVE,
    OCTAVES,
    SUSPECTS,
    TIME,
    WORDS,
    ZERO,
    Profiles,
)

_LEAST_VALUES, _LEAST_SIZED = WINDOW // 2, 30
# The least deviations that are odd.
_PRESENCE = 0.3  # An angle: from 0% to 9%, or from 50% to 78%.
_SIZE, _REPEATED_SIZE = 0.5, 6.2  # Octaves.
# Squared Hellinger distances. Values that are new point to a producer, and another mix of old ones to people.
_NEW_VALUES, _NEW_FORMS, _OTHER_MIX = 0.12, 0.09, 0.25
_NOVEL, _WANDERING = 0.1, 4.0
_SWAP = 2.0  # Standard errors.
_UNLIKE = 0.05
_VARIED, _CHANGING = 30, 0.05  # Two flags that toggle together are not swapped.
_STEPPING = 0.25  # A field steps if it changes from row to row less than this part of what chance would give.


@inner()
def end_window(profiles: Profiles) -> bool:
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
    return float(total) / 2


@inner()
def _novel_share(counts: Any, usual: Any, start: int, stop: int, values: int) -> float:
    """Of the values, those in bins that used to be all but empty."""
    novel = 0
    for at in range(start, stop):
        novel += counts[at] if counts[at] > 20 * values * usual[at] else 0
    return novel / values


@inlined()
def _describe_window(profiles: Profiles, field: int) -> None:
    own, roots = profiles.fields[field], profiles.roots[2 * BINS * SUSPECTS :]
    counts, usual, each = profiles.counts[field * BINS :], profiles.usual[field * BINS :], 1 / own.values
    for at in range(BINS):
        roots[at], roots[BINS + at] = np.sqrt(np.float32(counts[at] * each)), np.sqrt(usual[at])
    filled = most = 0
    for at in range(FORMS):
        filled += counts[at] > 0
        most = max(most, counts[at])
    own.distinct = min(-FORMS * math.log(1 - min(filled, FORMS - 1) / FORMS), own.values)
    own.commonest, own.times = most * each, counts[TIME] * each
    own.fractions, own.negatives = counts[FRACTION] * each, counts[NEGATIVE] * each
    own.zeros = counts[ZERO] * each
    own.words = _total(counts, WORDS, OCTAVES) * each
    own.calendar = 0
    if own.words > 0.5 and own.distinct < 16:
        for at in range(profiles.calendar_size):
            own.calendar |= profiles.calendar[at] == own.last_token
    elif own.distinct < 4 and own.sized:  # Large numbers that hardly differ, as years do.
        own.calendar = own.size.level > 8 and abs(own.octaves / own.sized - own.size.level) < 0.01


@inlined()
def _steps(own: Any, usual: Any) -> bool:
    """Whether its values come in long runs, as a date or a day's price does."""
    alike = 0.0
    for at in range(FORMS if own.change_rate < _STEPPING else 0):
        alike += usual[at] ** 2
    return own.change_rate < max(0.005, _STEPPING * (1 - alike))


@inner()
def _total(shares: Any, start: int, stop: int) -> float:
    total = 0.0
    for at in range(start, stop):
        total += shares[at]
    return total


@inlined()
def _moves_on(own: Any, counts: Any, usual: Any, steps: bool) -> bool:
    """Whether new values are in the field's nature: it is a calendar's, or it has stepped before."""
    if own.tokens.open or abs(own.words - _total(usual, WORDS, OCTAVES)) > _NOVEL:
        return False
    lost = (counts[NEGATIVE] + counts[ZERO]) / own.values - usual[NEGATIVE] - usual[ZERO]  # To 0 or -1, say.
    is_harmless = own.has_stepped != 0 or (own.words < 0.5 and lost < _NOVEL)
    return (own.calendar != 0 and own.usual_calendar != 0) or (steps and is_harmless)


@inlined()
def _least(gauge: Any, floor: float, bins: float) -> float:
    """A field that wanders by more than chance explains now and then wanders much further."""
    return floor + _WANDERING * max(0.0, gauge.usual - bins / (4 * WINDOW))


@inlined()
def _judge_values(profiles: Profiles, field: int) -> bool:
    _describe_window(profiles, field)
    own, now, roots = profiles.fields[field], profiles.now[0], profiles.roots[2 * BINS * SUSPECTS :]
    counts, usual, changed = profiles.counts[field * BINS :], profiles.usual[field * BINS :], False
    tokens, forms = _distance(roots, 0, FORMS), _distance(roots, FORMS, OCTAVES)
    own.misfit = tokens + forms + _distance(roots, OCTAVES, BINS)
    own.novel, own.novel_forms, steps = 0.0, 0.0, False
    if own.references and max(tokens, forms) > _NEW_FORMS / 2:
        own.novel = _novel_share(counts, usual, 0, FORMS, own.values)
        own.novel_forms = _novel_share(counts, usual, FORMS, OCTAVES, own.values)
        steps = _steps(own, usual)
        if _moves_on(own, counts, usual, steps):
            own.has_stepped |= steps and tokens > 0.5
            tokens = forms = 0.0
    if own.references:
        least = _least(own.tokens, _NEW_VALUES if own.novel > _NOVEL else _OTHER_MIX, own.usual_distinct)
        changed |= judge(own.tokens, tokens, tokens, least, 1.0, now)
        least = _least(own.forms, _NEW_FORMS if own.novel_forms > _NOVEL else _OTHER_MIX, OCTAVES - FORMS)
        changed |= judge(own.forms, forms, forms, least, 1.0, now)
        own.has_stepped |= steps and tokens > 0.5 and own.tokens.streak == 0
    if own.sized >= _LEAST_SIZED:
        # Where values repeat, a change in their mix moves their size too.
        size, least = own.octaves / own.sized, max(_SIZE, _REPEATED_SIZE * (1 - own.change_rate))
        changed |= judge(own.size, size, abs(size - own.size.level), least, UNBOUNDED, now)
        own.sized, own.octaves = 0, 0.0
    elif own.size.open and own.words + own.times > 0.5:
        changed |= judge(own.size, own.size.level, 0.0, _SIZE, UNBOUNDED, now)
    return changed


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
def _crossing(one: Any, other: Any, are_varied: bool, least_length: float) -> float:
    """By how many standard errors two fields are each more like the other's past than their own.

    Varied ones are judged together, which cancels what moves both, such as the time of day.
    """
    first = second = length = np.float32(0)
    for at in range(BINS):
        usual, middle = (
            one[BINS + at] - other[BINS + at],
            (one[BINS + at] + other[BINS + at]) * np.float32(0.5),
        )
        first += usual * (middle - one[at])
        second += usual * (other[at] - middle)
        length += usual * usual
    if length < least_length or (first + second if are_varied else 2 * min(first, second)) <= 0.2 * length:
        return 0.0
    return float(first + second) / math.sqrt(length) * math.sqrt(2 * WINDOW)


@inlined()
def _judge_swap(profiles: Profiles, suspect: int, count: int) -> bool:
    own, best = profiles.fields[profiles.suspects[suspect]], 0.0
    for other in range(count):
        partner = profiles.fields[profiles.suspects[other]]
        is_free = is_steady(own.swap) or own.partner == partner.hash
        if other != suspect and is_free and max(own.change_rate, partner.change_rate) >= _CHANGING:
            are_varied = min(own.usual_distinct, partner.usual_distinct) > _VARIED
            # Their pasts must differ by more than the noise in them.
            least = _UNLIKE + BINS / (WINDOW * max(1, min(own.references, partner.references)))
            roots = profiles.roots
            crossing = _crossing(roots[2 * BINS * suspect :], roots[2 * BINS * other :], are_varied, least)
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
        own.usual_calendar = own.calendar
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
