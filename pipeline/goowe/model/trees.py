"""A model's trees as plain data, under the names of its features, categories and classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from goowe.errors import GooweError
from goowe.features.known import OWN_CATEGORIES
from goowe.learners.trees import layout
from goowe.learners.trees.forest import LARGEST_VALUE, Forest, forests_in
from goowe.limits import MAX_CATEGORIES
from goowe.model.model import Model


def describe_trees(model: Model) -> dict[str, Any]:
    """Each tree is a flat list of nodes, the root first; docs/models.md has the format."""
    forest = next(forests_in(model.learner.state), None)
    if forest is None:
        raise GooweError(f"The learner {model.name} has no trees.")
    columns = model.columns
    features = [
        {"name": name, "categories": columns.categories(column) if columns.nominal[column] else None}
        for column, name in enumerate(columns.names[: forest.features])
    ]
    trees = [
        {"place": tree, "nodes": list(_nodes(forest, tree, features, model.classes))}
        for tree, size in enumerate(forest.trees["nodes"].tolist())
        if size > 1 or forest.votes[tree, 0].any()
    ]
    return {
        "learner": model.name,
        "learned": model.learned,
        "classes": model.classes,
        "features": features,
        "largest_value": LARGEST_VALUE,
        "shared_buckets": MAX_CATEGORIES - OWN_CATEGORIES,
        "trees": trees,
    }


def _nodes(
    forest: Forest, tree: int, features: list[dict[str, Any]], classes: list[str]
) -> Iterator[dict[str, Any]]:
    size = forest.trees["nodes"][tree]
    fields = ["test", "feature", "threshold", "child", "branches", "fallback", "majority"]
    for number, node in enumerate(forest.nodes[tree, :size][fields].tolist()):
        test, column, threshold, child, branches, fallback, majority = node
        if test == layout.LEAF:
            votes = forest.votes[tree, number, : forest.classes]
            weights = {classes[code]: float(votes[code]) for code in np.flatnonzero(votes)}
            yield {"class": classes[majority] if weights else None, "weights": weights}
            continue
        feature = features[column]
        split = {"feature": feature["name"], "missing": child + fallback}
        if test == layout.ABOVE:
            yield split | {"threshold": threshold, "at_most": child, "above": child + 1}
        elif test == layout.BY_CODE:
            named = feature["categories"][:branches]
            cases = {category: child + code for code, category in enumerate(named)}
            yield split | {"cases": cases, "other": child + fallback}
        elif (code := int(threshold)) < OWN_CATEGORIES:
            yield split | {"cases": {feature["categories"][code]: child + 1}, "other": child}
        else:
            yield split | {"cases": {}, "buckets": {str(code - OWN_CATEGORIES): child + 1}, "other": child}
