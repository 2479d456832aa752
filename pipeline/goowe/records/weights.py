"""The members' weights as Avro or JSON values, by weights.avsc."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from goowe.records.avro_writer import LONGEST_LONG, WeightCells, write_weight_reports
from goowe.records.cells import SPAN_BITS
from goowe.records.write import Writer, split_values

if TYPE_CHECKING:
    from goowe.learners.base import WeightLog


def write_weights(writer: Writer, log: WeightLog, kinds: Sequence[str], partition: int) -> list[bytes]:
    """A value for each report in the log."""
    if writer.format == "json":
        return _json_values(writer, log, kinds, partition)
    names = [kind.encode() for kind in kinds]
    sizes = np.array(list(map(len, names)), np.int64)
    spans = (len(writer.prefix) + sizes.cumsum() - sizes) << SPAN_BITS | sizes
    reports, members = len(log.learned), len(log.member)
    learned, starts, ids, ages = (
        np.array(c, np.int64) for c in (log.learned, log.starts, log.member, log.age)
    )
    cells = WeightCells(
        learned, starts, ids, ages, spans[log.kind], np.array(log.weight, np.float64).view(np.int64)
    )
    size = (reports + members) * (4 * LONGEST_LONG + max(len(writer.prefix), int(sizes.max(initial=0))))
    out, bounds = np.empty(size, np.uint8), np.zeros(reports + 1, np.int64)
    text = np.frombuffer(bytearray().join([writer.prefix, *names]), np.uint8)
    write_weight_reports(cells, partition, text, len(writer.prefix), out, bounds[1:])
    return split_values(bounds, out)


def _json_values(writer: Writer, log: WeightLog, kinds: Sequence[str], partition: int) -> list[bytes]:
    columns = log.member.tolist(), log.kind.tolist(), log.age.tolist(), log.weight.tolist()
    members = [
        {"id": member, "kind": kinds[kind], "age": age, "weight": weight}
        for member, kind, age, weight in zip(*columns, strict=True)
    ]
    return writer.write_dicts(
        {"partition": partition, "learned": learned, "members": members[start:stop]}
        for learned, (start, stop) in zip(log.learned.tolist(), pairwise(log.starts.tolist()), strict=False)
    )
