"""The learners' arrays and settings.

Version 2 keeps a learner's shape once, at the top. goowe-plus lists its members in a setting, and its
regressions store where each feature lies in them, which no longer follows from the feature's number.
"""

from typing import Any

import numpy as np

from goowe.storage.archive import Arrays, from_json_array, json_array, nest, under

_TREE = {"grace_period": 100, "confidence": 0.01, "tie_threshold": 0.05, "memory_mb": 32.0}
_BASE = _TREE | {"base": "tree"}
_SINGLE = _BASE | {"grace_period": 200, "confidence": 1e-7}
_CHUNKS = _BASE | {"members": 10, "chunk_size": 500, "folds": 0, "beta": 0.5, "slope": 0.5, "midpoint": 10.0}
_BAYES = {"base": "naive-bayes", "members": 25}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "goowe": _TREE | {"members": 10, "chunk_size": 500, "window_size": 500},
    "goowe-plus": {
        "neighbours": 512,
        "prototypes": 192,
        "memory_mb": 16.0,
        "mute": "",
        "history_mb": 0.0,
        "rescore": False,
        "member_kinds": "neighbours+prototypes+additive-slow+additive-fast+linear+trend"
        "+trees-veteran+trees-concept+last-label+recent-labels+class-shares",
    },
    "ensds": _CHUNKS | _BAYES | {"vote": "ensds", "replace": "error", "update": False},
    "learn-nse": _CHUNKS | _BAYES | {"vote": "learn-nse", "replace": "error", "update": False},
    "awe": _CHUNKS | {"vote": "awe", "replace": "awe", "update": False},
    "aue2": _CHUNKS | {"vote": "aue2", "replace": "aue2", "update": True},
    "oaue": _BASE | {"members": 10, "window_size": 500},
    "dwm": _BASE | _BAYES | {"period": 50, "beta": 0.5, "threshold": 0.01},
    "oza-bag": _SINGLE | {"members": 10},
    "oza-boost": _SINGLE | {"members": 10},
    "leveraging-bag": _SINGLE | {"members": 10, "rate": 6.0, "delta": 0.002},
    "tree": _SINGLE,
    "naive-bayes": {},
    "majority": {},
    "last-label": {},
}
_PLUS_PARTS = {
    "inputs": "scaler",
    "slow": "members.additive-slow",
    "fast": "members.additive-fast",
    **{
        part: f"members.{part}" for part in ("neighbours", "prototypes", "linear", "trend", "trees", "labels")
    },
}
_PLUS_FIELDS = {"doubt": "margin_std", "audition": "trial"}


def migrate_model(arrays: Arrays) -> Arrays:
    about, learner = from_json_array(arrays["model"]), under("learner", arrays)
    name = about["learner"]
    about["settings"] = {"seed": 1} | _DEFAULTS[name] | about["settings"]
    if name in ("majority", "last-label"):
        # They stored no kinds, and read none.
        nominal, classes = np.zeros(about["shape"][0], np.bool_), np.array(len(learner["votes"]), np.int64)
    else:
        forest = "trees.forest" if name == "goowe-plus" else "forest"
        nominal, classes = learner.pop(f"{forest}.nominal"), learner.pop(f"{forest}.classes")
    if name == "goowe-plus":
        learner = _migrate_plus(learner, nominal)
    learner |= {"features": np.array(len(nominal), np.int64), "classes": classes, "nominal": nominal}
    others = {key: array for key, array in arrays.items() if not key.startswith("learner/")}
    return others | {"model": json_array(about)} | nest("learner", learner)


def _migrate_plus(old: Arrays, nominal: Any) -> Arrays:
    new = {}
    for key, array in old.items():
        part, _, field = key.partition(".")
        new[f"{_PLUS_PARTS.get(part, part)}.{_PLUS_FIELDS.get(field, field)}"] = array
    for member in "additive-slow", "additive-fast":
        new[f"members.{member}.feature_ids"] = np.arange(len(nominal), dtype=np.int64)
        new[f"members.{member}.features_seen"] = np.array(len(nominal), np.int64)
    for member, slots in ("linear", 31), ("trend", 10):
        new[f"members.{member}.slot_of"] = np.arange(np.count_nonzero(~nominal), dtype=np.int64) % slots
    return new | {"served.found": np.array(1, np.int64)}
