"""What the worker has committed lately, for its web pages."""

from typing import Any

from goowe.task.inputs import Output


class Watch:
    def __init__(self) -> None:
        self.summaries: dict[int, dict[str, Any]] = {}

    def committed(
        self, partition: int, summary: dict[str, Any], output: Output | None, kinds: tuple[str, ...]
    ) -> None:
        """Called on the partition's commit thread, once for each step or snapshot. It must be quick."""
        self.summaries[partition] = summary

    def forget(self, partition: int) -> None:
        self.summaries.pop(partition, None)
