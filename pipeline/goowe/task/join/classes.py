"""Which labels may be learned. Places go to those that meet a row, and are taken back from idle ones.

A new class gets a place at first sight. New ones are a flood once they fill all places, or come in a burst.
Those seen seldom then lose theirs, and while it lasts a label must keep coming to get one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.limits import MAX_CLASSES
from goowe.native.jit import kernel
from goowe.task.join.index import NONE

PROVEN = 3  # Sightings.
REVIEW_LABELS = 1024
MOST_KEPT_IN_FLOOD = 10_000  # Rows that wait on for a better label; memory must not grow with a flood.
_FEW_CLASSES = 16  # So few cost little, and may be rare ones that matter.
_IDLE_PER_SIGHTING, _LONGEST_IDLE, _IDLE_WHEN_FULL = 16_384, 1_000_000, 4096
_FLOOD_LABELS = 1024  # A flood is over after so many labels with none refused.
# A burst: so many classes seen only once, within so many labels, beside one that has been seen so often.
_BURST_CLASSES, _BURST_LABELS, _SETTLED = 48, 112, 64

# `truth` is 0, or 1 and 2 for the spellings of false and true. `held` counts rows that wait with the label.
PLACE = np.dtype([(name, "i8") for name in ("label", "truth", "seen", "last", "held")])
CANDIDATE = np.dtype([("label", "i4"), ("seen", "i4")])
CLASS_COUNTS = np.dtype([(name, "i8") for name in ("size", "labels", "flood_until", "refused_in_flood")])


class ClassCache(NamedTuple):
    places: NDArray[Any]
    candidates: NDArray[Any]
    counts: NDArray[Any]


def new_cache() -> ClassCache:
    return ClassCache(np.zeros(MAX_CLASSES, PLACE), np.zeros(1021, CANDIDATE), np.zeros(1, CLASS_COUNTS))


@kernel(_nrt=False, forceinline=True)
def place_of(cache: ClassCache, label: Any) -> Any:
    for at in range(cache.counts[0]["size"]):
        if cache.places[at]["label"] == label:
            return at
    return NONE


@kernel(_nrt=False)
def known_as(cache: ClassCache, label: Any, truth: Any) -> Any:
    """The class of which a label is another spelling, as `values.same_class` has it; or else the label."""
    same = label
    for at in range(cache.counts[0]["size"] if truth else 0):
        place = cache.places[at]
        if place["label"] == label or not place["truth"]:
            return label
        if place["truth"] == truth and same == label:
            same = place["label"]
    return same


@kernel(_nrt=False, forceinline=True)
def is_spare(cache: ClassCache, place: Any, full: Any) -> Any:
    counts = cache.counts[0]
    idle = counts["labels"] - place["last"]
    if full:
        return place["seen"] < PROVEN or (idle > _IDLE_WHEN_FULL and not place["held"])
    limit = min(_IDLE_PER_SIGHTING * place["seen"], _LONGEST_IDLE)
    return counts["size"] > _FEW_CLASSES and idle > limit and not place["held"]


@kernel(_nrt=False, forceinline=True)
def copy_place(source: Any, target: Any) -> None:
    target["label"], target["truth"], target["seen"] = source["label"], source["truth"], source["seen"]
    target["last"], target["held"] = source["last"], source["held"]


@kernel(_nrt=False)
def is_burst(cache: ClassCache) -> bool:
    """Each class makes the learner wider and slower, so a burst is not left to fill all places."""
    counts, newcomers, most_seen = cache.counts[0], 0, 0
    for at in range(counts["size"]):
        place = cache.places[at]
        newcomers += place["seen"] == 1 and counts["labels"] - place["last"] <= _BURST_LABELS
        most_seen = max(most_seen, place["seen"])
    return newcomers >= _BURST_CLASSES and most_seen >= _SETTLED


@kernel(_nrt=False, forceinline=True)
def note_flood(cache: ClassCache) -> None:
    counts = cache.counts[0]
    goes_on = counts["labels"] < counts["flood_until"]
    counts["refused_in_flood"] = counts["refused_in_flood"] + 1 if goes_on else 0
    counts["flood_until"] = counts["labels"] + _FLOOD_LABELS


@kernel(_nrt=False)
def admit(cache: ClassCache, label: int, truth: int) -> int:
    """The place that a new label gets, or NONE."""
    counts, seen = cache.counts[0], 0
    if counts["labels"] < counts["flood_until"]:
        candidate = cache.candidates[label % len(cache.candidates)]
        if candidate["label"] != label:
            candidate["label"], candidate["seen"] = label, 0
        seen = candidate["seen"]
        candidate["seen"] = min(seen + 1, PROVEN)
        if seen + 1 < PROVEN or counts["size"] == len(cache.places):
            note_flood(cache)
            return NONE
    place = cache.places[counts["size"]]
    place["label"], place["truth"], place["seen"], place["held"] = label, truth, seen, 0
    counts["size"] += 1
    return counts["size"] - 1
