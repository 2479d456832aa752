from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goowe_replay import Rows, SourceError
from goowe_replay.pacing import paced
from goowe_replay.rows import NO_TIME
from goowe_replay.schedule import schedule


def batches(labels, cuts=(), times=None):
    numbers = np.arange(len(labels))
    keys = pa.array([f"k{number}" for number in numbers], pa.string())
    rows = Rows(
        pa.record_batch({"x": numbers * 1.0}),
        pa.array(labels, pa.string()),
        keys,
        10 * numbers if times is None else np.array(times),
    )
    return [rows.slice(start, stop) for start, stop in pairwise([0, *sorted(cuts), len(labels)])]


def records(rounds):
    """Each record as its key, time and label, in the order of the steps, which must have no gaps."""
    sent = []
    for part in rounds:
        rows = zip(part.rows.keys.to_pylist(), part.rows.times, ["features"] * len(part.rows), strict=True)
        labels = zip(part.label_keys.to_pylist(), part.label_times, part.labels.to_pylist(), strict=True)
        by_step = dict(zip(part.feature_steps, rows, strict=True)) | dict(
            zip(part.label_steps, labels, strict=True)
        )
        assert sorted(by_step) == list(range(len(sent), len(sent) + len(part.rows) + len(part.labels)))
        assert [f"k{row}" for row in part.label_row_numbers] == part.label_keys.to_pylist()
        sent += [by_step[step] for step in sorted(by_step)]
    return sent


def plain_schedule(labels, delay, skipped):
    sent = []
    for row in range(len(labels) + delay):
        time = 10 * min(row, len(labels) - 1)
        if row < len(labels):
            sent.append((f"k{row}", time, "features"))
        if row >= delay and labels[row - delay] not in (None, skipped):
            sent.append((f"k{row - delay}", time, labels[row - delay]))
    return sent


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(["a", "b", None]), max_size=30),
    st.integers(0, 35),
    st.lists(st.integers(0, 30), max_size=5),
    st.sampled_from(["a", None]),
)
def test_records_come_in_the_order_of_a_plain_loop_however_the_rows_are_cut(labels, delay, cuts, skipped):
    cuts = [cut for cut in cuts if cut <= len(labels)]
    rounds = list(schedule(batches(labels, cuts), label_delay=delay, skip_label=skipped))
    assert records(rounds) == plain_schedule(labels, delay, skipped)
    assert records(paced(rounds, rate=100, clock=lambda: 0, sleep=id)) == records(rounds)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.integers(-1, 3), st.integers(0, 25), st.sampled_from(["a", "b", None])), max_size=30
    ),
    st.lists(st.integers(0, 30), max_size=9),
    st.sampled_from(["label_times", "due", "delay"]),
)
def test_a_label_with_a_time_follows_all_rows_up_to_that_time(rows, cuts, given_by):
    times = np.cumsum([gap for gap, _, _ in rows], dtype=np.int64)
    waits = np.array([4 if given_by == "delay" else wait for _, wait, _ in rows], np.int64)
    labels = [label for _, _, label in rows]
    [whole] = batches(labels, times=times)
    whole = whole if given_by == "delay" else replace(whole, **{given_by: times + waits})
    parts = [whole.slice(start, stop) for start, stop in pairwise([0, *sorted(cuts), 30])]
    rounds = list(schedule(parts, label_delay=timedelta(milliseconds=4) if given_by == "delay" else 0))

    clock = np.maximum.accumulate(times)
    expected = [(time, 0, row, "features") for row, time in enumerate(clock)]
    expected += [(max(clock[row], times[row] + waits[row]), 1, row, x) for row, x in enumerate(labels) if x]
    assert records(rounds) == [(f"k{row}", time, what) for time, _, row, what in sorted(expected)]
    assert records(paced(rounds, rate=100, clock=lambda: 0, sleep=id)) == records(rounds)


def test_label_times_that_cannot_be_right_are_refused():
    [rows] = batches(["a"] * 500)
    for changes, delay, cause in [
        ({"times": None}, timedelta(days=7), "--time-column"),
        ({"label_times": rows.times}, 5, "give one"),
        ({"label_times": np.where(rows.times == 20, NO_TIME, rows.times)}, 0, "Row 3 has a label, but no"),
        ({"times": rows.times[::-1]}, timedelta(milliseconds=30), "Sort the rows by time"),
    ]:
        with pytest.raises(SourceError, match=cause):
            list(schedule([replace(rows, **changes)], label_delay=delay))


def test_a_fraction_of_the_labels_depends_on_the_seed_alone():
    def sent(seed, cuts=()):
        return records(schedule(batches(["a"] * 4000, cuts), label_fraction=0.25, label_delay=7, seed=seed))

    assert sent(1) == sent(1, [1, 999, 3000]) != sent(2)
    assert len(sent(1)) - 4000 == pytest.approx(1000, abs=100)


def let_out(rows, **pace):
    """When each row is let out, on a clock that only sleeping moves."""
    slept = []
    rounds = paced(schedule(rows), **pace, clock=lambda: sum(slept), sleep=slept.append)
    return np.array([sum(slept) for part in rounds for _ in part.row_numbers])


def test_at_a_rate_no_row_is_early_and_none_is_over_a_tick_late():
    lateness = let_out(batches(["a"] * 2000, [700]), rate=1000) - np.arange(2000) / 1000
    assert -1e-9 <= lateness.min() <= lateness.max() <= 0.0051


def test_the_streams_own_pace_can_be_sped_up_and_a_time_that_runs_backwards_does_not_wait():
    rows = batches(["a"] * 4, [2], times=[5000, 7000, 6000, 15_000])
    assert let_out(rows, speed=2).tolist() == pytest.approx([0, 1, 1, 5])


def test_the_streams_own_pace_needs_times():
    with pytest.raises(SourceError, match="--time-column"):
        let_out([Rows(pa.record_batch({"x": [1.0]}), pa.array(["a"]))], speed=1)
