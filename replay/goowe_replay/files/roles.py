"""Which column is the label, the key and each time, and which are dropped or of a declared kind."""

from collections.abc import Sequence

from goowe.values import GooweError, Selector, find_column, resolve
from goowe.values import literal as literal
from goowe_replay.errors import SourceError
from goowe_replay.files.input import excerpt
from goowe_replay.files.reader import FormatReader
from goowe_replay.files.settings import FileSettings
from goowe_replay.rows import ColumnRoles

_LABEL_NAMES = ("label", "target", "class")


class Roles:
    def __init__(self, names: Sequence[str], reader: FormatReader, settings: FileSettings) -> None:
        def one(option: str, wanted: str | None) -> str | None:
            return None if wanted is None else find_column(option, str(wanted), names)

        def several(option: str, items: Sequence[str]) -> tuple[str, ...]:
            return tuple(resolve(option, items, names, grows=reader.grows))

        try:
            self.target = one("--target", settings.target)
            self.key = one("--key-column", settings.key_column)
            self.time = one("--time-column", settings.time_column)
            self.label_time = one("--label-time-column", settings.label_time_column)
            self.due = one("--due-column", settings.due_column)
            self._drop = several("--drop", settings.drop)
            self._nominal = several("--nominal", settings.nominal)
            self._numeric = several("--numeric", settings.numeric)
            self._id, self._text = several("--id", settings.id), several("--text", settings.text)
        except GooweError as error:
            raise SourceError(str(error)) from None
        self.nominal, self.numeric, self._dropped = map(Selector, (self._nominal, self._numeric, self._drop))
        self._padding = {
            name for name in reader.padding if name not in self.nominal and name not in self.numeric
        }
        if self.target is None and settings.labelled:
            self.target = self._usual_target(
                list(filter(self.is_feature, reader.candidates or names)), reader
            )

    def is_feature(self, name: str) -> bool:
        others = self.target, self.key, self.time, self.label_time, self.due
        return name not in others and name not in self._padding and name not in self._dropped

    def told(self, declared: Sequence[str]) -> ColumnRoles:
        """`declared` are the columns that the file itself calls categories."""
        own = [name for name in declared if self.is_feature(name) and name not in self.numeric]
        # Naming the label in --nominal says only that its values are classes.
        given = [item for item in self._nominal if item.lower() != (self.target or "").lower()]
        nominal = tuple(dict.fromkeys([*given, *map(literal, own)]))
        jobs = self.target, self.key, self.time, self.label_time, self.due
        return ColumnRoles(*jobs, self._drop, nominal, self._numeric, self._id, self._text)

    @staticmethod
    def _usual_target(names: list[str], reader: FormatReader) -> str:
        if not names:
            raise SourceError("no column is left for the label.")
        called_so = [name for word in _LABEL_NAMES for name in names if name.lower() == word]
        if reader.declared is not None or not called_so or (called_so[0] == names[-1]):
            return names[-1]
        # The order of a record's keys means nothing, but a table's label is last by custom.
        if reader.grows:
            return called_so[0]
        raise SourceError(
            f"the label may be {excerpt(called_so[0])} or the last column, {excerpt(names[-1])}; "
            "give --target."
        )
