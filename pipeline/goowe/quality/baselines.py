"""The answers to beat: the commonest class and the latest label, as known when a row is served."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.limits import MAX_CLASSES
from goowe.native.jit import kernel
from goowe.quality.tally import Codes, Counts, renumbered_codes, renumbered_counts
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Saved

# The columns of a row's guesses.
PREDICTED, MAJORITY, LAST = range(3)


class Baselines:
    """They belong with the model, so that after a warm start they know as much as it does."""

    def __init__(self) -> None:
        self.counts = np.zeros(MAX_CLASSES, np.int64)  # The labels learned, by class.
        self._answers = np.full(3, -1, np.int32)

    def follow(self, labels: Codes, probabilities: NDArray[np.float64]) -> Codes:
        """Take steps, each a label or a prediction (negative). `probabilities` has a row for each prediction.

        Returns each prediction's guesses, (rows, 3), with -1 where there is no answer yet.
        """
        guesses = np.empty((len(probabilities), 3), np.int32)
        _follow(labels, probabilities, self.counts, self._answers, guesses)
        return guesses

    def note(self, label: int) -> None:
        """`follow` for one label, with no call to a kernel."""
        counts, majority = self.counts, self._answers.item(MAJORITY)
        counts[label] = count = counts.item(label) + 1
        if majority < 0 or (count, majority) > (counts.item(majority), label):
            self._answers[MAJORITY] = label
        self._answers[LAST] = label

    def renumber(self, new_codes: Codes) -> None:
        """Class `code` becomes `new_codes[code]`, or is forgotten where that is -1."""
        self._set(renumbered_counts(self.counts, new_codes), renumbered_codes(self._answers, new_codes)[LAST])

    def _set(self, counts: Counts, last: int) -> None:
        self.counts[:] = 0
        self.counts[: len(counts)] = counts
        majority = self.counts.argmax() if counts.any() else -1
        self._answers[MAJORITY], self._answers[LAST] = majority, last if last >= 0 else majority

    def to_arrays(self) -> Arrays:
        return {
            "counts": np.trim_zeros(self.counts, "b").copy(),
            "last": np.array(self._answers[LAST], np.int64),
        }

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        saved = Saved(arrays)
        counts = saved.take("counts", np.int64, (None,), 0)
        saved.require(len(counts) <= MAX_CLASSES, "counts")
        self._set(counts, saved.count("last", -1, len(counts) - 1))


@kernel(_nrt=False)
def _follow(
    labels: Codes, probabilities: NDArray[np.float64], counts: Counts, answers: Codes, guesses: Codes
) -> None:
    made = 0
    for label in labels:
        majority = answers[MAJORITY]
        if label >= 0:
            counts[label] += 1
            lead = counts[label] - counts[majority] if majority >= 0 else 1
            if lead > 0 or (lead == 0 and label < majority):
                answers[MAJORITY] = label
            answers[LAST] = label
            continue
        best, highest = -1, 0.0
        for code in range(probabilities.shape[1]):
            if probabilities[made, code] > highest:
                best, highest = code, probabilities[made, code]
        guesses[made, PREDICTED] = best
        guesses[made, MAJORITY] = majority
        guesses[made, LAST] = answers[LAST]
        made += 1
