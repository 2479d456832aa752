import base64
import json
import signal
import subprocess
from dataclasses import replace

import pytest

from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import KINDS, OUTPUTS, STATE
from goowe.kafka.topics import ensure_topics, partition_counts
from goowe.records.write import Writer, load_schema
from tests.kafka.support import GOOWE, options, produce, records, run

PREDICTION = {
    "label": "a\x9b\x1b",
    "probabilities": {"a": 1.0},
    "learned": 1,
    "time": 2,
    "partition": 0,
    "offset": 3,
    "alert": False,
    "reasons": [],
}


def tail(cluster, kind):
    command = [*GOOWE, "tail", kind, "--from-beginning", "--exit-at-end", *options(cluster)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def existing(cluster):
    found = partition_counts(cluster.admin(), map(cluster.topic, KINDS))
    return {kind for kind in KINDS if cluster.topic(kind) in found}


def test_tail_prints_avro_json_and_junk_as_lines_that_are_safe_on_a_terminal(cluster):
    ensure_topics(cluster, ["predictions"], 1)
    schema = load_schema("prediction")
    writer = Writer(schema, "avro", Schemas(cluster).prefix(cluster.topic("predictions"), schema))
    produce(cluster, "predictions", *writer.write_dicts([PREDICTION]), json.dumps(PREDICTION), b"{", key="k")
    output = tail(cluster, "predictions").stdout
    avro, plain, junk = map(json.loads, output.splitlines())
    assert avro == plain == {"key": "k"} | PREDICTION
    assert "not valid JSON" in junk["error"]
    assert output.replace("\n", "").isprintable()


def test_tail_shows_a_dead_letters_cause_origin_and_exact_bytes(cluster):
    ensure_topics(cluster, ["dead-letters"], 2)
    origin = {"message": "Bad.", "topic": "in", "partition": "1", "offset": "7"}
    headers = {f"__goowe.errors.{name}": value for name, value in origin.items()}
    produce(cluster, "dead-letters", b"\xff\x00", key=b"k\xfe", headers=headers)
    letter = json.loads(tail(cluster, "dead-letters").stdout)
    assert [letter[name] for name in ("error", "topic", "partition", "offset")] == ["Bad.", "in", 1, 7]
    assert [base64.b64decode(letter[f"{name}_base64"]) for name in ("key", "value")] == [
        b"k\xfe",
        b"\xff\x00",
    ]


def test_tail_names_a_missing_topic_and_does_not_create_it(cluster):
    assert f"no topic {cluster.name}.weights" in run(cluster, "tail", "weights", "--exit-at-end").stderr
    assert existing(cluster) == set()


@pytest.mark.parametrize("ending", ["closed pipe", "ctrl-c"])
def test_tail_waits_for_its_topic_says_so_and_ends_quietly(cluster, ending):
    command = [*GOOWE, "tail", "metrics", *options(cluster)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as follower:
        try:
            assert "to exist" in follower.stderr.readline()
            ensure_topics(cluster, ["metrics"], 1)
            produce(cluster, "metrics", b'{"n": 1}')
            assert json.loads(follower.stdout.readline()) == {"key": None, "n": 1}
            assert "Waiting at the end" in follower.stderr.readline()
            if ending == "ctrl-c":
                follower.send_signal(signal.SIGINT)
            else:
                follower.stdout.close()
                produce(cluster, "metrics", b'{"n": 2}')
            assert (follower.wait(30), follower.stderr.read()) == (0, "")
        finally:
            follower.kill()


@pytest.fixture
def used(cluster):
    run(cluster, "replay", "sea", "--limit", 20, "--partitions", 2)
    ensure_topics(cluster, [*OUTPUTS, *STATE], 2)
    return cluster


def test_reset_asks_first_and_keeps_the_inputs_and_their_schemas(used):
    before = existing(used)
    for answer in ("n\n", "\n", ""):
        result = run(used, "reset", input=answer)
        assert (result.exit_code, existing(used)) == (1, before)
        assert used.topic("checkpoints") in result.stderr
    assert run(used, "reset", input="y\n").exit_code == 0
    assert existing(used) == {"features", "labels", "schemas"}


def test_after_a_reset_of_the_inputs_a_replay_writes_the_same_records_again(used):
    def features():
        return sorted(
            (record.partition(), record.key(), record.value()) for record in records(used, "features")
        )

    first = features()
    assert run(used, "reset", "--inputs", "--yes").exit_code == 0
    assert run(used, "replay", "sea", "--limit", 20, "--partitions", 2).exit_code == 0
    assert features() == first


def test_reset_deletes_nothing_if_one_input_record_is_not_replays(used):
    produce(used, "labels", b'{"label": "_step"}')
    before = existing(used)
    assert "did not write" in run(used, "reset", "--inputs", "--yes").stderr
    assert existing(used) == before


def test_reset_refuses_while_workers_or_other_readers_of_the_inputs_run(used):
    member = used.consumer(group_id=used.name)
    member.subscribe([used.topic("features")])
    member.commit(member.poll(30), asynchronous=False)
    assert "are running" in run(used, "reset", "--yes").stderr
    other = replace(used, name=f"other-{used.name}")
    result = run(other, "reset", "--inputs", "--yes", "--features-topic", used.topic("features"))
    assert "is reading the inputs" in result.stderr
    member.close()
    assert run(used, "reset", "--yes").exit_code == 0
    admin = used.admin()
    assert used.name not in [group.group_id for group in admin.list_consumer_groups().result().valid]
