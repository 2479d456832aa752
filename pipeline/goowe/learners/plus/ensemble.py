"""The state of goowe-plus: its members, and the parts that they share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from goowe.learners.plus.balance import Balance
from goowe.learners.plus.members.base import Member, Row
from goowe.learners.plus.scaler import Scaler
from goowe.learners.plus.served import ServedScores
from goowe.learners.plus.stacker import Stacker
from goowe.learners.trees.forest import forests_in
from goowe.learners.weighting.weight_log import WeightRecorder
from goowe.native.structs import Floats, Ints, Struct, address_of
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Saved, Stateful

if TYPE_CHECKING:
    from goowe.learners.plus.events.gate import Gate

# On two cores some members go AHEAD, and relay their scores to the others BEHIND.
ALONE, AHEAD, BEHIND = range(3)
# The words of a member's entry in `Ensemble.calls`: three addresses, its first column, and a flag.
STATE, SCORE, LEARN, COLUMN, MOMENTARY, CALL_SIZE = range(6)
_STEADIEST = "additive-slow"


class Ensemble(Struct, Stateful):
    scaler: Scaler
    balance: Balance
    served: ServedScores
    stacker: Stacker
    steadiest: int  # Its column, or -1.
    rescores: int
    muted: Ints  # Columns, like `momentary`, `unsampled` and `relayed`.
    muted_count: int
    momentary: Ints
    momentary_count: int
    unsampled: Ints
    unsampled_count: int

    row: Row
    log: WeightRecorder
    answered: int  # Predictions written in this call.
    previewed: int  # Whether the last step scored a row outside the stream, and its scores are still in hand.
    role: int
    calls: Ints  # (call_count, CALL_SIZE): the members that run in this role
    call_count: int
    relayed: Ints
    relayed_count: int
    relay: Floats  # (scorings, classes, relayed_count)
    relay_place: int

    def __init__(
        self,
        members: dict[str, Member],
        kinds: tuple[str, ...],
        muted: set[str],
        seed: int,
        gate: Gate | None,
        rescore: bool,
    ) -> None:
        self.gate, self.rescores = gate, int(rescore)
        self.momentary = _columns([member for member in members.values() if member.is_momentary])
        self.members, self.stacker = members, Stacker(len(kinds), self.momentary)
        self.scaler, self.balance, self.served = Scaler(), Balance(seed), ServedScores(self.stacker.width)
        self.log, self.forests = WeightRecorder(), list(forests_in(self))
        self.steadiest = kinds.index(_STEADIEST) if _STEADIEST in kinds else -1
        self.muted = np.flatnonzero([kind in muted for kind in kinds])
        self.unsampled = _columns([member for member in members.values() if member.learns_every_row])
        self.relayed = _columns([member for member in members.values() if member.runs_ahead])
        self.muted_count, self.unsampled_count = len(self.muted), len(self.unsampled)
        self.relayed_count, self.momentary_count = len(self.relayed), len(self.momentary)

    def take_role(self, role: int) -> None:
        calls = [
            [*map(address_of, (member, *member.kernels())), member.columns.start, member.is_momentary]
            for member in self.members.values()
            if role in (ALONE, AHEAD if member.runs_ahead else BEHIND)
        ]
        self.role, self.calls, self.call_count = role, np.array(calls, np.int64), len(calls)
        self.relay, self.relay_place, self.previewed = np.zeros(0), 0, 0

    def parts(self) -> dict[str, Stateful]:
        shared = {name: getattr(self, name) for name in ("scaler", "balance", "served", "stacker")}
        shared |= {"events": self.gate} if self.gate else {}
        return shared | {f"members.{name}": member for name, member in self.members.items()}

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        saved.require(self.balance.classes or not self.balance.learned, "balance.learned")

    def _prepare(self) -> None:
        self.row = Row(self.scaler, self.stacker.width, self.classes)
        for member in self.members.values():
            member.connect(self.members)
        self.take_role(ALONE)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.take_role(ALONE)  # The copy's members lie elsewhere.


def _columns(members: list[Member]) -> Ints:
    return np.array([column for member in members for column in member.columns], np.int64)
