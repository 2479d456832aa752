"""What every learner offers: interleaved steps in, probabilities and member weights out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.storage.archive import Arrays

PREDICT = -1


class Steps(NamedTuple):
    """Predictions and lessons in the order in which they happen. All arrays are C-contiguous.

    `x` (rows, features) holds NaN where a value is missing, and a nominal value's code. It is never infinite.
    `serial` (rows) numbers the stream's rows from 0, so that a learner can tell which earlier prediction a
    label belongs to, even in a later call. It is -1 for a row outside the stream: to predict such a row
    changes no state.
    Step i is about the row `row[i]`: it predicts if `label[i]` is PREDICT, and else learns that class.
    """

    x: NDArray[np.float64]
    serial: NDArray[np.int64]
    row: NDArray[np.int32]
    label: NDArray[np.int32]


class WeightLog(NamedTuple):
    """The members' weights at some moments. Report i covers `starts[i]:starts[i + 1]` of the last four."""

    learned: NDArray[np.int64]
    starts: NDArray[np.int64]
    member: NDArray[np.int64]  # An id that stays with a member for life.
    kind: NDArray[np.int64]  # An index into Learner.member_kinds.
    age: NDArray[np.int64]  # Labels learned since the member joined.
    weight: NDArray[np.float64]


class Outcome(NamedTuple):
    """`probabilities` (predict steps, classes) sums to 1 by row; its first maximum is the predicted class."""

    probabilities: NDArray[np.float64]
    weights: WeightLog


class Learner(ABC):
    """A stream classifier. Its results never depend on how the steps are cut into calls.

    The constructor takes the settings as keywords, each with a default; `seed` is always one of them.
    """

    member_kinds: ClassVar[tuple[str, ...]]
    cores = 1  # How many `run` may use. It is no setting, as it changes no result.

    @property
    @abstractmethod
    def settings(self) -> dict[str, int | float | str | bool]:
        """The constructor's keywords, all of them."""

    @abstractmethod
    def widen(self, nominal: NDArray[np.bool_], classes: int) -> None:
        """Take in new features and classes, which come after the old ones. A learner starts with none.

        It is called just before the first step that holds a new feature or learns a new class.
        """

    @abstractmethod
    def run(self, steps: Steps, report_every: int = 100) -> Outcome:
        """Take the steps in order.

        Weights are logged after each label that changes the members or brings the count of labels to a
        multiple of `report_every`; with 0, never. Logging changes no result.
        """

    @abstractmethod
    def to_arrays(self) -> Arrays:
        """The whole state as numeric arrays: equal after equal steps, however they were cut or restored."""

    @abstractmethod
    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Copy in the state that a learner with the same settings gave; raise GooweError if it is unsound."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory that the model holds."""
