"""The event tier's kernels against plain code that reads the same state."""

import re
from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest

from goowe.estimators.pipeline import Label, Row
from goowe.learners.plus.events import boosting, history, network, row
from tests.events.support import NOW, pipeline, shop, tier_of

PROBE = {"time": NOW + 10**8, "card": 1007, "shop": "shop-3", "amount": 31.5, "note": "old gift card old"}


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits)


def scores(tier, member):
    assert tier.row.voters >> member & 1
    return tier.row.scores[member, : tier.slots]


@pytest.fixture(scope="module", params=[2, 4])
def trained(request):
    records, own = shop(900, classes=request.param), pipeline(id="card")
    own.run(records)
    return own, tier_of(own), records


@pytest.fixture
def tier(trained):
    trained[0].score(PROBE)
    return trained[1]


def walk(trees, codes):
    total = np.zeros(trees.classes, np.int64)
    for tree in range(min(trees.grown, boosting.TREES)):
        node = 1
        while node < boosting.LEAVES:
            code, threshold = trees.splits[tree, node]
            node = 2 * node + int(codes[code] > threshold)
        total += trees.leaves[tree, node - boosting.LEAVES]
    return total


def test_the_trees_answer_and_keep_each_rows_sum_as_a_walk_does(tier):
    trees = tier.boosting
    assert (trees.splits[: trees.grown, 1, 1] < 255).any()
    expected = log_softmax(walk(trees, tier.row.codes) / 65536 + trees.offsets)
    np.testing.assert_allclose(scores(tier, row.BOOSTED), expected, atol=1e-5)
    for at in range(0, tier.replay.count, 29):
        assert trees.sums[at].tolist() == walk(trees, tier.replay.codes[at]).tolist()


def test_the_network(tier):
    net, replay = tier.network, tier.replay
    inputs = replay.inputs[: net.started - 1]
    codes, terms = tier.row.codes[inputs], tier.row.terms[tier.row.terms != 0]
    values = np.clip((codes - replay.mean[inputs]) * replay.factor[inputs], -6, 6) * (codes > 0)
    hidden = np.append(1, values) @ net.average[: net.started]
    hidden += net.embeddings[np.maximum(terms & 0xFFFF, 1) % len(net.embeddings)].sum(axis=0)
    hidden[8 : network.UNITS] = hidden[8:].clip(0)
    expected = log_softmax(net.average[1 + row.CODES :] @ hidden + net.offsets)
    np.testing.assert_allclose(scores(tier, row.NETWORK), expected, atol=1e-5)


def rough_log2(number):
    fraction, exponent = np.frexp(number)
    return exponent + 2.0 * fraction - 2


def test_the_regression_over_words(tier):
    model, terms = tier.words, tier.row.words[: tier.row.word_count]
    rarity = (
        rough_log2(model.learned + 1) + 1.4 - rough_log2(model.slots[(terms >> 3) % len(model.slots), 0] + 1)
    )
    values = rarity.clip(0.5) * np.where(terms & 7, 1 + rough_log2((terms & 7).clip(1)), 0.35)
    weights = model.weights[(terms >> 3 & model.mask)[:, None] + np.arange(tier.slots)]
    expected = log_softmax(values @ weights / np.linalg.norm(values) + model.offsets[: tier.slots])
    np.testing.assert_allclose(scores(tier, row.WORDS), expected, atol=1e-4)


def test_the_regression_over_pairs(tier):
    model = tier.pairs
    singles = np.count_nonzero(tier.row.terms[:2]) + np.count_nonzero(tier.row.terms[row.FIRST_PLACE_TERM :])
    assert model.count - 1 - singles in [len(list(combinations(range(n), 2))) for n in range(2, 9)]
    means, precisions = model.weights[model.cells[: model.count, None] + np.arange(tier.slots)].T
    variances = 1 / (1 / model.priors[: model.count] + precisions)
    logits = means.sum(axis=1) / np.sqrt(1 + np.pi / 8 * variances.sum(axis=1))
    logits[0] *= tier.slots > 2
    np.testing.assert_allclose(scores(tier, row.PAIRS), log_softmax(logits), atol=1e-4)


def test_the_blend(trained, tier):
    voting = tier.row.voters >> np.arange(row.MEMBER_COUNT) & 1
    logits = tier.blend.weights * voting @ tier.row.scores[:, : tier.slots] + tier.blend.offsets
    np.testing.assert_allclose(list(trained[0].score(PROBE).values()), np.exp(log_softmax(logits)), atol=1e-4)


def test_history_counts_each_cards_rows_and_labels(trained, tier):
    own, _, records = trained
    cards = {record.key: record.value["card"] for record in records if isinstance(record, Row)}
    labels = [record for record in records if isinstance(record, Label)]
    usual = own._task.model.classes[tier.usual]
    hits, rows = Counter(cards[key] for key, value, _ in labels if value != usual), Counter(cards.values())
    # The first row opened the tier, and the second started the history.
    for card in sorted(rows.keys() - {cards[0], cards[1]})[:40]:
        own.score(PROBE | {"card": card})
        entry = tier.history.reals[tier.history.found[1]]
        assert entry[[history.ROWS, history.LABELS]].tolist() == [rows[card]] * 2
        assert tier.slots > 2 or entry[history.HITS] == hits[card]


@pytest.mark.parametrize(
    "text", ["Old, old GIFT card!", "Дешёвый ПОДАРОК подарок", "红色手机 red 红色", "a\tb a b"]
)
def test_text_is_its_words_and_their_pairs(trained, tier, text):
    trained[0].score({"time": NOW, "note": text})
    words = re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+", text.lower())
    counts = [min(2 * count, 7) for count in Counter(words).values()] + [0] * len(set(pairwise(words)))
    assert sorted(tier.row.words[: tier.row.word_count] & 7) == sorted(counts)
