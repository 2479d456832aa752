"""What real events need, at a usual size and at ten times it: through the command line, a worker and Python.

    python -m benchmarks.event_scaling [WORDS] [--cpu]

With WORDS, only the cases whose name holds them. Commands are timed from start to exit, less what the same
command takes for a hundredth of the usual size. With --cpu the seconds are of CPU, without the broker's.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from google.protobuf import descriptor_pb2, message_factory

from benchmarks.plain_producer import Stream
from benchmarks.scaling import Case, command, new_cluster, run, scratch, timed
from goowe import GOOWEPlus

_START = 1_700_000_000_000
_WORDS = np.array([f"w{number:x}" for number in range(4096, 24_096)])


def events(rows: int, ids: int = 2, amounts: int = 2, words: int = 0) -> pa.Table:
    """A row a second. Nearly every id is new, which is the worst case for their history."""
    random = np.random.default_rng(0)
    columns = {f"id_{n}": random.integers(10**6, 10**6 + 4 * rows, rows) for n in range(ids)}
    columns |= {f"amount_{n}": random.lognormal(3, 1, rows).round(2) for n in range(amounts)}
    if words:
        chosen = _WORDS[random.zipf(1.3, (rows, words)) % len(_WORDS)]
        columns["note"] = list(map(" ".join, chosen.tolist()))
    label = (columns["amount_0"] * random.random(rows) > 40).astype(int)
    return pa.table(columns | {"time": _START + 1000 * np.arange(rows), "label": label})


def evaluate(table: pa.Table, *options: object, files: int = 1) -> float:
    folder, size = scratch(), -(-len(table) // files)
    for number in range(files):
        pq.write_table(table.slice(number * size, size), folder / f"part-{number}.parquet")
    return command("evaluate", folder, "--target=label", "--time-column=time", *options)


def with_reasons(table: pa.Table) -> float:
    return evaluate(table, "--explain=all", "--scores", scratch() / "scores.parquet")


def in_python(table: pa.Table, one_by_one: bool = False) -> float:
    model, labels, table = GOOWEPlus(), table["label"].to_pylist(), table.drop_columns("label")
    if not one_by_one:
        return timed(model.partial_fit, table, labels)
    pairs = list(zip(table.to_pylist(), labels, strict=True))
    return timed(lambda: [(model.predict_one(row), model.learn_one(row, label)) for row, label in pairs])


def as_protobuf(table: pa.Table) -> tuple[list[bytes], Path]:
    """The rows, and the descriptor set of their message `Event`."""
    kinds = descriptor_pb2.FieldDescriptorProto
    types = {pa.int64(): kinds.TYPE_INT64, pa.float64(): kinds.TYPE_DOUBLE, pa.string(): kinds.TYPE_STRING}
    file = descriptor_pb2.FileDescriptorProto(name="event.proto", syntax="proto3")
    fields = file.message_type.add(name="Event").field
    for number, column in enumerate(table.schema, 1):
        fields.add(name=column.name, number=number, type=types[column.type], label=kinds.LABEL_OPTIONAL)
    path, event = scratch() / "event.desc", message_factory.GetMessages([file])["Event"]
    path.write_bytes(descriptor_pb2.FileDescriptorSet(file=[file]).SerializeToString())
    return [event(**row).SerializeToString() for row in table.to_pylist()], path


def sent(table: pa.Table, protobuf: bool = False) -> list[str]:
    """The options of a worker for these rows, which are then on 12 partitions."""
    cluster, features = new_cluster(), table.drop_columns("label")
    options = [f"--broker={cluster.broker}", f"--name={cluster.name}", "--time-field=time"]
    if protobuf:
        values, descriptors = as_protobuf(features)
        options.append(f"--features-proto={descriptors}:Event")
    else:
        values = [bytes(memoryview(orjson.dumps(row))) for row in features.to_pylist()]
    keys, labels = [b"%d" % row for row in range(len(table))], table["label"].cast(pa.string()).to_pylist()
    Stream(keys, values, labels, np.tile(table["time"].to_numpy(), 2), True).send(cluster, "12")
    return options


def worker(table: pa.Table, protobuf: bool = False) -> float:
    return command("worker", *sent(table, protobuf), "--until-caught-up")


def rollback(table: pa.Table) -> float:
    """Of a stopped pipeline, to the version that it kept when it stopped."""
    options = sent(table)
    command("worker", *options, "--until-caught-up")
    return command("model", "rollback", *options[:2], f"--learned={len(table)}", "--yes")


def beyond_start(name: str, usual: int, seconds: Callable[[int], float]) -> Case:
    @cache
    def start() -> float:
        return min(seconds(max(1, usual // 100)) for _ in range(2))  # The first may have to compile.

    return Case(name, usual, lambda size: seconds(size) - start(), warm_up=start)


def cases() -> Iterator[Case]:
    shapes: dict[str, tuple[int, Callable[[int], pa.Table]]] = {
        "Rows with new ids": (20_000, events),
        "Words in each of 2,000 texts": (200, lambda words: events(2000, words=words)),
        "Fields in 5,000 rows": (40, lambda fields: events(5000, fields // 4, fields - fields // 4)),
    }
    for what, (usual, table) in shapes.items():
        ways = {"`evaluate`": evaluate, "a worker, Protobuf": partial(worker, protobuf=True)}
        for way, seconds in ways.items():
            yield beyond_start(f"{what}: {way}", usual, lambda size, s=seconds, t=table: s(t(size)))
        yield Case(f"{what}: Python", usual, lambda size, table=table: in_python(table(size)))
    yield Case("Rows with text: Python, by dict", 1000, lambda rows: in_python(events(rows, words=20), True))
    yield beyond_start("Rows with reasons", 2000, lambda rows: with_reasons(events(rows, words=20)))
    yield beyond_start("Fields with reasons", 20, lambda fields: with_reasons(events(1000, 2, fields)))
    yield beyond_start("Files in a folder", 200, lambda files: evaluate(events(20 * files), files=files))
    yield beyond_start("Rows of history: a rollback", 20_000, lambda rows: rollback(events(rows)))


if __name__ == "__main__":
    run(cases(), __doc__)
