"""What a model's latest summary has to tell an operator, for the dashboard."""

from collections.abc import Mapping
from typing import Any

from goowe.task.hints import hints
from goowe.task.summary import Summary


def notices(record: Mapping[str, Any]) -> list[str]:
    return hints(Summary.from_record(record))
