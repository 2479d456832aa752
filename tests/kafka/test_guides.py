"""The examples and tables in docs/client.md and docs/cluster.md, against a real worker."""

import re
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from goowe.errors import GooweError
from goowe.kafka.client import Client
from goowe.kafka.topics import ensure_inputs, ensure_topics, set_topic_config
from goowe.sandbox.children import Children
from tests.kafka.secure import PASSWORD
from tests.kafka.support import GOOWE, options, records

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_client_examples_print_what_their_comments_say(cluster, tmp_path):
    examples = blocks("client.md", "python")
    assert len(examples) == 2
    with Children() as children:
        children.start([*GOOWE, "worker", *options(cluster)], tmp_path / "log")
        for example in examples:
            code = example.replace("localhost:9092", cluster.broker).replace('"goowe', f'"{cluster.name}')
            code = code.replace("timeout=60", "timeout=300")  # The worker may have to compile.
            done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=320)
            expected = re.findall(r"print\(.*\)  # (.*)", example)
            assert done.stdout.splitlines() == expected, done.stderr + (tmp_path / "log").read_text()


def test_the_client_raises_if_kafka_refuses_a_record(cluster):
    ensure_inputs(cluster)
    set_topic_config(cluster.admin(), cluster.topic("features"), "max.message.bytes", "100")
    with pytest.raises(GooweError, match="too large"), Client(cluster) as client:
        for _ in range(50):
            client.send_features("key", {"text": "x" * 1000})
            client.flush()


def test_the_client_stops_waiting_at_its_timeout(cluster):
    assert list(Client(cluster).predictions(timeout=0.1)) == []


def documented_acls(names):
    rows = re.findall(
        r"^\| (\w+) \| (Prefixed|Literal) \| `(.*)` \| (.*) \|$", (DOCS / "cluster.md").read_text(), re.M
    )

    def constant(word):
        return re.sub("(?<=[a-z])(?=[A-Z])", "_", word).upper()

    return [
        AclBinding(
            ResourceType[constant(resource)],
            re.sub("[A-Z]+", lambda word: names[word[0]], name),
            ResourcePatternType[constant(pattern)],
            "User:bob",
            "*",
            AclOperation[constant(operation)],
            AclPermissionType.ALLOW,
        )
        for resource, pattern, name, operations in rows
        for operation in operations.split(", ")
    ]


def test_the_documented_properties_and_acls_are_enough_for_a_worker(secure_broker):
    names = {
        word: f"{word.lower()}-{uuid.uuid4().hex[:8]}"
        for word in ("NAME", "FEATURES", "LABELS", "PREDICTIONS")
    }
    topics = {f"{kind}_topic": names[kind.upper()] for kind in ("features", "labels", "predictions")}
    owner = secure_broker.cluster(name=names["NAME"], **topics)
    ensure_topics(owner, ["predictions"], 1)
    with Client(owner) as client:
        client.send_features("row", {"x": 1})
        client.send_label("row", "yes")

    text = blocks("cluster.md", "properties")[0].replace("kafka.example.com:9093", owner.broker)
    text = text.replace("SCRAM-SHA-512", "PLAIN").replace("=goowe", "=bob").replace("change-me", PASSWORD)
    (secure_broker.folder / "bob.properties").write_text(text)
    command = [*GOOWE, "worker", "--until-caught-up", "--properties=bob.properties", f"--name={owner.name}"]
    command += [f"--{option.replace('_', '-')}={topic}" for option, topic in topics.items()]

    def work(*more):
        return subprocess.run(
            [*command, *more], cwd=secure_broker.folder, capture_output=True, text=True, timeout=300
        )

    refused = work()
    assert (refused.returncode, "ACLs" in refused.stderr) == (1, True), refused.stderr
    admin = owner.admin()
    for answer in admin.create_acls(documented_acls(names)).values():
        answer.result()
    done = work("--repartition=1")
    assert done.returncode == 0, done.stderr
    assert PASSWORD not in refused.stderr + done.stderr
    assert [record.key() for record in records(owner, "predictions")] == [b"row"]
