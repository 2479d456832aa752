"""`goowe model` on real pipelines, with workers running and with none."""

import json
import random
import signal
from dataclasses import replace

from click.testing import CliRunner

from goowe import Classifier
from goowe.checkpoints.store import last_entries
from goowe.cli import main
from goowe.kafka.topics import ensure_inputs
from goowe.operations.status import status
from tests.worker.harness import Process, catch_up, counts, dead_letters, read, send, wait_for


def run(cluster, *words, fails=False):
    place = ["--broker", cluster.broker, "--name", cluster.name]
    result = CliRunner().invoke(main, [*map(str, words), *place], catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result.output


def fields(number):
    chance = random.Random(number)
    return {"x": chance.random(), "noise": chance.random(), "shop": chance.choice("abc")}


def send_rows(cluster, numbers):
    send(cluster, "features", [(str(n), fields(n)) for n in numbers])


def send_labels(cluster, numbers, flipped=False):
    classes = ["high", "low"] if flipped else ["low", "high"]
    send(cluster, "labels", [(str(n), {"label": classes[fields(n)["x"] > 0.5]}) for n in numbers])


def reach(cluster, **wanted):
    wait_for(lambda: wanted.items() <= counts(cluster).items(), wanted)


def learned(cluster):
    return status(cluster)["total"]["learned"]


def controls(cluster):
    return [entry.summary["control"] for entry in last_entries(cluster, cluster.admin())]


def test_five_thousand_flipped_labels_are_rolled_back_through_kills(cluster, tmp_path):
    ensure_inputs(cluster, 2)
    options = ["--learner", "goowe", "--session-timeout", "3s", "--set", "memory_mb=8"]
    with Process("worker", cluster, *options) as first:
        send_rows(cluster, range(3000))
        send_labels(cluster, range(3000))
        wait_for(lambda: counts(cluster) and " 3,000 " in run(cluster, "model", "list"), "a version")
        with Process("worker", cluster, *options) as second:
            send_rows(cluster, range(3000, 8200))
            send_labels(cluster, range(3000, 8000), flipped=True)
            reach(cluster, learned=8000, rows=8200)
            wait_for(lambda: "is warm" in second.log, "the stand-by")
            assert "Nothing was changed" in run(cluster, "model", "rollback", "--learned", 3000, fails=True)
            assert "8,000 labels learned to 3,000" in run(
                cluster, "model", "rollback", "--learned=3000", "-y"
            )
            run(cluster, "model", "pause")
            send_labels(cluster, range(8000, 8100), flipped=True)
            reach(cluster, labels=8100)
            first.end(signal.SIGKILL)
            send_rows(cluster, range(8200, 8300))
            reach(cluster, rows=8300)
            assert "from its stand-by" in second.log

            run(cluster, "export", "--learned", 3000, "--output", tmp_path / "chosen.goowe")
            chosen = Classifier.load(tmp_path / "chosen.goowe")
            served = {int(each["key"]): each for each in read(cluster, "predictions")}
            for n in range(8200, 8300):
                assert served[n]["probabilities"] == chosen.predict_proba_one(fields(n))
                assert served[n]["learned"] == 3000

            run(cluster, "model", "resume")
            assert "--drop noise, memory_mb=4" in run(
                cluster, "model", "set", "--drop=noise", "--set=memory_mb=4"
            )
            send_labels(cluster, range(8100, 8300))
            send_rows(cluster, range(8300, 8400))
            reach(cluster, labels=8300, rows=8400)

    # Both are killed, so the commands take the journal again, and carry out the orders themselves.
    assert (learned(cluster), counts(cluster)["rows_pending"]) == (3200, 100)
    assert "3,200 labels learned to 8,000" in run(cluster, "model", "rollback", "--learned", 8000, "--yes")
    assert "8,000 labels learned to 3,200" in run(cluster, "model", "rollback", "--undo", "--yes")
    assert "above 0" in run(cluster, "model", "set", "--set", "memory_mb=0", fails=True)
    send_labels(cluster, range(8300, 8400))
    catch_up(cluster, *options, "--drop", "shop")
    run(cluster, "export", "--output", tmp_path / "last.goowe")
    last = Classifier.load(tmp_path / "last.goowe")
    assert (learned(cluster), list(last.features), last.settings["memory_mb"]) == (3300, ["x"], 4)
    assert sorted(int(each["key"]) for each in read(cluster, "predictions")) == list(range(8400))
    assert (dead_letters(cluster), controls(cluster)[0]["unlearned"]) == ([], 100)
    versions = json.loads(run(cluster, "model", "list", "--json"))
    assert (versions[-1]["reason"], versions[-1]["learned"]) == ("stop", 3300)
    assert all(each["abandoned"] for each in versions if each["learned"] > 3300)

    heir = replace(cluster, name=f"{cluster.name}-heir", features_topic=cluster.topic("features"))
    heir = replace(heir, labels_topic=cluster.topic("labels"))
    catch_up(heir, "--warm-start", tmp_path / "chosen.goowe")
    assert sorted(int(each["key"]) for each in read(heir, "predictions")) == list(range(3000, 8400))


def test_several_models_take_a_file_of_another_learner_and_give_it_back(cluster, tmp_path):
    options = ["--learner", "goowe", "--models", 2]
    assert "No worker has run" in run(cluster, "model", "pause", fails=True)
    ensure_inputs(cluster, 2)
    send_rows(cluster, range(300))
    send_labels(cluster, range(200))
    catch_up(cluster, *options)
    for name, example in ("stranger", {"other": 1}), ("offline", fields(0)):
        model = Classifier("naive-bayes")
        model.learn_one(example, "low")
        model.save(tmp_path / name)
    assert "none of the live model's fields" in run(
        cluster, "model", "load", tmp_path / "stranger", fails=True
    )
    assert "not written by goowe" in run(cluster, "model", "load", __file__, fails=True)
    run(cluster, "model", "load", tmp_path / "offline")
    run(cluster, "model", "pause", "--partition", 1)
    send(cluster, "control", [(b"junk", b"{}")])
    send_labels(cluster, range(200, 300))
    catch_up(cluster, *options)
    going, paused = controls(cluster)
    assert (going["unlearned"], learned(cluster)) == (0, 102 - paused["unlearned"])
    assert 0 < paused["unlearned"] < 100
    assert {each["learner"] for each in status(cluster)["partitions"]} == {"naive-bayes"}
    assert "--partition" in run(cluster, "model", "rollback", "--version", 1, "--yes", fails=True)
    run(cluster, "model", "rollback", "--undo", "--yes")
    assert learned(cluster) == 200
    assert {f"{cluster.name}.control,", f"{cluster.name}.versions,"} <= set(
        run(cluster, "reset", "-y").split()
    )
