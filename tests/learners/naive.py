"""A slow, plain Hoeffding tree and GOOWE, which the kernels must agree with. Every class is known at once."""

import numpy as np
from scipy.special import entr, ndtr, softmax

THRESHOLDS, LEAST_SHARE, LEAST_GAIN, MAX_BRANCHES, VARIANCE_FLOOR, RIDGE = 10, 0.01, 1e-5, 16, 0.01, 1e-6


def entropy(weights):
    """In bits, times the weight."""
    return (entr(weights).sum() - entr(weights.sum())) / np.log(2)


def gain(branches):
    weights = branches.sum(axis=1)
    if (weights > LEAST_SHARE * weights.sum()).sum() < 2:
        return 0
    return entropy(branches.sum(axis=0)) - sum(map(entropy, branches))


class Leaf:
    """It keeps its rows, and works everything out from them when asked."""

    def __init__(self, votes, features):
        self.votes, self.lead, self.waited = votes, 0, 0
        self.x, self.y, self.w = np.zeros((0, features)), np.zeros(0, int), np.zeros(0)

    def seen(self):
        return np.bincount(self.y, self.w, len(self.votes))

    def moments(self):
        """By class and feature: the weight, the mean and the sum of squared deviations."""
        known, x = ~np.isnan(self.x), np.nan_to_num(self.x)
        by_class = np.eye(len(self.votes))[self.y].T * self.w
        weight = by_class @ known
        mean = by_class @ x / np.maximum(weight, 1e-300)
        return weight, mean, by_class @ (known * (x - mean[self.y]) ** 2)

    def counts(self, feature, code):
        chosen = self.x[:, feature] == code
        return np.bincount(self.y[chosen], self.w[chosen], len(self.votes))

    def naive_bayes(self, x, nominal, many_valued):
        seen, (weight, mean, squares) = self.seen(), self.moments()
        lows, highs = np.fmin.reduce(self.x), np.fmax.reduce(self.x)
        logs = np.log(np.maximum(self.votes, 1e-300))
        for f in np.flatnonzero(~np.isnan(x)):
            if nominal[f]:
                smoothing = (16 if many_valued[f] else 1) * np.count_nonzero(seen) * seen / seen.sum()
                logs += np.log((self.counts(f, x[f]) + smoothing + 1e-300) / (seen + 1e-300))
            elif highs[f] > lows[f]:
                unit = 2.0 ** np.floor(np.log2(highs[f] - lows[f]))
                variance = (squares[:, f] + VARIANCE_FLOOR * unit**2) / np.maximum(weight[:, f], 1e-9)
                deviation = np.clip(x[f], lows[f], highs[f]) - mean[:, f]
                gaussian = -(deviation**2 / variance + np.log(2 * np.pi * variance)) / 2
                logs += np.where(weight[:, f] > 0, gaussian, -np.log(unit))
        return softmax(np.where(seen > 0, logs, -np.inf))

    def numeric_splits(self, f):
        weight, mean, squares = (part[:, f] for part in self.moments())
        deviation = np.sqrt(np.maximum(squares, 1e-200) / np.maximum(weight - 1, 1e-9))
        values = [self.x[self.y == label, f] for label in range(len(self.votes))]
        lows = np.array([np.fmin.reduce(own, initial=np.inf) for own in values])
        highs = np.array([np.fmax.reduce(own, initial=-np.inf) for own in values])
        if lows.min() < highs.max():
            for threshold in np.linspace(lows.min(), highs.max(), THRESHOLDS + 2)[1:-1]:
                share = np.select(
                    [threshold >= highs, threshold < lows], [1, 0], ndtr((threshold - mean) / deviation)
                )
                yield np.array([share, 1 - share]) * weight, lambda value, at=threshold: int(value > at)

    def nominal_splits(self, f, many_valued):
        counts = np.array(
            [self.counts(f, code) for code in range(int(np.fmax.reduce(self.x[:, f], initial=0)) + 1)]
        )
        if not many_valued:
            yield counts, int
            return
        for code, own in enumerate(counts):
            yield np.array([counts.sum(axis=0) - own, own]), lambda value, at=code: int(value == at)


class Tree:
    def __init__(self, nominal, classes, uses=True, grace_period=100, confidence=0.01, tie_threshold=0.05):
        self.nominal, self.uses = nominal, uses
        self.grace_period, self.confidence, self.tie_threshold = grace_period, confidence, tie_threshold
        self.root, self.nodes = Leaf(np.zeros(classes), len(nominal)), 1

    def leaf_for(self, x):
        node = self.root
        while hasattr(node, "children"):
            branch = np.inf if np.isnan(x[node.feature]) else node.branch_of(x[node.feature])
            node = node.children[branch if branch < len(node.children) else node.fallback]
        return node

    def score(self, x, many_valued):
        """The probabilities, and a note of what Naive Bayes said, which `learn` can be given."""
        leaf = self.leaf_for(x)
        shares = leaf.votes if leaf.votes.any() else np.ones(len(leaf.votes))
        if not len(leaf.y):
            return shares / shares.sum(), None
        bayes = leaf.naive_bayes(x, self.nominal, many_valued)
        return bayes if leaf.lead >= 0 else shares / shares.sum(), (leaf, bayes.argmax())

    def learn(self, x, label, weight, many_valued, said=None):
        leaf = self.leaf_for(x)
        if len(leaf.y):
            verdict = (
                said[1]
                if said and said[0] is leaf
                else leaf.naive_bayes(x, self.nominal, many_valued).argmax()
            )
            leaf.lead += weight * (int(verdict == label) - int(leaf.votes.argmax() == label))
        leaf.votes[label] += weight
        leaf.x = np.vstack([leaf.x, np.where(self.uses, x, np.nan)])
        leaf.y, leaf.w = np.append(leaf.y, label), np.append(leaf.w, weight)
        leaf.waited += weight
        if leaf.waited >= self.grace_period:
            leaf.waited = 0
            self.attempt_split(leaf, many_valued)

    def attempt_split(self, leaf, many_valued):
        seen, offers = leaf.seen(), []
        for f, nominal in enumerate(self.nominal):
            splits = leaf.nominal_splits(f, many_valued[f]) if nominal else leaf.numeric_splits(f)
            rated = [(gain(branches) / seen.sum(), f, branches, test) for branches, test in splits]
            offers.append(max(rated, key=lambda offer: offer[0], default=(0,)))
        best, second, *_ = sorted([*offers, (0,)], key=lambda offer: -offer[0])
        bound = np.log2(np.count_nonzero(seen)) * np.sqrt(
            np.log(1 / self.confidence) / (2 * leaf.votes.sum())
        )
        if best[0] > LEAST_GAIN and (best[0] - second[0] > bound or bound < self.tie_threshold):
            _, leaf.feature, branches, leaf.branch_of = best
            shares = leaf.votes / leaf.votes.sum()
            leaf.children = [
                Leaf((own if own.any() else shares).copy(), len(self.nominal)) for own in branches
            ]
            leaf.fallback = branches.sum(axis=1).argmax()
            self.nodes += len(branches)


def optimum_weights(scores, labels, ridge=RIDGE):
    """Equations 6 to 8, for scores (rows, members, classes)."""
    members = scores.shape[1]
    a = np.einsum("iqk,ijk->qj", scores, scores)
    d = scores[np.arange(len(labels)), :, labels].sum(axis=0)
    return np.linalg.solve(a + ridge * np.eye(members), d + ridge / members)


def nearest_probabilities(vote):
    levels = (np.cumsum(np.sort(vote)[::-1]) - 1) / np.arange(1, len(vote) + 1)
    return np.maximum(vote - levels.max(), 0)


def goowe(stream, members, chunk_size, window_size, **tree_settings):
    """Algorithm 1, test-then-train: the probabilities from the first member on, and the last members' ids."""
    x, y, classes = stream.x, stream.y, stream.y.max() + 1
    trees, scores, notes, answers = {}, {}, {}, []

    def weights_over(length, end):
        rows = range(max(end - length, 0), end)
        return optimum_weights(np.array([[scores[m, i] for m in trees] for i in rows]), y[rows])

    many_valued = np.zeros(len(stream.nominal), bool)
    for row in range(len(y)):
        for member, tree in trees.items():
            scores[member, row], notes[member, row] = tree.score(x[row], many_valued)
        if trees:
            vote = weights_over(window_size, row) @ [scores[member, row] for member in trees]
            answers.append(nearest_probabilities(vote))
        if (x[row] >= MAX_BRANCHES)[~many_valued].any():
            # The window takes a row's scores as of its lesson, which has made room for its categories.
            many_valued |= x[row] >= MAX_BRANCHES
            for member, tree in trees.items():
                scores[member, row], notes[member, row] = tree.score(x[row], many_valued)
        if (end := row + 1) % chunk_size:
            continue
        if len(trees) == members:
            del trees[list(trees)[np.abs(weights_over(chunk_size, end)).argmin()]]
        newcomer = end // chunk_size - 1
        trees[newcomer] = Tree(stream.nominal, classes, **tree_settings)
        for i in range(end - chunk_size, end):
            scores[newcomer, i], notes[newcomer, i] = trees[newcomer].score(x[i], many_valued)
            for member, tree in trees.items():
                tree.learn(x[i], y[i], 1, many_valued, notes[member, i])
        for i in range(max(end - window_size, 0), end - chunk_size):
            scores[newcomer, i] = trees[newcomer].score(x[i], many_valued)[0]
    return np.array(answers), sorted(trees)
