"""The syntax of MOA's option strings: a name, then options, with brackets or quotes around a long value."""

import math
import re
from dataclasses import Field, fields
from typing import Any

from goowe_replay.errors import SourceError
from goowe_replay.limits import MAX_RECIPE_NESTING

_WORD = re.compile(r"""\s*(?:(\()|"([^"]*)"|'([^']*)'|([^\s()]+))""")
_BRACKET = re.compile(r"""[()]|(?<!\w)(?:"[^"]*"|'[^']*')""")


def split_words(text: str) -> list[str]:
    """The words of a text; what stands in brackets or quotes is one word."""
    words, position, text = [], 0, text.strip()
    while position < len(text):
        word = _WORD.match(text, position)
        if word is None:
            raise SourceError(f"{text[:80]!r} closes a bracket that it has not opened.")
        position = _after_closing_bracket(text, word.end()) if word[1] else word.end()
        words.append(text[word.end() : position - 1].strip() if word[1] else word[word.lastindex or 0])
    return words


def _after_closing_bracket(text: str, start: int) -> int:
    depth = 1
    for bracket in _BRACKET.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(bracket[0], 0)
        if depth > MAX_RECIPE_NESTING:
            raise SourceError(f"Streams may be nested at most {MAX_RECIPE_NESTING} deep.")
        if not depth:
            return bracket.end()
    raise SourceError(f"{text[:80]!r} opens a bracket that it does not close.")


def options_of(kind: type) -> dict[str, Field]:
    """The fields of a dataclass that `option` has given a letter, by their flag."""
    return {f"-{field.metadata['letter']}": field for field in fields(kind) if field.metadata}


def read_options(name: str, kind: type, words: list[str]) -> dict[str, Any]:
    """The values that the words give to the fields of `kind`."""
    options = options_of(kind)
    values: dict[str, Any] = {}
    rest = iter(words)
    for flag in rest:
        if flag not in options:
            raise SourceError(f"{name} has no option {flag!r}; it takes {' '.join(options)}.")
        field = options[flag]
        if isinstance(field.default, bool):
            values[field.name] = True
        elif (text := next(rest, None)) is None:
            raise SourceError(f"{name} needs a value after {flag}.")
        else:
            values[field.name] = (
                text if isinstance(field.default, str) else _number(f"{name} {flag}", field, text)
            )
    return values


def _number(where: str, field: Field, text: str) -> float:
    kind: Any = type(field.default)
    low, high = field.metadata["low"], field.metadata["high"]
    try:
        value = kind(text)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        what = "a whole number" if kind is int else "a number"
        raise SourceError(f"{where} must be {what} from {low:g} to {high:g}, not {text!r}.")
    return value
