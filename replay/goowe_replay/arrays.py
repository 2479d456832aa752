"""Changes of an Arrow column's type that keep what its values mean."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe.values import read_text

NOMINAL = pa.dictionary(pa.int32(), pa.string())
# From here on a float64 skips whole numbers, so two ids could become one.
INEXACT = 2**53


def is_exact(numbers: pa.Array) -> bool:
    if numbers.type == pa.float64():  # Arrow's min_max is slow on floats.
        return not (np.abs(numbers.to_numpy(zero_copy_only=False)) >= INEXACT).any()
    extremes = pc.min_max(numbers).as_py().values()
    return all(extreme is None or abs(extreme) < INEXACT for extreme in extremes)


def without_nan(numbers: pa.Array) -> pa.Array:
    is_nan = pc.is_nan(numbers)
    return pc.if_else(is_nan, None, numbers) if is_nan.true_count else numbers


def each_value(column: pa.Array, read: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    """Calls `read` once for each distinct value."""
    encoded = column.dictionary_encode()
    return pa.array(map(read, encoded.dictionary.to_pylist()), kind).take(encoded.indices)


def as_text(column: pa.Array) -> pa.Array:
    """Whole numbers are written in full, so that an id that was saved as a float is that id."""
    if pa.types.is_dictionary(column.type):
        return as_text(column.dictionary).take(column.indices)
    if pa.types.is_duration(column.type):
        return _duration_text(in_milliseconds(column).cast(pa.int64()))
    if pa.types.is_timestamp(column.type):
        text = pc.replace_substring(in_milliseconds(column).cast(pa.string()), " ", "T")
        return pc.binary_join_element_wise(text, "Z", "")
    if column.type == pa.binary():
        return each_value(column, lambda raw: raw.decode(errors="backslashreplace"), pa.string())
    if not pa.types.is_floating(column.type):
        return column.cast(pa.string())
    is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 9e18))
    whole = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False)
    return pc.coalesce(whole.cast(pa.string()), without_nan(column).cast(pa.string()))


def _duration_text(milliseconds: pa.Array) -> pa.Array:
    """In ISO 8601, such as P2DT3930.500S."""
    size = np.abs(milliseconds.fill_null(0).to_numpy())
    days, seconds, rest = (
        pa.array(count).cast(pa.string())
        for count in (size // 86_400_000, size // 1000 % 86_400, size % 1000)
    )
    start = pc.if_else(pc.less(milliseconds, 0), "-P", "P")
    return pc.binary_join_element_wise(start, days, "DT", seconds, ".", pc.utf8_lpad(rest, 3, "0"), "S", "")


def as_nominal(column: pa.Array) -> pa.DictionaryArray:
    return column if column.type == NOMINAL else as_text(column).dictionary_encode()


def with_values(column: pa.DictionaryArray, values: list[str | None] | pa.Array) -> pa.DictionaryArray:
    """The column with each entry of its dictionary replaced. Entries may merge, or become missing."""
    recoded = pa.array(values, pa.string()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(recoded.indices.take(column.indices), recoded.dictionary)


def _number(text: str) -> float:
    return float(read_text(text).number)


def as_numbers(column: pa.Array) -> pa.Array:
    """As float64, with null for what spells no number. Times and durations are milliseconds."""
    kind = column.type
    if pa.types.is_temporal(kind):
        column = in_milliseconds(column).cast(pa.int64())
    elif kind in (pa.string(), pa.binary(), NOMINAL):
        column = as_text(column)
        with suppress(pa.ArrowInvalid):
            numbers = column.cast(pa.float64())
            return pc.if_else(pc.is_finite(numbers), numbers, None)
        is_plain = pc.match_substring_regex(column, r"^-?\d+(\.\d+)?$")
        others = each_value(pc.if_else(is_plain, None, column), _number, pa.float64())
        return without_nan(pc.coalesce(pc.if_else(is_plain, column, None).cast(pa.float64()), others))
    return column.cast(pa.float64(), safe=False)


def in_milliseconds(column: pa.Array) -> pa.Array:
    """A date or a timestamp as timestamp[ms]; a duration or a time of day as duration[ms]."""
    kind = column.type
    if pa.types.is_date(kind):
        return column.cast(pa.timestamp("ms"))
    ticks = column.view(pa.int32() if kind.bit_width == 32 else pa.int64()).cast(pa.int64())
    if kind.unit != "ms":
        counts = ticks.fill_null(0).to_numpy()
        counts = counts * 1000 if kind.unit == "s" else counts // {"us": 1000, "ns": 1_000_000}[kind.unit]
        ticks = pa.array(counts, mask=ticks.is_null().to_numpy(zero_copy_only=False))
    return ticks.view(pa.timestamp("ms") if pa.types.is_timestamp(kind) else pa.duration("ms"))


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """A type that holds the values of both. Text holds any."""
    if pa.null() in (first, second) or first == second:
        return second if first == pa.null() else first
    return NOMINAL if NOMINAL in (first, second) else pa.string()


def as_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind or column.type == pa.null():
        return column if column.type == kind else pa.nulls(len(column), kind)
    return {NOMINAL: as_nominal, pa.string(): as_text, pa.float64(): as_numbers}[kind](column)
