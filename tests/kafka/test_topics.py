from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic

from goowe.errors import GooweError
from goowe.kafka.failures import fatal_error, is_fatal
from goowe.kafka.settings import OUTPUTS, REPARTITIONED, STATE
from goowe.kafka.topics import (
    end_offsets,
    ensure_inputs,
    ensure_topics,
    partition_counts,
    settled_ends,
    size_limit,
    start_offsets,
    topic_config,
)
from goowe.kafka.transactions import fence


def create(cluster, kind, partitions=1, config=None):
    admin, topic = cluster.admin(), cluster.topic(kind)
    admin.create_topics([NewTopic(topic, partitions, config=config or {})])[topic].result()
    topic_config(admin, topic)


def test_inputs_get_one_partition_by_default(cluster):
    assert ensure_inputs(cluster, None) == (1, 1)


def test_a_missing_input_gets_the_other_inputs_partition_count(cluster):
    create(cluster, "labels", 3)
    assert ensure_inputs(cluster, None) == (3, 3)


def test_a_partition_count_that_differs_is_refused_before_anything_is_created(cluster):
    create(cluster, "labels", 3)
    with pytest.raises(GooweError, match="already has 3 partition"):
        ensure_inputs(cluster, 2)
    assert not partition_counts(cluster.admin(), [cluster.topic("features")])


def test_workers_that_start_together_agree_on_the_topics(cluster):
    kinds = [*OUTPUTS, *STATE, *REPARTITIONED]

    def start(_):
        return ensure_inputs(cluster, 2), ensure_topics(cluster, kinds, 2)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(start, range(4))) == [((2, 2), dict.fromkeys(kinds, 2))] * 4
    config = topic_config(cluster.admin(), cluster.topic("checkpoints"))
    assert (config["retention.ms"], config["segment.bytes"]) == ("-1", "8388608")


def test_an_output_may_have_any_partition_count_but_checkpoints_may_not(cluster):
    create(cluster, "predictions", 3)
    assert ensure_topics(cluster, ["predictions", "checkpoints"], 2) == {"predictions": 3, "checkpoints": 2}
    with pytest.raises(GooweError, match=r"has 2 partition.*but 4 are needed"):
        ensure_topics(cluster, ["checkpoints"], 4)


@pytest.mark.parametrize("kind", ["checkpoints", "pending", "schemas"])
def test_an_internal_topic_that_would_expire_is_refused(cluster, kind):
    create(cluster, kind)
    with pytest.raises(GooweError, match=r"set retention\.ms=-1"):
        ensure_topics(cluster, [kind], 1)


@pytest.mark.parametrize(
    ("kind", "config", "way_on"),
    [
        ("predictions", {"cleanup.policy": "compact"}, "set cleanup.policy=delete"),
        ("dead-letters", {"cleanup.policy": "compact,delete"}, "set cleanup.policy=delete"),
        ("metrics", {"max.message.bytes": "1000"}, "set 16384 or more"),
    ],
)
def test_an_output_that_cannot_work_is_refused_before_the_others_are_created(cluster, kind, config, way_on):
    create(cluster, kind, config=config)
    with pytest.raises(GooweError, match=way_on):
        ensure_topics(cluster, [*STATE, *OUTPUTS], 1)
    assert not partition_counts(cluster.admin(), [cluster.topic("checkpoints")])


def test_batches_fit_a_small_topic_and_a_lasting_refusal_names_its_place(cluster):
    create(cluster, "predictions", 2, {"max.message.bytes": "20000"})
    topic = cluster.topic("predictions")
    limit = size_limit(cluster.admin(), topic)
    producer = fence(cluster, cluster.name, limit)
    producer.begin_transaction()
    for size in [1000] * 200 + [limit]:
        producer.produce(topic, bytes(size), partition=1)
    producer.commit_transaction(30)

    producer.begin_transaction()
    producer.produce(topic, bytes(20_000), partition=1)
    with pytest.raises(KafkaException) as refused:
        producer.commit_transaction(30)
    assert is_fatal(refused.value)
    said = str(fatal_error(cluster, "the work", refused.value))
    assert f"{topic} [1]" in said and "Raise the topic's max.message.bytes" in said


@pytest.mark.parametrize(
    ("code", "fatal"),
    [
        ("INVALID_TIMESTAMP", True),
        ("POLICY_VIOLATION", True),
        ("NOT_ENOUGH_REPLICAS", False),
        ("_FENCED", False),
    ],
)
def test_only_passing_errors_are_retried(code, fatal):
    assert is_fatal(KafkaException(KafkaError(getattr(KafkaError, code)))) == fatal


@pytest.mark.parametrize("exists", [False, True])
def test_dead_letters_take_the_largest_input_record(cluster, exists):
    create(cluster, "labels", config={"max.message.bytes": "3000000"})
    if exists:
        create(cluster, "dead-letters")
    ensure_topics(cluster, ["dead-letters"], 1)
    outcomes = []
    producer = cluster.producer(on_delivery=lambda error, _: outcomes.append(error))
    producer.produce(cluster.topic("dead-letters"), bytes(3_000_000), headers={"cause": "x" * 2000})
    producer.flush()
    assert outcomes == [None]


def test_the_committed_end_stops_at_an_open_transaction(cluster):
    ensure_inputs(cluster, 2)
    topic, admin = cluster.topic("features"), cluster.admin()
    producer = cluster.producer(transactional_id=cluster.name)
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, b"open", partition=1)
    producer.flush()
    both = [(topic, 0), (topic, 1)]
    assert end_offsets(admin, both, committed=False) == {(topic, 0): 0, (topic, 1): 1}
    assert end_offsets(admin, both, committed=True) == start_offsets(admin, both) == dict.fromkeys(both, 0)
    assert settled_ends(admin, both) == dict.fromkeys(both, 0)
    producer.abort_transaction()
