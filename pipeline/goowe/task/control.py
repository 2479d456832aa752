"""What operators have told a task, and what it did about it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from goowe.values.printing import printable

_KEPT_ACTIONS = 8
_LONGEST_TEXT = 400


@dataclass
class Control:
    paused: bool = False
    unlearned: int = 0  # Labels that came during pauses.
    actions: list[dict[str, Any]] = field(default_factory=list)  # The latest, from the oldest on.
    # Models of one family have served this task's own rows, so they can read each other's memos.
    family: str = ""
    warm_started: bool = False
    loaded: bool = False  # Whether a model was ever put in from a file.
    given: dict[str, Any] = field(default_factory=dict)  # The changeable options that the last worker had.
    orders_topic_id: str = ""
    next_order: int = 0  # An offset in that topic.

    def note(self, kind: str, text: str, order: str | None = None, refused: bool = False) -> None:
        text = printable(text[:_LONGEST_TEXT])  # It may quote the names of fields.
        action = {"time": time.time(), "kind": kind, "text": text, "refused": refused, "order": order}
        self.actions = [*self.actions, action][-_KEPT_ACTIONS:]

    def summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("paused", "unlearned", "actions", "warm_started")}


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def sentences(summary: Mapping[str, Any]) -> list[str]:
    """For `goowe status`, from `Control.summary`."""
    said = [f"{local_time(action['time'])}  {action['text']}" for action in summary["actions"]]
    if summary["paused"]:
        said.append("Learning is paused. `goowe model resume` starts it again.")
    if summary["unlearned"]:
        said.append(f"{summary['unlearned']:,} labels came during pauses, and were not learned.")
    return said
