import numpy as np
import pytest
from scipy import stats

from goowe.evaluation.statistics import anova, cliques, friedman, wilcoxon
from goowe.evaluation.tables import printed_table


def printed(number):
    return np.array([list(row.values()) for row in printed_table(number).values()])


def test_friedman_gives_the_papers_figures_from_its_tables():
    time, votes = friedman(-printed("VII")), friedman(printed("IV"))
    assert (time.f, time.conover) == pytest.approx((77.692, 0.778), abs=1e-3)
    assert time.ranks == pytest.approx([2.2, 9, 7.1, 6.65, 4.7, 5.95, 1.8, 5.05, 2.55])
    assert (votes.f, votes.conover) == pytest.approx((14.802, 1.197), abs=1e-3)


def test_friedman_with_ties_agrees_with_scipy_and_nemenyi_with_demsar():
    scores = np.random.default_rng(0).integers(0, 4, (14, 4)) + np.array([0.0, 0, 1, 1])
    chi2, test = stats.friedmanchisquare(*scores.T).statistic, friedman(scores)
    assert test.f == pytest.approx(13 * chi2 / (14 * 3 - chi2))
    assert test.nemenyi == pytest.approx(1.25, abs=0.005)


def test_equal_learners_do_not_differ_and_a_steady_winner_does():
    same, apart = np.full((5, 3), 0.1), np.tile([0.1, 0.3, 0.3], (5, 1))
    assert friedman(same).p == anova(same).p == wilcoxon(same)[0].p_holm == 1
    assert friedman(apart).p == pytest.approx(3 / 3**5)
    assert anova(apart).top.tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("streams", "learners", "p"), [(2, 2, 1 / 2), (2, 3, 1 / 6), (3, 3, 1 / 36), (6, 2, 1 / 32)]
)
def test_a_few_streams_that_agree_give_the_exact_chance_of_that(streams, learners, p):
    assert friedman(np.tile(np.arange(learners, dtype=float), (streams, 1))).p == pytest.approx(p)


def test_on_many_streams_the_permutations_agree_with_the_f_distribution():
    test = friedman(np.random.default_rng(3).normal(size=(40, 4)) + np.array([0, 0, 0.2, 0.4]))
    assert test.p == pytest.approx(stats.f.sf(test.f, 3, 3 * 39), abs=0.01)


def test_cliques_are_the_widest_groups_within_the_critical_difference():
    assert cliques(np.array([1.0, 1.5, 2.0, 2.8, 5.0]), 1.0) == [(1.0, 2.0), (2.0, 2.8)]


def test_wilcoxon_counts_wins_and_corrects_by_holm():
    base = np.arange(1.0, 9.0)
    pairs = wilcoxon(np.column_stack([base, 0 * base, base * [1, -1, 1, -1, 1, -1, 1, -1] / 2]))
    assert [(pair.wins, pair.losses) for pair in pairs] == [(8, 0), (8, 0), (4, 4)]
    assert [pair.p_holm for pair in pairs] == pytest.approx([6 / 256, 6 / 256, pairs[2].p])


@pytest.mark.parametrize("gap", [0.5, 1.0, 1.5, 3.0])
def test_anova_agrees_with_scipy_and_for_two_learners_scheffe_is_the_t_test(gap):
    scores = np.random.default_rng(1).normal(size=(6, 2)) + np.array([0, gap])
    test = anova(scores)
    assert (test.f, test.p) == pytest.approx(tuple(stats.f_oneway(*scores.T)))
    assert test.top.all() == (stats.ttest_ind(*scores.T).pvalue > 0.05)
