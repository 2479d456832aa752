"""The header in which a copied record says where it came from, and its place in the copy's order."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.checkpoints.layout import Layout, Position
from goowe.kafka.cutting import CUT_HEADER
from goowe.records.blobs import Blobs
from goowe.records.decode import Decoded, Decoder
from goowe.records.framing import SchemaLookup
from goowe.records.options import RecordOptions
from goowe.records.raw import Headers, RawRecords
from goowe.task.merge import Decode, Merger, Side

ORIGIN_HEADER = "__goowe.origin"  # Always a record's last.
ORIGIN = np.dtype([("partition", ">i4"), ("offset", ">i8"), ("step", ">i8")])
TIME_HEADER = "__goowe.timestamp"  # Just before it, where the copy could not take the original's timestamp.
# Before those comes CUT_HEADER, where the original was too large.
_CUT_VALUE = "The record is too large to be copied, once it is uncompressed."


def origins(headers: Iterable[Headers]) -> NDArray[Any]:
    return np.frombuffer(b"".join([pairs[-1][1] or b"" for pairs in headers]), ORIGIN)


def without_marks(headers: Headers) -> tuple[Headers, list[str]]:
    """A copy's own headers, and which of its parts are not whole."""
    own = headers[:-2] if len(headers) > 1 and headers[-2][0] == TIME_HEADER else headers[:-1]
    if own and own[-1][0] == CUT_HEADER:
        return own[:-1], (own[-1][1] or b"").decode(errors="replace").split(",")
    return own, []


def decoders(options: RecordOptions, schemas: SchemaLookup, copied: bool) -> tuple[Decode, Decode]:
    """How the feature and the label records are read."""
    decoder = Decoder(options, schemas)
    if not copied:
        return decoder.features, decoder.labels

    def as_copies(decode: Decode) -> Decode:
        def decode_copies(raw: RawRecords) -> Decoded:
            steps = origins(raw.headers)["step"].astype(np.int64)
            raw = replace(raw, times=_original_times(raw))
            cut = {at for at, pairs in enumerate(raw.headers) if len(pairs) > 1 and _lacks_value(pairs)}
            if cut:  # The start of a value may look like a whole one.
                raw = replace(
                    raw, values=Blobs.of([None if at in cut else v for at, v in enumerate(raw.values)])
                )
            decoded = decode(raw)
            return replace(decoded, steps=steps, faults=decoded.faults | dict.fromkeys(cut, _CUT_VALUE))

        return decode_copies

    return as_copies(decoder.features), as_copies(decoder.labels)


def _lacks_value(headers: Headers) -> bool:
    return "value" in without_marks(headers)[1]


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
