"""How a member tells that its concept has changed."""

import numpy as np

from goowe.learners.adwin import adwin_add
from goowe.native.structs import Floats, linked


@linked
def errs_more(detector: Floats, wrong: int, delta: float) -> int:
    """Note whether a verdict was wrong, and tell whether ADWIN now finds that errors have risen."""
    return int(adwin_add(detector, np.float64(wrong), delta) > 0)
