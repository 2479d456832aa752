"""What the worker has committed lately, for its web pages. Commit threads write it, and the pages read it."""

import time
from collections import deque
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import WeightLog
from goowe.task.inputs import DeadLetter, Output
from goowe.task.join.join import REPORT_EVERY

Point = TypeVar("Point")

POINTS = 200
MOST_MEMBERS = 32
MOST_DRIFTS = 100
MOST_LETTERS = 20
_ORIGIN_BYTES = 20


class Trace(Generic[Point]):
    """Points by labels learned: the latest closely, and all since the start ever more thinly."""

    def __init__(self) -> None:
        self.recent: deque[Point] = deque(maxlen=POINTS)
        self.whole: list[Point] = []
        self._stride = 1
        self._first = self._recent_due = self._whole_due = 0

    @property
    def due(self) -> int:
        """No point is wanted before this many labels."""
        return min(self._recent_due, self._whole_due)

    def add(self, learned: int, point: Point) -> None:
        if learned >= self._recent_due:
            self.recent.append(point)
            self._recent_due = learned - learned % REPORT_EVERY + REPORT_EVERY
        if learned >= self._whole_due:
            if not self.whole:
                self._first = learned
            elif len(self.whole) == 2 * POINTS:
                self.whole, self._stride = self.whole[::2], max(1, (learned - self._first) // POINTS)
            self.whole.append(point)
            self._whole_due = learned + self._stride


class Scores(NamedTuple):
    """Running totals, so that the accuracy between any two points is exact however thin they are."""

    learned: int
    rows: int
    model: int
    majority: int
    last_label: int

    @classmethod
    def of(cls, learned: int, totals: dict[str, Any]) -> "Scores":
        rows = totals["rows"]
        model, majority, last = totals["accuracy"], totals["majority_accuracy"], totals["last_label_accuracy"]
        if not rows:
            return cls(learned, 0, 0, 0, 0)
        return cls(learned, rows, round(model * rows), round(majority * rows), round(last * rows))


class Vote(NamedTuple):
    """The members' weights at one moment."""

    learned: int
    member: NDArray[np.int64]
    kind: NDArray[np.int64]
    weight: NDArray[np.float64]
    rest: float = 0.0  # The absolute weight of the members that are left out.

    @classmethod
    def of(cls, log: WeightLog, report: int) -> "Vote":
        part = slice(log.starts[report], log.starts[report + 1])
        return cls(int(log.learned[report]), log.member[part], log.kind[part], log.weight[part])

    def kept(self) -> "Vote":
        """The heaviest members, in arrays of their own."""
        learned, member, kind, weight, _ = self
        if len(weight) <= MOST_MEMBERS:
            return Vote(learned, member.copy(), kind.copy(), weight.copy())
        sizes = np.abs(weight)
        top = np.argpartition(sizes, -MOST_MEMBERS)[-MOST_MEMBERS:]
        return Vote(learned, member[top], kind[top], weight[top], float(sizes.sum() - sizes[top].sum()))


class Letter(NamedTuple):
    """A dead letter without its key, value and headers."""

    time: float
    side: int
    offset: int
    cause: str
    origin: bytes  # Means something only where the record was repartitioned.

    @classmethod
    def of(cls, letter: DeadLetter) -> "Letter":
        origin = (letter.headers[-1][1] or b"") if letter.headers else b""
        return cls(time.time(), letter.side, letter.offset, letter.cause, origin[:_ORIGIN_BYTES])


class History:
    """One partition's, since this worker took it."""

    def __init__(self, summary: dict[str, Any], kinds: tuple[str, ...]) -> None:
        self.summary, self.kinds = summary, kinds
        self.window: dict[str, Any] | None = None
        self.start = Scores.of(summary["learned"], summary["quality"])
        self.scores: Trace[Scores] = Trace()
        self.votes: Trace[Vote] = Trace()
        self.vote: Vote | None = None
        self.drifts: deque[dict[str, Any]] = deque(maxlen=MOST_DRIFTS)
        self.drift_counts = {"rose": 0, "fell": 0}
        self.letters: deque[Letter] = deque(maxlen=MOST_LETTERS)

    def add(self, output: Output) -> None:
        for report in output.metrics:
            self.window, learned = report["window"], report["learned"]
            if drift := report["drift"]:
                self.drifts.append(drift | {"learned": learned, "time": time.time()})
                self.drift_counts[drift["direction"]] += 1
            else:
                self.scores.add(learned, Scores.of(learned, report["total"]))
        for log in output.weights:
            while (at := int(log.learned.searchsorted(self.votes.due))) < len(log.learned):
                vote = Vote.of(log, at)
                self.votes.add(vote.learned, vote.kept())
            if len(log.learned):
                self.vote = Vote.of(log, len(log.learned) - 1)
        self.letters.extend(map(Letter.of, output.dead_letters[-MOST_LETTERS:]))

    def shares_by_kind(self) -> dict[str, float]:
        """Each kind's share of the latest absolute weights."""
        if (vote := self.vote) is None:
            return {}
        sums = np.bincount(vote.kind, np.abs(vote.weight), len(self.kinds))
        return dict(zip(self.kinds, (sums / (sums.sum() or 1)).tolist(), strict=True))


class Watch:
    def __init__(self) -> None:
        self.histories: dict[int, History] = {}

    def committed(
        self, partition: int, summary: dict[str, Any], output: Output | None, kinds: tuple[str, ...]
    ) -> None:
        """Called after a recovery, and on the commit thread for each step or snapshot. It must be quick."""
        history = self.histories.get(partition)
        if history is None:
            history = self.histories[partition] = History(summary, kinds)
        if output is not None:
            history.add(output)
        history.summary = summary

    def forget(self, partition: int) -> None:
        self.histories.pop(partition, None)
