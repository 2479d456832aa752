"""Budgets and thresholds, from a file of rows to the file of scores."""

import csv
import json

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import parquet

from goowe.cli import main

DAY, START = 86_400_000, 1_704_067_200_000


def write_rows(folder, rows_by_day, shift_by_day=None, as_dates=False):
    """Most come around noon. 1% are frauds, with a larger amount."""
    random = np.random.default_rng(0)
    days = np.repeat(np.arange(len(rows_by_day)), rows_by_day)
    hours = 0 if as_dates else random.normal(0.5, 0.17, len(days)) % 1
    times = np.sort(START + ((days + hours) * DAY).astype(np.int64))
    fraud = random.random(len(days)) < 0.01
    amount = random.normal(size=len(days)) + 3 * fraud + (np.take(shift_by_day, days) if shift_by_day else 0)
    table = pa.table({"time": times, "amount": amount, "fraud": fraud.astype(int)})
    parquet.write_table(table, folder / "rows.parquet")
    return days, fraud


def evaluate(folder, *options, learner="naive-bayes", succeeds=True, times=("--time-column", "time")):
    words = ["evaluate", folder / "rows.parquet", "--target", "fraud", *times, "--learner", learner, *options]
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert (result.exit_code == 0) == succeeds, result.output
    return result.stdout if succeeds else result.stderr


def decide(folder, *rule, **keywords):
    options = "--alert-class", 1, *rule, "--scores", folder / "scores.parquet", "--json"
    measures = json.loads(evaluate(folder, *options, **keywords))["decisions"]
    scores = parquet.read_table(folder / "scores.parquet")
    return scores["alert"].to_numpy(), scores["p_1"].to_numpy(), measures


def test_a_daily_budget_holds_as_traffic_and_scores_change_and_catches_what_hindsight_would(tmp_path):
    traffic, shifts = [6000] * 4 + [20_000] * 2 + [3000] * 6, [0] * 8 + [1] * 2 + [0] * 2
    days, fraud = write_rows(tmp_path, traffic, shifts)
    alerts, scores, measures = decide(tmp_path, "--alert-budget", "100/day")
    assert np.abs(np.bincount(days, alerts)[1:] - 100).max() <= 30
    best = sum(fraud[days == day][np.argsort(-scores[days == day])[:100]].sum() for day in range(1, 12))
    assert (alerts & fraud)[days > 0].sum() >= 0.95 * best
    assert measures["alerts"] == alerts.sum()
    assert measures["precision"] == (alerts & fraud).sum() / alerts.sum()
    assert measures["recall"] == (alerts & fraud).sum() / fraud.sum()


@pytest.mark.parametrize(("learner", "as_dates"), [("last-label", False), ("naive-bayes", True)])
def test_a_budget_holds_where_scores_are_equal_or_times_are_dates(tmp_path, learner, as_dates):
    days, _ = write_rows(tmp_path, [2000] * 8, as_dates=as_dates)
    alerts, *_ = decide(tmp_path, "--alert-budget", "100/day", learner=learner)
    assert np.abs(np.bincount(days, alerts)[2:] - 100).max() <= 30


def test_a_share_needs_no_times_and_a_threshold_is_exact(tmp_path):
    write_rows(tmp_path, [20_000])
    alerts, *_ = decide(tmp_path, "--alert-budget", "2%", times=("--drop", "time"))
    assert abs(alerts.sum() - 400) <= 30
    alerts, scores, _ = decide(tmp_path, "--alert-threshold", 0.2)
    assert alerts.any() and (alerts == (scores >= 0.2)).all()


def test_scores_and_the_summary_show_alerts_and_reasons(tmp_path):
    write_rows(tmp_path, [1000])
    options = "--alert-class", "true", "--alert-threshold", 0.3, "--explain", "alerts"
    assert "100% amount" in evaluate(tmp_path, *options, "--scores", tmp_path / "scores.csv")
    evaluate(tmp_path, *options, "--scores", tmp_path / "scores.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "scores.jsonl").read_text().splitlines()]
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert [(row["alert"] == "true", json.loads(row["reasons"])) for row in rows] == [
        (line["alert"], line["reasons"]) for line in lines
    ]
    assert {(line["alert"], len(line["reasons"])) for line in lines[500:]} == {(False, 0), (True, 1)}


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ("--alert-class 1", "one of --alert-budget"),
        ("--alert-budget 1%", "need --alert-class"),
        ("--alert-class 1 --alert-budget 1% --alert-threshold 0.5", "one of --alert-budget"),
        ("--alert-class 1 --alert-budget 100", "such as 100/day"),
        ("--alert-class 1 --alert-budget 3/fortnight", "The periods are"),
        ("--alert-class 1 --alert-budget 101%", "at most 100%"),
        ("--alert-class 1 --alert-threshold nan", "from 0 to 1"),
        ("--alert-class 1 --alert-budget 9/day", "--time-column"),
        ("--alert-class fraud --alert-budget 1%", "No row has the --alert-class 'fraud'"),
        ("--alert-class 2 --alert-budget 1% --classes 0,1", "not among --classes"),
        ("--explain alerts", "needs --alert-class"),
    ],
)
def test_a_rule_that_cannot_work_is_refused_with_its_cause(tmp_path, options, says):
    write_rows(tmp_path, [300])
    assert says in evaluate(tmp_path, *options.split(), succeeds=False, times=())
