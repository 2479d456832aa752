"""Tests of whether learners differ, as Demšar (2006) and the GOOWE paper use them.

In every table of scores a column is a learner, and higher is better.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]

ALPHA = 0.05
_PERMUTATIONS = 20_000


class Friedman(NamedTuple):
    """`ranks` are means over the streams, and 1 is best.

    Two mean ranks differ if they are further apart than a critical difference. Nemenyi's allows for testing
    every pair; Conover's, which the GOOWE paper uses, does not, and so is smaller.
    """

    ranks: Floats
    f: float
    p: float
    nemenyi: float
    conover: float


class Pair(NamedTuple):
    first: int
    second: int
    wins: int
    losses: int
    p: float
    p_holm: float


class Anova(NamedTuple):
    """`top` marks the best learner and those that Scheffé's test cannot tell from it."""

    f: float
    p: float
    top: NDArray[np.bool_]


def _f_test(between: float, within: float, freedom: tuple[int, int]) -> tuple[float, float]:
    if between <= 0:
        return 0.0, 1.0
    f = between / freedom[0] / (within / freedom[1]) if within > 0 else np.inf
    return float(f), float(stats.f.sf(f, *freedom))


def friedman(scores: Floats) -> Friedman:
    """Iman and Davenport's F, with ties allowed for. A row is a stream; at least 2 by 2.

    The F distribution is far off where streams are few, so p comes from permuting each stream's ranks: in
    every way if there are few ways, and else in a seeded sample of them.
    """
    streams, learners = scores.shape
    ranks = stats.rankdata(-scores, axis=1)
    means = ranks.mean(axis=0)
    residual = float(((ranks - means) ** 2).sum())
    freedom = (learners - 1, (learners - 1) * (streams - 1))
    f, _ = _f_test(streams * ((means - means.mean()) ** 2).sum(), residual, freedom)
    p = stats.permutation_test(
        ranks.T,
        lambda *columns, axis: sum(column.sum(axis) ** 2 for column in columns),
        permutation_type="samples",
        alternative="greater",
        n_resamples=_PERMUTATIONS,
        batch=1000,
        random_state=np.random.default_rng(0),
    ).pvalue
    spread = stats.studentized_range.ppf(1 - ALPHA, learners, np.inf)
    nemenyi = spread * np.sqrt(learners * (learners + 1) / (12 * streams))
    conover = stats.t.ppf(1 - ALPHA / 2, freedom[1]) * np.sqrt(2 * residual / (streams * freedom[1]))
    return Friedman(means, f, float(p), float(nemenyi), float(conover))


def cliques(ranks: Floats, critical_difference: float) -> list[tuple[float, float]]:
    """The widest spans of mean ranks within which no two learners differ."""
    spans: list[tuple[float, float]] = []
    for low in sorted(ranks):
        high = ranks[ranks <= low + critical_difference].max()
        if np.count_nonzero((ranks >= low) & (ranks <= high)) > 1 and (not spans or high > spans[-1][1]):
            spans.append((float(low), float(high)))
    return spans


def wilcoxon(scores: Floats) -> list[Pair]:
    """The two-sided signed-rank test of every pair, alone and with Holm's correction. A row is a stream."""
    pairs = []
    for first, second in combinations(range(scores.shape[1]), 2):
        gaps = scores[:, first] - scores[:, second]
        gaps = gaps[gaps != 0]
        p = float(stats.wilcoxon(gaps).pvalue) if len(gaps) > 1 else 1.0
        pairs.append(Pair(first, second, int((gaps > 0).sum()), int((gaps < 0).sum()), p, p))
    corrected = 0.0
    for place, at in enumerate(sorted(range(len(pairs)), key=lambda at: pairs[at].p)):
        corrected = min(1.0, max(corrected, pairs[at].p * (len(pairs) - place)))
        pairs[at] = pairs[at]._replace(p_holm=corrected)
    return pairs


def anova(scores: Floats) -> Anova:
    """One-way analysis of variance on one stream. A row is a seed; at least 2 by 2."""
    seeds, learners = scores.shape
    means = scores.mean(axis=0)
    # Measured from the first seed, so that equal runs have a variance of exactly 0.
    within = float((scores - scores[0]).var(axis=0).sum() * seeds)
    freedom = (learners - 1, learners * (seeds - 1))
    f, p = _f_test(float((means - means[0]).var() * learners * seeds), within, freedom)
    least_gap = np.sqrt(freedom[0] * stats.f.ppf(1 - ALPHA, *freedom) * within / freedom[1] * 2 / seeds)
    return Anova(f, p, means.max() - means <= least_gap)
