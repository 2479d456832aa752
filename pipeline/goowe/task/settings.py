"""What a task can be told, apart from its model."""

from dataclasses import dataclass

MATCHES = ("one", "latest", "oldest")
PENDING_MEMORY = 256 << 20  # Bytes of pending rows that stay in memory, by default.


@dataclass(frozen=True)
class TaskSettings:
    join_window: int = 86_400_000  # Milliseconds.
    match: str = "one"
    default_label: str = ""  # Empty for none.
    max_pending: int = 12_000_000
    weights_every: int = 100
    classes: tuple[str, ...] = ()  # Those allowed; empty for any.
    alert_class: str = ""  # Empty for no alerts. Else one of the next two is set.
    alert_budget: str = ""
    alert_threshold: float | None = None
    explain: str = "none"  # Or "alerts", or "all".
    models: int = 1  # Those of the pipeline, which share a budget evenly.
