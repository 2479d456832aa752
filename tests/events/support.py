"""A small shop with ids, text, tags and times, whose labels come late."""

from datetime import timedelta

import numpy as np

from goowe.estimators.pipeline import Label, Pipeline, Row

NOW, MINUTE = 1_700_000_000_000, 60_000
WORDS = "red green blue cheap old new gift card phone book 红色 手机 дешёвый подарок".split()  # noqa: SIM905


def shop(rows, seed=0, classes=2, cards=200):
    """Rows and labels in order of time. Every seventh card, and the word "gift", make a row risky."""
    random, records = np.random.default_rng(seed), []
    for number in range(rows):
        card, note = int(random.integers(cards)), " ".join(random.choice(WORDS, 5))
        time = NOW + number * MINUTE
        value = {
            "time": time,
            "card": 1000 + card,
            "shop": f"shop-{random.integers(30)}",
            "amount": round(float(random.lognormal(3, 1)), 2),
            "note": note,
            "tags": [f"tag{tag}" for tag in random.integers(9, size=number % 3)],
        }
        if number > rows // 2:
            value["late_field"] = number % 5
        risky = random.logistic() < -3 + 4 * (card % 7 == 0) + 2 * ("gift" in note)
        label = f"risk{card % (classes - 1)}" if risky else "ok"
        records += Row(number, value, time), Label(number, label, time + int(random.integers(1, 50 * MINUTE)))
    return sorted(records, key=lambda record: record.time)


def pipeline(settings=None, **options):
    return Pipeline(settings=settings, **{"time_field": "time", "join_window": timedelta(hours=1)} | options)


def tier_of(pipeline):
    return pipeline._task.model.learner.state.gate.tier.state


def log_loss(records, answers):
    """Over the second half of the rows."""
    truth = {record.key: str(record.value) for record in records if isinstance(record, Label)}
    keys = [record.key for record in records if isinstance(record, Row)]
    shares = [answer.get(truth[key], 1e-5) for key, answer in zip(keys, answers, strict=True)]
    return -np.log(shares[len(shares) // 2 :]).mean()
