"""ARFF's words and its header."""

import re
from dataclasses import dataclass

from goowe_replay.errors import SourceError
from goowe_replay.files.input import excerpt
from goowe_replay.limits import MAX_COLUMNS
from goowe_replay.names import UniqueNames

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"{QUOTED}|%.*|[,{{}}]|[^\s,{{}}%]+")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")

_JAVA_DATE = re.compile(r"'([^']*)'|([A-Za-z])\2*|%")
_STRPTIME = {
    **{"y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "E": "%a", "EEEE": "%A"},
    **{"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "Z": "%z", "X": "%z", "%": "%%"},
}


def tokens(line: str) -> list[str]:
    """A line's words (still quoted), commas and braces, without its comment."""
    found = _TOKEN.findall(line)
    return found[:-1] if found and found[-1].startswith("%") else found


def unquoted(word: str) -> str:
    if len(word) < 2 or word[0] not in "'\"" or word[-1] != word[0]:
        return word
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), word[1:-1])


def fields(words: list[str]) -> list[str]:
    """What stands between the commas. Weka would refuse an unquoted space; it is kept."""
    found: list[list[str]] = [[]]
    for word in words:
        if word == ",":
            found.append([])
        else:
            found[-1].append(word)
    return [" ".join(field) for field in found]


@dataclass(frozen=True)
class Attribute:
    name: str
    # One of numeric, nominal, string and date.
    kind: str
    values: tuple[str, ...] = ()
    # For a date, in the letters of `strptime`; empty for ISO 8601.
    date_format: str = ""


def _strptime_format(name: str, java_format: str) -> str:
    def translate(part: re.Match[str]) -> str:
        if part[1] is not None:
            return part[1].replace("%", "%%")
        if part[0][0] not in _STRPTIME:
            raise SourceError(
                f"the date attribute {excerpt(name)} uses {excerpt(part[0])}, which we do not read."
            )
        return _STRPTIME.get(part[0]) or _STRPTIME[part[0][0]]

    return _JAVA_DATE.sub(translate, java_format)


def _attribute(name: str, kind: list[str]) -> Attribute:
    word = kind[0].lower()
    if word == "{" and "}" in kind:
        listed = kind[1 : kind.index("}")]
        values = fields(listed) if "," in listed else listed
        return Attribute(name, "nominal", tuple(dict.fromkeys(unquoted(value) for value in values if value)))
    if word.partition("[")[0] in _NUMERIC:
        return Attribute(name, "numeric")
    if word == "string":
        return Attribute(name, "string")
    if word == "date":
        return Attribute(name, "date", date_format=_strptime_format(name, unquoted(" ".join(kind[1:]))))
    if word == "relational":
        raise SourceError(f"the attribute {excerpt(name)} is relational; only flat rows can be read.")
    raise SourceError(f"the attribute {excerpt(name)} has the unknown type {excerpt(' '.join(kind))}.")


def read_header(header: str) -> list[Attribute]:
    """The attributes that the text above `@data` declares."""
    lines = (tokens(line) for line in re.split(r"[\r\n]", header))
    declarations: list[list[str]] = []
    for words in filter(None, lines):
        # A list of values may run over several lines.
        if declarations and not words[0].startswith("@"):
            declarations[-1] += words
        else:
            declarations.append(words)
    unique = UniqueNames()
    attributes = []
    for keyword, *words in declarations:
        if keyword.lower() == "@attribute" and len(words) >= 2:
            attributes.append(_attribute(unique.claim(unquoted(words[0])), words[1:]))
        elif keyword.lower() != "@relation":
            raise SourceError(
                f"the header has a line that is not ARFF: {excerpt(' '.join([keyword, *words]))}."
            )
    if not 0 < len(attributes) <= MAX_COLUMNS:
        raise SourceError(
            f"it declares {len(attributes):,} attributes; from 1 to {MAX_COLUMNS:,} can be read."
        )
    return attributes
