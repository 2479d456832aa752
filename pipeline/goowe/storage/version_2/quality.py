"""The measures of quality."""

from typing import Any

from goowe.storage.archive import Arrays


def migrate_snapshot(arrays: Arrays) -> Arrays:
    return arrays


def migrate_entry(entry: dict[str, Any]) -> dict[str, Any]:
    return entry
