"""What a field has held of late, and so whether it is better read as numbers or as categories."""

import numpy as np

from goowe.features.known import SKETCH_BITS, Known
from goowe.native.structs import inlined, inner
from goowe.records.cells import LARGEST_WHOLE, bits_of
from goowe.records.meaning import mix
from goowe.values.kinds import (
    CATEGORY,
    CODE,
    DAY_FIRST,
    DURATION,
    EITHER_FIRST,
    INTEGER,
    MONTH_FIRST,
    NUMBER,
    TIME,
)

_FIRST_CHECK, _WINDOW = 8, 128
_MANY_NUMBERS, _FEW_WORDS = 16, 4
_ODD_EXPONENT, _WINDOWS_UNTIL_USUAL = 8, 800
_EXACT = 2.0**53


@inlined()
def is_time(kind: int) -> bool:
    return kind in (TIME, DAY_FIRST, MONTH_FIRST, EITHER_FIRST)


@inlined()
def _is_long_id(kind: int, number: float, token: int) -> bool:
    """Whether a double would lose some of its digits. Nanoseconds since 1970 can spare them."""
    if not abs(number) > _EXACT or 9e17 < number < 2.2e18:
        return False
    return kind == CODE or (kind == INTEGER and (abs(number) >= LARGEST_WHOLE or int(number) != token))


@inlined()
def count_value(known: Known, field: int, kind: int, number: float, token: int, is_word: bool) -> None:
    own, bits = known.fields[field], mix(token + 1)
    register = (field << SKETCH_BITS) + (bits >> 64 - SKETCH_BITS & (1 << SKETCH_BITS) - 1)
    while known.sketches[register] < 48 and bits & (1 << known.sketches[register]) - 1 == 0:
        known.sketches[register] += 1

    bit = 1 << (bits >> 48 & 63)
    # Two whole numbers that a double takes for one are ids, whatever their size.
    is_twin = (
        kind == INTEGER and abs(number) > _EXACT and number == own.last_number and token != own.last_token
    )
    if is_word or is_twin or _is_long_id(kind, number, token):
        own.words += 1
        own.word_bits |= bit
        own.marked += kind == CATEGORY
    else:
        own.number_bits |= bit
        own.fractions += kind in (NUMBER, DURATION) or is_time(kind)
        own.times += is_time(kind)
        own.sized += number != 0
        own.exponents += (bits_of(number) >> 52 & 0x7FF) - 1023 if number != 0 else 0
    if kind in (NUMBER, INTEGER):
        own.last_number, own.last_token = number, token
    own.last_kind = kind
    own.counted += 1
    if own.counted & own.counted - 1 == 0 and own.counted >= (
        _FIRST_CHECK if own.seen <= _WINDOW else _WINDOW
    ):
        _check(known, field)


@inner()
def _ones(bits: int) -> int:
    count = 0
    for place in range(64):
        count += bits >> place & 1
    return count


@inner()
def _check(known: Known, field: int) -> None:
    """Each turn has a margin, so that a field near the line does not go to and fro."""
    own = known.fields[field]
    words, counted = own.words, own.counted
    many_numbers, has_fractions = _ones(own.number_bits) > _MANY_NUMBERS, 2 * own.fractions > counted - words
    if 2 * own.marked > counted and own.seen <= _WINDOW:
        own.declared = 1
    elif many_numbers and has_fractions:  # Whatever it once was, no set of categories looks like this.
        own.declared = 0
    if own.seen <= 2 * _FIRST_CHECK:
        own.dated = 2 * own.times > counted or (own.dated != 0 and 8 * own.times > counted)
    # Among measurements, a few words stand for "unknown", however often they come.
    is_measured = many_numbers or has_fractions
    few_words = _ones(own.word_bits) <= _FEW_WORDS and 8 * words <= 7 * counted
    if own.nominal:
        turns = (is_measured and few_words and counted - words > _FIRST_CHECK) or 16 * words <= counted
        turns = turns and not own.declared
    elif is_measured:
        turns = not few_words and 4 * words > counted
    else:
        turns = 8 * words > counted and words > 2
    if turns and not own.fixed:
        own.turning = known.turning = 1
    if counted == _WINDOW:
        if not own.nominal and own.sized >= _FIRST_CHECK:
            _check_size(known, field, own.exponents / own.sized)
        own.counted = own.words = own.marked = own.times = own.fractions = 0
        own.word_bits = own.number_bits = own.sized = own.exponents = 0


@inner()
def _check_size(known: Known, field: int, exponent: float) -> None:
    own = known.fields[field]
    if own.usual_windows == 0 or own.odd_windows == _WINDOWS_UNTIL_USUAL:
        own.usual_exponent = exponent
    if np.abs(exponent - own.usual_exponent) > _ODD_EXPONENT:
        own.odd_exponent = exponent
        own.odd_windows += 1
    else:
        own.usual_exponent += (exponent - own.usual_exponent) / 8
        own.usual_windows += 1
        own.odd_windows = 0
