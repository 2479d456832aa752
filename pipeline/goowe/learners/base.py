"""What every learner offers: interleaved steps in, probabilities and member weights out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe import limits
from goowe.storage.archive import Arrays
from goowe.storage.arrays import CLASSES, FEATURES, Field, Interlude, Saved, Stateful

if TYPE_CHECKING:
    from goowe.learners.raw import RawRows

PREDICT = -1
FORGOTTEN = (
    -1
)  # Stands for the class of a kept row once that class is dropped. The row then counts for nothing.


def kept_labels(*axes: Any) -> Field:
    """The declaration of the classes of kept rows."""
    return Field(axes, FORGOTTEN, dtype=np.int64, index_of=CLASSES)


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

    member_kinds: tuple[str, ...]
    state: Stateful  # All that it has learned.
    reads_raw = False  # Whether `run_raw` gives more than `run`.
    cores = 1  # How many `run` may use. It is no setting, as it changes no result.

    @property
    @abstractmethod
    def settings(self) -> dict[str, int | float | str | bool]:
        """The constructor's keywords, all of them."""

    @property
    def nominal(self) -> NDArray[np.bool_]:
        """For each feature that it has, whether it is nominal."""
        return self.state.nominal

    @property
    def classes(self) -> int:
        return self.state.classes

    def widen(self, nominal: NDArray[np.bool_], classes: int) -> None:
        """Take in new features and classes, which come after the old ones. A learner starts with none.

        It is called just before the first step that holds a new feature or learns a new class.
        """
        self.state.widen(nominal, classes)

    def select(self, features: NDArray[np.int64], classes: NDArray[np.int64]) -> None:
        """Keep only these features and classes, given by ascending indices, and renumber them from 0.

        What was learned of them stays. With no class, nothing does.
        """
        features, classes = np.asarray(features, np.int64), np.asarray(classes, np.int64)
        for kept, count in (features, len(self.nominal)), (classes, self.classes):
            if (np.diff(kept, prepend=-1, append=count) <= 0).any():
                raise ValueError(f"Indices must ascend from 0 to below {count}, unlike {kept}.")
        if len(classes):
            self.state.select(features, classes)
        else:
            nominal, self.state = self.nominal[features], self._untrained_state()
            self.state.widen(nominal, 0)

    def run_raw(self, steps: Steps, raw: RawRows, report_every: int = 100) -> Outcome:
        """As `run`, with the rows' cells and memos. With `reads_raw`, a step may only hear a label."""
        return self.run(steps, report_every)

    def needs_raw(self, serial: int) -> bool:
        """Whether it would lose anything, were this row given to `run` and its label with it."""
        return False

    @property
    def history(self) -> Any:
        """The past of ids, which is large and changes little, so that snapshots write it in pieces."""
        return None

    def sooner_class(self) -> int | None:
        """A class whose rows it has seen to be learned far sooner than the others'."""
        return None

    @abstractmethod
    def run(self, steps: Steps, report_every: int = 100) -> Outcome:
        """Take the steps in order.

        Weights are logged after each label that changes the members or brings the count of labels to a
        multiple of `report_every`; with 0, never. Logging changes no result.
        """

    def to_arrays(self, make_way: Interlude = lambda: None) -> Arrays:
        """The whole state as numeric arrays: equal after equal steps, however they were cut or restored."""
        return self.state.to_arrays(make_way) | {
            "features": np.array(len(self.nominal), np.int64),
            "classes": np.array(self.classes, np.int64),
            "nominal": self.nominal.copy(),
        }

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Copy in the state that a learner with the same settings gave; raise GooweError if it is unsound."""
        saved, state = Saved(arrays), self._untrained_state()
        counts = {"features": saved.count("features", high=limits.MAX_FEATURES)}
        nominal = saved.read({"nominal": Field((FEATURES,), dtype=np.bool_)}, counts)["nominal"]
        state.load(saved, nominal, saved.count("classes", high=limits.MAX_CLASSES))
        self.state = state

    @property
    def nbytes(self) -> int:
        """The memory that the model holds."""
        return self.state.nbytes

    def _untrained_state(self) -> Stateful:
        return type(self)(**self.settings).state
