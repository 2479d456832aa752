"""Each ensemble against its paper's rules, written plainly over separate Naive Bayes models."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from goowe.errors import GooweError
from goowe.learners import create_learner
from goowe.learners.base import PREDICT, Steps

CLASSES, CHUNK, ROOM = 3, 40, 3
NOMINAL = np.zeros(4, np.bool_)


def drifting(rows, every, seed=0):
    """Three blobs, whose classes change places every so many rows."""
    random = np.random.default_rng(seed)
    blob = random.integers(CLASSES, size=rows)
    x = random.normal(size=(rows, 4)) + 2 * np.eye(4)[blob]
    return x, ((blob + np.arange(rows) // every) % CLASSES).astype(np.int32)


X, Y = drifting(600, 250)


def started(name, **settings):
    learner = create_learner(name, settings)
    learner.widen(NOMINAL, CLASSES)
    return learner


def prequential(learner, x=X, y=Y, report_every=0):
    rows = np.arange(len(y))
    labels = np.column_stack([np.full_like(y, PREDICT), y]).ravel()
    return learner.run(Steps(x, rows, rows.repeat(2).astype(np.int32), labels), report_every)


@dataclass(eq=False)
class Member:
    model: object = field(default_factory=lambda: started("naive-bayes"))
    weight: float = 1.0
    past: list = field(default_factory=list)

    def step(self, rows, labels):
        return self.model.run(
            Steps(X, np.full(len(X), -1), np.array(rows, np.int32), labels), 0
        ).probabilities

    def scores(self, rows):
        return self.step(rows, np.full(len(rows), PREDICT, np.int32))

    def learn(self, rows):
        self.step(rows, Y[rows])
        return self

    def squared_errors(self, rows):
        return (1 - self.scores(rows)[np.arange(len(rows)), Y[rows]]) ** 2

    def wrong(self, rows):
        return self.scores(rows).argmax(axis=1) != Y[rows]


def vote(members, rows, hard=False):
    votes = [np.eye(CLASSES)[m.scores(rows).argmax(axis=1)] if hard else m.scores(rows) for m in members]
    return np.average(votes, axis=0, weights=[member.weight for member in members])


def chance_error(rows):
    shares = np.bincount(Y[rows]) / len(rows)
    return (shares * (1 - shares) ** 2).sum()


def aue2(members, rows):
    for member in members:
        member.weight = 1 / (chance_error(rows) + member.squared_errors(rows).mean())
    if len(members) == ROOM:
        members.remove(min(members, key=lambda member: member.weight))
    members.append(Member(weight=1 / chance_error(rows)))
    for member in members:
        member.learn(rows)


def awe(members, rows):
    errors = {member: member.squared_errors(rows).mean() for member in members}
    folds = [Member().learn(np.setdiff1d(rows, rows[k::10])).squared_errors(rows[k::10]) for k in range(10)]
    error = np.mean(folds)
    if len(members) == ROOM and error <= max(errors.values()):
        members.remove(max(members, key=lambda member: min(errors[member], chance_error(rows))))
    if len(members) < ROOM:
        members.append(Member().learn(rows))
    errors = np.array([errors.get(member, error) for member in members])
    weights = np.maximum(chance_error(rows) - errors, 0)
    for member, weight in zip(members, weights if weights.any() else errors == errors.min(), strict=True):
        member.weight = weight


def renew_by_errors(members, rows, row_weights):
    if len(members) == ROOM:
        members.remove(max(members, key=lambda member: np.average(member.wrong(rows), weights=row_weights)))
    members.append(Member().learn(rows))
    for member in members:
        member.past.append(np.clip(np.average(member.wrong(rows), weights=row_weights), 1e-9, 0.5))
        yield member, np.array(member.past), 1 / (1 + np.exp(-0.5 * (np.arange(len(member.past)) - 10)))


def learn_nse(members, rows):
    wrong = vote(members, rows, hard=True).argmax(axis=1) != Y[rows] if members else np.ones(len(rows))
    for member, errors, sigmoid in renew_by_errors(members, rows, np.where(wrong, 1, wrong.mean())):
        member.weight = np.log(1 / np.average(errors / (1 - errors), weights=sigmoid))


def ensds(members, rows):
    for member, errors, sigmoid in renew_by_errors(members, rows, None):
        shares = [1]
        for value in sigmoid[1:]:
            shares.append(value / (value + sum(shares)))
        member.weight = np.log(1 / np.average(errors, weights=shares))


@pytest.mark.parametrize(
    ("name", "rule"), {"aue2": aue2, "awe": awe, "learn-nse": learn_nse, "ensds": ensds}.items()
)
def test_a_chunk_ensemble_follows_its_paper(name, rule):
    learner = started(name, base="naive-bayes", members=ROOM, chunk_size=CHUNK, folds=10 * (rule is awe))
    served, members = prequential(learner).probabilities, []
    for rows in np.arange(len(Y) - CHUNK).reshape(-1, CHUNK):
        rule(members, rows)
        expected = vote(members, rows + CHUNK, hard=rule in (learn_nse, ensds))
        assert served[rows + CHUNK] == pytest.approx(expected, abs=1e-6)


def test_dwm_follows_its_paper():
    served = prequential(started("dwm", period=5, threshold=0.1, members=50)).probabilities
    members, most = [Member()], 0
    for row in range(len(Y)):
        assert served[row] == pytest.approx(vote(members, [row], hard=True)[0])
        if (row + 1) % 5 == 0:
            for member in members:
                member.weight *= 0.5 if member.wrong([row])[0] else 1
            ensemble_is_wrong = bool(vote(members, [row], hard=True).argmax() != Y[row])
            greatest = max(member.weight for member in members)
            for member in members:
                member.weight /= greatest
            members = [member for member in members if member.weight >= 0.1] + [Member()] * ensemble_is_wrong
        for member in members:
            member.learn([row])
        most = max(most, len(members))
    assert most > len(members)


def test_oaue_follows_its_paper():
    served = prequential(started("oaue", base="naive-bayes", members=ROOM, window_size=CHUNK)).probabilities
    members, candidate, chance = [], Member(), 0
    for row in range(len(Y)):
        assert served[row] == pytest.approx(vote(members or [candidate], [row])[0], abs=1e-6)
        for member in members:
            member.past.append(member.squared_errors([row])[0])
        if (row + 1) % CHUNK == 0:
            chance = chance_error(np.arange(row + 1 - CHUNK, row + 1))
            if len(members) == ROOM:
                members.remove(max(members, key=lambda member: sum(member.past[-CHUNK:])))
            members, candidate = [*members, candidate], Member()
        for member in members:
            member.weight = 1 / (chance + np.mean(member.past[-CHUNK:] or [0]))
        for member in [*members, candidate]:
            member.learn([row])


def weights_by_label(**settings):
    learner = started("aue2", base="naive-bayes", members=ROOM, chunk_size=CHUNK, **settings)
    log = prequential(learner, report_every=1).weights
    return np.split(log.member, log.starts[1:-1]), np.split(log.weight, log.starts[1:-1])


def test_the_voting_rule_changes_the_weights_and_never_the_members():
    rules = ["aue2", "majority", "goowe", "goowe-min", "goowe-max", "dwm"]
    ids, weights = zip(*(weights_by_label(vote=rule) for rule in rules), strict=True)
    for others in ids[1:]:
        np.testing.assert_equal(others, ids[0])
    for _, equal, optimum, least, greatest, _ in list(zip(*weights, strict=True))[CHUNK:]:
        assert (equal == 1).all()
        assert least.tolist() == np.eye(len(least))[optimum.argmin()].tolist()
        assert greatest.tolist() == np.eye(len(least))[optimum.argmax()].tolist()


def test_the_dwm_vote_multiplies_a_weight_by_beta_at_each_mistake():
    learner = started("aue2", base="naive-bayes", vote="dwm", beta=0.9, chunk_size=200)
    weights = prequential(learner, X[:599], Y[:599], 599).weights.weight[-2:]
    members = Member().learn(np.arange(400)), Member().learn(np.arange(200, 400))
    mistakes = np.array([member.wrong(np.arange(400, 599)).sum() for member in members])
    assert weights == pytest.approx(0.9 ** (mistakes - mistakes.min()), rel=1e-4) and weights.min() < 1


def test_with_both_of_goowes_rules_the_skeleton_is_goowe():
    x, y = drifting(3000, 1000)
    ours = prequential(started("aue2", vote="goowe", replace="goowe", members=4, chunk_size=200), x, y)
    goowe = prequential(started("goowe", members=4, chunk_size=200, window_size=200), x, y)
    assert ours.probabilities == pytest.approx(goowe.probabilities, abs=1e-4)


@pytest.mark.parametrize(("name", "rate"), [("oza-bag", 1), ("leveraging-bag", 6)])
def test_bagging_gives_each_member_poisson_weights(name, rate):
    learner = started(name, base="naive-bayes", members=400)
    prequential(learner, X[:20], Y[:20])
    learned = learner.to_arrays()["forest.votes"].sum(axis=1)
    assert learned.mean() == pytest.approx(20 * rate, rel=0.04)
    assert learned.var() == pytest.approx(20 * rate, rel=0.25)


def test_boosting_follows_its_paper():
    learner, members = started("oza-boost", base="naive-bayes", members=ROOM), [Member() for _ in range(ROOM)]
    sums, learned = np.zeros((2, ROOM)), np.zeros(ROOM)
    for row in range(200):
        prequential(learner, X[[row]], Y[[row]])
        draws, rate = learner.to_arrays()["forest.votes"].sum(axis=1) - learned, 1
        learned += draws
        for index, member in enumerate(members):
            right = int(not member.learn([row] * int(draws[index])).wrong([row])[0])
            sums[right, index] += rate
            rate *= (row + 1) / (2 * sums[right, index])
    assert learned == pytest.approx(sums.sum(axis=0), rel=0.2)
    expected = np.maximum(np.log2((sums[1] + 1) / (sums[0] + 1)), 0)
    assert learner.to_arrays()["weights"][:ROOM] == pytest.approx(expected, abs=1e-6)


def test_leveraging_bagging_restarts_its_members_after_a_drift_and_not_before():
    x, y = drifting(4000, 3000)
    probabilities, log = prequential(started("leveraging-bag", base="naive-bayes"), x, y, 100)
    assert log.member[: log.starts[30]].max() == 9
    assert log.member[: log.starts[32]].max() > 9
    plain = prequential(started("oza-bag", base="naive-bayes"), x, y).probabilities
    ours, theirs = (np.mean(each.argmax(axis=1)[3500:] == y[3500:]) for each in (probabilities, plain))
    assert ours > theirs + 0.2


def test_the_baselines_answer_with_the_shares_and_with_the_last_label():
    shares = np.eye(CLASSES)[Y].cumsum(axis=0) / np.arange(1, len(Y) + 1)[:, None]
    assert prequential(started("majority")).probabilities[1:] == pytest.approx(shares[:-1])
    assert (prequential(started("last-label")).probabilities[1:] == np.eye(CLASSES)[Y[:-1]]).all()


@pytest.mark.parametrize("vote", ["dwm", "goowe", "goowe-min", "majority"])
@pytest.mark.parametrize("replace", ["dwm", "goowe", "oldest"])
def test_every_rule_goes_on_the_same_after_a_restore(vote, replace):
    settings = {"vote": vote, "replace": replace, "members": ROOM, "chunk_size": CHUNK, "folds": 2}
    whole, cut = started("aue2", **settings), started("aue2", **settings)
    expected = prequential(whole).probabilities
    for rows in np.array_split(np.arange(len(Y)), 7):
        assert (prequential(cut, X[rows], Y[rows]).probabilities == expected[rows]).all()
        arrays, cut = cut.to_arrays(), create_learner("aue2", settings)
        cut.load_arrays(arrays)
    np.testing.assert_equal(cut.to_arrays(), whole.to_arrays())


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("aue2", "vote", "best"),
        ("aue2", "members", 0),
        ("awe", "folds", 1),
        ("ensds", "base", "forest"),
        ("dwm", "beta", float("nan")),
        ("oaue", "window_size", -1),
        ("leveraging-bag", "rate", 1e9),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, setting, value):
    with pytest.raises(GooweError, match=f"^{setting} must"):
        create_learner(name, {setting: value})
