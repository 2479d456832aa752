import json
import random

from goowe.kafka.topics import ensure_inputs
from tests.kafka.support import run
from tests.worker.harness import catch_up, dead_letters, send

SHOWN = "fr\x1b[2Jaud"


def test_status_tells_of_the_rare_class_dead_letters_alerts_and_silence(cluster):
    """Two models. The label feed dies half way, when the field `amount` is renamed too."""
    ensure_inputs(cluster, 2)
    chance, rows, labels = random.Random(1), [], []
    for number in range(12_000):
        amount, at = chance.random(), 1_700_000_000_000 + 1000 * number
        rows.append((f"k{number}", {"amount" if number < 6000 else "amounts": amount, "at": at}))
        if amount > 0.9 and number < 6000:
            labels.append((f"k{number}", {"label": SHOWN, "at": at + 500}))
    rows[100:100] = [(f"bad{number}", "{") for number in range(30)]
    send(cluster, "features", rows)
    send(cluster, "labels", [*labels, ("empty", {"at": at})])
    times = ["--time-field", "at", "--label-time-field", "at", "--join-window", "200s"]
    catch_up(cluster, "--learner", "goowe", "--models", 2, "--default-label", "honest", *times)

    total = json.loads(run(cluster, "status", "--json").stdout)["total"]
    assert total["dead_letters"]["records"] == len(dead_letters(cluster)) == 31
    assert [each["records"] for each in total["dead_letters"]["causes"]] == [30, 1]
    assert total["label_feed_silent"] and total["join"]["rows_in_silence"] > 4000
    assert total["quality"]["rare_class"] == SHOWN and total["quality"]["rare_recall"] > 0.5

    said = run(cluster, "status").stdout
    assert f"Dead letters: 31, {31 / (len(rows) + len(labels) + 1):.2%} of the records" in said
    assert "  30  features  The value is not valid JSON" in said
    assert f"recall {total['quality']['rare_recall']:.2%}" in said
    assert f"closed: {total['join']['rows_in_silence']:,} rows" in said
    assert "field_missing in model 1" in said and "'amounts' may be its new name" in said
    assert "\x1b" not in said
