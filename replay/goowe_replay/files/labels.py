"""A file's column of labels."""

import logging
import re
from collections import Counter

import pyarrow as pa

from goowe.values import BadValue, class_name, is_blank, is_missing, kinds, read_text, same_class, time_of
from goowe_replay.arrays import as_nominal, as_text, with_values
from goowe_replay.errors import BadRow, SourceError
from goowe_replay.files.input import excerpt
from goowe_replay.files.numbers import looks_like_number, looks_missing

_log = logging.getLogger(__name__)

_DAY_OR_CLOCK = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d|\d+:\d\d")
_SAMPLE = 2000
_MANY_FRACTIONS = 20
_MANY_WHOLE_NUMBERS = 30
# Past this many classes, which no model holds, spellings are no longer compared.
_MANY_CLASSES = 2000


def _is_a_measurement(values: list[str], chosen: bool) -> bool:
    counts = Counter({value: count for value, count in Counter(values).items() if looks_like_number(value)})
    if 2 * counts.total() <= len(values):
        return False
    whole = {int(value): count for value, count in counts.items() if value.removeprefix("-").isdecimal()}
    if len(counts) - len(whole) > (
        _MANY_FRACTIONS if chosen else min(_MANY_FRACTIONS, max(2, len(values) / 2))
    ):
        return True
    if len(whole) <= _MANY_WHOLE_NUMBERS:
        return False
    # Classes are numbered without gaps from 0 or 1, or else each has many rows. Amounts thin out.
    low, high, rare = min(whole), max(whole), sum(count <= 2 for count in whole.values())
    has_a_thin_tail = 10 * rare >= len(whole) and len(whole) < 0.9 * (high - low + 1)
    if low < -1 or has_a_thin_tail or len(whole) > 256:
        return True
    return not chosen and len(whole) > (100 if low in (0, 1) else 50)


def check_target(name: str, column: pa.Array, chosen: bool, is_typed: bool) -> None:
    """Refuses a column that holds no classes. `is_typed` says that the format declares which columns do."""
    if pa.types.is_dictionary(column.type):
        return
    sample = as_text(column[:: max(1, len(column) // _SAMPLE)]).drop_null()
    values = [value.strip().removesuffix(".0") for value in sample.to_pylist() if not looks_missing(value)]
    words = {value for value in set(values) if not looks_like_number(value)}
    dates = [word for word in words if time_of(word) is not None or _DAY_OR_CLOCK.match(word)]
    example = f" such as {excerpt(values[0])}" if values else ""
    if pa.types.is_temporal(column.type) or (len(dates) > 2 and 2 * len(dates) > len(set(values))):
        fault = f"holds a date or a time{example}"
    elif is_typed and column.type == pa.float64():
        fault = "is numeric"
    elif _is_a_measurement(values, chosen):
        fault = f"holds measurements{example}"
    elif len(values) > _MANY_WHOLE_NUMBERS and len(set(values)) > 0.9 * len(values):
        fault = "has another value in nearly every row, probably an id"
    else:
        if not chosen and len(column) > _MANY_WHOLE_NUMBERS and len(column.unique().drop_null()) < 2:
            _log.warning(
                "The last column, %s, is taken as the label, but has at most one value in the first %s rows. "
                "If it is not the label, give --target.",
                excerpt(name),
                f"{len(column):,}",
            )
        return
    raise SourceError(
        f"the {'target' if chosen else 'last column'}, {excerpt(name)}, {fault}, so it is no class; name the "
        "label's column with --target, or a file of labels with --labels-file. If its values are classes, "
        "name it in --nominal."
    )


class Labels:
    """Gives each class one name throughout the file, as a model would."""

    def __init__(self, column: str, declared: bool) -> None:
        self._column, self._declared = column, declared
        self._names: dict[str, str | None] = {}
        self._classes: list[str] = []

    def read(self, column: pa.Array) -> pa.Array:
        declared = self._declared or pa.types.is_dictionary(column.type)
        labels = as_nominal(column)
        values = labels.dictionary.to_pylist()
        if len(self._names) > _MANY_CLASSES:
            self._names.clear()
        # Words such as NA come last, as the other classes tell what they are.
        for value in sorted((value for value in values if value not in self._names), key=is_blank):
            try:
                self._names[value] = self._name(value, declared)
            except BadValue as bad:
                raise BadRow(as_text(labels).index(value).as_py(), str(bad)) from None
        return with_values(labels, [self._names[value] for value in values]).dictionary_decode()

    def _name(self, value: str, declared: bool) -> str | None:
        if is_missing(value) or (not declared and is_blank(value) and self._means_no_label(value.strip())):
            return None
        name = class_name(value)
        if (
            len(self._classes) < _MANY_CLASSES
            and (name := same_class(name, self._classes)) not in self._classes
        ):
            self._classes.append(name)
        return name

    def _means_no_label(self, word: str) -> bool:
        """R writes NA for no label, but NA is also North America, and None a fair answer."""
        words = [name for name in self._classes if read_text(name).kind == kinds.TEXT]
        if self._classes and not words:
            return True
        if word != "NA" or not words or any(name.isupper() and len(name) <= 5 for name in words):
            return False
        _log.warning(
            "The label NA in %s is taken as no label. If it is a class, name the column in --nominal.",
            excerpt(self._column),
        )
        return True
