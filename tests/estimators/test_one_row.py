"""One dict at a time takes a shorter way than a batch, to the same model."""

import numpy as np
import pytest

from goowe import Classifier
from tests.learners.driving import assert_same_arrays

WORDS = ["late", "Cafe\u0301", "доставка", "'007", "", "refund\u00a0now", "true", "12"]


def events(rows):
    random = np.random.default_rng(0)
    for row in range(rows):
        words = [WORDS[at] for at in random.integers(0, len(WORDS), 8)]
        record = {
            "user": int(random.integers(1000, 1020)),
            "note": " ".join(words) * (40 if row == 200 else 1) if row % 7 else words[0],
            "shop": words[1],
            "amount": None if row % 11 == 0 else float(random.random()),
            "new": bool(row % 2),
            "secret": words[2],
        }
        yield record | ({"tags": words[3:5]} if row % 3 else {}), "late" in words


def numbers(rows):
    for x in np.random.default_rng(0).normal(size=(rows, 3)).tolist():
        yield dict(zip("abc", x, strict=True)), x[0] * x[1] > 0


@pytest.mark.parametrize("make", [events, numbers])
def test_its_answers_and_its_model_are_those_of_batches(make, monkeypatch):
    monkeypatch.setattr("goowe.learners.plus.learner._REVIEW", 64)  # Calls are cut at each review.
    by_row, by_batch = (Classifier(drop=["secret"] if make is events else []) for _ in range(2))
    for at, (x, y) in enumerate(make(300)):
        said = by_row.predict_proba_one(x)
        if at > 20 and at % 5 == 0:
            assert [said[False], said[True]] == by_batch.predict_proba([x])[0].tolist()
            by_batch.predict([dict.fromkeys(x)])
        by_row.learn_one(x, y)
        by_batch.partial_fit([x], [y])
    assert (by_row._model.learner.history is not None) == (make is events)
    assert_same_arrays(by_row._model.to_arrays(), by_batch._model.to_arrays())
