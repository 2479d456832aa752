import random

import pytest

from tests.task.driver import HOUR, Driver, decoder, label, raw, row


def payment(rng, number):
    fields = {"card": f"c{rng.randrange(60)}", "amount": rng.randrange(500)}
    return fields | {f"new{number // 700}": rng.choice("ab")}


@pytest.mark.parametrize("explain", ["none", "alerts"])
def test_rows_that_are_asked_about_within_and_between_steps_leave_no_trace(explain):
    rng, records = random.Random(0), []
    for number in range(1500):
        fields, at = payment(rng, number), number * HOUR // 20
        outcome = "odd" if number == 900 else "fraud" if fields["amount"] > 400 else "fine"
        records += [row(number, at, **fields), label(number, outcome, at + HOUR)]
    records.sort(key=lambda record: record.time)
    settings = {"alert_class": "fraud", "alert_budget": "40/day", "explain": explain}
    quiet, asked = (Driver("goowe-plus", **settings) for _ in range(2))
    answers = []

    def ask():
        rows = [row(None, **payment(rng, rng.randrange(9000))) for _ in range(rng.randint(1, 3))]
        answers.extend(asked.task.ask(decoder().features(raw(rows))).records())

    asked.task.interlude = ask
    for start in range(0, len(records), 75):
        quiet.send(*records[start : start + 75])
        asked.send(*records[start : start + 75])
        ask()
    assert len(answers) > 300 and any(each["alert"] for each in answers)
    assert (asked.predictions, asked.metrics) == (quiet.predictions, quiet.metrics)
    ours, theirs = (each.task.snapshot().arrays for each in (asked, quiet))
    assert [name for name in theirs if ours[name].tobytes() != theirs[name].tobytes()] == []
