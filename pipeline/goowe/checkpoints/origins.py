"""The header in which a repartitioned record says where it came from, and its place in the copy's order."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.records.decode import Decoded, Decoder
from goowe.records.framing import SchemaLookup
from goowe.records.options import RecordOptions
from goowe.records.raw import Headers, RawRecords

ORIGIN_HEADER = "__goowe.origin"  # Always a record's last.
ORIGIN = np.dtype([("partition", ">i4"), ("offset", ">i8"), ("step", ">i8")])

Decode = Callable[[RawRecords], Decoded]


def origins(headers: Iterable[Headers]) -> NDArray[Any]:
    return np.frombuffer(b"".join([pairs[-1][1] or b"" for pairs in headers]), ORIGIN)


def decoders(options: RecordOptions, schemas: SchemaLookup, repartitioned: bool) -> tuple[Decode, Decode]:
    """How the feature and the label records are read."""
    decoder = Decoder(options, schemas)
    if not repartitioned:
        return decoder.features, decoder.labels

    def in_copy_order(decode: Decode) -> Decode:
        return lambda raw: replace(decode(raw), steps=origins(raw.headers)["step"].astype(np.int64))

    return in_copy_order(decoder.features), in_copy_order(decoder.labels)
