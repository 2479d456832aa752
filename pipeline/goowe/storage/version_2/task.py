"""The classes, the join and its pending records."""

from typing import Any

import pyarrow as pa

from goowe.storage.archive import Arrays


def migrate_model(arrays: Arrays) -> Arrays:
    return arrays


def migrate_snapshot(arrays: Arrays) -> Arrays:
    return arrays


def migrate_segment(segment: pa.RecordBatch) -> pa.RecordBatch:
    return segment


def migrate_entry(entry: dict[str, Any]) -> dict[str, Any]:
    return entry
