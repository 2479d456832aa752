"""The generated payments: each fraud shows where its cause says, and labels come late."""

from itertools import islice

import numpy as np

from goowe_replay import Rows
from goowe_replay.generators.payments import CAUSES, Payments

DAY = 86_400_000


def test_each_fraud_shows_in_the_field_that_its_cause_names():
    parts = list(islice(Payments(seed=3).with_causes(), 2))
    rows = Rows.concatenate([part.rows for part in parts])
    frame = rows.features.to_pandas().assign(
        cause=np.array(CAUSES)[np.concatenate([part.causes for part in parts])],
        label=rows.labels.to_pylist(),
        day=rows.times // DAY,
    )
    honest = frame[frame.cause == ""]
    assert ((frame.label == "1") == (frame.cause != "")).all()
    assert 0.01 < 1 - len(honest) / len(frame) < 0.025
    assert frame[frame.cause == "amount"].amount.min() > honest.amount.quantile(0.999)
    assert not set(frame[frame.cause == "description"].description) & set(honest.description)
    assert frame[frame.cause == "terminal_id"].groupby("day").terminal_id.nunique().max() == 3
    assert frame[frame.cause == "card_id"].groupby(["day", "card_id"]).size().min() >= 5

    waits, is_fraud = rows.label_times - rows.times, (frame.label == "1").to_numpy()
    assert (np.diff(rows.times) >= 0).all() and len(rows.keys.unique()) == len(rows)
    assert (waits[~is_fraud] == 3 * DAY).all()
    assert waits[is_fraud].min() >= DAY / 2 and waits[is_fraud].max() < 3 * DAY
