"""The charts' points, from the reports of real tasks."""

import random

import pytest

from goowe.operations.timeline import Vote, quality_over_time, report_of, votes_over_time
from goowe.quality.measures import Measures
from tests.task.driver import Driver, label, row


def model_that_turns(seed):
    """A tenth of the labels are "rare"; from the 6,000th on they have nothing to do with the row."""
    chance, records = random.Random(seed), []
    for i in range(10_500):
        rare = chance.random() < 0.1
        x = chance.gauss(9 * (rare if i < 6000 else chance.random() < 0.1), 1)
        records += [row(i, i, x=x), label(i, "rare" if rare else "usual", i)]
    return Driver("naive-bayes").send(*records)


@pytest.mark.parametrize("every", [1, 2])
def test_models_are_pooled_exactly_however_thin_their_reports_and_the_last_point_is_current(every):
    drivers = [model_that_turns(seed) for seed in (1, 2)]
    reports = [
        report_of(record | {"partition": model}, record["learned"] + model / 2)
        for model, driver in enumerate(drivers)
        for record in driver.metrics
        if record["event"] != "report" or (record["learned"] // 1000 - 1) % every == 0
    ]
    reports = [report for report in reports if report]
    summaries = [driver.task.summary() for driver in drivers]
    total, recent = (
        Measures.pooled([getattr(each, span) for each in summaries]) for span in ("quality", "recent")
    )
    charts = quality_over_time(reports, total, recent, 1e9, None)

    *past, last = charts["accuracy"]
    assert (last["x"], last["labels"], last["values"][0]) == (total.rows, 2000, round(recent.accuracy, 4))
    assert past[-1]["x"] == sum(point["labels"] for point in past)
    assert past[1]["values"][0] > 0.99 > 0.9 > past[-1]["values"][0]
    assert min(charts["rare"][1]["values"]) > 0.97 > 0.3 > charts["rare"][-1]["values"][1]
    rises = [drift for drift in charts["drifts"] if drift["direction"] == "rose"]
    assert len(rises) == sum(each.error_rises for each in summaries) >= 2
    latest = quality_over_time(reports, total, recent, 1e9, 5000)["accuracy"]
    assert latest[-1] == last and latest[0]["x"] > total.rows - 5000


def test_the_vote_goes_on_to_the_right_after_a_rollback():
    votes = [Vote(0, at, learned, {"a": 1}) for at, learned in enumerate([100, 200, 300, 200, 300])]
    assert [(point["x"], point["time"]) for point in votes_over_time(votes, None)] == [
        (100, 0),
        (200, 1),
        (300, 3),
        (400, 4),
    ]
