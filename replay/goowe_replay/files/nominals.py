"""Nominal values and labels, with the differences that only the way of saving made taken out."""

import re
import unicodedata
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from goowe_replay.rows import NOMINAL

# "NA" and "None" are left out, as they are also North America and a fair answer.
_MISSING = {"", "?", "n/a", "nan", "null", "#n/a", "\\n", "<na>"}
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}|(-?\d+)\.0{4,}|(-?\d)\.000")
_MAY_CHANGE = r"^\s|\s$|[^\x00-\x7f]|^.{0,5}$|[.,]0+$"
_FEW = 4096


@lru_cache(maxsize=4 * _FEW)
def _plain(value: str) -> str | None:
    value = unicodedata.normalize("NFC", value).replace("\N{NO-BREAK SPACE}", " ").strip()
    if value.lower() in _MISSING:
        return None
    if value.lower() in ("true", "false"):
        return value.lower()
    whole = _WHOLE_NUMBER.fullmatch(value)
    return whole[whole.lastindex or 0] if whole else value


def as_nominal(column: pa.Array) -> pa.DictionaryArray:
    return column if column.type == NOMINAL else column.cast(pa.string()).dictionary_encode()


def with_values(column: pa.DictionaryArray, values: list[str | None]) -> pa.DictionaryArray:
    """The column with each entry of its dictionary replaced. Entries may merge, or become missing."""
    recoded = pa.array(values, pa.string()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(recoded.indices.take(column.indices), recoded.dictionary)


def tidy_nominal(column: pa.DictionaryArray) -> pa.DictionaryArray:
    """Trims values, and merges `1` with `1.0`, `TRUE` with `true`, and the two spellings of an accent."""
    if (
        len(column.dictionary) > _FEW
        and not pc.match_substring_regex(column.dictionary, _MAY_CHANGE).true_count
    ):
        return column
    values = column.dictionary.to_pylist()
    plain = list(map(_plain, values))
    return column if plain == values else with_values(column, plain)
