"""What must hold of the topics after any faults."""

from collections import Counter
from dataclasses import replace

from goowe.checkpoints.recovery import Recovery
from goowe.checkpoints.store import Checkpoint, Checkpoints, Entry, assemble
from goowe.kafka.schemas import Schemas
from goowe.operations.export import live_state
from goowe.storage.formats import MODEL
from tests.faults.hostile import SOUND
from tests.faults.orders import OrdersAgain
from tests.worker.harness import catch_up, counts, dead_letters, read, records

BY_WALL_CLOCK = ("input_stopped", "state_not_trimmed")


def check_counts(cluster, defaults=False):
    """Each feature record has one prediction or dead letter, and each row with a label is learned once.

    With `defaults`, which rows are learned depends on the clock, so their number is only bounded.
    """
    features, labels = (
        {(partition, offset): (key, value) for partition, offset, key, value, _ in records(cluster, kind)}
        for kind in ("features", "labels")
    )
    predicted = Counter((each["partition"], each["offset"]) for each in read(cluster, "predictions"))
    letters = dead_letters(cluster)
    refused_rows, refused_labels = (
        _refused(letters, cluster.topic(kind), sent)
        for kind, sent in (("features", features), ("labels", labels))
    )
    found, answers = counts(cluster), predicted + refused_rows
    lost = [place for place in features.keys() - answers.keys() if features[place][1] is not None]
    repeated = [place for counted in (answers, refused_labels) for place, n in counted.items() if n > 1]
    assert (lost, repeated) == ([], []), f"Lost {lost[:10]}, and repeated {repeated[:10]}."
    assert answers.keys() <= features.keys()
    harmed = [features[place][0] for place in refused_rows if _is_sound(features[place][0])]
    assert not harmed, f"Sound rows were refused: {harmed[:10]}"

    expected = {
        "rows": len(features),
        "labels": len(labels),
        "rows_refused": len(refused_rows),
        "labels_refused": len(refused_labels),
    }
    rows = {features[place][0] for place in predicted} - {None}
    if defaults:
        assert 0 < found["learned"] <= len(rows) - found["rows_pending"], found
    else:
        harmed = [labels[place][0] for place in refused_labels if _is_sound(labels[place][0])]
        assert not harmed, f"Sound labels were refused: {harmed[:10]}"
        taken = {key for place, (key, value) in labels.items() if place not in refused_labels and value}
        expected["learned"] = len(rows & taken)
        assert expected["learned"] > 0
    assert {name: found[name] for name in expected} == expected, (found, expected)
    return expected


def _refused(letters, topic, sent):
    """How often each record of a topic became a dead letter, which must be whole or say that it is not."""
    places = Counter()
    for letter in letters:
        if letter["topic"] == topic.encode():
            place = int(letter["partition"]), int(letter["offset"])
            places[place] += 1
            for part, original in zip(("key", "value"), sent[place], strict=True):
                if part.encode() in letter.get("cut", b""):
                    assert original.startswith(letter[part]), (place, part)
                else:
                    assert letter[part] == original, (place, part)
    return places


def _is_sound(key):
    return key is not None and key.startswith((SOUND, b"run"))  # The second are replay's.


def check_against_unbroken_run(cluster, options):
    inputs = {"features_topic": cluster.topic("features"), "labels_topic": cluster.topic("labels")}
    unbroken = replace(cluster, name=f"{cluster.name}-unbroken", **inputs)
    catch_up(unbroken, *options)
    for kind in ("predictions", "weights", "metrics"):
        ours, theirs = (_repeatable(each, kind) for each in (cluster, unbroken))
        differing = sum(one != other for one, other in zip(ours, theirs, strict=False))
        assert (len(ours), differing) == (len(theirs), 0), f"{differing} {kind} differ from an unbroken run's"


def _repeatable(cluster, kind):
    """An output's records, but for the alerts that go by the wall clock."""
    found = [(at, key, value) for at, _, key, value, _ in records(cluster, kind)]
    if kind != "metrics":
        return found
    alerts = [(each["alert"] or {}).get("kind") for each in read(cluster, kind)]
    return [record for record, alert in zip(found, alerts, strict=True) if alert not in BY_WALL_CLOCK]


def check_journal(cluster, committed, orders, versions):
    """The final models equal a run of each whole journal from its first, empty snapshot, with each order."""
    admin, schemas, taken = cluster.admin(), Schemas(cluster), {}
    for number, history in enumerate(committed):
        first, *rest = assemble(history)
        journal = [Entry.from_value(stored.sealed) for stored in rest if stored.name == "journal"]
        layout = journal[0].layout(len(committed))
        with Recovery(Checkpoints(cluster, admin, number), layout, {}, schemas) as recovery:
            task = recovery.load(Checkpoint(first, journal)).task
            assert task.model.learned == 0
            again = OrdersAgain(recovery.state, versions)
            for entry in journal:
                again.before(entry)
                recovery.take([entry])
                assert (entry.summary["learned"], entry.summary["control"]["unlearned"]) == (
                    task.model.learned,
                    task.control.unlearned,
                )
            taken |= again.taken
            assert recovery.differing == 0, "the journal's digests differ"
        final = live_state(cluster, number).task.model
        assert MODEL.write(task.model.to_arrays()) == MODEL.write(final.to_arrays()), (
            f"model {number} differs"
        )
    assert Counter(action["kind"] for action in taken.values()) == Counter(orders), (taken, orders)
