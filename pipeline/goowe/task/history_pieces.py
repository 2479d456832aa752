"""The history of ids in snapshots: immutable pieces, so that each writes little more than what changed."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.model.model import Model
from goowe.storage.archive import Arrays, from_json_array, json_array
from goowe.task.join.segments import SegmentTable

_BLOCK = 1 << 16  # Entries.
_ROTATION = 32  # Each block is written whole once in so many snapshots, so that old pieces can be deleted.
_PARTS = "wholes", "reals"
_PREFIX = "learner/events.tier.history."


def piece_names(arrays: Mapping[str, NDArray[Any]]) -> list[str]:
    """Those that a snapshot needs. A later piece overrules an earlier one."""
    return [name for pieces in _about(arrays)["blocks"] for name, _ in pieces]


def _about(arrays: Mapping[str, NDArray[Any]]) -> Any:
    return (
        from_json_array(arrays["history"])
        if "history" in arrays
        else {"snapshots": 0, "count": 0, "blocks": []}
    )


class HistoryPieces:
    def __init__(self, arrays: Mapping[str, NDArray[Any]] | None = None) -> None:
        about = _about(arrays or {})
        self._snapshots, self._count = about["snapshots"], about["count"]
        self._blocks: list[list[tuple[str, int]]] = about["blocks"]  # Each piece's name and size.

    def seal(self, model: Model, make_way: Callable[[], None]) -> tuple[Arrays, dict[str, pa.RecordBatch]]:
        """The model's arrays without the history's entries, and the pieces that no earlier call gave."""
        if (history := model.learner.history) is None:
            self._count, self._blocks = 0, []
        self._snapshots += bool(history)
        pieces = self._seal_blocks(history, make_way) if history else {}
        about = {"snapshots": self._snapshots, "count": self._count, "blocks": self._blocks}
        with history.set_apart() if history else nullcontext():
            return model.to_arrays(make_way) | {"history": json_array(about)}, pieces

    def _seal_blocks(self, history: Any, make_way: Callable[[], None]) -> dict[str, pa.RecordBatch]:
        self._count, starts, pieces = history.count, range(0, history.count, _BLOCK), {}
        self._blocks = (self._blocks + [[] for _ in starts])[: len(starts)]
        for block, start in enumerate(starts):
            stop = min(start + _BLOCK, history.count)
            places = start + np.flatnonzero(history.changed[start:stop])
            # A recovery must read all of a block's pieces.
            is_bulky = len(places) + sum(size for _, size in self._blocks[block]) > 1.5 * (stop - start)
            if is_bulky or (self._snapshots + block) % _ROTATION == 0:
                places, self._blocks[block] = np.arange(start, stop), []
            if len(places):
                name = f"history-{block}-{self._snapshots}"
                parts = {part: getattr(history, part).take(places, axis=0) for part in _PARTS}
                lists = {
                    k: pa.FixedSizeListArray.from_arrays(v.ravel(), v.shape[1]) for k, v in parts.items()
                }
                pieces[name] = pa.record_batch({"place": places, **lists})
                self._blocks[block].append((name, len(places)))
            make_way()
        history.changed[: history.count] = 0
        return pieces

    def restore(self, arrays: Mapping[str, NDArray[Any]], table: SegmentTable) -> Model:
        """A snapshot's model, with the history's entries put back. The pieces leave the table."""
        if not self._count:
            return Model.from_arrays(arrays)
        empty = {part: arrays[_PREFIX + part] for part in _PARTS}
        parts = {part: np.zeros((self._count, like.shape[1]), like.dtype) for part, like in empty.items()}
        for name in piece_names(arrays):
            piece = table.pop(name)
            for part, entries in parts.items():
                entries[piece["place"].to_numpy()] = piece[part].flatten().to_numpy().reshape(len(piece), -1)
        model = Model.from_arrays({**arrays, **{_PREFIX + part: entries for part, entries in parts.items()}})
        model.learner.history.changed[:] = 0
        return model
