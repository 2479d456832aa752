"""Alerts about fields: which fields have profiles, and which alerts their gauges call for."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.features.columns import Columns
from goowe.limits import MAX_FEATURES
from goowe.quality.alerts import field_counts as counting
from goowe.quality.alerts.alert import Change, Cleared, FieldProfile, Raised
from goowe.quality.alerts.detectors import LEVEL_WINDOWS, MOMENT, WARM_WINDOWS, WINDOW, close, restored
from goowe.quality.alerts.field_state import BINS, FIELD, GAUGES, NONE, SLOTS, SUSPECTS, Profiles
from goowe.quality.alerts.field_words import Trouble, field_alert, field_profiles
from goowe.records.cells import HASH, SCATTER, dotted_name, hash_text
from goowe.records.decode import Decoded
from goowe.records.options import RecordOptions
from goowe.storage.archive import Arrays, from_json_array, json_array

_MOST_FIELDS = 2 * MAX_FEATURES
_MOST_OPEN, _MOST_SHOWN = 8, 40
_IDLE_WINDOWS = 25
_UNKNOWN_PRESENCE = 0.6  # A usual deviation that leaves only a total absence odd.
_MOVED = 0.35  # Octaves.
# Where this many fields have come and gone of late, names are data: a new one must last before it is judged.
_PASSING_FIELDS, _PROBATION = 3, 100 * WINDOW
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_KINDS = ("fields_swapped", "field_missing", "field_new", "field_scale", "field_values")


class _Group(NamedTuple):
    """An open alert, and the fields that keep it open, each with its kind of trouble."""

    kind: str
    named: list[str]
    members: dict[str, str]


class FieldWatcher:
    def __init__(self) -> None:
        self._names: list[str] = []
        self._groups: list[_Group] = []
        self._passed: list[int] = []  # The rows at which the latest passing fields went.
        self._options: RecordOptions | None = None
        self._shown: tuple[object, list[FieldProfile]] = (None, [])
        self._rows = counting.Rows()
        own = self._profiles = Profiles()
        own.scatter, own.now = SCATTER, np.zeros(1, MOMENT)
        own.calendar, own.calendar_size = _calendar(), len(_calendar())
        own.suspects = np.zeros(SUSPECTS, np.int64)
        own.roots = np.zeros((SUSPECTS + 1, 2 * BINS), np.float32)
        self._hold(np.zeros(0, FIELD), np.zeros((0, BINS), np.uint16), np.zeros((0, BINS), np.float32))

    def __len__(self) -> int:
        return len(self._names)

    @property
    def _fields(self) -> NDArray[Any]:
        return self._profiles.fields[: len(self)]

    @property
    def _count(self) -> int:
        return self._profiles.now["count"].item()

    def _hold(self, fields: NDArray[Any], counts: NDArray[Any], usual: NDArray[Any], room: int = 0) -> None:
        own = self._profiles
        own.size = len(fields)
        own.fields, own.counts, own.usual = (
            np.concatenate([part, np.zeros((room, *part.shape[1:]), part.dtype)])
            for part in (fields, counts, usual)
        )
        own.slots = np.full(SLOTS, NONE, np.int32)
        counting.index_fields(own, 0)

    def observe(
        self,
        features: Decoded,
        column_of: NDArray[np.int32],
        places: NDArray[np.int64],
        arrivals: NDArray[np.int64],
        times: NDArray[np.int64],
        learned: NDArray[np.int64],
        options: RecordOptions,
    ) -> Iterator[Change]:
        """Take the rows at these places and arrivals. `times` and `learned` go by arrival."""
        cells, values, rows = features.cells, features.values, self._rows
        assert cells is not None and values is not None, "These are labels, not features."
        rows.next, rows.size, rows.places, rows.arrivals = 0, len(places), places, arrivals
        rows.times, rows.learned, rows.column_of, rows.first_cell = (
            times,
            learned,
            column_of,
            cells.starts.item(0),
        )
        rows.starts, rows.name, rows.written, rows.span, rows.names, rows.text = cells
        rows.kind, rows.number, rows.token = values
        if options is not self._options and len(arrivals):
            self._options = options
            dropped = {
                name for group in self._groups for name in group.members if not options.is_feature(name)
            }
            yield from self._release(arrivals.item(0), dropped, set())
        cell = 0
        while (cell := counting.count_rows(self._profiles, rows, cell)) != counting.DONE:
            if cell == counting.CHANGED:
                yield from self._review(arrivals.item(rows.next - 1), options)
            else:
                name = cells.name[cell]
                self._admit(dotted_name(cells.names, cells.text, name), cells.names[name, HASH])

    def _admit(self, name: str, name_hash: int) -> Any:
        own, count = self._profiles, self._count
        if len(self) >= _MOST_FIELDS or (count and len(self) % 256 == 255):
            self._drop_idle()
        if len(self) == len(own.fields):
            self._hold(own.fields, own.counts, own.usual, max(16, len(self) // 2))
        field = own.fields[len(self)]
        field["hash"], field["born"] = name_hash, count
        if len(self._passed) == _PASSING_FIELDS and count - self._passed[0] < 10 * _PROBATION:
            field["judged_from"] = count + _PROBATION
        elif count >= WARM_WINDOWS * WINDOW:
            field["presence"]["windows"] = LEVEL_WINDOWS  # It is known to have been absent.
            field["presence"]["learned_before"] = own.now["learned"].item()
        self._names.append(name)
        self._shown = None, []
        own.size += 1
        counting.index_fields(own, len(self) - 1)
        return field

    def _drop_idle(self) -> None:
        own, fields = self._profiles, self._fields
        unneeded = (fields["presence"]["level"] < 0.01) & (fields["seen"] < WINDOW) | (fields["quiet"] > 1000)
        kept = ~(unneeded & (fields["quiet"] > _IDLE_WINDOWS)) | (fields["presence"]["open"] > 0)
        if np.count_nonzero(kept) >= _MOST_FIELDS:
            kept[np.argsort(fields["quiet"], kind="stable")[-_MOST_FIELDS // 4 :]] = False
        if not kept.all():
            places = np.flatnonzero(kept)
            self._names = [self._names[place] for place in places.tolist()]
            self._hold(fields[places], own.counts[places], own.usual[places])

    def _review(self, arrival: int, options: RecordOptions) -> Iterator[Change]:
        """Fields that turn odd in one window share an alert, which clears when the last of them is well."""
        fields, troubles = self._fields, self._troubles(options)
        accepted = {
            self._names[at] for name in GAUGES for at in np.flatnonzero(fields[name]["accepted"]).tolist()
        }
        self._settle_accepted()
        kinds = {name: kind for group in self._groups for name, kind in group.members.items()}
        gone = {name for name, kind in kinds.items() if not self._stays(kind, troubles.get(name))}
        if any(kinds[name] == "field_new" for name in gone - accepted):
            self._passed = [*self._passed, self._count][-_PASSING_FIELDS:]
        yield from self._release(arrival, gone, accepted)
        covered = {name for group in self._groups for name in group.members}
        new = sorted((trouble for name, trouble in troubles.items() if name not in covered), key=_gravity)
        members = {trouble.name: trouble.kind for trouble in new}
        alike = [group for group in self._groups if new and group.kind == new[0].kind]
        if len(alike) >= _MOST_OPEN:
            alike[-1].members.update(members)
        elif new:
            alert = field_alert(self._profiles, self._names, new)
            self._groups.append(_Group(alert.kind, alert.fields, members))
            yield Raised(arrival, alert)

    def _stays(self, kind: str, trouble: Trouble | None) -> bool:
        """A field stays with its alert while it is odd, unless there is something new to say of it."""
        if trouble is None or trouble.kind == kind:
            return trouble is not None
        if trouble.kind in ("fields_swapped", "field_missing"):
            return False
        gauges = [self._fields[trouble.place][name] for name in GAUGES]
        was_odd = any(gauge["open"] and gauge["opened_count"] < self._count - WINDOW for gauge in gauges)
        return was_odd or kind not in ("field_missing", "field_new")

    def _release(self, arrival: int, names: set[str], accepted: set[str]) -> Iterator[Cleared]:
        for group in self._groups.copy():
            gone = names & group.members.keys()
            for name in gone:
                del group.members[name]
            if not group.members:
                self._groups.remove(group)
                yield Cleared(arrival, group.kind, group.named, "accepted" if gone & accepted else "ended")

    def _troubles(self, options: RecordOptions) -> dict[str, Trouble]:
        fields = self._fields
        presence, swap, size, forms, tokens = (fields[name]["open"] > 0 for name in GAUGES)
        # A swap takes longer to prove than the change that it makes, and shows sooner on one side.
        swap |= (fields["swap"]["streak"] > 1) & (size | forms | tokens)
        swap |= np.isin(fields["hash"], fields["partner"][swap])
        fell = fields["presence"]["latest"] < fields["presence"]["level"]
        # As many values as before, but others, and of another size: that too is another unit.
        moved = np.abs(fields["size"]["latest"] - fields["size"]["level"]) > _MOVED
        as_many = np.abs(fields["distinct"] - fields["usual_distinct"]) < fields["usual_distinct"] / 3
        scaled = (size | (tokens | forms) & moved & as_many) & (fields["words"] + fields["times"] < 0.1)
        conditions = [swap, presence & fell, presence, scaled, size | forms | tokens]
        kinds = np.select(conditions, list(range(len(_KINDS))), -1)
        return {
            self._names[at]: Trouble(_KINDS[kinds[at]], self._names[at], at)
            for at in np.flatnonzero(kinds >= 0).tolist()
            if options.is_feature(self._names[at])
        }

    def _settle_accepted(self) -> None:
        """What is new in a field is accepted as a whole. One that has gone for good starts afresh."""
        fields = self._fields
        of_values = np.any([fields[name]["accepted"] for name in GAUGES[1:]], axis=0)
        gone = (fields["presence"]["accepted"] > 0) & (fields["quiet"] > 0)
        fields["references"][of_values], fields["references"][gone] = 1, 0
        fields["seen"][gone] = 0
        for name in GAUGES[1:]:
            for part in "open", "streak", "windows", "held":
                fields[name][part][of_values | gone] = 0
        for name in GAUGES:
            fields[name]["accepted"] = 0

    def profiles(self) -> list[FieldProfile]:
        """Those with alerts, and then the commonest. Every commit asks, and they change once a window."""
        if (key := (self._count // WINDOW, self._options)) != self._shown[0]:
            self._shown = key, self._describe()
        return self._shown[1]

    def _describe(self) -> list[FieldProfile]:
        fields = self._fields
        alerts = {name: kind for group in self._groups for name, kind in group.members.items()}
        places = np.arange(len(self))
        if len(self) > _MOST_SHOWN:
            is_odd = sum(fields[name]["open"] for name in GAUGES) > 0
            ranks = fields["presence"]["level"].round(1) + 2 * is_odd
            places = np.argsort(-ranks, kind="stable")[:_MOST_SHOWN]
        profiles = field_profiles([self._names[at] for at in places.tolist()], fields[places], alerts)
        return sorted(profiles, key=lambda profile: (profile.alert is None, profile.name))

    def adopt(self, columns: Columns) -> None:
        """Start from what a model knows of its fields, as one that was trained in Python has no profiles."""
        rows = columns.known.rows
        if rows < WARM_WINDOWS * WINDOW:
            return
        for own, known, sketch in zip(
            columns.fields, columns.known.fields, columns.known.sketches, strict=True
        ):
            field = self._admit(own.name, known["hash"])
            presence, size = field["presence"], field["size"]
            share = known["seen"] / max(WINDOW, rows - known["first"]) if rows - known["last"] < WINDOW else 0
            presence["windows"], presence["level"], presence["latest"] = WARM_WINDOWS, share, share
            if not sketch.any():  # Version 1 did not count how often a field came.
                presence["usual"] = _UNKNOWN_PRESENCE
            if known["usual_windows"] >= WARM_WINDOWS and not known["nominal"]:
                size["level"] = size["latest"] = known["usual_exponent"] + 0.5
                size["windows"], size["usual"] = WARM_WINDOWS, 1.0
        self._profiles.now["count"] = WARM_WINDOWS * WINDOW

    def carry_over(self) -> None:
        self._groups = []
        for name in GAUGES:
            close(self._fields[name])

    def to_arrays(self) -> Arrays:
        own = self._profiles
        return {
            "about": json_array({"names": self._names, "groups": self._groups, "passed": self._passed}),
            "now": own.now,
            "fields": self._fields,
            "counts": own.counts[: len(self)],
            "usual": own.usual[: len(self)],
        }

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        own, about = self._profiles, from_json_array(arrays["about"])
        self._names, self._passed = about["names"], about["passed"]
        self._groups = [_Group(*group) for group in about["groups"]]
        if len(self) > _MOST_FIELDS:
            raise ValueError("there are too many profiles")
        own.now = restored(arrays, "now", own.now, 1)
        self._hold(
            restored(arrays, "fields", own.fields, len(self)),
            restored(arrays, "counts", own.counts, len(self)),
            restored(arrays, "usual", own.usual, len(self)),
        )


@cache
def _calendar() -> NDArray[np.int64]:
    names = f"{_MONTHS} {_WEEKDAYS}".split()
    spellings = {
        case(name[:size]) for name in names for size in (3, 9) for case in (str, str.lower, str.upper)
    }
    return np.array(sorted(map(hash_text, spellings)), np.int64)


def _gravity(trouble: Trouble) -> tuple[int, str]:
    return _KINDS.index(trouble.kind), trouble.name
