"""ADWIN (Bifet and Gavaldà, 2007): a window over values in 0..1 that drops its past when the mean shifts.

A detector is one row of ADWIN_SIZE floats, and all zeros is an empty one. The window is a list of buckets,
oldest first, whose lengths halve towards the present, so it takes memory logarithmic in its length.
"""

import math

import numpy as np
from numpy.typing import NDArray

from goowe.native.structs import entry, inner

Floats = NDArray[np.float64]

DEFAULT_DELTA = 0.002
_SHORTEST_BUCKET = 8
_TEST_EVERY = 32
_BUCKETS_OF_A_LENGTH = 5
_MAX_BUCKETS = 128  # About a billion values. Past that the oldest are forgotten.

# The window, the bucket that is filling and each full bucket are three floats: count, sum, sum of squares.
_WINDOW, _FILLING, _BUCKET_COUNT, _UNTESTED, _MEAN_BEFORE, _BUCKETS = 0, 3, 6, 7, 8, 9
ADWIN_SIZE = _BUCKETS + 3 * _MAX_BUCKETS


def new_detectors(count: int) -> Floats:
    return np.zeros((count, ADWIN_SIZE))


def detectors_are_sound(detectors: Floats) -> bool:
    """Whether stored detectors are safe to go on with."""
    buckets = detectors[..., _BUCKET_COUNT]
    return bool(np.isfinite(detectors).all() and (buckets >= 0).all() and (buckets < _MAX_BUCKETS).all())


@entry()
def adwin_width(detector: Floats) -> float:
    return detector[_WINDOW]


@entry()
def adwin_mean(detector: Floats) -> float:
    return detector[_WINDOW + 1] / max(detector[_WINDOW], 1.0)


@inner()
def adwin_reset(detector: Floats) -> None:
    for i in range(ADWIN_SIZE):
        detector[i] = 0.0


@inner()
def _remove_buckets(detector: Floats, first: int, count: int) -> None:
    end = _BUCKETS + 3 * int(detector[_BUCKET_COUNT])
    for i in range(_BUCKETS + 3 * first, end):
        detector[i] = detector[i + 3 * count] if i + 3 * count < end else 0.0
    detector[_BUCKET_COUNT] -= count


@inner()
def _forget(detector: Floats, buckets: int) -> None:
    for i in range(3 * buckets):
        detector[_WINDOW + i % 3] -= detector[_BUCKETS + i]
    _remove_buckets(detector, 0, buckets)


@inner()
def _close_bucket(detector: Floats) -> None:
    newest = int(detector[_BUCKET_COUNT])
    for i in range(3):
        detector[_BUCKETS + 3 * newest + i] = detector[_FILLING + i]
        detector[_FILLING + i] = 0.0
    detector[_BUCKET_COUNT] += 1
    oldest = newest - _BUCKETS_OF_A_LENGTH
    while oldest >= 0 and detector[_BUCKETS + 3 * oldest] == detector[_BUCKETS + 3 * newest]:
        for i in range(_BUCKETS + 3 * oldest, _BUCKETS + 3 * oldest + 3):
            detector[i] += detector[i + 3]
        _remove_buckets(detector, oldest + 1, 1)
        newest, oldest = oldest, oldest - _BUCKETS_OF_A_LENGTH
    if detector[_BUCKET_COUNT] == _MAX_BUCKETS:
        _forget(detector, 1)


@inner()
def _likeliest_change(detector: Floats, delta: float) -> int:
    """The buckets before the likeliest point of change; 0 unless the means differ across some boundary."""
    width, total = detector[_WINDOW], detector[_WINDOW + 1]
    variance = max(detector[_WINDOW + 2] / width - (total / width) ** 2, 0.0)
    surprise = math.log(2.0 * math.log(width) / delta)
    old_count = old_sum = strongest = 0.0
    shifted, cut = False, 0
    for bucket in range(int(detector[_BUCKET_COUNT]) - 1):
        old_count += detector[_BUCKETS + 3 * bucket]
        old_sum += detector[_BUCKETS + 3 * bucket + 1]
        # The paper's bound, multiplied out so that it needs no division or root.
        size = old_count * (width - old_count)
        gap = abs(old_sum * width - total * old_count)
        excess = gap - 2.0 / 3.0 * surprise * width
        if excess > 0.0:
            shifted |= excess * excess > 2.0 * variance * surprise * width * size
            if gap * gap > strongest * size:
                strongest, cut = gap * gap / size, bucket + 1
    return cut if shifted else 0


@inner()
def adwin_add(detector: Floats, value: float, delta: float, gently: bool = False) -> int:
    """Take in a value. Returns 1 if the mean is found to have risen, -1 if to have fallen, and else 0.

    `delta` bounds the chance of a false alarm at each test. All before the likeliest point of change is
    dropped, so that one shift gives one alarm. `gently` drops only as much as it must, as the paper does:
    then a shift goes on giving alarms while the rest of the past drains away.
    """
    for at in (_WINDOW, _FILLING):
        detector[at] += 1.0
        detector[at + 1] += value
        detector[at + 2] += value * value
    if detector[_FILLING] < _SHORTEST_BUCKET:
        return 0
    _close_bucket(detector)
    detector[_UNTESTED] += _SHORTEST_BUCKET
    if detector[_UNTESTED] < _TEST_EVERY:
        return 0
    detector[_UNTESTED] = 0.0
    width, total = detector[_WINDOW], detector[_WINDOW + 1]
    cut = _likeliest_change(detector, delta)
    while cut:
        _forget(detector, 1 if gently else cut)
        cut = _likeliest_change(detector, delta)
    if detector[_WINDOW] == width:
        return 0
    detector[_MEAN_BEFORE] = (total - detector[_WINDOW + 1]) / (width - detector[_WINDOW])
    return 1 if adwin_mean(detector) > detector[_MEAN_BEFORE] else -1


@entry()
def _feed(detector: Floats, values: Floats, delta: float, shifts: Floats) -> int:
    found = 0
    for i in range(len(values)):
        if adwin_add(detector, values[i], delta):
            shifts[found, 0] = i
            shifts[found, 1] = detector[_MEAN_BEFORE]
            shifts[found, 2] = adwin_mean(detector)
            shifts[found, 3] = adwin_width(detector)
            found += 1
    return found


def find_shifts(
    detector: Floats, values: Floats, delta: float = DEFAULT_DELTA
) -> list[tuple[int, float, float, int]]:
    """Feed the values to one detector.

    For each shift: the index of the value that revealed it, the means before and after it, and how many
    values have come since it.
    """
    shifts = np.empty((len(values) // _TEST_EVERY + 1, 4))
    found = _feed(detector, values, delta, shifts)
    return [(int(at), before, after, int(since)) for at, before, after, since in shifts[:found].tolist()]
