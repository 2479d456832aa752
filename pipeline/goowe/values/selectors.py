"""The one syntax in which options name fields."""

import difflib
import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from goowe.errors import GooweError
from goowe.values.python import quote

_PART = re.compile(r"(?:\[[^\]]*\]|[^,])+")
_POSITIONS = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")


class Selector:
    """Fields by dotted name, in any letter case. A name covers the fields inside it, and may be a pattern.

    >>> chosen = Selector(["card, Soil*"])
    >>> [name in chosen for name in ("Card.country", "cards", "soil_type")]
    [True, False, True]
    """

    def __init__(self, items: Iterable[str] | str) -> None:
        items = [items] if isinstance(items, str) else list(items)
        self.parts = [part for item in items for part in _parts(item)]
        # A field's own name selects it, even if that name holds a comma or a bracket.
        self._names = {_folded(name) for name in (*items, *self.parts)}
        patterns = [_folded(part) for part in self.parts if set(part) & set("*?[")]
        either = "|".join(
            fnmatch.translate(pattern + inside) for pattern in patterns for inside in ("", ".*")
        )
        self._pattern = re.compile(either) if patterns else None

    def __contains__(self, name: str) -> bool:
        outer = name = _folded(name)
        while outer not in self._names:
            outer, dot, _ = outer.rpartition(".")
            if not dot:
                return bool(self._pattern and self._pattern.match(name))
        return True


def _parts(item: str) -> list[str]:
    return [part.strip() for part in _PART.findall(item) if part.strip()]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _loose(name: str) -> str:
    """What is left of a name however a tool has made it safe: `unit price` and `Unit_Price` are alike."""
    letters = unicodedata.normalize("NFKD", name.strip().casefold())
    return re.sub(r"[\W_]+", "_", "".join(c for c in letters if not unicodedata.combining(c)))


def literal(name: str) -> str:
    """The pattern that matches this very name."""
    return re.sub(r"[*?\[,]", lambda match: f"[{match[0]}]", name)


def _matching(wanted: str, names: Sequence[str]) -> list[str]:
    return list(filter(Selector(wanted).__contains__, names))


def _otherwise_named(wanted: str, names: Sequence[str], positions: bool) -> list[str]:
    if found := [name for name in names if _loose(name) == _loose(wanted)]:
        return found
    if positions and (span := _POSITIONS.fullmatch(wanted.strip())):
        first, last = int(span[1]), int(span[2] or span[1])
        return list(names[first - 1 : last]) if first >= 1 and last <= len(names) else []
    return []


def unmatched(items: Iterable[str], names: Sequence[str]) -> list[str]:
    """The names and patterns among `items` that select none of `names`."""
    return [
        part for item in items if item not in names for part in _parts(item) if not _matching(part, names)
    ]


def resolve(
    option: str, items: Iterable[str] | str, names: Sequence[str], positions: bool = True, grows: bool = False
) -> tuple[str, ...]:
    """The items as a `Selector` takes them, for a table: a column's number from 1, or a range, becomes names.

    An item that matches no column is refused, unless it is a pattern and the table `grows` new columns.
    """
    resolved: list[str] = []
    for item in [items] if isinstance(items, str) else items:
        if item in names:
            resolved.append(literal(item))
            continue
        for part in _parts(item):
            if _matching(part, names) or (grows and "*" in part):
                resolved.append(part)
            elif found := _otherwise_named(part, names, positions):
                resolved += map(literal, found)
            else:
                raise GooweError(_unknown(option, part, names))
    return tuple(resolved)


def find_column(option: str, wanted: str, names: Sequence[str]) -> str:
    """The one column that a name, in any letter case, a number from 1 or a pattern stands for."""
    if wanted in names:
        return wanted
    found = _otherwise_named(wanted, names, True) or ("*" in wanted and _matching(wanted, names)) or []
    if len(found) != 1:
        raise GooweError(_unknown(option, wanted, names))
    return found[0]


def near_match(name: str, others: Iterable[str]) -> str | None:
    """The one of `others` that `name` was most likely meant to be."""
    by_loose = {_loose(other): other for other in others}
    own = _loose(name)
    close = difflib.get_close_matches(own, by_loose, 1, 0.65)
    longer = [other for other in by_loose if f"_{own}_" in f"_{other}_" or f"_{other}_" in f"_{own}_"]
    return by_loose[(close or longer)[0]] if close or longer else None


@lru_cache(maxsize=16)
def suggestion(wanted: str, names: tuple[str, ...]) -> str:
    return f" Did you mean {quote(near)}?" if (near := near_match(wanted, names)) else ""


def _unknown(option: str, wanted: str, names: Sequence[str]) -> str:
    shown = [*map(quote, names)] if len(names) <= 12 else [*map(quote, names[:8]), "...", quote(names[-1])]
    hint = suggestion(wanted, tuple(names))
    return f"{option} {quote(wanted)} is not one of the {len(names)} columns: {', '.join(shown)}.{hint}"
