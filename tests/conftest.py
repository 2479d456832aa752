"""Fixtures for all tests. Those that need Kafka get a real broker, and are never skipped."""

import gc
import signal
import uuid
from pathlib import Path

import pytest

# A background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(50_000, 20, 100)  # Compiling makes many objects, and little garbage.


def pytest_collection_modifyitems(items):
    """Files that wait on Kafka go first, so that none is left to run alone at the end."""
    slow = {item.path for item in items if "broker" in item.fixturenames or item.path.parent.name == "faults"}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session")
def shared():
    """The folder of large data sets beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the data sets in ../shared are absent")
    return folder


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=3).ping()
    except docker.errors.DockerException, OSError:
        return False


@pytest.fixture(scope="session")
def broker():
    """The address of a one-node Kafka: in a container where Docker runs, else our own."""
    if docker_answers():
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer("confluentinc/cp-kafka:7.9.0").with_kraft()
        container.with_env("KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS", "1000")
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS", "1")
        with container:
            yield container.get_bootstrap_server()
    else:
        from goowe.sandbox.broker import LocalBroker

        with LocalBroker() as local:
            yield local.address


@pytest.fixture
def cluster(broker):
    """A pipeline whose topics no other test uses."""
    from goowe.kafka.settings import Cluster

    return Cluster(broker, f"test-{uuid.uuid4().hex[:10]}")


@pytest.fixture(scope="session")
def secure_broker(tmp_path_factory):
    """A broker with TLS, mutual TLS and SASL: `.file(way)` is for --properties, `.cluster(way)` a Cluster."""
    from tests.kafka.secure import secure_broker

    with secure_broker(tmp_path_factory.mktemp("secure")) as secure:
        yield secure


@pytest.fixture(scope="session")
def registry():
    """The URL of a real Schema Registry."""
    from goowe.sandbox.registry import LocalRegistry

    with LocalRegistry() as local:
        yield local.url
