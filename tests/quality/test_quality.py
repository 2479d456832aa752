import json
from importlib.resources import files

import avro.io
import avro.schema
import numpy as np
import pytest
from sklearn import metrics

from goowe.errors import GooweError
from goowe.quality.baselines import Baselines
from goowe.quality.measures import Measures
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
    total, truth = quality.total(NAMES), (rows[0] == rare, rows[1][:, rare])
    assert total.positive_class == total.rare_class == NAMES[rare]
    called = rows[2] == rare
    assert total.rare_precision == (pytest.approx(truth[0][called].mean()) if called.any() else None)
    assert total.rare_recall == pytest.approx(metrics.recall_score(truth[0], rows[2] == rare))
    assert total.roc_auc == pytest.approx(metrics.roc_auc_score(*truth), abs=1e-4)
    assert total.pr_auc == pytest.approx(metrics.average_precision_score(*truth), abs=2e-3)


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


def test_rows_that_the_baselines_could_not_answer_are_counted_apart():
    rows, apart, without = served(3000, [0.7, 0.3]), Quality(), Quality()
    assert apart.total([]) == Measures()
    for answers in rows[2:]:
        answers[:500] = -1
    rows[2][250:500] = 0  # A model that is older than its baselines answers before they do.
    reports = apart.observe(*rows, NAMES)
    without.observe(*(column[500:] for column in rows), NAMES)
    assert apart.total(NAMES).to_record() == without.total(NAMES).to_record() | {"unscored_rows": 500}
    assert [(r["learned"], r["window"]["rows"]) for r in reports] == [(1000, 500), (2000, 1000), (3000, 1000)]
    json.dumps(reports, allow_nan=False)


@pytest.mark.parametrize("new_codes", [[0, 1, -1], [1, 0, -1], [-1, 0, 1], [2, 0, 1]])
def test_classes_can_be_forgotten_and_renumbered(new_codes):
    quality, new_codes = Quality(), np.array(new_codes, np.int32)
    quality.observe(*served(1500, [0.6, 0.39, 0.01]), NAMES)
    before = quality.total(NAMES)
    quality.renumber(new_codes)
    names = [NAMES[new_codes.tolist().index(code)] for code in range(new_codes.max() + 1)]
    after = quality.total(names)
    assert (after.rows, after.accuracy, after.log_loss) == (before.rows, before.accuracy, before.log_loss)
    assert after.recall_by_class == {name: before.recall_by_class[name] for name in names}
    assert after.roc_auc > 0.8 if sorted(names) == ["a", "b"] else after.roc_auc is None

    restored, fresh, later = Quality(), Quality(), served(1000, [0.5, 0.5], seed=3)
    restored.load_arrays(quality.to_arrays())
    assert restored.recent(names) == quality.recent(names)
    for each in (quality, fresh):
        each.observe(*later, names)
    for name in ("accuracy", "log_loss", "calibration_error", "rows_by_class", "precision_by_class"):
        assert getattr(quality.recent(names), name) == getattr(fresh.recent(names), name)


def test_pooled_measures_equal_those_of_all_the_rows():
    rows, whole, parts = served(3000, [0.8, 0.2]), Quality(), [Quality(), Quality(), Quality()]
    whole.add(*rows)
    parts[0].add(*(column[:700] for column in rows))
    parts[1].add(*(column[700:] for column in rows))
    pooled, expected = Measures.pooled([part.total(NAMES) for part in parts]), whole.total(NAMES)
    for name in ("rows", "accuracy", "log_loss", "majority_accuracy", "rare_recall", "rare_precision"):
        assert getattr(pooled, name) == pytest.approx(getattr(expected, name))


def test_baselines_go_on_after_a_restore_and_a_renumbering():
    first, second, asked = Baselines(), Baselines(), np.array([[0.2, 0.7, 0.1]])
    guesses = first.follow(np.array([-1, 0, 1, 1, 2, -1], np.int32), np.vstack([np.zeros(3), asked]))
    assert guesses.tolist() == [[-1, -1, -1], [1, 1, 2]]
    second.load_arrays(first.to_arrays())
    assert second.follow(np.array([-1], np.int32), asked).tolist() == [[1, 1, 2]]
    second.renumber(np.array([1, 0, -1], np.int32))
    assert second.follow(np.array([-1], np.int32), asked).tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("name", ["drifts", "total/rows", "total/scores", "window/label", "detector"])
def test_damaged_state_is_refused(name):
    quality = Quality()
    quality.observe(*served(5, [0.5, 0.5]), NAMES)
    arrays = quality.to_arrays()
    with pytest.raises(GooweError, match="damaged"):
        Quality().load_arrays(arrays | {name: arrays[name] - 7})
