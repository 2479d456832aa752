"""Which column is the label, the key and the time, and which are dropped or nominal."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from goowe_replay.errors import SourceError
from goowe_replay.files.input import excerpt
from goowe_replay.files.settings import FileSettings
from goowe_replay.files.table import Table
from goowe_replay.names import legal_name
from goowe_replay.rows import ColumnRoles

_LABEL_NAMES = ("label", "target", "class")


def _loose(name: str) -> str:
    return legal_name(name.strip()).lower()


def _named(wanted: str, names: Sequence[str]) -> list[str]:
    """The columns that a name, a number, a range or a pattern stands for. A name wins over a number."""
    if wanted in names:
        return [wanted]
    if found := [name for name in names if _loose(name) == _loose(wanted)]:
        return found
    if span := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", wanted.strip()):
        first, last = int(span[1]), int(span[2] or span[1])
        return list(names[first - 1 : last]) if first >= 1 and last <= len(names) else []
    return [name for name in names if _matches(name, wanted)]


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name.lower(), pattern.strip().lower())


def _unknown(option: str, wanted: str, names: Sequence[str]) -> SourceError:
    shown = (
        [*map(excerpt, names)] if len(names) <= 12 else [*map(excerpt, names[:8]), "...", excerpt(names[-1])]
    )
    return SourceError(
        f"{option} {excerpt(wanted)} is not one of the {len(names)} columns: {', '.join(shown)}."
    )


def _one(option: str, wanted: str | None, names: Sequence[str]) -> str | None:
    if wanted is None:
        return None
    if len(found := _named(str(wanted), names)) != 1:
        raise _unknown(option, wanted, names)
    return found[0]


class _Selection:
    """The columns that an option names. Its patterns also hold for columns that appear later."""

    def __init__(self, option: str, items: Sequence[str], names: Sequence[str], grows: bool) -> None:
        self._names: set[str] = set()
        self._patterns = []
        for item in [items] if isinstance(items, str) else items:
            for wanted in [item] if item in names else filter(str.strip, item.split(",")):
                found = _named(wanted, names)
                self._names.update(found)
                if grows and "*" in wanted:
                    self._patterns.append(wanted)
                elif not found:
                    raise _unknown(option, wanted, names)

    def selectors(self) -> tuple[str, ...]:
        return (*sorted(self._names), *self._patterns)

    def __contains__(self, name: str) -> bool:
        return name in self._names or any(_matches(name, pattern) for pattern in self._patterns)


class Roles:
    def __init__(self, names: Sequence[str], table: Table, settings: FileSettings) -> None:
        self.key = _one("--key-column", settings.key_column, names)
        self.time = _one("--time-column", settings.time_column, names)
        self.label_time = _one("--label-time-column", settings.label_time_column, names)
        self.due = _one("--due-column", settings.due_column, names)
        self.numeric = _Selection("--numeric", settings.numeric, names, table.grows)
        self.dropped = _Selection("--drop", settings.drop, names, table.grows)
        self.nominal = _Selection("--nominal", settings.nominal, names, table.grows)
        self.target = _one("--target", settings.target, names)
        if self.target is None and settings.labelled:
            self.target = self._usual_target(
                [name for name in table.written or names if self.is_feature(name)], table
            )

    def is_feature(self, name: str) -> bool:
        return (
            name not in (self.key, self.time, self.label_time, self.due, self.target)
            and name not in self.dropped
        )

    def told(self, declared: Sequence[str]) -> ColumnRoles:
        nominal = (*self.nominal.selectors(), *filter(self.is_feature, declared))
        single = self.target, self.key, self.time, self.label_time, self.due
        return ColumnRoles(
            *single, self.dropped.selectors(), tuple(dict.fromkeys(nominal)), self.numeric.selectors()
        )

    @staticmethod
    def _usual_target(names: list[str], table: Table) -> str:
        if not names:
            raise SourceError("no column is left for the label.")
        called_so = [name for word in _LABEL_NAMES for name in names if name.lower() == word]
        if table.declared is not None or not called_so or (called_so[0] == names[-1]):
            return names[-1]
        # The order of a record's keys means nothing, but a table's label is last by custom.
        if table.grows:
            return called_so[0]
        raise SourceError(
            f"the label may be {excerpt(called_so[0])} or the last column, {excerpt(names[-1])}; "
            "give --target."
        )
