"""A pipeline's past, from samples of its output topics: it outlives any worker."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Message
from confluent_kafka.admin import AdminClient
from numpy.typing import NDArray

from goowe.kafka.dead_letters import Refused
from goowe.kafka.messages import headers_of
from goowe.kafka.sampling import Plan, Sample
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import Cluster
from goowe.quality.measures import Measures
from goowe.records.framing import BadRecord
from goowe.records.read import read_value
from goowe.task.join.join import REPORT_EVERY

Counts = NDArray[np.int64]
Point = dict[str, Any]

POINTS = 200
MOST_MEMBERS, MOST_DRIFTS, MOST_LETTERS = 32, 100, 20
_LEAST_RARE = 30  # Rows of the rare class in a point; fewer would draw noise.
_ROWS, _RIGHT, _RARE_ROWS, _RARE_CALLED, _RARE_RIGHT = 0, slice(1, 4), 4, 5, 6


class Report(NamedTuple):
    """Running totals, so that the measures between any two reports are exact however far apart they are."""

    model: int
    time: float
    total: Counts
    window: Counts
    rare_class: str | None
    drift: dict[str, Any] | None


class Vote(NamedTuple):
    model: int
    time: float
    learned: int
    shares: dict[str, float]  # By kind, or by member where all are of one kind.


class Past(NamedTuple):
    reports: Sequence[Report] = ()
    votes: Sequence[Vote] = ()
    letters: Sequence[dict[str, Any]] = ()  # The latest first, without their keys, values and headers.


class Timeline:
    def __init__(self, cluster: Cluster) -> None:
        self._schemas = Schemas(cluster, keep_waiting=lambda: False)
        self._reports = Sample(cluster, "metrics", self._reading(report_of), Plan(POINTS, 4000, 4000))
        self._votes = Sample(cluster, "weights", self._reading(_vote), Plan(POINTS, 4000, 2 * POINTS))
        self._letters = Sample(cluster, "dead-letters", _letter, Plan(0, 2 * MOST_LETTERS, 2 * MOST_LETTERS))

    def read(self, admin: AdminClient) -> Past:
        letters = sorted(self._letters.read(admin), key=lambda letter: letter["time"])[::-1]
        return Past(self._reports.read(admin), self._votes.read(admin), letters[:MOST_LETTERS])

    def _reading[Item](self, parse: Callable[[Any, float], Item | None]) -> Callable[[Message], Item | None]:
        def read(message: Message) -> Item | None:
            try:
                return parse(read_value(message.value(), headers_of(message), self._schemas), _time(message))
            except BadRecord, KeyError, TypeError, ValueError:  # Another program wrote it.
                return None

        return read


def _time(message: Message) -> float:
    return message.timestamp()[1] / 1000


def _letter(message: Message) -> dict[str, Any]:
    letter = Refused.from_message(message)
    return {"time": _time(message)} | {
        name: getattr(letter, name) for name in ("topic", "partition", "offset", "cause")
    }


def report_of(record: Mapping[str, Any], time: float) -> Report | None:
    if record["event"] not in ("report", "drift"):
        return None
    total, window = Measures.from_record(record["total"]), Measures.from_record(record["window"])
    rare = total.rare_class
    return Report(
        record["partition"], time, _counts(total, rare), _counts(window, rare), rare, record["drift"]
    )


def _counts(measures: Measures, rare: str | None) -> Counts:
    shares = measures.accuracy, measures.majority_accuracy, measures.last_label_accuracy
    rows, called = (
        each.get(rare or "", 0) for each in (measures.rows_by_class, measures.predictions_by_class)
    )
    right = round(rows * measures.recall_by_class.get(rare or "", 0))
    return np.array([measures.rows, *(round(measures.rows * (s or 0)) for s in shares), rows, called, right])


def _vote(record: Mapping[str, Any], time: float) -> Vote:
    members = record["members"]
    is_mixed = len({member["kind"] for member in members}) > 1
    sizes: Any = Counter()
    for member in members:
        sizes[member["kind"] if is_mixed else f"{member['kind']} {member['id']}"] += abs(member["weight"])
    whole, heaviest = sizes.total() or 1, dict(sizes.most_common(MOST_MEMBERS))
    shares = {name: round(size / whole, 4) for name, size in sizes.items() if name in heaviest}
    return Vote(record["partition"], time, record["learned"], shares)


def _in_time(reports: Sequence[Report]) -> list[Report]:
    """All models' reports by time. Each model's keep their order, though its workers' clocks may differ."""
    latest: dict[int, float] = {}
    timed = []
    for report in reports:
        latest[report.model] = max(report.time, latest.get(report.model, 0))
        timed.append(report._replace(time=latest[report.model]))
    return sorted(timed, key=lambda report: report.time)


def _gains(reports: Sequence[Report], rare: str | None) -> Iterator[tuple[int, Report, Counts]]:
    """Each report, with all models' scored labels by then, and what its model has counted since its last."""
    firsts = {report.model: report for report in reversed(reports)}
    scored = sum(int(each.total[_ROWS] - each.window[_ROWS]) for each in firsts.values())
    last: dict[int, Report] = {}
    for report in reports:
        before = last.get(report.model)
        if before is None or report.total[_ROWS] < before.total[_ROWS]:
            before = report._replace(total=report.total - report.window)
        gain = report.total - before.total
        if not rare == report.rare_class == before.rare_class:
            gain[_RARE_ROWS:] = 0
        scored, last[report.model] = scored + int(gain[_ROWS]), report
        yield scored, report, gain


def _gathered(
    gains: Sequence[tuple[int, Report, Counts]], least_rows: float, least_rare: int
) -> Iterator[tuple[int, float, Counts]]:
    counts: Any = 0
    for scored, report, gain in gains:
        counts = counts + gain
        if report.drift is None and counts[_ROWS] >= least_rows and counts[_RARE_ROWS] >= least_rare:
            yield scored, report.time, counts
            counts = 0


def _point(x: int, time: float, counts: Counts, values: Sequence[float | None]) -> Point:
    return {"x": x, "time": time, "labels": int(counts[_ROWS]), "values": values}


def _accuracies(x: int, time: float, counts: Counts) -> Point:
    return _point(x, time, counts, (counts[_RIGHT] / counts[_ROWS]).round(4).tolist())


def _rare_measures(x: int, time: float, counts: Counts) -> Point:
    rows, called, right = counts[_RARE_ROWS:].tolist()
    return _point(x, time, counts, [round(right / of, 4) if of else None for of in (called, rows)])


def quality_over_time(
    reports: Sequence[Report], total: Measures, recent: Measures, now: float, latest: int | None
) -> dict[str, list[Point]]:
    """Points by labels scored, over all of them or the `latest` so many. The last point is `recent`."""
    rare, models = total.rare_class, len({report.model for report in reports})
    gains = list(_gains(_in_time(reports), rare))
    end = max(total.rows, gains[-1][0] if gains else 0)
    gains = [each for each in gains if latest is None or each[0] > end - latest]
    least_rows = max((end - gains[0][0]) / POINTS if gains else 0, 0.9 * REPORT_EVERY * models)
    accuracy, of_rare = (list(_gathered(gains, least_rows, least)) for least in (0, _LEAST_RARE))
    current = end, now, _counts(recent, rare)
    if recent.rows:
        accuracy = [*(each for each in accuracy if each[0] < end), current]
    if current[2][_RARE_ROWS] >= (_LEAST_RARE if of_rare else 1):
        of_rare = [*(each for each in of_rare if each[0] < end), current]
    drifts = [
        {"x": x, "time": report.time, "model": report.model, **report.drift}
        for x, report, _ in gains
        if report.drift
    ]
    return {
        "accuracy": [_accuracies(*each) for each in accuracy],
        "rare": [_rare_measures(*each) for each in of_rare],
        "drifts": drifts[-MOST_DRIFTS:],
    }


def votes_over_time(votes: Sequence[Vote], latest: int | None) -> list[Point]:
    """One model's, by labels learned. Those that a rollback took back stay counted, so that x only rises."""
    points, taken_back = list[Point](), 0
    for before, vote in zip([*votes[:1], *votes], votes, strict=False):
        taken_back += max(0, before.learned - vote.learned)
        points.append({"x": vote.learned + taken_back, "time": vote.time, "shares": vote.shares})
    points = [point for point in points if latest is None or point["x"] > points[-1]["x"] - latest]
    stride = (points[-1]["x"] - points[0]["x"]) // POINTS + 1 if points else 1
    return list({point["x"] // stride: point for point in points}.values())
