"""The classes, the join and its pending records."""

from typing import Any

import numpy as np
import pyarrow as pa

from goowe.storage.archive import Arrays, from_json_array, json_array, nest, under

_COUNTS = (
    *("rows", "rows_keyless", "rows_repeated", "rows_skipped", "rows_expired", "rows_defaulted"),
    *("rows_pending", "rows_refused", "labels", "labels_joined", "labels_repeated", "labels_skipped"),
    *("labels_late", "labels_waiting", "labels_refused", "learned"),
)
_NEW_COUNTS = {"rows_in_silence": 0, "labels_corrected": 0}
_FEED = (
    *("rate", "debt", "peak", "missing", "forgiven", "largest", "second", "third", "earlier_third", "rows"),
    *("labels", "earlier_rows", "earlier_labels", "quiet_rows", "silent", "unsure_below", "lost_below"),
    *("longest_wait", "outwaited_below"),
)
_UNSET = -(1 << 60)
# Version 1 knew waiting rows by the bytes of their keys, and took an envelope for a row like any other.
_READING = {"key_format": "bytes", "envelopes": "keep"}


def migrate_model(arrays: Arrays) -> Arrays:
    about = from_json_array(arrays["model"])
    features, classes = about.pop("shape")[0], len(about["classes"])
    about |= {
        "column_ids": list(range(features)),
        "class_ids": list(range(classes)),
        "next_class_id": classes,
    }
    names = [field["name"] for field in from_json_array(arrays["columns/about"])["fields"]]
    if any(name.startswith(("payload.", "after.", "before.")) for name in names):
        about["options"] |= {"envelopes": "keep"}
    baselines = {"baselines/counts": np.empty(0, np.int64), "baselines/last": np.array(-1, np.int64)}
    return arrays | baselines | {"model": json_array(about)}


def migrate_snapshot(arrays: Arrays) -> Arrays:
    arrays, model = dict(arrays), from_json_array(arrays["model"])
    settings, names = from_json_array(arrays["settings"]), from_json_array(arrays.pop("join/label_names"))
    ticks, halvings, *ring = arrays.pop("join/scalars").tolist()
    marks = [np.empty(0, np.int64), *under("join/rows", arrays).values()]
    held = sum(np.bincount(part[part >= 0], minlength=len(names)) for part in marks)
    # A warm start's classes were not among the join's names until a label brought them.
    numbered = list(dict.fromkeys([*names, *model["classes"]]))[:256]
    held = np.append(held, np.zeros(len(numbered) - len(names), np.int64))
    placed = [n for n, name in enumerate(numbered) if name in model["classes"] or held[n]]
    latest = {
        name: ring[(ticks - 1 - age) % 5]
        for age, name in enumerate(("latest", "second", "third", "fourth", "fifth"))
    }
    about = {
        "counts": dict(zip(_COUNTS, arrays.pop("join/counts").tolist(), strict=True)) | _NEW_COUNTS,
        "scalars": {
            "halvings": halvings,
            # A waiting label's serial was its offset.
            "next_label": max(
                (int(name.split("-")[2]) + 1 for name in under("join/labels", arrays)), default=0
            ),
            "next_row": model["rows"],
            "version_1_below": model["rows"],
            "carried_below": 0,
            "carried_start": _UNSET,
        },
        "clock": latest
        | {"now": sorted(ring)[2] if ticks > 2 else _UNSET, "records": ticks, "ahead": 0, "behind": 0}
        | {"before_leap": _UNSET, "records_at_leap": 0},
        "feed": dict.fromkeys(_FEED, 0),
        "classes": {"size": len(placed), "labels": 0, "flood_until": 0, "refused_in_flood": 0},
        "numbered": numbered,
        "class_names": [numbered[number] for number in placed],
    }
    places = {"label": np.array(placed, np.int64), "seen": np.full(len(placed), 3), "held": held[placed]}
    timers = dict.fromkeys(("serial", "time", "is_due"), np.empty(0, np.int64))
    return {
        **arrays,
        "model": json_array(model | {"options": model["options"] | _READING}),
        "settings": json_array(settings | {"classes": []}),
        "dead_letters": json_array([]),
        "layouts": json_array([(0, model["column_ids"], model["class_ids"])]),
        "join/about": json_array(about),
        **nest("join/places", places | {"last": np.zeros(len(placed), np.int64)}),
        **nest("join/row_timers", timers),
        **nest("join/label_timers", timers),
    }


def migrate_segment(segment: pa.RecordBatch) -> pa.RecordBatch:
    """A waiting label has the number of its name, and lies in its model's partition. Rows had no memos."""
    if "headers" not in segment.schema.names:
        return segment.append_column("memos", pa.array([[]] * len(segment), pa.list_(pa.int32())))
    segment = segment.append_column("name", pa.nulls(len(segment), pa.string()))
    segment = segment.append_column("partition", pa.array(np.full(len(segment), -1, np.int32)))
    return segment.append_column("offset", segment["serial"])


def migrate_entry(entry: dict[str, Any]) -> dict[str, Any]:
    summary = entry["summary"] | {
        "join": entry["summary"]["join"] | _NEW_COUNTS,
        "dead_letters": [],
        "unmatched_options": [],
        **{name: [] for name in ("alerts", "cleared_alerts", "profiles", "class_profiles")},
        "alerts_raised": {},
        "fields": 0,
        "label_seen_at": 0.0,
        "rows_with_fields_left_out": 0,
        "label_feed": {"silent": False, "labels_per_row": 0.0},
    }
    return entry | {"summary": summary}
