"""A Schema Registry, whose "no such schema" is told apart from its not answering."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, SchemaRegistryError

from goowe.errors import GooweError
from goowe.kafka.security import registry_properties
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Forbidden
from goowe.records.framing import BadRecord
from goowe.records.registered import AVRO, JSON, RegisteredSchema

_NO_SUCH_SCHEMA = 40403
_LARGEST_ID = 2**31 - 1
_LOGIN = re.compile(r"(?<=://)([^/]*)@")


class Registry:
    """Any exception but `Forbidden` and `BadRecord` means that it gave no answer that we can rely on."""

    def __init__(self, cluster: Cluster) -> None:
        # The HTTP library logs each address in full, so a login leaves it for a setting of its own.
        url = cluster.registry or ""
        config = {"url": _LOGIN.sub("", url), "timeout": 5, "max.retries": 0}
        if login := _LOGIN.search(url):
            config["basic.auth.user.info"] = unquote(login[1])
        try:
            self._client = SchemaRegistryClient(config | registry_properties(cluster.properties))
        except (ValueError, TypeError, OSError) as error:
            raise GooweError(cluster.redact(f"Cannot use the registry's settings: {error}")) from None

    def by_id(self, id: int, subject: str | None = None) -> RegisteredSchema | None:
        """Each context of a registry has ids of its own, and the subject tells it which is meant."""
        if id > _LARGEST_ID:
            return None
        if subject is not None:
            try:
                return self._with_references(self._client.get_schema(id, subject))
            except SchemaRegistryError as error:
                # The writer may name its subjects after records, not topics.
                if error.http_status_code not in (403, 404):
                    raise
        return self._find(lambda: self._client.get_schema(id))

    def by_guid(self, guid: bytes) -> RegisteredSchema | None:
        return self._find(lambda: self._client.get_schema_by_guid(str(UUID(bytes=guid))))

    def register(self, subject: str, schema_json: str) -> int:
        schema = Schema(schema_json, "AVRO")
        try:
            return self._client.register_schema(subject, schema)
        except SchemaRegistryError as error:
            if error.http_status_code not in (401, 403, 404, 405, 409, 422):
                raise
            try:
                # A user who may only read can still use a schema that someone else has registered.
                return int(self._client.lookup_schema(subject, schema).schema_id or 0)
            except SchemaRegistryError:
                cause = " ".join(str(error).split())[:300]
                raise Forbidden(f"The registry refuses the schema for {subject}: {cause}") from None

    def _find(self, fetch: Callable[[], Schema]) -> RegisteredSchema | None:
        schema = self._unless_absent(fetch)
        return None if schema is None else self._with_references(schema)

    def _unless_absent(self, fetch: Callable[[], Schema]) -> Schema | None:
        try:
            return fetch()
        except SchemaRegistryError as error:
            if error.http_status_code != 404:
                raise
            if error.error_code != _NO_SUCH_SCHEMA:
                # A proxy or a wrong path says 404 too. If that is the case, so will this.
                self._client.get_schema_types()
            return None

    def _with_references(self, schema: Schema) -> RegisteredSchema:
        text, kind = schema.schema_str or "", schema.schema_type or AVRO
        if kind == JSON or not schema.references:  # JSON is read without its schema.
            return RegisteredSchema(text, kind)
        texts = dict(self._referenced(schema, set()))
        if kind != AVRO:
            return RegisteredSchema(text, kind, tuple(texts.items()))
        try:
            # A reference may have any name, such as its file's. Schemas use the name of its type.
            types = [json.loads(each) for each in texts.values()]
            named = {_full_name(each): each for group in types for each in _branches(group) if "name" in each}
            return RegisteredSchema(json.dumps(_inline(json.loads(text), named, "")))
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            raise BadRecord("The record's schema, or one that it refers to, is not valid Avro.") from None

    def _referenced(self, schema: Schema, seen: set[str]) -> Iterator[tuple[str, str]]:
        """The name and text of what a schema takes from other subjects, directly or not, leaves first."""
        for reference in schema.references or ():
            if (name := str(reference.name)) in seen:
                continue
            seen.add(name)
            found = self._unless_absent(partial(self._version, reference))
            if found is None:
                raise BadRecord(f"The record's schema refers to {name[:100]!r}, which the registry lacks.")
            yield from self._referenced(found, seen)
            yield name, found.schema_str or ""

    def _version(self, reference: SchemaReference) -> Schema:
        subject, version = reference.subject or "", reference.version or "latest"
        return self._client.get_version(subject, version, deleted=True).schema  # type: ignore[arg-type]


def _branches(schema: Any) -> list[dict[str, Any]]:
    return [each for each in (schema if isinstance(schema, list) else [schema]) if isinstance(each, dict)]


def _full_name(schema: dict[str, Any]) -> str:
    name, namespace = schema["name"], schema.get("namespace")
    return f"{namespace}.{name}" if namespace and "." not in name else name


def _inline(node: Any, unused: dict[str, Any], namespace: str) -> Any:
    """`node` with the first use of each of the `unused` names replaced by its definition."""
    if isinstance(node, list):
        return [_inline(part, unused, namespace) for part in node]
    if isinstance(node, str):
        name = next((name for name in (f"{namespace}.{node}", node) if name in unused), None)
        return node if name is None else _inline({"namespace": ""} | unused.pop(name), unused, "")
    if "fields" in node:
        namespace = node["name"].rpartition(".")[0] or node.get("namespace", namespace)
    parts = node.keys() & {"type", "fields", "items", "values"}
    return node | {part: _inline(node[part], unused, namespace) for part in parts}
