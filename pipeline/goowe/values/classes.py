"""The class that a label names."""

import math
import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from goowe.limits import MAX_CLASSES, MAX_NAME_BYTES
from goowe.values import kinds
from goowe.values.python import BadValue, number_text, plain, to_text
from goowe.values.reading import read_text

NO_LABEL = "The label is missing."
_TOO_LONG = f"The label is longer than {MAX_NAME_BYTES} bytes."
# With a digit and a letter that no number has, trimmed ASCII is its own name. A flood of ids is read quickly.
_ID = re.compile(r"(?=.*[0-9])(?=.*[a-df-zA-DF-Z])[0-9A-Za-z][ -~]*(?<! )")


def class_name(value: Any) -> str:
    """The one name of a class, so that 1, 1.0 and " 1" are the same. BadValue if the value names none."""
    value = to_text(value) if type(value) is bytes else plain(value)
    if type(value) is str and len(value) <= MAX_NAME_BYTES and _ID.fullmatch(value):
        return value
    if isinstance(value, dict | list):
        raise BadValue("The label is not a single value.")
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        raise BadValue(NO_LABEL)
    text = str(value) if isinstance(value, str | bool) else number_text(value)
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise BadValue("The label is not UTF-8 text.") from None
    if size > MAX_NAME_BYTES:
        raise BadValue(_TOO_LONG)
    kind, number, name = read_text(text)
    if kind == kinds.MISSING:
        raise BadValue(NO_LABEL)
    if kind in (kinds.INTEGER, kinds.NUMBER) and math.isfinite(number):
        return number_text(number)
    if kind == kinds.CATEGORY:
        return text.strip()
    return name.lower() if name.lower() in ("true", "false") else name


def same_class(name: str, known: Collection[str]) -> str:
    """The known class of which `name` is another spelling, or else `name`.

    Letter case counts only in a single letter. `t`, `yes` and `1` are `true` only while every class is a
    boolean, as they may also be a letter and a digit among others.
    """
    if name in known:
        return name
    if (truth := _truth(name)) is not None and all(_truth(other) is not None for other in known):
        return next((other for other in known if _truth(other) == truth), name)
    folded = name.casefold()
    return next((other for other in known if other.casefold() == folded), name) if len(name) > 1 else name


@lru_cache(maxsize=4 * MAX_CLASSES)
def _truth(name: str) -> float | None:
    kind, number, _ = read_text(name)
    return number if kind == kinds.BOOLEAN or name in ("0", "1") else None
