"""Which model a row belongs to, and which worker has that model."""

import asyncio
import ipaddress
import random
import socket
import time
from collections.abc import Callable, Collection

import numpy as np
import pyarrow.compute as pc
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from goowe.checkpoints.layout import Layout
from goowe.kafka.groups import describe_group, owners
from goowe.kafka.partitioner import murmur2_partitions
from goowe.records.decode import Decoder
from goowe.records.framing import SchemaLookup
from goowe.records.options import RecordOptions
from goowe.worker.predict.requests import NotNow, Row, as_records, decode

_FRESH_SECONDS = 0.1


class Router:
    """Sends a row where the topic would: by the copier's rules, or by the partition of its key."""

    def __init__(self, layout: Layout, schemas: SchemaLookup, partition_of: Callable[[bytes], int]) -> None:
        self._layout, self._schemas, self._partition_of = layout, schemas, partition_of
        self._by_field = Decoder(RecordOptions(key_field=layout.by), schemas)
        self._options = RecordOptions()
        self._decoder = Decoder(self._options, schemas)

    def split(
        self, rows: list[Row], options: RecordOptions, at_hand: Collection[int]
    ) -> dict[int, list[Row]]:
        """The rows by model. One that any model could get goes to one that is `at_hand`."""
        layout, now = self._layout, time.time_ns() // 1_000_000
        if options is not self._options:
            self._options, self._decoder = options, Decoder(options, self._schemas)
        decoded = decode(rows, self._decoder, options.key_field, now)
        if decoded.faults:  # Before any model adds a row.
            raise rows[min(decoded.faults)].refusal(decoded.faults[min(decoded.faults)])
        spare = random.choice(list(at_hand))
        if layout.copied:
            keys = decoded.keys.fill_null(b"")
            if layout.by:
                values = self._by_field.features(as_records(rows, now)).keys.fill_null(b"")
                keys = pc.if_else(pc.equal(values, b""), keys, values)
            has_key = np.asarray(pc.binary_length(keys)) > 0
            models = np.where(has_key, murmur2_partitions(keys, layout.models), spare).tolist()
        else:
            models = [
                self._partition_of(row.key.encode()) % layout.models if row.key else spare for row in rows
            ]
        by_model: dict[int, list[Row]] = {}
        for row, model in zip(rows, models, strict=True):
            by_model.setdefault(model, []).append(row)
        return by_model


class Owners:
    """The workers' addresses, which each gives at the end of its client id in the consumer group."""

    def __init__(self, group: str, admin: Callable[[], AdminClient]) -> None:
        self._group, self._admin = group, admin
        self._members: dict[int, tuple[str, str]] = {}  # Client ids, and hosts as the broker sees them.
        self._asking: asyncio.Task[None] | None = None
        self._asked_at = -float("inf")

    async def url_of(self, model: int, seconds: float) -> str:
        if model not in self._members:
            if self._asking is None or (
                self._asking.done() and time.monotonic() - self._asked_at > _FRESH_SECONDS
            ):
                self._asking, self._asked_at = asyncio.create_task(self._ask()), time.monotonic()
            await asyncio.wait([self._asking], timeout=seconds)
        if model not in self._members:
            raise NotNow(f"No worker has model {model} just now.")
        client_id, seen_as = self._members[model]
        worker, _, address = client_id.partition("@")
        host, _, port = address.rpartition(":")
        if not port.isdigit():
            self.forget(model)
            raise NotNow(f"Model {model} is with the worker {worker}, which has no --predict-port.")
        if is_loopback(host) and worker.rpartition("-")[0] != f"goowe-{socket.gethostname()}":
            self.forget(model)
            raise NotNow(
                f"Model {model} is with the worker {worker}: ask there, on its loopback port {port}."
            )
        return url(seen_as.lstrip("/") if host in ("0.0.0.0", "::") else host, int(port))

    def forget(self, model: int) -> None:
        self._members.pop(model, None)

    async def _ask(self) -> None:
        try:
            description = await asyncio.to_thread(describe_group, self._admin(), self._group)
        except KafkaException:
            return
        self._members = {model: (each.client_id, each.host) for model, each in owners(description).items()}


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def url(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/predict"
