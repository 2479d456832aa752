from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import NewTopic

from goowe.errors import GooweError
from goowe.kafka.settings import OUTPUTS, REPARTITIONED, STATE
from goowe.kafka.topics import (
    end_offsets,
    ensure_inputs,
    ensure_topics,
    partition_counts,
    settled_ends,
    start_offsets,
    topic_config,
)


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
    with pytest.raises(GooweError, match="--repartition 2"):
        ensure_topics(cluster, ["checkpoints"], 4)


@pytest.mark.parametrize("kind", ["checkpoints", "pending", "schemas"])
def test_an_internal_topic_that_would_expire_is_refused(cluster, kind):
    create(cluster, kind)
    with pytest.raises(GooweError, match=r"set retention\.ms=-1"):
        ensure_topics(cluster, [kind], 1)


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
