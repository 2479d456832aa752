"""The latest labelled rows, as they were served, for the network and the trees to learn again and again.

A row that was well predicted is kept only by chance, and then stands for those that were not.
"""

import numpy as np

from goowe.learners.plus.arithmetic import TINY
from goowe.learners.plus.events.row import (
    CODES,
    FIRST_PLACE_CODE,
    FIRST_PLACE_TERM,
    PLACE_CODES,
    Bytes,
    Row,
    Shorts,
)
from goowe.native.structs import Floats, Ints, Singles, Struct, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import MOST_ROWS, Axis, Field, Saved, Stateful, counter, enlarged

ROOM = 1 << 16
_BY_ROW = "codes", "terms", "labels", "weights", "errors"


class Replay(Struct, Stateful):
    places: int
    label_count: int
    width: int  # Of a row's codes.
    term_width: int
    count: int  # Row i is at i % ROOM.
    lag: float  # The mean count of rows kept between a row's serving and its own keeping.
    codes: Bytes  # (ROOM, width)
    terms: Shorts  # (ROOM, term_width)
    labels: Bytes
    weights: Singles
    errors: Singles  # 1 for a hit or else 0, less the chance that was served; 0 if none was.

    input_count: int
    inputs: Ints  # (CODES): the codes that have varied, in the order in which they began to
    varied: Bytes
    known: Floats  # (CODES): their counts, up to a limit
    mean: Floats
    variance: Floats
    factor: Floats

    def _fields(self) -> dict[str, Field]:
        rows, codes, terms = Axis("rows"), Axis("codes"), Axis("terms")
        return {
            "count": counter(),
            "lag": Field(low=0, high=MOST_ROWS),
            "codes": Field((rows, codes), 0, 255, np.uint8),
            "terms": Field((rows, terms), 0, 65535, np.uint16),
            "labels": Field((rows,), 0, max(self.label_count - 1, 0), np.uint8),
            "weights": Field((rows,), 0, 1e4, np.float32),
            "errors": Field((rows,), -1, 1, np.float32),
            "input_count": counter(CODES),
            "inputs": Field((CODES,), 0, CODES - 1, np.int64),
            "varied": Field((CODES,), 0, 1, np.uint8),
            **dict.fromkeys(("known", "mean", "variance", "factor"), Field((CODES,), 0, 1e6)),
        }

    def _pack(self) -> Arrays:
        return super()._pack() | {name: getattr(self, name)[: self.count] for name in _BY_ROW}

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        rows, (width, term_width) = min(arrays["count"], ROOM), _widths(self.places)
        saved.require(arrays["codes"].shape == (rows, width) and arrays["input_count"] <= width, "codes")
        saved.require(arrays["terms"].shape == (rows, term_width), "terms")
        saved.require(arrays["inputs"] < width, "inputs")

    def _prepare(self) -> None:
        self.width, self.term_width = _widths(self.places)
        widths = {"codes": (self.width,), "terms": (self.term_width,)}
        for name in _BY_ROW:
            setattr(self, name, enlarged(getattr(self, name), (ROOM, *widths.get(name, ()))))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._pack().values())


def _widths(places: int) -> tuple[int, int]:
    return FIRST_PLACE_CODE + places * PLACE_CODES, FIRST_PLACE_TERM + places


@inlined()
def short_term(term: int) -> int:
    return max(term & 0xFFFF, 1) if term else 0


@linked
def keep(replay: Replay, row: Row, label: int, hit: int, weight: float) -> int:
    """Returns where the row now is."""
    at, replay.count = replay.count % ROOM, replay.count + 1
    codes, terms = replay.codes[at * replay.width :], replay.terms[at * replay.term_width :]
    for code in range(replay.width):
        codes[code] = row.codes[code]
    for term in range(replay.term_width):
        terms[term] = short_term(row.terms[term])
    replay.labels[at], replay.weights[at] = label, weight
    replay.errors[at] = hit - row.chance if row.chance >= 0.0 else 0.0
    if replay.count < 1024 or replay.count % 8 == 0:
        for code in range(replay.width):
            if codes[code]:
                replay.known[code] = known = min(replay.known[code] + 1.0, 8192.0)
                distance = codes[code] - replay.mean[code]
                replay.mean[code] += distance / known
                spread = distance * (codes[code] - replay.mean[code]) + TINY
                replay.variance[code] += (max(spread, 0.0) - replay.variance[code]) / known
                replay.factor[code] = 1.0 / np.sqrt(replay.variance[code] + 25.0 + 1000.0 / known)
                if known > 1.0 and distance and not replay.varied[code] and replay.input_count < replay.width:
                    replay.varied[code], replay.inputs[replay.input_count] = 1, code
                    replay.input_count += 1
    return at
