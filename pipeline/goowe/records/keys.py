"""Join keys as text, so that one id joins however each topic's producer encodes it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from goowe.native.jit import kernel
from goowe.records import framing
from goowe.records.blobs import Blobs
from goowe.records.cells import HASH, Bytes, Cells, Longs, as_texts
from goowe.records.framing import SchemaLookup
from goowe.records.meaning import Values
from goowe.records.parse import Parsed, Parser
from goowe.records.raw import Headers
from goowe.records.readers import Topic
from goowe.values.kinds import INTEGER, MISSING

_OPEN_OBJECT, _CLOSE_OBJECT, _QUOTE = b'{}"'


def key_texts(cells: Cells, values: Values, part: slice | Longs) -> pa.BinaryArray:
    """A whole number is its digits, however it is spelled."""
    is_whole = values.kind[part] == INTEGER
    kind = np.where(is_whole, np.uint8(INTEGER), cells.kind[part])
    return as_texts(kind, np.where(is_whole, values.token[part], cells.value[part]), cells.text)


class KeyReader:
    """Decodes the Kafka keys that are JSON or name a schema. Any other key stands for itself."""

    def __init__(self, kind: str, lookup: SchemaLookup | None) -> None:
        self._parser = Parser(Topic(kind + framing.KEYS, header=framing.KEY_SCHEMA_HEADER), bare=True)
        self._lookup = lookup

    def read(self, raw: Blobs, headers: Sequence[Headers]) -> pa.BinaryArray:
        keys = raw.__arrow_array__(pa.binary())
        if not len(rows := are_encoded(raw, headers).nonzero()[0]):
            return keys
        own_headers = [headers[row] for row in rows.tolist()] if any(headers) else ()
        texts = _whole_texts(self._parser.parse(raw[rows], own_headers, self._lookup))
        places = np.arange(len(keys))
        read = np.flatnonzero(np.asarray(pc.binary_length(texts)))
        places[rows[read]] = len(keys) + read
        return pa.concat_arrays([keys, texts]).take(places)


def are_encoded(keys: Blobs, headers: Sequence[Headers]) -> NDArray[np.bool_]:
    encoded = np.empty(len(keys), np.bool_)
    _look_encoded(keys.data, keys.starts, keys.sizes, encoded)
    if any(headers):
        encoded |= [framing.header_frame(pairs, framing.KEY_SCHEMA_HEADER) is not None for pairs in headers]
    return encoded


@kernel(_nrt=False)
def _look_encoded(text: Bytes, starts: Longs, sizes: Longs, encoded: NDArray[np.bool_]) -> None:
    for row in range(len(encoded)):
        at, end = starts[row], starts[row] + sizes[row]
        encoded[row] = False
        if end - at > framing.ID_SIZE and text[at] == framing.ID_MAGIC:
            # Binary ids start with zeros too. They must not each cost a question to the registry.
            encoded[row] = text[at + 1] == 0 and (text[at + 2] | text[at + 3] | text[at + 4]) != 0
        elif end - at > 1:
            first, last = text[at], text[end - 1]
            encoded[row] = (first == _OPEN_OBJECT and last == _CLOSE_OBJECT) or first == last == _QUOTE


def _whole_texts(parsed: Parsed) -> pa.BinaryArray:
    """A key of one value is that value. Any other lists its names and values, and a faulty one is empty."""
    cells = parsed.cells
    first, stop = cells.starts[0], cells.starts[-1]
    rows = np.repeat(np.arange(len(cells.starts) - 1), np.diff(cells.starts))
    kept = (cells.kind[first:stop] != MISSING) & ~np.isin(rows, list(parsed.faults))
    places, rows = first + np.flatnonzero(kept), rows[kept]
    counts = np.bincount(rows, minlength=len(cells.starts) - 1)
    texts = key_texts(cells, parsed.values, places)
    if counts.max() > 1:
        names = cells.names[cells.name[places], HASH]
        marks = (
            each.cast(pa.string()).cast(pa.binary()) for each in (pa.array(names), pc.binary_length(texts))
        )
        marked = pc.binary_join_element_wise(*marks, texts, b":")
        texts = pc.if_else(counts[rows] > 1, marked, texts).take(np.lexsort((names, rows)))
    bounds = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(bounds, texts), b",")
