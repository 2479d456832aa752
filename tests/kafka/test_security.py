import asyncio
import logging
import uuid

import pytest
import trustme
from aiokafka import AIOKafkaConsumer, TopicPartition

from goowe.errors import GooweError
from goowe.kafka.reading import Reader
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import ensure_inputs
from tests.kafka.secure import KEY_PASSWORD, PASSWORD, WAYS


def round_trip(cluster):
    """One record through each kind of client: what confluent-kafka reads, and what aiokafka does."""
    ensure_inputs(cluster)
    topic = cluster.topic("features")
    producer = cluster.producer()
    producer.produce(topic, b"hello")
    producer.flush()

    async def read_with_aiokafka():
        async with AIOKafkaConsumer(
            bootstrap_servers=cluster.broker, **cluster.aiokafka_security()
        ) as reader:
            reader.assign([TopicPartition(topic, 0)])
            reader.seek(TopicPartition(topic, 0), 0)
            return (await asyncio.wait_for(reader.getone(), 30)).value

    with Reader(cluster, [topic]) as reader:
        return next(reader.to_end())[0].value(), asyncio.run(read_with_aiokafka())


@pytest.mark.parametrize("way", WAYS)
def test_one_properties_file_serves_every_client_and_no_log_has_its_secrets(secure_broker, way, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "goowe")  # A command that ran in this process has set its own.
    cluster = secure_broker.cluster(way, {"debug": "conf,security"}, name=uuid.uuid4().hex)
    assert round_trip(cluster) == (b"hello", b"hello")
    assert "security.protocol" in caplog.text
    assert PASSWORD not in caplog.text + repr(cluster)
    assert KEY_PASSWORD not in caplog.text + repr(cluster)


def test_certificates_may_be_given_as_text(secure_broker):
    changes = {}
    for part, file in {"ca": "ca.pem", "certificate": "client.pem", "key": "client.key"}.items():
        changes[f"ssl.{part}.location"] = None
        changes[f"ssl.{part}.pem"] = (secure_broker.folder / file).read_text().replace("\n", "\\n")
    assert round_trip(secure_broker.cluster("mutual-tls", changes, name="as-text")) == (b"hello", b"hello")


@pytest.mark.parametrize(
    ("way", "changes", "cause"),
    [
        ("plain", {"sasl.password": "wrong-s3cret"}, "Invalid username or password"),
        ("scram-sha-512", {"sasl.password": "wrong-s3cret"}, "invalid credentials"),
        ("mutual-tls", {"ssl.key.password": "wrong-s3cret"}, r"ssl\.key\.location failed"),
        ("mutual-tls", {"ssl.key.location": None, "ssl.certificate.location": None}, "certificate"),
        ("tls", {"security.protocol": "PLAINTEXT"}, "by PLAINTEXT"),
        ("tls", {"sasl.passwrod": "wrong-s3cret"}, r"sasl\.passwrod"),
    ],
)
def test_a_failed_login_gives_one_line_with_its_cause_and_no_secret(
    secure_broker, way, changes, cause, capfd
):
    with pytest.raises(GooweError, match=cause) as caught:
        secure_broker.cluster(way, changes).admin()
    assert "s3cret" not in str(caught.value)
    assert "\n" not in str(caught.value)
    assert capfd.readouterr().err == ""


def test_neither_client_trusts_a_broker_of_another_authority(secure_broker, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    cluster = secure_broker.cluster("tls", {"ssl.ca.location": tmp_path / "other.pem"})
    with pytest.raises(GooweError, match="certificate verify failed"):
        cluster.admin()
    host, port = cluster.broker.split(":")
    with pytest.raises(OSError, match="certificate verify failed"):
        asyncio.run(asyncio.open_connection(host, port, ssl=cluster.aiokafka_security()["ssl_context"]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("security.protocol=SSL\nsasl.password s3cret\n", "Line 2"),
        ('sasl.jaas.config=PlainLoginModule required password="s3cret";\n', "sasl.username"),
    ],
)
def test_a_bad_properties_file_is_refused_without_quoting_it(tmp_path, text, cause):
    (tmp_path / "bad").write_text(text)
    with pytest.raises(GooweError, match=cause) as caught:
        Cluster.from_file(tmp_path / "bad")
    assert "s3cret" not in str(caught.value)


def test_a_file_shared_with_other_programs_cannot_weaken_our_clients(tmp_path):
    text = "\ufeff# ours\r\nbootstrap.servers = there:1\r\n\r\ntransactional.id=x\r\npartitioner=random\r\n"
    (tmp_path / "file").write_text(
        text + "schema.registry.url=http://registry\r\nbasic.auth.user.info=a:b\r\n"
    )
    cluster = Cluster.from_file(tmp_path / "file")
    config = cluster.client_config()
    assert (cluster.broker, cluster.registry) == ("there:1", "http://registry")
    assert config["partitioner"] == "murmur2_random"
    assert not {"transactional.id", "schema.registry.url", "basic.auth.user.info"} & config.keys()
    assert (
        Cluster.from_file(tmp_path / "file", broker="here:2").client_config()["bootstrap.servers"] == "here:2"
    )
