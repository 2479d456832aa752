"""Predictions as Avro or JSON values.

prediction.avsc alone lists the fields. To add one, put it at the end there, with a default, and pass its
values to `write_predictions` under its name.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from goowe.records import avro_writer
from goowe.records.cells import SPAN_BITS, SPAN_MASK, Longs
from goowe.records.write import Writer, split_values

# The first fields are `label` and `probabilities`, which the classes give.
_FROM_CLASSES = 2


class Choices(NamedTuple):
    """A field of any type, whose row i has `values[chosen[i]]`. Each value is encoded once."""

    values: Sequence[Any]
    chosen: NDArray[np.integer] | int = 0


def decision_fields(
    alerts: NDArray[np.bool_] | None, reasons: Mapping[int, Any] | None, start: int, rows: int
) -> dict[str, Choices]:
    """`alert` and `reasons` for some of a step's predictions, from `start` on."""
    fields = {}
    if alerts is not None:
        fields["alert"] = Choices([False, True], alerts[start : start + rows].view(np.int8))
    if explained := [row for row in reasons or () if start <= row < start + rows]:
        chosen = np.zeros(rows, np.int64)
        chosen[np.array(explained) - start] = 1 + np.arange(len(explained))
        fields["reasons"] = Choices([[], *map((reasons or {}).get, explained)], chosen)
    return fields


def write_predictions(
    writer: Writer,
    classes: Sequence[str],
    probabilities: NDArray[np.float64],
    widths: NDArray[np.int32],
    predicted: NDArray[np.int32],
    **fields: Longs | int | Choices,
) -> list[bytes]:
    """Row i has the first `widths[i]` classes. A `predicted` of -1 is a null label.

    `fields` are the schema's other fields: integers as they are, and anything else as `Choices`. One that is
    left out has its default.
    """
    rows = len(widths)
    if rows == 0:
        return []
    if max(widths.max(), predicted.max() + 1) > min(len(classes), probabilities.shape[1]):
        raise ValueError("A prediction has more classes than were given.")
    others = writer.fields[_FROM_CLASSES:]
    columns = [
        fields.pop(field["name"]) if field["name"] in fields else Choices([field["default"]])
        for field in others
    ]
    if fields:
        raise ValueError(f"A prediction has no field {', '.join(fields)}.")
    probabilities = np.array(probabilities, np.float64, order="C")
    if writer.format == "json":
        return _json_values(writer, classes, probabilities, widths, predicted, columns)
    text = bytearray(writer.prefix)

    def spans(encoded: Any) -> Longs:
        found = []
        for raw in encoded:
            found.append(len(text) << SPAN_BITS | len(raw))
            text.extend(raw)
        return np.array(found, np.int64)

    names = spans(map(str.encode, classes))
    size = rows * (2 * len(text) + avro_writer.LONGEST_LONG * (len(classes) + len(writer.fields) + 1))
    cells = np.empty((len(others), rows), np.int64)
    for index, (field, column) in enumerate(zip(others, columns, strict=True)):
        if isinstance(column, Choices):
            encoded = [writer.avro_value(field, value) for value in column.values]
            cells[index] = spans(encoded)[column.chosen]
            size += int((cells[index] & SPAN_MASK).sum())
        else:
            cells[index] = column
    predictions = avro_writer.PredictionCells(
        names,
        probabilities.view(np.int64),
        np.array(widths, np.int32),
        np.array(predicted, np.int32),
        cells,
        np.array([isinstance(column, Choices) for column in columns]),
    )
    out, bounds = np.empty(size, np.uint8), np.zeros(rows + 1, np.int64)
    avro_writer.write_prediction_rows(
        predictions, np.frombuffer(text, np.uint8), len(writer.prefix), out, bounds[1:]
    )
    return split_values(bounds, out)


def _json_values(
    writer: Writer,
    classes: Sequence[str],
    probabilities: NDArray[np.float64],
    widths: NDArray[np.int32],
    predicted: NDArray[np.int32],
    columns: list[Longs | int | Choices],
) -> list[bytes]:
    """Fills in a template for each run of rows with the same classes, to spare building two dicts a row."""
    names = list(map(orjson.dumps, classes))
    labels = list(map([*names, b"null"].__getitem__, predicted.tolist()))
    slots, others = [], []
    for column in columns:
        if isinstance(column, Choices):
            column = np.array(list(map(orjson.dumps, column.values)), object)[column.chosen]
        if isinstance(column, np.ndarray):
            slots.append(b"%b" if column.dtype == object else b"%d")
            others.append(column.tolist())
        else:
            slots.append(column.replace(b"%", b"%%") if isinstance(column, bytes) else b"%d" % column)
    keys = [b'"%b":' % field["name"].encode() for field in writer.fields]
    values: list[bytes] = []
    for start, stop in pairwise([0, *((widths[1:] != widths[:-1]).nonzero()[0] + 1), len(widths)]):
        width = widths[start]
        by_class = b"{%b}" % b",".join(name.replace(b"%", b"%%") + b":%b" for name in names[:width])
        template = b"{%b}" % b",".join(map(bytes.__add__, keys, [b"%b", by_class, *slots], strict=True))
        numbers = probabilities[start:stop, :width].ravel()
        shares = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
        filled = [shares[label::width] for label in range(width)] + [other[start:stop] for other in others]
        values += map(template.__mod__, zip(labels[start:stop], *filled, strict=True))
    return values
