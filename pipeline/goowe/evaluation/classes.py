"""The classes of a source's labels, in the order in which they first come."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from goowe.errors import GooweError
from goowe.limits import MAX_CLASSES
from goowe.quality.tally import Codes
from goowe.values import BadValue, class_name, same_class


class SourceClasses:
    """A model numbers only the classes that it has learned, and may give them back. These codes stay."""

    def __init__(self, target: str | None = None, allowed: Sequence[str] = ()) -> None:
        """Where some classes are `allowed`, any other label is as none."""
        self.names = list(allowed)
        self._target, self._closed = target, bool(allowed)
        self._codes: dict[str, int] = {}  # By each spelling.

    def of_labels(self, labels: pa.StringArray) -> Codes:
        """-1 where a row has no label."""
        coded = labels.dictionary_encode()
        return self.table(coded.dictionary.to_pylist())[coded.indices.fill_null(-1).to_numpy()]

    def table(self, labels: Sequence[str]) -> Codes:
        """Each label's code, and then -1, so that the index -1 gives -1."""
        return np.array([*map(self.code, labels), -1], np.int32)

    def code(self, label: str) -> int:
        if label not in self._codes:
            try:
                name = same_class(class_name(label), self.names)
            except BadValue:
                return -1
            if name not in self.names:
                if self._closed:
                    return -1
                if len(self.names) == MAX_CLASSES:
                    column = f"The label's column, {self._target!r}," if self._target else "The source"
                    raise GooweError(
                        f"{column} has more than {MAX_CLASSES} different values, so it is probably an id or "
                        "a measurement, not a class. Name the column of classes with --target."
                    )
                self.names.append(name)
            self._codes[label] = self.names.index(name)
        return self._codes[label]
