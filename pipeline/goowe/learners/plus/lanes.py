"""The members of goowe-plus side by side on two cores, with the results that one core gives.

The neighbours and the trees need no other member. They take the steps a block ahead, with their own copies
of the little that all members share, and the rest of the ensemble reads the scores that they leave.
"""

from concurrent.futures import ThreadPoolExecutor
from copy import copy, deepcopy
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import Steps
from goowe.learners.plus.steps import AHEAD, ALONE, BEHIND, RELAYED, Ensemble, take_steps

BLOCK = 1024  # Steps. The second core idles for one block of each call, and each block costs a wake-up.


def take_steps_on_two_cores(
    ensemble: Ensemble,
    steps: Steps,
    begin: int,
    end: int,
    report_every: int,
    probabilities: NDArray[np.float64],
) -> None:
    ahead, behind = _scout(ensemble), ensemble
    ahead.relay = behind.relay = np.empty((end - begin, len(ensemble.scores), len(RELAYED)))
    behind.lane, behind.relayed = BEHIND, 0
    blocks = [
        (*steps, *cut, report_every, probabilities) for cut in pairwise([*range(begin, end, BLOCK), end])
    ]
    try:
        with ThreadPoolExecutor(1, "goowe-members") as second_core:
            scouted = [second_core.submit(take_steps, ahead, *block) for block in blocks]
            for block, done in zip(blocks, scouted, strict=True):
                done.result()
                take_steps(behind, *block)
    finally:
        behind.lane, behind.relay = ALONE, np.zeros(0)


def _scout(ensemble: Ensemble) -> Ensemble:
    scout = Ensemble()
    scout.lane, scout.neighbours, scout.trees = AHEAD, ensemble.neighbours, ensemble.trees
    scout.inputs, scout.balance = deepcopy(ensemble.inputs), deepcopy(ensemble.balance)
    scout.scores = scout.served_scores = ensemble.scores.copy()
    # It has to know which rows' scores were kept, but not what they were.
    scout.served = served = copy(ensemble.served)
    served.cells, served.serials = 0, served.serials.copy()
    return scout
