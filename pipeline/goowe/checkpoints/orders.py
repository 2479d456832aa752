"""What operators tell a model, as records in its partition of NAME.control."""

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka.admin import AdminClient

from goowe.checkpoints.store import Checkpoints, chunks
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import size_limit
from goowe.kafka.transactions import fence
from goowe.storage.envelope import UnreadableError
from goowe.storage.formats import ORDER

_ORDER, _MODEL = "order", "model"
_SECONDS = 50


@dataclass(frozen=True)
class Order:
    kind: str  # pause, resume, rollback, load or set.
    details: dict[str, Any] = field(default_factory=dict)
    model: bytes = b""  # For a load: as a file has it.
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


def send_orders(cluster: Cluster, admin: AdminClient, orders: Mapping[int, Order]) -> None:
    """To all of these models, or to none."""
    topic = cluster.topic("control")
    limit = size_limit(admin, topic)
    # One id for all commands: each aborts what a killed one left open, which would hold up its own order.
    producer = fence(cluster, topic, limit)
    producer.begin_transaction()
    for number, order in orders.items():
        sealed = ORDER.write({"kind": order.kind, "details": order.details, "id": order.id})
        for key, value in (*chunks(_MODEL, order.model, limit), *chunks(_ORDER, sealed, limit)):
            producer.produce(topic, value, key, number)
    producer.commit_transaction(_SECONDS)


def read_orders(store: Checkpoints, start: int, end: int) -> Iterator[Order]:
    """A record that cannot be read comes as an order of no kind, with the cause."""
    model = b""
    for stored in store.read("control", start, end):
        if stored.name == _MODEL:
            model = stored.sealed
            continue
        try:
            order = Order(**ORDER.read(stored.sealed), model=model)
        except UnreadableError as error:
            place = f"offset {stored.offset} of {store.cluster.topic('control')} [{store.number}]"
            order = Order("", {"cause": f"The record at {place} {error}."})
        model = b""
        yield order
