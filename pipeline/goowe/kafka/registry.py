"""A Schema Registry, whose "no such schema" is told apart from its not answering."""

import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from goowe.errors import GooweError
from goowe.kafka.security import registry_properties
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Forbidden

_NO_SUCH_SCHEMA = 40403
_LARGEST_ID = 2**31 - 1
_LOGIN = re.compile(r"(?<=://)([^/]*)@")


class Registry:
    """Any exception but `Forbidden` means that the registry gave no answer that we can rely on."""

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

    def by_id(self, id: int) -> str | None:
        return None if id > _LARGEST_ID else self._find(lambda: self._client.get_schema(id))

    def by_guid(self, guid: bytes) -> str | None:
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

    def _find(self, fetch: Callable[[], Schema]) -> str | None:
        try:
            schema = fetch()
        except SchemaRegistryError as error:
            if error.http_status_code != 404:
                raise
            if error.error_code != _NO_SUCH_SCHEMA:
                # A proxy or a wrong path says 404 too. If that is the case, so will this.
                self._client.get_schema_types()
            return None
        if not schema.references or schema.schema_type not in (None, "AVRO"):
            return schema.schema_str
        return json.dumps(_inline(json.loads(schema.schema_str or ""), self._referenced(schema), ""))

    def _referenced(self, schema: Schema) -> dict[str, Any]:
        """The named types that a schema takes from other subjects, directly or not."""
        types, waiting = {}, list(schema.references or ())
        while waiting:
            reference = waiting.pop()
            if reference.name not in types:
                found = self._client.get_version(
                    reference.subject or "", reference.version or "latest"
                ).schema
                types[str(reference.name)] = json.loads(found.schema_str or "")
                waiting += found.references or ()
        return types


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
