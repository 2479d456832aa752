"""The members of goowe-plus side by side on two cores, with the results that one core gives.

Some members need none of the rest. They take the steps a block ahead, with their own copies of the
little that all members share, and the rest of the ensemble reads the scores that they leave.
"""

from concurrent.futures import ThreadPoolExecutor
from copy import copy, deepcopy
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import Steps
from goowe.learners.plus.ensemble import AHEAD, ALONE, BEHIND, Ensemble
from goowe.learners.plus.members.base import Row
from goowe.learners.plus.steps import take_steps

BLOCK = 1024  # Steps. The second core idles for one block of each call, and each block costs a wake-up.


def take_steps_on_two_cores(
    ensemble: Ensemble,
    steps: Steps,
    begin: int,
    end: int,
    report_every: int,
    probabilities: NDArray[np.float64],
) -> None:
    ahead, behind = _ensemble_ahead(ensemble), ensemble
    behind.take_role(BEHIND)
    ahead.relay = behind.relay = np.empty((end - begin, ensemble.classes, ensemble.relayed_count))
    blocks = [
        (*steps, *cut, report_every, probabilities) for cut in pairwise([*range(begin, end, BLOCK), end])
    ]
    try:
        with ThreadPoolExecutor(1, "goowe-members") as second_core:
            finished = [second_core.submit(take_steps, ahead, *block) for block in blocks]
            for block, done in zip(blocks, finished, strict=True):
                done.result()
                take_steps(behind, *block)
    finally:
        behind.take_role(ALONE)


def _ensemble_ahead(ensemble: Ensemble) -> Ensemble:
    ahead = copy(ensemble)
    ahead.take_role(AHEAD)
    ahead.scaler, ahead.balance = deepcopy(ensemble.scaler), deepcopy(ensemble.balance)
    ahead.row = Row(ahead.scaler, ensemble.row.width, ensemble.classes)
    # It has to know which rows' scores were kept, but not what they were.
    ahead.served = served = copy(ensemble.served)
    served.cells, served.serials = 0, served.serials.copy()
    return ahead
