"""A task's place in its inputs. In version 1, a model read one partition of each."""

from typing import Any

from goowe.storage.archive import Arrays, from_json_array, json_array


def migrate_snapshot(arrays: Arrays) -> Arrays:
    old = from_json_array(arrays["place"])
    place = {
        "topic_ids": old["inputs"],
        "position": [[offset] for offset in old["at"]],
        "segment_offsets": {},
        "dead_labels": [],
    }
    return arrays | {"place": json_array(place), "control": json_array({}), "inherited": json_array([])}


def migrate_entry(entry: dict[str, Any]) -> dict[str, Any]:
    about: dict[str, Any] = {"inputs": [], "sources": [], "models_by": None, "trim_error": None}
    warm = entry["summary"]["learned"] > entry["summary"]["join"]["learned"]
    about["control"] = {"paused": False, "unlearned": 0, "actions": [], "warm_started": warm}
    return entry | {
        "start": [[offset] for offset in entry["start"]],
        "end": [[offset] for offset in entry["end"]],
        "partitions": "",
        "unread": "",
        "summary": about | entry["summary"],
        "migrated": True,
    }
