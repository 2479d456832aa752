"""The event tier's state: how it starts, widens and is saved."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from goowe.learners.plus.events import sleep
from goowe.learners.plus.events.blend import Blend, solve
from goowe.learners.plus.events.boosting import Boosting, add_up_all
from goowe.learners.plus.events.fields import NONE, Fields, reads_as_text
from goowe.learners.plus.events.gate import MEMBERS
from goowe.learners.plus.events.history import History
from goowe.learners.plus.events.network import Network
from goowe.learners.plus.events.pairs import Pairs
from goowe.learners.plus.events.replay import Replay
from goowe.learners.plus.events.row import (
    BOOSTED,
    CODES,
    FIRST_TIER,
    KEYS,
    MEMBER_COUNT,
    MEMO_BASE,
    MOST_TEXT_TERMS,
    PLACES,
    TERMS,
    Row,
)
from goowe.learners.plus.events.scout import Scout
from goowe.learners.plus.events.sparse import Sparse
from goowe.learners.plus.events.steps import TierState, take_steps
from goowe.learners.plus.events.text import Tokeniser, characters
from goowe.learners.plus.events.waiting import Waiting
from goowe.learners.raw import RawRows
from goowe.learners.weighting.weight_log import WeightRecorder
from goowe.limits import MAX_CLASSES
from goowe.storage.archive import Arrays
from goowe.storage.arrays import CLASSES, MOST_ROWS, NO_FEATURES, Field, Saved, Stateful, counter

_PRIOR = np.array([0.1, 0.25, 0.3, 0.15, 0.2, 0.6, 0.6])
_PRIOR_ON_TRIAL = np.array([0.5, 0.1, 0.15, 0.1, 0.15, 0.6, 0.6])


class Tier(Stateful):
    def __init__(self, history_mb: float, muted: set[str], seed: int) -> None:
        self._muted = sum(1 << number for number, member in enumerate(MEMBERS) if member in muted)
        self.state = state = TierState()
        state.seed = seed = seed % 2**31 * 64
        state.fields, state.history, state.replay, state.scout = (
            Fields(),
            History(history_mb),
            Replay(),
            Scout(),
        )
        state.network, state.boosting, state.blend = Network(seed + 8), Boosting(seed + 16), Blend()
        state.linear, state.pairs, state.waiting = Sparse(seed, is_text=False), Pairs(), Waiting()
        state.words, state.letters = Sparse(seed + 24, True, 1.0), Sparse(seed + 32, True, 0.5)
        state.row, state.tokeniser, state.terms = Row(), Tokeniser(), np.zeros(TERMS + KEYS + CODES, np.int32)

    @property
    def history(self) -> History:
        return self.state.history

    @property
    def reads_first_tier(self) -> bool:
        return bool(self.state.blend.awake >> FIRST_TIER & 1)

    def found(self) -> dict[int, str]:
        """The columns that have a history of their own, or are read as text."""
        fields = self.state.fields
        ids = [one for one, other in fields.key_places.tolist() if one != NONE and other == NONE]
        found = {int(fields.column[place]): "id" for place in ids}
        return found | {
            int(fields.column[place]): "text"
            for place in range(fields.places)
            if reads_as_text(fields, place, fields.kind[place])
        }

    def parts(self) -> dict[str, Stateful]:
        return {name: part for name, part in sorted(vars(self.state).items()) if isinstance(part, Stateful)}

    def _fields(self) -> dict[str, Field]:
        return {
            **dict.fromkeys(("rows", "learned", "labels_before"), counter()),
            "muted": counter(2**MEMBER_COUNT - 1),
            "slots": counter(MAX_CLASSES),
            "places": counter(PLACES),
            "usual": counter(MAX_CLASSES - 1),
            "slot_of": Field((CLASSES,), 0, MAX_CLASSES - 1, np.int64),
            "shares": Field((MAX_CLASSES,), 0, 2),
            "turns": Field((MEMBER_COUNT,), 0, MOST_ROWS, np.int64),  # When each last woke or fell asleep.
        }

    def _pack(self) -> Arrays:
        return {
            name: np.asarray(getattr(self.state, name), field.dtype) for name, field in self._fields().items()
        }

    def _unpack(self, arrays: Arrays) -> None:
        for name, array in arrays.items():
            setattr(self.state, name, array if array.ndim else array.item())

    def _size_parts(self, places: int, slots: int) -> None:
        state = self.state
        state.fields.places = state.replay.places = state.scout.places = places
        state.replay.label_count = slots

    def widen(self, nominal: NDArray[np.bool_], classes: int) -> None:
        """Only the parts that must change are touched, as some are large."""
        state = self.state
        if not hasattr(self, "nominal"):
            for part in self.parts().values():
                part.widen(NO_FEATURES, 0)
            blank = {name: field.blank({"classes": 0}) for name, field in self._fields().items()}
            self._become(blank, NO_FEATURES, 0)
        free = np.flatnonzero(state.fields.column == NONE)[: len(nominal) - self.features]
        state.fields.column[free] = self.features + np.arange(len(free))
        vacant = np.setdiff1d(np.arange(MAX_CLASSES), state.slot_of)[: classes - self.classes]
        state.slot_of = np.append(state.slot_of, vacant)
        places, slots = (
            int(free.max(initial=state.places - 1)) + 1,
            int(vacant.max(initial=state.slots - 1)) + 1,
        )
        self._size_parts(places, slots)
        if places > state.places:
            state.replay.widen(NO_FEATURES, 0)
        if slots > state.slots:
            for part in state.network, state.boosting, state.blend:
                part.widen(NO_FEATURES, slots)
            if state.blend.awake >> BOOSTED & 1:
                add_up_all(state.boosting, state.replay)
        state.places, state.slots = places, slots
        self._become({}, nominal, classes)

    def select(self, features: NDArray[np.int64], classes: NDArray[np.int64]) -> None:
        state, fields = self.state, self.state.fields
        for place in np.flatnonzero((fields.column != NONE) & ~np.isin(fields.column, features)):
            fields.free(place)
        used = fields.column != NONE
        fields.column[used] = np.searchsorted(features, fields.column[used])
        waiting = np.setdiff1d(np.arange(len(features)), fields.column)[: state.places - used.sum()]
        fields.column[np.flatnonzero(~used)[: len(waiting)]] = waiting
        state.slot_of = state.slot_of[classes]
        self._become({}, self.nominal[features], len(classes))

    def load(self, saved: Saved, nominal: NDArray[np.bool_], classes: int) -> None:
        arrays = saved.read(self._fields(), {"classes": classes})
        places, slots = int(arrays["places"]), int(arrays["slots"])
        saved.require(arrays["slot_of"] < slots, "slot_of")
        saved.require(arrays["usual"] < max(slots, 1), "usual")
        self._size_parts(places, slots)
        for name, part in self.parts().items():
            part.load(saved.part(name), NO_FEATURES, slots)
        state, fields = self.state, self.state.fields
        saved.require(fields.column < np.where(np.arange(PLACES) < places, len(nominal), 0), "fields.column")
        saved.require(state.network.started <= state.replay.input_count + 1, "network.started")
        saved.require(state.boosting.splits[:, :, 0] < state.replay.width, "boosting.splits")
        self._become(arrays, nominal, classes)
        add_up_all(state.boosting, state.replay)
        if changed := [member for member in range(MEMBER_COUNT) if (state.muted ^ self._muted) >> member & 1]:
            state.muted = self._muted
            woken = (
                [FIRST_TIER] if not state.blend.awake >> FIRST_TIER & 1 else []
            )  # It may be all that is left.
            sleep.wake(state, woken + [member for member in changed if not state.muted >> member & 1])
            sleep.put_to_sleep(state, [member for member in changed if state.muted >> member & 1])

    def _prepare(self) -> None:
        state, column = self.state, self.state.fields.column
        state.features, state.classes, state.is_nominal = (
            self.features,
            self.classes,
            self.nominal.astype(np.uint8),
        )
        state.place_of = np.full(self.features, NONE)
        state.place_of[column[column != NONE]] = np.flatnonzero(column != NONE)
        if self.nominal.any():
            state.tokeniser.characters = characters()

    def start(self, on_trial: bool, labels: int) -> None:
        blend = self.state.blend
        blend.awake, self.state.muted = 2**MEMBER_COUNT - 1 & ~self._muted, self._muted
        blend.prior[:] = _PRIOR_ON_TRIAL if on_trial else _PRIOR
        self.state.labels_before = labels
        solve(blend)

    def run(
        self,
        raw: RawRows,
        begin: int,
        end: int,
        answers: NDArray[np.float64],
        log: WeightRecorder,
        take: Callable[..., int] = take_steps,
    ) -> None:
        """`take` stands in for the kernel where rows are explained."""
        state, rows = self.state, max(len(answers), 1)
        size = MEMO_BASE + 2 * state.places + MEMBER_COUNT * state.slots
        state.history.reserve(rows * KEYS)
        if getattr(state, "answers", None) is not answers or state.log is not log:
            state.answers, state.log = answers, log
        state.answered = 0
        while begin < end:
            raw.reserve_memos(rows * size + 2 * MOST_TEXT_TERMS)
            begin = take(state, raw, begin, end, len(raw.memos) - size - 2 * MOST_TEXT_TERMS)

    def review(self) -> None:
        sleep.review(self.state)
