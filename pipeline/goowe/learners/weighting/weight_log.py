"""Collecting a WeightLog from inside a kernel."""

import numpy as np

from goowe.learners.base import WeightLog
from goowe.native.structs import Floats, Ints, Struct, inlined

_NONE = np.zeros(0, np.int64)
NO_WEIGHTS = WeightLog(_NONE, np.zeros(1, np.int64), _NONE, _NONE, _NONE, np.zeros(0))


class WeightRecorder(Struct):
    """Call `reserve`, let a kernel call `begin_report` and `report_member`, then `take` the log."""

    reports: int
    entries: int
    report_room: int
    entry_room: int
    heads: Ints  # (report_room, 2): labels learned, first entry
    members: Ints  # (entry_room, 3): id, kind, age
    weights: Floats

    def reserve(self, reports: int, members: int) -> None:
        """Start a log of at most `reports` reports, of at most `members` members each."""
        if reports > self.report_room or reports * members > self.entry_room:
            self.report_room, self.entry_room = reports, reports * members
            self.heads = np.empty((reports, 2), np.int64)
            self.members = np.empty((reports * members, 3), np.int64)
            self.weights = np.empty(reports * members)

    def take(self) -> WeightLog:
        reports = self.reports
        if not reports:
            return NO_WEIGHTS
        entries, self.reports, self.entries = self.entries, 0, 0
        if reports > self.report_room or entries > self.entry_room:
            raise RuntimeError("More weights were reported than were reserved.")
        member, kind, age = self.members[:entries].T.copy()
        starts = np.append(self.heads[:reports, 1], entries)
        return WeightLog(
            self.heads[:reports, 0].copy(), starts, member, kind, age, self.weights[:entries].copy()
        )


@inlined()
def report_is_due(learned: int, report_every: int, members_changed: bool) -> bool:
    return report_every > 0 and (members_changed or learned % report_every == 0)


@inlined()
def begin_report(log: WeightRecorder, learned: int) -> None:
    if log.reports < log.report_room:
        log.heads[2 * log.reports] = learned
        log.heads[2 * log.reports + 1] = log.entries
    log.reports += 1


@inlined()
def report_member(log: WeightRecorder, member: int, kind: int, age: int, weight: float) -> None:
    if log.entries < log.entry_room:
        log.members[3 * log.entries] = member
        log.members[3 * log.entries + 1] = kind
        log.members[3 * log.entries + 2] = age
        log.weights[log.entries] = weight
    log.entries += 1
