"""Alerts, on made-up payments that go through the real task."""

import json
import pickle
import random

import numpy as np
import pyarrow as pa
import pytest

from goowe.evaluation.prequential import Evaluation
from goowe.model.model import Model
from goowe.task.settings import TaskSettings
from goowe.task.task import Task
from goowe_replay import Rows, open_source
from goowe_replay.schedule import schedule
from tests.task.driver import HOUR, NOW, Driver, Record, label, row

START = 4090  # Of a fault: not at a window's edge.


def payments(rows, seed=0):
    chance = np.random.default_rng(seed)
    amount = chance.lognormal(3.5, 1, rows).round(2)
    return {
        "amount": amount,
        "fee": chance.lognormal(0, 0.5, rows).round(2),
        "country": chance.choice(["DE", "FR", "US", "GB"], rows, p=[0.4, 0.3, 0.2, 0.1]),
        "channel": chance.choice(["web", "shop", "app"], rows),
        "email": np.char.add(np.char.add("ann", chance.integers(0, 10**6, rows).astype(str)), "@example.org"),
        "label": np.where((amount > 80) ^ (chance.random(rows) < 0.02), "fraud", "fine"),
    }


class Run:
    """Feeds tables to one task, a row a second unless told otherwise."""

    def __init__(self, learner="majority", task=None):
        self.evaluation = Evaluation(Model(learner))
        self.evaluation.task = self.task = task or self.evaluation.task
        self.reports = []

    def feed(self, *tables, delay=0, times=None):
        batches, first = [], 0
        for table in tables:
            columns = {name: pa.array(values, from_pandas=True) for name, values in table.items()}
            labels = columns.pop("label").cast(pa.string())
            places = np.arange(first, first := first + len(labels))
            own = 1000 * places if times is None else times[places]
            batches.append(Rows(pa.record_batch(columns), labels, times=NOW + own))
        for step in self.evaluation.run(schedule(batches, label_delay=delay)):
            self.reports += [report["alert"] for report in step.output.metrics if report["event"] == "alert"]
        return self

    @property
    def raised(self):
        return [alert for alert in self.reports if alert["state"] == "open"]

    @property
    def kinds(self):
        return [alert["kind"] for alert in self.raised]


def nulls(table, share=1.0):
    return np.where(np.arange(len(table["fee"])) % 10 < 10 * share, np.nan, table["fee"])


def renamed(table, old, new):
    return {new if name == old else name: values for name, values in table.items()}


@pytest.mark.parametrize(
    ("spoil", "kind", "fields", "said"),
    [
        (lambda t: t | {"amount": t["amount"] * 100}, "field_scale", ["amount"], "times larger"),
        (lambda t: t | {"fee": t["fee"] / 1.609}, "field_scale", ["fee"], "1.6 times smaller"),
        (lambda t: t | {"fee": nulls(t)}, "field_missing", ["fee"], "in 100% of rows, against 0%"),
        (lambda t: t | {"fee": nulls(t, 0.4)}, "field_missing", ["fee"], "in 40% of rows"),
        (
            lambda t: renamed(t, "amount", "sum"),
            "field_missing",
            ["amount", "sum"],
            "'sum' may be its new name",
        ),
        (lambda t: t | {"tip": t["fee"]}, "field_new", ["tip"], "has appeared"),
        (lambda t: t | {"country": np.char.lower(t["country"])}, "field_values", ["country"], "of them new"),
        (
            lambda t: t | {"channel": np.full(len(t["fee"]), "web")},
            "field_values",
            ["channel"],
            "(one value)",
        ),
        (lambda t: t | {"amount": -t["amount"]}, "field_values", ["amount"], "now holds negative numbers"),
        (
            lambda t: t | {"amount": np.char.add(t["amount"].astype(str), " EUR")},
            "field_values",
            ["amount"],
            "now holds text",
        ),
        (lambda t: t | {"email": np.char.upper(t["email"])}, "field_values", ["email"], "of another form"),
        (
            lambda t: t | {"amount": t["fee"], "fee": t["amount"]},
            "fields_swapped",
            ["amount", "fee"],
            "swapped",
        ),
        (
            lambda t: t | {"country": t["channel"], "channel": t["country"]},
            "fields_swapped",
            ["channel", "country"],
            "swapped",
        ),
    ],
)
def test_a_producers_fault_is_named_once_within_a_thousand_rows_and_clears_when_mended(
    spoil, kind, fields, said
):
    run = Run().feed(payments(START), spoil(payments(3000, 1)), payments(1500, 2))
    [alert] = run.raised
    assert (alert["kind"], alert["fields"]) == (kind, fields) and said in alert["message"]
    assert alert["before"] != alert["after"]
    assert START - 600 < alert["learned_before"] <= START < alert["rows"] <= START + 1000
    assert [each["state"] for each in run.reports] == ["open", "ended"] and not run.task.summary().alerts
    assert run.reports[1]["cleared_time"] > NOW + 1000 * (START + 3000)


def test_neither_alerts_nor_profiles_hold_a_value():
    spoiled = payments(1000, 1) | {"email": np.full(1000, "ann1@example.org")}
    task = Run().feed(payments(START), spoiled).task
    summary = task.summary()
    assert summary.profiles[0].name == "email" and summary.profiles[0].alert == "field_values"
    assert "example" not in json.dumps(summary.to_record())
    assert b"example" not in pickle.dumps(task.alerts.to_arrays())


def test_a_change_is_accepted_only_once_it_has_lasted_in_rows_and_in_time():
    cents = payments(25_000, 1)
    tables = payments(START), cents | {"amount": cents["amount"] * 100}
    assert [each["state"] for each in Run().feed(*tables).reports] == ["open", "accepted"]
    assert [each["state"] for each in Run().feed(*tables, times=np.arange(30_000)).reports] == ["open"]


def test_a_spell_that_keeps_coming_back_becomes_usual():
    batch = payments(1000, 1) | {"channel": np.full(1000, "batch")}
    run = Run().feed(*[table for night in range(8) for table in (payments(4000, night), batch)])
    assert run.kinds == ["field_values"] * 3


@pytest.mark.parametrize("rows_a_day", [300, 5000, 40_000])
def test_seasons_calendars_counters_and_bursts_raise_nothing(rows_a_day):
    rows, chance = 90_000, np.random.default_rng(3)
    days, table = np.arange(rows) / rows_a_day, payments(rows)
    wave = np.sin(2 * np.pi * days)
    table |= {
        "amount": table["amount"] * 1.5**wave,
        "hour": (24 * days).astype(int) % 24,
        "weekday": np.array(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])[days.astype(int) % 7],
        "year": 2023 + (np.arange(rows) > 50_000),
        "serial": np.arange(rows) + 10**6,
        "seconds": 1_700_000_000 + (86_400 * days).astype(int),
        "coupon": np.where(chance.random(rows) < 0.1 + 0.08 * wave, 5.0, np.nan),
        "price": 100 * np.exp(np.cumsum(chance.normal(0, 0.01, 301)))[np.arange(rows) // 300],
    }
    for start in chance.integers(0, rows, 10):  # One customer's burst.
        table["email"][start : start + 250], table["country"][start : start + 250] = "bot", "US"
    assert Run().feed(table, delay=200, times=(24 * HOUR * days).astype(np.int64)).raised == []


def test_a_rare_field_is_missed_once_it_owes_many_values():
    table = payments(30_000)
    rare = (np.arange(30_000) < 20_000) & (np.random.default_rng(0).random(30_000) < 0.02)
    run = Run().feed(table | {"coupon": np.where(rare, 5.0, np.nan)})
    assert [(alert["kind"], alert["fields"]) for alert in run.raised] == [("field_missing", ["coupon"])]


def test_hundreds_of_fields_that_go_at_once_make_one_short_alert():
    chance = np.random.default_rng(0)
    wide = {f"f{number}": chance.random(1400) for number in range(300)}
    run = Run().feed(payments(1400) | wide, payments(800, 1))
    [alert] = run.raised
    assert len(alert["fields"]) == 10 and alert["message"].endswith("and 296 more.")
    assert len(run.task.summary().profiles) == 40


def test_names_that_keep_changing_raise_few_alerts():
    run = Run().feed(*(payments(1000, day) | {f"day{day}": np.ones(1000)} for day in range(40)))
    assert 0 < len(run.raised) <= 6 and run.raised[-1]["rows"] < 10_000


def test_flipped_labels_are_named_with_the_point_to_go_back_to():
    flipped = payments(1000, 1)
    flipped["label"] = np.where(flipped["label"] == "fine", "fraud", "fine")
    run = Run("goowe").feed(payments(START), flipped, payments(12_000, 2))
    alert = run.raised[0]
    assert alert["kind"] == "labels_contradict" and alert["rows"] < START + 200
    assert START - 20 < alert["learned_before"] <= START
    assert "class_shares" in run.kinds and not run.task.summary().alerts


def test_scores_that_shift_are_named():
    cents = payments(1000, 1)
    run = Run("goowe").feed(payments(8000), cents | {"amount": cents["amount"] * 100}, delay=2000)
    assert (
        run.kinds[:2] == ["field_scale", "scores"] and "mean score of the class" in run.raised[1]["message"]
    )


def test_a_rare_class_raises_nothing_until_it_stops_coming():
    table = payments(150_000)
    rare = (np.random.default_rng(1).random(150_000) < 0.005) & (np.arange(150_000) < 120_000)
    [alert] = Run().feed({"fee": table["fee"], "label": np.where(rare, "fraud", "fine")}).raised
    assert alert["kind"] == "class_shares" and "'fraud'" in alert["message"] and alert["rows"] > 120_000


def with_labels_for(share, table):
    kept = np.random.default_rng(5).random(len(table["label"])) < share
    return table | {
        "label": [name if sent else None for name, sent in zip(table["label"], kept, strict=True)]
    }


def test_a_dead_label_feed_is_named_within_ten_of_its_longest_gaps():
    alive = with_labels_for(0.05, payments(START))
    heard = np.flatnonzero([name is not None for name in alive["label"]])
    run = Run().feed(alive, with_labels_for(0, payments(3000, 1)), with_labels_for(0.05, payments(500, 2)))
    assert run.kinds == ["labels_stopped"] and run.reports[-1]["state"] == "ended"
    assert run.raised[0]["rows"] - heard[-1] <= 10 * np.diff(heard).max()


def test_a_label_feed_that_thins_out_is_named_but_a_burst_of_rows_or_a_weekend_is_not():
    steady, thin = with_labels_for(0.5, payments(10_000)), with_labels_for(0.1, payments(4000, 1))
    assert Run().feed(steady, thin).kinds == ["label_rate"]
    gaps = np.repeat([1000, 200, 48 * HOUR, 1000], [10_000, 3999, 1, 4000])
    assert Run().feed(steady, thin, with_labels_for(0.5, payments(4000, 2)), times=gaps.cumsum()).kinds == []


def test_labels_whose_keys_never_match_are_named_long_before_their_window_closes():
    driver = Driver("majority").send(
        *(each for i in range(200) for each in (row(i, i), label(f"0{i}", 1, i)))
    )
    assert [alert.kind for alert in driver.task.summary().alerts] == ["labels_unjoined"]
    batches = [range(start, start + 400) for start in range(0, 4000, 400)]
    early = Driver("majority")
    for batch in batches:  # A producer's batch of labels lands before that of their rows.
        early.send(*(label(i, 1, i) for i in batch), *(row(i, i) for i in batch))
    assert not early.task.alerts.raised


def eventful():
    chance, records = random.Random(0), []
    for i in range(7000):
        amount, time = chance.random(), 1000 * i
        fields = {
            "amount": amount * (100 if 2050 < i < 3000 else 1),
            "kind" if i < 4000 else "sort": f"k{i % 3}",
        }
        records.append(row(i, time, **fields))
        if 1500 < i < 1700 and i % 3 == 0:
            records.append(Record(0, b"bad", b'{"secret": ', NOW + time))
        if not 5000 < i < 5500:
            records.append(label(i, (amount > 0.8) ^ (i > 6000) if i != 3333 else "other", time))
    return records


def test_alerts_do_not_depend_on_steps_or_restarts():
    records, chance = eventful(), random.Random(1)
    whole, cut, start = Driver().send(*records), Driver(), 0
    while start < len(records):
        cut.send(*records[start : (start := start + chance.choice([1, 7, 199, 900]))])
        if chance.random() < 0.3:
            cut.restart()
    assert cut.metrics == whole.metrics and cut.task.summary() == whole.task.summary()
    alerts = {each["alert"]["kind"]: each["alert"] for each in whole.metrics if each["alert"]}
    assert alerts.keys() >= {
        "dead_letters",
        "field_scale",
        "field_missing",
        "labels_stopped",
        "labels_contradict",
    }
    assert (
        "not valid JSON" in alerts["dead_letters"]["message"] and alerts["dead_letters"]["state"] == "ended"
    )


@pytest.mark.parametrize("with_profiles", [True, False])
def test_after_a_warm_start_live_rows_are_held_against_the_history(tmp_path, with_profiles):
    history = Run().feed(payments(START)).task
    (history if with_profiles else history.model).save(tmp_path / "model")

    def warm(table):
        return Run(task=Task.warm_start(tmp_path / "model", None, TaskSettings(), {})).feed(table)

    live = payments(1000, 1)
    assert warm(live).raised == []
    assert warm(live | {"amount": live["amount"] * 100}).kinds == ["field_scale"]
    assert warm(renamed(live, "fee", "fees")).raised[0]["message"].count("'fees' may be its new name") == 1


@pytest.mark.parametrize("name", ["agrawal", "led-plain", "stagger"])
def test_a_stationary_generator_raises_nothing(name):
    evaluation = Evaluation(Model("goowe"))
    evaluation.finish(schedule(open_source(name, limit=100_000).batches()))
    assert evaluation.task.summary().profiles and not evaluation.task.alerts.raised
