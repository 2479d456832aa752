"""A seeded producer of sound traffic, with spells of everything that a buggy one might send.

It imports nothing of goowe's. Sound rows and their labels have keys that start with `SOUND`.
"""

import asyncio
import heapq
import io
import itertools
import json
import random
import threading
import time
from collections import Counter
from unittest import mock

import aiokafka
import fastavro
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from confluent_kafka import Producer

SOUND = b"row-"
HOUR = 3_600_000
DAY = 24 * HOUR


_PATCHING = threading.Lock()  # Several pipelines are fed at once.


class _NotUtf8(str):
    def encode(self, *_):
        return b"\xff\xfe"


def send_bad_header_name(broker, topic, key, value, headers=()):
    """No client writes such a name willingly, but aiokafka's Python encoder asks it for its bytes."""

    async def send():
        async with aiokafka.AIOKafkaProducer(bootstrap_servers=broker, request_timeout_ms=5000) as producer:
            await producer.send_and_wait(topic, value, key, headers=[(_NotUtf8("??"), b"1"), *headers])

    builder = {"DefaultRecordBatchBuilder": _DefaultRecordBatchBuilderPy}
    with (
        _PATCHING,
        mock.patch.multiple(aiokafka.producer.producer, **builder),
        mock.patch.multiple(aiokafka.producer.message_accumulator, **builder),
    ):
        asyncio.run(send())


def _decimal_schema(scale):
    amount = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale}
    return {"type": "record", "name": "Payment", "fields": [{"name": "amount", "type": amount}]}


def _fingerprint(schema):
    form = fastavro.schema.to_parsing_canonical_form(schema)
    return bytes.fromhex(fastavro.schema.fingerprint(form, "CRC-64-AVRO"))


class HostileProducer:
    """Each `tick` sends a sound row, whatever else is due, and now and then starts the next spell.

    Labels are early, late, repeated or absent. Rows have their time in the field `at`. The input topics must
    allow timestamps in the future.
    """

    def __init__(self, broker, name, seed, ticks_between_spells=150):
        self._broker, self._name, self._chance = broker, name, random.Random(seed)
        self._between = ticks_between_spells
        self._due, self._serial, self._tick, self._silent_until = [], itertools.count(), 0, 0
        self._deck, self._failures, self.spells = [], [], Counter()
        self._producer = Producer(
            {
                "bootstrap.servers": broker,
                "enable.idempotence": True,
                "partitioner": "murmur2_random",
                "compression.type": "zstd",
                "message.max.bytes": 10_000_000,
                "batch.size": 500_000,
                "linger.ms": 100,
                "reconnect.backoff.max.ms": 500,
                "log_level": 0,
                "on_delivery": lambda error, _: error and self._failures.append(error),
            }
        )
        for schema in map(_decimal_schema, (2, 4)):
            self._producer.produce(f"{name}.schemas", json.dumps(schema), _fingerprint(schema))
        self._producer.flush(60)

    def tick(self):
        chance, key = self._chance, SOUND + b"%d" % self._tick
        row = self._row()
        self._later(50, "features", key, row)
        for _ in range(chance.choices([0, 1, 2], [1, 8, 1])[0]):
            delay = max(chance.choice([0, 51, 300, 2000]), self._silent_until - self._tick)
            self._later(delay, "labels", key, {"label": row["x"] > 0.5 + self._tick % 9000 / 3e4})
        if self._tick % self._between == 0:
            self._deck = self._deck or chance.sample(SPELLS, len(SPELLS))
            spell = self._deck.pop()
            self.spells[spell.__name__] += 1
            spell(self)
        self._tick += 1
        self._send_due(self._tick)

    def finish(self):
        """Send every kind of spell that has not come yet, and all that is still to come."""
        for spell in SPELLS:
            if not self.spells[spell.__name__]:
                self.spells[spell.__name__] += 1
                spell(self)
        self._send_due(float("inf"))
        assert (self._producer.flush(120), self._failures) == (0, [])

    def _row(self, **fields):
        chance = self._chance
        usual = {"x": chance.random(), "amount": round(chance.expovariate(0.02), 2), "zip": 10115}
        return usual | {"shop": f"shop-{chance.randrange(12)}", "at": _now()} | fields

    def _key(self):
        return b"odd-%d" % next(self._serial)

    def _later(self, ticks, kind, key, value, **more):
        if isinstance(value, dict):
            value = json.dumps({"at": _now()} | value)
        heapq.heappush(self._due, (self._tick + ticks, next(self._serial), kind, key, value, more))

    def _pair(self, row, label=True, ticks=0, label_ticks=20, **more):
        key = self._key()
        self._later(ticks, "features", key, row, **more)
        self._later(ticks + label_ticks, "labels", key, {"label": label})
        return key

    def _send_due(self, tick):
        while self._due and self._due[0][0] <= tick:
            *_, kind, key, value, more = heapq.heappop(self._due)
            self._producer.produce(f"{self._name}.{kind}", value, key, **more)
        self._producer.poll(0)

    def values_of_another_kind(self):
        for _ in range(5):
            self._pair(self._row(amount="unknown", zip="SW1A", x=[1], shop={"id": 1e308}))

    def wide_records(self):
        self._pair(self._row(basket=list(range(2045))))
        self._pair(self._row(seen={self._key().decode(): 1 for _ in range(3000)}))
        self._pair('{"a":' * 100 + "1" + "}" * 100)

    def new_field_names(self):
        for tick in range(100):
            self._pair(self._row(**{self._key().decode(): tick}), ticks=tick)

    def labels_of_no_row(self):
        for tick in range(300):
            self._later(tick // 3, "labels", self._key(), {"label": self._key().decode()})

    def new_classes(self):
        for tick in range(260):
            self._pair(self._row(), self._key().decode(), tick // 3)

    def one_off_values(self):
        for tick in range(1000):
            self._later(tick // 10, "features", self._key(), self._row(shop=self._key().decode()))

    def wrong_clock(self):
        for _ in range(3):
            self._pair(self._row(at=_now() + 365 * DAY), timestamp=_now() + 365 * DAY)
        self._pair(self._row(), ticks=60, timestamp=_now() + 2 * HOUR)
        self._pair(self._row(at=0), ticks=90, timestamp=1)

    def back_fill(self):
        for tick in range(200):
            then = _now() - 8 * DAY + 1000 * tick
            self._pair(self._row(at=then), ticks=tick // 2, label_ticks=200, timestamp=then)

    def silent_label_feed(self):
        self._silent_until = self._tick + 3 * self._between

    def corrected_label(self):
        self._later(40, "labels", self._pair(self._row()), {"label": False})

    def large_records(self):
        self._pair(self._row(note="a" * 2_400_000))
        self._later(0, "labels", self._key(), {"label": "a" * 2_400_000})
        self._pair(self._row(), headers=[("trace", bytes(1_500_000)), *[("h", None)] * 1000])
        self._pair("{", headers=[("trace", bytes(1_500_000)), ("__goowe.errors.offset", b"0")])

    def large_key(self):
        key = self._key().ljust(1_040_000)
        self._later(0, "features", key, self._row())
        self._later(20, "labels", key, {"label": True})
        self._later(0, "features", self._key().ljust(1_500_000), "{")

    def compressed_backlog(self):
        for _ in range(100):
            self._later(0, "features", self._key(), json.dumps(self._row()).ljust(30_000))

    def bad_header_name(self):
        for kind, value in ("features", self._row()), ("features", {"x": "{"}), ("labels", {}):
            body = json.dumps(value).encode()[: -1 if value.get("x") == "{" else None]
            for _ in range(20):  # A broker may be down. What the topics hold is the truth, repeats and all.
                try:
                    send_bad_header_name(self._broker, f"{self._name}.{kind}", self._key(), body)
                    break
                except aiokafka.errors.KafkaError:
                    time.sleep(0.5)

    def unreadable_records(self):
        noise = self._chance.randbytes
        for kind in ("features", "labels"):
            for value in (None, b"", b"[]", b'{"x": 1', b'{"x": "\xff"}', b"\xc3\x01" + noise(12), noise(40)):
                self._later(0, kind, self._key(), value)
        self._later(0, "features", None, self._row())
        self._later(0, "features", b"\xff" + self._key(), self._row(), headers=[("__value_schema_id", b"?")])

    def two_schemas_with_one_fingerprint(self):
        for schema in map(_decimal_schema, (2, 4)):
            body = io.BytesIO()
            fastavro.schemaless_writer(body, schema, {"amount": b"\x30\x39"})
            self._pair(b"\xc3\x01" + _fingerprint(schema) + body.getvalue())


SPELLS = [
    method
    for name, method in vars(HostileProducer).items()
    if not name.startswith("_") and name not in ("tick", "finish")
]


def _now():
    return int(1000 * time.time())
