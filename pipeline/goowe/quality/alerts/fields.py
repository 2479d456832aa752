"""Alerts about fields: which have profiles, and what their gauges mean, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.features.columns import Columns
from goowe.features.profile import absence, usual_fields
from goowe.limits import MAX_FEATURES
from goowe.quality.alerts import field_counts as counting
from goowe.quality.alerts.alert import Alert, Change, Cleared, FieldProfile, Raised, percent, rounded
from goowe.quality.alerts.detectors import LEVEL_WINDOWS, MOMENT, WARM_WINDOWS, WINDOW, close, restored
from goowe.quality.alerts.field_counts import BINS, FIELD, GAUGES, NONE, Profiles, Rows
from goowe.records.cells import HASH, SCATTER, dotted_name
from goowe.records.decode import Decoded
from goowe.records.options import RecordOptions
from goowe.storage.archive import Arrays, from_json_array, json_array
from goowe.values import quote

_MOST_FIELDS = 2 * MAX_FEATURES
_MOST_NAMED, _MOST_OPEN, _MOST_SHOWN = 10, 8, 40
_IDLE_WINDOWS = 25
# Where this many fields have come and gone of late, names are data: a new one must last before it is judged.
_PASSING_FIELDS, _PROBATION = 3, 100 * WINDOW
_KINDS = ("fields_swapped", "field_missing", "field_new", "field_scale", "field_values")


class FieldWatcher:
    def __init__(self) -> None:
        self._names: list[str] = []
        # For each open alert: its kind, the fields that it names, and those that keep it open.
        self._groups: list[tuple[str, list[str], list[str]]] = []
        self._passed: list[int] = []  # The rows at which the latest passing fields went.
        self._rows = Rows()
        own = self._profiles = Profiles()
        own.scatter, own.now = SCATTER, np.zeros(1, MOMENT)
        own.suspects = np.zeros(counting.SUSPECTS, np.int64)
        own.roots = np.zeros((counting.SUSPECTS + 1, 2 * BINS), np.float32)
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
        own.slots = np.full(counting.SLOTS, NONE, np.int32)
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
        """Fields that turn odd in one way at one time share an alert, which clears when the last is well."""
        fields, troubles = self._fields, self._troubles(options)
        accepted = {
            self._names[at] for name in GAUGES for at in np.flatnonzero(fields[name]["accepted"]).tolist()
        }
        self._settle_accepted()
        for group in self._groups.copy():
            kind, named, members = group
            # A field stays with its alert while it is odd at all, unless a swap or its absence explains it.
            left = [name for name in members if name in troubles and not _replaces(troubles[name][0], kind)]
            if kind == "field_new" and set(members) - set(left) - accepted:
                self._passed = [*self._passed, self._count][-_PASSING_FIELDS:]
            if not left:
                self._groups.remove(group)
                yield Cleared(arrival, kind, named, "ended" if accepted.isdisjoint(members) else "accepted")
            members[:] = left
        covered = {name for _, _, members in self._groups for name in members}
        for kind in _KINDS:
            new = {name: at for name, (own, at) in troubles.items() if own == kind and name not in covered}
            if kind == "fields_swapped":
                new |= self._partners(new)
                covered.update(new)
            alike = [group for group in self._groups if group[0] == kind]
            if len(alike) >= _MOST_OPEN:
                alike[-1][2].extend(new)
            elif new:
                alert = self._alert(kind, sorted(new.values(), key=self._names.__getitem__))
                self._groups.append((kind, alert.fields, sorted(new)))
                yield Raised(arrival, alert)

    def _partners(self, swapped: dict[str, int]) -> dict[str, int]:
        fields = self._fields
        places = np.flatnonzero(np.isin(fields["hash"], fields["partner"][list(swapped.values())]))
        return {self._names[at]: at for at in places.tolist()}

    def _troubles(self, options: RecordOptions) -> dict[str, tuple[str, int]]:
        """The kind of alert that each odd field calls for, and the field's place."""
        fields = self._fields
        presence, swap, size, forms, tokens = (fields[name]["open"] > 0 for name in GAUGES)
        fell = fields["presence"]["latest"] < fields["presence"]["level"]
        conditions = [swap, presence & fell, presence, size & ~forms, size | forms | tokens]
        kinds = np.select(conditions, list(range(len(_KINDS))), -1)
        return {
            self._names[at]: (_KINDS[kinds[at]], at)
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

    def _alert(self, kind: str, places: list[int]) -> Alert:
        field, names = self._fields[places[0]], [self._names[at] for at in places]
        subject, named = f"The field {quote(names[0])}", 1
        before, after = self._contents(places[0])
        if kind == "fields_swapped":
            partner = next((at for at in places if self._fields["hash"][at] == field["partner"]), places[-1])
            names.insert(1, names.pop(places.index(partner)))
            message, named = (
                f"The fields {quote(names[0])} and {quote(self._names[partner])} seem to be swapped: "
                f"{quote(names[0])} held {before}, and now holds {after}.",
                2,
            )
        elif kind in ("field_missing", "field_new"):
            shares = field["presence"]["level"], field["presence"]["latest"]
            if kind == "field_new":
                before, after = (f"in {percent(share)} of rows" for share in shares)
                message = f"{subject} has appeared: it was {before}, and is now {after}."
            else:
                before, after = (f"null or absent in {percent(1 - share)} of rows" for share in shares)
                message = f"{subject} was {before}, and is now {after}{self._successor(places[0])}"
        elif kind == "field_scale":
            level, latest = field["size"]["level"], field["size"]["latest"]
            before, after = (f"around {rounded(_size(octaves))}" for octaves in (level, latest))
            factor, side = rounded(_size(abs(latest - level)), 2), "larger" if latest > level else "smaller"
            message = (
                f"{subject} has changed scale: its numbers were {before}, and are now {after}, about "
                f"{factor} times {side}. Its unit may have changed."
            )
        else:
            if field["novel"] >= 0.05:
                after += f", {percent(field['novel'])} of them not seen before"
            message = f"{subject} has changed its values: it held {before}, and now holds {after}."
        if others := names[named:]:
            more = f" and {len(others) - 3:,} more" if len(others) > 3 else ""
            message += f" Likewise {', '.join(map(quote, others[:3]))}{more}."
        odd = [field[name] for name in GAUGES if field[name]["open"] or field[name]["streak"]]
        learned = min((int(gauge["learned_before"]) for gauge in odd), default=0)
        return Alert(kind, names[:_MOST_NAMED], message, before, after, learned)

    def _contents(self, place: int) -> tuple[str, str]:
        field, usual = self._fields[place], self._profiles.usual[place]
        words, size = float(usual[counting.WORDS : counting.OCTAVES].sum()), field["size"]
        commonest = float(usual[: counting.FORMS].max())
        return (
            _contents(words, usual[counting.TIME], size["level"], field["usual_distinct"], commonest),
            _contents(field["words"], field["times"], size["latest"], field["distinct"], field["commonest"]),
        )

    def _successor(self, place: int) -> str:
        """The end of a sentence about a missing field, with a guess at its new name."""
        fields, gauges = self._fields, self._fields["presence"]
        rising = (gauges["latest"] > gauges["level"]) & (gauges["open"] + gauges["streak"] > 0)
        new = np.flatnonzero(rising & (self._count - fields["born"] < 2 * WARM_WINDOWS * WINDOW))[:200]
        ending = absence(self._names[place], tuple(self._names[at] for at in new.tolist()))
        if ending == "." and len(new):
            usual = self._profiles.usual
            overlap = np.sqrt(usual[new] * usual[place]).sum(axis=1) / max(usual[place].sum(), 1e-9)
            if overlap.max() > 0.7:
                return f"; {quote(self._names[new[overlap.argmax()]])} may be its new name."
        return ending

    def profiles(self) -> list[FieldProfile]:
        """Those with alerts, and then the commonest."""
        fields = self._fields
        alerts = {name: kind for kind, _, members in self._groups for name in members}
        places = np.arange(len(self))
        if len(self) > _MOST_SHOWN:
            is_odd = sum(fields[name]["open"] for name in GAUGES) > 0
            places = np.argsort(-fields["presence"]["level"].round(1) - 2 * is_odd, kind="stable")[
                :_MOST_SHOWN
            ]
        shown = fields[places]
        presence, size = shown["presence"], shown["size"]
        figures = np.column_stack(
            [
                *(places, presence["windows"], shown["words"], shown["times"], size["windows"]),
                *(presence["latest"], presence["level"], size["latest"], size["level"]),
                *(shown["distinct"], shown["usual_distinct"]),
            ]
        )
        profiles = []
        for at, windows, words, times, sized, *rest in figures.tolist():
            if windows:
                name, kind = (
                    self._names[int(at)],
                    "text" if words > 0.5 else "time" if times > 0.5 else "number",
                )
                missing = (round(1 - share, 4) for share in rest[:2])
                sizes = (float(f"{_size(x):.3g}") if sized and kind == "number" else None for x in rest[2:4])
                profiles.append(
                    FieldProfile._make(
                        [name, kind, *missing, *sizes, *map(round, rest[4:]), alerts.get(name)]
                    )
                )
        return sorted(profiles, key=lambda profile: (profile.alert is None, profile.name))

    def adopt(self, columns: Columns) -> None:
        """Start from what a model knows of its fields, as one that was trained in Python has no profiles."""
        for place in np.flatnonzero(usual_fields(columns.known)).tolist():
            known = columns.known.fields[place]
            if columns.known.rows - known["last"] > WINDOW:
                continue
            field = self._admit(columns.fields[place].name, known["hash"])
            share = min(1.0, known["seen"] / (known["last"] - known["first"] + 1))
            field["presence"][["windows", "level", "latest"]] = WARM_WINDOWS, share, share
            if known["usual_windows"] >= WARM_WINDOWS and not known["nominal"]:
                octaves = known["usual_exponent"] + 0.5
                field["size"][["windows", "level", "latest", "usual"]] = WARM_WINDOWS, octaves, octaves, 1.0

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
        self._groups = [(kind, named, members) for kind, named, members in about["groups"]]
        if len(self) > _MOST_FIELDS:
            raise ValueError("there are too many profiles")
        own.now = restored(arrays, "now", own.now, 1)
        self._hold(
            *(restored(arrays, name, getattr(own, name), len(self)) for name in ("fields", "counts", "usual"))
        )


def _replaces(kind: str, earlier: str) -> bool:
    return kind != earlier and (kind in _KINDS[:2] or earlier in _KINDS[1:3])


def _size(octaves: float) -> float:
    return 2 ** min(float(octaves), 1023)


def _contents(words: float, times: float, octaves: float, distinct: float, commonest: float) -> str:
    if times > 0.5:
        return "times"
    numbers = f"numbers around {rounded(_size(octaves))}" if distinct > 2.5 else "numbers"
    form = "text" if words > 0.99 else numbers if words < 0.01 else f"numbers and {percent(words)} text"
    if commonest > 0.995:
        return f"{form} (one value)"
    count = "over 100" if distinct > 100 else f"about {distinct:.0f}"
    return f"{form} ({count} values" + (
        f", the commonest in {percent(commonest)})" if commonest > 0.08 else ")"
    )
