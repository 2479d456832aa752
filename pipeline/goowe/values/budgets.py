"""An alert budget, as a person writes it: `100/day` or `0.5%`."""

import re
from typing import NamedTuple

from goowe.errors import GooweError

_PERIODS = {"second": 1000, "minute": 60_000, "hour": 3_600_000, "day": 86_400_000, "week": 604_800_000}
_UNITS = _PERIODS | {name[0]: length for name, length in _PERIODS.items()} | {"min": _PERIODS["minute"]}
_BUDGET = re.compile(r"(\d{1,12}(?:\.\d{1,12})?|\.\d{1,12}) ?(?:%|/ ?([a-z]+))", re.ASCII)


class AlertBudget(NamedTuple):
    alerts: float  # For each period or, where there is none, for each row.
    period: int = 0  # Milliseconds.

    @classmethod
    def parse(cls, text: str) -> AlertBudget:
        match = _BUDGET.fullmatch(text.strip().lower())
        if not match or (match[2] and match[2] not in _UNITS):
            raise GooweError(
                f"{text!r} is not a budget such as 100/day or 0.5%. The periods are {', '.join(_PERIODS)}."
            )
        budget = cls(float(match[1]), _UNITS[match[2]]) if match[2] else cls(float(match[1]) / 100)
        if not budget.alerts or (budget.alerts > 1 and not budget.period):
            raise GooweError(f"A budget must be above 0, and a share at most 100%, unlike {text!r}.")
        return budget
