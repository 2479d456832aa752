"""When one class has nearly all the labels, most of goowe-plus learns only a sample of that class.

Otherwise a window of rows would hold none of a rare class, and the weights would be fitted to the common one.
Scores and votes are then those of the sampled stream, and the answer is put back to the true odds.
"""

import numpy as np

from goowe.learners.plus.arithmetic import TINY, scramble
from goowe.native.structs import Floats, Struct, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import CLASSES, Field, Kept, Stateful, counter

# Rows of the common class in the sample, for each other row.
_RATIO = 10.0
_MEMORY = 16384
# Rows of the other classes that are taken as seen, so that the first few labels do not set the rate.
_IMAGINED = 3.0
_BURST_RATE = 0.1


class Balance(Struct, Stateful):
    seed: int

    learned: int
    weight: int  # The labels that `shares` stands for.
    shares: Floats
    common: int
    rate: float  # The share of the common class's rows that is sampled.
    burst: float  # The other classes' share of the last ten labels or so.

    def __init__(self, seed: int) -> None:
        self.seed = seed % 2**31

    def _fields(self) -> dict[str, Field]:
        return {
            "learned": counter(),
            "weight": counter(_MEMORY),
            "shares": Field((CLASSES,), 0, 2),
            "common": Field(low=0, dtype=np.int64, index_of=CLASSES),
            "rate": Field(low=1e-4, high=1, start=1),
            "burst": Field(low=0, high=2),
        }

    def _keep(self, arrays: Arrays, kept: Kept) -> Arrays:
        arrays = super()._keep(arrays, kept)
        if len(kept["classes"]) < self.classes:
            arrays["shares"] /= max(arrays["shares"].sum(), TINY)
        if self.common not in kept["classes"]:
            arrays["common"], arrays["rate"] = np.array(arrays["shares"].argmax()), np.array(1.0)
        return arrays


@inlined()
def sampling_rate(balance: Balance, label: int) -> float:
    return balance.rate if label == balance.common else 1.0


@inlined()
def is_sampled(balance: Balance, label: int) -> bool:
    return scramble(-(balance.seed << 32) - balance.learned) < sampling_rate(balance, label) * 2**31


@inlined()
def scale_common(balance: Balance, probabilities: Floats, stride: int, factor: float) -> None:
    """Multiply the odds of the common class."""
    if factor != 1.0:
        probabilities[balance.common * stride] *= factor
        mass = 0.0
        for label in range(balance.classes):
            mass += probabilities[label * stride]
        for label in range(balance.classes):
            probabilities[label * stride] /= max(mass, TINY)


@linked
def learn_balance(balance: Balance, label: int) -> None:
    balance.learned += 1
    balance.weight = min(balance.weight + 1, _MEMORY)
    balance.burst += _BURST_RATE * ((label != balance.common) + TINY - balance.burst)
    shares, step = balance.shares, 1 / balance.weight
    if balance.rate < 1.0 and balance.burst > 0.5:
        # The classes take turns: none is rare, and a sample would hide whose turn it is.
        step, balance.weight = 2 / _RATIO, _MEMORY
    for other in range(balance.classes):
        shares[other] += step * ((other == label) + TINY - shares[other])
    if shares[label] > shares[balance.common]:
        balance.common = label
    rest = max(1.0 - shares[balance.common], 0.0) + _IMAGINED / balance.weight
    balance.rate = min(_RATIO * rest, 1.0)
