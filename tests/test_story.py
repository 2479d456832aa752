"""A team's own data on its own cluster, through the commands, from history to an exported model."""

import csv
import json
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from goowe import Classifier
from goowe.kafka.groups import committed_offsets
from tests.kafka.secure import PASSWORD
from tests.records.messages import compile_messages
from tests.worker.harness import PATIENCE, wait_for

SECONDS_APART = 10  # So an hour's window holds 360 payments.
DISPUTED_AFTER = 60  # Payments.
SENT_AT_ONCE = 20  # So many payments, on three partitions, may be read in any order.
READING = [
    *("--key-field", "id", "--time-field", "paid_at", "--label-time-field", "raised_at"),
    *("--label-as", "fraud", "--default-label", "fine", "--join-window", "1h"),
    *("--drop", "customer", "--nominal", "merchant.category"),
]
PAYMENT_PROTO = """syntax = "proto3"; package shop; import "google/protobuf/timestamp.proto";
message Card { string country = 1; bool present = 2; }
message Payment {
  message Merchant { int32 category = 1; }
  string id = 1; string customer = 2; google.protobuf.Timestamp paid_at = 3; double amount = 4;
  Card card = 5; Merchant merchant = 6; DEVICE
}"""


def payment_schema(*more_fields):
    def record(name, **fields):
        return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}

    schema = record(
        "Payment",
        id="string",
        customer="string",
        paid_at={"type": "long", "logicalType": "timestamp-millis"},
        amount="double",
        card=record("Card", country="string", present="boolean"),
        merchant=record("Merchant", category="int"),
    )
    return json.dumps(schema | {"fields": [*schema["fields"], *more_fields]})


class Payment(NamedTuple):
    record: dict
    fraud: bool


def payment(number, with_device=False):
    """Large bets are fraud; and once devices are recorded, so is whatever comes from an emulator."""
    rng = random.Random(number)
    record = {
        "id": f"p{number}",
        "customer": f"c{rng.randrange(40)}",
        "paid_at": 1_700_000_000_000 + 1000 * SECONDS_APART * number,
        "amount": round(rng.uniform(1, 500), 2),
        "card": {"country": rng.choice(["DE", "FR", "ÅL"]), "present": rng.random() < 0.5},
        "merchant": {"category": rng.choice([5411, 5812, 7995])},
    }
    if with_device:
        record["device"] = rng.choice(["phone", "laptop", "tablet", "till", "emulator"])
    large_bet = record["merchant"]["category"] == 7995 and record["amount"] > 300
    return Payment(record, large_bet or record.get("device") == "emulator")


def write_history(path):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        rows = csv.writer(file, delimiter=";")
        rows.writerow(["id", "amount", "card.country", "card.present", "merchant.category", "outcome"])
        for record, fraud in map(payment, range(-3000, 0)):
            amount, card = str(record["amount"]).replace(".", ","), record["card"]
            flat = [record["id"], amount, card["country"], str(card["present"]).lower()]
            rows.writerow([*flat, record["merchant"]["category"], "fraud" if fraud else "fine"])


class Team:
    """The team's own services. They use confluent-kafka, and nothing of goowe."""

    name, payment_id = "avro", "payment.id"

    def __init__(self, properties, registry, folder):
        self.properties, self.registry = properties, SchemaRegistryClient({"url": registry})
        self.producer, self.sent = Producer(properties | {"enable.idempotence": True}), []
        self.payments, self.chargebacks, self.folder = (
            f"{self.name}.payments",
            f"{self.name}-disputes",
            folder,
        )
        admin = AdminClient(properties)
        for answer in admin.create_topics(
            [NewTopic(self.payments, 3), NewTopic(self.chargebacks, 2)]
        ).values():
            answer.result()

    @property
    def reading(self):
        topics = ["--features-topic", self.payments, "--labels-topic", self.chargebacks]
        return [*topics, "--label-key-field", self.payment_id, *READING]

    def serialiser(self, with_device):
        device = {"name": "device", "type": ["null", "string"], "default": None}
        return AvroSerializer(self.registry, payment_schema(*[device] * with_device))

    def dispute(self, case, payment_id, raised_at):
        dispute = {"payment": {"id": payment_id}, "raised_at": raised_at, "code": "10.4"}
        self.producer.produce(self.chargebacks, json.dumps(dispute), f"case-{case}")

    def pay(self, count, with_device=False, **changes):
        serialise = self.serialiser(with_device)
        for number in range(len(self.sent), len(self.sent) + count):
            self.sent.append(payment(number, with_device))
            record = self.sent[-1].record | changes
            value = serialise(record, SerializationContext(self.payments, MessageField.VALUE))
            self.producer.produce(self.payments, value, record["customer"])
            if number >= DISPUTED_AFTER and (old := self.sent[number - DISPUTED_AFTER]).fraud and not changes:
                self.dispute(number, old.record["id"], record["paid_at"])
            if number % SENT_AT_ONCE == 0:
                self.producer.flush(30)
                time.sleep(0.01)
        assert self.producer.flush(30) == 0

    def predictions(self, topic, last):
        """By payment id, once all from the first that has one up to `last` are there."""
        consumer = Consumer(self.properties | {"group.id": "shop", "enable.auto.commit": False})
        places = consumer.list_topics(topic, 30).topics[topic].partitions
        consumer.assign([TopicPartition(topic, place, OFFSET_BEGINNING) for place in places])
        read, found = AvroDeserializer(self.registry), {}

        def has_them_all():
            for message in consumer.consume(10_000, 0.1):
                number = int(message.key()[1:])
                assert number not in found
                found[number] = read(message.value(), SerializationContext(topic, MessageField.VALUE))
            return last in found and len(found) == last + 1 - min(found)

        wait_for(has_them_all, f"the predictions in {topic}")
        consumer.close()
        return found


class ProtobufAndDebeziumTeam(Team):
    """Its payments are Protobuf, and Debezium reads its chargebacks from a table."""

    name, payment_id = "protobuf", "payment_id"

    def serialiser(self, with_device):
        source = PAYMENT_PROTO.replace("DEVICE", "string device = 7;" * with_device)
        message = compile_messages(self.folder, {"payment.proto": source})["shop.Payment"]
        serialise = ProtobufSerializer(message, self.registry)
        return lambda record, context: serialise(
            message(**record | {"paid_at": {"seconds": record["paid_at"] // 1000}}), context
        )

    def dispute(self, case, payment_id, raised_at):
        def struct(**fields):
            return {
                "type": "struct",
                "optional": True,
                "fields": [t | {"field": n} for n, t in fields.items()],
            }

        def change(op, before, after):
            event = {"before": before, "after": after, "source": {"table": "disputes"}, "op": op, "ts_ms": 1}
            schema = struct(before=columns, after=columns, source=struct(table=text), op=text, ts_ms=whole)
            return json.dumps({"schema": schema, "payload": event})

        text, whole = {"type": "string"}, {"type": "int64"}
        columns = struct(
            id=whole, payment_id=text, raised_at=whole | {"name": "io.debezium.time.MicroTimestamp"}
        )
        row = {"id": case, "payment_id": payment_id, "raised_at": raised_at * 1000}
        key = json.dumps({"schema": struct(id=whole), "payload": {"id": case}})
        archived = [change("d", row, None), None] if case % 3 == 0 else []
        for value in [change("c", None, row), *archived]:
            self.producer.produce(self.chargebacks, value, key)


class Terminal:
    def __init__(self, folder, *cluster_options):
        self.folder, self.cluster_options, self.workers = folder, list(map(str, cluster_options)), {}

    def run(self, command, *options):
        where = [] if command == "evaluate" else self.cluster_options
        words = [sys.executable, "-m", "goowe", command, *where, *options]
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        assert PASSWORD not in done.stdout + done.stderr
        return done.stdout

    def start_worker(self, name, *options):
        words = [sys.executable, "-m", "goowe", "worker", *self.cluster_options, "--name", name, *options]
        with Path(self.folder, name).open("w") as log:
            self.workers[name] = subprocess.Popen(words, cwd=self.folder, stderr=log)
        wait_for(lambda: "is ready" in self.log(name) or self.workers[name].poll() is not None, name)
        assert self.workers[name].poll() is None

    def log(self, name):
        return Path(self.folder, name).read_text()


@pytest.fixture
def terminal(secure_broker, registry, tmp_path):
    terminal = Terminal(tmp_path, "--properties", secure_broker.file("scram-sha-512"), "--registry", registry)
    yield terminal
    for name, worker in terminal.workers.items():
        worker.kill()
        worker.wait()
        print(terminal.log(name))


@pytest.mark.parametrize("kind", [Team, ProtobufAndDebeziumTeam])
def test_a_team_learns_fraud_from_its_payments_and_chargebacks(
    kind, secure_broker, registry, terminal, tmp_path
):
    team = kind(secure_broker.properties("scram-sha-512"), registry, tmp_path)
    live, trial = f"{team.name}-fraud", f"{team.name}-trial"

    def right(predictions, numbers):
        return [
            predictions[number]["label"] == ("fraud" if team.sent[number].fraud else "fine")
            for number in numbers
        ]

    # History makes a model that is good from the first payment, before any chargeback.
    write_history(tmp_path / "history.csv")
    terminal.run(
        "evaluate", "history.csv", "--drop", "id", "--nominal", "merchant.category", "--save", "history.goowe"
    )
    terminal.start_worker(live, *team.reading, "--warm-start", "history.goowe", "--repartition", "1")
    team.pay(300)
    first = team.predictions(f"{live}.predictions", 299)
    assert {prediction["learned"] for prediction in first.values()} == {3000}
    assert sum(right(first, range(300))) >= 290

    # A challenger joins later, and then the payments gain a field that gives a new fraud away.
    terminal.start_worker(
        trial, *team.reading, "--learner", "goowe", "--repartition", "2", "--start", "latest"
    )
    copier = secure_broker.cluster(name=trial)
    wait_for(lambda: committed_offsets(copier, copier.groups[1], [(team.payments, 0)]), "its starting point")
    team.pay(700)
    team.pay(3000, with_device=True)
    ours, theirs = (team.predictions(f"{name}.predictions", 3999) for name in (live, trial))
    assert (min(ours), min(theirs)) == (0, 300)
    assert sum(right(ours, range(1000, 1300))) < 265
    assert sum(right(ours, range(3700, 4000))) >= 290

    # Every chargeback found its payment, and every other payment that is an hour old was learned as fine.
    total = json.loads(terminal.run("status", "--name", live, "--json"))["total"]
    join, closed = total["join"], total["learned"] - 3000
    assert join["labels"] == join["labels_joined"] == sum(each.fraud for each in team.sent[:-DISPUTED_AFTER])
    assert (join["rows"], join["rows_refused"], closed + total["pending"]) == (4000, 0, 4000)
    assert join["labels_refused"] == 0
    # Disorder moves both the stream's clock and the window's far edge.
    assert abs(closed - (4000 - 3600 // SECONDS_APART)) <= 2 * SENT_AT_ONCE

    # The two are compared on the payments that both answered; the last few to close may be in any order.
    contest = json.loads(terminal.run("status", "--name", live, "--against", trial, "--json"))["all"]
    answered = [number for number in sorted(theirs) if theirs[number]["label"] is not None]
    assert abs(contest["rows"] - sum(number < closed for number in answered)) <= SENT_AT_ONCE
    for predictions, scores in zip((ours, theirs), contest["scores"], strict=True):
        expected = sum(right(predictions, answered[: contest["rows"]]))
        assert scores["accuracy"] * contest["rows"] == pytest.approx(expected, abs=5)
    assert contest["scores"][0]["accuracy"] > contest["scores"][1]["accuracy"]

    # The export answers as the worker does. A payment with an old time closes no window before it.
    terminal.run("export", "--name", live, "--output", "live.goowe", "--trees", "trees.json")
    model = Classifier.load(tmp_path / "live.goowe")
    assert model.features == ["amount", "card.country", "card.present", "merchant.category", "device"]
    old_time = {"paid_at": team.sent[0].record["paid_at"]}
    team.pay(1, with_device=True, **old_time)
    served = team.predictions(f"{live}.predictions", 4000)[4000]
    assert served["learned"] == total["learned"]
    assert model.predict_proba_one(team.sent[4000].record | old_time) == pytest.approx(
        served["probabilities"], rel=1e-9
    )
    trees = json.loads((tmp_path / "trees.json").read_text())["trees"]
    assert any(node.get("feature") == "device" for tree in trees for node in tree["nodes"])

    for name, worker in terminal.workers.items():
        worker.terminate()
        assert worker.wait(PATIENCE) == 0
        assert PASSWORD not in terminal.log(name)
