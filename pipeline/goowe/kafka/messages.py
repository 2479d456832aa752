"""The values of consumed messages."""

from collections.abc import Sequence
from typing import Any

from confluent_kafka import Message

from goowe.records.framing import SchemaLookup
from goowe.records.read import read_values


def decoded(records: Sequence[Message], schemas: SchemaLookup) -> list[Any]:
    """Each value as plain Python, or the `BadRecord` that says why it cannot be read."""
    headers: list[Any] = [record.headers() for record in records]
    return read_values([record.value() for record in records], headers, schemas)
