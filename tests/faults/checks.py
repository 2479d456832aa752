"""What must hold of the topics after any faults."""

import json
from collections import Counter
from dataclasses import replace

from goowe.checkpoints.recovery import Recovery
from goowe.checkpoints.store import Checkpoint, Checkpoints, Entry, assemble
from goowe.kafka.schemas import Schemas
from goowe.operations.export import live_state
from goowe.storage.formats import MODEL
from tests.worker.harness import catch_up, counts, dead_letters, read, records


def check_counts(cluster):
    """Each feature record has one prediction or dead letter, and each row with a label is learned once."""
    features, labels = records(cluster, "features"), records(cluster, "labels")
    predictions, letters = read(cluster, "predictions"), dead_letters(cluster)
    answers = Counter((each["partition"], each["offset"]) for each in predictions)
    answers.update((int(each["partition"]), int(each["offset"])) for each in letters)
    asked = {(partition, offset) for partition, offset, *_ in features}
    lost, repeated = len(asked - answers.keys()), sum(answers.values()) - len(answers)
    assert (lost, repeated, len(answers)) == (0, 0, len(asked)), f"{lost} records lost, {repeated} repeated"
    assert Counter(letter["value"] for letter in letters) == Counter(
        v for *_, v, _ in features if _is_broken(v)
    )

    row_keys, label_keys = {each["key"] for each in predictions}, {key for _, _, key, *_ in labels}
    expected = {
        "rows": len(features),
        "labels": len(labels),
        "learned": len(row_keys & label_keys),
        "labels_repeated": len(labels) - len(label_keys),
        "labels_waiting": len(label_keys - row_keys),
        "rows_pending": len(row_keys - label_keys),
    }
    found = counts(cluster)
    assert {name: found[name] for name in expected} == expected, (found, expected)
    assert expected["learned"] > 0
    return expected


def _is_broken(value):
    try:
        return value.startswith(b"{") and not json.loads(value)
    except ValueError:
        return True


def check_against_unbroken_run(cluster, options):
    inputs = {"features_topic": cluster.topic("features"), "labels_topic": cluster.topic("labels")}
    unbroken = replace(cluster, name=f"{cluster.name}-unbroken", **inputs)
    catch_up(unbroken, *options)
    for kind in ("predictions", "weights", "metrics"):
        ours, theirs = (
            [(at, k, v) for at, _, k, v, _ in records(each, kind)] for each in (cluster, unbroken)
        )
        differing = sum(one != other for one, other in zip(ours, theirs, strict=False))
        assert (len(ours), differing) == (len(theirs), 0), f"{differing} {kind} differ from an unbroken run's"


def check_journal(cluster, committed):
    """The final models equal a run of each whole journal from its first, empty snapshot."""
    admin, schemas = cluster.admin(), Schemas(cluster)
    for number, history in enumerate(committed):
        first, *rest = assemble(history)
        journal = [Entry.from_value(stored.sealed) for stored in rest if stored.name == "journal"]
        layout = journal[0].layout(len(committed))
        with Recovery(Checkpoints(cluster, admin, number), layout, {}, schemas) as recovery:
            task = recovery.load(Checkpoint(first, journal)).task
            assert task.model.learned == 0
            recovery.finish(journal)
            assert recovery.differing == 0, "the journal's digests differ"
        final = live_state(cluster, number).task.model
        assert MODEL.write(task.model.to_arrays()) == MODEL.write(final.to_arrays()), (
            f"model {number} differs"
        )
