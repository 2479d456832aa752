"""Loads or compiles the kernels that only some values need, so that the first such value holds up no step."""

import numpy as np

from goowe.features.columns import Columns
from goowe.records.decode import Decoder
from goowe.records.framing import SchemaLookup
from goowe.records.options import RecordOptions
from goowe.records.raw import RawRecords

_RECORD = '{"time": "2024-01-31", "amount": "0.5", "name": "e\u0301"}'.encode()


def warm_up_columns(lookup: SchemaLookup) -> None:
    options, one = RecordOptions(time_field="time"), np.zeros(1, np.int64)
    columns = Columns(options)
    columns.encode(Decoder(options, lookup).features(RawRecords([b"key"], [_RECORD], [()], one, one)))
    columns.load_arrays(columns.to_arrays())
