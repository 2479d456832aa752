"""Advice for streams whose join counts show that an option is missing."""

from collections.abc import Mapping
from typing import Any

_ENOUGH_ROWS = 1000


def hints(summary: Mapping[str, Any]) -> list[str]:
    counts = summary["join"]
    advice = []
    few_labels = counts["rows"] >= _ENOUGH_ROWS and 0 < 2 * counts["labels"] < counts["rows"]
    if few_labels and summary["labels_heard"] == 1 and not summary["default_label"]:
        advice.append(
            "Labels are few and all alike. If only one class is ever reported, name the other with "
            "--default-label."
        )
    if counts["labels_late"] >= max(10, counts["labels"] / 20):
        advice.append("Many labels come after their rows have expired. Lengthen --join-window.")
    if counts["rows_skipped"]:
        advice.append("More rows wait than --max-pending allows, so only a sample of them is learned.")
    return advice
