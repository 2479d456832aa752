import asyncio
import logging
import sys
import time
import uuid

import pytest
import trustme
from aiokafka import AIOKafkaConsumer, TopicPartition

from goowe.errors import GooweError
from goowe.kafka.client import Client
from goowe.kafka.reading import Reader
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import ensure_inputs
from tests.kafka.secure import KEY_PASSWORD, PASSWORD, WAYS
from tests.kafka.support import records
from tests.kafka.tokens import CLIENT_SECRET
from tests.worker.harness import Process, wait_for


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
    for secret in (PASSWORD, KEY_PASSWORD, CLIENT_SECRET, *secure_broker.tokens.issued):
        assert secret not in caplog.text + repr(cluster)


NO_OIDC = {"sasl.oauthbearer.method": None, "sasl.oauthbearer.extensions": None}


def test_a_token_callback_serves_every_client(secure_broker, monkeypatch):
    monkeypatch.setitem(sys.modules, "my_tokens", secure_broker.tokens)
    cluster = secure_broker.cluster("oauthbearer", NO_OIDC | {"oauth_cb": "my_tokens:issue"}, name="callback")
    assert round_trip(cluster) == (b"hello", b"hello")


def test_a_worker_outlives_its_tokens(secure_broker, monkeypatch):
    monkeypatch.setattr(secure_broker.tokens, "lifetime", 4)
    owner = secure_broker.cluster(name=uuid.uuid4().hex)
    login = secure_broker.file("oauthbearer")
    with (
        Process("worker", owner, "--properties", login, "--learner", "majority") as worker,
        Client(owner) as client,
    ):
        for count in (1, 2):
            time.sleep(4 * (count - 1))
            client.send_features(str(count), {"x": 1})
            client.flush()
            wait_for(
                lambda n=count: len(records(owner, "predictions")) == n or worker.process.poll(),
                "a prediction",
            )
        assert worker.process.poll() is None


@pytest.mark.parametrize(
    ("way", "changes", "cause"),
    [
        ("tls", {"ssl.sigalgs.list": "RSA+SHA256"}, r"cannot honour ssl\.sigalgs\.list"),
        ("tls", {"ssl.curves.list": "X25519:P-256"}, "a single curve"),
        ("tls", {"ssl.cipher.suites": "ROT13"}, "no cipher"),
        ("tls", {"max.in.flight": "6"}, r"max\.in\.flight"),
        ("tls", {"schema.registry.timeout": "soon"}, "must be a number"),
        ("oauthbearer", {"sasl.oauthbearer.client.id": None}, "OAUTHBEARER needs"),
        ("oauthbearer", {"sasl.oauthbearer.assertion.file": "x"}, "client credentials only"),
        ("oauthbearer", NO_OIDC | {"oauth_cb": "absent:token"}, "PYTHONPATH"),
        ("oauthbearer", NO_OIDC | {"oauth_cb": "os:getpid"}, r"oauth_cb gave no \(token, expiry\)"),
    ],
)
def test_a_property_that_a_worker_cannot_honour_is_refused_first(secure_broker, way, changes, cause):
    with pytest.raises(GooweError, match=cause):
        secure_broker.cluster(way, changes).check_properties()


def test_usual_addresses_and_properties_are_honoured(secure_broker):
    changes = {"ssl.cipher.suites": "ECDHE-ECDSA-AES256-GCM-SHA384", "ssl.curves.list": "P-256"}
    changes |= {"client.rack": "west", "delivery.timeout.ms": "120000", "request.required.acks": "1"}
    address = secure_broker.local.address_of("SASL")
    changes |= {"bootstrap.servers": None, "security.protocol": None}
    changes["metadata.broker.list"] = f"SASL_SSL://{address}, sasl_ssl://{address}"
    cluster = secure_broker.cluster("plain", changes, name="usual")
    assert cluster.broker == f"{address},{address}"
    cluster.check_properties()
    assert round_trip(cluster) == (b"hello", b"hello")
    fetching = cluster.aiokafka_security()
    ciphers = [
        each["name"] for each in fetching["ssl_context"].get_ciphers() if each["protocol"] != "TLSv1.3"
    ]
    assert (ciphers, fetching["client_rack"]) == ([changes["ssl.cipher.suites"]], "west")
    with pytest.raises(GooweError, match="but the protocol is SSL"):
        secure_broker.cluster("tls", broker=f"PLAINTEXT://{address}")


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
        ("oauthbearer", {"sasl.oauthbearer.client.secret": "wrong-s3cret"}, "invalid_client"),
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
