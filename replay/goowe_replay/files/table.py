"""What the reader of each format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from enum import Enum

import pyarrow as pa


class Text(Enum):
    """What a format's strings can be."""

    NOMINAL = "the format has types, and a string is a nominal value just as it stands"
    QUOTED = "numbers are usually not strings, but some writers quote them"
    ANYTHING = "every value is a string"


class Table(ABC):
    """A file's columns as it has them: flat, uniquely named, and of any Arrow type."""

    text = Text.NOMINAL
    rows: int | None = None
    # Whether columns may first appear after the first batch.
    grows = False
    # The values that the file declares for a column.
    declared: dict[str, Sequence[str]] | None = None
    # The columns in their written order, less those that only pad the rows; None if the batches say as much.
    written: Sequence[str] | None = None
    # Whether a comma may well be the decimal mark.
    european = False

    def expect_numbers(self, names: set[str]) -> None:  # noqa: B027
        """A hint that these columns hold plain numbers, which a text format can then parse in one step."""

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]: ...
