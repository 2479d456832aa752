"""Where schemas are published and found: NAME.schemas by fingerprint, or a registry by id."""

import json
import logging
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache, TTLCache
from confluent_kafka.admin import AdminClient

from goowe.errors import GooweError
from goowe.kafka.reading import Reader
from goowe.kafka.sending import Deliveries
from goowe.kafka.settings import INPUTS, Cluster
from goowe.kafka.topics import (
    Forbidden,
    Partition,
    end_offsets,
    ensure_topics,
    partition_counts,
    partitions_of,
)
from goowe.records import framing
from goowe.records.framing import BadRecord
from goowe.records.registered import RegisteredSchema

if TYPE_CHECKING:
    from goowe.kafka.registry import Registry


log = logging.getLogger(__name__)

_CACHED = 4096
_UNKNOWN_FOR_SECONDS = 1
_REFRESH_SECONDS = 5
_SAME_FINGERPRINT = (
    "Two Avro schemas have the fingerprint {}, and differ in a logical type, such as a decimal's scale or a "
    "time's unit. Give the newer one another record name, or use --registry."
)


class Unavailable(GooweError):
    """The source of schemas did not answer for as long as we were to wait. No record is at fault."""


class Schemas:
    """A `SchemaLookup` that any thread may use.

    While its source is out of reach a look-up waits, as long as `keep_waiting()` holds, and then raises
    `Unavailable`. It says that a schema is unknown only if the source has just said so.
    """

    def __init__(self, cluster: Cluster, keep_waiting: Callable[[], bool] = lambda: True) -> None:
        self._cluster = cluster
        self._keep_waiting = keep_waiting
        self._cache_lock, self._source_lock = threading.Lock(), threading.Lock()
        self._known: LRUCache[Hashable, RegisteredSchema] = LRUCache(_CACHED)
        self._unknown: TTLCache[Hashable, str | None] = TTLCache(
            _CACHED, _UNKNOWN_FOR_SECONDS
        )  # With causes.
        self._published: dict[bytes, list[str]] = {}  # More than one only if they differ in meaning.
        self._refreshed = time.monotonic()
        self._read_up_to: dict[Partition, int] = {}
        self._warnings: set[str] = set()
        self.waiting = False

    def by_fingerprint(self, fp: bytes) -> RegisteredSchema | None:
        fp = bytes(fp)

        def fetch() -> RegisteredSchema | None:
            texts = self._read_topics().get(fp, [])
            if len(texts) > 1:
                raise BadRecord(_SAME_FINGERPRINT.format(fp.hex()))
            return RegisteredSchema(texts[0]) if texts else None

        if time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            self._refreshed = math.inf
            threading.Thread(target=self._refresh, name="schemas", daemon=True).start()
        return self._look_up(fp, "Kafka", fetch)

    def by_id(self, id: int, kind: str | None = None) -> RegisteredSchema | None:
        if kind and kind.endswith(framing.KEYS):
            if not self._cluster.registry:  # A key in binary can look like one with a prefix.
                return None
            subject: str | None = f"{self._cluster.topic(kind.removesuffix(framing.KEYS))}-key"
        else:
            subject = kind and f"{self._cluster.topic(kind)}-value"
        return self._from_registry((id, kind), lambda registry: registry.by_id(id, subject))

    def by_guid(self, guid: bytes) -> RegisteredSchema | None:
        return self._from_registry(bytes(guid), lambda registry: registry.by_guid(bytes(guid)))

    def prefix(self, topic: str, schema_json: str) -> bytes:
        """Make a schema known to readers of `topic`, and give the bytes that start each value."""
        if self._cluster.registry:
            registry = self._registry
            id = self._patiently("The registry", lambda: registry.register(f"{topic}-value", schema_json))
            return framing.confluent_prefix(id)
        fp = framing.fingerprint(schema_json)
        published = self._patiently("Kafka", self._read_topics).get(fp, [])
        if any(_logical_types(text) != _logical_types(schema_json) for text in published):
            raise GooweError(_SAME_FINGERPRINT.format(fp.hex()))
        is_input = topic in map(self._cluster.topic, INPUTS)
        for name in {self._cluster.name, _owner(topic) if is_input else self._cluster.name}:
            self._publish(Cluster(self._cluster.broker, name, self._cluster.properties), schema_json)
        return framing.single_object_prefix(schema_json)

    @cached_property
    def _registry(self) -> Registry:
        from goowe.kafka.registry import Registry

        return Registry(self._cluster)

    @cached_property
    def _admin(self) -> AdminClient:
        return self._cluster.admin()

    def _from_registry(
        self, key: Hashable, fetch: Callable[[Registry], RegisteredSchema | None]
    ) -> RegisteredSchema | None:
        if not self._cluster.registry:
            self._warn_once("A record names its schema by a Schema Registry's id: give --registry URL.")
            return None
        registry = self._registry
        return self._look_up(key, "The registry", lambda: fetch(registry))

    def _look_up(
        self, key: Hashable, source: str, fetch: Callable[[], RegisteredSchema | None]
    ) -> RegisteredSchema | None:
        with self._cache_lock:
            schema, cause = self._known.get(key), self._unknown.get(key, "")
        if schema is None and cause == "":
            try:
                schema, cause = self._patiently(source, fetch), None
            except BadRecord as fault:
                cause = str(fault)
            with self._cache_lock:
                if schema is None:
                    self._unknown[key] = cause
                else:
                    self._known[key] = schema
        if cause:
            raise BadRecord(cause)
        return schema

    def _refresh(self) -> None:
        """A known fingerprint can be published again with another meaning. No look-up waits for this."""
        with suppress(Exception), self._source_lock:  # The next one makes up for a failure.
            self._read_topics()
        self._refreshed = time.monotonic()

    def _patiently[Answer](self, source: str, ask: Callable[[], Answer]) -> Answer:
        while True:
            try:
                with self._source_lock:
                    answer = ask()
                    if self.waiting:
                        log.warning("%s answers again.", source)
                    self.waiting = False
                    return answer
            except Forbidden, BadRecord:
                raise
            except Exception as error:  # HTTP, TLS, a proxy's page in place of JSON: none is an answer.
                cause = self._cluster.redact(" ".join(str(error).split()))[:300].rstrip(".")
                problem = f"{source} does not answer ({cause or type(error).__name__})."
            if not self._keep_waiting():
                raise Unavailable(problem)
            if not self.waiting:
                self.waiting = True
                log.warning("%s Waiting for it, as a schema is needed.", problem)
            time.sleep(0.25)

    def _read_topics(self) -> dict[bytes, list[str]]:
        """All published schemas. If no topic has grown since the last call, this only asks for their ends."""
        names = {self._cluster.name, *(_owner(self._cluster.topic(kind)) for kind in INPUTS)}
        counts: dict[str, int] = {}
        for name in names:
            try:
                counts |= partition_counts(self._admin, [f"{name}.schemas"])
            except Forbidden as error:
                self._warn_once(f"{error} Schemas that are published there stay unknown.")
        ends = end_offsets(self._admin, partitions_of(counts), committed=True)
        if ends != self._read_up_to:
            published: dict[bytes, list[str]] = {}
            with Reader(self._cluster, counts) as reader:
                for record in (record for records in reader.to_end() for record in records):
                    if record.value() is None:
                        published.pop(record.key() or b"", None)
                    # Anyone may write here, and fastavro has no one class of error for a bad schema.
                    with suppress(Exception):
                        schema = (record.value() or b"").decode()
                        meaning, texts = (
                            _logical_types(schema),
                            published.setdefault(framing.fingerprint(schema), []),
                        )
                        if len(texts) < 2 and meaning not in map(_logical_types, texts):
                            texts.append(schema)
            with self._cache_lock:
                for fp, texts in self._published.items():
                    if published.get(fp) != texts:
                        self._known.pop(fp, None)
            self._published, self._read_up_to = published, ends
        return self._published

    @staticmethod
    def _publish(owner: Cluster, schema_json: str) -> None:
        ensure_topics(owner, ["schemas"], 1)
        deliveries = Deliveries()
        with owner.doing(f"publish a schema to {owner.topic('schemas')}"):
            producer = owner.producer(on_delivery=deliveries, linger_ms=0, message_timeout_ms=60_000)
            producer.produce(owner.topic("schemas"), schema_json.encode(), framing.fingerprint(schema_json))
            deliveries.flush(producer)

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning("%s", message)


def _logical_types(schema_json: str) -> list[tuple[Any, ...]]:
    """All that changes the meaning of a value but not the fingerprint, which covers only its bytes."""

    def walk(node: Any, path: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
        if isinstance(node, list):
            for index, part in enumerate(node):
                yield from walk(part, (*path, index))
        elif isinstance(node, dict):
            if "logicalType" in node:
                yield path, node["logicalType"], node.get("scale", 0)
            for part in ("type", "fields", "items", "values"):
                yield from walk(node.get(part), path)

    return list(walk(json.loads(schema_json), ()))


def _owner(topic: str) -> str:
    """The name whose schemas topic every reader of an input looks in, whatever the reader's own name."""
    return topic.removesuffix(".features").removesuffix(".labels")
