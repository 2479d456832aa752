"""What goowe-plus does that other learners do not. test_invariants.py and test_values.py cover it too."""

import numpy as np
import pytest

from benchmarks.accuracy import average_precision
from goowe.errors import GooweError
from goowe.learners import create_learner
from goowe.learners.base import PREDICT, Steps
from goowe.learners.plus import two_cores
from goowe.learners.plus.learner import GoowePlus
from goowe.learners.plus.members import KINDS
from goowe.learners.plus.served import ROOM
from tests.learners.driving import Stream, assert_same_arrays, drifting_stream, drive

NAME = "goowe-plus"


def sticky(rows):
    """Labels come in runs of about 50. Two numbers give them away 76% of the time."""
    random = np.random.default_rng(0)
    y = np.cumsum(random.random(rows) < 0.02) % 2
    side = random.choice([-1, 1], rows)
    return Stream(np.column_stack([side, side * (y - 0.5 + random.normal(size=rows) * 0.7)]), y)


def weight_of_latest_labels(run):
    weights = dict(zip(KINDS, run.reports[-1][-1], strict=True))
    return weights["last-label"] + weights["recent-labels"]


def take(learner, stream, rows, labels, serial=None):
    serial = np.arange(len(stream.y)) if serial is None else serial
    return learner.run(Steps(stream.x, serial, np.asarray(rows, np.int32), np.asarray(labels, np.int32)))


def widened(stream):
    learner = create_learner(NAME)
    learner.widen(stream.nominal, int(stream.y.max()) + 1)
    return learner


def test_prompt_labels_are_leaned_on():
    stream = sticky(6000)
    assert drive(NAME, stream).accuracy(stream, 2000) > 0.97


@pytest.mark.parametrize("delay", [500, 3 * ROOM])
def test_late_labels_are_not_leaned_on_even_when_they_outlast_the_kept_scores(delay):
    stream = sticky(6000 + 4 * delay)
    run = drive(NAME, stream, delay)
    # It may be negative, to offset other members that follow the latest labels.
    assert weight_of_latest_labels(run) < 0.2
    assert run.accuracy(stream, 3000 + 3 * delay) > 0.7


def test_labels_may_come_out_of_order_or_never_however_the_steps_are_cut():
    stream, random = sticky(9000), np.random.default_rng(1)
    rows = np.arange(9000)
    labelled = rows[random.random(9000) < 0.6]
    lag = np.where(random.random(len(labelled)) < 0.1, 7000, random.integers(0, 300, len(labelled)))
    order = np.argsort(np.append(rows, labelled + lag + 0.5), kind="stable")
    row, label = (
        np.append(rows, labelled)[order],
        np.append(np.full(9000, PREDICT), stream.y[labelled])[order],
    )
    whole, learner, answers = widened(stream), widened(stream), []
    expected = take(whole, stream, row, label).probabilities
    for part in np.array_split(np.arange(len(row)), 7):
        answers.append(take(learner, stream, row[part], label[part]).probabilities)
        arrays, learner = learner.to_arrays(), create_learner(NAME)
        learner.load_arrays(arrays)
    np.testing.assert_array_equal(np.vstack(answers), expected)
    assert_same_arrays(learner.to_arrays(), whole.to_arrays())
    assert np.mean(expected.argmax(axis=1)[3000:] == stream.y[3000:]) > 0.7


@pytest.mark.parametrize("serial", [np.arange(2000), np.full(2000, -1)], ids=["numbered", "outside"])
def test_a_row_that_is_learned_without_being_served_trains_the_weights_too(serial):
    stream = sticky(2000)
    log = take(widened(stream), stream, np.arange(2000), stream.y, serial).weights
    served = drive(NAME, stream).reports[-1][-1]
    np.testing.assert_allclose(log.weight[-len(KINDS) :], served, atol=0.1)


def test_a_concept_that_comes_back_is_remembered():
    random = np.random.default_rng(0)
    x = random.integers(0, 5, (15_000, 3))
    concepts = random.integers(0, 4, (2, 5, 5, 5))
    stream = Stream(x, concepts[np.arange(15_000) // 5000 % 2, *x.T], np.ones(3))
    others = "+".join(member for member in KINDS if member != "trees-concept")
    right = drive(NAME, stream, mute=others).probabilities.argmax(axis=1) == stream.y
    assert right[5100:5400].mean() < 0.7
    assert right[10_100:10_400].mean() > 0.9


def test_probabilities_are_calibrated_and_never_0():
    random = np.random.default_rng(0)
    x = random.normal(size=(12_000, 3))
    chance = 1 / (1 + np.exp(-3 * x[:, 0] * x[:, 1]))
    y = random.random(12_000) < chance
    probabilities = drive(NAME, Stream(x, y)).probabilities[2000:]
    assert probabilities.min() > 0
    said, y = probabilities[:, int(not y[0])], y[2000:]
    gaps = np.bincount((said * 10).astype(int), said - y)
    assert np.abs(gaps).sum() / len(y) < 0.025


def test_a_class_of_one_row_in_500_is_ranked_high_and_gets_its_true_odds():
    random = np.random.default_rng(0)
    rare = np.arange(40_000) % 500 == 499
    x = random.normal(size=(40_000, 4)) + np.outer(rare, [2.5, 2.5, 0, 0])
    said = drive(NAME, Stream(x, rare), report_every=0).probabilities[10_000:, 1]
    ideal = average_precision(x[10_000:, :2].sum(axis=1), rare[10_000:])
    assert average_precision(said, rare[10_000:]) > 0.7 * ideal
    assert said.mean() == pytest.approx(1 / 500, rel=0.3)


def test_a_rare_class_is_learned_the_same_however_the_steps_are_cut():
    random = np.random.default_rng(0)
    time = np.arange(5000)
    rare = (time % 300 == 299) | (abs(time - 4000) < 20)
    stream = Stream(random.normal(size=(5000, 2)) + 3 * rare[:, None], rare)

    def restored(learner, _):
        twin = create_learner(NAME)
        twin.load_arrays(learner.to_arrays())
        return twin

    cut = drive(NAME, stream, cuts=range(1, 10_000, 601), between=restored)
    np.testing.assert_array_equal(cut.probabilities, drive(NAME, stream).probabilities)


def test_the_weights_show_which_kind_of_member_carries_the_vote():
    x = np.random.default_rng(0).normal(size=(5000, 12))
    run = drive(NAME, Stream(x, x.sum(axis=1) > 0))
    _, _, kinds, _, weights = run.reports[-1]
    assert run.learner.member_kinds[kinds[np.argmax(weights)]] == "linear"


@pytest.mark.parametrize(
    "settings",
    [
        {"neighbours": 100},
        {"prototypes": 0},
        {"mute": "forest"},
        *({"member_kinds": kinds} for kinds in ["", "forest", "trend+trend", "last-label"]),
        {"mute": "+".join(KINDS)},
    ],
)
def test_a_bad_setting_is_refused_by_name(settings):
    with pytest.raises(GooweError, match=next(iter(settings))):
        create_learner(NAME, settings)


@pytest.mark.parametrize(
    ("delay", "rare"), [(0, False), (300, False), (3 * ROOM, False), (0, True), (50, True)]
)
def test_two_cores_give_the_results_of_one(delay, rare, monkeypatch):
    stream = drifting_stream(16_000)
    if rare:
        stream = Stream(stream.x, stream.x[:, 0] > 2, stream.nominal)
    alone, pairings = drive(NAME, stream, delay), []
    monkeypatch.setattr(GoowePlus, "cores", 2)
    monkeypatch.setattr(
        two_cores,
        "_ensemble_ahead",
        lambda state, own=two_cores._ensemble_ahead: pairings.append(1) or own(state),
    )
    paired = drive(NAME, stream, delay, cuts=[7001, 19_000])
    assert len(pairings) >= 3
    np.testing.assert_array_equal(paired.probabilities, alone.probabilities)
    assert paired.reports == alone.reports
    assert_same_arrays(paired.learner.to_arrays(), alone.learner.to_arrays())


@pytest.mark.parametrize("kinds", ["linear", "trees-veteran+trees-concept+additive-fast+trend+prototypes"])
def test_any_list_of_members_learns_and_is_restored_on_one_core_or_two(kinds, monkeypatch):
    def restored(learner, _):
        twin = create_learner(NAME, learner.settings)
        twin.load_arrays(learner.to_arrays())
        return twin

    x = np.random.default_rng(0).normal(size=(4000, 3))
    stream = Stream(x, x.sum(axis=1) > 0)
    run = drive(NAME, stream, 20, member_kinds=kinds)
    assert run.accuracy(stream, 1000) > 0.95
    assert [run.learner.member_kinds[kind] for kind in run.reports[-1][2]] == kinds.split("+")
    monkeypatch.setattr(GoowePlus, "cores", 2)
    cut = drive(NAME, stream, 20, [3001], restored, member_kinds=kinds)
    np.testing.assert_array_equal(cut.probabilities, run.probabilities)


def test_after_a_drift_late_labels_mislead_the_weights_less_when_members_are_scored_afresh():
    x = np.random.default_rng(0).normal(size=(7000, 3))
    stream, again = Stream(x, (x[:, 0] * x[:, 1] > 0) ^ (np.arange(7000) >= 4000)), np.s_[5300:6500]
    right = {
        rescore: np.mean(
            (drive(NAME, stream, 1000, rescore=rescore).probabilities.argmax(axis=1) == stream.y)[again]
        )
        for rescore in (False, True)
    }
    assert right[True] > max(right[False], 0.9)
