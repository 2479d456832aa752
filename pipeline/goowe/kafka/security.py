"""One librdkafka-style properties file, turned into the TLS and SASL settings of each kind of client."""

import logging
import re
import ssl
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from confluent_kafka import KafkaError

from goowe.errors import GooweError

_REGISTRY_PREFIX = "schema.registry."
_REGISTRY_KEYS = (_REGISTRY_PREFIX, "basic.auth.", "bearer.auth.")
# A file that other programs share may set these, but each of our clients needs its own.
_NEVER_SHARED = ("group.id", "group.instance.id", "transactional.id", "metadata.broker.list")
_SECRET_KEY = re.compile(r"password|passphrase|secret|token|key\.pem|user\.info|jaas|oauthbearer\.config")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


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


def kafka_properties(properties: Mapping[str, str]) -> dict[str, Any]:
    return {
        name: value
        for name, value in properties.items()
        if not name.startswith(_REGISTRY_KEYS) and name not in _NEVER_SHARED
    }


def registry_properties(properties: Mapping[str, str]) -> dict[str, Any]:
    """The settings of confluent-kafka's `SchemaRegistryClient`, but for its address."""
    config: dict[str, Any] = {
        name.removeprefix(_REGISTRY_PREFIX): value
        for name, value in properties.items()
        if name.startswith(_REGISTRY_KEYS)
    }
    config.pop("url", None)
    config.pop("basic.auth.credentials.source", None)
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
    keywords: dict[str, Any] = {"security_protocol": protocol}
    if protocol.endswith("SSL"):
        keywords["ssl_context"] = _ssl_context(properties)
    if protocol.startswith("SASL"):
        mechanism = properties.get("sasl.mechanism") or properties.get("sasl.mechanisms", "")
        if mechanism not in _MECHANISMS:
            raise GooweError(f"The worker needs sasl.mechanism to be one of {', '.join(_MECHANISMS)}.")
        logging.getLogger("aiokafka.conn").addFilter(_is_not_a_login)
        keywords["sasl_mechanism"] = mechanism
        keywords["sasl_plain_username"] = properties.get("sasl.username")
        keywords["sasl_plain_password"] = properties.get("sasl.password")
    return keywords


def _is_not_a_login(record: logging.LogRecord) -> bool:
    # At DEBUG aiokafka logs each request whole, and one of them holds the password.
    return "sasl_auth_bytes" not in record.getMessage()


def _ssl_context(properties: Mapping[str, str]) -> ssl.SSLContext:
    if "ssl.keystore.location" in properties:
        raise GooweError(
            "The worker reads PEM files, not key stores: set ssl.certificate.location and ssl.key.location."
        )
    authority = properties.get("ssl.ca.location", "probe")
    folder = Path(authority).is_dir()
    try:
        context = ssl.create_default_context(
            cafile=None if folder or authority == "probe" else authority,
            capath=authority if folder else None,
            cadata=properties.get("ssl.ca.pem"),
        )
        # From 3.13 Python refuses some private authorities that librdkafka accepts.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if "ssl.crl.location" in properties:
            context.load_verify_locations(properties["ssl.crl.location"])
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        _load_own_certificate(context, properties)
    except OSError as error:
        raise GooweError(f"Cannot load the certificates or key that the properties name: {error}") from None
    if properties.get("ssl.endpoint.identification.algorithm", "").lower() == "none":
        context.check_hostname = False
    if properties.get("enable.ssl.certificate.verification", "").lower() in ("false", "f", "0"):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _load_own_certificate(context: ssl.SSLContext, properties: Mapping[str, str]) -> None:
    # Python loads a certificate from files only, so one given as text passes through a private folder.
    with tempfile.TemporaryDirectory() as folder:
        paths = {part: properties.get(f"ssl.{part}.location") for part in ("certificate", "key")}
        for part in paths:
            if text := properties.get(f"ssl.{part}.pem"):
                paths[part] = f"{folder}/{part}.pem"
                Path(folder, f"{part}.pem").write_text(text)
        if paths["certificate"]:
            # With no password at all, OpenSSL would ask for one on the terminal.
            password = properties.get("ssl.key.password", "")
            context.load_cert_chain(paths["certificate"], paths["key"], password)
