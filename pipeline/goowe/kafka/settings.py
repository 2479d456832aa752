"""Where the cluster is, what our topics are called, and the settings of every client that we open."""

import logging
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from goowe.errors import GooweError
from goowe.kafka import security
from goowe.kafka.oauth import CALLBACK

INPUTS = ("features", "labels")
OUTPUTS = ("predictions", "alerts", "weights", "metrics", "dead-letters")
STATE = ("checkpoints", "pending")
CONTROL = ("control", "versions")
REPARTITIONED = ("repartitioned-features", "repartitioned-labels")
KINDS = (*INPUTS, *OUTPUTS, *STATE, *CONTROL, *REPARTITIONED, "schemas", "redriven")

LARGEST_RECORD = 100_000_000

_LONGEST_TOPIC = 249
_ADDRESSES = {
    "metadata.broker.list": "broker",
    "bootstrap.servers": "broker",
    "schema.registry.url": "registry",
}
_TRANSACTION_TIMEOUT_MS = 60_000  # librdkafka's default.
_SECONDS_IF_REFUSED = 3
_SECONDS_IF_SILENT = 10
UNAVAILABLE = (
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError._NOENT,  # "No leaders found"
    KafkaError._TRANSPORT,
    KafkaError._TIMED_OUT,
)


class Unanswered(GooweError):
    """Kafka could not answer just now, as while a broker is down."""


class _ClientLog(logging.LoggerAdapter):
    """librdkafka's log, at DEBUG: it has a line for every attempt, and we report the outcome once."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__(logging.getLogger("goowe.kafka.librdkafka"))
        self._redact = redact

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        if self.logger.isEnabledFor(logging.DEBUG):
            self.logger.debug("%s", self._redact(str(msg) % args))


@dataclass(frozen=True, repr=False)
class Cluster:
    """One pipeline on one Kafka cluster. `name` is its topics' prefix and its workers' consumer group."""

    broker: str = "localhost:9092"
    name: str = "goowe"
    properties: Mapping[str, str] = field(default_factory=dict, hash=False)
    registry: str | None = None
    features_topic: str | None = None
    labels_topic: str | None = None
    predictions_topic: str | None = None

    def __post_init__(self) -> None:
        broker, properties = security.split_protocol(self.broker, self.properties)
        object.__setattr__(self, "broker", broker)
        object.__setattr__(self, "properties", properties)
        topics = [self.topic(kind) for kind in KINDS]
        for topic in (self.name, *topics):
            if not re.fullmatch(rf"[A-Za-z0-9._-]{{1,{_LONGEST_TOPIC}}}", topic):
                raise GooweError(
                    f"{topic!r} cannot name a Kafka topic: use up to {_LONGEST_TOPIC} ASCII letters, "
                    "digits, dots, hyphens and underscores."
                )
            if topics.count(topic) > 1:
                raise GooweError(f"The topic {topic} is given two jobs: each needs a topic of its own.")

    @classmethod
    def from_file(cls, path: str | Path | None, **settings: Any) -> Cluster:
        """With the properties in a file. Its addresses of Kafka and the registry yield to `settings`."""
        properties = security.read_properties(Path(path)) if path else {}
        found = {name: properties[key] for key, name in _ADDRESSES.items() if key in properties}
        return cls(properties=properties, **found | settings)

    def __repr__(self) -> str:
        return f"Cluster(broker={self.broker!r}, name={self.name!r})"

    def topic(self, kind: str) -> str:
        """The name of the topic of one of `KINDS`."""
        if kind not in KINDS:
            raise ValueError(f"{kind!r} is not one of {KINDS}")
        chosen = {
            "features": self.features_topic,
            "labels": self.labels_topic,
            "predictions": self.predictions_topic,
        }
        return chosen.get(kind) or f"{self.name}.{kind}"

    @property
    def groups(self) -> tuple[str, str]:
        """The consumer groups of the workers and of the repartitioner."""
        return self.name, f"{self.name}.repartition"

    def redact(self, text: str) -> str:
        """`text` without our passwords and keys, for whatever another library wrote."""
        return security.redact(text, self.properties, self.registry)

    def client_config(self, **overrides: Any) -> dict[str, Any]:
        """The settings of any confluent-kafka client. An underscore in a keyword stands for a dot."""
        defaults = {"client.id": "goowe", "socket.nagle.disable": True, "reconnect.backoff.max.ms": 1000}
        ours = {
            "bootstrap.servers": self.broker,
            "partitioner": "murmur2_random",
            "logger": _ClientLog(self.redact),
        }
        return defaults | security.kafka_properties(self.properties) | ours | _dotted(overrides)

    def producer(self, **config: Any) -> Producer:
        """An idempotent producer, which leaves it to each topic to say how large a record may be."""
        ours = {
            "enable.idempotence": True,
            "acks": "all",
            "allow.auto.create.topics": False,
            "message.max.bytes": LARGEST_RECORD,
        }
        config = ours | _dotted(config)
        if "transactional.id" in config:
            # No record outlives its transaction, and librdkafka refuses settings that say otherwise.
            shared = security.kafka_properties(self.properties)
            limit = shared.get("transaction.timeout.ms", _TRANSACTION_TIMEOUT_MS)
            with suppress(ValueError):  # librdkafka names a value that is no number.
                if not 0 < int(shared.get("message.timeout.ms", limit)) <= int(limit):
                    config.setdefault("message.timeout.ms", limit)
        return self._open(Producer, config)

    def consumer(self, **config: Any) -> Consumer:
        """A consumer of committed records, which joins no group if it is given partitions by `assign`."""
        ours = {
            "group.id": f"{self.name}.reader",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "allow.auto.create.topics": False,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 50,
            # The default leaves a fast reader idle for a second each time that its queue has been full.
            "fetch.queue.backoff.ms": 10,
        }
        return self._open(Consumer, ours | _dotted(config))

    def admin(self) -> AdminClient:
        """An admin client that the cluster has answered, or else an error that says why it has not."""
        errors: deque[KafkaError] = deque(maxlen=50)
        with self.doing(f"log in to Kafka at {self.broker}"):
            admin = self._open(AdminClient, {"error_cb": errors.append, "allow.auto.create.topics": False})
        started, waited = time.monotonic(), 0.0
        while waited < _SECONDS_IF_SILENT:
            # Any broker can answer this; a description of the cluster may be asked of one that is down.
            with suppress(KafkaException):
                admin.list_topics(self.topic("features"), timeout=0.5 + waited / 2)
                return admin
            admin.poll(0)
            failures = " ".join(error.str() for error in errors)
            all_down = all(address.strip() in failures for address in self.broker.split(","))
            waited = time.monotonic() - started
            if any(map(security.is_refusal, errors)) or (all_down and waited > _SECONDS_IF_REFUSED):
                break
        raise GooweError(self.redact(security.explain_failure(self.broker, list(errors), self.properties)))

    def check_properties(self) -> None:
        """Refuse what any of a worker's clients could not honour. It changes nothing in the cluster."""
        self.aiokafka_security()
        security.registry_properties(self.properties)
        with self.doing(f"log in to Kafka at {self.broker}"):
            self.producer(transactional_id=f"{self.name}.0")  # It fences nobody until it is initialised.
            self.consumer().close()

    def aiokafka_security(self) -> dict[str, Any]:
        """The same TLS, SASL and rack settings, as keywords for `AIOKafkaConsumer`."""
        return security.aiokafka_keywords(self.properties)

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        """Turn a Kafka client's exception into one line: "Cannot `what`: its cause"."""
        try:
            yield
        except KafkaException as error:
            cause = error.args[0].str() if isinstance(error.args[0], KafkaError) else str(error)
            passing = isinstance(error.args[0], KafkaError) and error.args[0].code() in UNAVAILABLE
            raise (Unanswered if passing else GooweError)(
                self.redact(f"Cannot {what}: {' '.join(cause.split())}")
            ) from None

    def _open[Client](self, client: Callable[[dict[str, Any]], Client], config: dict[str, Any]) -> Client:
        config = self.client_config(**config)
        try:
            # confluent-kafka would wait ten seconds for a callback that fails, and then hide the cause.
            if fetch_token := config.get(CALLBACK):
                fetch_token()
        except ConnectionError as error:
            raise KafkaException(KafkaError(KafkaError._AUTHENTICATION, str(error))) from None
        with self.doing("use the Kafka properties"):
            return client(config)


def _dotted(config: Mapping[str, Any]) -> dict[str, Any]:
    def is_callback(key: str) -> bool:
        return key.endswith("_cb") or key.startswith("on_")

    return {key if is_callback(key) or "." in key else key.replace("_", "."): config[key] for key in config}
