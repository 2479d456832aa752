"""What the worker has last committed, for its Prometheus metrics. Commit threads write it."""

from typing import Any

import numpy as np

from goowe.learners.base import WeightLog
from goowe.task.inputs import Output


class History:
    """One model's latest summary and weights."""

    def __init__(self, summary: dict[str, Any]) -> None:
        self.summary = summary
        self.vote: tuple[WeightLog, tuple[str, ...]] | None = None  # With the names of the kinds.

    def shares_by_kind(self) -> dict[str, float]:
        """Each kind's share of the latest absolute weights."""
        if self.vote is None:
            return {}
        log, kinds = self.vote
        last = slice(log.starts[len(log.learned) - 1], log.starts[len(log.learned)])
        sums = np.bincount(log.kind[last], np.abs(log.weight[last]), len(kinds))
        return dict(zip(kinds, (sums / (sums.sum() or 1)).tolist(), strict=True))


class Watch:
    def __init__(self) -> None:
        self.histories: dict[int, History] = {}

    def committed(
        self, partition: int, summary: dict[str, Any], output: Output | None, kinds: tuple[str, ...]
    ) -> None:
        """Called after a recovery, and on the commit thread for each step or snapshot. It must be quick."""
        history = self.histories.setdefault(partition, History(summary))
        history.summary = summary
        if output is not None and output.weights:
            history.vote = output.weights[-1], kinds

    def forget(self, partition: int) -> None:
        self.histories.pop(partition, None)
