"""What the reader of each format provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa


class FormatReader(ABC):
    """A file's columns as it has them: flat, uniquely named, and of any Arrow type.

    A column is a dictionary only if the file declares it to hold categories.
    """

    rows: int | None = None
    # Whether columns may first appear after the first batch.
    grows = False
    # The values that the file's header declares for each column.
    declared: dict[str, Sequence[str]] | None = None
    # The columns that may be the label, in their written order; None if all may.
    candidates: Sequence[str] | None = None
    # Columns that are no data, but only number or pad the rows.
    padding: Sequence[str] = ()
    # Whether numbers may be written in local ways, and a comma may well be the decimal mark.
    is_local = False
    european = False

    def read_as_text(self, wanted: Callable[[str], bool]) -> None:  # noqa: B027
        """Says for which columns a text format must keep the spelling, and parse no numbers."""

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]: ...
