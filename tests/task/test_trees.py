"""The trees' JSON, walked by plain code, against the kernel."""

import json

import numpy as np
import pytest

from goowe.errors import GooweError
from goowe.features.known import OWN_CATEGORIES, shared_code
from goowe.learners.base import PREDICT, Steps
from goowe.learners.raw import HEAR, LEARN
from goowe.learners.trees.forest import forests_in
from goowe.model.model import Model
from goowe.model.trees import describe_trees
from goowe.records.cells import hash_text
from goowe.records.decode import features_from_dicts


def payments(count, seed):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        amount, colour, shop = rng.uniform(0, 100), "rgb"[rng.integers(3)], min(rng.integers(60), 40)
        label = "<big>" if amount > 70 else "red" if colour == "r" else "far" if shop == 40 else "plain"
        record = {"amount": amount, "card.colour": colour, "shop": f"s{shop}"}
        yield {name: value for name, value in record.items() if rng.random() > 0.03}, label


def run(model, records, labels=None):
    features = features_from_dicts(records, model.options)
    encoded = model.columns.encode(features)
    x, count = encoded.x, len(records)
    codes = [PREDICT] * count if labels is None else list(map(model.code_of, labels))
    serials = np.arange(model.rows, model.rows + count)
    model.rows += count
    steps = Steps(x, serials, np.arange(count, dtype=np.int32), np.array(codes, np.int32))
    if labels is not None:
        steps = steps._replace(row=steps.row.repeat(2), label=np.insert(steps.label, range(count), PREDICT))
    raw = model.raw_rows(features, encoded)
    raw.action = np.where(steps.label == PREDICT, 0, HEAR | LEARN).astype(np.uint8)
    return model.run(steps, encoded, raw)


def leaf_of(described, tree, record):
    at = 0
    while "feature" in (node := tree["nodes"][at]):
        value = record.get(node["feature"])
        if value is None or ("threshold" in node and abs(value) > described["largest_value"]):
            at = node["missing"]
        elif "threshold" in node:
            at = node["above"] if value > node["threshold"] else node["at_most"]
        elif "buckets" in node and value.startswith("late"):
            at = node["buckets"].get(str(shared_code(hash_text(value)) - OWN_CATEGORIES), node["other"])
        else:
            at = node["cases"].get(value, node["other"])
    return at


def kernel_leaves(model, record):
    """Where the tree's kernel takes the row, when the learner predicts it."""
    [forest] = forests_in(model.learner.state)
    forest.reached[forest.kept_slots :] = -1
    run(model, [record])
    [slot] = np.flatnonzero(forest.reached[forest.kept_slots :, 0] >= 0)
    return forest.reached[forest.kept_slots + slot].tolist()


def described_after(name, examples):
    model = Model(name)
    run(model, *zip(*examples, strict=True))
    return model, json.loads(json.dumps(describe_trees(model), allow_nan=False))


def test_the_json_leads_to_the_leaves_that_the_kernel_reaches():
    model, described = described_after("goowe", payments(6000, 1))
    assert len(described["trees"]) == 10
    splits = [node for tree in described["trees"] for node in tree["nodes"] if "feature" in node]
    assert {len(node.get("cases", ())) for node in splits} == {0, 1, 3}
    strangers = [{"amount": 1e35}, {"amount": 5.0, "card.colour": "new", "shop": "new"}, {}]
    for record in [*(record for record, _ in payments(300, 2)), *strangers]:
        assert [leaf_of(described, tree, record) for tree in described["trees"]] == kernel_leaves(
            model, record
        )
    tree = max(described["trees"], key=lambda tree: len(tree["nodes"]))
    leaf = tree["nodes"][leaf_of(described, tree, {"amount": 99.0, "card.colour": "g", "shop": "s1"})]
    assert leaf["class"] == max(leaf["weights"], key=leaf["weights"].get) == "<big>"


def test_a_split_on_a_category_past_the_limit_names_its_bucket():
    early = [({"shop": f"s{number}"}, "no") for number in range(OWN_CATEGORIES)]
    bucket = shared_code(hash_text("late"))
    once = [shop for shop in map("late{}".format, range(32_000)) if shared_code(hash_text(shop)) == bucket]
    later = [row for shop in once for row in [({"shop": shop}, "yes"), *early[:4]]]
    model, described = described_after("goowe", early + later)
    assert any("buckets" in node for tree in described["trees"] for node in tree["nodes"])
    for record in {"shop": "late"}, {"shop": "later"}, {"shop": "s2"}:
        leaves = kernel_leaves(model, record)
        assert all(leaf_of(described, tree, record) == leaves[tree["place"]] for tree in described["trees"])


@pytest.mark.parametrize("name", ["goowe-plus", "aue2"])
def test_other_learners_name_their_trees_features_and_classes(name):
    _, described = described_after(name, payments(3000, 3))
    assert sorted(described["classes"]) == ["<big>", "far", "plain", "red"]
    assert [feature["name"] for feature in described["features"] if feature["categories"] is None] == [
        "amount"
    ]
    big = {"amount": 99.0, "card.colour": "g", "shop": "s1"}
    grown = [tree for tree in described["trees"] if len(tree["nodes"]) > 8]
    assert {tree["nodes"][leaf_of(described, tree, big)]["class"] for tree in grown} == {"<big>"}


def test_a_model_without_trees_says_so_and_a_new_one_has_none():
    with pytest.raises(GooweError, match="majority has no trees"):
        describe_trees(Model("majority"))
    assert describe_trees(Model("goowe"))["trees"] == []
