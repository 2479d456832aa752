"""One model over any partitions, stand-bys, and several models."""

import json
import signal
from collections import Counter

from confluent_kafka.admin import NewPartitions

from goowe.checkpoints.recovery import Recovery
from goowe.checkpoints.skip import Skip
from goowe.checkpoints.store import Checkpoints
from goowe.kafka.schemas import Schemas
from goowe.kafka.topics import ensure_inputs
from goowe.operations.export import live_state
from goowe.operations.status import status
from goowe.worker.options import WorkerOptions
from tests.worker.harness import Process, catch_up, counts, dead_letters, read, records, send, wait_for
from tests.worker.test_inputs import NOW, create, labels, rows

DAY = 86_400_000


def grow(cluster, kind, count):
    admin = cluster.admin()
    admin.create_partitions([NewPartitions(cluster.topic(kind), count)])[cluster.topic(kind)].result()


def sources(cluster):
    return Counter((partition, offset) for partition, offset, *_ in records(cluster, "features"))


def answers(cluster):
    return Counter(
        (int(each["partition"]), int(each["offset"]))
        for each in read(cluster, "predictions") + dead_letters(cluster)
    )


def test_a_stand_by_takes_over_warm_and_partitions_may_be_added(cluster):
    ensure_inputs(cluster, 2)
    options = ["--learner", "goowe", "--session-timeout", "3s"]
    layout = WorkerOptions(cluster).layout
    with Process("worker", cluster, *options) as first:
        wait_for(lambda: counts(cluster), "the first checkpoint")
        follower = Recovery(Checkpoints(cluster, cluster.admin(), 0), layout, {}, Schemas(cluster))
        followed = follower.load(checkpoint := follower.store.latest()).task
        follower.finish(checkpoint.journal)
        send(cluster, "features", rows(300))
        with follower, Process("worker", cluster, *options) as second:
            wait_for(lambda: "is warm" in second.log, "the stand-by")
            grow(cluster, "features", 7)
            follower.follow()
            send(cluster, "labels", labels(100))
            send(cluster, "features", [*rows(300, 300), (b"bad", b"{")])
            wait_for(lambda: counts(cluster)["rows"] == 601, "the rows of the new partitions")
            follower.follow()
            assert first.end() == 0
            wait_for(lambda: "Model 0 is ready" in second.log, "the hand-over")
            assert "from its stand-by" in second.log
            follower.follow()
            # It came to each snapshot by the journal alone, and loaded none.
            assert (follower.state.task, follower.steps, followed.join.counts["rows"]) == (followed, 0, 601)
            send(cluster, "labels", labels(400, 100))
            wait_for(lambda: counts(cluster)["learned"] == 500, "the labels of pending rows")
            second.end(signal.SIGKILL)
    send(cluster, "labels", labels(100, 500))
    catch_up(cluster)
    assert (counts(cluster)["learned"], len(status(cluster)["partitions"])) == (600, 1)
    assert answers(cluster) == sources(cluster)
    assert {partition for partition, _ in sources(cluster)} == set(range(7))


def test_several_models_share_partitions_and_a_stored_pipeline_keeps_its_own(cluster):
    create(cluster, "features", 6)
    create(cluster, "labels", 4)
    assert "one model takes inputs of any layout" in catch_up(cluster, "--models", 3, fails=True)
    send(cluster, "features", rows(300))
    catch_up(cluster, "--models", 2, "--learner", "goowe")
    assert "has 2 model(s)" in catch_up(cluster, "--models", 1, fails=True)
    send(cluster, "labels", labels(300))
    catch_up(cluster)
    learned = [each["learned"] for each in status(cluster)["partitions"]]
    assert (len(learned), sum(learned), min(learned) > 100) == (2, 300, True)
    assert answers(cluster) == sources(cluster)


def test_models_by_partition_refuse_inputs_that_are_hashed_differently(cluster):
    ensure_inputs(cluster, 6)
    send(cluster, "features", rows(600), partitioner="consistent_random")
    send(cluster, "labels", labels(600))
    error = catch_up(cluster, "--models", 3, fails=True)
    assert all(word in error for word in ("CRC32", "murmur2", "--models-by"))


def test_copies_go_by_the_time_fields_whatever_kafkas_timestamps_and_hashes(cluster):
    create(cluster, "features", 6, message_timestamp_after_max_ms=str(2**62))
    create(cluster, "labels", 2)
    # A back-fill of a month: all rows, and then all labels.
    month = [(f"k{row}", NOW - 30 * DAY + row * DAY // 24) for row in range(720)]
    features = [(key, {"x": 1, "at": at}, NOW) for key, at in month]
    odd = [(b"bad", b"{", NOW), (b"ahead", {"x": 1, "at": NOW}, NOW + DAY // 12)]
    send(cluster, "features", features + odd, partitioner="consistent_random")
    send(cluster, "labels", [(key, {"label": at % 7 > 3, "at": at + 1000}, NOW + 1) for key, at in month])
    catch_up(
        cluster, "--repartition", 2, "--time-field", "at", "--label-time-field", "at", "--learner", "goowe"
    )
    assert counts(cluster)["learned"] == 720
    assert answers(cluster) == sources(cluster)
    assert [letter["key"] for letter in dead_letters(cluster)] == [b"bad"]
    assert Counter(each["learned"] for each in read(cluster, "predictions")).most_common(1)[0][1] == 2


def test_models_by_a_field_keep_each_customer_whole_and_find_labels_that_lack_it(cluster):
    ensure_inputs(cluster, 4)
    features = [(key, value | {"customer": f"c{int(key[1:]) % 13}"}, at) for key, value, at in rows(401)]
    send(cluster, "features", features[:400])
    send(cluster, "labels", [*labels(200), ("k400", {"label": True}, NOW)])
    catch_up(cluster, "--models", 3, "--models-by", "customer", "--learner", "goowe")
    send(cluster, "labels", labels(200, 200))
    send(cluster, "features", features[400:])
    admin = cluster.admin()
    admin.delete_consumer_groups([cluster.groups[1]])[cluster.groups[1]].result()  # As after a week's rest.
    skip = Skip.plan(cluster, {})
    assert ["lost its offsets" in loss for loss in skip.losses] == [True]
    skip.carry_out()
    catch_up(cluster)
    assert answers(cluster) == sources(cluster)
    homes = {
        (json.loads(value)["customer"], model)
        for model, _, key, value, _ in records(cluster, "repartitioned-features")
        if key != b"k400"
    }
    assert (len(homes), len({model for _, model in homes})) == (13, 3)
    assert sum(live_state(cluster, model).task.model.learned for model in range(3)) == 401


def test_a_record_that_fits_only_when_compressed_does_not_stop_the_copying(cluster):
    ensure_inputs(cluster)
    producer, topic = cluster.producer(compression_type="zstd"), cluster.topic("features")
    producer.produce(topic, json.dumps({"x": "a" * 2_400_000}), "value")
    producer.produce(topic, '{"x": 1}', "header", headers=[("trace", bytes(1_500_000)), ("small", b"1")])
    producer.produce(topic, '{"x": 2}', "k" * 1_500_000)
    producer.flush(30)
    labels = [("header", {"label": 1}), ("k" * 1_500_000, {"label": 0})]
    send(cluster, "labels", labels, compression_type="zstd")
    catch_up(cluster, "--repartition", 2, "--learner", "goowe")
    [letter] = dead_letters(cluster)
    assert (letter["key"], letter["cut"], letter["offset"]) == (b"value", b"value", b"0")
    assert b"too large to be copied" in letter["message"]
    assert sorted(each["offset"] for each in read(cluster, "predictions")) == [1, 2]
    assert counts(cluster)["learned"] == 2
