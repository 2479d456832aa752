"""What was read: the label's column, each column's kind, and any likely leak."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from goowe.evaluation.classes import SourceClasses
from goowe.evaluation.leaks import LeakFinder, as_records
from goowe.features.columns import Columns
from goowe.features.profile import ColumnProfile
from goowe.limits import MAX_CLASSES, MAX_FEATURES
from goowe.records.options import RecordOptions
from goowe.values.printing import printable
from goowe_replay import Rows, Source

_PROFILED_CELLS = 1 << 20
_COLUMNS_SHOWN, _CLASSES_SHOWN, _LEAKS_SHOWN, _LONGEST_NAME = 40, 6, 5, 40


def spec_of(source: Source) -> RecordOptions:
    roles = source.roles
    return RecordOptions(
        target=roles.target,
        key_column=roles.key,
        time_column=roles.time,
        label_time_column=roles.label_time,
        due_field=roles.due,
        drop=roles.drop,
        nominal=roles.nominal,
        numeric=roles.numeric,
        id=roles.id,
        text=roles.text,
    )


class Survey:
    """Pass a source's batches through `watch`, and then ask for `to_record`.

    `columns` are those of a model that reads every row anyway. Without them the first rows are profiled.
    """

    def __init__(
        self,
        source: Source,
        columns: Columns | None = None,
        default_label: str | None = None,
        classes: Sequence[str] = (),
    ) -> None:
        self._source, self._spec = source, spec_of(source)
        self._profiles_itself = columns is None
        self._columns = Columns(self._spec) if columns is None else columns
        self._classes = SourceClasses(source.roles.target, classes)
        self._default = self._classes.code(default_label) if default_label else -1
        self._counts = np.zeros(MAX_CLASSES + 1, np.int64)  # First the rows with no label.
        self._leaks = LeakFinder(self._spec)
        self._profiled = 0
        self._names: dict[str, None] = {}  # The source's columns, in its order.

    def watch(self, batches: Iterable[Rows]) -> Iterator[Rows]:
        for rows in batches:
            if len(self._names) < MAX_FEATURES:
                self._names |= dict.fromkeys(rows.features.schema.names)
            labels = self._classes.of_labels(rows.labels)
            self._counts += np.bincount(labels + 1, minlength=len(self._counts))
            self._leaks.add(rows.features, np.where(labels < 0, self._default, labels))
            if not self._profiles_itself:
                self._profiled += len(rows)
            elif self._profiled * rows.features.num_columns < _PROFILED_CELLS:
                self._columns.encode(as_records(rows.features, self._spec))
                self._profiled += len(rows)
            yield rows

    def _profiles(self) -> list[ColumnProfile]:
        """In the source's order, with the columns that gave the model nothing."""
        by_column: dict[str, list[ColumnProfile]] = {name: [] for name in self._names}
        for profile in self._columns.describe():
            column = profile.name if profile.name in by_column else re.split(r"[.\[]", profile.name)[0]
            by_column.setdefault(column, []).append(profile)
        kind = "unused" if self._columns.left_out else "empty"
        return [
            profile
            for name, profiles in by_column.items()
            if profiles or self._spec.is_feature(name)
            for profile in profiles or [ColumnProfile(name, kind, 1.0, 0)]
        ]

    def to_record(self, found: Mapping[str, str] | None = None) -> dict[str, Any]:
        """`found` says how the model also reads some fields."""
        roles, counts = self._source.roles, self._counts.tolist()
        return {
            "label_column": roles.target,
            "key_column": roles.key,
            "time_column": roles.time,
            "label_time_column": roles.label_time,
            "due_column": roles.due,
            "labels": dict(Counter(dict(zip(self._classes.names, counts[1:], strict=False))).most_common()),
            "unlabelled_rows": counts[0],
            "columns": [
                profile._asdict() | {"read_as": (found or {}).get(profile.name)}
                for profile in self._profiles()
            ],
            "profiled_rows": self._profiled,
            "leaks": [leak._asdict() for leak in self._leaks.leaks()],
        }


def abridged(text: str, longest: int = _LONGEST_NAME) -> str:
    """A user's text for a terminal."""
    short = text if len(text) <= longest else f"{text[: longest - 3]}..."
    return printable(short)


def survey_lines(read: Mapping[str, Any]) -> list[str]:
    """`Survey.to_record` for a person."""
    return [*_role_lines(read), "", *_column_lines(read), *_leak_lines(read)]


def _role_lines(read: Mapping[str, Any]) -> Iterator[str]:
    counts, rows = list(read["labels"].items()), sum(read["labels"].values()) + read["unlabelled_rows"]
    shares = [f"{abridged(name)}: {count / rows:.2%}" for name, count in counts[:_CLASSES_SHOWN] if count]
    if len(counts) > _CLASSES_SHOWN:
        shares.append(f"{len(counts) - _CLASSES_SHOWN} more classes")
    if read["unlabelled_rows"]:
        shares.append(f"no label: {read['unlabelled_rows'] / rows:.2%}")
    label = abridged(read["label_column"] or "in the labels file")
    yield f"{'Label column':<23}{label} ({', '.join(shares)})"
    for role in ("key", "time", "label_time", "due"):
        if name := read[f"{role}_column"]:
            yield f"{role.replace('_', ' ').capitalize() + ' column':<23}{abridged(name)}"


def _column_lines(read: Mapping[str, Any]) -> Iterator[str]:
    """Of a wide file, the first columns of each kind, since a stray kind is what shows a misreading."""
    columns = read["columns"]
    by_kind = Counter(column["kind"] for column in columns)
    shown = len(columns) if len(columns) <= _COLUMNS_SHOWN else _COLUMNS_SHOWN // 2 // len(by_kind)
    width = max([21, *(len(abridged(column["name"])) for column in columns)]) + 2
    also = "  Also read as" if any(column["read_as"] for column in columns) else ""
    yield f"{'Column':<{width}}{'Kind':<10}{'Missing':>8}{'Values':>11}{also}"
    seen: Counter[str] = Counter()
    for column in columns:
        seen[kind := column["kind"]] += 1
        if seen[kind] <= shown:
            name, also = abridged(column["name"]), f"  {column['read_as']}" if column["read_as"] else ""
            yield f"{name:<{width}}{kind:<10}{column['missing']:>8.1%}{column['values']:>11,}{also}"
    for kind, count in by_kind.items():
        if count > shown:
            yield f"... and {count - shown:,} more of the kind {kind}"
    if read["profiled_rows"] < sum(read["labels"].values()) + read["unlabelled_rows"]:
        yield f"(Over the first {read['profiled_rows']:,} rows.)"


def _leak_lines(read: Mapping[str, Any]) -> Iterator[str]:
    if leaks := read["leaks"]:
        names = ", ".join(repr(abridged(leak["column"])) for leak in leaks[:_LEAKS_SHOWN])
        more = f" and {len(leaks) - _LEAKS_SHOWN} more" if len(leaks) > _LEAKS_SHOWN else ""
        yield ""
        yield (
            f"Likely leak: {names}{more} alone gives the label for {leaks[0]['recall']:.0%} of each class. "
            "If a column is not known when its row is served, leave it out with --drop."
        )
