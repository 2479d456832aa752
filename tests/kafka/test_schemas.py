import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote
from uuid import uuid4

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from goowe.errors import GooweError
from goowe.kafka.schemas import Schemas, Unavailable
from goowe.records.framing import BadRecord, confluent_prefix, fingerprint
from goowe.records.read import read_value
from goowe.records.registered import RegisteredSchema
from tests.kafka.support import produce, records, run


def record_schema(name="Row", **fields):
    fields = [{"name": field, "type": kind} for field, kind in fields.items()]
    return json.dumps({"type": "record", "name": name, "namespace": "shop", "fields": fields})


def test_a_schema_published_after_the_last_look_is_found(cluster):
    reader, first, second = Schemas(cluster), record_schema(a="int"), record_schema(b="int")
    assert reader.by_fingerprint(bytes(8)) is None
    for schema in (first, second):
        prefix = Schemas(cluster).prefix(cluster.topic("features"), schema)
        produce(cluster, "schemas", b"\xff not a schema", key=fingerprint(first))
        assert reader.by_fingerprint(prefix[2:]).text == schema


def test_a_flood_of_unknown_fingerprints_reads_the_topic_once(cluster, monkeypatch):
    schemas = Schemas(cluster)
    schemas.prefix(cluster.topic("features"), record_schema(a="int"))
    assert schemas.by_fingerprint(bytes(8)) is None
    monkeypatch.setattr("goowe.kafka.schemas.Reader", lambda *_: pytest.fail("read again"))
    assert not any(schemas.by_fingerprint(number.to_bytes(8, "big")) for number in range(100))


def test_an_id_with_no_registry_is_unknown_and_the_log_names_the_option_once(cluster, caplog):
    schemas = Schemas(cluster)
    assert (schemas.by_id(1), schemas.by_id(2)) == (None, None)
    assert caplog.text.count("--registry") == 1


def test_confluents_own_deserializer_reads_what_replay_writes(cluster, registry):
    assert run(cluster, "replay", "sea", "--limit", 3, "--registry", registry).exit_code == 0
    context = SerializationContext(cluster.topic("labels"), MessageField.VALUE)
    client = SchemaRegistryClient({"url": registry})
    read = AvroDeserializer(client, conf={"subject.name.strategy.type": "TOPIC"})
    assert [read(record.value(), context)["_step"] for record in records(cluster, "labels")] == [1, 3, 5]


def test_we_read_what_confluents_serializer_writes_with_references_too(cluster, registry):
    client, card = SchemaRegistryClient({"url": registry}), f"{cluster.name}-card"
    client.register_schema(card, Schema(record_schema("Card", country="string"), "AVRO"))
    payment = record_schema(card="shop.Card", spare=["null", "shop.Card"])
    schema = Schema(payment, "AVRO", [SchemaReference("card.avsc", card, 1)])
    row = {"card": {"country": "TR"}, "spare": {"country": "DE"}}
    write = AvroSerializer(client, schema, conf={"subject.name.strategy.type": "TOPIC"})
    value = write(row, SerializationContext(cluster.topic("features"), MessageField.VALUE))
    assert read_value(value, None, Schemas(replace(cluster, registry=registry), lambda: False)) == row


def test_two_meanings_of_one_fingerprint_are_refused_until_one_is_withdrawn(cluster, monkeypatch):
    cents, mills = (
        record_schema(a={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale})
        for scale in (2, 3)
    )
    reader = Schemas(cluster)
    fp = Schemas(cluster).prefix(cluster.topic("features"), cents)[2:]
    assert reader.by_fingerprint(fp).text == cents
    with pytest.raises(GooweError, match="decimal's scale"):
        Schemas(cluster).prefix(cluster.topic("features"), mills)

    produce(cluster, "schemas", mills, key=fp)  # By another program, while the reader has the first.
    monkeypatch.setattr("goowe.kafka.schemas._REFRESH_SECONDS", 0)
    with pytest.raises(BadRecord, match="decimal's scale"):
        for _ in range(3000):
            reader.by_fingerprint(fp)
            time.sleep(0.01)
    monkeypatch.undo()
    produce(cluster, "schemas", None, mills, key=fp)
    assert Schemas(cluster).by_fingerprint(fp).text == mills


def test_types_contexts_and_references_are_read_as_confluents_registry_gives_them(cluster):
    """The local registry has no contexts and no soft deletion, so this one stands in."""

    def refers(*names):
        return {"references": [{"name": name, "subject": name, "version": 1} for name in names]}

    def version(text, *names):
        return {"schema": text, "subject": "s", "version": 1, "id": len(text)} | refers(*names)

    answers = {
        f"ids/1?subject={cluster.topic('features')}-value": {"schema": '"long"'},
        f"ids/1?subject={cluster.topic('labels')}-value": {"schema": '"string"'},
        "ids/2": {"schema": '{"oneOf": [{"$ref": "row"}]}', "schemaType": "JSON"} | refers("row"),
        "ids/3": {"schema": record_schema(card="Card")} | refers("card.avsc"),
        "ids/4": {"schema": "top", "schemaType": "PROTOBUF"} | refers("a.proto", "b.proto"),
        "ids/5": {"schema": record_schema(card="Card")} | refers("gone"),
        "card.avsc/versions/1?deleted=true": version(record_schema("Card", digits="int")),
        "a.proto/versions/1?deleted=true": version("a", "b.proto"),
        "b.proto/versions/1?deleted=true": version("bb"),
        "types": ["AVRO"],
    }

    class Confluents(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers.get(unquote(self.path).lower().split("/", 2)[2])
            self.send_response(200 if answer else 404)
            self.end_headers()
            self.wfile.write(json.dumps(answer or {"error_code": 40401, "message": "Not found"}).encode())

    with HTTPServer(("127.0.0.1", 0), Confluents) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url, properties = f"http://127.0.0.1:{server.server_port}", {"schema.registry.timeout": "10"}
        schemas = Schemas(replace(cluster, registry=url, properties=properties), lambda: False)
        try:
            assert [schemas.by_id(1, kind).text for kind in ("features", "labels")] == ['"long"', '"string"']
            assert schemas.by_id(2, "features").type == "JSON"
            assert read_value(confluent_prefix(2) + b'{"x": 1}', None, schemas) == {"x": 1}
            assert read_value(confluent_prefix(3) + b"\x08", None, schemas) == {"card": {"digits": 4}}
            imports = (("b.proto", "bb"), ("a.proto", "a"))
            assert schemas.by_id(4) == RegisteredSchema("top", "PROTOBUF", imports)
            with pytest.raises(BadRecord, match="'gone', which the registry lacks"):
                schemas.by_id(5)
        finally:
            server.shutdown()


def test_what_a_live_registry_does_not_have_is_unknown(cluster, registry):
    schemas = Schemas(replace(cluster, registry=registry), lambda: False)
    assert [schemas.by_id(id) for id in (0, 999_999, 2**32 - 1)] == [None] * 3
    assert schemas.by_guid(uuid4().bytes) is None


def test_a_wrong_path_to_the_registry_is_an_outage_not_an_unknown_schema(cluster, registry):
    with pytest.raises(Unavailable):
        Schemas(replace(cluster, registry=f"{registry}/wrong"), lambda: False).by_id(1)


def test_an_incompatible_schema_is_refused_at_once(cluster, registry):
    schemas, topic = Schemas(replace(cluster, registry=registry)), cluster.topic("predictions")
    schemas.prefix(topic, record_schema(a="int"))
    SchemaRegistryClient({"url": registry}).set_compatibility(f"{topic}-value", "BACKWARD")
    with pytest.raises(GooweError, match="refuses the schema"):
        schemas.prefix(topic, record_schema(b="string"))


def test_a_look_up_waits_through_an_outage_with_one_log_line_and_no_secret(cluster, caplog):
    schema = record_schema(a="int")
    answers = [None, (503, "{}"), (404, "<html>"), (404, "<html>"), (200, "<html>"), (401, "{}")]
    answers.append((200, json.dumps({"schema": schema})))

    class Flaky(BaseHTTPRequestHandler):
        def do_GET(self):
            if answer := answers.pop(0):
                self.send_response(answer[0])
                self.end_headers()
                self.wfile.write(answer[1].encode())

    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "goowe")  # A command that ran in this process has set its own.
    with HTTPServer(("127.0.0.1", 0), Flaky) as server, ThreadPoolExecutor(1) as pool:
        pool.submit(server.serve_forever, 0.01)
        url = f"http://me:s3cret@127.0.0.1:{server.server_port}"
        try:
            assert Schemas(replace(cluster, registry=url), lambda: bool(answers)).by_id(1).text == schema
        finally:
            server.shutdown()
    assert caplog.text.count("does not answer") == 1
    assert "s3cret" not in caplog.text
    with pytest.raises(Unavailable, match="refused"):
        Schemas(replace(cluster, registry=url), lambda: False).by_id(1)
