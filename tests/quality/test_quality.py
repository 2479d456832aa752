import json
from importlib.resources import files

import avro.io
import avro.schema
import numpy as np
import pytest
from sklearn import metrics

from goowe.errors import GooweError
from goowe.quality.quality import Quality

NAMES = ["a", "b", "c", "d"]


def served(rows, shares, seed=0, skill=1.5):
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), rows, p=shares).astype(np.int32)
    scores = np.exp(random.normal(size=(rows, len(shares))) + skill * np.eye(len(shares))[labels]) * shares
    probabilities = (scores / scores.sum(axis=1, keepdims=True)).astype(np.float32)
    last = np.append(-1, labels[:-1]).astype(np.int32)
    return labels, probabilities, probabilities.argmax(axis=1).astype(np.int32), np.zeros_like(last), last


def drifting():
    parts = [served(3000, [0.5, 0.5], 1, skill=3), served(3000, [0.3, 0.3, 0.4], 2, skill=0)]
    parts[0] = (parts[0][0], np.pad(parts[0][1], ((0, 0), (0, 1))), *parts[0][2:])
    return [np.concatenate(columns) for columns in zip(*parts, strict=True)]


def reference(labels, probabilities, predicted, majority, last):
    precision, recall, f_measure, _ = metrics.precision_recall_fscore_support(
        labels, predicted, labels=np.unique(labels), zero_division=0
    )
    hit, confidence = labels == predicted, probabilities.max(axis=1).astype(float)
    gaps = np.bincount(np.minimum(confidence * 10, 9).astype(int), confidence - hit)
    return {
        "rows": len(labels),
        "accuracy": hit.mean(),
        "kappa": metrics.cohen_kappa_score(labels, predicted),
        "temporal_kappa": 1 - (~hit).sum() / (labels != last).sum(),
        "precision": precision.mean(),
        "recall": recall.mean(),
        "f_measure": f_measure.mean(),
        "g_mean": recall.prod() ** (1 / len(recall)),
        "log_loss": metrics.log_loss(labels, probabilities),
        "calibration_error": np.abs(gaps).sum() / len(labels),
        "majority_accuracy": (labels == majority).mean(),
        "last_label_accuracy": (labels == last).mean(),
    }


@pytest.mark.parametrize("shares", [[0.7, 0.3], [0.4, 0.3, 0.2, 0.1]])
def test_the_window_and_the_total_match_scikit_learn(shares):
    rows = served(3000, shares)
    report = Quality().observe(*rows, NAMES)[-1]
    for span, start in [("total", 0), ("window", 2000)]:
        expected = reference(*(column[start:] for column in rows))
        assert {name: report[span][name] for name in expected} == pytest.approx(expected, abs=1e-6)
    recalls = metrics.recall_score(rows[0], rows[2], average=None)
    assert report["total"]["recall_by_class"] == pytest.approx(dict(zip(NAMES, recalls, strict=False)))
    assert (report["total"]["roc_auc"] is None) == (len(shares) > 2)


@pytest.mark.parametrize("shares", [[0.998, 0.002], [0.002, 0.998], [0.6, 0.4]])
def test_the_areas_take_the_rarer_class_as_positive(shares):
    rows, rare, quality = served(100_000, shares, skill=3), np.argmin(shares), Quality()
    quality.observe(*rows, NAMES)
    total, truth = quality.totals(NAMES), (rows[0] == rare, rows[1][:, rare])
    assert total["positive_class"] == NAMES[rare]
    assert total["roc_auc"] == pytest.approx(metrics.roc_auc_score(*truth), abs=1e-4)
    assert total["pr_auc"] == pytest.approx(metrics.average_precision_score(*truth), abs=2e-3)


def test_nothing_depends_on_the_cuts_on_later_classes_or_on_a_restore():
    rows, whole, cut, reports = drifting(), Quality(250), Quality(250), []
    for part in np.split(np.arange(6000), np.sort(np.random.default_rng(0).integers(1, 6000, 200))):
        labels, probabilities, *answers = (column[part] for column in rows)
        classes = 2 if (part < 3000).all() else 3
        reports += cut.observe(labels, probabilities[:, :classes].copy(), *answers, NAMES[:classes])
        arrays, cut = cut.to_arrays(), Quality(250)
        cut.load_arrays(arrays)
    assert reports == whole.observe(*rows, NAMES)
    np.testing.assert_equal(cut.to_arrays(), whole.to_arrays())


def test_a_rise_in_the_error_is_one_event_and_every_report_fits_the_schema():
    quality = Quality()
    reports = quality.observe(*drifting(), NAMES)
    (event,) = [report for report in reports if report["event"] == "drift"]
    assert 3000 < event["learned"] < 3100 and event["drift"]["direction"] == "rose" and quality.drifts == 1
    assert [r["learned"] for r in reports if r["event"] == "report"] == list(range(1000, 6001, 1000))
    schema = avro.schema.parse((files("goowe_schemas") / "metrics.avsc").read_text())
    for report in reports:
        assert avro.io.validate(schema, report | {"partition": 0, "learner": "goowe", "join": {"joined": 1}})


def test_a_null_prediction_is_wrong_and_undefined_measures_are_null():
    quality, none = Quality(), np.array([-1], np.int32)
    assert quality.totals([])["accuracy"] is None
    quality.observe(np.zeros(1, np.int32), np.zeros((1, 1), np.float32), none, none, none, NAMES)
    total = json.loads(json.dumps(quality.totals(NAMES), allow_nan=False))
    assert (total["accuracy"], total["g_mean"], total["roc_auc"]) == (0, 0, None)
    assert total["log_loss"] == pytest.approx(15.94, abs=0.01)


@pytest.mark.parametrize("name", ["counters", "tallies", "entries", "detector"])
def test_damaged_state_is_refused(name):
    arrays = Quality().to_arrays()
    with pytest.raises(GooweError, match="damaged"):
        Quality().load_arrays(arrays | {name: arrays[name] - 7})
