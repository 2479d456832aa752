"""Reasons name the cause, are of the model that served the row, and change nothing."""

import json
from dataclasses import replace

import numpy as np
import pytest

from goowe import Classifier
from goowe.learners import LEARNERS
from goowe.records.options import RecordOptions
from tests.task.driver import HOUR, NOW, Driver, decoder, label, raw, row

WORDS = ["coffee", "books", "train", "ticket", "shoes", "market", "station", "lunch", "flowers"]
RULE = {"alert_class": "fraud", "alert_budget": "20/day"}


def timed(key, time, fields):
    return row(key, time)._replace(value=json.dumps(fields).encode())


def payments(count, delay=20, with_events=True):
    """Frauds are at the terminal T3, or have a large amount, or speak of vouchers."""
    random, records, labels = np.random.default_rng(1), [], []
    for key in range(count):
        cause = random.choice(["", "terminal", "amount", "note"], p=[0.91, 0.03, 0.03, 0.03])
        time, words = key * HOUR // 10, [*random.choice(WORDS, 3), *["Voucher!"] * (cause == "note")]
        fields = {
            "terminal": "T3" if cause == "terminal" else f"T{random.integers(4, 40)}",
            "amount": round(random.lognormal(3, 0.3) * (20 if cause == "amount" else 1), 2),
        }
        fields |= {"note": " ".join(words), "time": NOW + time} if with_events else {}
        records.append(timed(f"{key}-{cause}", time, fields))
        labels.append((f"{key}-{cause}", "fraud" if cause else "ok"))
        records += [label(*labels[key - delay], time)] if key >= delay else []
    return records


class Deciding(Driver):
    def __init__(self, learner="goowe-plus", with_events=True, learner_settings=None, **settings):
        options = RecordOptions(time_field="time") if with_events else None
        super().__init__(learner, learner_settings, options=options, **settings)
        self.decisions = []

    def send(self, *records):
        step, outputs = self.task.step, []
        self.task.step = lambda batch: outputs.append(step(batch)) or outputs[0]
        super().send(*records)
        del self.task.step
        (output,) = outputs
        for at in range(len(output.predictions.places)):
            alert = output.alerts is not None and bool(output.alerts[at])
            self.decisions.append((alert, (output.reasons or {}).get(at, [])))
        return self

    def ask(self, record):
        return self.task.ask(decoder(self.task.model.options).features(raw([record]))).records()[0]


def test_the_first_reason_is_the_cause_and_history_and_text_are_put_in_words():
    driver = Deciding(explain="alerts", **RULE).send(*payments(5000))
    firsts = [
        (key.decode().partition("-")[2], reasons[0])
        for (key, *_), (alert, reasons) in list(zip(driver.predictions, driver.decisions, strict=True))[2500:]
        if alert and not key.endswith(b"-")
    ]
    assert len(firsts) > 150
    assert np.mean([cause == reason["field"] for cause, reason in firsts]) > 0.95
    texts = {reason["text"] for _, reason in firsts}
    assert {"terminal: 5 of its last 5 labels were fraud", 'note: the word "Voucher"'} <= texts
    assert all(reason["value"] > 100 for cause, reason in firsts if cause == reason["field"] == "amount")
    assert set(list(driver.task.summary().decisions.importance)[:3]) == {"terminal", "amount", "note"}


@pytest.mark.parametrize(
    ("learner", "with_events", "settings"),
    [
        ("goowe-plus", True, None),
        ("goowe-plus", False, {"history_mb": 0}),
        ("goowe", False, {"chunk_size": 100}),
    ],
)
def test_no_cut_restart_or_question_changes_an_alert_or_a_reason_and_reasons_change_no_score(
    learner, with_events, settings
):
    records, random = payments(1100, with_events=with_events), np.random.default_rng(2)
    records[700:700] = [records[690], row("bad")._replace(value=b"{")]
    whole = Deciding(learner, with_events, settings, explain="alerts", **RULE).send(*records)
    cut = Deciding(learner, with_events, settings, explain="alerts", **RULE)
    for turn, part in enumerate(np.split(np.arange(len(records)), np.sort(random.choice(len(records), 90)))):
        if turn % 40 == 20:
            cut.restart()
        cut.ask(records[0])
        cut.send(*(records[at] for at in part))
    plain = Deciding(learner, with_events, settings, **RULE).send(*records)

    assert sum(bool(reasons) for _, reasons in whole.decisions) > 20
    assert (cut.decisions, cut.metrics) == (whole.decisions, whole.metrics)
    assert cut.task.summary().decisions == whole.task.summary().decisions
    assert [alert for alert, _ in plain.decisions] == [alert for alert, _ in whole.decisions]
    assert (plain.predictions, plain.weights) == (whole.predictions, whole.weights)
    assert (cut.predictions, cut.weights) == (whole.predictions, whole.weights)


def test_a_question_gets_what_the_row_then_gets():
    records, driver = payments(1300), Deciding(**RULE)
    driver.send(*records[:-200]).task.settings = replace(driver.task.settings, explain="all")
    for record in records[-200:]:
        answer = record.side or driver.ask(record)
        driver.send(record)
        if not record.side:
            alert, reasons = driver.decisions[-1]
            assert answer["alert"] == alert
            # The running averages of one member have taken the row in by the time that it is explained.
            assert answer["reasons"][:1] == [
                first | {"effect": pytest.approx(first["effect"], abs=0.01)} for first in reasons[:1]
            ]
            assert answer["probabilities"] == driver.predictions[-1][2]
    assert {alert for alert, _ in driver.decisions[-100:]} == {False, True}


def test_the_measures_count_rows_since_the_class_was_set_as_their_labels_come():
    records, driver = payments(1500, with_events=False), Deciding("naive-bayes", False)
    driver.send(*records[:600]).task.settings = replace(driver.task.settings, **RULE)
    first = len(driver.decisions)
    driver.send(*records[600:])
    alerts = np.array([alert for alert, _ in driver.decisions])
    fraud = np.array([not key.endswith(b"-") for key, *_ in driver.predictions])
    (report,) = (each["decisions"] for each in driver.metrics if each["event"] == "report")
    for counts, labelled in (report, 1000), (driver.task.summary().decisions.to_record(), 1480):
        assert (counts["rows"], counts["alerts"]) == (labelled + 20 - first, alerts[: labelled + 20].sum())
        assert counts["precision"] == (alerts & fraud)[:labelled].sum() / alerts[:labelled].sum()
        assert counts["recall"] == (alerts & fraud)[:labelled].sum() / fraud[first:labelled].sum()


@pytest.mark.parametrize("learner", sorted(set(LEARNERS) - {"majority", "last-label"}))
def test_every_learner_names_the_field_that_decides(learner):
    random = np.random.default_rng(3)
    x = {name: random.normal(size=1600) for name in ("noise", "size", "more")}
    model = Classifier(learner).fit(
        x, np.where(x["size"] > 1, "large", np.where(x["size"] < -1, "small", "ok"))
    )
    before, asked = model.predict_proba(x), {"noise": 0.5, "size": 2.5, "more": -0.5}
    first = model.explain_one(asked)[0]
    assert (first["field"], first["value"], first["text"]) == ("size", 2.5, "size: 2.5")
    assert first["effect"] > 1 and model.explain_one(asked, "ok")[0]["effect"] < -1
    assert (model.predict_proba(x) == before).all()


def test_effects_add_up_to_the_change_in_the_log_odds():
    x = {name: np.random.default_rng(seed).normal(size=500) for seed, name in enumerate("ab")}
    model = Classifier("naive-bayes").fit(x, x["a"] + x["b"] > 0)
    known, unknown = (
        model.predict_proba_one(each) for each in ({"a": 0.7, "b": 0.5}, {"a": None, "b": None})
    )
    change = np.log(known[True] / known[False]) - np.log(unknown[True] / unknown[False])
    assert sum(why["effect"] for why in model.explain_one({"a": 0.7, "b": 0.5})) == pytest.approx(
        change, 1e-3
    )


def test_odd_values_give_sound_reasons():
    driver = Deciding(explain="all", **RULE)
    assert driver.ask(timed("first", 0, {"time": NOW}))["reasons"] == []
    driver.send(*payments(150))
    odd = [
        {},
        {"note": "voucher " * 9000},
        {"note": "券券 \x00 \U0001f600"},
        {"amount": 1e300},
        {"terminal": [1]},
    ]
    driver.send(*(timed(at, 0, each | {"time": NOW}) for at, each in enumerate(odd)))
    reasons = [reason for _, reasons in driver.decisions[-5:] for reason in reasons]
    assert reasons and all(len(json.dumps(reason, allow_nan=False)) < 600 for reason in reasons)
