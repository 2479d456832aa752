"""What is kept for the pages stays small, and stays true."""

from itertools import pairwise

import numpy as np
import pytest

from goowe.learners.base import WeightLog
from goowe.task.inputs import DeadLetter, Output
from goowe.worker.watch import MOST_DRIFTS, MOST_LETTERS, MOST_MEMBERS, POINTS, Watch

MEMBERS = 100
WEIGHTS = np.arange(MEMBERS) * (-1.0) ** np.arange(MEMBERS)


def totals(rows):
    return {"rows": rows, "accuracy": 0.9, "majority_accuracy": 0.5, "last_label_accuracy": 0.25}


def output(first, last):
    learned = np.arange(first + 100, last + 1, 100)
    member, weight = np.tile(np.arange(MEMBERS), len(learned)), np.tile(WEIGHTS, len(learned))
    log = WeightLog(learned, MEMBERS * np.arange(len(learned) + 1), member, member % 2, member, weight)
    reports = [
        {"learned": at, "window": totals(1000), "total": totals(at), "drift": drift}
        for at in range(first + 1000, last + 1, 1000)
        for drift in (None, {"direction": "rose"})
    ]
    return Output(None, [log], reports, [DeadLetter(0, first, "bad", b"key", b"secret", ())] * 50)


def test_a_long_run_is_kept_in_few_points_that_span_it_evenly():
    watch, end = Watch(), 3_000_000
    watch.committed(0, {"learned": 0, "quality": totals(0)}, None, ("even", "odd"))
    for first in range(0, end, 10_000):
        watch.committed(0, {}, output(first, first + 10_000), ("even", "odd"))
    history = watch.histories[0]
    for trace in history.scores, history.votes:
        assert [point.learned for point in trace.recent] == list(range(end, 0, -1000))[:POINTS][::-1]
        marks = [0, *(point.learned for point in trace.whole), end]
        assert POINTS <= len(trace.whole) <= 2 * POINTS
        assert max(after - before for before, after in pairwise(marks)) < 2 * end / POINTS
    assert all(10 * scores.model == 9 * scores.rows for scores in history.scores.whole)
    vote = history.votes.whole[-1]
    assert sorted(vote.member) == list(range(MEMBERS - MOST_MEMBERS, MEMBERS))
    assert np.abs(vote.weight).sum() + vote.rest == np.abs(WEIGHTS).sum()
    assert history.shares_by_kind() == pytest.approx({"even": 2450 / 4950, "odd": 2500 / 4950})
    assert (len(history.drifts), history.drift_counts["rose"]) == (MOST_DRIFTS, end // 1000)
    assert len(history.letters) == MOST_LETTERS
    assert "secret" not in repr(history.letters)
    watch.forget(0)
    assert not watch.histories
