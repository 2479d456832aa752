"""The table of names, built in Python for input that no kernel reads."""

import numpy as np

from goowe.records.cells import (
    EMPTY_HASH,
    NAME_COLUMNS,
    SPAN_BITS,
    SPAN_MASK,
    Bytes,
    Longs,
    hash_text,
)
from goowe.records.options import RecordOptions
from goowe.values.python import to_bytes


class NameTable:
    def __init__(self, options: RecordOptions) -> None:
        self.dotted, self.is_feature = [""], [False]
        self._options, self._text = options, bytearray()
        self._rows = [(EMPTY_HASH, 0, 0, 0, 0, 0)]
        self._by_dotted: dict[str, int] = {}

    def child(self, parent: int, key: str | int) -> int:
        """The name of a field of `parent`, or of a position in it."""
        dotted = f"{self.dotted[parent]}.{key}" if parent else str(key)
        if dotted not in self._by_dotted:
            self._by_dotted[dotted] = len(self._rows)
            span = ~key if isinstance(key, int) else self.add_text(key)
            self._rows.append((hash_text(dotted), parent, span, len(to_bytes(dotted)), 0, 0))
            self.dotted.append(dotted)
            self.is_feature.append(self._options.is_feature(dotted))
        return self._by_dotted[dotted]

    def add_text(self, text: str) -> int:
        start, raw = len(self._text), to_bytes(text)[:SPAN_MASK]
        self._text += raw
        return start << SPAN_BITS | len(raw)

    def arrays(self) -> tuple[Longs, Bytes]:
        """The table, and the text that it points into."""
        return np.array(self._rows, np.int64).reshape(-1, NAME_COLUMNS), np.frombuffer(self._text, np.uint8)
