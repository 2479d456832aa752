"""The header in which a copied record says where it came from, and its place in the copy's order."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.checkpoints.layout import Layout, Position
from goowe.records.decode import Decoded, Decoder
from goowe.records.framing import SchemaLookup
from goowe.records.options import RecordOptions
from goowe.records.raw import Headers, RawRecords
from goowe.task.merge import Decode, Merger, Side

ORIGIN_HEADER = "__goowe.origin"  # Always a record's last.
ORIGIN = np.dtype([("partition", ">i4"), ("offset", ">i8"), ("step", ">i8")])
TIME_HEADER = "__goowe.timestamp"  # Just before it, where the copy could not take the original's timestamp.


def origins(headers: Iterable[Headers]) -> NDArray[Any]:
    return np.frombuffer(b"".join([pairs[-1][1] or b"" for pairs in headers]), ORIGIN)


def decoders(options: RecordOptions, schemas: SchemaLookup, copied: bool) -> tuple[Decode, Decode]:
    """How the feature and the label records are read."""
    decoder = Decoder(options, schemas)
    if not copied:
        return decoder.features, decoder.labels

    def as_copies(decode: Decode) -> Decode:
        def decode_copies(raw: RawRecords) -> Decoded:
            steps = origins(raw.headers)["step"].astype(np.int64)
            return replace(decode(replace(raw, times=_original_times(raw))), steps=steps)

        return decode_copies

    return as_copies(decoder.features), as_copies(decoder.labels)


def _original_times(raw: RawRecords) -> NDArray[np.int64]:
    times = raw.times.copy()
    if max(map(len, raw.headers), default=0) > 1:
        for place, pairs in enumerate(raw.headers):
            if len(pairs) > 1 and pairs[-2][0] == TIME_HEADER:
                times[place] = int(pairs[-2][1] or 0)
    return times


def new_merger(options: RecordOptions, schemas: SchemaLookup, layout: Layout, position: Position) -> Merger:
    """For one model's partitions, from `position` on."""
    timed = (options.time_field or options.time_column, options.label_time_field or options.label_time_column)
    decoder = Decoder(options, schemas)
    orders = (None, None) if layout.copied else (decoder.feature_order, decoder.label_order)
    sides = zip(decoders(options, schemas, layout.copied), position, timed, orders, strict=True)
    return Merger(
        *(Side(decode, offsets, layout.models, bool(field), order) for decode, offsets, field, order in sides)
    )
