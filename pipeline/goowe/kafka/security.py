"""One librdkafka-style properties file, turned into the TLS and SASL settings of each kind of client."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from confluent_kafka import KafkaError

from goowe.errors import GooweError
from goowe.kafka import oauth, tls

_REGISTRY_PREFIX = "schema.registry."
_REGISTRY_KEYS = (_REGISTRY_PREFIX, "basic.auth.", "bearer.auth.")
# A file that other programs share may set these, but each of our clients needs its own.
_NEVER_SHARED = ("group.id", "group.instance.id", "transactional.id", "metadata.broker.list")
# Of two names for one setting, librdkafka takes whichever comes last, so ours might not overrule the file's.
_ALIASES = {
    "request.required.acks": "acks",
    "delivery.timeout.ms": "message.timeout.ms",
    "queue.buffering.max.ms": "linger.ms",
    "auto.commit.enable": "enable.auto.commit",
}
_REGISTRY_NUMBERS = re.compile(r"timeout|cache\.capacity|max\.retries|.*\.(ms|sec)")
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_SECRET_KEY = re.compile(r"password|passphrase|secret|token|key\.pem|user\.info|jaas|oauthbearer\.config")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")


def read_properties(path: Path) -> dict[str, str]:
    """The `name=value` lines of a file. No error quotes a line, as any of them may hold a secret."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise GooweError(f"Cannot read {path}: {cause}.") from None
    properties = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line[0] in "#!":
            continue
        match = re.fullmatch(r"([\w.]+)\s*=\s*(.*)", line)
        if not match:
            raise GooweError(f"Line {number} of {path} is not of the form name=value.")
        name, value = match.groups()
        if name == "sasl.jaas.config" or name.startswith("ssl.truststore."):
            raise GooweError(
                f"{path} sets {name}, which is for Java clients. Use librdkafka's names: sasl.username, "
                "sasl.password, ssl.ca.location, ssl.certificate.location and ssl.key.location."
            )
        properties[name] = value.replace("\\n", "\n") if name.endswith(".pem") else value
    return properties


def split_protocol(broker: str, properties: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
    """The addresses without a prefix such as SASL_SSL://, and the properties with the protocol it names."""
    parts = [address.strip().rpartition("://") for address in broker.split(",") if address.strip()]
    for named in sorted({prefix.upper() for prefix, _, _ in parts} & set(_PROTOCOLS)):
        if (given := properties.get("security.protocol", named).upper()) != named:
            raise GooweError(f"The broker's address starts with {named}://, but the protocol is {given}.")
        properties = {**properties, "security.protocol": named}
    return ",".join(address for _, _, address in parts), properties


def kafka_properties(properties: Mapping[str, str]) -> dict[str, Any]:
    config: dict[str, Any] = {
        _ALIASES.get(name, name): value
        for name, value in properties.items()
        if not name.startswith(_REGISTRY_KEYS) and name not in (*_NEVER_SHARED, oauth.CALLBACK)
    }
    if callback := oauth.callback(properties):
        config[oauth.CALLBACK] = callback
    return config


def registry_properties(properties: Mapping[str, str]) -> dict[str, Any]:
    """The settings of confluent-kafka's `SchemaRegistryClient`, but for its address."""
    config: dict[str, Any] = {
        name.removeprefix(_REGISTRY_PREFIX): value
        for name, value in properties.items()
        if name.startswith(_REGISTRY_KEYS)
    }
    config.pop("url", None)
    config.pop("basic.auth.credentials.source", None)
    for name in filter(_REGISTRY_NUMBERS.fullmatch, config):
        try:
            config[name] = float(config[name])
        except ValueError:
            raise GooweError(f"{_REGISTRY_PREFIX}{name} must be a number.") from None
    return config


def redact(text: str, properties: Mapping[str, str], registry: str | None) -> str:
    secrets = [value for name, value in properties.items() if _SECRET_KEY.search(name)]
    secrets.append(properties.get("basic.auth.user.info", "").partition(":")[2])
    for url in (registry or "").split(","):
        password = urlsplit(url.strip()).password or ""
        secrets += [password, unquote(password)]
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text


def is_refusal(error: KafkaError) -> bool:
    """Whether a broker was there and turned us down, or we it, so that trying again is of no use."""
    return error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)


def explain_failure(broker: str, errors: list[KafkaError], properties: Mapping[str, str]) -> str:
    """One line from all that librdkafka reported while it tried to connect."""
    telling = [error for error in errors if is_refusal(error)] or [
        error for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN
    ]
    cause = " ".join(telling[0].str().split()) if telling else "no answer"
    cause = re.sub(r"^\S+/(bootstrap|\d+): | \(after \d+ms in state .*", "", cause)
    if telling and is_refusal(telling[0]):
        return f"Cannot log in to Kafka at {broker}: {cause}. Check --properties."
    if "Connection refused" in cause:
        return f"Cannot reach Kafka at {broker}: connection refused. Check --broker, or run `goowe broker`."
    protocol = properties.get("security.protocol", "plaintext").upper()
    return f"Cannot reach Kafka at {broker} by {protocol}: {cause}. Check --broker and --properties."


def aiokafka_keywords(properties: Mapping[str, str]) -> dict[str, Any]:
    protocol = properties.get("security.protocol", "plaintext").upper()
    keywords: dict[str, Any] = {"security_protocol": protocol, "client_rack": properties.get("client.rack")}
    try:
        if protocol.endswith("SSL"):
            keywords["ssl_context"] = tls.broker_context(properties)
        if protocol.startswith("SASL"):
            keywords |= _aiokafka_login(properties)
    except OSError as error:
        raise GooweError(f"Cannot load the certificates or key that the properties name: {error}") from None
    return keywords


def _aiokafka_login(properties: Mapping[str, str]) -> dict[str, Any]:
    mechanism = properties.get("sasl.mechanism") or properties.get("sasl.mechanisms", "")
    if mechanism not in _MECHANISMS:
        raise GooweError(f"The worker needs sasl.mechanism to be one of {', '.join(_MECHANISMS)}.")
    logging.getLogger("aiokafka.conn").addFilter(_is_not_a_login)
    return {
        "sasl_mechanism": mechanism,
        "sasl_plain_username": properties.get("sasl.username"),
        "sasl_plain_password": properties.get("sasl.password"),
        "sasl_oauth_token_provider": oauth.aiokafka_provider(properties)
        if mechanism == "OAUTHBEARER"
        else None,
    }


def _is_not_a_login(record: logging.LogRecord) -> bool:
    # At DEBUG aiokafka logs each request whole, and one of them holds the password or the token.
    return "sasl_auth_bytes" not in record.getMessage()
