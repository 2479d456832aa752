"""What the parts of goowe-plus have in common."""

import numpy as np
from numpy.typing import NDArray

from goowe.native.simd import LANES, exp2, load, maximum, splat, store, total
from goowe.native.splitmix import top_bits
from goowe.native.structs import Floats, inlined, linked
from goowe.storage.arrays import CLASSES, FEATURES, Stateful

PADDED_FEATURES, PADDED_CLASSES = FEATURES._replace(multiple=LANES), CLASSES._replace(multiple=LANES)
# Added to whatever only decays, which would otherwise end as a slow subnormal number.
TINY = 1e-12


class Roomy(Stateful):
    """A part that can often take in a class as it is, which is much quicker than being made anew."""

    def _has_room(self, classes: int) -> bool:
        return False

    def widen(self, nominal: NDArray[np.bool_], classes: int) -> None:
        if hasattr(self, "nominal") and len(nominal) == self.features and self._has_room(classes):
            self.classes = classes
        else:
            super().widen(nominal, classes)


@linked
def softmax(logits: Floats, count: int) -> None:
    """Turn logits to base 2 into probabilities. What follows them, up to a whole vector, becomes 0."""
    top = logits[0]
    for at in range(1, count):
        top = max(top, logits[at])
    for at in range(count, (count + LANES - 1) // LANES * LANES):
        logits[at] = -np.inf
    mass = splat(0.0)
    for at in range(0, count, LANES):
        odds = exp2(maximum(load(logits, at) - top, -200.0))
        store(logits, at, odds)
        mass += odds
    scale = 1.0 / total(mass)
    for at in range(0, count, LANES):
        store(logits, at, load(logits, at) * scale)


@inlined()
def scramble(number: int) -> int:
    """31 well-mixed bits, so that chance needs no generator to be saved."""
    return top_bits(number, 33)
