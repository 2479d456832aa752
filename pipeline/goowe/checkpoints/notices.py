"""What a model's latest summary has to tell an operator, for `goowe status` and the dashboard."""

from collections.abc import Mapping
from typing import Any

from goowe.task.hints import hints
from goowe.task.summary import Summary


def notices(record: Mapping[str, Any]) -> list[str]:
    summary = Summary.from_record(record)
    found = [*hints(summary), *summary.unmatched_options]
    if rows := summary.rows_with_fields_left_out:
        found.append(
            f"{rows:,} rows were predicted without some of their fields, which found no free column."
        )
    if cause := summary.trim_error:
        found.append(
            f"Old checkpoints cannot be deleted, so their topics grow: {cause.rstrip('.')}. "
            "Allow DeleteRecords on them."
        )
    return found
