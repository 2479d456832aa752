"""The measures of quality. Version 1 kept its counts in flat arrays, and scored every row."""

from typing import Any

import numpy as np

from goowe.storage.archive import Arrays, nest


def migrate_snapshot(arrays: Arrays) -> Arrays:
    arrays = dict(arrays)
    classes, drifts = arrays.pop("quality/counters")
    total, ring = arrays.pop("quality/tallies")[1], arrays.pop("quality/entries")
    sums, overconfidence, actual, called, hits, scores = np.split(total, [4, 14, 270, 526, 782])
    counts = {
        **dict(zip(("rows", "majority_hits", "last_label_hits", "loss"), sums[:, None], strict=True)),
        "unscored_rows": np.zeros(1, np.int64),
        "hits": hits.sum(keepdims=True),
        "overconfidence": overconfidence,
        "rows_by_class": actual[:classes],
        "predictions_by_class": called[:classes],
        "hits_by_class": hits[:classes],
        "scores": scores.reshape(-1, 2),
    }
    entries = ring[np.arange(max(0, sums[0] - len(ring)), sums[0]) % len(ring)]
    names = ("label", "predicted", "majority_hit", "last_label_hit", "loss", "confidence", "score_bin")
    window = dict(zip(names, entries.T, strict=True))
    window["scored"] = np.ones(len(entries), np.int32)
    window["hit"] = (window["label"] == window["predicted"]).astype(np.int32)
    baselines = arrays.pop("baselines")  # Majority, the last label, the labels learned, each class's count.
    return {
        **arrays,
        "quality/drifts": np.array(drifts, np.int64),
        # Version 1 did not tell these apart, so they count from the upgrade.
        **nest("quality", {name: np.array(0, np.int64) for name in ("rises", "recoveries")}),
        **nest("quality/total", counts),
        **nest("quality/window", window),
        "baselines/counts": np.trim_zeros(baselines[3:], "b"),
        "baselines/last": np.array(baselines[1], np.int64),
    }


def migrate_entry(entry: dict[str, Any]) -> dict[str, Any]:
    added = {"precision_by_class": {}, "rows_by_class": {}, "predictions_by_class": {}, "unscored_rows": 0}
    summary = entry["summary"]
    recent = dict.fromkeys(summary["quality"]) | added | {"rows": 0, "recall_by_class": {}}
    new = {"recent": recent, "error_rises": 0, "error_recoveries": 0}
    return entry | {"summary": summary | new | {"quality": summary["quality"] | added}}
